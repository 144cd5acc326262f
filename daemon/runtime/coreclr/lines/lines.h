/*
 * Gives the frame for an address in a compiled method: its function, its assembly and its line.
 *
 * The method's bounds lead from the address to an IL offset (bounds.h), and the assembly's PDB from
 * there to a line (assemblies.h). Without a PDB the frame keeps the offset. statements.h says which
 * method a line may have inlined, and handlers.h what a compiled expression stands for.
 *
 * Invariants:
 * - Bounds and IL are read once for each compiled method, together with its name.
 * - Whatever cannot be read or does not add up is left out: the frame then has only its function.
 */
#pragma once

#include "daemon/runtime/coreclr/lines/mentions.h"
#include "daemon/runtime/coreclr/lines/module_assembly.h"
#include "daemon/runtime/coreclr/lines/statements.h"
#include "daemon/runtime/coreclr/names/names.h"

#define LINES_MAX_INLINED 4	/* methods, one within the other */
#define LINES_MAX_HANDLERS 4096 /* past it they are all forgotten, and found again when needed */
#define LINES_RECENT_CALLEES 1024

struct clr_lines {
	struct clr_names *names; /* the owner makes it before the first method; it is freed here */
	struct assemblies assemblies;
	struct map handlers; /* the frames of compiled expressions, by their serial numbers */
	struct mentions mentions;
	struct recent_callee {
		uint64_t key;		   /* a hash of the assembly and the call */
		const struct frame *frame; /* NULL if the callee can have none */
	} recent_callees[LINES_RECENT_CALLEES];
};

/* One compilation of a method, or one funclet of a precompiled one. */
struct compiled_method {
	struct clr_method definition;
	const struct frame *frame; /* for an address of which nothing more is known */
	const struct assembly *assembly;
	uint64_t start;
	uint32_t token, n_ranges;
	struct code_range {
		struct bound bound;
		struct statement statement;
		const struct frame *frames[2]; /* by `is_return`; made when first needed */
	} ranges[];
};

void clr_lines_init(struct clr_lines *lines, const struct runtime_context *context);
void clr_lines_deinit(struct clr_lines *lines);

/* NULL when out of memory; free() frees the result. */
struct compiled_method *clr_lines_read_method(struct clr_lines *lines,
					      const struct code_location *location,
					      const struct clr_method *method);
size_t compiled_method_size(const struct compiled_method *method);
/*
 * The frame of an async method at an await, from the type of its state machine and its state there.
 * A negative state gives it no line. NULL if it cannot be read.
 */
const struct frame *clr_lines_find_await(struct clr_lines *lines, const struct type *machine,
					 int32_t state);
/* For a return address, this is the line of the call. */
const struct frame *clr_lines_find_frame(struct clr_lines *lines, struct compiled_method *method,
					 struct code_address address);
