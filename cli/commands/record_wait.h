/* The wait for the end of a recording: Enter, an interrupt, --duration, or its source's own end. */
#pragma once

#include "cli/commands/sink.h"

struct record_source {
	int fd;
	/* Gives the sink what has come. Its results are those of sink_pull(). */
	int (*pull)(void *context, struct problem *problem);
	void *context;
	bool has_timers; /* so it is also pulled while `fd` is quiet */
};

/* "Enter or Ctrl+C", or only the second. */
const char *record_wait_keys(const struct arguments *arguments);
/* Shows progress on a terminal. Returns 1 when it is time to stop, 0 if the source ended first. */
int record_wait(const struct sink *sink, const struct record_source *source, uint64_t started_ns,
		struct problem *problem);
