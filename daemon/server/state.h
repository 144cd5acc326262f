/* What the parts of the server share. Each list is kept by the file that defines its members. */
#pragma once

#include "base/map.h"
#include "daemon/eventpipe/client.h"
#include "daemon/profiler/profiler.h"
#include "daemon/server/cpu_meter.h"
#include "daemon/server/settings.h"

/* What clients hold of the daemon. user.h keeps the accounts. */
enum usage {
	USAGE_CONNECTIONS, /* that carry no stream */
	USAGE_STREAMS,	   /* sessions and history dumps */
	USAGE_QUEUED_BYTES,
	USAGE_READER_BYTES, /* for reading the runtimes' streams */
	USAGE_WRITER_BYTES, /* for writing traces; it has no quota but max-memory */
	N_USAGES,
};

enum pool {
	POOL_ROOT,
	POOL_GROUP,
	POOL_OTHERS,
	N_POOLS,
};

struct server {
	sd_event *event;
	struct workers *workers;
	struct ledger *ledger;
	struct eventpipe eventpipe;
	struct profiler *profiler;
	struct recorder *recorder;
	struct server_settings settings;

	struct runtime_dir *folder;
	struct sockets *sockets;
	struct map endpoints;		      /* by target id */
	struct map users;		      /* by uid */
	TAILQ_HEAD(, connection) connections; /* oldest first */
	LIST_HEAD(, session) sessions;
	LIST_HEAD(, dump) dumps;
	struct map throttles; /* by the payer's uid */
	LIST_HEAD(, collector) collectors;
	uint64_t pools[N_POOLS][N_USAGES];

	uint64_t start_ns, start_unix_ns;
	struct cpu_meter cpu_meter;
	uint64_t last_session_id;
	uint64_t n_sessions_started, n_refused;
	uint64_t n_events_lost; /* to slow clients */

	bool shutting_down;
	uint64_t shutdown_end_ns;
	sd_event_source *shutdown_timer;
};
