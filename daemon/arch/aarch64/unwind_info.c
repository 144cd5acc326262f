/*
 * Turns Windows arm64 unwind data into rules. Each unwind code stands for one instruction. A
 * prolog's codes are listed last instruction first, and an epilog's in the order in which they run.
 * So the rule for any address comes from skipping some codes, and undoing the rest up to an end
 * code.
 */
#include "base/cursor.h"
#include "daemon/arch/aarch64/instruction.h"
#include "daemon/arch/arch.h"

#include <errno.h>

#define MAX_CODE_WORDS 255
#define NOT_SAVED INT64_MIN
#define FIRST_SAVED_REGISTER REGISTER_X19

enum unwind_code {
	ALLOCATE_SMALL = 0x00,
	PUSH_FIRST_PAIR = 0x20,
	SAVE_FRAME_RECORD = 0x40,
	PUSH_FRAME_RECORD = 0x80,
	ALLOCATE_MEDIUM = 0xc0,
	SAVE_PAIR = 0xc8,
	PUSH_PAIR = 0xcc,
	SAVE_REGISTER = 0xd0,
	PUSH_REGISTER = 0xd4,
	SAVE_WITH_LINK = 0xd6,
	SAVE_FLOAT_PAIR = 0xd8,
	PUSH_FLOAT_PAIR = 0xda,
	SAVE_FLOAT = 0xdc,
	PUSH_FLOAT = 0xde,
	ALLOCATE_VECTORS = 0xdf, /* by a size that only the CPU knows */
	ALLOCATE_LARGE = 0xe0,
	SET_FRAME_POINTER = 0xe1,
	ADD_FRAME_POINTER = 0xe2,
	NO_OPERATION = 0xe3,
	END = 0xe4,
	END_OF_OWN_PROLOG = 0xe5, /* the prolog of the method's first fragment follows */
	SAVE_NEXT_PAIR = 0xe6,
	SIGN_LINK = 0xfc,
};

struct unwind_info {
	uint32_t n_instructions;
	/* If the only epilog ends the function, `n_epilogs` is the index of its first code. */
	bool has_final_epilog;
	uint32_t n_epilogs;
	uint64_t epilogs; /* the address of a word for each */
	size_t n_code_bytes;
	uint8_t codes[MAX_CODE_WORDS * sizeof(uint32_t)];
};

/* The stack pointer while codes are undone, and where two registers were found, all from `base`. */
struct undoing {
	uint8_t base;
	int64_t sp, fp_at, link_at;
	unsigned n_next_pairs; /* that were saved after the pair of the next code */
};

static uint32_t instruction_count(uint32_t header)
{
	return bit_field(header, 0, 18);
}

/* The runtime's compilers never pack unwind data into the entry, but its length is as easily read.
 */
int runtime_function_read(const struct target_memory *memory, uint64_t base, uint64_t address,
			  struct runtime_function *function)
{
	uint32_t entry[2], header = 0;
	int r = memory_read(memory, address, entry, sizeof(entry));
	if (r < 0)
		return r;
	if (entry[1] % 4 == 0)
		r = memory_read_u32(memory, base + entry[1], &header);
	else
		header = bit_field(entry[1], 2, 11);
	*function = (struct runtime_function){
		entry[0], entry[0] + instruction_count(header) * INSTRUCTION_BYTES, entry[1]
	};
	return r;
}

static int read_info(const struct target_memory *memory, uint64_t address, struct unwind_info *info)
{
	uint32_t header;
	int r = address % 4 ? -EBADMSG : memory_read_u32(memory, address, &header);
	if (r < 0)
		return r;
	if (bit_field(header, 18, 2) != 0) /* the version */
		return -EBADMSG;
	info->n_instructions = instruction_count(header);
	info->has_final_epilog = bit_field(header, 21, 1);
	info->n_epilogs = bit_field(header, 22, 5);
	size_t n_words = bit_field(header, 27, 5);
	if (info->n_epilogs == 0 && n_words == 0) {
		address += sizeof(header);
		r = memory_read_u32(memory, address, &header);
		info->n_epilogs = bit_field(header, 0, 16);
		n_words = bit_field(header, 16, 8);
	}
	info->epilogs = address + sizeof(header);
	info->n_code_bytes = n_words * sizeof(uint32_t);
	address = info->epilogs + (info->has_final_epilog ? 0 : info->n_epilogs * sizeof(uint32_t));
	return r ?: memory_read(memory, address, info->codes, info->n_code_bytes);
}

