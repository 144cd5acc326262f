#include "daemon/native/elf/answer.h"

#include "daemon/arch/arch.h"
#include "daemon/native/elf/frames.h"
#include "daemon/native/elf/work.h"
#include "symbols/elf/aot_names.h"
#include "symbols/elf/dwarf_lines.h"
#include "symbols/elf/symbols.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

#define SECTION_PREFIX "section:"

static void read_code_segments(const struct elf_file *file, struct code_segments *code)
{
	for (size_t i = 0; i < file->n_segments && code->count < TABLES_MAX_SEGMENTS; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		uint64_t address = segment->p_vaddr - file->base;
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    (address | segment->p_offset | segment->p_filesz) > UINT32_MAX)
			continue;
		code->items[code->count].address = (uint32_t)address;
		code->items[code->count].offset = (uint32_t)segment->p_offset;
		code->items[code->count++].size = (uint32_t)segment->p_filesz;
	}
}

static void read_identity(const struct elf_file *file, bool is_debug_file,
			  struct tables_header *header)
{
	const void *build_id;
	ssize_t size = dwelf_elf_gnu_build_id(file->elf, &build_id);
	if (size > 0 && size <= TABLES_MAX_BUILD_ID) {
		header->build_id_size = (uint32_t)size;
		memcpy(header->build_id, build_id, (size_t)size);
	}
	if (is_debug_file) {
		if (header->build_id_size == 0)
			header->crc = (uint32_t)crc32_z(0, file->bytes, file->size);
		return;
	}
	const char *link = dwelf_elf_gnu_debuglink(file->elf, &header->crc);
	if (link)
		snprintf(header->debug_link, sizeof(header->debug_link), "%s", basename(link));
}

static enum tables_runtime find_runtime(const struct elf_file *file)
{
	struct elf_symbols symbols;
	GElf_Sym symbol;
	const char *name;
	if (elf_file_section(file, AOT_CODE_SECTION, &(GElf_Shdr){ 0 }))
		return HOLDS_NATIVE_AOT;
	bool has_symbols = elf_file_dynsym(file, &symbols);
	for (int i = 0; has_symbols && elf_symbols_get(&symbols, i, &symbol, &name); i++)
		if (!strcmp(name, "g_dacTable") || !strcmp(name, "coreclr_initialize") ||
		    !strcmp(name, "GC_VersionInfo"))
			return HOLDS_CORECLR;
	return HOLDS_NO_RUNTIME;
}

/*
 * Hand-written functions, such as musl's, often have no size. Among exports alone the next symbol
 * does not bound one, because functions without a symbol may lie between the two.
 */
static void measure_sizeless_exports(struct symbol_arrays *arrays, const struct elf_file *file)
{
	struct function_symbol *symbols = (struct function_symbol *)arrays->symbols.bytes;
	size_t count = arrays->symbols.size / sizeof(*symbols);
	for (size_t i = 0; i < count; i++) {
		if (symbols[i].size)
			continue;
		struct cursor code = elf_file_bytes_at(file, file->base + symbols[i].address);
		uint32_t limit = i + 1 < count ? symbols[i + 1].address : UINT32_MAX;
		if (!code.failed)
			symbols[i].size = (uint32_t)code_measure_function(
				code.at, MIN(code.left, limit - symbols[i].address));
	}
}

static void answer_tables(const struct elf_file *file, bool is_debug_file, struct buffer *answer)
{
	_cleanup_(frame_arrays_deinit) struct frame_arrays frames = { 0 };
	_cleanup_(symbol_arrays_deinit) struct symbol_arrays symbols = { 0 };
	struct tables_header header = { 0 };
	struct elf_symbols table;

	read_identity(file, is_debug_file, &header);
	header.has_symtab = elf_file_symtab(file, &table);
	if (header.has_symtab || (!is_debug_file && elf_file_dynsym(file, &table)))
		symbol_arrays_read(&symbols, file, &table);
	if (!header.has_symtab)
		measure_sizeless_exports(&symbols, file);
	if (!is_debug_file) {
		read_code_segments(file, &header.code);
		frame_arrays_read(&frames, file);
		header.runtime = find_runtime(file);
	}
	if (header.runtime != HOLDS_NO_RUNTIME)
		work_find(&header, file, &frames);
	header.has_lines = dwarf_lines_exist(file);
	header.base_low = (uint32_t)file->base;
	header.base_high = (uint32_t)(file->base >> 32);
	header.n_rules = (uint32_t)(frames.rules.size / sizeof(struct cfi_rule));
	header.n_symbols = (uint32_t)(symbols.symbols.size / sizeof(struct function_symbol));
	header.n_rows = (uint32_t)(frames.rows.size / sizeof(uint16_t));
	header.names_size = (uint32_t)symbols.names.size;

	buffer_append(answer, &header, sizeof(header));
	const struct buffer *parts[] = { &frames.rules, &symbols.symbols, &frames.row_addresses,
					 &frames.rows, &symbols.names };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		buffer_append(answer, parts[i]->bytes, parts[i]->size);
		answer->failed |= parts[i]->failed;
	}
}

