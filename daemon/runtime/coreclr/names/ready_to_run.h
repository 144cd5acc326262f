/*
 * Finds the MethodDesc of precompiled code. Before a method of an image first runs, the runtime
 * enters it in a table that its own stack walks use, so generic instantiations and composite
 * images need not be decoded here.
 */
#pragma once

#include "daemon/runtime/coreclr/names/layout.h"
#include "symbols/metadata/reader.h"

#define READY_TO_RUN_MAX_SECTIONS 128
#define READY_TO_RUN_MAX_PROBES 32
#define READY_TO_RUN_MAX_CLAUSES 4096 /* in one method */

/* A RUNTIME_FUNCTION of a ReadyToRun image: a method, or a funclet or cold part of one. */
struct ready_to_run_location {
	uint64_t module;     /* the range section's Module */
	uint64_t image_base; /* the range section's start */
	uint32_t begin_rva;
	uint32_t index;
};

/* Fails the reader with -ENOENT if the code has never been made ready to run. */
uint64_t ready_to_run_find_method(struct reader *reader, const struct names_layout *layout,
				  const struct ready_to_run_location *location);

/* Where an image keeps the debug info of a method, which also covers its funclets. */
struct ready_to_run_debug_index {
	uint64_t table;	       /* an array in the image's "native format" */
	uint32_t index;	       /* of the method in it */
	uint64_t method_start; /* the address that its offsets count from */
	unsigned major_version;
};

/* Fails the reader for a cold part, or if the image has no debug info. */
struct ready_to_run_debug_index
ready_to_run_find_debug_index(struct reader *reader, const struct names_layout *layout,
			      const struct ready_to_run_location *location);
