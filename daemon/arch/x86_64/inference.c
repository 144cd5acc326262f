/*
 * Infers a frame rule by following the instructions from an address until they return, and adding
 * up what they do to the stack pointer. Each branch adds a path, and the first that returns counts.
 */
#include "daemon/arch/arch.h"

#include "daemon/arch/x86_64/instruction.h"

#include <string.h>

#define MAX_PATHS 128
#define MAX_STUB_INSTRUCTIONS 64
#define MAX_FRAME_BYTES (1 << 24)
#define SHORT_JUMP_BYTES 2
#define CALL_ALIGNMENT 16
#define FUNCTION_ALIGNMENT 16
#define MAX_FUNCTION_BYTES 8192
#define NOWHERE INT64_MIN

/* A value in terms of what a register held at the start. */
struct value {
	int64_t offset; /* NOWHERE if it is unknown */
	uint8_t base;	/* enum register_number */
};

struct saved_register {
	struct value pushed_at; /* on this path, so that popping it there restores nothing */
	struct value popped_from;
};

struct path {
	uint64_t pc;
	struct value sp, bp;
	struct value sp_at_call;
	struct saved_register saved_bp, saved_bx;
	bool straight; /* no branch and no call so far */
};

/* Each jump target starts one path, and they are followed in the order found. */
struct search {
	const struct target_memory *memory;
	enum code_shape shape;
	unsigned budget;
	size_t n_paths;
	struct path paths[MAX_PATHS];
	struct frame_rule by_jump; /* from the first tail call, used if no path returns */
};

static const struct value unknown = { NOWHERE, 0 };

static struct value plus(struct value value, int64_t addend)
{
	if (value.offset != NOWHERE)
		value.offset += addend;
	return value;
}

static bool comparable(struct value a, struct value b)
{
	return a.offset != NOWHERE && b.offset != NOWHERE && a.base == b.base;
}

static int16_t place_of(const struct saved_register *saved, struct value cfa)
{
	if (saved->popped_from.offset == NOWHERE)
		return PLACE_UNCHANGED;
	return comparable(saved->popped_from, cfa)
		       ? frame_rule_place(saved->popped_from.offset - cfa.offset)
		       : PLACE_LOST;
}

/* The rule if the path were to return here. */
static struct frame_rule rule_at_exit(const struct path *path)
{
	struct value cfa = plus(path->sp, 8);
	if (cfa.offset < 8 || cfa.offset > MAX_FRAME_BYTES)
		return (struct frame_rule){ .kind = RULE_NONE };
	/*
	 * A path that passes a call which never returns runs into the next function. That shows as
	 * a misaligned stack pointer.
	 */
	if (comparable(cfa, path->sp_at_call) &&
	    (cfa.offset - path->sp_at_call.offset) % CALL_ALIGNMENT != 0)
		return (struct frame_rule){ .kind = RULE_NONE };
	return (struct frame_rule){
		.kind = RULE_INFERRED,
		.cfa_base = cfa.base,
		.cfa_offset = (int32_t)cfa.offset,
		.return_place = PUSHED_RETURN_PLACE,
		.fp_place = place_of(&path->saved_bp, cfa),
		.second_base_place = place_of(&path->saved_bx, cfa),
	};
}

static struct saved_register *saved_register(struct path *path, int reg)
{
	return reg == X86_BP ? &path->saved_bp : reg == X86_BX ? &path->saved_bx : NULL;
}

static void push(struct path *path, int reg)
{
	struct saved_register *saved = saved_register(path, reg);
	path->sp = plus(path->sp, -8);
	if (saved && saved->pushed_at.offset == NOWHERE)
		saved->pushed_at = path->sp;
}

static void pop(struct path *path, int reg)
{
	struct saved_register *saved = saved_register(path, reg);
	if (saved &&
	    !(comparable(saved->pushed_at, path->sp) && saved->pushed_at.offset == path->sp.offset))
		saved->popped_from = path->sp;
	if (reg == X86_BP)
		path->bp = unknown;
	path->sp = plus(path->sp, 8);
}

static void fork_path(struct search *search, const struct path *path, int32_t distance)
{
	uint64_t target = path->pc + (uint64_t)(int64_t)distance;
	for (size_t i = 0; i < search->n_paths; i++)
		if (search->paths[i].pc == target)
			return;
	if (search->n_paths == MAX_PATHS)
		return;
	search->paths[search->n_paths] = *path;
	search->paths[search->n_paths++].pc = target;
}

static struct frame_rule leave_by_jump(struct search *search, const struct path *path,
				       bool through_memory)
{
	if (search->shape == SHAPE_STUB)
		return rule_at_exit(path);
	/* A jump to a register before anything has been popped is a switch, not a tail call. */
	if (search->by_jump.kind == RULE_NONE && (through_memory || path->sp.offset > 0))
		search->by_jump = rule_at_exit(path);
	return (struct frame_rule){ .kind = RULE_NONE };
}

static struct frame_rule follow(struct search *search, struct path path)
{
	const struct frame_rule none = { .kind = RULE_NONE };

