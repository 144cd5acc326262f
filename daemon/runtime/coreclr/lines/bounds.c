#include "daemon/runtime/coreclr/lines/bounds.h"

#include "base/cursor.h"
#include "symbols/metadata/pe.h"

#define MAX_BYTES (8 * BOUNDS_MAX)
#define MAX_NIBBLES 11 /* of one number */
#define HEADER_MAX_BYTES 40
#define PAGE_BYTES 4096
#define NIBBLE_CONTINUES 8

/* These come before the real IL offsets, and so are stored as 0, 1 and 2. */
#define IL_EPILOG (UINT32_MAX - 2)
#define IL_PROLOG (UINT32_MAX - 1)

/* Up to .NET 10, the JIT's debug info starts with a byte that announces two optional parts. */
#define HAS_PATCHPOINTS 1
#define HAS_INLINE_TREE 2
#define NET10_HAS_ORIGINAL_BOUNDS UINT32_MAX
#define NET11_IS_LONG_HEADER 0
#define NET11_LATER_PARTS 3

#define IMAGE_VERSION_OF_NET10 16
#define IMAGE_VERSION_OF_NET11 17
#define ARRAY_BLOCK_ENTRIES 16
#define NODE_HAS_LEFT 1
#define NODE_HAS_RIGHT 2

struct patchpoint_layout {
	uint32_t n_locals, size; /* a word for each local follows */
};

static const struct patchpoint_layout patchpoint_layouts[] = {
	[BOUNDS_OF_NET8] = { 8, 32 },
	[BOUNDS_OF_NET10] = { 16, 40 },
};

/* A stream of bits, the lowest first. As with a cursor, reading past the end yields zeros. */
struct bits {
	struct cursor bytes;
	uint64_t held;
	unsigned n_held;
};

static uint32_t take_bits(struct bits *bits, unsigned count)
{
	for (; bits->n_held < count; bits->n_held += 8)
		bits->held |= (uint64_t)cursor_u8(&bits->bytes) << bits->n_held;
	uint32_t value = bits->held & ((UINT64_C(1) << count) - 1);
	bits->held >>= count;
	bits->n_held -= count;
	return value;
}

/* Each nibble has three bits of the number, the highest first. */
static uint32_t take_number(struct bits *bits)
{
	uint32_t value = 0;
	for (unsigned i = 0; i < MAX_NIBBLES; i++) {
		uint32_t nibble = take_bits(bits, 4);
		value = value << 3 | (nibble & ~NIBBLE_CONTINUES);
		if (!(nibble & NIBBLE_CONTINUES))
			return value;
	}
	cursor_fail(&bits->bytes);
	return 0;
}

/*
 * The header gives the size of each part. When a profiler has rewritten the method, .NET 10 and
 * later keep a second list for the original IL, which is the IL that the PDB describes.
 */
static struct memory_span find_list(struct reader *reader, enum bounds_format format,
				    uint64_t address)
{
	uint8_t header[HEADER_MAX_BYTES];
	size_t n_bytes = MIN(sizeof(header), PAGE_BYTES - address % PAGE_BYTES);
	reader_bytes(reader, address, header, n_bytes);
	/* The header may be shorter than this, and the next page need not exist. */
	if (n_bytes < sizeof(header) &&
	    memory_read(reader->memory, address + n_bytes, header + n_bytes,
			sizeof(header) - n_bytes) == 0)
		n_bytes = sizeof(header);

	struct bits bits = { .bytes = cursor_over(header, n_bytes) };
	uint32_t size = take_number(&bits), original_size = 0;
	uint64_t original_offset = 0;
	if (format == BOUNDS_OF_NET10 && size == NET10_HAS_ORIGINAL_BOUNDS) {
		original_offset = size = take_number(&bits);
		original_size = take_number(&bits);
		take_number(&bits); /* the size of the variables */
	} else if (format == BOUNDS_OF_NET11 && size == NET11_IS_LONG_HEADER) {
		size = take_number(&bits);
		original_offset = (uint64_t)size + take_number(&bits);
		original_size = take_number(&bits);
		for (unsigned i = 0; i < NET11_LATER_PARTS; i++)
			take_number(&bits);
	} else {
		take_number(&bits);
	}
	if (bits.bytes.failed)
		reader_fail(reader, -EBADMSG);
	address += bits.bytes.at - header;
	return original_size ? (struct memory_span){ address + original_offset, original_size }
			     : (struct memory_span){ address, size };
}

static bool decode(struct bits *bits, enum bounds_format format, struct buffer *out)
{
	uint32_t count = take_number(bits), native_bits = 0, il_bits = 0;
	struct bound bound = { 0 };

	if (format != BOUNDS_OF_NET8) {
		native_bits = take_number(bits) + 1;
		il_bits = take_number(bits) + 1;
		take_bits(bits, bits->n_held); /* the entries start at a whole byte */
	}
	if (count > BOUNDS_MAX || native_bits > 32 || il_bits > 32 ||
	    !buffer_reserve(out, count * sizeof(bound)))
		return false;
	for (uint32_t i = 0; i < count && !bits->bytes.failed; i++) {
		if (format == BOUNDS_OF_NET8) {
			bound.native_offset += take_number(bits);
			bound.il_offset = IL_EPILOG + take_number(bits);
			take_number(bits); /* flags */
		} else {
			take_bits(bits, format == BOUNDS_OF_NET10 ? 2 : 3);
			bound.native_offset += take_bits(bits, native_bits);
			bound.il_offset = IL_EPILOG + take_bits(bits, il_bits);
		}
		buffer_append(out, &bound, sizeof(bound));
	}
	return !bits->bytes.failed && !out->failed;
}

