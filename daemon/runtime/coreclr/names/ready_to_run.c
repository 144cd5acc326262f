#include "daemon/runtime/coreclr/names/ready_to_run.h"

#include "base/array.h"
#include "daemon/arch/arch.h"

#define HEADER_MAGIC 0x525452 /* "RTR" */
#define SECTION_RUNTIME_FUNCTIONS 102
#define SECTION_EXCEPTIONS 104
#define SECTION_DEBUG_INFO 105
#define SECTION_HOT_COLD_MAP 120
#define BUCKET_ENTRIES 4
#define BUCKET_OVERFLOWED (UINT64_C(1) << 63) /* in its first value */
#define CLAUSE_IS_FILTER 1

struct header {
	uint32_t magic;
	uint16_t major_version, minor_version;
	uint32_t flags;
	uint32_t n_sections;
};

struct section {
	uint32_t kind;
	uint32_t rva;
	uint32_t size;
};

struct bucket {
	uint64_t keys[BUCKET_ENTRIES];
	uint64_t values[BUCKET_ENTRIES];
};

/* A row of the tables that are sorted by their first column. */
struct pair {
	uint32_t key;
	uint32_t value;
};

struct clause {
	uint32_t flags;
	uint32_t try_start, try_end;
	uint32_t handler_start, handler_end;
	uint32_t filter_start;
};

struct image {
	uint64_t base;
	uint64_t info, buckets;
	unsigned major_version;
	struct section functions, exceptions, debug_info, hot_cold;
};

/* The runtime's HashMap uses double hashing. Its first bucket holds the number of buckets. */
static uint64_t find_entry_point(struct reader *reader, const struct image *image, uint32_t rva)
{
	uint64_t key = image->base + rva;
	uint32_t n_buckets = reader_u32(reader, image->buckets);
	if (n_buckets < 2)
		return 0;
	uint32_t position = key >> 2, step = 1 + ((uint32_t)(key >> 5) + 1) % (n_buckets - 1);

	for (unsigned i = 0; i < READY_TO_RUN_MAX_PROBES; i++, position += step) {
		struct bucket bucket;
		reader_bytes(reader, image->buckets + (1 + position % n_buckets) * sizeof(bucket),
			     &bucket, sizeof(bucket));
		for (unsigned entry = 0; entry < BUCKET_ENTRIES; entry++)
			if (bucket.keys[entry] == key)
				return bucket.values[entry] << 1;
		if (!(bucket.values[0] & BUCKET_OVERFLOWED))
			break;
	}
	return 0;
}

static void find_sections(struct reader *reader, const struct names_layout *layout,
			  struct image *image)
{
	uint64_t address = reader_u64(reader, image->info + layout->ready_to_run_header);
	struct header header;
	struct section sections[READY_TO_RUN_MAX_SECTIONS];
	reader_bytes(reader, address, &header, sizeof(header));
	if (header.magic != HEADER_MAGIC || header.n_sections > ARRAY_SIZE(sections)) {
		reader_fail(reader, -EBADMSG);
		return;
	}
	reader_bytes(reader, address + sizeof(header), sections,
		     header.n_sections * sizeof(*sections));
	image->major_version = header.major_version;
	for (unsigned i = 0; i < header.n_sections; i++)
		if (sections[i].kind == SECTION_RUNTIME_FUNCTIONS)
			image->functions = sections[i];
		else if (sections[i].kind == SECTION_EXCEPTIONS)
			image->exceptions = sections[i];
		else if (sections[i].kind == SECTION_DEBUG_INFO)
			image->debug_info = sections[i];
		else if (sections[i].kind == SECTION_HOT_COLD_MAP)
			image->hot_cold = sections[i];
}

