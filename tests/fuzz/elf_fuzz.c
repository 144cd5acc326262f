/* An ELF file, as the reader reads it from disk and as the daemon copies it from memory. */
#include "daemon/native/elf/answer.h"
#include "daemon/native/mapped.h"
#include "symbols/elf/line_table.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

#define LOAD_ADDRESS 0x10000

/* Large allocations fail, as they do under the reader's limit: a file can make libdw ask for any.
 */
const char *__asan_default_options(void); /* NOLINT(bugprone-reserved-identifier) */
const char *__asan_default_options(void)  /* NOLINT(bugprone-reserved-identifier) */
{
	return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

static int read_loaded(void *source, uint64_t address, void *out, size_t size)
{
	const struct buffer *file = source;
	uint64_t offset = address - LOAD_ADDRESS;
	if (offset > file->size || size > file->size - offset)
		return -EFAULT;
	memcpy(out, file->bytes + offset, size);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;
	_cleanup_(buffer_deinit) struct buffer file = { malloc(size), size };
	memcpy(file.bytes, data, size);
	int fd =
		mapped_code_copy(&(struct target_memory){ read_loaded, &file }, LOAD_ADDRESS, size);
	closep(&fd);

	for (uint32_t question = ELF_ASK_TABLES; question <= ELF_ASK_LINES; question++) {
		_cleanup_(buffer_deinit) struct buffer answer = { 0 };
		struct elf_request request = {
			size, question, 2, { "fixture_marker", "section:.text" }
		};
		struct tables tables;
		struct line_table lines;
		if (elf_answer(&request, file.bytes, &answer) < 0 || question == ELF_ASK_EXPORTS)
			continue;
		if (question == ELF_ASK_LINES)
			assert(line_table_parse(&lines, answer.bytes, answer.size) == 0);
		else
			assert(tables_parse(&tables, answer.bytes, answer.size) == 0);
	}
	return 0;
}

void fuzz_add_seeds(void)
{
	fuzz_seed_file(fuzz_fixture("full.so"));
	fuzz_seed_file(fuzz_fixture("old-style.so"));
	fuzz_seed_file(fuzz_fixture("linked.so"));
	fuzz_seed_file(fuzz_fixture("lines.so"));
	fuzz_seed_file(fuzz_fixture("coreclr-like.so"));
	fuzz_seed_file(fuzz_fixture("aot-like.so"));
}
