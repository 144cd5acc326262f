/* Corrects the call-frame tables of the runtimes' own code, and recognises their helpers. */
#include "base/cleanup.h"
#include "daemon/arch/aarch64/frame_effects.h"
#include "daemon/arch/arch.h"

#define BARRIER_ALIGNMENT 4096
#define RETURN 0xd65f03c0
#define SIGNAL_WRAPPER_CALL_END 16 /* from its start */
#define FAULT_HELPER_MAX_BYTES 160
#define FAULT_PC_PLACE (-72)
#define PROLOG_MAX_BYTES 256
#define FUNCLET_CALLER_MAX_BYTES 512

/* RULE_NONE unless the instructions lead straight from the function's entry to `pc`. */
static struct frame_rule rule_in_prolog(const struct target_memory *memory, uint64_t pc,
					uint64_t function_start)
{
	struct frame_effects effects = frame_effects_start(false);
	for (uint64_t at = function_start; at != pc; at += INSTRUCTION_BYTES) {
		struct instruction instruction = instruction_read(memory, at);
		if (instruction_changes_flow(&instruction) ||
		    at - function_start > PROLOG_MAX_BYTES)
			return (struct frame_rule){ .kind = RULE_NONE };
		frame_effects_add(&effects, &instruction);
	}
	return frame_effects_rule_at_end(&effects);
}

/*
 * In hand-written helpers and in NativeAOT's managed code, a table may change only where the prolog
 * ends, and may describe an epilog wrongly or not at all. The instructions are surer in both
 * places.
 */
static void correct_leaf_rule(const struct target_memory *memory, struct code_address address,
			      uint64_t function_start, struct frame_rule *rule)
{
	if (address.is_return || rule->kind != RULE_EXACT ||
	    epilog_rule(memory, address.pc, 0, UINT64_MAX, rule) ||
	    rule->return_place != PLACE_UNCHANGED)
		return;
	struct frame_rule inferred = rule_in_prolog(memory, address.pc, function_start);
	if (inferred.kind == RULE_NONE)
		inferred = infer_rule(memory, address, SHAPE_GENERATED);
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
	correct_leaf_rule(memory, address, function_start, rule);
	if (rule->kind == RULE_EXACT && address.is_return &&
	    address.pc - function_start == SIGNAL_WRAPPER_CALL_END &&
	    is_signal_wrapper(memory, function_start))
		rule->kind = RULE_FAULT;
}

/*
 * After a fault, the signal handler resumes the thread in RhpThrowHwEx. Its call-frame table is
 * written as if it had been called, but it gets the faulting pc as an argument, and soon saves it.
 */
static bool correct_fault_rule(const struct target_memory *memory, uint64_t progress,
			       uint64_t function_start, struct frame_rule *rule)
{
	/* mov x3, sp; sub sp, sp, #80; stp x3, x1, [sp] */
	static const uint32_t prolog[] = { 0x910003e3, 0xd10143ff, 0xa90007e3 };

	if (progress > FAULT_HELPER_MAX_BYTES ||
	    !instructions_match(memory, function_start, prolog, ARRAY_SIZE(prolog)))
		return false;
	rule->return_place = progress < sizeof(prolog) ? PLACE_SECOND_ARGUMENT : FAULT_PC_PLACE;
	rule->kind = RULE_FAULT;
	return true;
}

/*
 * The helpers that call a funclet give it the frame pointer of its method, which they load through
 * a pointer. Their tables go on finding their own frames from that register.
 */
static void correct_funclet_caller_rule(const struct target_memory *memory, uint64_t pc,
					uint64_t function_start, struct frame_rule *rule)
{
	struct frame_effects effects = frame_effects_start(false);
	bool lent_frame_pointer = false;

	for (uint64_t at = function_start; at < pc; at += INSTRUCTION_BYTES) {
		struct instruction instruction = instruction_read(memory, at);
		if (instruction.operation == OPERATION_RETURN)
			return;
		lent_frame_pointer |= instruction.operation == OPERATION_LOAD &&
				      instruction.first == REGISTER_FP &&
				      instruction.base < REGISTER_FP;
		frame_effects_add(&effects, &instruction);
	}
	struct frame_rule found = frame_effects_rule_at_end(&effects);
	if (lent_frame_pointer && found.kind == RULE_INFERRED)
		*rule = found;
}

void correct_native_aot_rule(const struct target_memory *memory, struct code_address address,
			     uint64_t function_start, struct frame_rule *rule)
{
	uint64_t progress = address.pc - function_start;

	if (rule->kind != RULE_EXACT || correct_fault_rule(memory, progress, function_start, rule))
		return;
	correct_leaf_rule(memory, address, function_start, rule);
	if (rule->cfa_base == REGISTER_FP && progress <= FUNCLET_CALLER_MAX_BYTES)
		correct_funclet_caller_rule(memory, address.pc, function_start, rule);
}

/* The page starts with a lone `ret`, which marks the start of the code that was copied. */
bool is_in_write_barrier_page(const struct target_memory *memory, uint64_t pc)
{
	return instruction_read(memory, pc - pc % BARRIER_ALIGNMENT).word == RETURN;
}
