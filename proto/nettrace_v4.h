/* The framing of nettrace version 4, which the runtime and nettraced write. */
#pragma once

#include "proto/nettrace_parser.h"

/* Reads the next block, or the next record of the present one. Returns an enum step or an error. */
int nettrace_v4_step(struct nettrace_reader *reader, struct nettrace_item *item);
