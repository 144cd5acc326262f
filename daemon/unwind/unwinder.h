/*
 * Everything that is known about one target's code: which runtimes it has, how to tell a thread's
 * sample type, and how to turn registers and stack bytes into named frames.
 *
 * Samples are unwound in batches, some time after they were taken. Code and names are read from the
 * target when an address is first met, and are cached for as long as they are sure to hold.
 *
 * Invariants:
 * - Calls may block on the target, and only one thread at a time makes them. Walkers are the
 *   exception: see the end of this file.
 * - A frame has its true name or is [unknown]. A stack reaches its root or ends in [truncated].
 * - Unwinding a sample reads all that it needs, so the stack stays valid if the target then exits.
 */
#pragma once

#include "daemon/model/stack.h"
#include "daemon/runtime/runtime_set.h"
#include "daemon/unwind/input.h"

struct unwinder;

/*
 * Looks for a .NET runtime in a process, cheaply enough to ask of every threaded process on a host.
 * -ENOENT: it has none. -EPROTONOSUPPORT: it has one that cannot be traced, and `info` says why.
 * The process and the cache must outlive the unwinder.
 */
int unwinder_new(struct unwinder **out, const struct process *process, struct native_cache *natives,
		 struct runtime_info *info);
/* The same, but reads the runtime's structures through `memory`, which may be a saved copy. */
int unwinder_new_with_memory(struct unwinder **out, const struct process *process,
			     const struct target_memory *memory, struct native_cache *natives,
			     struct runtime_info *info);
void unwinder_free(struct unwinder *unwinder);
DEFINE_CLEANUP(struct unwinder *, unwinder_free)

/*
 * Looks for runtimes that have been loaded since the last call, and checks the layout of each new
 * one against the live threads. It may be called again at any time between two batches.
 *
 *   0                 Every runtime that can be traced is, and `probe` covers them.
 *   1                 The same, but another runtime is still starting: ask again later.
 *   -EAGAIN           No runtime has passed its checks, but one may still be starting.
 *   -EPROTONOSUPPORT  None of its runtimes can be traced.
 *   -ESRCH            The process has gone.
 *
 * `info` is always filled in, and after a failure it has the reason. A later `probe` extends an
 * earlier one: see thread_probe_publish().
 */
int unwinder_attach(struct unwinder *unwinder, const struct thread_address *threads,
		    size_t n_threads, struct thread_probe *probe, struct runtime_info *info);

/* Its runtimes, for those who read more of them than code. */
const struct runtime_set *unwinder_runtimes(const struct unwinder *unwinder);

/* Starts a batch of samples, all taken before now: code may have come and gone since the last. */
void unwinder_refresh(struct unwinder *unwinder);
/*
 * Every few seconds, frees the caches that have mostly gone unused, such as those that a target's
 * start has filled. It is called between batches, and never blocks.
 */
void unwinder_trim(struct unwinder *unwinder, uint64_t now_ns);
/* Frees the same caches at once, whether they have been used or not. */
void unwinder_empty_caches(struct unwinder *unwinder);
/*
 * Whether recent samples ran in code that can be freed, and so must be unwound promptly. Old code
 * is what has stayed for a while, as a web service's compiled handlers do.
 */
bool unwinder_saw_freeable_code(const struct unwinder *unwinder, bool counts_old_code);
/* How many bytes under a thread pointer need not be copied with its stack, or 0 if unknown. */
uint64_t unwinder_static_tls_bytes(const struct unwinder *unwinder);

/*
 * Unless the walk was complete, the root is [truncated]. NULL when out of memory. Functions live as
 * long as the unwinder, which goes on answering from its caches when the target has gone.
 */
struct stack *unwinder_unwind(struct unwinder *unwinder, const struct unwind_input *input,
			      enum unwind_stop *stop);
/* Names a return address from a stack that the runtime's own EventPipe took. */
const struct function *unwinder_name(struct unwinder *unwinder, uint64_t address);
/* The name of a sample's thread, which lives as long as the unwinder. Empty if it has none. */
const char *unwinder_name_thread(struct unwinder *unwinder, uint32_t tid,
				 const struct unwind_input *input);

/*
 * A walker lets one more thread unwind the target's samples, with the same results. While walkers
 * are at work, nothing else uses the unwinder or its runtimes, except under walker_lock().
 */
struct walker;

/* -EDQUOT if the user's share of memory has no room for it. The unwinder must outlive it. */
int walker_new(struct walker **out, struct unwinder *unwinder);
void walker_free(struct walker *walker);
/* The first follows unwinder_refresh(). Neither is called while any walker is at work. */
void walker_start_batch(struct walker *walker);
void walker_end_batch(struct walker *walker);
/* As unwinder_unwind(). */
struct stack *walker_unwind(struct walker *walker, const struct unwind_input *input,
			    enum unwind_stop *stop);
void walker_lock(struct walker *walker);
void walker_unlock(struct walker *walker);
