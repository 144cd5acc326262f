#include "daemon/runtime/coreclr/code_map.h"

#include "base/array.h"

#include <string.h>

/* The range map is a tree that takes eight address bits at each level. Its leaves are lists. */
#define TREE_TOP_SHIFT 49
#define TREE_LEAF_SHIFT 17
#define TREE_LEVEL_BITS 8
#define TREE_FAN_OUT (1 << TREE_LEVEL_BITS)
#define MAX_FRAGMENTS 256
#define MAX_NODES_CHECKED 64

#define SECTION_FREEABLE 1
#define SECTION_JIT_HEAP 2
#define SECTION_RANGE_LIST 4

/* The nibble map has four bits for each bucket of code, to say where in it a method starts. */
#define BUCKET_BYTES 32
#define BUCKETS_PER_WORD 8
#define CODE_ALIGNMENT 4
/* From .NET 10 on, a word whose lowest nibble is higher than this holds its method's offset. */
#define LAST_POSITION_NIBBLE 8
#define LAST_STUB_KIND 15

#define PE_HEADER_POINTER 0x3c
#define PE_SIGNATURE 0x4550
#define PE_EXCEPTION_DIRECTORY 160
#define MAX_IMAGE_FUNCTIONS (1 << 24)
#define MAX_METHOD_FUNCTIONS 65536

struct code_section {
	uint64_t begin, end;
	uint32_t flags;
	uint32_t n_functions;
	uint64_t heap, map_base, nibble_map; /* of a JIT heap */
	uint64_t module, functions;	     /* of a ReadyToRun image */
};

void code_map_deinit(struct code_map *map)
{
	free(TAKE_PTR(map->sections));
	map->n_sections = map->capacity = 0;
}

/* The map marks a pointer to freeable data in its lowest bit. */
static int read_link(const struct target_memory *memory, uint64_t address, uint64_t *link)
{
	int r = memory_read_u64(memory, address, link);
	if (r < 0)
		return r;
	*link &= ~UINT64_C(1);
	return *link ? 0 : -ENOENT;
}

static int find_fragment(const struct clr_layout *layout, const struct target_memory *memory,
			 uint64_t address, uint64_t *section)
{
	uint64_t node = layout->code_range_map;
	int r = 0;

	for (int shift = TREE_TOP_SHIFT; r == 0 && shift >= TREE_LEAF_SHIFT;
	     shift -= TREE_LEVEL_BITS)
		r = read_link(memory, node + 8 * (address >> shift & (TREE_FAN_OUT - 1)), &node);
	for (unsigned i = 0; r == 0 && i < MAX_FRAGMENTS; i++) {
		uint64_t begin, end;
		r = memory_read_u64(memory, node + layout->fragment_begin, &begin)
			    ?: memory_read_u64(memory, node + layout->fragment_end, &end);
		if (r == 0 && address >= begin && address < end)
			return read_link(memory, node + layout->fragment_section, section);
		r = r ?: read_link(memory, node + layout->fragment_next, &node);
	}
	return -ENOENT;
}

static int read_image(const struct target_memory *memory, struct code_section *section)
{
	uint32_t header = 0, signature = 0, directory[2];
	int r = memory_read_u32(memory, section->begin + PE_HEADER_POINTER, &header);
	r = r ?: memory_read_u32(memory, section->begin + header, &signature);
	r = r
		    ?: memory_read(memory, section->begin + header + PE_EXCEPTION_DIRECTORY,
				   directory, sizeof(directory));
	if (r < 0)
		return r;
	section->functions = section->begin + directory[0];
	section->n_functions = directory[1] / RUNTIME_FUNCTION_BYTES;
	if (signature != PE_SIGNATURE || section->n_functions > MAX_IMAGE_FUNCTIONS ||
	    (uint64_t)directory[0] + directory[1] > section->end - section->begin)
		return -EBADMSG;
	return 0;
}

