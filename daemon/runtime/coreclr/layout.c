#include "daemon/runtime/coreclr/layout.h"

#include "daemon/runtime/coreclr/names/layout.h"

#define EXCEPTION_STACK_TRACE 48     /* within a System.Exception */
#define N_TABLED_VERSIONS 2	     /* .NET 8 and 9; from 10 on, the descriptor has it all */
#define UNPUBLISHED_HEAP_ALLOCATOR 8 /* up to .NET 10 */
#define OBJECT_HANDLE_8 LATE_IN_THREAD(432)
#define OBJECT_HANDLE_9 LATE_IN_THREAD(304)
#define FIRST_MAJOR_WITH_TRAPPED_BIT 10
#define STATE_SUSPENSION_TRAPPED 2 /* earlier versions use this bit for other things */

/* On arm64 a Thread has five more words after its first few fields. */
#define LATE_IN_THREAD(offset) ((offset) + BY_CPU(0, 40))

#define MEMBER(name) __builtin_offsetof(struct clr_layout, name)

static const struct field {
	const char *type, *name;
	size_t member;
	uint32_t offsets[N_TABLED_VERSIONS];
} fields[] = {
	{ "ThreadStore",
	  "FirstThreadLink",
	  MEMBER(store_first_link),
	  { AFTER_LOCKS(1, 160), AFTER_LOCKS(1, 160) } },
	{ "ThreadStore",
	  "ThreadCount",
	  MEMBER(store_count),
	  { AFTER_LOCKS(1, 184), AFTER_LOCKS(1, 184) } },
	{ "Thread", "State", MEMBER(thread_state), { 8, 0 } },
	{ "Thread", "PreemptiveGCDisabled", MEMBER(thread_gc_mode), { 12, 4 } },
	{ "Thread", "Frame", MEMBER(thread_frame), { 16, 8 } },
	{ "Thread", "LinkNext", MEMBER(thread_link), { LATE_IN_THREAD(232), LATE_IN_THREAD(112) } },
	{ "Thread", "OSId", MEMBER(thread_os_id), { LATE_IN_THREAD(424), LATE_IN_THREAD(296) } },
	{ "Thread", "RuntimeThreadLocals", MEMBER(thread_locals), { 0, 32 } },
	{ "RuntimeThreadLocals", "AllocContext", MEMBER(allocation_context), { 88, 0 } },
	{ "InlinedCallFrame", "CallSiteSP", MEMBER(call_frame_sp), { 32, 24 } },
	{ "InlinedCallFrame", "CallerReturnAddress", MEMBER(call_frame_pc), { 40, 32 } },
	{ "InlinedCallFrame", "CalleeSavedFP", MEMBER(call_frame_fp), { 48, 40 } },
	{ "RangeSectionFragment", "Next", MEMBER(fragment_next), { 0, 0 } },
	{ "RangeSectionFragment", "RangeBegin", MEMBER(fragment_begin), { 8, 8 } },
	{ "RangeSectionFragment", "RangeEndOpen", MEMBER(fragment_end), { 16, 16 } },
	{ "RangeSectionFragment", "RangeSection", MEMBER(fragment_section), { 24, 24 } },
	{ "RangeSection", "RangeBegin", MEMBER(section_begin), { 0, 0 } },
	{ "RangeSection", "RangeEndOpen", MEMBER(section_end), { 8, 8 } },
	{ "RangeSection", "Flags", MEMBER(section_flags), { 16, 16 } },
	{ "RangeSection", "R2RModule", MEMBER(section_module), { 32, 32 } },
	{ "RangeSection", "HeapList", MEMBER(section_heap), { 40, 40 } },
	{ "CodeHeapListNode", "MapBase", MEMBER(heap_map_base), { 32, 32 } },
	{ "CodeHeapListNode", "HeaderMap", MEMBER(heap_nibble_map), { 40, 40 } },
	{ "RealCodeHeader", "MethodDesc", MEMBER(header_method), { 24, 24 } },
	{ "RealCodeHeader", "NumUnwindInfos", MEMBER(header_n_functions), { 32, 32 } },
	{ "RealCodeHeader", "UnwindInfos", MEMBER(header_functions), { 36, 36 } },
};

static const struct variable {
	const char *name;
	size_t member;
	unsigned dac_index; /* the same in both tabled versions */
} variables[] = {
	{ "ExecutionManagerCodeRangeMapAddress", MEMBER(code_range_map), 0 },
	{ "ThreadStore", MEMBER(thread_store), 16 },
	{ "FinalizerThread", MEMBER(finalizer_thread), 17 },
};

enum contract_name {
	CONTRACT_THREAD,
	CONTRACT_EXECUTION_MANAGER,
};

/* .NET 11 numbers its versions afresh, from "c1". That one comes first in each list. */
static const struct contract {
	const char *name, *known[4];
} contracts[] = {
	[CONTRACT_THREAD] = { "Thread", { "c1", "1" } },
	[CONTRACT_EXECUTION_MANAGER] = { "ExecutionManager", { "c1", "1", "2" } },
	{ "StackWalk", { "c1", "1" } },
	{ "RuntimeTypeSystem", { "c1", "1" } },
	{ "Loader", { "c1", "1" } },
	{ "EcmaMetadata", { "c1", "1" } },
};

