/* No runtime exports its version, but each has it as text among its data. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Both search down from `near`, set version and major in `info`, and fail with -ENOENT. */
int version_read_coreclr(const struct target_memory *memory, uint64_t module_start, uint64_t near,
			 struct runtime_info *info);
int version_read_native_aot(const struct target_memory *memory, uint64_t module_start,
			    uint64_t near, struct runtime_info *info);
