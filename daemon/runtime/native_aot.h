/* NativeAOT: all of its code is in one ELF module, with .eh_frame and ordinary symbols. */
#pragma once

#include "daemon/runtime/runtime.h"

/* As runtime_new(). */
int native_aot_new(struct runtime **out, const struct runtime_context *context,
		   const struct native_exporter *module, struct runtime_info *info);
