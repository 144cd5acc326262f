#include "daemon/runtime/nativeaot/native_aot.h"

#include "base/clock.h"
#include "daemon/arch/arch.h"
#include "daemon/runtime/nativeaot/names.h"
#include "daemon/runtime/nativeaot/thread_name.h"
#include "daemon/runtime/nativeaot/threads.h"
#include "proto/trace.h"

#include <string.h>

#define N_SYMBOL_PROBES 256

struct native_aot {
	struct runtime runtime;
	struct runtime_context context;
	struct tls_module tls;
	struct aot_description description;
	struct runtime_probe probe; /* once it is attached */
	struct aot_name_path name_path;
	uint64_t managed_code; /* where it starts, after all native code; 0 if that is not known */
	char file_name[NAME_MAX + 1];
};

static struct native_aot *native_aot_of(struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct native_aot, runtime);
}

static void native_aot_free(struct runtime *runtime)
{
	free(native_aot_of(runtime));
}

static const struct function *managed_function(struct native_aot *aot,
					       const struct function *symbol)
{
	return aot_function(aot->context.functions, aot->file_name, symbol->name);
}

static bool has_managed_symbols(struct native_aot *aot)
{
	uint64_t start = aot->runtime.module_start, size = aot->runtime.module_end - start;

	native_view_rescan(aot->context.natives);
	for (unsigned i = 0; i < N_SYMBOL_PROBES; i++) {
		struct native_code code;
		if (native_view_find(aot->context.natives, start + size / N_SYMBOL_PROBES * i,
				     clock_now(), &code) &&
		    managed_function(aot, code.function))
			return true;
	}
	return false;
}

/* The build is the file's build id, which every frame in the file has. */
static void read_build(struct native_aot *aot, struct runtime_info *info)
{
	struct native_view *natives = aot->context.natives;
	struct native_code code;
	uint64_t now = clock_now();
	if (!native_view_find(natives, aot->managed_code, now, &code))
		return;
	const struct location *location =
		native_view_locate(natives, aot->managed_code, now, code.function)->location;
	if (location)
		snprintf(info->build, sizeof(info->build), "%s", location->binary->id);
}

static int native_aot_attach(struct runtime *runtime, const struct thread_address *threads,
			     size_t n_threads, struct runtime_probe *probe,
			     struct runtime_info *info)
{
	struct native_aot *aot = native_aot_of(runtime);
	const struct target_memory *memory = aot->context.memory;
	struct aot_layout layout = { 0 };

	int r = aot_layout_read(&layout, memory, &aot->description, info);
	r = r ?: aot_threads_calibrate(memory, &layout, &aot->tls, threads, n_threads, probe, info);
	if (r == 0)
		aot->probe = *probe;
	if (r == 0 && !has_managed_symbols(aot))
		runtime_explain(info, 0,
				TRACE_NOTICE_OF_OFFSETS
				", because %s.dbg is missing: put it beside the program",
				aot->file_name);
	if (r == 0)
		read_build(aot, info);
	return r;
}

/* The compiler's call-frame tables describe prologs but not epilogs. */
static void correct_epilog_rule(struct native_aot *aot, uint64_t pc, uint64_t function_start,
				struct frame_rule *rule)
{
	const struct target_memory *memory = aot->context.cached_memory;
	uint64_t destination = jump_destination(memory, pc), end = UINT64_MAX;
	struct native_code code;

	/* A jump into another function is a tail call. */
	if (destination &&
	    native_view_find(aot->context.natives, destination, clock_now(), &code) &&
	    code.function_start != function_start)
		end = pc;
	if (epilog_rule(memory, pc, function_start, end, rule))
		rule->kind = RULE_INFERRED;
}

static void native_aot_amend_code(struct runtime *runtime, struct code_address address,
				  uint64_t function_start, struct code *code)
{
	struct native_aot *aot = native_aot_of(runtime);

	code->function = managed_function(aot, code->function) ?: code->function;
	correct_native_aot_rule(aot->context.cached_memory, address, function_start, &code->rule);
	if (code->rule.kind == RULE_EXACT && !address.is_return && address.pc >= aot->managed_code)
		correct_epilog_rule(aot, address.pc, function_start, &code->rule);
}

static int native_aot_read_thread_name(struct runtime *runtime, const struct named_thread *thread,
				       struct buffer *name)
{
	struct native_aot *aot = native_aot_of(runtime);
	return aot_thread_name_read(&aot->name_path, &aot->context, &aot->tls, &aot->probe, thread,
				    name);
}

static int native_aot_new(struct runtime **out, const struct runtime_context *context,
			  const struct native_exporter *module, struct runtime_info *info)
{
	_cleanup_free_ struct native_aot *aot = calloc(1, sizeof(*aot));
	if (!aot)
		return -ENOMEM;
	aot->runtime.kind = &native_aot_kind;
	aot->context = *context;
	aot->tls = (struct tls_module){ module->tls_module_address, module->tls_size,
					module->tls_variable };
	aot->managed_code = module->addresses[NATIVE_AOT_MANAGED_CODE];

	struct aot_description *description = &aot->description;
	description->debug_header = module->addresses[NATIVE_AOT_DEBUG_HEADER];
	if (!description->debug_header)
		description->descriptor = module->addresses[NATIVE_AOT_DESCRIPTOR];
	if (!description->debug_header && !description->descriptor)
		*description = aot_description_search(context->memory,
						      module->addresses[NATIVE_AOT_MODULES], info);
	snprintf(aot->file_name, sizeof(aot->file_name), "%.*s", NAME_MAX, basename(module->path));

	int r = aot_layout_read(&(struct aot_layout){ 0 }, context->memory, description, info);
	if (r < 0 && r != -EAGAIN)
		return r;
	*out = &TAKE_PTR(aot)->runtime;
	return 0;
}

static bool native_aot_detect(const struct native_exporter *module)
{
	return module->addresses[NATIVE_AOT_DEBUG_HEADER] ||
	       module->addresses[NATIVE_AOT_DESCRIPTOR] ||
	       module->addresses[NATIVE_AOT_MANAGED_CODE];
}

const struct runtime_kind native_aot_kind = {
	.name = "NativeAOT",
	.rate_syntax = RATE_SYNTAX_DECIMAL,
	.exports = { [NATIVE_AOT_DEBUG_HEADER] = "DotNetRuntimeDebugHeader",
		     [NATIVE_AOT_DESCRIPTOR] = "DotNetRuntimeContractDescriptor",
		     [NATIVE_AOT_MANAGED_CODE] = "section:__managedcode",
		     [NATIVE_AOT_MODULES] = "section:__modules" },
	.detect = native_aot_detect,
	.create = native_aot_new,
	.free = native_aot_free,
	.attach = native_aot_attach,
	.amend_code = native_aot_amend_code,
	.read_thread_name = native_aot_read_thread_name,
};
