/* Turns Windows x64 UNWIND_INFO into rules, by undoing the prolog that it describes. */
#include "base/cleanup.h"
#include "base/cursor.h"
#include "daemon/arch/arch.h"
#include "daemon/arch/x86_64/instruction.h"

#define UNWIND_INFO_VERSION 1
#define FLAG_CHAINED 4
#define MAX_CHAIN 4
#define MAX_EPILOG_BYTES 128 /* popped */

enum unwind_code {
	PUSH_REGISTER = 0,
	ALLOCATE_LARGE = 1,
	ALLOCATE_SMALL = 2,
	SET_FRAME_REGISTER = 3,
	SAVE_REGISTER = 4,
	SAVE_REGISTER_FAR = 5,
	SAVE_VECTOR = 8,
	SAVE_VECTOR_FAR = 9,
	SET_FRAME_REGISTER_FAR = 11, /* the runtime's own addition */
};

struct unwind_info_header {
	uint8_t version_and_flags;
	uint8_t prolog_size;
	uint8_t n_codes;
	uint8_t frame_register_and_offset;
};

/* The stack pointer while a prolog is undone, and where bp was found, both from `base`. */
struct undoing {
	uint8_t base;
	int64_t sp;
	bool found_bp;
	int64_t bp_at;
};

int runtime_function_read(const struct target_memory *memory, uint64_t base, uint64_t address,
			  struct runtime_function *function)
{
	_Static_assert(sizeof(*function) == RUNTIME_FUNCTION_BYTES, "the entry has the same form");
	return memory_read(memory, address, function, sizeof(*function));
}

static void find_bp(struct undoing *state, unsigned reg, int64_t offset)
{
	if (reg != X86_BP)
		return;
	state->found_bp = true;
	state->bp_at = state->sp + offset;
}

/* Takes one code from `codes`, and undoes it unless the prolog has yet to get that far. */
static int undo_code(struct cursor *codes, const struct unwind_info_header *header,
		     uint64_t progress, struct undoing *state)
{
	bool done = cursor_u8(codes) <= progress;
	uint8_t packed = cursor_u8(codes), info = packed >> 4;
	struct undoing next = *state;

	switch (packed & 15) {
	case PUSH_REGISTER:
		find_bp(&next, info, 0);
		next.sp += 8;
		break;
	case ALLOCATE_LARGE:
		next.sp += info ? cursor_u32(codes) : cursor_u16(codes) * 8u;
		break;
	case ALLOCATE_SMALL:
		next.sp += 8 + info * 8;
		break;
	case SET_FRAME_REGISTER:
	case SET_FRAME_REGISTER_FAR:
		if ((header->frame_register_and_offset & 15) != X86_BP)
			return -EBADMSG;
		next.base = REGISTER_FP;
		next.sp = -16 * (int64_t)((packed & 15) == SET_FRAME_REGISTER
						  ? (uint32_t)header->frame_register_and_offset >> 4
						  : cursor_u32(codes));
		next.found_bp = false;
		break;
	case SAVE_REGISTER:
		find_bp(&next, info, cursor_u16(codes) * 8);
		break;
	case SAVE_REGISTER_FAR:
		find_bp(&next, info, cursor_u32(codes));
		break;
	case SAVE_VECTOR:
		cursor_u16(codes);
		break;
	case SAVE_VECTOR_FAR:
		cursor_u32(codes);
		break;
	default:
		return -EBADMSG;
	}
	if (done)
		*state = next;
	return codes->failed ? -EBADMSG : 0;
}

static int undo_prolog(const struct target_memory *memory, uint64_t base,
		       struct runtime_function function, uint64_t progress, struct undoing *state)
{
	for (unsigned depth = 0; depth < MAX_CHAIN; depth++) {
		uint64_t address = base + function.unwind_data;
		struct unwind_info_header header;
		uint16_t code_words[UINT8_MAX];

		int r = memory_read(memory, address, &header, sizeof(header));
		if (r < 0)
			return r;
		if ((header.version_and_flags & 7) != UNWIND_INFO_VERSION)
			return -EBADMSG;
		address += sizeof(header);
		struct cursor codes = cursor_over(code_words, header.n_codes * sizeof(*code_words));
		r = memory_read(memory, address, code_words, codes.left);
		while (r == 0 && codes.left > 0)
			r = undo_code(&codes, &header, progress, state);
		if (r < 0 || !(header.version_and_flags >> 3 & FLAG_CHAINED))
			return r;

		/* A cold part: the whole prolog of the hot part has run. */
		r = memory_read(memory, address + roundup(header.n_codes, 2) * sizeof(*code_words),
				&function, sizeof(function));
		if (r < 0)
			return r;
		progress = UINT8_MAX;
	}
	return -EBADMSG;
}

static int finish_rule(const struct undoing *state, struct frame_rule *rule)
{
	int64_t cfa = state->sp + 8;
	if (cfa != (int32_t)cfa)
		return -EBADMSG;
	*rule = (struct frame_rule){
		.kind = RULE_EXACT,
		.cfa_base = state->base,
		.cfa_offset = (int32_t)cfa,
		.return_place = PUSHED_RETURN_PLACE,
		.fp_place =
			state->found_bp ? frame_rule_place(state->bp_at - cfa) : PLACE_UNCHANGED,
		.second_base_place = PLACE_LOST,
	};
	return 0;
}

/* The body's rule holds until an epilog's first pop. Only pops and a return or jump follow that. */
bool epilog_rule(const struct target_memory *memory, uint64_t pc, uint64_t begin, uint64_t end,
		 struct frame_rule *rule)
{
	struct undoing state = { .base = REGISTER_SP };
	struct instruction instruction;

	for (;; state.sp += 8) {
		if (state.sp > MAX_EPILOG_BYTES || instruction_read(memory, pc, &instruction) < 0)
			return false;
		pc += instruction.size;
		if (instruction.operation != OPERATION_POP)
			break;
		find_bp(&state, (unsigned)instruction.reg, 0);
	}

	uint64_t target = pc + (uint64_t)(int64_t)instruction.value;
	bool popped = state.sp > 0, leaves;
	switch (instruction.operation) {
	case OPERATION_RETURN:
	case OPERATION_JUMP_THROUGH_MEMORY:
		leaves = true;
		break;
	case OPERATION_JUMP_TO_REGISTER:
		leaves = popped || instruction.wide;
		break;
	case OPERATION_JUMP:
		leaves = popped || target <= begin || target >= end;
		break;
	default:
		leaves = false;
	}
	return leaves && finish_rule(&state, rule) == 0;
}

int unwind_info_rule(const struct target_memory *memory, uint64_t base,
		     const struct runtime_function *function, struct code_address address,
		     struct frame_rule *rule)
{
	struct undoing state = { .base = REGISTER_SP };
	uint64_t begin = base + function->begin;

	if (!address.is_return &&
	    epilog_rule(memory, address.pc, begin, base + function->end, rule))
		return 0;
	return undo_prolog(memory, base, *function, address.pc - begin, &state)
		       ?: finish_rule(&state, rule);
}

int unwind_info_body_rule(const struct target_memory *memory, uint64_t base,
			  const struct runtime_function *function, struct frame_rule *rule,
			  uint8_t *prolog_size)
{
	struct undoing state = { .base = REGISTER_SP };
	struct unwind_info_header header;

	int r = memory_read(memory, base + function->unwind_data, &header, sizeof(header));
	if (r < 0)
		return r;
	*prolog_size = header.prolog_size;
	return undo_prolog(memory, base, *function, UINT8_MAX, &state) ?: finish_rule(&state, rule);
}
