#include "daemon/runtime/mono/aot.h"

#include "base/array.h"
#include "daemon/runtime/mono/code_table.h"
#include "daemon/runtime/mono/layout.h"

#define MAX_GROUP_SIZE 256
#define CLAUSE_IS_FILTER 1
#define CLAUSE_IS_FINALLY 2

enum record_flags {
	RECORD_IS_GENERIC = 1,
	RECORD_HAS_UNWIND_OPS = 2,
	RECORD_HAS_CLAUSES = 4,
	RECORD_HAS_POINTS = 8,
	RECORD_IS_FROM_LLVM = 16,
	RECORD_HAS_HOLES = 32,
	RECORD_HAS_EH_PART = 128,
};

/* Packed numbers in the target's memory. */
struct stream {
	struct reader *reader;
	uint64_t at;
};

void mono_aot_deinit(struct mono_aot *aot)
{
	for (size_t i = 0; i < aot->count; i++)
		free(aot->images[i].sorted);
	free(TAKE_PTR(aot->images));
	charge_release(&aot->memory);
}

static size_t count_images_from(const struct mono_aot *aot, uint64_t address)
{
	return ARRAY_COUNT_LEADING(aot->count, i, aot->images[i].start <= address);
}

struct mono_aot_image *mono_aot_find_image(const struct mono_aot *aot, uint64_t address)
{
	size_t n = count_images_from(aot, address);
	return n > 0 && address < aot->images[n - 1].end ? &aot->images[n - 1] : NULL;
}

/* 0 unless the module has a description of its file, in a known version. */
static uint32_t count_methods(struct reader *reader, uint64_t module, uint64_t start)
{
	static const uint32_t offsets[] = { MONO_AOT_FILE_IN_6_8, MONO_AOT_FILE_IN_6_12 };

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		uint64_t file = module + offsets[i];
		uint32_t version = reader_u32(reader, file + MONO_AOT_FILE_VERSION);
		if (version >= MONO_AOT_OLDEST_VERSION && version <= MONO_AOT_NEWEST_VERSION &&
		    reader_u64(reader, file + MONO_AOT_FILE_CODE_START) == start)
			return reader_u32(reader, file + MONO_AOT_FILE_N_METHODS);
	}
	return 0;
}

/* What LLVM compiled has an entry of its own. It is passed over, as is an image that is too big. */
static int add_image(struct mono_aot *aot, struct reader reader, const struct mono_entry *entry)
{
	uint64_t module = reader_u64(&reader, entry->owner + MONO_IMAGE_AOT_MODULE);
	struct mono_aot_image image = { .image = entry->owner };

	image.start = reader_u64(&reader, module + MONO_AOT_CODE_START);
	image.methods_end = reader_u64(&reader, module + MONO_AOT_CODE_END);
	image.end = reader_u64(&reader, module + MONO_AOT_STUBS_END);
	image.end = MAX(image.end, image.methods_end);
	image.addresses = reader_u64(&reader, module + MONO_AOT_METHODS);
	image.blob = reader_u64(&reader, module + MONO_AOT_BLOB);
	image.record_offsets = reader_u64(&reader, module + MONO_AOT_RECORD_OFFSETS);
	image.unwind_ops = reader_u64(&reader, module + MONO_AOT_UNWIND_OPS);
	image.n_addresses = count_methods(&reader, module, image.start);
	if (reader.error || image.start != entry->start || entry->size == 0 ||
	    image.methods_end != entry->start + entry->size ||
	    image.end - image.start > UINT32_MAX || image.n_addresses == 0 ||
	    image.n_addresses > MONO_AOT_MAX_METHODS || aot->count == MONO_AOT_MAX_IMAGES)
		return reader.error;

	int r = ARRAY_RESERVE(aot->images, aot->capacity, aot->count + 1);
	if (r < 0)
		return r;
	size_t at = count_images_from(aot, image.start);
	memmove(aot->images + at + 1, aot->images + at, (aot->count++ - at) * sizeof(image));
	aot->images[at] = image;
	return 0;
}

void mono_aot_refresh(struct mono_aot *aot, const struct target_memory *memory,
		      uint64_t root_domain)
{
	struct reader reader = { .memory = memory };
	struct mono_table_walk walk = { .table = reader_u64(&reader,
							    root_domain + MONO_DOMAIN_AOT_TABLE) };
	uint32_t n_listed = walk.table ? reader_u32(&reader, walk.table + MONO_TABLE_N_ENTRIES) : 0;
	struct mono_entry entry;
	uint32_t n_read = 0;

	if (n_listed == aot->n_listed)
		return;
	while (mono_table_next(&reader, &walk, &entry))
		n_read += mono_aot_find_image(aot, entry.start) ||
			  add_image(aot, reader, &entry) == 0;
	if (n_read == n_listed || aot->count == MONO_AOT_MAX_IMAGES)
		aot->n_listed = n_listed;
}

static int compare_methods(const void *a, const void *b)
{
	uint32_t first = ((const struct mono_aot_method *)a)->offset,
		 second = ((const struct mono_aot_method *)b)->offset;
	return (first > second) - (first < second);
}

static int sort_methods(struct mono_aot *aot, const struct target_memory *memory,
			struct mono_aot_image *image)
{
	size_t n_bytes = image->n_addresses * sizeof(*image->sorted), count = 0;
	int r = charge_cover(&aot->memory, aot->n_bytes + n_bytes);
	if (r < 0)
		return r;
	_cleanup_free_ uint64_t *addresses = calloc(image->n_addresses, sizeof(*addresses));
	_cleanup_free_ struct mono_aot_method *sorted = malloc(n_bytes);
	if (!addresses || !sorted)
		return -ENOMEM;
	r = memory_read(memory, image->addresses, addresses,
			image->n_addresses * sizeof(*addresses));
	if (r < 0)
		return r;

