/*
 * Masks what looks like a secret on a command line, because traces and pages get attached to
 * tickets. docs/security.md states the rule. In doubt it masks more.
 */
#pragma once

#include "base/buffer.h"

#define SECRET_MASK "***"
#define SECRETS_MAX_BYTES (16 << 10) /* the rest of a command line is left out */

/* Appends arguments that each end in a NUL, as in /proc/PID/cmdline, joined by spaces. */
void secrets_mask_arguments(struct buffer *out, const char *arguments, size_t size);
/*
 * Appends a command line whose arguments have already been joined. A secret may have spaces in it,
 * so the mask reaches to the next option. A line that has been masked stays as it is.
 */
void secrets_mask_line(struct buffer *out, const char *line);
