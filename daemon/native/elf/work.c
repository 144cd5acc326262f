#include "daemon/native/elf/work.h"

#include "daemon/native/elf/counters.h"

#define MAX_COPIES 2 /* the collector is compiled twice, for workstation and for server */
#define MAX_CALLERS 6
#define MAX_CALLS_TO_ALLOCATE 4
#define MIN_FAST_HELPERS 4
#define MAX_FAST_HELPERS 8
#define FAST_HELPER_MAX_BYTES 256

enum message {
	HEAP_INITIALIZE,
	ENGINE_STARTUP,
	WAIT_FOR_SUSPENSION,
	YIELD_TO_SUSPENSION,
	COMPILE_METHOD,
	PREPARE_METHOD,
	LOAD_TYPE,
	RAISE_EXCEPTION,
	FIRST_PASS,
	SECOND_PASS,
	CALL_CATCH,
	N_MESSAGES,
};

/* The comments name the runtime's function that holds each message. */
static const struct {
	const char *text;
	enum runtime_work work;
	/* So many levels of its callers are private parts of the same work. */
	unsigned n_levels;
} known_messages[N_MESSAGES] = {
	/* GCHeap::Initialize */
	[HEAP_INITIALIZE] = { "Creation of WaitForGCEvent failed", WORK_NONE, 0 },
	/* EEStartupHelper */
	[ENGINE_STARTUP] = { "GC heap initialization failed", WORK_NONE, 0 },
	/* Thread::RareDisablePreemptiveGC */
	[WAIT_FOR_SUSPENSION] = { "RareDisablePreemptiveGC: entering", WORK_SUSPENSION, 0 },
	/* Thread::RareEnablePreemptiveGC, in .NET 8 */
	[YIELD_TO_SUSPENSION] = { "RareEnablePreemptiveGC: entering", WORK_SUSPENSION, 0 },
	/* MethodDesc::JitCompileCode */
	[COMPILE_METHOD] = { "jit lock", WORK_JIT, 0 },
	/* MethodDesc::DoPrestub */
	[PREPARE_METHOD] = { "DoPrestub: method", WORK_METHOD_PREPARATION, 0 },
	/* ClassLoader::CreateTypeHandleForTypeDefThrowing */
	[LOAD_TYPE] = { "LoadTypeHandle: Loading Class from Module", WORK_TYPE_LOADING, 1 },
	/* RaiseTheExceptionInternalOnly */
	[RAISE_EXCEPTION] = { "******* MANAGED EXCEPTION THROWN", WORK_EXCEPTION_DISPATCH, 0 },
	/* UnwindManagedExceptionPass1, up to .NET 9 */
	[FIRST_PASS] = { "First pass finished, found native handler", WORK_EXCEPTION_DISPATCH, 0 },
	/* UnwindManagedExceptionPass2, up to .NET 9 */
	[SECOND_PASS] = { "Unwinding native frames starting at", WORK_EXCEPTION_DISPATCH, 0 },
	/* CallCatchFunclet */
	[CALL_CATCH] = { "Resuming propagation of managed exception", WORK_EXCEPTION_DISPATCH, 2 },
};

struct finder {
	struct call_graph graph;
	struct tables_header *header;
	struct function_set users[N_MESSAGES]; /* of each message */
};

static void report(struct finder *finder, uint32_t function, enum runtime_work work)
{
	struct tables_header *header = finder->header;
	if (header->n_work < TABLES_MAX_WORK)
		header->work[header->n_work++] =
			(struct tables_work){ function, call_graph_size(&finder->graph, function),
					      work };
}

static void report_all(struct finder *finder, const struct function_set *functions,
		       enum runtime_work work)
{
	for (size_t i = 0; i < functions->count; i++)
		report(finder, functions->items[i], work);
}

/* A function with many callers is no private part, or has been inlined into one that is not. */
static void report_callers(struct finder *finder, const struct function_set *callees,
			   enum runtime_work work, unsigned n_levels)
{
	struct function_set callers[MAX_CALLERS] = { 0 }, all = { 0 };
	if (n_levels == 0 || callees->count > MAX_CALLERS)
		return;
	call_graph_sources(&finder->graph, callees->items, callees->count, REFERENCE_CALL, callers);
	for (size_t i = 0; i < callees->count; i++)
		for (size_t k = 0; callers[i].count <= MAX_CALLERS && k < callers[i].count; k++)
			function_set_add(&all, callers[i].items[k]);
	report_all(finder, &all, work);
	report_callers(finder, &all, work, n_levels - 1);
}

static void add_callees(const struct finder *finder, uint32_t function, struct function_set *out)
{
	call_graph_targets(&finder->graph, function, REFERENCE_CALL, out);
	call_graph_targets(&finder->graph, function, REFERENCE_JUMP, out);
}

