/* Checks NativeAOT's layout against its live threads, and finds how each reaches its own Thread. */
#pragma once

#include "daemon/runtime/nativeaot/layout.h"
#include "daemon/runtime/tls.h"

/* -EAGAIN, with the check that failed in `info`. */
int aot_threads_calibrate(const struct target_memory *memory, const struct aot_layout *layout,
			  const struct tls_module *module, const struct thread_address *threads,
			  size_t n_threads, struct runtime_probe *probe, struct runtime_info *info);
