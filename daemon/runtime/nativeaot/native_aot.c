#include "daemon/runtime/nativeaot/native_aot.h"

#include "base/clock.h"
#include "daemon/arch/arch.h"
#include "daemon/runtime/nativeaot/debug_header.h"
#include "daemon/runtime/nativeaot/names.h"
#include "daemon/runtime/tls.h"
#include "daemon/runtime/version.h"

#include <string.h>

/* The header gives only a Thread's link. The state and three frame pointers come just before. */
#define STATE_BEFORE_LINK 32
#define FRAME_BEFORE_LINK 24
/* From the link to the exception list: .NET 8 and 9 have a handle first, and then the hijack. */
#define GAP_WITH_HANDLE 40
#define GAP_WITHOUT_HANDLE 24
#define FRAME_THREAD_OFFSET 16 /* a transition frame is pc, fp, and its Thread */

#define MAX_THREADS_CHECKED 64
#define STRINGS_ABOVE_BYTES (64 << 10)
#define N_SYMBOL_PROBES 256

struct native_aot {
	struct runtime runtime;
	struct runtime_context context;
	struct tls_module tls;
	uint64_t header_address;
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

static int read_header(const struct native_aot *aot, struct debug_header *header,
		       struct runtime_info *info)
{
	const struct target_memory *memory = aot->context.memory;

	*header = (struct debug_header){ 0 };
	int r = debug_header_read(header, memory, aot->header_address);
	if (r == -EAGAIN)
		return runtime_explain(info, r, RUNTIME_NOT_STARTED);
	if (r == -EPROTONOSUPPORT || r == -EBADMSG ||
	    (r == 0 && header->thread_next < STATE_BEFORE_LINK))
		return runtime_explain(info, -EPROTONOSUPPORT,
				       "its debug header (version %u) is in an unknown format; "
				       "a newer nettraced may support it",
				       header->major);
	/* Nothing depends on the version, so it may stay unknown. */
	if (r == 0 && !info->major)
		version_read_native_aot(memory, header->strings - STRINGS_ABOVE_BYTES,
					header->strings + STRINGS_ABOVE_BYTES, info);
	return r;
}

static size_t list_threads(const struct target_memory *memory, const struct debug_header *header,
			   uint64_t listed[MAX_THREADS_CHECKED])
{
	uint64_t store = 0, thread = 0;
	size_t count = 0;

	int r = memory_read_u64(memory, header->instance + header->instance_store, &store);
	r = r ?: memory_read_u64(memory, store + header->store_first_thread, &thread);
	for (; r == 0 && thread && count < MAX_THREADS_CHECKED; count++) {
		listed[count] = thread;
		r = memory_read_u64(memory, thread + header->thread_next, &thread);
	}
	return count;
}

/* Whether the thread is in a call to native code, with a frame that points back at it. */
static bool owns_its_frame(const struct target_memory *memory, const struct runtime_probe *probe,
			   uint64_t thread)
{
	uint64_t frame, owner;
	uint32_t state;
	return memory_read_u32(memory, thread + probe->state_offset, &state) == 0 &&
	       state & THREAD_STATE_ATTACHED &&
	       memory_read_u64(memory, thread + probe->frame_offset, &frame) == 0 &&
	       memory_read_u64(memory, frame + FRAME_THREAD_OFFSET, &owner) == 0 && owner == thread;
}

/* Every listed Thread must lie in some task's TLS block, at one and the same offset. */
static int check_threads(const struct native_aot *aot, const struct debug_header *header,
			 const struct thread_address *threads, size_t n_threads,
			 struct runtime_probe *probe, struct runtime_info *info)
{
	const struct target_memory *memory = aot->context.memory;
	uint64_t listed[MAX_THREADS_CHECKED];
	size_t n_listed = list_threads(memory, header, listed), n_found = 0;
	bool confirmed = false;

