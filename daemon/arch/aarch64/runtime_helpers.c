/* Corrects the call-frame tables of the runtimes' own code, and recognises their helpers. */
#include "base/cleanup.h"
#include "daemon/arch/aarch64/instruction.h"
#include "daemon/arch/arch.h"

#define BARRIER_ALIGNMENT 4096
#define RETURN 0xd65f03c0
#define SIGNAL_WRAPPER_CALL_END 16 /* from its start */
#define FAULT_HELPER_MAX_BYTES 160
#define FAULT_PC_PLACE (-72)

/*
 * In hand-written helpers and in all of NativeAOT, a table may change only where the prolog ends,
 * and may describe an epilog wrongly or not at all. The instructions are surer in both places.
 */
static void correct_leaf_rule(const struct target_memory *memory, struct code_address address,
			      struct frame_rule *rule)
{
	if (address.is_return || rule->kind != RULE_EXACT ||
	    epilog_rule(memory, address.pc, 0, UINT64_MAX, rule) ||
	    rule->return_place != PLACE_UNCHANGED)
		return;
	struct frame_rule inferred = infer_rule(memory, address, SHAPE_GENERATED);
	if (inferred.kind == RULE_INFERRED) {
		*rule = inferred;
		rule->kind = RULE_EXACT;
	}
}

/*
 * To handle a fault, CoreCLR fakes a frame of CallSignalHandlerWrapper, whose return address is
 * the faulting instruction itself. There is one for each alignment of the stack.
 */
static bool is_signal_wrapper(const struct target_memory *memory, uint64_t start)
{
	/* sub sp, sp, #144 or #152; stp fp, lr, [sp]; mov fp, sp */
	static const uint32_t prologs[][3] = { { 0xd10243ff, 0xa9007bfd, 0x910003fd },
					       { 0xd10263ff, 0xa9007bfd, 0x910003fd } };
	return instructions_match(memory, start, prologs[0], ARRAY_SIZE(prologs[0])) ||
	       instructions_match(memory, start, prologs[1], ARRAY_SIZE(prologs[1]));
}

void correct_coreclr_rule(const struct target_memory *memory, struct code_address address,
			  uint64_t function_start, struct frame_rule *rule)
{
	correct_leaf_rule(memory, address, rule);
	if (rule->kind == RULE_EXACT && address.is_return &&
	    address.pc - function_start == SIGNAL_WRAPPER_CALL_END &&
	    is_signal_wrapper(memory, function_start))
		rule->kind = RULE_FAULT;
}

/*
 * After a fault, the signal handler resumes the thread in RhpThrowHwEx. Its call-frame table is
 * written as if it had been called, but its third instruction saves the faulting pc.
 */
void correct_native_aot_rule(const struct target_memory *memory, struct code_address address,
			     uint64_t function_start, struct frame_rule *rule)
{
	/* mov x3, sp; sub sp, sp, #80; stp x3, x1, [sp] */
	static const uint32_t prolog[] = { 0x910003e3, 0xd10143ff, 0xa90007e3 };
	uint64_t progress = address.pc - function_start;

	if (rule->kind == RULE_EXACT && progress >= sizeof(prolog) &&
	    progress <= FAULT_HELPER_MAX_BYTES &&
	    instructions_match(memory, function_start, prolog, ARRAY_SIZE(prolog))) {
		rule->return_place = FAULT_PC_PLACE;
		rule->kind = RULE_FAULT;
	}
	correct_leaf_rule(memory, address, rule);
}

/* The page starts with a lone `ret`, which marks the start of the code that was copied. */
bool is_in_write_barrier_page(const struct target_memory *memory, uint64_t pc)
{
	return instruction_read(memory, pc - pc % BARRIER_ALIGNMENT).word == RETURN;
}