	for (; search->budget > 0; search->budget--) {
		struct instruction instruction;
		if (instruction_read(search->memory, path.pc, &instruction) < 0)
			return none;
		path.pc += instruction.size;

		switch (instruction.operation) {
		case OPERATION_OTHER:
			break;
		case OPERATION_PUSH:
			push(&path, instruction.reg);
			break;
		case OPERATION_POP:
			pop(&path, instruction.reg);
			break;
		case OPERATION_ADD_SP:
			path.sp = plus(path.sp, instruction.value);
			break;
		case OPERATION_SP_FROM_BP:
			path.sp = plus(path.bp, instruction.value);
			break;
		case OPERATION_BP_FROM_SP:
			path.bp = plus(path.sp, instruction.value);
			break;
		case OPERATION_CLOBBER_SP:
			path.sp = unknown;
			break;
		case OPERATION_LEAVE:
			path.sp = path.bp;
			pop(&path, X86_BP);
			break;
		case OPERATION_CALL:
			if (path.sp_at_call.offset == NOWHERE)
				path.sp_at_call = path.sp;
			path.straight = false;
			break;
		case OPERATION_BRANCH:
			path.straight = false;
			fork_path(search, &path, instruction.value);
			break;
		case OPERATION_JUMP:
			if (search->shape == SHAPE_STUB && instruction.size > SHORT_JUMP_BYTES)
				return rule_at_exit(&path);
			fork_path(search, &path, instruction.value);
			return none;
		case OPERATION_JUMP_TO_REGISTER:
		case OPERATION_JUMP_THROUGH_MEMORY:
			return leave_by_jump(search, &path,
					     instruction.operation ==
						     OPERATION_JUMP_THROUGH_MEMORY);
		case OPERATION_RETURN:
			return rule_at_exit(&path);
		case OPERATION_HALT:
			/* A thread's entry point halts after its only call. */
			return path.straight ? (struct frame_rule){ .kind = RULE_OUTERMOST } : none;
		case OPERATION_TRAP:
			return none;
		}
	}
	return none;
}

static bool is_in_signal_return(const struct target_memory *memory, uint64_t pc)
{
	static const uint8_t code[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, /* mov rax, rt_sigreturn */
					0x0f, 0x05 };		       /* syscall */
	uint8_t around[2 * sizeof(code)];
	return memory_read(memory, pc - sizeof(code), around, sizeof(around)) == 0 &&
	       memmem(around, sizeof(around), code, sizeof(code));
}

bool can_be_return_address(const struct target_memory *memory, uint64_t address)
{
	return instruction_call_precedes(memory, address) || is_in_signal_return(memory, address);
}

/* The result of a system call takes the place of its number. */
bool is_new_thread(const struct target_memory *memory, const struct registers *registers)
{
	return false;
}

uint64_t jump_destination(const struct target_memory *memory, uint64_t pc)
{
	struct instruction instruction;
	if (instruction_read(memory, pc, &instruction) < 0 ||
	    instruction.operation != OPERATION_JUMP)
		return 0;
	return pc + instruction.size + (uint64_t)(int64_t)instruction.value;
}

/* Searches backwards for the usual prolog, in a function where no path led to a return. */
static struct frame_rule rule_from_prolog(const struct target_memory *memory, uint64_t pc)
{
	static const uint8_t prolog[] = { 0x55, 0x48, 0x89, 0xe5 }; /* push rbp; mov rbp, rsp */
	uint8_t bytes[sizeof(prolog)];

	for (uint64_t start = pc - pc % FUNCTION_ALIGNMENT;
	     pc - start < MAX_FUNCTION_BYTES &&
	     memory_read(memory, start, bytes, sizeof(bytes)) == 0;
	     start -= FUNCTION_ALIGNMENT) {
		if (memcmp(bytes, prolog, sizeof(prolog)) != 0)
			continue;
		if (pc - start >= sizeof(prolog))
			return FRAME_POINTER_RULE;
		return (struct frame_rule){ .kind = RULE_INFERRED,
					    .cfa_base = REGISTER_SP,
					    .cfa_offset = pc == start ? 8 : 16,
					    .return_place = PUSHED_RETURN_PLACE };
	}
	return (struct frame_rule){ .kind = RULE_NONE };
}

struct frame_rule infer_rule(const struct target_memory *memory, struct code_address address,
			     enum code_shape shape)
{
	const struct value sp = { 0, REGISTER_SP };
	struct search search; /* not zeroed, as it is large and stubs are many */

	if (shape == SHAPE_FUNCTION && is_in_signal_return(memory, address.pc))
		return (struct frame_rule){ .kind = RULE_SIGNAL };
	search.memory = memory;
	search.shape = shape;
	search.budget = shape == SHAPE_STUB ? MAX_STUB_INSTRUCTIONS : INFERENCE_MAX_INSTRUCTIONS;
	search.by_jump = (struct frame_rule){ .kind = RULE_NONE };
	search.n_paths = 1;
	search.paths[0] = (struct path){
		.pc = address.pc,
		.sp = sp,
		.bp = { 0, REGISTER_FP },
		.sp_at_call = address.is_return ? sp : unknown,
		.saved_bp = { unknown, unknown },
		.saved_bx = { unknown, unknown },
		.straight = address.is_return,
	};
	for (size_t i = 0; i < search.n_paths; i++) {
		struct frame_rule rule = follow(&search, search.paths[i]);
		if (rule.kind != RULE_NONE)
			return rule;
	}
	if (search.by_jump.kind != RULE_NONE || shape != SHAPE_FUNCTION)
		return search.by_jump;
	return rule_from_prolog(memory, address.pc);
}
