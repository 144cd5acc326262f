/*
 * CoreCLR, from .NET 8 on. layout.h says where its structures are, and threads.h checks that
 * against the live threads. managed_code.h then leads from an address through the runtime's code
 * map to a frame rule and, with names/ and lines/, to a name and a line.
 */
#pragma once

#include "daemon/runtime/coreclr/managed_code.h"
#include "daemon/runtime/coreclr/objects.h"
#include "daemon/runtime/runtime.h"

enum coreclr_export {
	CORECLR_DESCRIPTOR,
	CORECLR_DAC_TABLE,
	CORECLR_HOSTING,
};

extern const struct runtime_kind coreclr_kind;

/* What it takes to read the objects and the code of libraries that run on CoreCLR alone. */
struct clr_access {
	struct clr_objects *objects;
	struct managed_code *code;
	const struct clr_layout *layout;
};

/* The runtime must be attached. All is NULL for one of another kind. */
struct clr_access coreclr_access(struct runtime *runtime);