static struct cursor codes_from(const struct unwind_info *info, size_t index)
{
	struct cursor codes = cursor_over(info->codes, info->n_code_bytes);
	cursor_take(&codes, index);
	return codes;
}

/* Returns a code's first byte, and in `whole` all of its bytes, the first one highest. */
static uint8_t take_code(struct cursor *codes, uint32_t *whole)
{
	uint8_t first = cursor_u8(codes);
	unsigned n_more = first == ALLOCATE_LARGE
				  ? 3
				  : first == ADD_FRAME_POINTER ||
					    (first >= ALLOCATE_MEDIUM && first < ALLOCATE_LARGE);
	for (*whole = first; n_more > 0; n_more--)
		*whole = *whole << 8 | cursor_u8(codes);
	return codes->failed ? END : first;
}

static uint32_t count_codes(struct cursor codes)
{
	uint32_t count = 0, whole;
	for (uint8_t code; (code = take_code(&codes, &whole)) != END && code != END_OF_OWN_PROLOG;)
		count++;
	return count;
}

static void find_register(struct undoing *state, unsigned number, int64_t offset)
{
	if (number == REGISTER_FP)
		state->fp_at = state->sp + offset;
	if (number == REGISTER_LR)
		state->link_at = state->sp + offset;
}

static void find_pair(struct undoing *state, unsigned first, unsigned second, int64_t offset)
{
	for (unsigned i = 0; i <= state->n_next_pairs; i++, offset += 16) {
		find_register(state, first + 2 * i, offset);
		find_register(state, second + 2 * i, offset + 8);
	}
}

static bool undo_frame_pointer(struct undoing *state, int64_t offset)
{
	if (state->fp_at != NOT_SAVED || state->link_at != NOT_SAVED)
		return false;
	state->base = REGISTER_FP;
	state->sp = -offset;
	return true;
}

static bool undo_code(struct undoing *state, uint8_t code, uint32_t whole)
{
	int64_t offset = 8 * (int64_t)bit_field(whole, 0, 6), short_offset = offset % 256;
	unsigned number = FIRST_SAVED_REGISTER + bit_field(whole, 6, 4);

	switch (code) {
	case ALLOCATE_SMALL ... PUSH_FIRST_PAIR - 1:
		state->sp += 2 * short_offset;
		return true;
	case PUSH_FIRST_PAIR ... SAVE_FRAME_RECORD - 1:
		find_pair(state, FIRST_SAVED_REGISTER, FIRST_SAVED_REGISTER + 1, 0);
		state->sp += short_offset;
		return true;
	case SAVE_FRAME_RECORD ... PUSH_FRAME_RECORD - 1:
		find_pair(state, REGISTER_FP, REGISTER_LR, offset);
		return true;
	case PUSH_FRAME_RECORD ... ALLOCATE_MEDIUM - 1:
		find_pair(state, REGISTER_FP, REGISTER_LR, 0);
		state->sp += offset + 8;
		return true;
	case ALLOCATE_MEDIUM ... SAVE_PAIR - 1:
		state->sp += 16 * (int64_t)bit_field(whole, 0, 11);
		return true;
	case SAVE_PAIR ... PUSH_PAIR - 1:
		find_pair(state, number, number + 1, offset);
		return true;
	case PUSH_PAIR ... SAVE_REGISTER - 1:
		find_pair(state, number, number + 1, 0);
		state->sp += offset + 8;
		return true;
	case SAVE_REGISTER ... PUSH_REGISTER - 1:
		find_register(state, number, offset);
		return true;
	case PUSH_REGISTER ... SAVE_WITH_LINK - 1:
		find_register(state, FIRST_SAVED_REGISTER + bit_field(whole, 5, 4), 0);
		state->sp += short_offset + 8;
		return true;
	case SAVE_WITH_LINK ... SAVE_FLOAT_PAIR - 1:
		find_pair(state, FIRST_SAVED_REGISTER + 2 * bit_field(whole, 6, 3), REGISTER_LR,
			  offset);
		return true;
	case PUSH_FLOAT_PAIR ... SAVE_FLOAT - 1:
		state->sp += offset + 8;
		return true;
	case PUSH_FLOAT:
		state->sp += short_offset + 8;
		return true;
	case ALLOCATE_LARGE:
		state->sp += 16 * (int64_t)bit_field(whole, 0, 24);
		return true;
	case SET_FRAME_POINTER:
		return undo_frame_pointer(state, 0);
	case ADD_FRAME_POINTER:
		return undo_frame_pointer(state, 8 * (int64_t)bit_field(whole, 0, 8));
	case SAVE_FLOAT_PAIR ... PUSH_FLOAT_PAIR - 1:
	case SAVE_FLOAT ... PUSH_FLOAT - 1:
	case SAVE_NEXT_PAIR:
	case NO_OPERATION:
	case END_OF_OWN_PROLOG:
	case SIGN_LINK:
		return true;
	default:
		return false;
	}
}

