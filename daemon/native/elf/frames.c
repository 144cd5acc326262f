#include "daemon/native/elf/frames.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "base/map.h"
#include "daemon/native/elf/frame_program.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct reader {
	struct frame_arrays *arrays;
	const struct elf_file *file;
	bool uses_only_libdw;
	Dwarf_CFI *cfi;
	struct map rule_numbers; /* by hash */
	uint16_t last_rule;
};

/* What is left of a DWARF expression. */
struct expression {
	const Dwarf_Op *ops;
	size_t count;
};

static const Dwarf_Op *take_between(struct expression *expression, uint8_t first, uint8_t last)
{
	if (expression->count == 0 || expression->ops->atom < first || expression->ops->atom > last)
		return NULL;
	expression->count--;
	return expression->ops++;
}

static const Dwarf_Op *take(struct expression *expression, uint8_t atom)
{
	return take_between(expression, atom, atom);
}

static bool take_register(struct expression *expression, uint8_t *base, int64_t *offset)
{
	const Dwarf_Op *op =
		take_between(expression, DW_OP_breg0, DW_OP_breg0 + MIN(N_REGISTERS - 1, 31));
	if (op) {
		*base = op->atom - DW_OP_breg0;
		*offset = (int64_t)op->number;
		return true;
	}
	op = take(expression, DW_OP_bregx);
	if (!op || op->number >= N_REGISTERS)
		return false;
	*base = (uint8_t)op->number;
	*offset = (int64_t)op->number2;
	return true;
}

static int64_t take_addend(struct expression *expression)
{
	const Dwarf_Op *op = take(expression, DW_OP_plus_uconst);
	return op ? (int64_t)op->number : 0;
}

/* Linkers describe every entry of a PLT at once: ((pc & 15) >= N) << 3. */
static bool take_plt_term(struct expression *expression, struct cfi_rule *rule)
{
	if (!take(expression, DW_OP_lit15) || !take(expression, DW_OP_and))
		return false;
	const Dwarf_Op *threshold = take_between(expression, DW_OP_lit0, DW_OP_lit15);
	if (!threshold)
		return false;
	rule->kind = CFA_PLT;
	rule->addend = threshold->atom - DW_OP_lit0;
	return take(expression, DW_OP_ge) && take(expression, DW_OP_lit3) &&
	       take(expression, DW_OP_shl) && take(expression, DW_OP_plus);
}

/* Knows the forms that compilers, linkers, glibc and OpenSSL's assembly use. */
static bool reduce_cfa(struct expression expression, struct cfi_rule *rule)
{
	int64_t offset, second_offset;
	if (!take_register(&expression, &rule->base, &offset) || offset != (int32_t)offset)
		return false;
	rule->offset = (int32_t)offset;
	if (expression.count == 0)
		return true;

	rule->kind = CFA_DEREF;
	if (take_register(&expression, &rule->index, &second_offset)) {
		if (second_offset != 0)
			return false;
		if (rule->index == REGISTER_PC)
			return take_plt_term(&expression, rule) && expression.count == 0;
		if (!take(&expression, DW_OP_lit8) || !take(&expression, DW_OP_mul) ||
		    !take(&expression, DW_OP_plus))
			return false;
		rule->kind = CFA_INDEXED;
	}
	if (!take(&expression, DW_OP_deref))
		return false;
	int64_t addend = take_addend(&expression);
	rule->addend = (int32_t)addend;
	return addend == rule->addend && expression.count == 0;
}

static struct cfi_saved reduce_saved(struct expression expression)
{
	struct cfi_saved saved = { 0 };
	int64_t offset = 0;
	bool from_cfa = take(&expression, DW_OP_call_frame_cfa);
	const Dwarf_Op *holder = take(&expression, DW_OP_regx);
	if (holder && holder->number < N_REGISTERS) {
		saved.kind = SAVED_IN_REGISTER;
		saved.base = (uint8_t)holder->number;
	} else if (take_register(&expression, &saved.base, &offset)) {
		saved.kind = SAVED_AT_REGISTER;
	} else if (from_cfa) {
		saved.kind = SAVED_AT_CFA;
		offset = take_addend(&expression);
	}
	saved.offset = (int16_t)offset;
	return expression.count == 0 && offset == saved.offset ? saved : (struct cfi_saved){ 0 };
}

static bool reduce_frame(Dwarf_Frame *frame, struct cfi_rule *rule)
{
	Dwarf_Op scratch[3], *ops;
	size_t count;
	for (int i = 0; i < N_REGISTERS; i++) {
		if (dwarf_frame_register(frame, i, scratch, &ops, &count) < 0)
			continue;
		/* libdw's defaults leave out a callee-saved register, so the ABI's rule is used. */
		if (count > 0)
			rule->saved[i] = reduce_saved((struct expression){ ops, count });
		else if (i == REGISTER_RETURN_ADDRESS && ops)
			rule->kind = CFA_OUTERMOST;
		else if (cfi_is_kept_by_default(i))
			rule->saved[i].kind = SAVED_UNCHANGED;
	}
	if (rule->kind == CFA_OUTERMOST)
		return true;
	return rule->saved[REGISTER_RETURN_ADDRESS].kind != SAVED_NOWHERE &&
	       dwarf_frame_cfa(frame, &ops, &count) == 0 &&
	       reduce_cfa((struct expression){ ops, count }, rule);
}