static int read_section(const struct clr_layout *layout, const struct target_memory *memory,
			uint64_t address, struct code_section *section)
{
	uint64_t at = 0;

	*section = (struct code_section){ 0 };
	int r = find_fragment(layout, memory, address, &at);
	r = r ?: memory_read_u64(memory, at + layout->section_begin, &section->begin);
	r = r ?: memory_read_u64(memory, at + layout->section_end, &section->end);
	r = r ?: memory_read_u32(memory, at + layout->section_flags, &section->flags);
	if (r < 0 || address < section->begin || address >= section->end ||
	    section->end - section->begin > UINT32_MAX)
		return -ENOENT;

	switch (section->flags & ~SECTION_FREEABLE) {
	case SECTION_RANGE_LIST:
		return 0;
	case SECTION_JIT_HEAP:
		r = memory_read_u64(memory, at + layout->section_heap, &section->heap);
		r = r
			    ?: memory_read_u64(memory, section->heap + layout->heap_map_base,
					       &section->map_base);
		return r
			       ?: memory_read_u64(memory, section->heap + layout->heap_nibble_map,
						  &section->nibble_map);
	case 0:
		r = memory_read_u64(memory, at + layout->section_module, &section->module);
		return r ?: read_image(memory, section);
	default:
		return -EBADMSG;
	}
}

/* If the section is not one to be remembered, `*out` points at `scratch`. */
static int find_section(struct code_map *map, uint64_t address, struct code_section *scratch,
			struct code_section **out)
{
	size_t low = 0, high = map->n_sections;
	while (low < high) {
		size_t middle = (low + high) / 2;
		*out = &map->sections[middle];
		if (address < (*out)->begin)
			high = middle;
		else if (address >= (*out)->end)
			low = middle + 1;
		else
			return 0;
	}

	int r = read_section(map->layout, map->memory, address, scratch);
	*out = scratch;
	if (r < 0 || scratch->flags & SECTION_FREEABLE ||
	    map->n_sections == CODE_MAP_MAX_SECTIONS ||
	    ARRAY_RESERVE(map->sections, map->capacity, map->n_sections + 1) < 0)
		return r;

	*out = &map->sections[low];
	memmove(*out + 1, *out, (map->n_sections++ - low) * sizeof(**out));
	**out = *scratch;
	return 0;
}

static int find_method_start(const struct target_memory *memory, const struct code_section *heap,
			     uint64_t address, uint64_t *start)
{
	const uint64_t word_span = BUCKET_BYTES * BUCKETS_PER_WORD;
	if (address < heap->map_base)
		return -ESTALE;
	uint64_t offset = address - heap->map_base, index = offset / word_span;
	uint64_t n_words = MIN(index + 1, CODE_MAP_MAX_METHOD_BYTES / word_span);

	for (; n_words > 0; n_words--, index--) {
		uint32_t word;
		int r = memory_read_u32(memory, heap->nibble_map + index * sizeof(word), &word);
		if (r < 0)
			return r;
		if ((word & 15) > LAST_POSITION_NIBBLE) {
			*start = heap->map_base + (word & ~15u) +
				 ((word & 15) - LAST_POSITION_NIBBLE - 1) * CODE_ALIGNMENT;
			return 0;
		}
		/* The last bucket is in the lowest bits. */
		for (unsigned bucket = BUCKETS_PER_WORD - 1; word; bucket--, word >>= 4) {
			if (!(word & 15))
				continue;
			uint64_t found = index * word_span + bucket * BUCKET_BYTES +
					 ((word & 15) - 1) * CODE_ALIGNMENT;
			if (found <= offset) {
				*start = heap->map_base + found;
				return 0;
			}
		}
	}
	return -ESTALE;
}

