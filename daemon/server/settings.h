/* The settings that decide who is served, and with how much. */
#pragma once

#include "base/clock.h"
#include "proto/provider.h"

#include <sys/types.h>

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
	struct provider_preset *presets; /* one with a built-in preset's name replaces it */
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