/*
 * No descriptor says where the allocated type and the blocking record are. A wrong offset is
 * harmless, as a type is checked before it is named, and a record must lie on the thread's stack.
 */
static void read_clues(struct clr_layout *layout, const struct descriptor *descriptor,
		       unsigned major)
{
	/* For .NET 8, 9, 10, and 11 or later. */
	static const struct clue_probe known[] = {
		{ { 1, { 144 } },
		  { 3, { LATE_IN_THREAD(464) } },
		  { 1, { LATE_IN_THREAD(1192) } },
		  .managed_id_offset = 32 },
		{ { 1, { 40 } }, { 3, { 336 } }, { 2, { 32, 144 } }, .managed_id_offset = 16 },
		{ { 1, { 40 } }, { 3, { 336 } }, { 2, { 568, 40 } }, .managed_id_offset = 16 },
		{ { 1, { 40 } }, { 3, { 264 } }, { 2, { 496, 88 } }, .managed_id_offset = 16 },
	};
	struct clue_probe *clues = &layout->clues;
	uint32_t offset;
	*clues = known[MIN(major - CORECLR_OLDEST_MAJOR, ARRAY_SIZE(known) - 1)];
	if (descriptor_offset(descriptor, "Thread", "LastThrownObject", &offset))
		clues->thrown_type.offsets[0] = offset;
	clues->thrown_trace = clues->thrown_type;
	clues->thrown_trace.offsets[clues->thrown_trace.n_steps - 1] = EXCEPTION_STACK_TRACE;
	if (descriptor_offset(descriptor, "Thread", "ThreadLocalDataPtr", &offset))
		clues->blocking_record.offsets[0] = offset;
	if (descriptor_offset(descriptor, "Thread", "Id", &offset))
		clues->managed_id_offset = offset;
	layout->object_type_variable = 0;
	descriptor_global(descriptor, "ObjectMethodTable", &layout->object_type_variable);
}

int clr_layout_read(struct clr_layout *layout, const struct target_memory *memory,
		    const struct descriptor *descriptor, uint64_t dac_table,
		    struct runtime_info *info)
{
	unsigned column = info->major - CORECLR_OLDEST_MAJOR;
	bool tabled = column < N_TABLED_VERSIONS, is_c1[ARRAY_SIZE(contracts)];

	for (size_t i = 0; i < ARRAY_SIZE(contracts); i++) {
		int r = descriptor_contract(descriptor, contracts[i].name, contracts[i].known,
					    info);
		if (r == -ENOENT && !tabled)
			return descriptor_lacks(descriptor, "contracts", contracts[i].name, info);
		if (r < 0 && r != -ENOENT)
			return r;
		is_c1[i] = r == 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		uint32_t *offset = (uint32_t *)((char *)layout + fields[i].member);
		if (descriptor_offset(descriptor, fields[i].type, fields[i].name, offset))
			continue;
		if (!tabled)
			return descriptor_lacks(descriptor, fields[i].type, fields[i].name, info);
		*offset = fields[i].offsets[column];
	}
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		uint64_t *address = (uint64_t *)((char *)layout + variables[i].member);
		if (descriptor_global(descriptor, variables[i].name, address))
			continue;
		if (!tabled || !dac_table)
			return descriptor_lacks(descriptor, "globals", variables[i].name, info);
		if (memory_read_u64(memory, dac_table + 8 * variables[i].dac_index, address) < 0 ||
		    !*address)
			return runtime_explain(info, -EAGAIN, RUNTIME_NOT_STARTED);
	}

	/* From .NET 10 on, the collector's allocation context lies within one of the runtime's. */
	uint32_t inner_offset = 0;
	descriptor_offset(descriptor, "EEAllocContext", "GCAllocationContext", &inner_offset);
	layout->allocation_context += inner_offset;
	layout->thread_object_handle = !tabled	     ? 0
				       : column == 0 ? OBJECT_HANDLE_8
						     : OBJECT_HANDLE_9;
	descriptor_offset(descriptor, "Thread", "GCHandle", &layout->thread_object_handle);
	descriptor_offset(descriptor, "Thread", "ExposedObject", &layout->thread_object_handle);
	layout->heap_allocator = UNPUBLISHED_HEAP_ALLOCATOR;
	descriptor_offset(descriptor, "CodeHeapListNode", "Heap", &layout->heap_allocator);
	layout->link_destination = is_c1[CONTRACT_THREAD] ? 0 : layout->thread_link;
	layout->has_new_stub_kinds = is_c1[CONTRACT_EXECUTION_MANAGER];
	layout->trapped_mask =
		info->major >= FIRST_MAJOR_WITH_TRAPPED_BIT ? STATE_SUSPENSION_TRAPPED : 0;
	read_clues(layout, descriptor, info->major);
	return 0;
}
