#include "daemon/native/elf/frame_program.h"

#include <dwarf.h>

/* Three instructions keep their first operand in the low bits of their own byte. */
#define OPERAND_MASK 0x3f
#define NO_BASE UINT8_MAX

/* Signed LEB128, of which a plain program needs only one byte. */
static int64_t read_small_number(struct cursor *code)
{
	uint8_t byte = cursor_u8(code);
	if (byte & 0x80)
		cursor_fail(code);
	return byte & 0x40 ? byte - 0x80 : byte;
}

static uint64_t read_at_most(struct cursor *code, uint64_t limit)
{
	uint64_t number = cursor_varint(code);
	if (number > limit)
		cursor_fail(code);
	return number;
}

/* A register that the walk does not follow, such as a vector register, has no place in a rule. */
static void set_saved(struct frame_program *program, uint64_t number, struct cfi_saved saved)
{
	if (number < N_REGISTERS)
		program->rule.saved[number] = saved;
}

static void save_at(struct frame_program *program, uint64_t number, int64_t n_units)
{
	int64_t offset = n_units * program->data_factor;
	if (offset != (int16_t)offset)
		cursor_fail(&program->code);
	set_saved(program, number,
		  (struct cfi_saved){ .kind = SAVED_AT_CFA, .offset = (int16_t)offset });
}

static void restore(struct frame_program *program, uint64_t number)
{
	if (number < N_REGISTERS)
		program->rule.saved[number] = program->initial.saved[number];
}

/* Runs one instruction, and returns by how many units it advances the address. */
static uint32_t execute(struct frame_program *program)
{
	struct cursor *code = &program->code;
	struct cfi_rule *rule = &program->rule;
	uint8_t byte = cursor_u8(code);
	uint64_t number;

	switch (byte & ~OPERAND_MASK ?: byte) {
	case DW_CFA_advance_loc:
		return byte & OPERAND_MASK;
	case DW_CFA_advance_loc1:
		return cursor_u8(code);
	case DW_CFA_advance_loc2:
		return cursor_u16(code);
	case DW_CFA_advance_loc4:
		return cursor_u32(code);
	case DW_CFA_def_cfa:
		rule->base = (uint8_t)read_at_most(code, N_REGISTERS - 1);
		rule->offset = (int32_t)read_at_most(code, INT32_MAX);
		break;
	case DW_CFA_def_cfa_register:
		if (rule->base == NO_BASE)
			cursor_fail(code);
		rule->base = (uint8_t)read_at_most(code, N_REGISTERS - 1);
		break;
	case DW_CFA_def_cfa_offset:
		if (rule->base == NO_BASE)
			cursor_fail(code);
		rule->offset = (int32_t)read_at_most(code, INT32_MAX);
		break;
	case DW_CFA_offset:
		save_at(program, byte & OPERAND_MASK, (int64_t)read_at_most(code, INT16_MAX));
		break;
	case DW_CFA_offset_extended:
		number = read_at_most(code, UINT8_MAX);
		save_at(program, number, (int64_t)read_at_most(code, INT16_MAX));
		break;
	case DW_CFA_restore:
		restore(program, byte & OPERAND_MASK);
		break;
	case DW_CFA_restore_extended:
		restore(program, read_at_most(code, UINT8_MAX));
		break;
	case DW_CFA_remember_state:
		if (program->n_remembered == FRAME_PROGRAM_MAX_REMEMBERED)
			cursor_fail(code);
		else
			program->remembered[program->n_remembered++] = *rule;
		break;
	case DW_CFA_restore_state:
		if (program->n_remembered == 0)
			cursor_fail(code);
		else
			*rule = program->remembered[--program->n_remembered];
		break;
	case DW_CFA_GNU_args_size:
		cursor_varint(code);
		break;
	case DW_CFA_nop:
		break;
	default:
		cursor_fail(code);
	}
	return 0;
}

/* The bytes of a CIE or an FDE that follow its length. */
static struct cursor read_entry(const struct elf_file *file, uint64_t address)
{
	struct cursor rest = elf_file_bytes_at(file, address);
	uint32_t size = cursor_u32(&rest);
	const uint8_t *bytes = cursor_take(&rest, size);
	return bytes ? cursor_over(bytes, size) : (struct cursor){ .failed = true };
}

/* Compilers add only a personality routine and its data, and then say how addresses are written. */
static bool read_augmentation(struct cursor *common)
{
	static const char *const plain[] = { "zR", "zPLR" };
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++) {
		size_t size = strlen(plain[i]) + 1;
		if (common->left >= size && !memcmp(common->at, plain[i], size))
			return cursor_take(common, size);
	}
	return false;
}

/* Runs the part that many functions have in common (the CIE), which gives the first rule. */
static bool run_common_part(struct frame_program *program, struct cursor common)
{
	if (cursor_u32(&common) != 0 || cursor_u8(&common) != 1 || !read_augmentation(&common))
		return false;
	program->code_factor = read_at_most(&common, UINT8_MAX);
	program->data_factor = read_small_number(&common);
	uint8_t return_column = cursor_u8(&common), size = (uint8_t)read_at_most(&common, INT8_MAX);
	const uint8_t *data = cursor_take(&common, size);
	if (!data || size == 0 || data[size - 1] != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
	    return_column != REGISTER_RETURN_ADDRESS)
		return false;

	program->rule = (struct cfi_rule){ .base = NO_BASE };
	for (int i = 0; i < N_REGISTERS; i++)
		if (cfi_is_kept_by_default(i))
			program->rule.saved[i].kind = SAVED_UNCHANGED;
	program->initial = program->rule;
	for (program->code = common; program->code.left > 0;)
		if (execute(program) != 0)
			return false;
	program->initial = program->rule;
	return !program->code.failed && program->rule.base != NO_BASE && program->n_remembered == 0;
}

void frame_program_start(struct frame_program *program, const struct elf_file *file, uint64_t entry,
			 uint64_t start)
{
	/* Each of the first two fields is a distance from itself. */
	struct cursor own = read_entry(file, entry);
	uint64_t common = entry + 4 - cursor_u32(&own);
	program->address = entry + 8 + (uint64_t)(int32_t)cursor_u32(&own);
	int32_t size = (int32_t)cursor_u32(&own);
	cursor_take(&own, cursor_varint(&own));
	program->end = start + (uint64_t)size;
	program->n_remembered = 0;
	if (program->address != start || size <= 0 ||
	    !run_common_part(program, read_entry(file, common)))
		cursor_fail(&own);
	program->code = own;
}

enum frame_program_result frame_program_next(struct frame_program *program, struct cfi_rule *rule,
					     uint64_t *end)
{
	uint64_t size = 0;
	if (!program->code.failed && program->address == program->end)
		return FRAME_PROGRAM_ENDED;
	while (size == 0 && program->code.left > 0)
		size = execute(program) * program->code_factor;
	if (size > program->end - program->address ||
	    program->rule.saved[REGISTER_RETURN_ADDRESS].kind == SAVED_NOWHERE)
		cursor_fail(&program->code);
	if (program->code.failed)
		return FRAME_PROGRAM_NOT_PLAIN;
	*rule = program->rule;
	*end = program->address = size ? program->address + size : program->end;
	return FRAME_PROGRAM_ROW;
}
