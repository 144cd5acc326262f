/* One line on a terminal's standard error that says how far long work has come. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Empty when zeroed. */
struct progress {
	uint64_t due_ns;
	bool is_shown;
};

/* Call it as often as you like. Work that takes under a second shows nothing. */
void progress_show(struct progress *progress, const char *what, double share);
/* Clears the line. */
void progress_deinit(struct progress *progress);
