#include "daemon/runtime/kinds.h"

#include "daemon/runtime/coreclr/coreclr.h"
#include "daemon/runtime/mono/mono.h"
#include "daemon/runtime/nativeaot/native_aot.h"

/* The first kind that matches counts, because the others share some exports with CoreCLR. */
static const struct runtime_kind *const kinds[] = { &mono_kind, &native_aot_kind, &coreclr_kind };

const char *const runtime_export_names[N_RUNTIME_EXPORTS] = {
	[EXPORT_CONTRACT_DESCRIPTOR] = "DotNetRuntimeContractDescriptor",
	[EXPORT_DAC_TABLE] = "g_dacTable",
	[EXPORT_DEBUG_HEADER] = "DotNetRuntimeDebugHeader",
	[EXPORT_MONO] = "mono_get_root_domain",
	[EXPORT_CORECLR_HOSTING] = "coreclr_initialize",
	[SECTION_MANAGED_CODE] = "section:__managedcode",
	[SECTION_MODULES] = "section:__modules",
};

const struct runtime_kind *runtime_kind_of(const struct native_exporter *module)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i]->detect(module))
			return kinds[i];
	return NULL;
}
