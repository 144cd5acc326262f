#include "symbols/metadata/il.h"

#define HEADER_FORMAT_MASK 3
#define HEADER_TINY 2
#define HEADER_FAT 3
#define HEADER_HAS_SECTION 8
#define SECTION_IS_FAT 0x40
#define SECTION_HEADER_BYTES 4
#define SMALL_CLAUSE_BYTES 12
#define FAT_CLAUSE_BYTES 24
#define CLAUSE_IS_FILTER 1

#define LOAD_ZERO 0x16 /* those for 1 to 8 follow */
#define LOAD_BYTE 0x1f
#define LOAD_NUMBER 0x20
#define DUPLICATE 0x25
#define STORE_FIELD 0x7d
#define SWITCH 0x45
#define PREFIX 0xfe
#define PREFIXED(byte) (0x100 + (byte))

struct fat_header {
	uint16_t flags; /* the top four bits are its size in words */
	uint16_t max_stack;
	uint32_t code_size, locals;
};

static const uint8_t operand_sizes[PREFIXED(0x100)] = {
	[0x0e ... 0x13] = 1,
	[0x1f] = 1,
	[0x20] = 4,
	[0x21] = 8,
	[0x22] = 4,
	[0x23] = 8,
	[0x27 ... 0x29] = 4,
	[0x2b ... 0x37] = 1,
	[0x38 ... 0x44] = 4,
	[0x6f ... 0x75] = 4,
	[0x79] = 4,
	[0x7b ... 0x81] = 4,
	[0x8c ... 0x8d] = 4,
	[0x8f] = 4,
	[0xa3 ... 0xa5] = 4,
	[0xc2] = 4,
	[0xc6] = 4,
	[0xd0] = 4,
	[0xdd] = 4,
	[0xde] = 1,
	[PREFIXED(0x06)... PREFIXED(0x07)] = 4,
	[PREFIXED(0x09)... PREFIXED(0x0e)] = 2,
	[PREFIXED(0x12)] = 1,
	[PREFIXED(0x15)... PREFIXED(0x16)] = 4,
	[PREFIXED(0x19)] = 1,
	[PREFIXED(0x1c)] = 4,
};

static uint32_t take_field(struct cursor *clause, bool is_fat)
{
	return is_fat ? cursor_u32(clause) : cursor_u16(clause);
}

static uint32_t take_length(struct cursor *clause, bool is_fat)
{
	return is_fat ? cursor_u32(clause) : cursor_u8(clause);
}

static void read_handlers(struct reader *reader, uint64_t section, struct buffer *out)
{
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
	uint32_t header = reader_u32(reader, section);
	bool is_fat = header & SECTION_IS_FAT;
	size_t clause_size = is_fat ? FAT_CLAUSE_BYTES : SMALL_CLAUSE_BYTES;
	size_t count = (is_fat ? header >> 8 : (uint8_t)(header >> 8)) / clause_size;

	if (count > IL_MAX_CLAUSES)
		reader_fail(reader, -E2BIG);
	reader_append(reader, section + SECTION_HEADER_BYTES, count * clause_size, &bytes);
	for (struct cursor clause = cursor_over(bytes.bytes, bytes.size); clause.left > 0;) {
		uint32_t flags = take_field(&clause, is_fat);
		take_field(&clause, is_fat); /* these two give the try block */
		take_length(&clause, is_fat);
		uint32_t start = take_field(&clause, is_fat);
		uint32_t end = start + take_length(&clause, is_fat), filter = cursor_u32(&clause);
		if (flags & CLAUSE_IS_FILTER)
			start = filter;
		buffer_append(out, &(struct il_span){ start, end - start }, sizeof(struct il_span));
	}
	if (out->failed)
		reader_fail(reader, -ENOMEM);
}

void il_body_read(struct reader *reader, const struct pe_image *image, uint32_t rva,
		  struct il_body *out)
{
	uint64_t address = pe_resolve(reader, image, rva, 1);
	uint8_t first = reader_u8(reader, address);
	struct fat_header header;

