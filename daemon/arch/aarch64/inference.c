/*
 * Infers a frame rule by following the instructions from an address until they return. Each branch
 * adds a path, and the first that returns counts. A path that passes a call which never returns
 * runs into the next function, and fails there, because nothing restores the link register.
 */
#include "base/cleanup.h"
#include "daemon/arch/aarch64/frame_effects.h"
#include "daemon/arch/arch.h"

#define MAX_PATHS 128
#define MAX_STUB_INSTRUCTIONS 64
#define MAX_PROLOG_INSTRUCTIONS 32
#define MAX_EPILOG_INSTRUCTIONS 24
#define MAX_FUNCTION_BYTES 8192
#define NO_RULE ((struct frame_rule){ .kind = RULE_NONE })

#define CLEAR_FP 0xd280001d /* mov fp, #0 */
#define CLEAR_LINK 0xd280001e
#define SYSTEM_CALL 0xd4000001					/* svc #0 */
#define CHOOSE_SYSTEM_CALL(number) (0xd2800008 | (number) << 5) /* mov x8, #number */
#define SYSTEM_CALL_EXIT 93
#define SYSTEM_CALL_SIGNAL_RETURN 139
#define SYSTEM_CALL_CLONE 220
#define SYSTEM_CALL_CLONE3 435 /* newer versions of glibc prefer it */

struct path {
	uint64_t pc;
	struct frame_effects effects;
};

/* Each jump target starts one path, and they are followed in the order found. */
struct search {
	const struct target_memory *memory;
	enum code_shape shape;
	unsigned budget;
	size_t n_paths;
	struct path paths[MAX_PATHS];
	struct frame_rule by_jump; /* from the first tail call, used if no path returns */
	bool is_past_prolog;	   /* a call was made without first saving the link register */
};

/* Whether the straight run of instructions that ends at `pc` takes down a frame. */
static bool follows_epilog(const struct target_memory *memory, uint64_t pc)
{
	for (unsigned i = 1; i <= MAX_EPILOG_INSTRUCTIONS; i++) {
		struct instruction before = instruction_read(memory, pc - i * INSTRUCTION_BYTES);
		if (instruction_changes_flow(&before))
			return false;
		if (before.operation == OPERATION_LOAD && before.first == REGISTER_FP &&
		    before.second == REGISTER_LR)
			return true;
	}
	return false;
}

/* Any other jump to a register is taken for a switch. */
static bool is_tail_call(const struct target_memory *memory, uint64_t pc,
			 const struct instruction *jump)
{
	return jump->base == REGISTER_X16 || jump->base == REGISTER_X17 ||
	       follows_epilog(memory, pc);
}

static void fork_path(struct search *search, const struct path *path, uint64_t target)
{
	for (size_t i = 0; i < search->n_paths; i++)
		if (search->paths[i].pc == target)
			return;
	if (search->n_paths < MAX_PATHS)
		search->paths[search->n_paths++] = (struct path){ target, path->effects };
}

static struct frame_rule follow(struct search *search, struct path path)
{
	for (; search->budget > 0; search->budget--, path.pc += INSTRUCTION_BYTES) {
		struct instruction instruction = instruction_read(search->memory, path.pc);
		frame_effects_add(&path.effects, &instruction);

		switch (instruction.operation) {
		case OPERATION_CALL:
			search->is_past_prolog |= path.effects.link.stored_at.base == NO_REGISTER;
			break;
		case OPERATION_BRANCH:
			fork_path(search, &path, (uint64_t)instruction.value);
			break;
		case OPERATION_JUMP:
			fork_path(search, &path, (uint64_t)instruction.value);
			/* The runtime's stubs jump to methods, which may be long or never return.
			 */
			if (search->shape == SHAPE_STUB && search->by_jump.kind == RULE_NONE)
				search->by_jump = frame_effects_rule_at_start(&path.effects);
			return NO_RULE;
		case OPERATION_JUMP_TO_REGISTER:
			if (search->shape == SHAPE_STUB)
				return frame_effects_rule_at_start(&path.effects);
			/* The cases of a switch usually follow it. */
			if (!is_tail_call(search->memory, path.pc, &instruction))
				fork_path(search, &path, path.pc + INSTRUCTION_BYTES);
			else if (search->by_jump.kind == RULE_NONE)
				search->by_jump = frame_effects_rule_at_start(&path.effects);
			return NO_RULE;
		case OPERATION_RETURN:
			return frame_effects_rule_at_start(&path.effects);
		case OPERATION_TRAP:
			return NO_RULE;
		default:
			break;
		}
	}
	return NO_RULE;
}

static bool makes_system_call(const struct target_memory *memory, uint64_t pc, unsigned number)
{
	const uint32_t code[] = { CHOOSE_SYSTEM_CALL(number), SYSTEM_CALL };
	return instructions_match(memory, pc, code, ARRAY_SIZE(code));
}

static bool is_in_signal_return(const struct target_memory *memory, uint64_t pc)
{
	for (unsigned n_done = 0; n_done <= 2; n_done++)
		if (makes_system_call(memory, pc - n_done * INSTRUCTION_BYTES,
				      SYSTEM_CALL_SIGNAL_RETURN))
			return true;
	return false;
}

bool can_be_return_address(const struct target_memory *memory, uint64_t address)
{
	return instruction_read(memory, address - INSTRUCTION_BYTES).operation == OPERATION_CALL ||
	       makes_system_call(memory, address, SYSTEM_CALL_SIGNAL_RETURN);
}

