/*
 * All that is kept of one compiled method, so that any address in it gets its rule and its frame
 * without a read of the target.
 *
 * Invariant: sequence points that cannot be read or do not fit the IL are left out, and the frame
 * then has no line.
 */
#pragma once

#include "daemon/runtime/mono/body.h"
#include "daemon/runtime/mono/names.h"

struct mono_method {
	struct mono_body body;
	struct mono_name name;
	const struct frame *frame; /* for an address of which nothing more is known */
	bool is_trampoline;
	bool can_be_unloaded; /* with its domain */
	uint64_t since_ns;    /* from when it is sure to have been there */

	/* These are for a dynamic method. */
	uint64_t owner; /* its MonoMethod */
	uint64_t first_seen_ns;
	uint64_t batch_ns, stamp; /* of its last reading, and of its place in the table then */
	bool has_predecessor;	  /* another method is known to have been at its address */

	uint8_t *unwind_ops; /* they follow the statements */
	uint32_t n_statements;
	struct mono_statement {
		struct mono_point point;
		bool is_in_handler;
		const struct frame *frame; /* made when first needed */
	} statements[];
};

/* NULL if the reader fails. free() frees the result. */
struct mono_method *mono_method_new(struct reader *reader, struct frame_table *frames,
				    const struct mono_body *body, const struct mono_name *name);
size_t mono_method_size(const struct mono_method *method);
/* Fills in the function, the frame, the rule and the work. */
void mono_method_describe(struct mono_method *method, struct frame_table *frames,
			  struct code_address address, struct code *code);
