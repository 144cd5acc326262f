#include "daemon/runtime/mono/mono.h"

#include "daemon/runtime/mono/code.h"
#include "daemon/runtime/mono/layout.h"
#include "daemon/runtime/mono/threads.h"

#define LACKS_STATES                                                                               \
	"under preemptive suspension Mono keeps no record of who runs managed code, so samples "   \
	"have the type Error; set MONO_THREADS_SUSPEND=hybrid"
#define LACKS_FRAMES "methods that Mono interprets have no frames; run it without --interpreter"

_Static_assert(N_MONO_EXPORTS <= RUNTIME_MAX_EXPORTS, "the kind must have room for them");

struct mono {
	struct runtime runtime;
	struct runtime_context context;
	struct tls_module tls;
	uint64_t exports[N_MONO_EXPORTS];
	struct runtime_probe probe; /* once it is attached */
	struct mono_code managed;
};

static struct mono *mono_of(const struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct mono, runtime);
}

static void mono_free(struct runtime *runtime)
{
	struct mono *mono = mono_of(runtime);
	mono_code_deinit(&mono->managed);
	free(mono);
}

static int mono_new(struct runtime **out, const struct runtime_context *context,
		    const struct native_exporter *module, struct runtime_info *info)
{
	if (ARCH_ELF_MACHINE != MONO_ELF_MACHINE)
		return runtime_explain(info, -EPROTONOSUPPORT,
				       "Mono is supported only on x86-64; run it on CoreCLR");
	int minor = mono_check_version(context->memory, module, info);
	if (minor < 0)
		return minor;
	if (module->tls_size == 0)
		return runtime_explain(
			info, -EPROTONOSUPPORT,
			"this Mono keeps its threads under pthread keys; use one that "
			"was built with --with-tls=__thread");
	struct mono *mono = calloc(1, sizeof(*mono));
	if (!mono)
		return -ENOMEM;
	info->lacks_event_pipe = true;
	mono->runtime.kind = &mono_kind;
	mono->context = *context;
	mono->tls = (struct tls_module){ module->tls_module_address, module->tls_size,
					 module->tls_variable };
	memcpy(mono->exports, module->addresses, sizeof(mono->exports));
	mono_code_init(&mono->managed, &mono->context, minor);
	*out = &mono->runtime;
	return 0;
}

static int mono_attach(struct runtime *runtime, const struct thread_address *threads,
		       size_t n_threads, struct runtime_probe *probe, struct runtime_info *info)
{
	struct mono *mono = mono_of(runtime);
	const struct target_memory *memory = mono->context.memory;
	struct mono_globals globals;

	int r = mono_globals_find(&globals, memory, mono->exports, info);
	r = r
		    ?: mono_threads_calibrate(memory, &mono->tls, globals.suspension, threads,
					      n_threads, probe, info);
	r = r ?: mono_code_start(&mono->managed, runtime, &globals, info);
	if (r < 0)
		return r;
	mono->probe = *probe;
	snprintf(info->build, sizeof(info->build), "%s",
		 program_build(&mono->managed.names.assemblies.program));
	bool lacks_states = globals.suspension == MONO_PREEMPTIVE;
	return runtime_explain(info, 0, "%s%s%s", lacks_states ? LACKS_STATES : "",
			       lacks_states && globals.interprets ? "; " : "",
			       globals.interprets ? LACKS_FRAMES : "");
}

static void mono_refresh(struct runtime *runtime, uint64_t now_ns)
{
	mono_code_refresh(&mono_of(runtime)->managed, now_ns);
}

static bool mono_has_precompiled(struct runtime *runtime, uint64_t address)
{
	return mono_aot_find_image(&mono_of(runtime)->managed.aot, address);
}

static int mono_find_code(struct runtime *runtime, struct code_address address, uint64_t time_ns,
			  struct code *code)
{
	struct mono_code *managed = &mono_of(runtime)->managed;
	return managed->unwind_list ? mono_code_find(managed, address, time_ns, code) : -ENOENT;
}

static int mono_read_thread_name(struct runtime *runtime, const struct named_thread *thread,
				 struct buffer *name)
{
	const struct mono *mono = mono_of(runtime);
	return mono_thread_name_read(mono->context.memory, &mono->probe, thread, name);
}

static bool mono_detect(const struct native_exporter *module)
{
	return module->addresses[MONO_GET_ROOT_DOMAIN];
}

const struct runtime_kind mono_kind = {
	.name = "Mono",
	.names_the_process = true,
	.exports = { [MONO_GET_ROOT_DOMAIN] = "mono_get_root_domain",
		     [MONO_GET_DOMAIN_BY_ID] = "mono_domain_get_by_id",
		     [MONO_GET_BUILD_INFO] = "mono_get_runtime_build_info",
		     [MONO_LEAVE_SAFE_REGION] = "mono_threads_exit_gc_safe_region_unbalanced",
		     [MONO_USES_INTERPRETER] = "mono_use_interpreter" },
	.detect = mono_detect,
	.create = mono_new,
	.free = mono_free,
	.attach = mono_attach,
	.refresh = mono_refresh,
	.has_precompiled = mono_has_precompiled,
	.find_code = mono_find_code,
	.read_thread_name = mono_read_thread_name,
};