static void fill_prologs_and_epilogs(struct bound *bounds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (bounds[i].il_offset == IL_EPILOG)
			bounds[i].il_offset = i > 0 ? bounds[i - 1].il_offset : BOUND_NO_IL;
	for (uint32_t later = BOUND_NO_IL; count-- > 0;) {
		if (bounds[count].il_offset == IL_PROLOG)
			bounds[count].il_offset = later;
		else if (bounds[count].il_offset != BOUND_NO_IL)
			later = bounds[count].il_offset;
	}
}

static uint64_t find_jit_header(struct reader *reader, const struct names_layout *layout,
				const struct code_location *location)
{
	uint64_t address = reader_u64(reader, location->jit.header + layout->header_debug_info);
	if (!address || layout->bounds_format == BOUNDS_UNKNOWN)
		reader_fail(reader, -ENODATA);
	if (reader->error || layout->bounds_format == BOUNDS_OF_NET11)
		return address;

	const struct patchpoint_layout *patchpoints = &patchpoint_layouts[layout->bounds_format];
	uint8_t flags = reader_u8(reader, address++);
	if (flags & ~(HAS_PATCHPOINTS | HAS_INLINE_TREE))
		reader_fail(reader, -EBADMSG);
	if (flags & HAS_PATCHPOINTS)
		address += patchpoints->size +
			   sizeof(uint32_t) * reader_u32(reader, address + patchpoints->n_locals);
	if (flags & HAS_INLINE_TREE)
		address += sizeof(uint32_t) + reader_u32(reader, address);
	return address;
}

/* An image's numbers start with as many set bits as they have further bytes. */
static uint32_t read_image_number(struct reader *reader, uint64_t *address)
{
	unsigned size = 1 + __builtin_ctz(~(unsigned)reader_u8(reader, *address));
	if (size > 1 + sizeof(uint32_t)) {
		reader_fail(reader, -EBADMSG);
		return 0;
	}
	uint64_t value = reader_number(reader, TAKE(*address, *address + size), size);
	return value >> (size > sizeof(uint32_t) ? 8 : size);
}

/* The array has a table of blocks, and each block is a binary tree of the entries that exist. */
static uint64_t find_array_entry(struct reader *reader, uint64_t array, uint32_t index)
{
	uint32_t header = read_image_number(reader, &array);
	size_t width = 1 << MIN(header & 3, 2);
	uint64_t node =
		array + reader_number(reader, array + index / ARRAY_BLOCK_ENTRIES * width, width);

	if (index >= header >> 2)
		reader_fail(reader, -ENODATA);
	for (unsigned bit = ARRAY_BLOCK_ENTRIES / 2; bit > 0; bit /= 2) {
		uint64_t after = node;
		uint32_t value = read_image_number(reader, &after);
		if (value == (index % ARRAY_BLOCK_ENTRIES) << 2) /* a leaf */
			return after;
		if (!(value & (index & bit ? NODE_HAS_RIGHT : NODE_HAS_LEFT)))
			reader_fail(reader, -ENODATA);
		node = index & bit ? node + (value >> 2) : after;
	}
	return node;
}

/* Methods with equal debug info share it, and the later ones say how far back it is. */
static uint64_t find_image_header(struct reader *reader,
				  const struct ready_to_run_debug_index *debug)
{
	uint64_t entry = find_array_entry(reader, debug->table, debug->index), after = entry;
	uint32_t distance = read_image_number(reader, &after);
	return distance ? entry - distance : after;
}

uint64_t bounds_read(struct reader *reader, const struct names_layout *layout,
		     const struct code_location *location, struct buffer *out)
{
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
	enum bounds_format format = layout->bounds_format;
	uint64_t start, header;

	if (location->kind == CODE_JIT) {
		start = location->jit.start;
		header = find_jit_header(reader, layout, location);
	} else {
		struct ready_to_run_debug_index debug =
			ready_to_run_find_debug_index(reader, layout, &location->ready_to_run);
		start = debug.method_start;
		header = find_image_header(reader, &debug);
		if (format == BOUNDS_UNKNOWN)
			reader_fail(reader, -ENODATA);
		format = debug.major_version < IMAGE_VERSION_OF_NET10	? BOUNDS_OF_NET8
			 : debug.major_version < IMAGE_VERSION_OF_NET11 ? BOUNDS_OF_NET10
									: BOUNDS_OF_NET11;
	}
	struct memory_span list = find_list(reader, format, header);
	if (list.size == 0 || list.size > MAX_BYTES)
		reader_fail(reader, -ENODATA);
	reader_append(reader, list.address, list.size, &bytes);

	struct bits bits = { .bytes = cursor_over(bytes.bytes, bytes.size) };
	if (reader->error || !decode(&bits, format, out))
		reader_fail(reader, -EBADMSG);
	fill_prologs_and_epilogs((struct bound *)out->bytes, out->size / sizeof(struct bound));
	return start;
}