	if (rva != 0 && (first & HEADER_FORMAT_MASK) == HEADER_TINY) {
		reader_append(reader, address + 1, first >> 2, &out->code);
		return;
	}
	reader_bytes(reader, address, &header, sizeof(header));
	if (rva == 0 || (first & HEADER_FORMAT_MASK) != HEADER_FAT ||
	    header.code_size > IL_MAX_BYTES)
		reader_fail(reader, -EBADMSG);
	uint32_t header_size = (header.flags >> 12) * sizeof(uint32_t);
	reader_append(reader, address + header_size, header.code_size, &out->code);
	if (header.flags & HEADER_HAS_SECTION)
		read_handlers(reader, address + header_size + roundup(header.code_size, 4),
			      &out->handlers);
}

void il_body_deinit(struct il_body *body)
{
	buffer_deinit(&body->code);
	buffer_deinit(&body->handlers);
}

bool il_is_in_handler(const struct il_body *body, uint32_t offset)
{
	const struct il_span *handlers = (const struct il_span *)body->handlers.bytes;
	for (size_t i = 0; i < body->handlers.size / sizeof(*handlers); i++)
		if (offset - handlers[i].start < handlers[i].size)
			return true;
	return false;
}

static enum il_kind kind_of(unsigned code)
{
	switch (code) {
	case 0x0a ... 0x0d:
	case 0x13:
	case PREFIXED(0x0e):
		return IL_STORE_LOCAL;
	case 0x28:
		return IL_CALL;
	case 0x6f:
		return IL_VIRTUAL_CALL;
	case 0x73:
		return IL_NEW_OBJECT;
	case 0x8d:
		return IL_NEW_ARRAY;
	case 0x00 ... 0x09: /* arguments, locals and constants */
	case 0x0e ... 0x12:
	case 0x14 ... 0x26:
	case 0x2a ... 0x6e: /* returns, branches, pointers and arithmetic */
	case 0x72:	    /* a string */
	case 0x7b ... 0x7d: /* instance fields */
	case 0x8e:	    /* an array's length */
	case 0xd1 ... 0xd3: /* conversions */
	case 0xe0:
	case PREFIXED(0x01)... PREFIXED(0x05): /* comparisons */
	case PREFIXED(0x09)... PREFIXED(0x0d):
		return IL_PLAIN;
	default:
		return IL_OTHER;
	}
}

struct il_instruction il_next(struct cursor *code)
{
	unsigned first = cursor_u8(code);
	unsigned number = first == PREFIX ? (unsigned)PREFIXED(cursor_u8(code)) : first;
	struct il_instruction instruction = { .kind = kind_of(number) };

	if (number == SWITCH)
		cursor_take(code, cursor_u32(code) * sizeof(uint32_t));
	else if (instruction.kind >= IL_CALL && instruction.kind <= IL_NEW_ARRAY)
		instruction.token = cursor_u32(code);
	else
		cursor_take(code, operand_sizes[number]);
	return instruction;
}

/* -1 unless the instruction loads a constant that is not negative. */
static int32_t read_constant(struct cursor code)
{
	unsigned first = cursor_u8(&code);
	return first >= LOAD_ZERO && first < LOAD_BYTE ? (int32_t)(first - LOAD_ZERO)
	       : first == LOAD_BYTE		       ? (int8_t)cursor_u8(&code)
	       : first == LOAD_NUMBER		       ? (int32_t)cursor_u32(&code)
						       : -1;
}

/* The compiler writes this as `this.state = local = N`. */
int64_t il_find_suspension(const struct il_body *body, int32_t state)
{
	struct cursor code = cursor_over(body->code.bytes, body->code.size);
	while (code.left > 0 && !code.failed) {
		size_t offset = body->code.size - code.left;
		bool loads_state = read_constant(code) == state;
		il_next(&code);
		struct cursor rest = code;
		if (loads_state && cursor_u8(&rest) == DUPLICATE &&
		    il_next(&rest).kind == IL_STORE_LOCAL && cursor_u8(&rest) == STORE_FIELD)
			return (int64_t)offset;
	}
	return -1;
}