bool is_new_thread(const struct target_memory *memory, const struct registers *registers)
{
	const __u64 *values = registers->values;
	uint64_t number = values[REGISTER_X8];
	return (number == SYSTEM_CALL_CLONE || number == SYSTEM_CALL_CLONE3) &&
	       values[REGISTER_RESULT] == 0 &&
	       instruction_read(memory, values[REGISTER_PC] - INSTRUCTION_BYTES).word ==
		       SYSTEM_CALL;
}

uint64_t jump_destination(const struct target_memory *memory, uint64_t pc)
{
	struct instruction instruction = instruction_read(memory, pc);
	return instruction.operation == OPERATION_JUMP ? (uint64_t)instruction.value : 0;
}

/* A program's entry point clears the link register, and a thread's ends the thread after its call.
 */
static bool is_entry_point(const struct target_memory *memory, uint64_t return_address)
{
	for (unsigned i = 2; i <= MAX_PROLOG_INSTRUCTIONS; i++) {
		struct instruction before =
			instruction_read(memory, return_address - i * INSTRUCTION_BYTES);
		if (instruction_changes_flow(&before))
			break;
		if (before.word == CLEAR_LINK &&
		    instruction_read(memory, return_address - (i + 1) * INSTRUCTION_BYTES).word ==
			    CLEAR_FP)
			return true;
	}
	return makes_system_call(memory, return_address, SYSTEM_CALL_EXIT);
}

/* The start of the straight run of instructions that last saved the link register, or 0. */
static uint64_t find_prolog(const struct target_memory *memory, uint64_t pc)
{
	uint64_t saved_at = 0;
	for (uint64_t at = pc - INSTRUCTION_BYTES; pc - at < MAX_FUNCTION_BYTES;
	     at -= INSTRUCTION_BYTES) {
		struct instruction before = instruction_read(memory, at);
		if (saved_at && (instruction_changes_flow(&before) ||
				 saved_at - at > MAX_PROLOG_INSTRUCTIONS * INSTRUCTION_BYTES))
			return at + INSTRUCTION_BYTES;
		if (before.operation == OPERATION_STORE && before.base == REGISTER_SP &&
		    (before.first == REGISTER_LR || before.second == REGISTER_LR))
			saved_at = at;
	}
	return 0;
}

/* For a function in which no path led to a return. */
static struct frame_rule rule_from_prolog(const struct target_memory *memory, uint64_t pc)
{
	struct frame_effects effects = frame_effects_start(false);
	uint64_t at = find_prolog(memory, pc);
	if (!at)
		return NO_RULE;
	for (; at < pc; at += INSTRUCTION_BYTES) {
		struct instruction instruction = instruction_read(memory, at);
		if (instruction_changes_flow(&instruction))
			break;
		frame_effects_add(&effects, &instruction);
	}
	return frame_effects_rule_at_end(&effects);
}

struct frame_rule infer_rule(const struct target_memory *memory, struct code_address address,
			     enum code_shape shape)
{
	struct search search; /* not zeroed, as it is large and stubs are many */

	if (shape == SHAPE_FUNCTION && is_in_signal_return(memory, address.pc))
		return (struct frame_rule){ .kind = RULE_SIGNAL };
	if (address.is_return && is_entry_point(memory, address.pc))
		return (struct frame_rule){ .kind = RULE_OUTERMOST };
	search.memory = memory;
	search.shape = shape;
	search.budget = shape == SHAPE_STUB ? MAX_STUB_INSTRUCTIONS : INFERENCE_MAX_INSTRUCTIONS;
	search.by_jump = NO_RULE;
	search.is_past_prolog = address.is_return;
	search.n_paths = 1;
	search.paths[0] = (struct path){ address.pc, frame_effects_start(address.is_return) };
	for (size_t i = 0; i < search.n_paths; i++) {
		struct frame_rule rule = follow(&search, search.paths[i]);
		if (rule.kind != RULE_NONE)
			return rule;
	}
	if (search.by_jump.kind != RULE_NONE || shape != SHAPE_FUNCTION || !search.is_past_prolog)
		return search.by_jump;
	return rule_from_prolog(memory, address.pc);
}

bool epilog_rule(const struct target_memory *memory, uint64_t pc, uint64_t begin, uint64_t end,
		 struct frame_rule *rule)
{
	struct frame_effects effects = frame_effects_start(false);
	struct instruction last = instruction_read(memory, pc);

	for (unsigned count = 0; !instruction_changes_flow(&last); count++) {
		if (count == MAX_EPILOG_INSTRUCTIONS)
			return false;
		frame_effects_add(&effects, &last);
		pc += INSTRUCTION_BYTES;
		last = instruction_read(memory, pc);
	}

	bool jumps =
		last.operation == OPERATION_JUMP || last.operation == OPERATION_JUMP_TO_REGISTER;
	bool jumps_out = last.operation == OPERATION_JUMP &&
			 ((uint64_t)last.value < begin || (uint64_t)last.value >= end);
	struct frame_rule found = frame_effects_rule_at_start(&effects);
	if (found.kind == RULE_NONE || !(last.operation == OPERATION_RETURN || jumps_out ||
					 (jumps && follows_epilog(memory, pc))))
		return false;
	*rule = found;
	rule->kind = RULE_EXACT;
	return true;
}