/* Unlike in hash_bytes(), no word waits for the one before it. That halves the time for a file. */
static uint64_t hash_rule(const struct cfi_rule *rule)
{
	uint64_t words[(sizeof(*rule) + 7) / 8] = { 0 }, hash = 0;
	memcpy(words, rule, sizeof(*rule));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash += hash_mix(hash_mix(0, words[i]), i);
	return hash;
}

/* 0 if there is no room for it. */
static uint16_t number_rule(struct reader *reader, const struct cfi_rule *rule)
{
	uint64_t hash = hash_rule(rule);
	uint64_t number = map_get(&reader->rule_numbers, hash);
	if (number)
		return (uint16_t)number;
	number = reader->rule_numbers.count + 1;
	if (number > TABLES_MAX_RULES)
		return 0;
	if (map_put(&reader->rule_numbers, hash, number) < 0)
		reader->arrays->rules.failed = true;
	buffer_append(&reader->arrays->rules, rule, sizeof(*rule));
	return (uint16_t)number;
}

static void add_row(struct reader *reader, uint64_t address, uint16_t row)
{
	if (row == reader->last_rule)
		return;
	reader->last_rule = row & TABLES_MAX_RULES;
	buffer_u32(&reader->arrays->row_addresses, (uint32_t)(address - reader->file->base));
	buffer_u16(&reader->arrays->rows, row);
}

/* Gives the number of the rule at `address`, and where its row ends. False past the function. */
static bool read_row(struct reader *reader, struct frame_program *program, uint64_t address,
		     uint16_t *number, uint64_t *end)
{
	struct cfi_rule rule;
	enum frame_program_result result = reader->uses_only_libdw
						   ? FRAME_PROGRAM_NOT_PLAIN
						   : frame_program_next(program, &rule, end);
	if (result == FRAME_PROGRAM_ROW)
		*number = number_rule(reader, &rule);
	if (result != FRAME_PROGRAM_NOT_PLAIN)
		return result == FRAME_PROGRAM_ROW;

	_cleanup_free_ Dwarf_Frame *frame = NULL;
	bool signal_frame;
	if (dwarf_cfi_addrframe(reader->cfi, address, &frame) != 0 ||
	    dwarf_frame_info(frame, NULL, end, &signal_frame) != REGISTER_RETURN_ADDRESS ||
	    *end <= address)
		return false;
	rule = (struct cfi_rule){ .signal_frame = signal_frame };
	*number = reduce_frame(frame, &rule) ? number_rule(reader, &rule) : 0;
	return true;
}

static void read_function(struct reader *reader, uint64_t entry, uint64_t start,
			  uint64_t next_function)
{
	struct frame_program program;
	uint64_t address = start, end;
	uint16_t number;
	frame_program_start(&program, reader->file, entry, start);
	while (address < next_function &&
	       reader->arrays->rows.size < FRAMES_MAX_ROWS * sizeof(uint16_t) &&
	       read_row(reader, &program, address, &number, &end)) {
		add_row(reader, address, number | (address == start ? ROW_STARTS_FUNCTION : 0));
		address = end;
	}
	if (address < next_function && (address > start || reader->last_rule))
		add_row(reader, address, ROW_STARTS_FUNCTION);
}

/* libdw cannot list functions, but .eh_frame_hdr does, and every linker encodes it alike. */
static void read_functions(struct reader *reader, struct cursor index, uint64_t index_address)
{
	static const uint8_t encoding[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					    DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const uint8_t *found = cursor_take(&index, sizeof(encoding) + sizeof(uint32_t));
	uint32_t count = cursor_u32(&index);
	if (!found || memcmp(found, encoding, sizeof(encoding)) != 0 || count > index.left / 8)
		return;

	uint64_t reached = reader->file->base, limit = reader->file->base + UINT32_MAX;
	uint64_t start = index_address + (uint64_t)(int32_t)cursor_u32(&index);
	for (uint32_t i = 1; i <= count; i++) {
		uint64_t entry = index_address + (uint64_t)(int32_t)cursor_u32(&index);
		uint64_t next =
			i < count ? index_address + (uint64_t)(int32_t)cursor_u32(&index) : limit;
		if (start < reached || next > limit)
			return;
		read_function(reader, entry, start, next);
		reached = start;
		start = next;
	}
}

static void read_arrays(struct frame_arrays *arrays, const struct elf_file *file,
			bool uses_only_libdw)
{
	const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
	if (!segment)
		return;
	Elf_Data *index = elf_file_data_at(file, segment->p_vaddr, segment->p_filesz, ELF_T_BYTE);
	struct reader reader = { arrays, file, uses_only_libdw,
				 .cfi = dwarf_getcfi_elf(file->elf) };
	if (index && reader.cfi)
		read_functions(&reader, cursor_over(index->d_buf, index->d_size), segment->p_vaddr);
	map_deinit(&reader.rule_numbers);
	dwarf_cfi_end(reader.cfi);
}

void frame_arrays_read(struct frame_arrays *arrays, const struct elf_file *file)
{
	read_arrays(arrays, file, false);
}

void frame_arrays_read_by_libdw(struct frame_arrays *arrays, const struct elf_file *file)
{
	read_arrays(arrays, file, true);
}

void frame_arrays_deinit(struct frame_arrays *arrays)
{
	buffer_deinit(&arrays->rules);
	buffer_deinit(&arrays->row_addresses);
	buffer_deinit(&arrays->rows);
}
