/* Durations and sizes as people type them. Parsers return -EINVAL or -ERANGE. */
#pragma once

#include <stdint.h>

/*
 * "90s", "1.5 min", "1h30m", "10MS", "1 week". A bare number counts in `bare_unit_ns`; where that
 * is 0, only "0" may go without a unit.
 */
int units_parse_duration(const char *text, uint64_t bare_unit_ns, uint64_t *ns);
/*
 * A duration that may well be months long, such as how far back history goes. It needs its unit.
 * -ENOTUNIQ for "1M" and "1 month"; UNITS_MONTHS_ADVICE says why.
 */
int units_parse_age(const char *text, uint64_t *ns);
#define UNITS_MONTHS_ADVICE                                                                        \
	"M means months to some programs and minutes to others, and months differ in length; "     \
	"write min for minutes, or count days, as in 30d"
/* "512", "64 KB", "1G", "1.5GiB": all are powers of 1024. A bare number counts in `bare_unit`. */
int units_parse_size(const char *text, uint64_t bare_unit, uint64_t *bytes);

struct units_text {
	char text[24];
};

/* For people: "0.5 ms", "12 s", "3.2 h"; "640 KB", "1.5 GB". */
struct units_text units_duration(uint64_t ns);
struct units_text units_size(uint64_t bytes);
