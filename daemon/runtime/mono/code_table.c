#include "daemon/runtime/mono/code_table.h"

#include "base/array.h"
#include "base/hash.h"
#include "daemon/runtime/mono/layout.h"
#include "daemon/runtime/variables.h"

#define SAMPLE_TRAMPOLINES 4
#define SAMPLE_MAX_BYTES 128
#define SEARCH_BYTES (4 << 20) /* the variables of the Boehm collector alone take over 512 KB */
#define POINTS_FOR_DEBUGGER 1
#define POINTS_FOLLOW 2 /* or else their address does */
#define POINTS_SIZE_SHIFT 2

static uint32_t read_count(struct reader *reader, uint64_t address, uint32_t limit)
{
	uint32_t count = reader_u32(reader, address);
	if (count > limit)
		reader_fail(reader, -EBADMSG);
	return reader->error ? 0 : count;
}

static uint32_t count_chunks(struct reader *reader, uint64_t table)
{
	return read_count(reader, table + MONO_TABLE_N_CHUNKS, MONO_TABLE_MAX_CHUNKS);
}

static uint64_t chunk_at(struct reader *reader, uint64_t table, size_t index)
{
	return reader_u64(reader, table + MONO_TABLE_CHUNKS + index * sizeof(uint64_t));
}

static uint32_t count_entries(struct reader *reader, uint64_t chunk)
{
	return read_count(reader, chunk + MONO_CHUNK_N_ENTRIES, MONO_CHUNK_MAX_ENTRIES);
}

static uint64_t read_entry(struct reader *reader, uint64_t chunk, size_t index,
			   struct mono_entry *out)
{
	uint64_t address =
		reader_u64(reader, chunk + MONO_CHUNK_ENTRIES + index * sizeof(uint64_t));
	reader_bytes(reader, address, out, sizeof(*out));
	return address;
}

bool mono_table_next(struct reader *reader, struct mono_table_walk *walk, struct mono_entry *out)
{
	for (; walk->chunk < count_chunks(reader, walk->table); walk->chunk++, walk->index = 0) {
		uint64_t chunk = chunk_at(reader, walk->table, walk->chunk);
		if (walk->index < count_entries(reader, chunk)) {
			walk->address = read_entry(reader, chunk, walk->index++, out);
			return !reader->error;
		}
	}
	return false;
}

static bool ends_by(struct reader *reader, uint64_t chunk, size_t index, uint64_t address)
{
	struct mono_entry entry;
	read_entry(reader, chunk, index, &entry);
	return entry.start + entry.size <= address;
}

/* Moves to before the first entry that ends after `address`. */
static void seek(struct reader *reader, struct mono_table_walk *walk, uint64_t address)
{
	uint32_t n_chunks = count_chunks(reader, walk->table);
	if (n_chunks == 0)
		return;
	walk->chunk =
		ARRAY_COUNT_LEADING(n_chunks - 1, i,
				    reader_u64(reader, chunk_at(reader, walk->table, i) +
							       MONO_CHUNK_CODE_END) <= address);
	uint64_t chunk = chunk_at(reader, walk->table, walk->chunk);
	walk->index = ARRAY_COUNT_LEADING(count_entries(reader, chunk), i,
					  ends_by(reader, chunk, i, address));
}

static bool covers(const struct mono_entry *entry, uint64_t address)
{
	return address - entry->start < entry->size;
}

bool mono_table_find(struct reader *reader, struct mono_table_walk *walk, uint64_t address,
		     struct mono_entry *out)
{
	seek(reader, walk, address);
	while (mono_table_next(reader, walk, out))
		if (out->owner && out->start + out->size > address)
			return covers(out, address);
	return false;
}

uint64_t mono_table_stamp(struct reader *reader, const struct mono_table_walk *walk)
{
	uint64_t chunk = chunk_at(reader, walk->table, walk->chunk);
	return hash_mix(hash_mix(0, chunk), reader_u64(reader, chunk + MONO_CHUNK_LAST_TOMBSTONE));
}

/* More new entries than fit in a chunk, within the code that was freed, replace the table. */
bool mono_table_has_tombstone(struct reader *reader, uint64_t table, uint64_t address)
{
	struct mono_table_walk walk = { .table = table };
	struct mono_entry entry;

	seek(reader, &walk, address);
	for (size_t n = 0; n <= MONO_CHUNK_MAX_ENTRIES && mono_table_next(reader, &walk, &entry);
	     n++)
		if (!entry.owner && covers(&entry, address))
			return true;
	return false;
}

