#include "cli/client/client.h"

#include "proto/trace.h"

#include "cli/io/terminal.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SAMPLER_BUFFER_MB 64

/* Ctrl+Z and fg also make a call fail with EINTR, and are no reason to give up. */
#define UNLESS_INTERRUPTED(call)                                                                   \
	({                                                                                         \
		ssize_t result_;                                                                   \
		while ((result_ = (call)) < 0 && errno == EINTR && !terminal_n_interrupts())       \
			;                                                                          \
		result_;                                                                           \
	})

static void limit_waits(int fd, int seconds)
{
	struct timeval limit = { .tv_sec = seconds };
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

/* Going through a descriptor lifts the 107-byte limit on a socket's path. */
static int connect_to(const char *path)
{
	_cleanup_close_ int file = open(path, O_PATH | O_CLOEXEC);
	if (file < 0)
		return -errno;
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if (strlen(path) < sizeof(address.sun_path))
		memcpy(address.sun_path, path, strlen(path));
	else
		snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file);
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	limit_waits(fd, CLIENT_REPLY_SECONDS);
	if (UNLESS_INTERRUPTED(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
		return -errno;
	return TAKE_FD(fd);
}

static int explain_silence(const char *path, int r, struct problem *problem)
{
	if (r == -EINTR)
		return problem_fail(problem, r, "interrupted while waiting for nettraced");
	if (r == -EAGAIN)
		return problem_fail(
			problem, -ETIMEDOUT,
			"nettraced does not answer on %s; look at its log: journalctl -u "
			"nettraced",
			path);
	return problem_fail(
		problem, -EPROTO,
		"%s gave no proper answer (%s); look at the daemon's log: journalctl -u "
		"nettraced",
		path, strerror(-r));
}

static int receive_all(int fd, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = UNLESS_INTERRUPTED(read(fd, (char *)bytes + done, size - done));
		if (n <= 0)
			return n < 0 ? -errno : -ECONNRESET;
		done += n;
	}
	return 0;
}

static int explain_refusal(struct cursor payload, struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	uint32_t hresult = ipc_read_error(payload, &text);
	int r = hresult == IPC_E_NOT_FOUND	    ? -ESRCH
		: hresult == IPC_E_ACCESS_DENIED    ? -EACCES
		: hresult == IPC_E_INVALID_ARGUMENT ? -EINVAL
		: hresult == IPC_E_QUOTA	    ? -EDQUOT
						    : -EREMOTEIO;
	return problem_fail(problem, r, "%s", buffer_string(&text));
}

/* Returns the connection, and copies the `answer_size` bytes of an OK reply. */
static int request(const char *path, const struct buffer *message, void *answer, size_t answer_size,
		   struct problem *problem)
{
	if (message->failed)
		return problem_fail(problem, -EINVAL,
				    "the request is over the protocol's 64 KB; shorten it");
	_cleanup_close_ int fd = connect_to(path);
	if (fd == -EAGAIN || fd == -EINTR)
		return explain_silence(path, fd, problem);
	if (fd < 0)
		return problem_fail(
			problem, -ECONNREFUSED,
			"cannot reach nettraced at %s: %s. Start it (sudo systemctl start "
			"nettraced), or name its folder with --runtime-dir",
			path, strerror(-fd));
	/* A daemon that refuses the connection closes it early, but has sent its reason. */
	(void)UNLESS_INTERRUPTED(send(fd, message->bytes, message->size, MSG_NOSIGNAL));

	uint8_t bytes[IPC_MESSAGE_MAX];
	struct ipc_header header;
	int r = receive_all(fd, bytes, IPC_HEADER_SIZE);
	if (r == 0)
		r = ipc_read_header(&header, bytes);
	if (r == 0)
		r = receive_all(fd, bytes, header.payload_size);
	if (r == 0 && header.command == IPC_ERROR)
		return explain_refusal(cursor_over(bytes, header.payload_size), problem);
	if (r == 0 && (header.command != IPC_OK || header.payload_size < answer_size))
		r = -EBADMSG;
	if (r < 0)
		return explain_silence(path, r, problem);
	memcpy(answer, bytes, answer_size);
	return TAKE_FD(fd);
}

int client_query(const char *runtime_dir, enum control_command command, json_t **out,
		 struct problem *problem)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/" CONTROL_SOCKET_NAME, runtime_dir);
	_cleanup_(buffer_deinit) struct buffer message = { 0 };
	ipc_write_empty(&message, command);
	uint32_t size;
	_cleanup_close_ int fd = request(path, &message, &size, sizeof(size), problem);
	if (fd < 0)
		return fd;
	if (size > CLIENT_JSON_MAX)
		return explain_silence(path, -EMSGSIZE, problem);
	_cleanup_free_ char *text = malloc(size + 1);
	if (!text)
		return problem_no_memory(problem);
	int r = receive_all(fd, text, size);
	if (r == 0 && !(*out = json_loadb(text, size, 0, NULL)))
		r = -EBADMSG;
	return r < 0 ? explain_silence(path, r, problem) : 0;
}

