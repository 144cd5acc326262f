#include "daemon/unwind/work_markers.h"

#include <string.h>

#define TIERED_COMPILATION N_RUNTIME_WORK /* only a thread has this marker */
#define MARKER(work, text)                                                                         \
	[work] = MARKER_FUNCTION(markers[work], UINT64_C(0x776f726b00) + (work), text)

static const struct function markers[] = {
	MARKER(WORK_GARBAGE_COLLECTION, "[garbage collection]"),
	MARKER(WORK_SUSPENSION, "[GC suspension]"),
	MARKER(WORK_ALLOCATION, "[allocation]"),
	MARKER(WORK_JIT, "[JIT compilation]"),
	MARKER(WORK_METHOD_PREPARATION, "[method preparation]"),
	MARKER(WORK_TYPE_LOADING, "[type loading]"),
	MARKER(WORK_EXCEPTION_DISPATCH, "[exception dispatch]"),
	MARKER(TIERED_COMPILATION, "[tiered compilation]"),
};

struct name_rule {
	const char *prefix;
	unsigned marker;
};

/* NativeAOT usually has its symbols, and these tell more than can be found without them. */
static const struct name_rule symbols[] = {
	{ "WKS::GCHeap::GarbageCollect", WORK_GARBAGE_COLLECTION },
	{ "SVR::GCHeap::GarbageCollect", WORK_GARBAGE_COLLECTION },
	{ "WKS::gc_heap::wait_for_gc_done", WORK_SUSPENSION },
	{ "SVR::gc_heap::wait_for_gc_done", WORK_SUSPENSION },
	{ "Thread::HijackCallback", WORK_SUSPENSION },
	{ "Thread::WaitForGC", WORK_SUSPENSION },
	{ "Thread::InlineSuspend", WORK_SUSPENSION },
	{ "RhpWaitForGC", WORK_SUSPENSION },
	{ "RhpGcPoll2", WORK_SUSPENSION },
	{ "RhpNew", WORK_ALLOCATION },
	{ "RhNewString", WORK_ALLOCATION },
	{ "RhpGcAlloc", WORK_ALLOCATION },
	{ "RhpThrow", WORK_EXCEPTION_DISPATCH },
	{ "RhpRethrow", WORK_EXCEPTION_DISPATCH },
	{ NULL, WORK_NONE },
};

/* From .NET 9 on, these methods of System.Runtime.EH dispatch CoreCLR's exceptions too. */
static const struct name_rule dispatchers[] = {
	{ "RhThrow", WORK_EXCEPTION_DISPATCH },
	{ "RhRethrow", WORK_EXCEPTION_DISPATCH },
	{ "DispatchEx", WORK_EXCEPTION_DISPATCH },
	{ NULL, WORK_NONE },
};

static const struct name_rule threads[] = {
	{ ".NET Server GC", WORK_GARBAGE_COLLECTION },
	{ ".NET BGC", WORK_GARBAGE_COLLECTION },
	{ ".NET Tiered", TIERED_COMPILATION },
	{ NULL, WORK_NONE },
};

static unsigned apply(const struct name_rule *rule, const char *name)
{
	while (rule->prefix && strncmp(name, rule->prefix, strlen(rule->prefix)) != 0)
		rule++;
	return rule->marker;
}

const struct frame *work_marker(enum runtime_work work)
{
	return work ? &markers[work].frame : NULL;
}

enum runtime_work work_of_function(const struct function *function)
{
	if (function->kind == FRAME_NATIVE)
		return (enum runtime_work)apply(symbols, function->name);
	if (strcmp(function->scope, "System.Runtime.EH") != 0 ||
	    strcmp(function->module, "System.Private.CoreLib") != 0)
		return WORK_NONE;
	return (enum runtime_work)apply(dispatchers, function->name);
}

size_t work_drop_repeats(const struct frame **frames, size_t n_frames)
{
	const struct frame *outer = NULL;
	size_t first = n_frames;
	for (size_t i = n_frames; i-- > 0;) {
		bool is_marker = (uintptr_t)frames[i] - (uintptr_t)markers < sizeof(markers);
		if (!is_marker || TAKE(outer, frames[i]) != frames[i])
			frames[--first] = frames[i];
	}
	memmove(frames, frames + first, (n_frames - first) * sizeof(const struct frame *));
	return n_frames - first;
}

size_t work_mark_thread(const struct frame **frames, size_t n_frames, const char *comm)
{
	unsigned marker = comm[0] == '.' ? apply(threads, comm) : WORK_NONE;
	if (!marker || n_frames == 0 || n_frames == STACK_MAX_FRAMES)
		return n_frames;
	/* A program may give such a name to a thread of its own, which runs managed code. */
	for (size_t i = 0; i < n_frames; i++)
		if (frames[i]->function->kind == FRAME_MANAGED)
			return n_frames;

	/* It goes under the frames in which the C library starts every thread. */
	size_t at = n_frames - 1;
	while (at > 0 && !strcmp(frames[at - 1]->function->module, frames[at]->function->module))
		at--;
	memmove(frames + at + 1, frames + at, (n_frames - at) * sizeof(const struct frame *));
	frames[at] = &markers[marker].frame;
	return n_frames + 1;
}