/* An item of the list has its size first. */
static struct memory_span find_unwind_ops(struct reader *reader, uint64_t list, uint32_t index)
{
	uint64_t item = reader_u64(reader, list + index * sizeof(uint64_t));
	return (struct memory_span){ item + sizeof(uint32_t), reader_u32(reader, item) };
}

struct list_search {
	const struct target_memory *memory;
	size_t count;
	struct known_ops {
		uint32_t index, size;
		uint8_t bytes[SAMPLE_MAX_BYTES];
	} known[SAMPLE_TRAMPOLINES];
};

static bool is_unwind_list(const uint64_t *words, uint64_t argument)
{
	const struct list_search *search = (const struct list_search *)(uintptr_t)argument;
	struct reader reader = { .memory = search->memory };
	uint8_t bytes[SAMPLE_MAX_BYTES];

	if (words[0] % sizeof(uint64_t) != 0)
		return false;
	for (const struct known_ops *known = search->known; known < search->known + search->count;
	     known++) {
		struct memory_span ops = find_unwind_ops(&reader, words[0], known->index);
		if (ops.size != known->size)
			return false;
		reader_bytes(&reader, ops.address, bytes, ops.size);
		if (reader.error || memcmp(bytes, known->bytes, ops.size) != 0)
			return false;
	}
	return true;
}

static void add_known(struct reader *reader, const struct mono_entry *trampoline,
		      struct list_search *search)
{
	struct known_ops *known = &search->known[search->count];
	known->index = trampoline->unwind_index;
	known->size = reader_u32(reader, trampoline->owner + MONO_TRAMPOLINE_UNWIND_SIZE);
	for (size_t i = 0; i < search->count; i++)
		if (search->known[i].index == known->index)
			return;
	if (known->size == 0 || known->size > sizeof(known->bytes))
		return;
	reader_bytes(reader, reader_u64(reader, trampoline->owner + MONO_TRAMPOLINE_UNWIND_OPS),
		     known->bytes, known->size);
	search->count += !reader->error;
}

uint64_t mono_find_unwind_list(const struct target_memory *memory, const struct runtime *runtime,
			       uint64_t table)
{
	struct reader reader = { .memory = memory };
	struct list_search search = { .memory = memory };
	struct mono_table_walk walk = { .table = table };
	struct mono_entry entry;

	while (search.count < SAMPLE_TRAMPOLINES && mono_table_next(&reader, &walk, &entry))
		if (entry.owner && entry.bits & MONO_ENTRY_IS_TRAMPOLINE)
			add_known(&reader, &entry, &search);
	return search.count > 0 ? variables_search(memory, runtime, SEARCH_BYTES, is_unwind_list,
						   (uintptr_t)&search)
				: 0;
}

static uint32_t read_epilog_size(struct reader *reader, uint64_t address,
				 const struct mono_entry *entry)
{
	if (!(entry->bits & MONO_ENTRY_HAS_EH_PART))
		return 0;
	address += sizeof(*entry) + (entry->bits & MONO_ENTRY_N_CLAUSES) * MONO_CLAUSE_BYTES;
	if (entry->bits & MONO_ENTRY_HAS_GENERIC_PART)
		address += MONO_GENERIC_PART_BYTES;
	if (entry->bits & MONO_ENTRY_HAS_HOLES)
		address += MONO_HOLES_HEAD_BYTES + reader_u16(reader, address) * MONO_HOLE_BYTES;
	return read_count(reader, address + MONO_EH_PART_EPILOG_SIZE, entry->size);
}

/* A method can do without its points, so these have a reader of their own. */
static void find_points(struct reader reader, uint64_t address, struct mono_body *body)
{
	uint32_t head = mono_read_varint(&reader, &address);
	if (!(head & POINTS_FOLLOW))
		address = reader_u64(&reader, address);
	if (!reader.error)
		body->points = (struct memory_span){ address, head >> POINTS_SIZE_SHIFT };
	body->has_debugger_points = head & POINTS_FOR_DEBUGGER;
}

struct mono_body mono_entry_body(struct reader *reader, const struct mono_table_walk *walk,
				 const struct mono_entry *entry, uint64_t unwind_list)
{
	struct mono_body body = { .start = entry->start, .size = entry->size };

	body.epilog = entry->size - read_epilog_size(reader, walk->address, entry);
	body.unwind_ops =
		find_unwind_ops(reader, reader_u64(reader, unwind_list), entry->unwind_index);
	if (entry->points)
		find_points(*reader, entry->points, &body);
	return body;
}