static int16_t place_of(int64_t saved_at, int64_t cfa)
{
	return saved_at == NOT_SAVED ? PLACE_UNCHANGED : frame_rule_place_from_base(saved_at, cfa);
}

static int undo_codes(struct cursor codes, uint32_t n_skipped, struct frame_rule *rule)
{
	struct undoing state = { REGISTER_SP, 0, NOT_SAVED, NOT_SAVED, 0 };
	uint32_t whole;

	for (; n_skipped > 0; n_skipped--)
		take_code(&codes, &whole);
	for (uint8_t code; (code = take_code(&codes, &whole)) != END;) {
		if (!undo_code(&state, code, whole))
			return -EBADMSG;
		state.n_next_pairs = code == SAVE_NEXT_PAIR ? state.n_next_pairs + 1 : 0;
	}
	if (codes.failed || state.sp != (int32_t)state.sp ||
	    place_of(state.link_at, state.sp) == PLACE_LOST)
		return -EBADMSG;
	*rule = (struct frame_rule){
		.kind = RULE_EXACT,
		.cfa_base = state.base,
		.cfa_offset = (int32_t)state.sp,
		.return_place = place_of(state.link_at, state.sp),
		.fp_place = place_of(state.fp_at, state.sp),
		.second_base_place = PLACE_LOST,
	};
	return 0;
}

/* Finds the last epilog that starts at or before an instruction. -ENOENT if there is none. */
static int find_epilog(const struct target_memory *memory, const struct unwind_info *info,
		       uint32_t instruction, uint32_t *start, struct cursor *codes)
{
	if (info->has_final_epilog) {
		*codes = codes_from(info, info->n_epilogs);
		*start = info->n_instructions - count_codes(*codes) -
			 1; /* the end code is its ret */
		return *start <= instruction ? 0 : -ENOENT;
	}
	int found = -ENOENT;
	for (uint32_t low = 0, high = info->n_epilogs; low < high;) {
		uint32_t middle = (low + high) / 2, scope;
		int r = memory_read_u32(memory, info->epilogs + middle * sizeof(scope), &scope);
		if (r < 0)
			return r;
		if (instruction_count(scope) > instruction) {
			high = middle;
			continue;
		}
		low = middle + 1;
		*start = instruction_count(scope);
		*codes = codes_from(info, bit_field(scope, 22, 10));
		found = 0;
	}
	return found;
}

int unwind_info_rule(const struct target_memory *memory, uint64_t base,
		     const struct runtime_function *function, struct code_address address,
		     struct frame_rule *rule)
{
	struct unwind_info info;
	int r = read_info(memory, base + function->unwind_data, &info);
	if (r < 0)
		return r;
	uint32_t n_run = (uint32_t)(address.pc - base - function->begin) / INSTRUCTION_BYTES;
	struct cursor prolog = codes_from(&info, 0), epilog;
	uint32_t n_prolog = count_codes(prolog), start;
	if (n_run < n_prolog)
		return undo_codes(prolog, n_prolog - n_run, rule);

	r = address.is_return ? -ENOENT : find_epilog(memory, &info, n_run, &start, &epilog);
	if (r == 0 && n_run - start <= count_codes(epilog))
		return undo_codes(epilog, n_run - start, rule);
	return r == 0 || r == -ENOENT ? undo_codes(prolog, 0, rule) : r;
}

int unwind_info_body_rule(const struct target_memory *memory, uint64_t base,
			  const struct runtime_function *function, struct frame_rule *rule,
			  uint8_t *prolog_size)
{
	struct unwind_info info;
	int r = read_info(memory, base + function->unwind_data, &info);
	if (r < 0)
		return r;
	uint32_t size = count_codes(codes_from(&info, 0)) * INSTRUCTION_BYTES;
	*prolog_size = (uint8_t)size;
	return size > UINT8_MAX ? -E2BIG : undo_codes(codes_from(&info, 0), 0, rule);
}