void client_stream_deinit(struct client_stream *stream)
{
	closep(&stream->fd);
	closep(&stream->stop_fd);
}

static int open_stream(struct client_stream *stream, const struct buffer *message,
		       struct problem *problem)
{
	int fd = request(stream->path, message, &stream->id, sizeof(stream->id), problem);
	if (fd < 0)
		return fd;
	limit_waits(fd, CLIENT_DRAIN_SECONDS);
	stream->fd = fd;
	return 0;
}

static int open_session(struct client_stream *stream, const char *runtime_dir, uint32_t pid,
			const struct buffer *message, struct problem *problem)
{
	snprintf(stream->path, sizeof(stream->path), "%s/%u.sock", runtime_dir, pid);
	int r = open_stream(stream, message, problem);
	if (r == -ECONNREFUSED && access(stream->path, F_OK) < 0)
		return problem_fail(problem, -ESRCH, "process %u has just ended", pid);
	return r;
}

int client_collect(struct client_stream *stream, const char *runtime_dir, uint32_t pid,
		   const struct ipc_collect *collect, struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer message = { 0 };
	ipc_write_collect(&message, IPC_COLLECT_TRACING_2, collect);
	return open_session(stream, runtime_dir, pid, &message, problem);
}

int client_sample(struct client_stream *stream, const char *runtime_dir, uint32_t pid,
		  const char *arguments, struct problem *problem)
{
	_cleanup_(ipc_collect_deinit) struct ipc_collect collect = {
		.buffer_mb = SAMPLER_BUFFER_MB,
		.stacks = true,
	};
	if (provider_list_add(&collect.providers, PROVIDER_SAMPLER, 0, PROVIDER_INFORMATIONAL,
			      arguments) < 0 ||
	    provider_list_add(&collect.providers, TRACE_PROVIDER_NETTRACED, 0, PROVIDER_VERBOSE,
			      "") < 0)
		return problem_no_memory(problem);
	return client_collect(stream, runtime_dir, pid, &collect, problem);
}

int client_follow(struct client_stream *stream, const char *runtime_dir, uint32_t pid,
		  struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer message = { 0 };
	ipc_write_empty(&message, CONTROL_FOLLOW);
	return open_session(stream, runtime_dir, pid, &message, problem);
}

int client_history(struct client_stream *stream, const char *runtime_dir,
		   const struct control_history *request, struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer message = { 0 };
	control_write_history(&message, request);
	snprintf(stream->path, sizeof(stream->path), "%s/" CONTROL_SOCKET_NAME, runtime_dir);
	return open_stream(stream, &message, problem);
}

/* If the socket has gone, so has the target, and then the stream ends by itself. */
void client_stop(struct client_stream *stream)
{
	if (stream->stop_fd >= 0 || (stream->stop_fd = connect_to(stream->path)) < 0)
		return;
	_cleanup_(buffer_deinit) struct buffer message = { 0 };
	ipc_write_u64(&message, IPC_STOP_TRACING, stream->id);
	(void)UNLESS_INTERRUPTED(send(stream->stop_fd, message.bytes, message.size, MSG_NOSIGNAL));
}

ssize_t client_read(struct client_stream *stream, void *bytes, size_t size, struct problem *problem)
{
	ssize_t n = UNLESS_INTERRUPTED(read(stream->fd, bytes, size));
	if (n < 0 && errno != ECONNRESET)
		return explain_silence(stream->path, -errno, problem);
	return MAX(n, 0);
}