/* The loader says where the file's own TLS block is at relocations of its own variables. */
static void find_tls_relocation(const struct elf_file *file, const struct elf_symbols *symbols,
				int64_t table_tag, int64_t size_tag, struct elf_exports *exports)
{
	Elf_Data *data = elf_file_data_at(file, elf_file_dynamic(file, table_tag),
					  elf_file_dynamic(file, size_tag), ELF_T_RELA);
	GElf_Rela relocation;
	const char *name;
	for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
		GElf_Sym symbol = { 0 };
		int index = (int)GELF_R_SYM(relocation.r_info);
		if (GELF_R_TYPE(relocation.r_info) != ARCH_TLS_RELOCATION ||
		    (index != STN_UNDEF &&
		     !(elf_symbols_get(symbols, index, &symbol, &name) && name[0])))
			continue;
		exports->tls_module_address = relocation.r_offset - file->base;
		exports->tls_variable = symbol.st_value + (uint64_t)relocation.r_addend;
		if (index == STN_UNDEF)
			return;
	}
}

/* The section's offset from the base, or 0. */
static uint64_t find_section(const struct elf_file *file, const char *wanted)
{
	GElf_Shdr header;
	bool is_loaded = elf_file_section(file, wanted, &header) && (header.sh_flags & SHF_ALLOC);
	return is_loaded ? header.sh_addr - file->base : 0;
}

static void answer_exports(const struct elf_file *file, const struct elf_request *request,
			   struct elf_exports *exports)
{
	struct elf_symbols symbols;
	bool has_symbols = elf_file_dynsym(file, &symbols), found = false;
	for (size_t j = 0; j < request->n_names; j++)
		if (!strncmp(request->names[j], SECTION_PREFIX, strlen(SECTION_PREFIX))) {
			exports->addresses[j] =
				find_section(file, request->names[j] + strlen(SECTION_PREFIX));
			found |= exports->addresses[j] != 0;
		}

	GElf_Sym symbol;
	const char *name;
	for (int i = 0; has_symbols && elf_symbols_get(&symbols, i, &symbol, &name); i++)
		for (size_t j = 0; j < request->n_names; j++)
			if (!strcmp(name, request->names[j])) {
				exports->addresses[j] = symbol.st_value - file->base;
				found = true;
			}
	if (!found)
		return;

	const Elf64_Phdr *tls = elf_file_segment(file, PT_TLS);
	exports->tls_size = tls ? tls->p_memsz : 0;
	if (has_symbols)
		find_tls_relocation(file, &symbols, DT_RELA, DT_RELASZ, exports);
	/* The GNU linker puts TLS descriptors with the relocations of calls. */
	if (has_symbols && !exports->tls_module_address)
		find_tls_relocation(file, &symbols, DT_JMPREL, DT_PLTRELSZ, exports);
	exports->end = file->end - file->base;
	read_code_segments(file, &exports->code);
}

int elf_answer(const struct elf_request *request, void *bytes, struct buffer *answer)
{
	_cleanup_(elf_file_deinit) struct elf_file file = { 0 };
	int r = elf_file_init(&file, bytes, request->file_size);
	if (r < 0)
		return r;
	if (elf64_getehdr(file.elf)->e_machine != ARCH_ELF_MACHINE)
		return -ENOEXEC;

	if (request->question == ELF_ASK_LINES)
		return dwarf_lines_read(answer, &file);
	if (request->question == ELF_ASK_EXPORTS) {
		struct elf_exports exports = { 0 };
		answer_exports(&file, request, &exports);
		buffer_append(answer, &exports, sizeof(exports));
	} else {
		answer_tables(&file, request->question == ELF_ASK_DEBUG_TABLES, answer);
	}
	return answer->failed ? -ENOMEM : 0;
}
