/*
 * NativeAOT, as a program or as a library. The runtime and all managed code are in one ELF module,
 * with .eh_frame and ordinary symbols, so code is found as any native code is. This folder adds
 * how to read a thread's state, turns symbols into managed names, and corrects a few frame rules.
 */
#pragma once

#include "daemon/runtime/runtime.h"

enum native_aot_export {
	NATIVE_AOT_DEBUG_HEADER,
	NATIVE_AOT_DESCRIPTOR,
	/* It exports nothing when it is built without debugger support, but has these sections. */
	NATIVE_AOT_MANAGED_CODE,
	NATIVE_AOT_MODULES,
};

extern const struct runtime_kind native_aot_kind;