/* Searches a sorted table of functions. -ESTALE if none of them holds `offset`. */
static int find_function(const struct target_memory *memory, uint64_t base, uint64_t table,
			 uint32_t count, uint64_t offset, struct runtime_function *function,
			 uint32_t *index)
{
	for (uint32_t low = 0, high = count; low < high;) {
		*index = low + (high - low) / 2;
		int r = runtime_function_read(
			memory, base, table + (uint64_t)*index * RUNTIME_FUNCTION_BYTES, function);
		if (r < 0)
			return r;
		if (offset < function->begin)
			high = *index;
		else if (offset >= function->end)
			low = *index + 1;
		else
			return 0;
	}
	return -ESTALE;
}

static int locate_in_heap(const struct code_map *map, const struct code_section *heap,
			  uint64_t address, struct code_location *location)
{
	const struct clr_layout *layout = map->layout;
	uint64_t start = 0, header = 0;
	uint32_t n_functions = 0, index = 0;

	int r = find_method_start(map->memory, heap, address, &start);
	r = r ?: memory_read_u64(map->memory, start - sizeof(header), &header);
	if (r < 0)
		return r;
	if (header <= LAST_STUB_KIND) {
		location->kind = CODE_STUB_BLOCK;
		location->stub_kind = (unsigned)header;
		return 0;
	}

	r = memory_read_u64(map->memory, header + layout->header_method,
			    &location->jit.method_desc);
	r = r ?: memory_read_u32(map->memory, header + layout->header_n_functions, &n_functions);
	r = r
		    ?: find_function(map->memory, heap->begin, header + layout->header_functions,
				     MIN(n_functions, MAX_METHOD_FUNCTIONS), address - heap->begin,
				     &location->function, &index);
	location->kind = CODE_JIT;
	location->jit.start = start;
	location->jit.header = header;
	location->jit.heap = heap->heap;
	return r;
}

static int locate_in_image(const struct code_map *map, const struct code_section *image,
			   uint64_t address, struct code_location *location)
{
	uint32_t index = 0;

	int r = find_function(map->memory, image->begin, image->functions, image->n_functions,
			      address - image->begin, &location->function, &index);
	if (r == -ESTALE) {
		location->kind = CODE_IMPORT_THUNK;
		return 0;
	}
	location->kind = CODE_READY_TO_RUN;
	location->ready_to_run = (struct ready_to_run_location){
		.module = image->module,
		.image_base = image->begin,
		.begin_rva = location->function.begin,
		.index = index,
	};
	return r;
}

int code_map_find(struct code_map *map, uint64_t address, struct code_location *location)
{
	struct code_section scratch, *section;
	int r = find_section(map, address, &scratch, &section);
	if (r < 0)
		return r;

	*location = (struct code_location){
		.kind = CODE_PRECODE,
		.freeable = section->flags & SECTION_FREEABLE,
		.base = section->begin,
	};
	if (section->flags & SECTION_RANGE_LIST)
		return 0;
	return section->flags & SECTION_JIT_HEAP ? locate_in_heap(map, section, address, location)
						 : locate_in_image(map, section, address, location);
}

static bool holds_a_section(const struct clr_layout *layout, const struct target_memory *memory,
			    uint64_t node, int shift, unsigned *budget)
{
	if (*budget == 0)
		return false;
	--*budget;

	if (shift < TREE_LEAF_SHIFT) {
		struct code_section section;
		uint64_t begin;
		return memory_read_u64(memory, node + layout->fragment_begin, &begin) == 0 &&
		       read_section(layout, memory, begin, &section) == 0;
	}
	uint64_t children[TREE_FAN_OUT];
	if (memory_read(memory, node, children, sizeof(children)) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		if (children[i] && holds_a_section(layout, memory, children[i] & ~UINT64_C(1),
						   shift - TREE_LEVEL_BITS, budget))
			return true;
	return false;
}

bool code_map_is_plausible(const struct clr_layout *layout, const struct target_memory *memory)
{
	unsigned budget = MAX_NODES_CHECKED;
	return holds_a_section(layout, memory, layout->code_range_map, TREE_TOP_SHIFT, &budget);
}