/* The function, and those that it reaches in a few calls. */
static struct function_set reach_of(const struct finder *finder, uint32_t function)
{
	struct function_set reached = { 1, { function } };
	for (size_t depth = 0, done = 0; depth < MAX_CALLS_TO_ALLOCATE; depth++)
		for (size_t end = reached.count; done < end; done++)
			add_callees(finder, reached.items[done], &reached);
	return reached;
}

/*
 * A collection that the program asks for and one that an allocation causes both go through
 * GarbageCollectGeneration. Finding it from both sides confirms that the slots are as expected.
 */
static void find_collector(struct finder *finder, uint32_t initialize)
{
	const struct call_graph *graph = &finder->graph;
	uint32_t collect =
		call_graph_neighbour(graph, initialize, SLOT_GARBAGE_COLLECT - SLOT_INITIALIZE);
	uint32_t allocate = call_graph_neighbour(graph, initialize, SLOT_ALLOC - SLOT_INITIALIZE);
	struct function_set callees = { 0 }, reached = reach_of(finder, allocate);
	add_callees(finder, collect, &callees);

	uint32_t largest = 0;
	for (size_t i = 0; i < callees.count; i++)
		if (call_graph_size(graph, callees.items[i]) > call_graph_size(graph, largest))
			largest = callees.items[i];
	if (!largest || !function_set_has(&reached, largest))
		return;
	report(finder, collect, WORK_GARBAGE_COLLECTION);
	report(finder, largest, WORK_GARBAGE_COLLECTION);
	report(finder, allocate, WORK_ALLOCATION);
	counters_find_collector(&finder->header->landmarks, graph, initialize, largest);
}

/* A fast helper is short, and jumps to a slow one that ends up in the collector's Alloc. */
static bool is_fast_helper(const struct finder *finder, uint32_t function,
			   struct function_set *slow)
{
	if (call_graph_size(&finder->graph, function) > FAST_HELPER_MAX_BYTES)
		return false;
	struct function_set reached = reach_of(finder, function);
	for (size_t i = 0; i < reached.count; i++)
		if (call_graph_calls_slot(&finder->graph, reached.items[i], SLOT_ALLOC)) {
			call_graph_targets(&finder->graph, function, REFERENCE_JUMP, slow);
			return true;
		}
	return false;
}

/* One function that runs at start-up hands the JIT compiler its helpers for `new`. */
static void find_allocation_helpers(struct finder *finder, uint32_t startup)
{
	struct function_set callees = { 0 };
	add_callees(finder, startup, &callees);
	for (size_t i = 0; i < callees.count; i++) {
		struct function_set taken = { 0 }, fast = { 0 }, slow = { 0 };
		call_graph_targets(&finder->graph, callees.items[i], REFERENCE_ADDRESS, &taken);
		if (taken.count < MIN_FAST_HELPERS || taken.count > MAX_FAST_HELPERS)
			continue;
		for (size_t k = 0; k < taken.count; k++)
			if (is_fast_helper(finder, taken.items[k], &slow))
				function_set_add(&fast, taken.items[k]);
		if (fast.count < MIN_FAST_HELPERS)
			continue;
		report_all(finder, &fast, WORK_ALLOCATION);
		report_all(finder, &slow, WORK_ALLOCATION);
		return;
	}
}

void work_find(struct tables_header *header, const struct elf_file *file,
	       const struct frame_arrays *frames)
{
	struct finder finder = { .graph = { file, &header->code, frames }, .header = header };
	_cleanup_(frame_arrays_deinit) struct frame_arrays inferred = { 0 };
	struct code_segments native_code = { 0 };
	if (header->runtime == HOLDS_NATIVE_AOT) {
		call_graph_infer_functions(file, &native_code, &inferred);
		finder.graph = (struct call_graph){ file, &native_code, &inferred };
	}

	uint32_t messages[N_MESSAGES];
	/* NativeAOT shares only the collector, and a program's own strings prove nothing. */
	size_t count = header->runtime == HOLDS_CORECLR ? N_MESSAGES : HEAP_INITIALIZE + 1;
	for (size_t i = 0; i < count; i++)
		messages[i] = call_graph_find_text(&finder.graph, known_messages[i].text);
	call_graph_sources(&finder.graph, messages, count, REFERENCE_ADDRESS, finder.users);

	for (size_t i = 0; i < count; i++) {
		const struct function_set *users = &finder.users[i];
		if (i == HEAP_INITIALIZE) {
			for (size_t k = 0; k < MIN(users->count, MAX_COPIES); k++)
				find_collector(&finder, users->items[k]);
		} else if (users->count != 1) {
			continue; /* it is absent, or has been inlined into its callers */
		} else if (i == ENGINE_STARTUP) {
			find_allocation_helpers(&finder, users->items[0]);
		} else {
			report_all(&finder, users, known_messages[i].work);
			report_callers(&finder, users, known_messages[i].work,
				       known_messages[i].n_levels);
		}
	}
	counters_find_sites(&header->landmarks, &finder.graph);
}
