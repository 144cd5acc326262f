/*
 * Sums up the causes of slowness in a profile, first as JSON and from that as text, so that the two
 * agree. docs/reference/formats.md describes the JSON.
 */
#pragma once

#include "cli/profile/profile.h"

#define CAUSES_MAX_PLACES 10

/* The profile should have all its frames, with their lines. NULL if memory ran out. */
json_t *causes_describe(const struct profile *profile);
/* Appends a line or a few for each cause that is large enough to matter, as printable text. */
void causes_print(struct buffer *out, const json_t *causes);
/* The same for the deadlock alone. */
void causes_print_deadlock(struct buffer *out, const json_t *causes);
