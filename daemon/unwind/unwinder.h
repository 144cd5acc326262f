/*
 * Everything that is known about one target's code: which runtime it has, how to read a thread's
 * mode, and how to turn registers and stack bytes into named frames. Calls may block on the
 * target, and one thread at a time may make them.
 */
#pragma once

#include "daemon/model/stack.h"
#include "daemon/runtime/runtime.h"
#include "daemon/unwind/input.h"

struct unwinder;

/*
 * Looks for a .NET runtime in a process, cheaply enough to ask of every threaded process on a host.
 * -ENOENT: it has none. -EPROTONOSUPPORT: it has one that cannot be traced, and `info` says why.
 * The process and the cache must outlive the unwinder.
 */
int unwinder_new(struct unwinder **out, const struct process *process, struct native_cache *natives,
		 struct runtime_info *info);
/* The same, with the runtime's structures read through `memory`: a recording, for one. */
int unwinder_new_with_memory(struct unwinder **out, const struct process *process,
			     const struct target_memory *memory, struct native_cache *natives,
			     struct runtime_info *info);
void unwinder_free(struct unwinder *unwinder);
DEFINE_CLEANUP(struct unwinder *, unwinder_free)

/*
 * Checks the runtime's layout against the live threads. -EAGAIN: ask again, the runtime may still
 * be starting. -EPROTONOSUPPORT: never. In both cases `info` says why.
 */
int unwinder_attach(struct unwinder *unwinder, const struct thread_address *threads,
		    size_t n_threads, struct thread_probe *probe, struct runtime_info *info);

/* Starts a batch of samples, all taken before now: code may have come and gone since the last. */
void unwinder_refresh(struct unwinder *unwinder);
/* Whether recent samples ran in code that can be freed, and so must be unwound promptly. */
bool unwinder_saw_freeable_code(const struct unwinder *unwinder);
/* How far under the thread pointer the stacks so far have begun, or 0. */
uint64_t unwinder_static_tls_bytes(const struct unwinder *unwinder);

/*
 * Unless the walk was complete, the root is [truncated]. NULL when out of memory. Functions live as
 * long as the unwinder, which goes on answering from its caches when the target has gone.
 */
struct stack *unwinder_unwind(struct unwinder *unwinder, const struct unwind_input *input,
			      enum unwind_stop *stop);
/* Names a return address from a stack that the runtime's own EventPipe took. */
const struct function *unwinder_name(struct unwinder *unwinder, uint64_t address);
