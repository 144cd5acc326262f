#include "daemon/runtime/coreclr/layout.h"

#define N_TABLED_VERSIONS 2 /* .NET 8 and 9; from 10 on, the descriptor has it all */
#define FIRST_MAJOR_WITH_TRAPPED_BIT 10
#define STATE_SUSPENSION_TRAPPED 2 /* before that, the bit means other things or nothing */

#define MEMBER(name) __builtin_offsetof(struct clr_layout, name)

static const struct field {
	const char *type, *name;
	size_t member;
	uint32_t offsets[N_TABLED_VERSIONS];
} fields[] = {
	{ "ThreadStore", "FirstThreadLink", MEMBER(store_first_link), { 160, 160 } },
	{ "ThreadStore", "ThreadCount", MEMBER(store_count), { 184, 184 } },
	{ "Thread", "State", MEMBER(thread_state), { 8, 0 } },
	{ "Thread", "PreemptiveGCDisabled", MEMBER(thread_gc_mode), { 12, 4 } },
	{ "Thread", "Frame", MEMBER(thread_frame), { 16, 8 } },
	{ "Thread", "LinkNext", MEMBER(thread_link), { 232, 112 } },
	{ "Thread", "OSId", MEMBER(thread_os_id), { 424, 296 } },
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

/* A contract's version changes when the meaning of its fields does. */
static const struct contract {
	const char *name;
	unsigned newest;
} contracts[] = { { "Thread", 1 }, { "ExecutionManager", 2 } };

static int refuse_missing(struct runtime_info *info, const char *type, const char *name)
{
	return runtime_explain(info, -EPROTONOSUPPORT,
			       "the contract descriptor of .NET %s lacks %s.%s; "
			       "a newer nettraced may support it",
			       info->version, type, name);
}

int clr_layout_read(struct clr_layout *layout, const struct target_memory *memory,
		    const struct clr_descriptor *descriptor, uint64_t dac_table,
		    struct runtime_info *info)
{
	unsigned column = info->major - CORECLR_OLDEST_MAJOR;
	bool tabled = column < N_TABLED_VERSIONS;

	for (size_t i = 0; i < ARRAY_SIZE(contracts); i++) {
		unsigned version = clr_descriptor_contract(descriptor, contracts[i].name);
		if (version > contracts[i].newest || (version == 0 && !tabled))
			return runtime_explain(
				info, -EPROTONOSUPPORT,
				".NET %s has version %u of the %s contract, which is "
				"unknown; a newer nettraced may support it",
				info->version, version, contracts[i].name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		uint32_t *offset = (uint32_t *)((char *)layout + fields[i].member);
		if (clr_descriptor_offset(descriptor, fields[i].type, fields[i].name, offset))
			continue;
		if (!tabled)
			return refuse_missing(info, fields[i].type, fields[i].name);
		*offset = fields[i].offsets[column];
	}
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		uint64_t *address = (uint64_t *)((char *)layout + variables[i].member);
		if (clr_descriptor_global(descriptor, variables[i].name, address))
			continue;
		if (!tabled || !dac_table)
			return refuse_missing(info, "globals", variables[i].name);
		if (memory_read_u64(memory, dac_table + 8 * variables[i].dac_index, address) < 0 ||
		    !*address)
			return runtime_explain(info, -EAGAIN, RUNTIME_NOT_STARTED);
	}
	layout->trapped_mask =
		info->major >= FIRST_MAJOR_WITH_TRAPPED_BIT ? STATE_SUSPENSION_TRAPPED : 0;
	return 0;
}
