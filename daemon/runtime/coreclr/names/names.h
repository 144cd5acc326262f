/*
 * Names CoreCLR's methods from its memory alone, with the strings of its own method events.
 * Nothing is remembered about a method, or about a module that can be unloaded, so an answer is
 * always about what the address holds now. Callers cache by code address.
 */
#pragma once

#include "daemon/model/function.h"
#include "daemon/runtime/coreclr/names/ready_to_run.h"

struct clr_names;

struct clr_method {
	const struct function *function;
	bool dynamic;		   /* a DynamicMethod or an IL stub */
	bool collectible;	   /* its type comes from a collectible assembly */
	uint64_t allocator_number; /* of the newest such assembly, or 0 if that is not known */
};

/*
 * Reads nothing yet. All but `layout` must outlive the result. Without a `process`, nothing is
 * charged and no file is checked.
 */
int clr_names_new(struct clr_names **out, const struct target_memory *memory,
		  const struct names_layout *layout, const struct process *process,
		  struct function_table *functions);
void clr_names_free(struct clr_names *names);
DEFINE_CLEANUP(struct clr_names *, clr_names_free)

/*
 * Both fail, rather than guess, when the runtime's structures do not agree with each other. That
 * can pass, as the target changes them while we read, so a failure should not be kept for ever.
 */
int clr_names_method(struct clr_names *names, uint64_t method_desc, struct clr_method *out);
int clr_names_ready_to_run(struct clr_names *names, const struct ready_to_run_location *location,
			   struct clr_method *out);
