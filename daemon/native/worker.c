#include "daemon/native/worker.h"

#include "base/clock.h"
#include "daemon/native/elf/serve.h"

#include <elf.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* A constructor, so that whichever program asks for a worker can also be one. */
__attribute__((constructor)) static void become_worker(int argc, char **argv, char **environment)
{
	if (argc != 1 || strcmp(argv[0], WORKER_NAME) != 0)
		return;
	/* The loader may have needed it, but it can hold secrets. */
	for (; *environment; environment++)
		explicit_bzero(*environment, strlen(*environment));
	worker_serve();
}

static int spawn(pid_t *pid, int socket_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t blocked, all;
	/* A reload by `pkill -HUP nettraced` reaches it too, and must not pass for a bad file. */
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGHUP);
	sigfillset(&all);
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &blocked);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

	char name[] = WORKER_NAME, *arguments[] = { name, NULL };
	int error = posix_spawn_file_actions_adddup2(&actions, socket_fd, WORKER_SOCKET);
	if (!error)
		error = posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_SOCKET + 1);
	if (!error)
		error = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments,
				    environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -error;
}

static int start(struct worker *worker)
{
	int fds[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
		return -errno;
	_cleanup_close_ int ours = fds[0];
	_cleanup_close_ int theirs = fds[1];
	pid_t pid;
	int r = spawn(&pid, theirs);
	if (r < 0)
		return r;
	*worker = (struct worker){ pid, TAKE_FD(ours) };
	return 0;
}

void worker_deinit(struct worker *worker)
{
	if (worker->pid == 0)
		return;
	close(worker->fd);
	/* Where we may not signal it, its own alarm bounds the wait. */
	kill(worker->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
	*worker = (struct worker){ 0 };
}

static int send_request(struct worker *worker, struct elf_request *request, int file_fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct iovec part = { request, sizeof(*request) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	rights->cmsg_len = CMSG_LEN(sizeof(int));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &file_fd, sizeof(file_fd));
	if (sendmsg(worker->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0)
		return 0;
	return errno == EPIPE || errno == ECONNRESET ? -ECHILD : -errno;
}

static int receive(struct worker *worker, void *bytes, size_t size, uint64_t deadline)
{
	for (size_t received = 0; received < size;) {
		struct pollfd wanted = { .fd = worker->fd, .events = POLLIN };
		uint64_t now = clock_now();
		if (now >= deadline)
			return -ECHILD;
		if (poll(&wanted, 1, (int)((deadline - now) / NS_PER_MS) + 1) <= 0)
			continue;
		ssize_t n = recv(worker->fd, (char *)bytes + received, size - received, 0);
		if (n <= 0)
			return -ECHILD;
		received += (size_t)n;
	}
	return 0;
}

static int receive_answer(struct worker *worker, struct buffer *answer)
{
	uint64_t deadline = clock_now() + WORKER_MAX_SECONDS * NS_PER_SECOND;
	struct worker_reply reply;
	int r = receive(worker, &reply, sizeof(reply), deadline);
	if (r < 0)
		return r;
	if (reply.error == ENOEXEC || reply.error == ENOTSUP)
		return -(int)reply.error;
	if (reply.error || reply.size == 0 || reply.size > TABLES_MAX_BYTES)
		return -ECHILD;

	/* Exactly as large as it has to be: tables stay in this block. */
	buffer_deinit(answer);
	answer->bytes = malloc(reply.size);
	if (!answer->bytes)
		return -ENOMEM;
	answer->size = answer->capacity = reply.size;
	return receive(worker, answer->bytes, answer->size, deadline);
}

int worker_ask(struct worker *worker, struct elf_request *request, int file_fd,
	       struct buffer *answer)
{
	struct stat file;
	char magic[SELFMAG] = { 0 };
	if (fstat(file_fd, &file) < 0 || pread(file_fd, magic, sizeof(magic), 0) < 0)
		return -errno;
	if (memcmp(magic, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	request->file_size = (uint64_t)file.st_size;

	int r = worker->pid ? 0 : start(worker);
	if (r == 0)
		r = send_request(worker, request, file_fd);
	if (r == 0)
		r = receive_answer(worker, answer);
	if (r < 0 && r != -ENOEXEC)
		worker_deinit(worker);
	return r;
}

bool worker_may_recover(int error)
{
	return error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -EAGAIN ||
	       error == -ENOSPC;
}

const char *worker_strerror(int error)
{
	switch (error) {
	case -ECHILD:
	case -EBADMSG:
		return "it is damaged, or too large for the ELF reader's limits";
	case -ENOTSUP:
		return "the ELF reader could not give up its privileges; allow the system calls "
		       "capset, prctl and prlimit64";
	case -ENOSPC:
		return "the memory set aside for symbol tables is used up";
	default:
		return strerror(-error);
	}
}
