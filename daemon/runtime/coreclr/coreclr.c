#include "daemon/runtime/coreclr/coreclr.h"

#include "daemon/runtime/coreclr/locks.h"
#include "daemon/runtime/coreclr/stubs.h"
#include "daemon/runtime/coreclr/thread_name.h"
#include "daemon/runtime/coreclr/thread_pool.h"
#include "daemon/runtime/coreclr/threads.h"
#include "daemon/runtime/version.h"

#include <string.h>

struct coreclr {
	struct runtime runtime;
	struct runtime_context context;
	struct tls_module tls;
	uint64_t descriptor_address, dac_table;
	bool has_layout;
	struct clr_layout layout;
	struct runtime_probe probe; /* once it is attached */
	struct managed_code managed;
	struct write_barrier_search barriers;
	struct clr_objects objects;
	unsigned major;
};

static struct coreclr *coreclr_of(const struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct coreclr, runtime);
}

struct clr_access coreclr_access(struct runtime *runtime)
{
	if (runtime->kind != &coreclr_kind)
		return (struct clr_access){ 0 };
	struct coreclr *clr = coreclr_of(runtime);
	return (struct clr_access){ &clr->objects, &clr->managed, &clr->layout };
}

static void coreclr_free(struct runtime *runtime)
{
	struct coreclr *clr = coreclr_of(runtime);
	clr_objects_deinit(&clr->objects);
	managed_code_deinit(&clr->managed);
	free(clr);
}

static int read_layout(struct coreclr *clr, struct runtime_info *info)
{
	const struct target_memory *memory = clr->context.memory;
	_cleanup_(descriptor_freep) struct descriptor *descriptor = NULL;
	struct clr_layout layout;
	struct names_layout names_layout;

	int r = clr->descriptor_address
			? descriptor_read(&descriptor, memory, clr->descriptor_address, info)
			: 0;
	r = r ?: clr_layout_read(&layout, memory, descriptor, clr->dac_table, info);
	r = r ?: names_layout_read(&names_layout, descriptor, info);
	if (r == 0 && !clr->managed.lines.names)
		r = clr_names_new(&clr->managed.lines.names, &clr->managed.name_memory,
				  &names_layout, clr->context.process, clr->context.functions);
	if (r < 0)
		return r;
	clr->layout = layout;
	clr->has_layout = true;
	return 0;
}

static int coreclr_attach(struct runtime *runtime, const struct thread_address *threads,
			  size_t n_threads, struct runtime_probe *probe, struct runtime_info *info)
{
	struct coreclr *clr = coreclr_of(runtime);
	const struct target_memory *memory = clr->context.memory;

	/* An earlier reading may have caught the dynamic linker halfway through the module. */
	int r = read_layout(clr, info);
	if (r < 0)
		return r;
	r = clr_threads_calibrate(memory, &clr->layout, &clr->tls, threads, n_threads, probe, info);
	if (r == 0 && !code_map_is_plausible(&clr->layout, memory))
		return runtime_explain(info, -EAGAIN,
				       "its code map is empty, or not laid out as in .NET %u",
				       info->major);
	if (r < 0)
		return r;
	clr->probe = *probe;
	clr->major = info->major;
	clr->objects =
		(struct clr_objects){ .names = clr->managed.lines.names,
				      .memory = memory,
				      .object_type_variable = clr->layout.object_type_variable,
				      .dac_table = clr->dac_table };
	snprintf(info->build, sizeof(info->build), "%s",
		 program_build(&clr->managed.lines.assemblies.program));
	return 0;
}

static void coreclr_refresh(struct runtime *runtime, uint64_t now_ns)
{
	struct coreclr *clr = coreclr_of(runtime);
	clr->barriers.searched = false;
	if (clr->has_layout)
		freeable_start_batch(&clr->managed.freeable, now_ns);
}

static void coreclr_trim(struct runtime *runtime)
{
	struct managed_code *managed = &coreclr_of(runtime)->managed;
	body_cache_trim(&managed->bodies);
	if (managed->lines.names)
		clr_names_trim(managed->lines.names);
}

static int coreclr_find_code(struct runtime *runtime, struct code_address address, uint64_t time_ns,
			     struct code *code)
{
	struct coreclr *clr = coreclr_of(runtime);
	return clr->has_layout ? managed_code_find(&clr->managed, address, time_ns, code) : -ENOENT;
}

static void coreclr_amend_code(struct runtime *runtime, struct code_address address,
			       uint64_t function_start, struct code *code)
{
	correct_coreclr_rule(coreclr_of(runtime)->context.cached_memory, address, function_start,
			     &code->rule);
}

static const struct function *coreclr_name_stub(struct runtime *runtime, uint64_t pc,
						const char *mapping_name)
{
	struct coreclr *clr = coreclr_of(runtime);
	const char *name = stub_name_outside_map(&clr->barriers, clr->context.cached_memory,
						 runtime, pc, mapping_name);
	return name ? stub_function(clr->context.functions, name) : NULL;
}

static int coreclr_read_thread_name(struct runtime *runtime, const struct named_thread *thread,
				    struct buffer *name)
{
	const struct coreclr *clr = coreclr_of(runtime);
	return clr_thread_name_read(clr->context.memory, &clr->layout, &clr->probe, thread, name);
}

