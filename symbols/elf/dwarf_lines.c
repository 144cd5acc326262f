#include "symbols/elf/dwarf_lines.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/map.h"
#include "symbols/elf/demangle.h"
#include "symbols/elf/line_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <setjmp.h>

#define MAX_ENTRY_DEPTH 512

/* A range of code with one line. */
struct piece {
	uint32_t start, end, line, scope;
};

/* A range of code that was inlined for one call. */
struct call {
	uint64_t start, end;
	uint32_t depth;
	struct line_scope scope; /* all but its file */
	struct call *outer;	 /* the call that was open when this one started */
};

struct builder {
	const struct elf_file *file;
	Dwarf *dwarf;
	uint64_t code_start;
	struct buffer function_starts; /* in order */
	struct buffer pieces, rows, scopes, texts;
	struct map scope_numbers, text_offsets; /* by hash */
	bool lacks_memory;

	/* Of the unit that is being read. */
	Dwarf_Die unit;
	struct buffer calls;
	struct call *next_call, *open_call;
};

static _Thread_local jmp_buf out_of_memory;

static void builder_free(struct builder *builder)
{
	struct buffer *buffers[] = { &builder->pieces, &builder->rows,	&builder->scopes,
				     &builder->texts,  &builder->calls, &builder->function_starts };
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		buffer_deinit(buffers[i]);
	map_deinit(&builder->scope_numbers);
	map_deinit(&builder->text_offsets);
	dwarf_end(builder->dwarf);
	free(builder);
}
DEFINE_CLEANUP(struct builder *, builder_free)

/* The texts begin with an empty one, which stands for any that is missing. */
static uint32_t add_text(struct builder *builder, const char *text, bool is_symbol)
{
	size_t length = text ? strnlen(text, SYMBOL_NAME_MAX) : 0;
	if (length == 0 || (!is_symbol && length >= DWARF_FILE_MAX))
		return 0;
	uint64_t hash = hash_bytes(is_symbol, text, length);
	uint64_t offset = map_get(&builder->text_offsets, hash);
	if (offset)
		return (uint32_t)offset;
	offset = builder->texts.size;
	if (is_symbol)
		demangle_append(&builder->texts, text);
	else
		buffer_append(&builder->texts, text, length + 1);
	builder->lacks_memory |= map_put(&builder->text_offsets, hash, offset) < 0;
	return (uint32_t)offset;
}

static uint32_t add_scope(struct builder *builder, struct line_scope scope, uint32_t file)
{
	scope.file = file;
	uint64_t hash = hash_bytes(0, &scope, sizeof(scope));
	uint64_t number = map_get(&builder->scope_numbers, hash);
	if (number)
		return (uint32_t)number;
	buffer_append(&builder->scopes, &scope, sizeof(scope));
	number = builder->scopes.size / sizeof(scope);
	builder->lacks_memory |= map_put(&builder->scope_numbers, hash, number) < 0;
	return (uint32_t)number;
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static bool number_attribute(Dwarf_Die *entry, unsigned name, Dwarf_Word *value)
{
	Dwarf_Attribute attribute;
	return dwarf_formudata(dwarf_attr(entry, name, &attribute), value) == 0;
}

/* Returns the scope of the code that was inlined for `entry`, which lies in the scope `outer`. */
static struct line_scope add_call(struct builder *builder, Dwarf_Die *entry,
				  struct line_scope outer, uint32_t depth)
{
	Dwarf_Files *files;
	Dwarf_Word index, line = 0;
	const char *file = NULL;
	if (number_attribute(entry, DW_AT_call_file, &index) &&
	    number_attribute(entry, DW_AT_call_line, &line) &&
	    dwarf_getsrcfiles(&builder->unit, &files, NULL) == 0)
		file = dwarf_filesrc(files, index, NULL, NULL);
	const char *name =
		text_attribute(entry, DW_AT_linkage_name) ?: text_attribute(entry, DW_AT_name);

	struct call call = { .depth = depth };
	call.scope.inlined_name = add_text(builder, name, true);
	call.scope.caller = add_scope(builder, outer, add_text(builder, file, false));
	call.scope.call_line = (uint32_t)line;
	Dwarf_Addr base;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &call.start, &call.end)) > 0 &&
			       !builder->calls.failed;)
		if (call.start >= builder->code_start && call.start < call.end)
			buffer_append(&builder->calls, &call, sizeof(call));
	return call.scope;
}

