/*
 * Reloads the configuration on a worker. Reading it looks up users and groups, and a directory
 * service that does not answer must not stall the event loop.
 *
 * Invariants:
 * - One reload runs at a time. Requests that come meanwhile lead to one more, afterwards.
 * - The config in force is neither replaced nor freed while a worker reads it.
 */
#pragma once

#include "base/workers.h"
#include "daemon/config/config.h"

/* The owner sets the first five members, and zeroes the rest. */
struct reloader {
	struct workers *workers;
	int argc;
	char **argv;
	struct config **config; /* the one in force, which a reload replaces */
	/* Called on the event loop after each reload. The old config is freed when it returns. */
	void (*finished)(struct reloader *reloader, bool replaced);

	struct job job;
	bool running, wanted_again;
	struct config *fresh;
	struct buffer outcome;
};

void reloader_start(struct reloader *reloader);
