#include "daemon/native/elf/call_graph.h"

#include "base/array.h"

#define FUNCTION_ALIGNMENT ARCH_FUNCTION_ALIGNMENT
#define MAX_INFERRED_BYTES (16 << 20)

struct search {
	const struct call_graph *graph;
	const uint32_t *addresses;
	size_t count;
	struct function_set *out;
};

bool function_set_has(const struct function_set *set, uint32_t function)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->items[i] == function)
			return true;
	return false;
}

void function_set_add(struct function_set *set, uint32_t function)
{
	if (set->count < FUNCTION_SET_MAX && !function_set_has(set, function))
		set->items[set->count++] = function;
}

/* Gives the function that holds `address` and its end. Returns 0 in a gap between functions. */
static uint32_t find_function(const struct call_graph *graph, uint64_t address, uint32_t *end)
{
	const uint32_t *addresses = (const uint32_t *)graph->frames->row_addresses.bytes;
	const uint16_t *rows = (const uint16_t *)graph->frames->rows.bytes;
	size_t n_rows = MIN(graph->frames->rows.size / sizeof(*rows),
			    graph->frames->row_addresses.size / sizeof(*addresses));
	size_t next = ARRAY_COUNT_LEADING(n_rows, i, addresses[i] <= address), first = next;
	while (first > 0 && !(rows[first - 1] & ROW_STARTS_FUNCTION))
		first--;
	while (next < n_rows && !(rows[next] & ROW_STARTS_FUNCTION))
		next++;
	if (first == 0 || next == n_rows || rows[first - 1] == ROW_STARTS_FUNCTION)
		return 0;
	*end = addresses[next];
	return addresses[first - 1];
}

uint32_t call_graph_size(const struct call_graph *graph, uint64_t function)
{
	uint32_t end = 0;
	return function && find_function(graph, function, &end) == function
		       ? end - (uint32_t)function
		       : 0;
}

static void visit_code(struct search *search, uint32_t start, uint32_t size,
		       enum reference_kind kind, reference_visitor *visit)
{
	const struct elf_file *file = search->graph->file;
	struct cursor code = elf_file_bytes_at(file, file->base + start);
	if (!code.failed)
		code_visit_references(code.at, MIN(size, code.left), start, kind, visit, search);
}

static void add_target(void *userdata, uint64_t from, uint64_t to)
{
	struct search *search = userdata;
	if (to != search->addresses[0] && call_graph_size(search->graph, to))
		function_set_add(search->out, (uint32_t)to);
}

void call_graph_targets(const struct call_graph *graph, uint32_t function, enum reference_kind kind,
			struct function_set *out)
{
	visit_code(&(struct search){ graph, &function, 1, out }, function,
		   call_graph_size(graph, function), kind, add_target);
}

static void add_source(void *userdata, uint64_t from, uint64_t to)
{
	struct search *search = userdata;
	uint32_t function, end;
	for (size_t i = 0; i < search->count; i++)
		if (to == search->addresses[i] && to &&
		    (function = find_function(search->graph, from, &end)))
			function_set_add(&search->out[i], function);
}

void call_graph_sources(const struct call_graph *graph, const uint32_t *addresses, size_t count,
			enum reference_kind kind, struct function_set *out)
{
	for (uint32_t i = 0; count > 0 && i < graph->code->count; i++)
		visit_code(&(struct search){ graph, addresses, count, out },
			   graph->code->items[i].address, graph->code->items[i].size, kind,
			   add_source);
}

bool call_graph_calls_slot(const struct call_graph *graph, uint32_t function, size_t slot)
{
	struct function_set found = { 0 };
	uint32_t offset = (uint32_t)(slot * sizeof(uint64_t));
	visit_code(&(struct search){ graph, &offset, 1, &found }, function,
		   call_graph_size(graph, function), REFERENCE_VIRTUAL_CALL, add_source);
	return found.count > 0;
}

uint32_t call_graph_find_text(const struct call_graph *graph, const char *text)
{
	const struct elf_file *file = graph->file;
	GElf_Shdr header;
	if (!elf_file_section(file, ".rodata", &header))
		return 0;
	struct cursor data = elf_file_bytes_at(file, header.sh_addr);
	const uint8_t *found =
		data.failed ? NULL
			    : memmem(data.at, MIN(header.sh_size, data.left), text, strlen(text));
	return found ? (uint32_t)(header.sh_addr - file->base + (uint64_t)(found - data.at)) : 0;
}