	/* A method that was not compiled has an address outside the image. */
	for (uint32_t i = 0; i < image->n_addresses; i++)
		if (addresses[i] >= image->start && addresses[i] < image->methods_end)
			sorted[count++] =
				(struct mono_aot_method){ addresses[i] - image->start, i };
	qsort(sorted, count, sizeof(*sorted), compare_methods);
	image->sorted = TAKE_PTR(sorted);
	image->n_sorted = count;
	aot->n_bytes += n_bytes;
	return 0;
}

/* As ECMA-335 packs numbers, but 0xff is followed by all 32 bits. */
static uint32_t take(struct stream *stream)
{
	uint8_t first = reader_u8(stream->reader, stream->at++);
	if (first < 0x80)
		return first;
	uint32_t number = first == 0xff ? 0 : first & (first < 0xc0 ? 0x3f : 0x1f);
	for (unsigned n = first == 0xff ? 4 : first < 0xc0 ? 1 : 3; n > 0; n--)
		number = number << 8 | reader_u8(stream->reader, stream->at++);
	return number;
}

static void skip(struct stream *stream, uint64_t n_numbers)
{
	for (; n_numbers > 0 && !stream->reader->error; n_numbers--)
		take(stream);
}

static void skip_sized(struct stream *stream)
{
	uint32_t size = take(stream);
	stream->at += size;
}

/* The offsets come in groups. Each group starts with one in full, and goes on with differences. */
static uint32_t find_record(struct reader *reader, uint64_t table, uint32_t index)
{
	struct {
		uint32_t count, group_size, n_groups, width;
	} head;

	reader_bytes(reader, table, &head, sizeof(head));
	if (index >= head.count || head.group_size == 0 || head.group_size > MAX_GROUP_SIZE ||
	    (head.width != sizeof(uint16_t) && head.width != sizeof(uint32_t))) {
		reader_fail(reader, -EBADMSG);
		return 0;
	}
	uint64_t groups = table + sizeof(head), group = index / head.group_size;
	struct stream stream = { reader, groups + (uint64_t)head.n_groups * head.width };
	stream.at += reader_number(reader, groups + group * head.width, head.width);
	uint32_t offset = 0;
	for (uint32_t i = 0; i <= index % head.group_size; i++)
		offset += take(&stream);
	return offset;
}

static void skip_clauses(struct stream *stream)
{
	for (uint32_t n = take(stream); n > 0 && !stream->reader->error; n--) {
		uint32_t kind = take(stream);
		if (kind != 0)
			take(stream); /* where the exception is kept */
		if (kind == CLAUSE_IS_FILTER || kind == CLAUSE_IS_FINALLY)
			take(stream);
		else
			skip_sized(stream); /* the type that it catches */
		skip(stream, 3);
	}
}

/* This says where shared code keeps its type arguments, and which method it is. */
static void skip_generic_part(struct stream *stream)
{
	uint32_t n_places = take(stream);
	for (uint32_t i = 0; i < n_places && !stream->reader->error; i++) {
		bool is_in_register = take(stream);
		skip(stream, 2 + !is_in_register + (i > 0));
	}
	skip(stream, n_places == 0 ? 3 : 0);
	skip_sized(stream);
	take(stream);
}

/* `body` comes with the size that there is room for. */
static void read_record(struct stream *stream, uint64_t unwind_ops, struct mono_body *body)
{
	uint32_t flags = take(stream), epilog_size = 0;
	struct stream ops = { stream->reader, unwind_ops + take(stream) };
	uint32_t n_holes = flags & RECORD_HAS_HOLES ? take(stream) : 0;
	uint32_t size = flags & RECORD_HAS_EH_PART ? take(stream) : body->size;

	if (flags & RECORD_HAS_CLAUSES)
		skip_clauses(stream);
	skip(stream, 3 * (uint64_t)n_holes);
	if (flags & RECORD_HAS_EH_PART) {
		take(stream); /* the frame's size */
		epilog_size = take(stream);
	}
	if (!(flags & RECORD_HAS_UNWIND_OPS) || flags & RECORD_IS_FROM_LLVM || size > body->size ||
	    epilog_size > size)
		reader_fail(stream->reader, -EBADMSG);
	body->size = size;
	body->epilog = size - epilog_size;
	body->unwind_ops.size = take(&ops);
	body->unwind_ops.address = ops.at;

	if (!(flags & RECORD_HAS_POINTS))
		return;
	if (flags & RECORD_IS_GENERIC)
		skip_generic_part(stream);
	body->has_debugger_points = mono_read_varint(stream->reader, &stream->at);
	body->points.size = mono_read_varint(stream->reader, &stream->at);
	body->points.address = stream->at;
}

bool mono_aot_find_method(struct mono_aot *aot, struct reader *reader, struct mono_aot_image *image,
			  uint64_t address, struct mono_body *body, uint32_t *index)
{
	if (address >= image->methods_end ||
	    (!image->sorted && reader_fail(reader, sort_methods(aot, reader->memory, image)) < 0))
		return false;
	size_t n = ARRAY_COUNT_LEADING(image->n_sorted, i,
				       image->sorted[i].offset <= address - image->start);
	if (n == 0)
		return false;

	uint64_t start = image->start + image->sorted[n - 1].offset;
	uint64_t next =
		n < image->n_sorted ? image->start + image->sorted[n].offset : image->methods_end;
	*index = image->sorted[n - 1].index;
	*body = (struct mono_body){ .start = start, .size = next - start };
	struct stream record = { reader,
				 image->blob + find_record(reader, image->record_offsets, *index) };
	read_record(&record, image->unwind_ops, body);
	return !reader->error && address - start < body->size;
}
