/* Checks CoreCLR's layout against its live threads, and finds how each reaches its own Thread. */
#pragma once

#include "daemon/runtime/coreclr/layout.h"
#include "daemon/runtime/tls.h"

/* -EAGAIN, with the check that failed in `info`. */
int clr_threads_calibrate(const struct target_memory *memory, const struct clr_layout *layout,
			  const struct tls_module *module, const struct thread_address *threads,
			  size_t n_threads, struct runtime_probe *probe, struct runtime_info *info);
/* As runtime_kind.find_thread. */
uint32_t clr_threads_find(const struct target_memory *memory, const struct clr_layout *layout,
			  uint32_t managed_id);