/* False if some entries could not be read, so that inlined code might pass for its caller's own. */
static bool collect_calls(struct builder *builder, Dwarf_Die *parent, struct line_scope scope,
			  uint32_t depth)
{
	Dwarf_Die entry;
	int r = depth < MAX_ENTRY_DEPTH ? dwarf_child(parent, &entry) : -1;
	for (; r == 0; r = dwarf_siblingof(&entry, &entry)) {
		int tag = dwarf_tag(&entry);
		struct line_scope inner =
			tag == DW_TAG_subprogram ? (struct line_scope){ 0 } : scope;
		if (tag == DW_TAG_inlined_subroutine)
			inner = add_call(builder, &entry, scope, depth);
		if (!collect_calls(builder, &entry, inner, depth + 1))
			return false;
	}
	return r > 0;
}

static int compare_calls(const void *left, const void *right)
{
	const struct call *a = left, *b = right;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->depth > b->depth) - (a->depth < b->depth);
}

/*
 * Returns the innermost call at `address`, and lowers `end` to where that changes. Addresses must
 * come in order.
 */
static const struct call *advance_calls(struct builder *builder, uint64_t address, uint64_t *end)
{
	if (builder->calls.size == 0)
		return NULL;
	const struct call *last = (struct call *)(builder->calls.bytes + builder->calls.size);
	for (; builder->next_call < last && builder->next_call->start <= address;
	     builder->next_call++)
		builder->next_call->outer = TAKE(builder->open_call, builder->next_call);
	while (builder->open_call && builder->open_call->end <= address)
		builder->open_call = builder->open_call->outer;

	if (builder->next_call < last)
		*end = MIN(*end, builder->next_call->start);
	if (builder->open_call)
		*end = MIN(*end, builder->open_call->end);
	return builder->open_call;
}

static void add_pieces(struct builder *builder, uint64_t start, uint64_t end, uint32_t file,
		       uint32_t line)
{
	uint64_t base = builder->file->base;
	if (start < base || end - base > UINT32_MAX)
		return;
	while (start < end) {
		uint64_t stop = end;
		const struct call *call = advance_calls(builder, start, &stop);
		struct piece piece = {
			(uint32_t)(start - base), (uint32_t)(stop - base), line,
			add_scope(builder, call ? call->scope : (struct line_scope){ 0 }, file)
		};
		buffer_append(&builder->pieces, &piece, sizeof(piece));
		start = stop;
	}
}

static int compare_addresses(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;
	return (*a > *b) - (*a < *b);
}

static int collect_function_starts(struct builder *builder)
{
	struct buffer *starts = &builder->function_starts;
	struct elf_symbols symbols;
	GElf_Sym symbol;
	const char *name;
	if (!elf_file_symtab(builder->file, &symbols))
		return 0;
	for (int i = 0; elf_symbols_get(&symbols, i, &symbol, &name) && !starts->failed; i++)
		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && name[0])
			buffer_append(starts, &symbol.st_value, sizeof(uint64_t));
	if (starts->size > 0)
		qsort(starts->bytes, starts->size / sizeof(uint64_t), sizeof(uint64_t),
		      compare_addresses);
	return starts->failed ? -ENOMEM : 0;
}

/* NativeAOT writes no row for code without a line, so a row may reach into other functions. */
static uint64_t find_next_function(const struct builder *builder, uint64_t address)
{
	const uint64_t *starts = (const uint64_t *)builder->function_starts.bytes;
	size_t count = builder->function_starts.size / sizeof(*starts);
	size_t n = ARRAY_COUNT_LEADING(count, i, starts[i] <= address);
	return n < count ? starts[n] : UINT64_MAX;
}

