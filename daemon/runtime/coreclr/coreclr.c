#include "daemon/runtime/coreclr/coreclr.h"

#include "daemon/runtime/coreclr/managed_code.h"
#include "daemon/runtime/coreclr/threads.h"
#include "daemon/runtime/version.h"

struct coreclr {
	struct runtime runtime;
	struct runtime_context context;
	struct tls_module tls;
	uint64_t dac_table;
	struct clr_descriptor *descriptor; /* until the layout has been read */
	bool has_layout;
	struct clr_layout layout;
	struct managed_code managed;
};

static struct coreclr *coreclr_of(const struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct coreclr, runtime);
}

static void coreclr_free(struct runtime *runtime)
{
	struct coreclr *clr = coreclr_of(runtime);
	managed_code_deinit(&clr->managed);
	clr_descriptor_free(clr->descriptor);
	free(clr);
}

static int read_layout(struct coreclr *clr, struct runtime_info *info)
{
	if (clr->has_layout)
		return 0;
	int r = clr_layout_read(&clr->layout, clr->context.memory, clr->descriptor, clr->dac_table,
				info);
	if (r < 0)
		return r;
	clr_descriptor_free(TAKE_PTR(clr->descriptor));
	clr->has_layout = true;
	return 0;
}

static int coreclr_attach(struct runtime *runtime, const struct thread_address *threads,
			  size_t n_threads, struct runtime_probe *probe, struct runtime_info *info)
{
	struct coreclr *clr = coreclr_of(runtime);
	const struct target_memory *memory = clr->context.memory;

	int r = read_layout(clr, info);
	r = r
		    ?: clr_threads_calibrate(memory, &clr->layout, &clr->tls, threads, n_threads,
					     probe, info);
	if (r == 0 && !code_map_is_plausible(&clr->layout, memory))
		return runtime_explain(info, -EAGAIN,
				       "its code map is empty, or not laid out as in .NET %u",
				       info->major);
	return r;
}

static void coreclr_refresh(struct runtime *runtime, uint64_t now_ns)
{
	coreclr_of(runtime)->managed.batch_ns = now_ns;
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
	correct_coreclr_hijack_rule(coreclr_of(runtime)->context.cached_memory, address.pc,
				    function_start, &code->rule);
}

static const struct function *coreclr_name_stub(struct runtime *runtime, uint64_t pc,
						const char *mapping_name)
{
	struct coreclr *clr = coreclr_of(runtime);
	bool barrier = is_in_write_barrier_page(clr->context.cached_memory, pc);
	return managed_code_stub(&clr->managed, barrier ? "WriteBarrier" : "RuntimeStub");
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

static int check_version(const struct target_memory *memory, const struct native_exporter *module,
			 struct runtime_info *info)
{
	uint64_t near = module->addresses[EXPORT_DAC_TABLE] ?: module->end - 1;

	if (version_read_coreclr(memory, module->base, near, info) < 0)
		return runtime_explain(info, -EPROTONOSUPPORT,
				       "%s does not say which version of CoreCLR it is",
				       module->path);
	if (info->major < CORECLR_OLDEST_MAJOR)
		return runtime_explain(info, -EPROTONOSUPPORT,
				       ".NET %s is not supported; run it on .NET %d or later",
				       info->version, CORECLR_OLDEST_MAJOR);
	return 0;
}

static int read_descriptor(struct coreclr *clr, uint64_t address, struct runtime_info *info)
{
	int r = address ? clr_descriptor_read(&clr->descriptor, clr->context.memory, address) : 0;
	if (r == -EPROTONOSUPPORT || r == -EBADMSG)
		return runtime_explain(
			info, -EPROTONOSUPPORT,
			"the contract descriptor of .NET %s is in an unknown format; "
			"a newer nettraced may support it",
			info->version);
	return r;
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
	clr->tls = (struct tls_module){ module->tls_module_address, module->tls_size };
	clr->dac_table = module->addresses[EXPORT_DAC_TABLE];
	clr->managed.map =
		(struct code_map){ .layout = &clr->layout, .memory = context->cached_memory };
	clr->managed.functions = context->functions;
	clr->managed.live_memory = context->memory;

	r = read_descriptor(clr, module->addresses[EXPORT_CONTRACT_DESCRIPTOR], info);
	if (r < 0)
		return r;
	r = clr_names_new(&clr->managed.names, &clr->managed.name_memory, info->major,
			  clr->descriptor, context->functions);
	if (r == -EPROTONOSUPPORT)
		return runtime_explain(info, r,
				       "the types and methods of .NET %s have an unknown layout; "
				       "a newer nettraced may support it",
				       info->version);
	r = r ?: read_layout(clr, info);
	if (r < 0 && r != -EAGAIN)
		return r;
	*out = TAKE_PTR(runtime);
	return 0;
}

static bool coreclr_detect(const struct native_exporter *module)
{
	return module->addresses[EXPORT_CONTRACT_DESCRIPTOR] ||
	       module->addresses[EXPORT_CORECLR_HOSTING] || module->addresses[EXPORT_DAC_TABLE];
}

const struct runtime_kind coreclr_kind = {
	.name = "CoreCLR",
	.rate_syntax = RATE_SYNTAX_CORECLR,
	.names_the_process = true,
	.detect = coreclr_detect,
	.create = coreclr_new,
	.free = coreclr_free,
	.attach = coreclr_attach,
	.refresh = coreclr_refresh,
	.find_code = coreclr_find_code,
	.amend_code = coreclr_amend_code,
	.name_stub = coreclr_name_stub,
	.read_transition = coreclr_read_transition,
};
