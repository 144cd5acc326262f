/* For each endpoint: its rate, its mean latency, and where its requests' time went. */
#pragma once

#include "cli/profile/profile.h"

#define ENDPOINTS_MAX_DESCRIBED 1000

/* An array, the most time first. docs/reference/formats.md describes it. NULL if memory ran out. */
json_t *endpoints_describe(const struct profile *profile);
/* Appends the first few of that array as a table, each line after `indent` spaces. */
void endpoints_print(struct buffer *out, const json_t *endpoints, int indent);
