/* The trace behind one HTTP request: the next few seconds, or a range of history. */
#pragma once

#include "cli/analysis/inquiry.h"
#include "cli/client/client.h"
#include "cli/profile/loader.h"

#define SOURCE_MAX_SECONDS 300
#define SOURCE_MAX_LIVE 128
#define SOURCE_MAX_HISTORIES 4
#define SOURCE_MAX_ITEMS 1000000 /* in a profile; see PROFILE_MAX_ITEMS */

/* What the server's command line names. A request never chooses a path. */
struct source_folders {
	const char *runtime_dir;
	const char *const *symbols;
	size_t n_symbols;
	bool is_default_runtime_dir;
};

/* A process, or for history all those of a name. */
struct source_choice {
	uint32_t pid;
	uint64_t start_ticks; /* 0, or which of the processes that had the pid */
	const char *name;     /* NULL with a pid */
};

/* The query's parameters, or NULL. */
struct source_range {
	const char *seconds, *since, *until;
	uint64_t since_unix_ns, until_unix_ns; /* the server's own choice, in place of those */
	bool takes_digests;		       /* as in struct control_history */
};

struct source;

/*
 * `client_fd` is watched, so that a client who leaves ends the session. -EINVAL for a bad range,
 * -EDQUOT past the limits above, or a failure of cli/client/client.h.
 */
int source_open(struct source **out, const char *runtime_dir, const struct source_choice *choice,
		const struct source_range *range, const struct loader_options *options,
		int client_fd, struct problem *problem);
void source_free(struct source *source);
DEFINE_CLEANUP(struct source *, source_free)

/* Waits for more of the stream, which its loader also gets. 0 after a proper end. */
ssize_t source_read(struct source *source, void *bytes, size_t size, struct problem *problem);
/* Reads all of it. */
int source_make_profile(struct source *source, const struct view *view, struct profile **out,
			struct problem *problem);

/* As inquiry_explain(), but it counts as one of the SOURCE_MAX_HISTORIES. */
int source_explain(const struct inquiry *inquiry, struct explanation *explanation,
		   struct problem *problem);
