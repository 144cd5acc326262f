/* NativeAOT: all of its code is in one ELF module, with .eh_frame and ordinary symbols. */
#pragma once

#include "daemon/runtime/runtime.h"

extern const struct runtime_kind native_aot_kind;
