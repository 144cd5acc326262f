/* CoreCLR, from .NET 8 on. */
#pragma once

#include "daemon/runtime/runtime.h"

extern const struct runtime_kind coreclr_kind;
