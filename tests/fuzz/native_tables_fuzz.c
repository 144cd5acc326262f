/* What a subverted ELF reader could send to the daemon. */
#include "daemon/native/elf/answer.h"
#include "symbols/elf/line_table.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <fcntl.h>

static int read_stack(void *source, uint64_t address, void *out, size_t size)
{
	memset(out, (int)address, size);
	return address % 3 ? 0 : -EFAULT;
}

static void look_up(const struct tables *tables, uint32_t address)
{
	uint32_t start;
	register_set known = ALL_REGISTERS & ~address;
	struct registers registers = { .values = { [REGISTER_SP] = address } };
	const struct cfi_rule *rule = tables_find_rule(tables, address, &start);
	assert(start <= address);
	if (rule)
		cfi_step(rule, &(struct target_memory){ read_stack, NULL }, &registers, &known);
	assert(tables_find_work(tables, address) < N_RUNTIME_WORK);
	const struct function_symbol *symbol = tables_find_symbol(tables, address, start);
	if (symbol)
		assert(strlen(tables->names + symbol->name) < tables->header->names_size);
}

static void look_up_lines(const struct line_table *table)
{
	for (uint32_t i = 0; i < table->counts.n_rows; i++) {
		struct source_line lines[LINE_MAX_FRAMES];
		for (size_t n = line_table_find(table, table->rows[i].address, lines); n-- > 0;)
			assert(MAX(strlen(lines[n].file), strlen(lines[n].inlined_name)) <
			       table->counts.texts_size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct line_table lines;
	if (line_table_parse(&lines, data, size) == 0)
		look_up_lines(&lines);

	struct tables tables;
	if (tables_parse(&tables, data, size) < 0)
		return 0;
	for (uint32_t i = 0; i < tables.header->n_rows; i++)
		look_up(&tables, tables.row_addresses[i]);
	for (uint32_t i = 0; i < tables.header->n_symbols; i++)
		look_up(&tables, tables.symbols[i].address - i % 2);
	uint64_t base;
	code_segments_find_base(&tables.header->code, 0x7000, 0x1000, 0x1000, &base);
	return 0;
}

static void add_seed(enum elf_question question)
{
	_cleanup_(buffer_deinit) struct buffer file = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	_cleanup_close_ int fd = open(fuzz_fixture("lines.so"), O_RDONLY);
	buffer_read_fd(&file, fd, TABLES_MAX_BYTES);
	int r = elf_answer(&(struct elf_request){ .file_size = file.size, .question = question },
			   file.bytes, &answer);
	assert(r == 0);
	fuzz_seed(answer.bytes, answer.size);
}

void fuzz_add_seeds(void)
{
	add_seed(ELF_ASK_TABLES);
	add_seed(ELF_ASK_LINES);
}