/* Reads the frame as an InlinedCallFrame. The caller checks that what it gives makes sense. */
static int coreclr_read_transition(const struct runtime *runtime, const struct target_memory *stack,
				   uint64_t frame, struct transition *transition)
{
	const struct clr_layout *layout = &coreclr_of(runtime)->layout;
	int r = memory_read_u64(stack, frame + layout->call_frame_pc, &transition->pc);
	r = r ?: memory_read_u64(stack, frame + layout->call_frame_sp, &transition->sp);
	return r ?: memory_read_u64(stack, frame + layout->call_frame_fp, &transition->fp);
}

static void coreclr_describe_clues(const struct runtime *runtime, struct clue_probe *probe)
{
	*probe = coreclr_of(runtime)->layout.clues;
}

static int coreclr_name_type(struct runtime *runtime, uint64_t address, struct buffer *name)
{
	struct lookup lookup = objects_start_lookup(&coreclr_of(runtime)->objects);
	struct type type;
	type_read(&lookup, address, &type);
	if (!lookup.reader.error)
		type_print(&lookup, &type, name);
	return lookup.reader.error ?: lookup.collectible;
}

static int coreclr_read_pool(struct runtime *runtime, struct values *levels)
{
	return clr_thread_pool_read(&coreclr_of(runtime)->objects, levels);
}

static int coreclr_find_awaited_lock(struct runtime *runtime, const struct waiting_thread *thread,
				     struct awaited_lock *out)
{
	struct coreclr *clr = coreclr_of(runtime);
	return clr_find_awaited_lock(&clr->objects, clr->major, thread, out);
}

static uint32_t coreclr_find_thread(struct runtime *runtime, uint32_t managed_id)
{
	const struct coreclr *clr = coreclr_of(runtime);
	return clr_threads_find(clr->context.memory, &clr->layout, managed_id);
}

/* "@(#)Version 10.0.1226.42308" is patch 12, built in '26. .NET Core 3.1 said 4.700. */
static bool parse_version(const char *text, struct runtime_info *info)
{
	static const char prefix[] = "@(#)Version ";
	unsigned numbers[4];

	if (text[0] != prefix[0] || strncmp(text, prefix, strlen(prefix)) != 0 ||
	    version_parse_numbers(text + strlen(prefix), numbers, &text) != 4)
		return false;
	version_set(info, numbers[0], numbers[1], numbers[2] / 100);
	if (numbers[0] == 4) {
		info->major = 3;
		snprintf(info->version, sizeof(info->version), "3 or older");
	}
	return true;
}

static int check_version(const struct target_memory *memory, const struct native_exporter *module,
			 struct runtime_info *info)
{
	uint64_t near = module->addresses[CORECLR_DAC_TABLE] ?: module->end - 1;

	if (version_search(memory, module->base, near, parse_version, info) < 0)
		return runtime_explain(info, -EPROTONOSUPPORT,
				       "%s does not say which version of CoreCLR it is",
				       module->path);
	if (info->major < CORECLR_OLDEST_MAJOR)
		return runtime_explain(info, -EPROTONOSUPPORT,
				       ".NET %s is not supported; run it on .NET %d or later",
				       info->version, CORECLR_OLDEST_MAJOR);
	return 0;
}

static int coreclr_new(struct runtime **out, const struct runtime_context *context,
		       const struct native_exporter *module, struct runtime_info *info)
{
	int r = check_version(context->memory, module, info);
	if (r < 0)
		return r;
	struct coreclr *clr = calloc(1, sizeof(*clr));
	if (!clr)
		return -ENOMEM;
	_cleanup_(runtime_freep) struct runtime *runtime = &clr->runtime;
	runtime->kind = &coreclr_kind;
	clr->context = *context;
	clr->tls = (struct tls_module){ module->tls_module_address, module->tls_size,
					module->tls_variable };
	clr->descriptor_address = module->addresses[CORECLR_DESCRIPTOR];
	clr->dac_table = module->addresses[CORECLR_DAC_TABLE];
	managed_code_init(&clr->managed, runtime, &clr->layout, context);

	r = read_layout(clr, info);
	if (r < 0 && r != -EAGAIN)
		return r;
	*out = TAKE_PTR(runtime);
	return 0;
}

/* Other kinds of runtime have a contract descriptor too. */
static bool coreclr_detect(const struct native_exporter *module)
{
	return module->addresses[CORECLR_HOSTING] || module->addresses[CORECLR_DAC_TABLE];
}

const struct runtime_kind coreclr_kind = {
	.name = "CoreCLR",
	.rate_syntax = RATE_SYNTAX_HEXADECIMAL,
	.names_the_process = true,
	.exports = { [CORECLR_DESCRIPTOR] = "DotNetRuntimeContractDescriptor",
		     [CORECLR_DAC_TABLE] = "g_dacTable",
		     [CORECLR_HOSTING] = "coreclr_initialize" },
	.detect = coreclr_detect,
	.create = coreclr_new,
	.free = coreclr_free,
	.attach = coreclr_attach,
	.refresh = coreclr_refresh,
	.trim = coreclr_trim,
	.find_code = coreclr_find_code,
	.amend_code = coreclr_amend_code,
	.name_stub = coreclr_name_stub,
	.read_transition = coreclr_read_transition,
	.read_thread_name = coreclr_read_thread_name,
	.describe_clues = coreclr_describe_clues,
	.name_type = coreclr_name_type,
	.read_pool = coreclr_read_pool,
	.find_awaited_lock = coreclr_find_awaited_lock,
	.find_thread = coreclr_find_thread,
};
