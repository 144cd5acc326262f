/* Compares two profiles by method and by endpoint. docs/why.md gives the method and the fields. */
#pragma once

#include "cli/profile/profile.h"

enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
	N_SIDES,
};

/* The profiles are as chart_new() needs them. NULL if memory ran out. */
json_t *comparison_make(const struct profile *before, const struct profile *after, enum mode mode);
void comparison_print(struct buffer *out, const json_t *json, enum mode mode, size_t max_rows);
