/*
 * Names CoreCLR's methods from its memory, spelled as in the runtime's own method events. Unlike
 * those, a name holds no address or serial number, so that it is the same in every run.
 *
 * A MethodDesc leads to a MethodTable (types.h), which leads to a Module (modules.h), whose
 * metadata has the text. Precompiled code first needs its MethodDesc found (ready_to_run.h).
 *
 * Invariant: nothing is remembered about a method, or about what can be unloaded, so an answer is
 * always about what the address holds at that moment. Callers cache by code address.
 */
#pragma once

#include "daemon/model/frame_table.h"
#include "daemon/runtime/coreclr/names/ready_to_run.h"
#include "daemon/runtime/coreclr/names/types.h"

/* The runtime numbers these in the order of their making, which differs between runs. */
#define COMPILED_EXPRESSION_NAME "lambda_method"

struct clr_names;

struct clr_method {
	const struct function *function;
	uint64_t address, module; /* of its MethodDesc and its Module */
	uint32_t row;		  /* in the MethodDef table; 0 if it is dynamic */
	uint64_t serial;	  /* tells compiled expressions of the same name apart */
	bool dynamic;		  /* a DynamicMethod or an IL stub */
	bool is_thunk;		  /* it shares the token of an async method, but not its IL */
	bool collectible;	  /* its type comes from a collectible assembly */
};

/*
 * Reads nothing yet. All but `layout` must outlive the result. Without a `process`, nothing is
 * charged and no file is checked.
 */
int clr_names_new(struct clr_names **out, const struct target_memory *memory,
		  const struct names_layout *layout, const struct process *process,
		  struct frame_table *functions);
void clr_names_free(struct clr_names *names);
DEFINE_CLEANUP(struct clr_names *, clr_names_free)
/* As runtime_kind.trim. */
void clr_names_trim(struct clr_names *names);

/*
 * Both fail, rather than guess, when the runtime's structures do not agree with each other. The
 * target may merely have been changing them, so a caller should not remember a failure for long.
 */
int clr_names_method(struct clr_names *names, uint64_t method_desc, struct clr_method *out);
int clr_names_ready_to_run(struct clr_names *names, const struct ready_to_run_location *location,
			   struct clr_method *out);
/* Names a method of a type that is not generic from its metadata, whether it has run or not. */
int clr_names_definition(struct clr_names *names, const struct module *module, uint32_t row,
			 const struct function **out);

/* Starts an attempt at reading something else of the runtime's, with the same modules. */
struct lookup clr_names_start_lookup(struct clr_names *names);
