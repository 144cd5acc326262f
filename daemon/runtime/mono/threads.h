/*
 * Mono's threads. One variable in its TLS points at the thread's managed object, and that at a
 * record with the thread's state. Under hybrid and cooperative suspension, a thread is in a
 * "blocking" state whenever it is safe for the collector to run beside it, and is then External.
 * Under preemptive suspension it is always "running", which says nothing, so its type is Error.
 */
#pragma once

#include "daemon/runtime/mono/globals.h"
#include "daemon/runtime/tls.h"

/* Finds that variable, by the two structures bearing the thread's own id. -EAGAIN if it fails. */
int mono_threads_calibrate(const struct target_memory *memory, const struct tls_module *tls,
			   enum mono_suspension suspension, const struct thread_address *threads,
			   size_t n_threads, struct runtime_probe *probe,
			   struct runtime_info *info);
/* As read_thread_name() of a runtime kind. */
int mono_thread_name_read(const struct target_memory *memory, const struct runtime_probe *probe,
			  const struct named_thread *thread, struct buffer *name);
