#include "daemon/arch/x86_64/instruction.h"

#include "base/cleanup.h"
#include "base/cursor.h"

#define PAGE_BYTES 4096
#define CALL_MAX_BYTES 7 /* prefixes aside */
#define REX_W 8
#define REX_R 4
#define REX_B 1

/*
 * What follows each opcode, sixteen to a row:
 *   .  nothing       m  ModRM          p  it is a prefix       x  invalid, or decoded apart
 *   b  imm8          B  ModRM, imm8    w  imm16                e  imm16, imm8
 *   z  imm16 or 32   Z  ModRM, the same                        v  imm16, 32 or 64
 *   a  an address    t  ModRM, and imm8 for TEST               T  the same with imm16 or 32
 */
static const char one_byte_operands[] = "mmmmbzxxmmmmbzxx"
					"mmmmbzxxmmmmbzxx"
					"mmmmbzpxmmmmbzpx"
					"mmmmbzpxmmmmbzpx"
					"pppppppppppppppp"
					"................"
					"xxxmppppzZbB...."
					"bbbbbbbbbbbbbbbb"
					"BZxBmmmmmmmmmmmm"
					"..........x....."
					"aaaa....bz......"
					"bbbbbbbbvvvvvvvv"
					"BBw.xxBZe.w..bx."
					"mmmmxxx.mmmmmmmm"
					"bbbbbbbbzzxb...."
					"p.pp..tT......mm";
static const char two_byte_operands[] = "mmmmx.....x.xm.B"
					"mmmmmmmmmmmmmmmm"
					"mmmmxxxxmmmmmmmm"
					"......x.xxxxxxxx"
					"mmmmmmmmmmmmmmmm"
					"mmmmmmmmmmmmmmmm"
					"mmmmmmmmmmmmmmmm"
					"BBBBmmm.mmxxmmmm"
					"zzzzzzzzzzzzzzzz"
					"mmmmmmmmmmmmmmmm"
					"...mBmxx...mBmmm"
					"mmmmmmmmmmBmmmmm"
					"mmBmBBBm........"
					"mmmmmmmmmmmmmmmm"
					"mmmmmmmmmmmmmmmm"
					"mmmmmmmmmmmmmmmm";

enum opcode_map {
	MAP_ONE_BYTE,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A
};

struct fields {
	uint8_t rex, map, opcode;
	bool operand_16, vector;
	uint8_t reg;   /* ModRM's middle field, with its REX bit */
	int8_t direct; /* the register that ModRM names, or -1 for memory */
	int8_t base;   /* the only register in a memory operand, or -1 */
	int32_t displacement, immediate;
};

static void read_opcode(struct cursor *cursor, struct fields *fields)
{
	uint8_t byte = cursor_u8(cursor);
	for (; one_byte_operands[byte] == 'p'; byte = cursor_u8(cursor)) {
		fields->rex = (byte & 0xf0) == 0x40 ? byte : 0;
		fields->operand_16 |= byte == 0x66;
	}
	fields->vector = byte == 0xc5 || byte == 0xc4 || byte == 0x62;
	if (fields->vector) {
		uint8_t first = cursor_u8(cursor);
		fields->map = byte == 0xc5 ? MAP_0F : first & 7;
		cursor_take(cursor, byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2);
		byte = cursor_u8(cursor);
	} else if (byte == 0x0f) {
		fields->map = MAP_0F;
		byte = cursor_u8(cursor);
		if (byte == 0x38 || byte == 0x3a) {
			fields->map = byte == 0x38 ? MAP_0F38 : MAP_0F3A;
			byte = cursor_u8(cursor);
		}
	}
	fields->opcode = byte;
}

static int32_t read_signed(struct cursor *cursor, size_t size)
{
	if (size == 1)
		return (int8_t)cursor_u8(cursor);
	if (size == 4)
		return (int32_t)cursor_u32(cursor);
	cursor_take(cursor, size);
	return 0;
}

static void read_modrm(struct cursor *cursor, struct fields *fields)
{
	uint8_t modrm = cursor_u8(cursor), mod = modrm >> 6, low = modrm & 7;
	uint8_t high = fields->rex & REX_B ? 8 : 0;
	bool indexed = false;

	fields->reg = (modrm >> 3 & 7) | (fields->rex & REX_R ? 8 : 0);
	if (mod == 3) {
		fields->direct = (int8_t)(low | high);
		return;
	}
	if (low == X86_SP) {
		uint8_t sib = cursor_u8(cursor);
		indexed = (sib >> 3 & 7) != X86_SP;
		low = sib & 7;
	}
	bool baseless = mod == 0 && low == X86_BP;
	fields->displacement = read_signed(cursor, baseless || mod == 2 ? 4 : mod);
	if (!baseless && !indexed)
		fields->base = (int8_t)(low | high);
}

static char operands_of(const struct fields *fields)
{
	switch (fields->map) {
	case MAP_ONE_BYTE:
		return fields->vector ? 'x' : one_byte_operands[fields->opcode];
	case MAP_0F:
		/* EVEX fills the gaps of this map. */
		return fields->vector && two_byte_operands[fields->opcode] == 'x'
			       ? 'm'
			       : two_byte_operands[fields->opcode];
	case MAP_0F3A:
		return 'B';
	default:
		return 'm';
	}
}

static size_t immediate_size(char operands, const struct fields *fields)
{
	size_t full = fields->operand_16 && !(fields->rex & REX_W) ? 2 : 4;
	bool test = (fields->reg & 7) < 2;

	switch (operands) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'z':
	case 'Z':
		return full;
	case 'v':
		return fields->rex & REX_W ? 8 : full;
	case 'a':
		return 8;
	case 't':
		return test;
	case 'T':
		return test ? full : 0;
	default:
		return 0;
	}
}

