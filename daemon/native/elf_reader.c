#include "daemon/native/elf_reader.h"

#include "base/clock.h"
#include "daemon/native/elf/serve.h"

#include <elf.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define FIRST_MEMORY_LIMIT (UINT64_C(8) << 20)
#define MEMORY_LIMIT_GROWTH 4
/* The stack and the page tables lie outside the reader's limit. */
#define OVERHEAD_BYTES (UINT64_C(2) << 20)
#define TURN_TIMEOUT_NS (5 * NS_PER_SECOND)
#define POLL_MS 100

/* A constructor, so that whichever program asks for a reader can also be one. */
__attribute__((constructor)) static void become_reader(int argc, char **argv, char **environment)
{
	if (argc != 2 || strcmp(argv[0], ELF_READER_NAME) != 0)
		return;
	/* The loader may have needed the environment, but it can hold secrets. */
	for (; *environment; environment++)
		explicit_bzero(*environment, strlen(*environment));
	elf_reader_serve(strtoull(argv[1], NULL, 10));
}

static int spawn(pid_t *pid, int socket_fd, uint64_t memory_limit)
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

	char name[] = ELF_READER_NAME, limit[24], *arguments[] = { name, limit, NULL };
	snprintf(limit, sizeof(limit), "%ju", (uintmax_t)memory_limit);
	int error = posix_spawn_file_actions_adddup2(&actions, socket_fd, ELF_READER_SOCKET);
	if (!error)
		error = posix_spawn_file_actions_addclosefrom_np(&actions, ELF_READER_SOCKET + 1);
	if (!error)
		error = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments,
				    environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -error;
}

int elf_reader_wait_for_turn(struct elf_reader *reader)
{
	reader->turn.payer = reader->payer;
	reader->turn.resource = RESOURCE_ELF_READERS;
	return charge_wait(&reader->turn, 1, TURN_TIMEOUT_NS);
}

static int start(struct elf_reader *reader, uint64_t memory_limit)
{
	reader->memory = (struct charge){ reader->payer, RESOURCE_MEMORY, 0 };
	reader->memory_limit = memory_limit;
	uint64_t answer_bytes = MIN(memory_limit, TABLES_MAX_BYTES);
	int r = elf_reader_wait_for_turn(reader);
	r = r ?: charge_set(&reader->memory, memory_limit + answer_bytes + OVERHEAD_BYTES);
	if (r < 0)
		return r;

	int fds[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
		return -errno;
	_cleanup_close_ int ours = fds[0];
	_cleanup_close_ int theirs = fds[1];
	pid_t pid;
	r = spawn(&pid, theirs, memory_limit);
	if (r < 0)
		return r;
	reader->pid = pid;
	reader->fd = TAKE_FD(ours);
	return 0;
}

static void stop(struct elf_reader *reader)
{
	if (reader->pid) {
		close(reader->fd);
		/* Where we may not signal it, its own alarm bounds the wait. */
		kill(reader->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(reader->pid, NULL, 0));
		reader->pid = 0;
	}
	charge_release(&reader->memory);
}

void elf_reader_deinit(struct elf_reader *reader)
{
	stop(reader);
	charge_release(&reader->turn);
}

static int send_request(struct elf_reader *reader, struct elf_request *request, int file_fd)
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
	if (sendmsg(reader->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0)
		return 0;
	return errno == EPIPE || errno == ECONNRESET ? -ECHILD : -errno;
}

static int receive(struct elf_reader *reader, void *bytes, size_t size, uint64_t deadline)
{
	for (size_t received = 0; received < size;) {
		struct pollfd wanted = { .fd = reader->fd, .events = POLLIN };
		if (clock_now() >= deadline || (reader->cancelled && *reader->cancelled))
			return -ECHILD;
		if (poll(&wanted, 1, POLL_MS) <= 0)
			continue;
		ssize_t n = recv(reader->fd, (char *)bytes + received, size - received, 0);
		if (n <= 0)
			return -ECHILD;
		received += (size_t)n;
	}
	return 0;
}

/* -ENOBUFS: a reader with a larger limit on memory should try. */
static int receive_answer(struct elf_reader *reader, struct buffer *answer)
{
	uint64_t deadline = clock_now() + ELF_READER_MAX_SECONDS * NS_PER_SECOND;
	struct elf_reader_reply reply;
	int r = receive(reader, &reply, sizeof(reply), deadline);
	if (r < 0)
		return r;
	if (reply.error == ENOEXEC || reply.error == ENOTSUP)
		return -(int)reply.error;
	if (reply.error == ENOMEM && reader->memory_limit < ELF_READER_MAX_MEMORY)
		return -ENOBUFS;
	if (reply.error || reply.size == 0 ||
	    reply.size > MIN(reader->memory_limit, TABLES_MAX_BYTES))
		return -ECHILD;

	/* The tables stay in this block for good, so it is no larger than it has to be. */
	buffer_deinit(answer);
	answer->bytes = malloc(reply.size);
	if (!answer->bytes)
		return -ENOMEM;
	answer->size = answer->capacity = reply.size;
	return receive(reader, answer->bytes, answer->size, deadline);
}

static int exchange(struct elf_reader *reader, struct elf_request *request, int file_fd,
		    struct buffer *answer)
{
	return send_request(reader, request, file_fd) ?: receive_answer(reader, answer);
}

int elf_reader_ask(struct elf_reader *reader, struct elf_request *request, int file_fd,
		   struct buffer *answer)
{
	struct stat file;
	char magic[SELFMAG] = { 0 };
	if (fstat(file_fd, &file) < 0 || pread(file_fd, magic, sizeof(magic), 0) < 0)
		return -errno;
	if (memcmp(magic, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	request->file_size = (uint64_t)file.st_size;

	int r = reader->pid ? 0 : start(reader, FIRST_MEMORY_LIMIT);
	r = r ?: exchange(reader, request, file_fd, answer);
	uint64_t most = request->question == ELF_ASK_LINES ? ELF_READER_MAX_LINES_MEMORY
							   : ELF_READER_MAX_MEMORY;
	while (r == -ENOBUFS && reader->memory_limit < most) {
		stop(reader);
		r = start(reader, MIN(reader->memory_limit * MEMORY_LIMIT_GROWTH, most));
		r = r ?: exchange(reader, request, file_fd, answer);
	}
	if (r == -ENOBUFS)
		r = -ECHILD;
	if (r < 0 && r != -ENOEXEC)
		elf_reader_deinit(reader);
	return r;
}

bool elf_reader_may_recover(int error)
{
	return error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -EAGAIN ||
	       error == -ENOSPC || error == -EDQUOT;
}

const char *elf_reader_strerror(int error)
{
	switch (error) {
	case -ECHILD:
	case -EBADMSG:
		return "it is damaged, or too large for the ELF reader's limits";
	case -ENOTSUP:
		return "the ELF reader could not give up its privileges; allow the system calls "
		       "capset, prctl and prlimit64";
	case -ENOSPC:
		return "the process has used up its memory for symbol tables";
	case -EDQUOT:
		return "its user has used up their share of max-memory or of the ELF readers; it "
		       "is tried again later, or raise max-memory";
	default:
		return strerror(-error);
	}
}