/* Returns the address of the last pair whose key is at most `key`, or 0. */
static uint64_t search_pairs(struct reader *reader, const struct image *image,
			     const struct section *section, uint32_t key)
{
	uint64_t pairs = image->base + section->rva;
	uint32_t low = 0, high = section->size / sizeof(struct pair);
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (reader_u32(reader, pairs + middle * sizeof(struct pair)) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low > 0 ? pairs + (low - 1) * sizeof(struct pair) : 0;
}

static uint32_t function_start(struct reader *reader, const struct image *image, uint64_t index)
{
	return reader_u32(reader,
			  image->base + image->functions.rva + index * RUNTIME_FUNCTION_BYTES);
}

/* Cold parts follow all other code. The map leads from a method's first one to its start. */
static bool find_hot_part(struct reader *reader, const struct image *image, uint32_t index,
			  uint32_t *rva)
{
	uint64_t pair = search_pairs(reader, image, &image->hot_cold, index);
	if (!pair)
		return false;
	*rva = function_start(reader, image,
			      reader_u32(reader, pair + offsetof(struct pair, value)));
	return true;
}

/*
 * A funclet follows its method, but so does a method that has never run. Only the clauses tell
 * them apart. Each method's clauses end where those of the next begin.
 */
static bool find_funclet_parent(struct reader *reader, const struct image *image, uint32_t *rva)
{
	uint64_t address = search_pairs(reader, image, &image->exceptions, *rva);
	if (!address)
		return false;
	struct pair methods[2];
	reader_bytes(reader, address, methods, sizeof(methods));
	uint32_t n_clauses = (methods[1].value - methods[0].value) / sizeof(struct clause);
	uint32_t offset = *rva - methods[0].key;

	for (uint32_t i = 0; i < MIN(n_clauses, READY_TO_RUN_MAX_CLAUSES) && !reader->error; i++) {
		struct clause clause;
		reader_bytes(reader, image->base + methods[0].value + i * sizeof(clause), &clause,
			     sizeof(clause));
		if (clause.handler_start == offset ||
		    ((clause.flags & CLAUSE_IS_FILTER) && clause.filter_start == offset)) {
			*rva = methods[0].key;
			return true;
		}
	}
	return false;
}

static struct image open_image(struct reader *reader, const struct names_layout *layout,
			       const struct ready_to_run_location *location)
{
	uint64_t own = reader_u64(reader, location->module + layout->module_ready_to_run);
	uint64_t info = reader_u64(reader, own + layout->ready_to_run_composite);
	return (struct image){
		.base = location->image_base,
		.info = info,
		.buckets = reader_u64(reader, info + layout->ready_to_run_entry_points +
						      layout->hash_map_buckets),
	};
}

uint64_t ready_to_run_find_method(struct reader *reader, const struct names_layout *layout,
				  const struct ready_to_run_location *location)
{
	struct image image = open_image(reader, layout, location);
	uint32_t rva = location->begin_rva;
	uint64_t method = find_entry_point(reader, &image, rva);
	if (method)
		return method;

	find_sections(reader, layout, &image);
	if (find_hot_part(reader, &image, location->index, &rva) ||
	    find_funclet_parent(reader, &image, &rva))
		method = find_entry_point(reader, &image, rva);
	if (!method)
		reader_fail(reader, -ENOENT);
	return method;
}

struct ready_to_run_debug_index
ready_to_run_find_debug_index(struct reader *reader, const struct names_layout *layout,
			      const struct ready_to_run_location *location)
{
	struct image image = open_image(reader, layout, location);
	uint32_t rva = location->begin_rva, index = location->index;

	find_sections(reader, layout, &image);
	if (image.debug_info.size == 0 || find_hot_part(reader, &image, index, &rva))
		reader_fail(reader, -ENODATA);
	if (!find_entry_point(reader, &image, rva) && find_funclet_parent(reader, &image, &rva))
		index = ARRAY_COUNT_LEADING(index, i, function_start(reader, &image, i) < rva);
	return (struct ready_to_run_debug_index){ image.base + image.debug_info.rva, index,
						  image.base + rva, image.major_version };
}
