#include "daemon/runtime/kinds.h"

#include "daemon/runtime/coreclr/coreclr.h"
#include "daemon/runtime/mono/mono.h"
#include "daemon/runtime/nativeaot/native_aot.h"

/* The first that matches counts: Mono can be built with CoreCLR's hosting functions. */
static const struct runtime_kind *const kinds[] = { &mono_kind, &native_aot_kind, &coreclr_kind };

static const char *const export_names[N_RUNTIME_EXPORTS] = {
	[EXPORT_CONTRACT_DESCRIPTOR] = "DotNetRuntimeContractDescriptor",
	[EXPORT_DAC_TABLE] = "g_dacTable",
	[EXPORT_DEBUG_HEADER] = "DotNetRuntimeDebugHeader",
	[EXPORT_MONO] = "mono_get_root_domain",
	[EXPORT_CORECLR_HOSTING] = "coreclr_initialize",
	/* NativeAOT exports nothing when it is built without debugger support. */
	[SECTION_MANAGED_CODE] = "section:__managedcode",
	[SECTION_MODULES] = "section:__modules",
};

static const struct runtime_kind *kind_of(const struct native_exporter *module)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i]->detect(module))
			return kinds[i];
	return NULL;
}

int runtime_find(struct native_cache *cache, const struct process *process,
		 struct native_exporter *module, struct runtime_info *info)
{
	*info = (struct runtime_info){ 0 };
	int r = native_find_exporter(cache, process, export_names, N_RUNTIME_EXPORTS, module);
	if (r < 0)
		return r;
	const struct runtime_kind *kind = kind_of(module);
	if (!kind)
		return -ENOENT;
	info->interval_ns = sampling_rate_read(process, kind->rate_syntax);
	return 0;
}

int runtime_new(struct runtime **out, const struct runtime_context *context,
		const struct native_exporter *module, struct runtime_info *info)
{
	const struct runtime_kind *kind = kind_of(module);
	snprintf(info->name, sizeof(info->name), "%s", kind->name);
	int r = kind->create(out, context, module, info);
	if (r < 0)
		return r;
	(*out)->module_start = module->base;
	(*out)->module_end = module->end;
	return 0;
}
