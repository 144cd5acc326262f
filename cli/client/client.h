/* A client of the daemon's sockets, like any other. Calls block, each for a bounded time. */
#pragma once

#include "cli/io/problem.h"
#include "proto/control.h"

#include <jansson.h>
#include <limits.h>

#define CLIENT_REPLY_SECONDS 15
#define CLIENT_DRAIN_SECONDS 60 /* of silence from a stream that should be ending */
#define CLIENT_NO_END "nettraced did not end the trace; look at its log: journalctl -u nettraced"
#define CLIENT_JSON_MAX (64 << 20)
#define CLIENT_READ_BYTES (64 << 10)

/*
 * Failures are -ECONNREFUSED (no daemon), -ESRCH (no such target or history), -EACCES, -EDQUOT,
 * -EINVAL, -ETIMEDOUT or another negative errno.
 */
int client_query(const char *runtime_dir, enum control_command command, json_t **out,
		 struct problem *problem);

/* A nettrace stream that the daemon is sending. */
struct client_stream {
	int fd;
	int stop_fd; /* open once the daemon has been asked to stop */
	uint64_t id;
	char path[PATH_MAX];
};

#define CLIENT_STREAM_INIT                                                                         \
	{                                                                                          \
		.fd = -1, .stop_fd = -1                                                            \
	}

void client_stream_deinit(struct client_stream *stream);

int client_collect(struct client_stream *stream, const char *runtime_dir, uint32_t pid,
		   const struct ipc_collect *collect, struct problem *problem);
/* A session of the sampler, with these arguments, and of the daemon's own events. */
int client_sample(struct client_stream *stream, const char *runtime_dir, uint32_t pid,
		  const char *arguments, struct problem *problem);
/* A session at the recorder's rate. */
int client_follow(struct client_stream *stream, const char *runtime_dir, uint32_t pid,
		  struct problem *problem);
int client_history(struct client_stream *stream, const char *runtime_dir,
		   const struct control_history *request, struct problem *problem);

/* Asks for the session's end, once. The stream must then be read until it closes. */
void client_stop(struct client_stream *stream);
/* Returns how many bytes came, 0 at the end, or -ETIMEDOUT after CLIENT_DRAIN_SECONDS. */
ssize_t client_read(struct client_stream *stream, void *bytes, size_t size,
		    struct problem *problem);