static enum operation classify_copy(int to, int from)
{
	if (to == X86_BP && from == X86_SP)
		return OPERATION_BP_FROM_SP;
	if (to != X86_SP)
		return OPERATION_OTHER;
	return from == X86_SP	? OPERATION_ADD_SP
	       : from == X86_BP ? OPERATION_SP_FROM_BP
				: OPERATION_CLOBBER_SP;
}

static enum operation classify_group_5(const struct fields *fields)
{
	switch (fields->reg & 7) {
	case 2:
		return OPERATION_CALL;
	case 4:
		return fields->direct >= 0 ? OPERATION_JUMP_TO_REGISTER
					   : OPERATION_JUMP_THROUGH_MEMORY;
	case 6:
		return OPERATION_PUSH;
	default:
		return OPERATION_OTHER;
	}
}

static enum operation classify_arithmetic(const struct fields *fields, int32_t *value)
{
	enum {
		ADD = 0,
		SUB = 5,
		CMP = 7
	};
	unsigned which = fields->reg & 7;

	if (fields->direct != X86_SP || which == CMP)
		return OPERATION_OTHER;
	if (which == SUB)
		*value = (int32_t)(0 - (uint32_t)*value);
	return which == ADD || which == SUB ? OPERATION_ADD_SP : OPERATION_CLOBBER_SP;
}

static enum operation classify(const struct fields *fields, struct instruction *out)
{
	if (fields->map == MAP_0F && !fields->vector)
		return fields->opcode == 0x0b		 ? OPERATION_TRAP
		       : (fields->opcode & 0xf0) == 0x80 ? OPERATION_BRANCH
							 : OPERATION_OTHER;
	if (fields->map != MAP_ONE_BYTE)
		return OPERATION_OTHER;

	switch (fields->opcode) {
	case 0x01: /* add, and, sub of a register */
	case 0x21:
	case 0x29:
		return fields->direct == X86_SP ? OPERATION_CLOBBER_SP : OPERATION_OTHER;
	case 0x03:
	case 0x23:
	case 0x2b:
		return fields->reg == X86_SP ? OPERATION_CLOBBER_SP : OPERATION_OTHER;
	case 0x50 ... 0x5f:
		out->reg = (int8_t)((fields->opcode & 7) | (fields->rex & REX_B ? 8 : 0));
		return fields->opcode < 0x58 ? OPERATION_PUSH : OPERATION_POP;
	case 0x68:
	case 0x6a:
	case 0x9c:
		return OPERATION_PUSH;
	case 0x8f:
	case 0x9d:
		return OPERATION_POP;
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return OPERATION_BRANCH;
	case 0x81:
	case 0x83:
		return classify_arithmetic(fields, &out->value);
	case 0x89:
		return classify_copy(fields->direct, fields->reg);
	case 0x8b:
		return classify_copy(fields->reg, fields->direct);
	case 0x8d:
		out->value = fields->displacement;
		return classify_copy(fields->reg, fields->base);
	case 0xc2:
	case 0xc3:
		return OPERATION_RETURN;
	case 0xc9:
		return OPERATION_LEAVE;
	case 0xcc:
		return OPERATION_TRAP;
	case 0xe8:
		return OPERATION_CALL;
	case 0xe9:
	case 0xeb:
		return OPERATION_JUMP;
	case 0xf4:
		return OPERATION_HALT;
	case 0xff:
		return classify_group_5(fields);
	default:
		return OPERATION_OTHER;
	}
}

int instruction_decode(const uint8_t *bytes, size_t size, struct instruction *out)
{
	struct cursor cursor = cursor_over(bytes, MIN(size, INSTRUCTION_MAX_BYTES));
	struct fields fields = { .direct = -1, .base = -1 };

	read_opcode(&cursor, &fields);
	char operands = operands_of(&fields);
	if (strchr("mBZtT", operands))
		read_modrm(&cursor, &fields);
	fields.immediate = read_signed(&cursor, immediate_size(operands, &fields));
	if (cursor.failed || operands == 'x')
		return -EILSEQ;

	*out = (struct instruction){
		.value = fields.immediate,
		.reg = -1,
		.size = (uint8_t)(cursor.at - bytes),
		.wide = fields.rex & REX_W,
	};
	out->operation = classify(&fields, out);
	return 0;
}

int instruction_read(const struct target_memory *memory, uint64_t address, struct instruction *out)
{
	uint8_t bytes[INSTRUCTION_MAX_BYTES];
	size_t size = sizeof(bytes), left_in_page = PAGE_BYTES - address % PAGE_BYTES;

	int r = memory_read(memory, address, bytes, size);
	if (r < 0 && left_in_page < size) {
		size = left_in_page;
		r = memory_read(memory, address, bytes, size);
	}
	return r < 0 ? r : instruction_decode(bytes, size, out);
}

bool instructions_match(const struct target_memory *memory, uint64_t address, const char *bytes)
{
	char found[INSTRUCTION_MAX_BYTES];
	size_t size = strnlen(bytes, sizeof(found));
	return memory_read(memory, address, found, size) == 0 && memcmp(found, bytes, size) == 0;
}

bool instruction_call_precedes(const struct target_memory *memory, uint64_t address)
{
	uint8_t bytes[CALL_MAX_BYTES];
	if (memory_read(memory, address - sizeof(bytes), bytes, sizeof(bytes)) < 0)
		return false;

	for (size_t size = 2; size <= sizeof(bytes); size++) {
		struct instruction instruction;
		if (instruction_decode(bytes + sizeof(bytes) - size, size, &instruction) == 0 &&
		    instruction.operation == OPERATION_CALL && instruction.size == size)
			return true;
	}
	return false;
}