	for (size_t i = 0; i < n_threads; i++) {
		uint64_t block = tls_find_block(memory, probe, threads[i].thread_pointer);
		for (size_t k = 0; k < n_listed; k++) {
			if (!block || listed[k] - block >= aot->tls.size)
				continue;
			if (n_found++ > 0 && probe->tls_offset != listed[k] - block)
				return runtime_explain(info, -EAGAIN,
						       "no thread-local slot holds its threads");
			probe->tls_offset = (uint32_t)(listed[k] - block);
			confirmed = confirmed || owns_its_frame(memory, probe, listed[k]);
		}
	}
	if (!confirmed)
		return runtime_explain(info, -EAGAIN,
				       "none of its threads has a transition frame where expected");
	return 0;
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

static int native_aot_attach(struct runtime *runtime, const struct thread_address *threads,
			     size_t n_threads, struct runtime_probe *probe,
			     struct runtime_info *info)
{
	struct native_aot *aot = native_aot_of(runtime);
	struct debug_header header;

	int r = read_header(aot, &header, info);
	if (r < 0)
		return r;
	*probe = (struct runtime_probe){
		.layout = THREAD_LAYOUT_TRANSITION_FRAME,
		.state_offset = header.thread_next - STATE_BEFORE_LINK,
		.frame_offset = header.thread_next - FRAME_BEFORE_LINK,
	};
	uint32_t gap = header.thread_exceptions - header.thread_next;
	if (gap == GAP_WITH_HANDLE || gap == GAP_WITHOUT_HANDLE) {
		probe->hijacked_place_offset =
			header.thread_next + (gap == GAP_WITH_HANDLE ? 16 : 8);
		probe->hijacked_return_offset = probe->hijacked_place_offset + 8;
	}

	r = tls_prepare_probe(aot->context.memory, &aot->tls, threads, n_threads, probe, info);
	r = r ?: check_threads(aot, &header, threads, n_threads, probe, info);
	if (r == 0 && !has_managed_symbols(aot))
		runtime_explain(info, 0,
				"frames show as offsets, because %s.dbg is missing: put it beside "
				"the program",
				aot->file_name);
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
	correct_native_aot_fault_rule(aot->context.cached_memory, address.pc, function_start,
				      &code->rule);
	if (code->rule.kind == RULE_EXACT && !address.is_return && address.pc >= aot->managed_code)
		correct_epilog_rule(aot, address.pc, function_start, &code->rule);
}

static int native_aot_new(struct runtime **out, const struct runtime_context *context,
			  const struct native_exporter *module, struct runtime_info *info)
{
	_cleanup_free_ struct native_aot *aot = calloc(1, sizeof(*aot));
	if (!aot)
		return -ENOMEM;
	aot->runtime.kind = &native_aot_kind;
	aot->context = *context;
	aot->tls = (struct tls_module){ module->tls_module_address, module->tls_size };
	aot->managed_code = module->addresses[SECTION_MANAGED_CODE];
	aot->header_address =
		module->addresses[EXPORT_DEBUG_HEADER]
			?: debug_header_search(context->memory, module->addresses[SECTION_MODULES]);
	if (!aot->header_address)
		return runtime_explain(info, -EPROTONOSUPPORT,
				       "it has no debug header; publish it with .NET 8 or later "
				       "and DebuggerSupport=true");
	snprintf(aot->file_name, sizeof(aot->file_name), "%.*s", NAME_MAX, basename(module->path));

	struct debug_header header;
	int r = read_header(aot, &header, info);
	if (r < 0 && r != -EAGAIN)
		return r;
	*out = &TAKE_PTR(aot)->runtime;
	return 0;
}

static bool native_aot_detect(const struct native_exporter *module)
{
	return module->addresses[EXPORT_DEBUG_HEADER] || module->addresses[SECTION_MANAGED_CODE];
}

const struct runtime_kind native_aot_kind = {
	.name = "NativeAOT",
	.rate_syntax = RATE_SYNTAX_NATIVE_AOT,
	.detect = native_aot_detect,
	.create = native_aot_new,
	.free = native_aot_free,
	.attach = native_aot_attach,
	.amend_code = native_aot_amend_code,
};
