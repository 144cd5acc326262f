/* CoreCLR, from .NET 8 on. */
#pragma once

#include "daemon/runtime/runtime.h"

/* As runtime_new(). */
int coreclr_new(struct runtime **out, const struct runtime_context *context,
		const struct native_exporter *module, struct runtime_info *info);
