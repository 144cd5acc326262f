#include "daemon/runtime/coreclr/stubs.h"

#include "daemon/runtime/variables.h"

#include <string.h>

#define PAGE_BYTES 4096
/* With W^X, which is the default, all of the runtime's code is in this file, and no other code. */
#define CODE_FILE "/memfd:doublemapper"
#define N_STUB_KINDS 16

/* By the runtime's StubCodeBlockKind. */
static const char *const old_stub_kinds[N_STUB_KINDS] = {
	[1] = "JumpStub",
	[2] = "MethodEntryStub",
	[3] = "ReadyToRunHelperStub",
	[4] = "MethodEntryStub",
	[5] = "MethodEntryStub",
	[6] = "InterfaceDispatchStub",
	[7] = "InterfaceResolveStub",
	[8] = "InterfaceLookupStub",
	[9] = "VirtualCallStub",
};

static const char *const new_stub_kinds[N_STUB_KINDS] = {
	[1] = "JumpStub",
	[2] = "ReadyToRunHelperStub",
	[3] = "MethodEntryStub",
	[4] = "MethodEntryStub",
	[5] = "InterfaceDispatchStub",
	[6] = "InterfaceResolveStub",
	[7] = "InterfaceLookupStub",
	[8] = "VirtualCallStub",
	[9] = "MethodEntryStub",
};

const char *stub_name_in_map(const struct clr_layout *layout, const struct code_location *location)
{
	if (location->kind == CODE_PRECODE)
		return "MethodEntryStub";
	if (location->kind == CODE_IMPORT_THUNK)
		return "ReadyToRunImportThunk";
	const char *const *names = layout->has_new_stub_kinds ? new_stub_kinds : old_stub_kinds;
	return names[location->stub_kind % N_STUB_KINDS] ?: "RuntimeStub";
}

static bool equals(const uint64_t *words, uint64_t value)
{
	return words[0] == value;
}

const char *stub_name_outside_map(struct write_barrier_search *barriers,
				  const struct target_memory *memory, const struct runtime *runtime,
				  uint64_t pc, const char *mapping_name)
{
	uint64_t page = pc - pc % PAGE_BYTES;

	if (strcmp(mapping_name, CODE_FILE) == 0)
		return is_in_write_barrier_page(memory, pc) ? "WriteBarrier" : "RuntimeStub";

	/* Without W^X the barriers are in anonymous memory, and the runtime keeps its address. */
	if (!barriers->page && !barriers->searched && is_in_write_barrier_page(memory, pc)) {
		barriers->searched = true;
		if (variables_search(memory, runtime, VARIABLES_BYTES, equals, page))
			barriers->page = page;
	}
	return page == barriers->page ? "WriteBarrier" : NULL;
}