static struct cursor list_relocations(const struct elf_file *file)
{
	struct cursor table = elf_file_bytes_at(file, elf_file_dynamic(file, DT_RELA));
	table.left = MIN(table.left, elf_file_dynamic(file, DT_RELASZ));
	return table;
}

/* Gives the next place in which the loader puts one of the file's own addresses. */
static bool next_relocation(struct cursor *table, Elf64_Rela *entry)
{
	while (table->left >= sizeof(*entry)) {
		memcpy(entry, cursor_take(table, sizeof(*entry)), sizeof(*entry));
		if (ELF64_R_TYPE(entry->r_info) == ARCH_RELATIVE_RELOCATION)
			return true;
	}
	return false;
}

/* Finds the relocation with this place or, if that is 0, with this value. */
static bool find_relocation(const struct elf_file *file, uint64_t *place, uint64_t *value)
{
	Elf64_Rela entry;
	for (struct cursor table = list_relocations(file); next_relocation(&table, &entry);)
		if (*place ? entry.r_offset == *place : (uint64_t)entry.r_addend == *value) {
			*place = entry.r_offset;
			*value = (uint64_t)entry.r_addend;
			return true;
		}
	return false;
}

uint32_t call_graph_pointer_at(const struct call_graph *graph, uint64_t address)
{
	uint64_t place = graph->file->base + address, value = 0;
	return place && find_relocation(graph->file, &place, &value)
		       ? (uint32_t)(value - graph->file->base)
		       : 0;
}

uint32_t call_graph_neighbour(const struct call_graph *graph, uint32_t member, int distance)
{
	uint64_t place = 0, value = graph->file->base + member;
	if (!find_relocation(graph->file, &place, &value))
		return 0;
	uint32_t function = call_graph_pointer_at(
		graph, place - graph->file->base + (uint64_t)distance * sizeof(place));
	return call_graph_size(graph, function) ? function : 0;
}

/* One flag for each place in the section at which a function can start. */
struct starts {
	uint64_t first;
	size_t count;
	bool *flags;
};

static size_t place_of(const struct starts *starts, uint64_t address)
{
	return (address - starts->first) / FUNCTION_ALIGNMENT;
}

static void add_start(void *userdata, uint64_t from, uint64_t to)
{
	struct starts *starts = userdata;
	if (to % FUNCTION_ALIGNMENT == 0 && place_of(starts, to) < starts->count)
		starts->flags[place_of(starts, to)] = true;
}

/* A jump that passes the start of a function is a tail call. */
static void add_tail_call(void *userdata, uint64_t from, uint64_t to)
{
	struct starts *starts = userdata;
	size_t low = place_of(starts, MIN(from, to)), high = place_of(starts, MAX(from, to));
	if (low < high && high < starts->count && memchr(starts->flags + low + 1, true, high - low))
		add_start(starts, from, to);
}

void call_graph_infer_functions(const struct elf_file *file, struct code_segments *code,
				struct frame_arrays *frames)
{
	GElf_Shdr header;
	if (!elf_file_section(file, ".text", &header) || header.sh_size > MAX_INFERRED_BYTES)
		return;
	struct cursor text = elf_file_bytes_at(file, header.sh_addr);
	uint64_t first = header.sh_addr - file->base;
	size_t size = MIN(header.sh_size, text.left), count = size / FUNCTION_ALIGNMENT;
	_cleanup_free_ bool *flags = calloc(count + 1, sizeof(*flags));
	if (!flags || count == 0 || first % FUNCTION_ALIGNMENT || first > UINT32_MAX - size)
		return;

	struct starts starts = { first, count, flags };
	Elf64_Rela entry;
	for (struct cursor table = list_relocations(file); next_relocation(&table, &entry);)
		add_start(&starts, 0, (uint64_t)entry.r_addend - file->base);
	code_visit_references(text.at, size, first, REFERENCE_CALL, add_start, &starts);
	code_visit_references(text.at, size, first, REFERENCE_ADDRESS, add_start, &starts);
	code_visit_references(text.at, size, first, REFERENCE_JUMP, add_tail_call, &starts);

	for (size_t i = 0; i < count; i++)
		if (flags[i]) {
			buffer_u32(&frames->row_addresses,
				   (uint32_t)(first + i * FUNCTION_ALIGNMENT));
			buffer_u16(&frames->rows, ROW_STARTS_FUNCTION | 1);
		}
	*code = (struct code_segments){ 1, { { (uint32_t)first, 0, (uint32_t)size } } };
}
