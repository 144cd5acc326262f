/*
 * The daemon's sockets and all that is served on them. Everything here runs on the event loop and
 * never waits: what may block goes to the workers.
 */
#pragma once

#include "base/clock.h"
#include "daemon/profiler/profiler.h"
#include "proto/provider.h"

struct recorder;
struct server;

/* Borrowed until the next server_configure(). */
struct server_settings {
	uint64_t interval_ns;	     /* for a session where neither client nor target names one */
	uint64_t record_interval_ns; /* for clients that follow, also when nothing is recorded */

	bool has_group; /* whose members may trace every target */
	gid_t group;
	bool group_may_forward; /* and may switch on the runtime's own providers */

	uint64_t min_user_interval_ns; /* for users other than root */
	unsigned max_connections_per_user;
	unsigned max_sessions_per_user;
	uint64_t max_buffer_bytes;	    /* queued for one session */
	uint64_t max_queued_bytes_per_user; /* for all of a user's sessions */

	char **connect_paths; /* collectors that listen: every target is advertised to each */
	size_t n_connect_paths;
	struct provider_preset *presets; /* one with a built-in profile's name replaces it */
	size_t n_presets;
};

#define SERVER_DEFAULT_SETTINGS                                                                    \
	((struct server_settings){                                                                 \
		.interval_ns = NS_PER_MS,                                                          \
		.record_interval_ns = 10 * NS_PER_MS,                                              \
		.min_user_interval_ns = NS_PER_MS,                                                 \
		.max_connections_per_user = 128,                                                   \
		.max_sessions_per_user = 64,                                                       \
		.max_buffer_bytes = UINT64_C(64) << 20,                                            \
		.max_queued_bytes_per_user = UINT64_C(128) << 20,                                  \
	})

/*
 * Makes and locks the folder, clears what an earlier daemon left in it, and listens on control.sock
 * or takes it over from systemd (sd_listen_fds). Logs the cause and the cure of a failure.
 */
int server_new(struct server **out, sd_event *event, struct workers *workers,
	       const char *runtime_dir);
/* Once the workers are idle, and before the profiler and the recorder are freed. */
void server_free(struct server *server);
DEFINE_CLEANUP(struct server *, server_free)

/* Both before the event loop runs. */
void server_set_sources(struct server *server, struct profiler *profiler,
			struct recorder *recorder);
/* Running sessions carry on as they were started. */
void server_configure(struct server *server, const struct server_settings *settings);

/* For the profiler's listener. */
void server_target_ready(struct server *server, struct target *target);
void server_target_gone(struct server *server, struct target *target);

/*
 * Removes the sockets and stops every session. Calls `done` from the event loop when each stream
 * has been ended and sent, or after SERVER_SHUTDOWN_NS. Keep the profiler running until then.
 */
#define SERVER_SHUTDOWN_NS (4 * NS_PER_SECOND)
void server_shut_down(struct server *server, void (*done)(void *userdata), void *userdata);