struct program_row {
	Dwarf_Line *line;
	Dwarf_Addr address;
	bool is_end;
};

static struct program_row read_row(Dwarf_Lines *lines, size_t index)
{
	struct program_row row = { .line = dwarf_onesrcline(lines, index) };
	dwarf_lineaddr(row.line, &row.address);
	dwarf_lineendsequence(row.line, &row.is_end);
	return row;
}

/* libdw sorts a unit's rows by address, whichever sequence they are from, and puts ends first. */
static void add_lines(struct builder *builder, Dwarf_Lines *lines, size_t count)
{
	const char *path = NULL;
	uint32_t file = 0;
	uint64_t ended_at = 0;
	struct program_row next = read_row(lines, 0);
	for (size_t i = 1; i < count; i++) {
		struct program_row row = TAKE(next, read_row(lines, i));
		if (row.is_end)
			ended_at = row.address;
		if (row.is_end || row.address >= next.address)
			continue;
		/* Discarded code is put at 0. If it reaches the real code, their rows are mixed. */
		if (row.address < builder->code_start) {
			if (next.address > builder->code_start)
				return;
			continue;
		}
		/* A row at the very end of a sequence covers nothing. */
		if (row.address == ended_at && dwarf_haspc(&builder->unit, row.address) != 1)
			continue;

		int line = 0;
		const char *source = dwarf_linesrc(row.line, NULL, NULL);
		if (TAKE(path, source) != source)
			file = add_text(builder, source, false);
		dwarf_lineno(row.line, &line);
		uint64_t end = MIN(next.address, find_next_function(builder, row.address));
		add_pieces(builder, row.address, end, file, (uint32_t)MAX(line, 0));
	}
}

static void read_unit(struct builder *builder)
{
	Dwarf_Lines *lines;
	size_t count;
	buffer_clear(&builder->calls);
	/* The inlined calls of a skeleton unit are in another file. */
	if (dwarf_tag(&builder->unit) != DW_TAG_compile_unit ||
	    dwarf_hasattr(&builder->unit, DW_AT_GNU_dwo_name))
		return;
	errno = 0;
	if (dwarf_getsrclines(&builder->unit, &lines, &count) != 0 || count == 0) {
		builder->lacks_memory |= errno == ENOMEM;
		return;
	}
	if (!collect_calls(builder, &builder->unit, (struct line_scope){ 0 }, 0))
		return;
	builder->lacks_memory |= builder->calls.failed;
	builder->next_call = (struct call *)builder->calls.bytes;
	builder->open_call = NULL;
	if (builder->calls.size > 0)
		qsort(builder->calls.bytes, builder->calls.size / sizeof(struct call),
		      sizeof(struct call), compare_calls);
	add_lines(builder, lines, count);
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start);
}

/* A row replaces an earlier one at the same address. */
static void add_row(struct buffer *rows, struct line_row row)
{
	struct line_row *all = (struct line_row *)rows->bytes;
	size_t count = rows->size / sizeof(row);
	if (count > 0 && all[count - 1].address == row.address)
		rows->size = --count * sizeof(row);
	if (count == 0 || all[count - 1].line != row.line || all[count - 1].scope != row.scope)
		buffer_append(rows, &row, sizeof(row));
}

static void merge_pieces(struct builder *builder)
{
	struct piece *pieces = (struct piece *)builder->pieces.bytes;
	size_t count = builder->pieces.size / sizeof(*pieces);
	if (count == 0)
		return;
	qsort(pieces, count, sizeof(*pieces), compare_pieces);

	uint32_t covered = 0;
	for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
		if (piece > pieces && !memcmp(piece, piece - 1, sizeof(*piece)))
			continue;
		struct line_row row = { .address = MIN(covered, piece->start) };
		if (piece->start != covered)
			add_row(&builder->rows, row);
		if (piece->start >= covered)
			add_row(&builder->rows,
				(struct line_row){ piece->start, piece->line, piece->scope });
		covered = MAX(covered, piece->end);
	}
	add_row(&builder->rows, (struct line_row){ .address = covered });
}

