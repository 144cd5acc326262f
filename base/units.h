/* Durations and sizes as people type them. Parsers return -EINVAL or -ERANGE. */
#pragma once

#include <stdint.h>

/*
 * "90s", "1.5 min", "1h30m", "10MS". A bare number counts in `bare_unit_ns`; where that is 0, only
 * "0" may go without a unit.
 */
int units_parse_duration(const char *text, uint64_t bare_unit_ns, uint64_t *ns);
/* "512", "64 KB", "1G", "1.5GiB": all are powers of 1024. A bare number counts in `bare_unit`. */
int units_parse_size(const char *text, uint64_t bare_unit, uint64_t *bytes);

struct units_text {
	char text[24];
};

/* For people: "0.5 ms", "12 s", "3.2 h"; "640 KB", "1.5 GB". */
struct units_text units_duration(uint64_t ns);
struct units_text units_size(uint64_t bytes);
