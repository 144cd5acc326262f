/* Points in time, as people type and read them. All are nanoseconds since 1970. */
#pragma once

#include "cli/io/problem.h"

#include <stdint.h>

/*
 * Reads an age ("10m", "now-1h"), a Unix time, or a date and time as logs and dashboards print
 * them. The time is local unless it names a zone. Where the year or the whole date is left out, it
 * means the latest such time up to `now`; or, if `after` is not 0, the first one after that. A date
 * without a year that is about a day ahead stays in the future, and does not become last year's.
 *
 * -ENOTUNIQ if the text could mean two different times, with `*ambiguity` saying why and what to
 * write instead. -EINVAL if it is no time.
 */
int moment_parse(const char *typed, uint64_t now, uint64_t after, uint64_t *out,
		 const char **ambiguity);
/* The same, with a message about the option of that name. */
int moment_parse_option(const char *name, const char *text, uint64_t now, uint64_t after,
			uint64_t *out, struct problem *problem);
/* `until` may be NULL, and becomes 0 for now. `prefix` is "--" for options, and otherwise "". */
int moment_parse_range(const char *since_text, const char *until_text, const char *prefix,
		       uint64_t *since, uint64_t *until, struct problem *problem);

struct moment_text {
	char text[32];
};

/* "2026-03-14 03:15:20", in local time. */
struct moment_text moment_format(uint64_t moment);
/* "@1773458120.500000000" */
struct moment_text moment_format_exactly(uint64_t moment);
/* Returns -ENODATA. `until` is 0 for now. */
int moment_fail_as_unrecorded(uint64_t since, uint64_t until, struct problem *problem);
