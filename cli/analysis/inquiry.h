/* Asks the daemon for a range of history, one process at a time, and explains it. */
#pragma once

#include "cli/analysis/explanation.h"
#include "cli/profile/loader.h"

struct inquiry {
	const char *runtime_dir;
	struct control_processes processes; /* with none, all that the caller may see */
	uint64_t start_ticks; /* with one pid: 0, or which of the processes that had it */
	uint64_t since_unix_ns, until_unix_ns; /* the second is 0 for now */
	struct view view;
	struct evidence evidence;
	size_t max_items;
	int client_fd; /* if its other end closes, the inquiry is given up; or -1 */
	bool keeps_profiles, shows_progress;
};

/* These two make a loader's options and a view fit for chart_new(). */
struct loader_options inquiry_loader_options(size_t max_items);
struct view inquiry_view(struct view asked);

/*
 * Fills and finishes an empty explanation. -ENODATA if nothing was recorded, -EPIPE if the client
 * has gone, or a failure of cli/client/client.h.
 */
int inquiry_explain(const struct inquiry *inquiry, struct explanation *explanation,
		    struct problem *problem);
