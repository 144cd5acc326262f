/* Recognises the runtimes' hand-written helpers by their first instructions. */
#include "daemon/arch/arch.h"
#include "daemon/arch/x86_64/instruction.h"

#define PAGE_BYTES 4096
#define HIJACK_HELPER_MAX_BYTES 96
#define FAULT_HELPER_MAX_BYTES 128
#define FAULT_PC_BELOW_CFA 88

/*
 * A hijacked method returns into OnHijackTripThread, whose first push makes room for the true
 * return address. Its call-frame table is written as if it had been called.
 */
void correct_coreclr_rule(const struct target_memory *memory, struct code_address address,
			  uint64_t function_start, struct frame_rule *rule)
{
	/* push rax, rbp, rbx, r15, r14, r13, r12 */
	static const char prolog[] = "\x50\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54";

	/* Most functions push rbp first, which rules them out without a read. */
	if (rule->kind != RULE_EXACT || rule->fp_place == FRAME_POINTER_RULE.fp_place ||
	    address.pc - function_start > HIJACK_HELPER_MAX_BYTES ||
	    !instructions_match(memory, function_start, prolog))
		return;
	rule->cfa_offset -= 8;
	rule->second_base_place = PLACE_LOST;
	if (rule->fp_place < 0)
		rule->fp_place += 8;
}

/*
 * After a fault, the signal handler resumes the thread in RhpThrowHwEx. Its call-frame table is
 * written as if it had been called, but its last three pushes hold the faulting registers.
 */
void correct_native_aot_rule(const struct target_memory *memory, struct code_address address,
			     uint64_t function_start, struct frame_rule *rule)
{
	/* mov rax, rsp; and rsp, -16; xor rdx, rdx; push r15 */
	static const char prolog[] = "\x48\x89\xe0\x48\x83\xe4\xf0\x48\x31\xd2\x41\x57";

	if (rule->kind != RULE_EXACT || address.pc - function_start > FAULT_HELPER_MAX_BYTES ||
	    rule->cfa_offset < FAULT_PC_BELOW_CFA ||
	    !instructions_match(memory, function_start, prolog))
		return;
	rule->cfa_offset -= FAULT_PC_BELOW_CFA;
	rule->kind = RULE_FAULT;
}

/* The page starts with a lone `ret`, which marks the start of the code that was copied. */
bool is_in_write_barrier_page(const struct target_memory *memory, uint64_t pc)
{
	return instructions_match(memory, pc - pc % PAGE_BYTES, "\xc3");
}
