/* Leads from one of CoreCLR's Modules to its assembly's origin and PDB. */
#pragma once

#include "daemon/runtime/assemblies/assemblies.h"
#include "daemon/runtime/coreclr/names/types.h"

/* NULL for an emitted module, past the limit, or if the lookup fails. */
const struct assembly *module_find_assembly(struct assemblies *assemblies, struct lookup *lookup,
					    const struct module *module);
