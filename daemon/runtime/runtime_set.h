/*
 * All the runtimes in one process. Most processes have one, but a host can load CoreCLR and any
 * number of NativeAOT libraries, in any order, and start each of them much later or never.
 *
 * A runtime is "attached" once its layout has been checked against the live threads. Its code is
 * named from the moment that it is found, but its threads are read only once it is attached.
 *
 * Invariants:
 * - An attached runtime stays in the set, and its part of the probe never changes.
 * - A runtime that cannot be traced does not keep the others from being traced.
 */
#pragma once

#include "daemon/runtime/runtime.h"

struct runtime_member {
	struct runtime *runtime;
	struct runtime_info info;
	bool attached;
	bool mapped; /* the latest search saw its module */
};

/* Empty when only the first two members are set. */
struct runtime_set {
	struct runtime_context context;
	struct native_cache *cache;
	struct runtime_member members[PROBE_MAX_RUNTIMES];
	size_t count;
	struct thread_probe probe;
	struct runtime *first_attached; /* the one whose causes are recorded; or NULL */
	struct runtime_info refused;	/* a runtime that cannot be traced, if it has a name */
	uint64_t searched_code_size; /* of the process, at the last search that refused nothing */
	unsigned n_changes;	     /* grows whenever a runtime comes or goes */
};

void runtime_set_deinit(struct runtime_set *set);

/* Looks for runtimes that are not yet in the set, if the process has mapped other code since. */
int runtime_set_search(struct runtime_set *set);
/* Takes in the runtime of one module. One that cannot be traced goes to `refused`. */
int runtime_set_add(struct runtime_set *set, const struct runtime_kind *kind,
		    const struct native_exporter *module);
/* Tries to attach each runtime that is not yet attached. The result is as of unwinder_attach(). */
int runtime_set_attach(struct runtime_set *set, const struct thread_address *threads,
		       size_t n_threads);
/* Describes the runtime that the process is listed under, with a reason that covers the others. */
void runtime_set_describe(const struct runtime_set *set, struct runtime_info *info);

/* The runtime whose own ELF module holds the address, or NULL. */
struct runtime *runtime_set_owner(const struct runtime_set *set, uint64_t address);

/* Each of these asks every runtime that has the function of that name, until one answers. */
void runtime_set_refresh(struct runtime_set *set, uint64_t now_ns);
void runtime_set_trim(struct runtime_set *set);
bool runtime_set_has_precompiled(struct runtime_set *set, uint64_t address);
int runtime_set_find_code(struct runtime_set *set, struct code_address address, uint64_t time_ns,
			  struct code *code);
const struct function *runtime_set_name_stub(struct runtime_set *set, uint64_t pc,
					     const char *mapping_name);
int runtime_set_read_transition(const struct runtime_set *set, const struct target_memory *stack,
				uint64_t frame, struct transition *transition);
int runtime_set_read_thread_name(struct runtime_set *set, const struct named_thread *thread,
				 struct buffer *name);
