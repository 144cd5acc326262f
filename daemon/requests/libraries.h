/*
 * Finds Kestrel in a process, and the types of ASP.NET Core that BPF must know.
 *
 * The way starts at the core library's list of event sources. That of dependency injection refers
 * to the application's services, and the server is one of those.
 */
#pragma once

#include "daemon/requests/heap.h"

#define LIBRARIES_MAX_SOURCES 256
#define LIBRARIES_MAX_PROVIDERS 64
#define LIBRARIES_MAX_SERVICES 8192 /* of all providers together */

enum library {
	LIBRARY_KESTREL,
	LIBRARY_HOSTING,
	LIBRARY_ROUTING,
	LIBRARY_LOGGING,
	LIBRARY_SOCKETS,
	N_LIBRARIES,
};

/* Empty when zeroed. */
struct libraries {
	uint64_t modules[N_LIBRARIES]; /* or 0 */
	uint32_t n_sources;	       /* the most that there have been */
	uint32_t n_services_left;      /* for this attempt */
	uint64_t next_attempt_ns, pause_ns;

	/* Objects move, so the server is remembered by the way to it. */
	uint64_t provider_handle; /* 0 until it is found */
	uint32_t service_index;
	bool is_server_missed; /* Kestrel has been in use for some seconds, and is not found */
};

/* Returns Kestrel's ConnectionManager, or 0. It searches only when the process may have changed. */
uint64_t libraries_find_connections(struct libraries *libraries, struct heap *heap);
/* Fills in the probe's types, some of which are loaded only by the first request. */
void libraries_learn_probe(const struct libraries *libraries, struct heap *heap);
