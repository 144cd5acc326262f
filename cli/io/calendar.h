/*
 * Reads a date and a time of day as programs print them. The text is taken as a row of parts in any
 * order: a weekday, a date, a clock time, a zone and a year. Each part has a table of formats.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Only the fields of `tm` that the text gave are set. A zone is in `tm_gmtoff`. */
struct calendar_time {
	struct tm tm;
	uint64_t fraction_ns;
	bool has_weekday, has_date, has_year, has_clock, has_zone;
	bool names_local_zone; /* such as CEST in Berlin; `tm_isdst` says which of its two names */
};

/*
 * `text` is in lower case, and `today` gives meaning to "today" and "yesterday". -EINVAL, or
 * -ENOTUNIQ with `*ambiguity` set.
 */
int calendar_parse(const char *text, const struct tm *today, struct calendar_time *out,
		   const char **ambiguity);
