/*
 * CoreCLR, from .NET 8 on. layout.h says where its structures are, and threads.h checks that
 * against the live threads. managed_code.h then leads from an address through the runtime's code
 * map to a frame rule and, with names/ and lines/, to a name and a line.
 */
#pragma once

#include "daemon/runtime/runtime.h"

enum coreclr_export {
	CORECLR_DESCRIPTOR,
	CORECLR_DAC_TABLE,
	CORECLR_HOSTING,
};

extern const struct runtime_kind coreclr_kind;
