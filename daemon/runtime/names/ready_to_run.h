/*
 * Finds the MethodDesc of precompiled code. Before a method of an image first runs, the runtime
 * enters it in a table that its own stack walks use, so generic instantiations and composite
 * images need no decoding of ours.
 */
#pragma once

#include "daemon/runtime/names/layout.h"
#include "daemon/runtime/names/names.h"
#include "daemon/runtime/names/reader.h"

#define READY_TO_RUN_MAX_SECTIONS 128
#define READY_TO_RUN_MAX_PROBES 32
#define READY_TO_RUN_MAX_CLAUSES 4096 /* in one method */

/* Fails the reader with -ENOENT if the code has never been made ready to run. */
uint64_t ready_to_run_find_method(struct reader *reader, const struct names_layout *layout,
				  const struct ready_to_run_location *location);
