#include "symbols/elf/symbols.h"

#include "base/array.h"
#include "symbols/elf/file.h"

struct candidate {
	uint32_t address, size;
	uint32_t rank; /* among aliases, the lowest is shown */
	const char *name;
};

/* Prefers the name that callers write: "read" to "__read" and "__GI___libc_read". */
static uint32_t rank_alias(const GElf_Sym *symbol, const char *name)
{
	return (uint32_t)(symbol->st_size == 0) << 24 | MIN(strspn(name, "_"), 3) << 20 |
	       (uint32_t)(GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 16 |
	       strnlen(name, SYMBOL_NAME_MAX);
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	return strcmp(a->name, b->name);
}

static void collect_functions(struct buffer *candidates, const struct elf_file *file,
			      const struct elf_symbols *symbols)
{
	GElf_Sym symbol;
	const char *name;
	for (int i = 0; elf_symbols_get(symbols, i, &symbol, &name); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		uint64_t address = symbol.st_value - file->base;
		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || !name[0] ||
		    (address | symbol.st_size) > UINT32_MAX)
			continue;
		struct candidate candidate = { (uint32_t)address, (uint32_t)symbol.st_size,
					       rank_alias(&symbol, name), name };
		buffer_append(candidates, &candidate, sizeof(candidate));
	}
}

void symbol_arrays_read(struct symbol_arrays *arrays, const struct elf_file *file,
			const struct elf_symbols *symbols)
{
	_cleanup_(buffer_deinit) struct buffer list = { 0 };
	collect_functions(&list, file, symbols);
	arrays->symbols.failed |= list.failed;
	struct candidate *candidates = (struct candidate *)list.bytes;
	size_t count = list.size / sizeof(*candidates);
	if (count > 0)
		qsort(candidates, count, sizeof(*candidates), compare_candidates);

	uint64_t covered = 0;
	for (size_t i = 0; i < count; i++) {
		const struct candidate *candidate = &candidates[i];
		uint64_t end = (uint64_t)candidate->address + MAX(candidate->size, 1);
		/* An alias, or a label inside a function, which would hide the rest of it. */
		if ((i > 0 && candidate->address == candidate[-1].address) || end <= covered)
			continue;
		if (arrays->symbols.size + arrays->names.size > SYMBOLS_MAX_BYTES)
			return;
		covered = end;
		struct function_symbol symbol = { candidate->address, candidate->size,
						  (uint32_t)arrays->names.size };
		buffer_append(&arrays->symbols, &symbol, sizeof(symbol));
		demangle_append(&arrays->names, candidate->name);
	}
}

void symbol_arrays_deinit(struct symbol_arrays *arrays)
{
	buffer_deinit(&arrays->symbols);
	buffer_deinit(&arrays->names);
}

const struct function_symbol *function_symbol_find(const struct function_symbol *symbols,
						   size_t count, uint32_t address,
						   uint32_t function_start)
{
	size_t n = ARRAY_COUNT_LEADING(count, i, symbols[i].address <= address);
	if (n == 0)
		return NULL;
	const struct function_symbol *symbol = &symbols[n - 1];
	bool holds = symbol->size ? address - symbol->address < symbol->size
				  : symbol->address >= function_start;
	return holds ? symbol : NULL;
}
