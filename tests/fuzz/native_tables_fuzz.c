/* What a subverted ELF reader could send to the daemon. */
#include "daemon/native/elf/answer.h"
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
	const struct function_symbol *symbol = tables_find_symbol(tables, address, start);
	if (symbol)
		assert(strlen(tables->names + symbol->name) < tables->header->names_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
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

void fuzz_add_seeds(void)
{
	_cleanup_(buffer_deinit) struct buffer file = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	_cleanup_close_ int fd = open(fuzz_fixture("full.so"), O_RDONLY);
	buffer_read_fd(&file, fd, TABLES_MAX_BYTES);
	int r = elf_answer(&(struct elf_request){ .file_size = file.size }, file.bytes, &answer);
	assert(r == 0);
	fuzz_seed(answer.bytes, answer.size);
}
