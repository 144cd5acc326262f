/* The daemon's own commands, in Diagnostics IPC framing. docs/reference/protocol.md describes them.
 */
#pragma once

#include "proto/ipc.h"
#include "proto/sample.h"

#define CONTROL_SOCKET_NAME "control.sock"

enum control_command {
	/* No payload. The reply is a u32 size, and that many bytes of JSON follow it. */
	CONTROL_STATUS = 0x4e01,
	CONTROL_TARGETS,
	CONTROL_PROFILES,
	/* The reply is a u64 session id, and nettrace follows it. */
	CONTROL_HISTORY,
	/* On a target's socket, with no payload: a session at the recorder's rate. */
	CONTROL_FOLLOW,
};

#define CONTROL_MAX_PROCESSES 16

/* Several choices, each by a pid or by a name as below. */
struct control_processes {
	struct control_process {
		uint32_t pid;
		const char *name; /* NULL or empty with a pid */
	} items[CONTROL_MAX_PROCESSES];
	size_t count;
};

struct control_history {
	uint32_t pid;	      /* the newest process with this pid; or 0, for */
	const char *name;     /* every process of this name */
	uint64_t start_ticks; /* with a pid: 0, or which of the processes that had it */
	uint64_t since_unix_ns;
	uint64_t until_unix_ns; /* 0: now */
	enum mode mode;
	bool managed_only;  /* as the sampler's frames=managed */
	bool takes_digests; /* a long range may then have far fewer samples, and a notice of that */
	bool is_of_all;	    /* in place of a pid and a name */
	struct control_processes more; /* besides the pid or the name */
};

void control_write_history(struct buffer *out, const struct control_history *request);
/* The request's names point into `names`, which must be empty. */
int control_read_history(struct control_history *request, struct buffer *names,
			 struct cursor payload);
