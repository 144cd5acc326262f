/*
 * Says what the runtime is doing in frames that have no name, or none that a user would know. A
 * marker such as [garbage collection] goes just above the function in which that work starts.
 *
 * Invariant: a marker rests on a function of the stack or on the name of one of the runtime's own
 * threads. It never rests on what the process as a whole is doing.
 */
#pragma once

#include "daemon/model/runtime_work.h"
#include "daemon/model/stack.h"

/* NULL for WORK_NONE. */
const struct frame *work_marker(enum runtime_work work);
/* For a function of a runtime's own module, or a managed one. */
enum runtime_work work_of_function(const struct function *function);

/* These two take a stack, leaf first, and return its new size. It has room for STACK_MAX_FRAMES. */

/* Drops each marker whose nearest marker towards the root is the same one. */
size_t work_drop_repeats(const struct frame **frames, size_t n_frames);
/* Marks a running thread that the runtime keeps for one kind of work. `comm` is its name. */
size_t work_mark_thread(const struct frame **frames, size_t n_frames, const char *comm);
