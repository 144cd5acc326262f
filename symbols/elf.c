#include "symbols/elf.h"

#include "base/hash.h"
#include "symbols/elf/aot_names.h"
#include "symbols/elf/dwarf_lines.h"
#include "symbols/elf/line_table.h"
#include "symbols/elf/symbols.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct resolved_frame {
	struct frame frame;
	struct function function;
	struct location location;
};

struct elf_debug {
	void *bytes;
	size_t size;
	struct elf_file file;
	char id[2 * ELF_MAX_BUILD_ID + 1];
	bool is_native_aot, has_read_names, has_read_lines;
	struct symbol_arrays names;
	struct buffer line_bytes;
	struct line_table lines;
	int line_error;

	/* The latest result. */
	struct aot_name aot_name;
	struct binary binary;
	struct resolved_frame frames[LINE_MAX_FRAMES];
};

void elf_debug_free(struct elf_debug *debug)
{
	if (!debug)
		return;
	aot_name_deinit(&debug->aot_name);
	buffer_deinit(&debug->line_bytes);
	symbol_arrays_deinit(&debug->names);
	elf_file_deinit(&debug->file);
	if (debug->bytes)
		munmap(debug->bytes, debug->size);
	free(debug);
}

int elf_debug_open(struct elf_debug **out, int fd)
{
	struct stat status;
	char magic[SELFMAG] = { 0 };
	if (fstat(fd, &status) < 0 || pread(fd, magic, sizeof(magic), 0) < 0)
		return -errno;
	if (memcmp(magic, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	_cleanup_(elf_debug_freep) struct elf_debug *debug = calloc(1, sizeof(*debug));
	if (!debug)
		return -ENOMEM;
	debug->size = (size_t)status.st_size;
	debug->bytes = elf_file_map(fd, debug->size);
	int r = debug->bytes ? elf_file_init(&debug->file, debug->bytes, debug->size) : -ENOMEM;
	if (r < 0)
		return r;

	const void *id;
	ssize_t size = dwelf_elf_gnu_build_id(debug->file.elf, &id);
	for (ssize_t i = 0; size <= ELF_MAX_BUILD_ID && i < size; i++)
		snprintf(debug->id + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
	debug->is_native_aot = elf_file_section(&debug->file, AOT_CODE_SECTION, &(GElf_Shdr){ 0 });
	*out = TAKE_PTR(debug);
	return 0;
}

const char *elf_debug_id(const struct elf_debug *debug)
{
	return debug->id;
}

bool elf_debug_has_symbols(const struct elf_debug *debug)
{
	return elf_file_symtab(&debug->file, &(struct elf_symbols){ 0 }) ||
	       dwarf_lines_exist(&debug->file);
}

const char *elf_debug_problem(const struct elf_debug *debug)
{
	if (debug->line_error == 0)
		return NULL;
	return debug->line_error == -ENOMEM
		       ? "has more lines than there is memory for; use a larger machine"
		       : "has DWARF that is damaged or in an unknown form; copy or build it again";
}

static const char *find_name(struct elf_debug *debug, uint32_t address, uint32_t function_start)
{
	struct symbol_arrays *names = &debug->names;
	struct elf_symbols table;
	if (!TAKE(debug->has_read_names, true) && elf_file_symtab(&debug->file, &table))
		symbol_arrays_read(names, &debug->file, &table);
	if (names->symbols.failed || names->names.failed)
		return NULL;
	const struct function_symbol *symbol = function_symbol_find(
		(const struct function_symbol *)names->symbols.bytes,
		names->symbols.size / sizeof(*symbol), address, function_start);
	return symbol ? (const char *)names->names.bytes + symbol->name : NULL;
}

static size_t find_lines(struct elf_debug *debug, uint32_t address, struct source_line *lines)
{
	struct buffer *bytes = &debug->line_bytes;
	if (!TAKE(debug->has_read_lines, true) && dwarf_lines_exist(&debug->file))
		debug->line_error =
			dwarf_lines_read(bytes, &debug->file)
				?: line_table_parse(&debug->lines, bytes->bytes, bytes->size);
	return line_table_find(&debug->lines, address, lines);
}

/* The daemon calls a function without a symbol "FILE+0xSTART". */
static bool parse_unnamed(const struct function *function, uint32_t *start)
{
	size_t length = strlen(function->module);
	if (function->kind != FRAME_NATIVE ||
	    strncmp(function->name, function->module, length) != 0 ||
	    strncmp(function->name + length, "+0x", strlen("+0x")) != 0)
		return false;
	char *end;
	unsigned long long value = strtoull(function->name + length + 1, &end, 16);
	*start = (uint32_t)value;
	return !*end && value <= UINT32_MAX;
}

static void rename_function(struct elf_debug *debug, struct function *function, const char *symbol)
{
	const char *program = function->module;
	function->name = symbol;
	if (!debug->is_native_aot)
		return;
	debug->binary.origin = ORIGIN_FRAMEWORK;
	if (aot_name_parse(&debug->aot_name, program, symbol)) {
		*function = debug->aot_name.function;
		debug->binary.origin = aot_origin(program, function->module);
	}
}

static const struct frame *finish_frame(struct resolved_frame *resolved)
{
	struct function *function = &resolved->function;
	const struct location *location = &resolved->location;
	const char *texts[] = { function->module, function->scope, function->name,
				function->signature };
	uint64_t hash = function->kind;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		hash = hash_string(hash, texts[i]);
	function->hash = hash;
	function->frame = (struct frame){ hash, function, NULL };

	hash = hash_mix(hash_mix(hash, location->binary->hash), location->offset);
	hash = hash_string(hash_mix(hash, location->line), location->file);
	hash = hash_mix(hash, location->callee ? location->callee->hash : 0);
	resolved->frame = (struct frame){ hash, function, location };
	return &resolved->frame;
}

const struct frame *elf_debug_resolve(struct elf_debug *debug, const struct frame *frame)
{
	const struct location *location = frame->location;
	if (!location || !location->binary)
		return frame;
	struct source_line lines[LINE_MAX_FRAMES];
	uint64_t address = location->offset - debug->file.base;
	bool has_address = location->offset != LOCATION_NO_OFFSET && address <= UINT32_MAX;
	size_t n_lines = has_address ? find_lines(debug, (uint32_t)address, lines) : 0;

	uint32_t start;
	const char *symbol = NULL;
	if (parse_unnamed(frame->function, &start))
		symbol = find_name(debug, has_address ? (uint32_t)address : start, start);
	if (!symbol && n_lines == 0)
		return frame;

	struct resolved_frame *own = &debug->frames[0];
	debug->binary = *location->binary;
	debug->binary.problem = "";
	own->function = *frame->function;
	own->location = *location;
	own->location.binary = &debug->binary;
	if (symbol)
		rename_function(debug, &own->function, symbol);
	debug->binary.hash = hash_mix(debug->binary.hash, debug->binary.origin);

	const struct frame *callee = NULL;
	for (size_t i = n_lines; i-- > 0;) {
		struct resolved_frame *resolved = &debug->frames[i];
		resolved->location = (struct location){ .binary = &debug->binary,
							.line = lines[i].line,
							.file = lines[i].line ? lines[i].file : "",
							.offset = LOCATION_NO_OFFSET,
							.callee = callee,
							.is_inlined = callee != NULL };
		if (i == 0)
			break;
		resolved->function = (struct function){ .kind = FRAME_NATIVE,
							.module = debug->binary.name,
							.scope = "",
							.name = lines[i].inlined_name,
							.signature = "" };
		callee = finish_frame(resolved);
	}
	return finish_frame(own);
}
