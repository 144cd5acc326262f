#include "daemon/runtime/runtime.h"

#include "daemon/runtime/coreclr.h"
#include "daemon/runtime/native_aot.h"
#include "daemon/runtime/sampling_rate.h"

#include <stdarg.h>

/* Mono can be built as libcoreclr.so, with CoreCLR's hosting functions, so it comes first. */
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

int runtime_explain(struct runtime_info *info, int result, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(info->reason, sizeof(info->reason), format, arguments);
	va_end(arguments);
	return result;
}

static bool is_native_aot(const struct native_exporter *module)
{
	return module->addresses[EXPORT_DEBUG_HEADER] || module->addresses[SECTION_MANAGED_CODE];
}

int runtime_find(struct native_cache *cache, const struct process *process,
		 struct native_exporter *module, struct runtime_info *info)
{
	*info = (struct runtime_info){ 0 };
	int r = native_find_exporter(cache, process, export_names, N_RUNTIME_EXPORTS, module);
	if (r < 0)
		return r;

	if (module->addresses[EXPORT_MONO]) {
		snprintf(info->name, sizeof(info->name), "Mono");
		return runtime_explain(info, -EPROTONOSUPPORT,
				       "Mono is not supported, as it does not publish its threads' "
				       "state; run the program on CoreCLR");
	}
	bool aot = is_native_aot(module);
	if (!aot && !module->addresses[EXPORT_CONTRACT_DESCRIPTOR] &&
	    !module->addresses[EXPORT_CORECLR_HOSTING] && !module->addresses[EXPORT_DAC_TABLE])
		return -ENOENT;
	snprintf(info->name, sizeof(info->name), aot ? "NativeAOT" : "CoreCLR");
	info->interval_ns =
		sampling_rate_read(process, aot ? RATE_SYNTAX_NATIVE_AOT : RATE_SYNTAX_CORECLR);
	return 0;
}

int runtime_new(struct runtime **out, const struct runtime_context *context,
		const struct native_exporter *module, struct runtime_info *info)
{
	int r = is_native_aot(module) ? native_aot_new(out, context, module, info)
				      : coreclr_new(out, context, module, info);
	if (r < 0)
		return r;
	(*out)->module_start = module->base;
	(*out)->module_end = module->end;
	return 0;
}

void runtime_free(struct runtime *runtime)
{
	if (runtime)
		runtime->ops->free(runtime);
}