static bool is_needed(const char *section)
{
	static const char *const names[] = { "info", "abbrev",	    "line",   "line_str", "str",
					     "addr", "str_offsets", "ranges", "rnglists" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(section, names[i]))
			return true;
	return false;
}

/*
 * Finds where the code starts, and decompresses the sections that are needed. libdw would
 * decompress all of them, and silently go on without any for which it lacked the memory.
 */
static int prepare_sections(struct builder *builder)
{
	static const char prefix[] = ".debug_";
	Elf *elf = builder->file->elf;
	size_t names;
	GElf_Shdr header;
	builder->code_start = UINT64_MAX;
	if (elf_getshdrstrndx(elf, &names) < 0)
		return -ENOEXEC;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			return -ENOEXEC;
		if (header.sh_flags & SHF_EXECINSTR)
			builder->code_start = MIN(builder->code_start, header.sh_addr);
		const char *name = elf_strptr(elf, names, header.sh_name) ?: "";
		if (strncmp(name, prefix, strlen(prefix)) != 0)
			continue;
		errno = 0;
		if (!is_needed(name + strlen(prefix))) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		} else if (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0) {
			return errno == ENOMEM ? -ENOMEM : -ENOEXEC;
		}
	}
	return 0;
}

/* libdw would otherwise end the process. */
static __attribute__((noreturn)) void leave_libdw(void)
{
	longjmp(out_of_memory, 1);
}

static int read_units(struct builder *builder)
{
	errno = 0;
	builder->dwarf = dwarf_begin_elf(builder->file->elf, DWARF_C_READ, NULL);
	if (!builder->dwarf)
		return errno == ENOMEM ? -ENOMEM : -ENOEXEC;
	if (setjmp(out_of_memory))
		return -ENOMEM;
	dwarf_new_oom_handler(builder->dwarf, leave_libdw);

	size_t header_size;
	for (Dwarf_Off at = 0, next;
	     !builder->lacks_memory && !builder->pieces.failed &&
	     dwarf_nextcu(builder->dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0 &&
	     next > at;
	     at = next)
		if (dwarf_offdie(builder->dwarf, at + header_size, &builder->unit))
			read_unit(builder);
	dwarf_end(TAKE_PTR(builder->dwarf));
	return builder->lacks_memory || builder->pieces.failed ? -ENOMEM : 0;
}

bool dwarf_lines_exist(const struct elf_file *file)
{
	GElf_Shdr header;
	return elf64_getehdr(file->elf)->e_shnum > 0 &&
	       elf_file_section(file, ".debug_line", &header) && header.sh_type != SHT_NOBITS;
}

int dwarf_lines_read(struct buffer *table, const struct elf_file *file)
{
	if (!dwarf_lines_exist(file))
		return -ENOEXEC;
	_cleanup_(builder_freep) struct builder *builder = calloc(1, sizeof(*builder));
	if (!builder)
		return -ENOMEM;
	builder->file = file;
	buffer_u8(&builder->texts, 0);
	int r = prepare_sections(builder) ?: collect_function_starts(builder) ?: read_units(builder);
	if (r < 0)
		return r;
	merge_pieces(builder);
	buffer_deinit(&builder->pieces);

	struct line_table_header header = {
		(uint32_t)(builder->rows.size / sizeof(struct line_row)),
		(uint32_t)(builder->scopes.size / sizeof(struct line_scope)),
		(uint32_t)builder->texts.size,
	};
	buffer_append(table, &header, sizeof(header));
	const struct buffer *parts[] = { &builder->rows, &builder->scopes, &builder->texts };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		buffer_append(table, parts[i]->bytes, parts[i]->size);
		table->failed |= parts[i]->failed;
	}
	return table->failed ? -ENOMEM : 0;
}
