#include "daemon/arch/aarch64/instruction.h"

#define PAGE_BITS 12 /* for adrp, whatever the kernel's page size */

enum indexing {
	INDEX_AFTER = 1,
	INDEX_BEFORE = 3,
};

static int64_t signed_field(uint32_t word, unsigned lowest, unsigned count)
{
	int64_t sign = INT64_C(1) << (count - 1);
	return (bit_field(word, lowest, count) ^ sign) - sign;
}

/* Number 31 means the stack pointer in some operands, and zero in these. */
static uint8_t plain_register(uint32_t word, unsigned lowest)
{
	uint8_t number = bit_field(word, lowest, 5);
	return number == REGISTER_SP ? NO_REGISTER : number;
}

static void set_offset(struct instruction *out, int64_t offset, unsigned indexing)
{
	out->value = indexing == INDEX_AFTER ? 0 : offset;
	out->writeback = indexing == INDEX_AFTER || indexing == INDEX_BEFORE ? (int32_t)offset : 0;
}

static void decode_access(uint32_t word, struct instruction *out)
{
	bool is_vector = bit_field(word, 26, 1), loads = bit_field(word, 22, 1);
	unsigned size = bit_field(word, 30, 2);

	out->first = is_vector ? NO_REGISTER : plain_register(word, 0);
	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		out->access_bytes = is_vector ? 4 << size : size & 2 ? 8 : 4;
		out->second = is_vector ? NO_REGISTER : plain_register(word, 10);
		set_offset(out, signed_field(word, 15, 7) * out->access_bytes,
			   bit_field(word, 23, 2));
	} else if ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200000) == 0x38000000) {
		bool is_wide_or_signed = bit_field(word, 23, 1); /* ldr, str */
		out->access_bytes = is_vector && is_wide_or_signed ? 16 : 1 << size;
		loads |= !is_vector && is_wide_or_signed;
		if (bit_field(word, 24, 1))
			out->value = (int64_t)bit_field(word, 10, 12) * out->access_bytes;
		else
			set_offset(out, signed_field(word, 12, 9), bit_field(word, 10, 2));
	} else if ((word & 0x3f000000) == 0x08000000) { /* ldar, stlr, and the exclusive ones */
		out->access_bytes = 1 << size;
	} else if ((word & 0x3f200c00) == 0x38200000) { /* atomic, such as ldadd */
		out->access_bytes = 1 << size;
		loads = true;
	} else {
		return;
	}
	out->operation = loads ? OPERATION_LOAD : OPERATION_STORE;
	out->base = bit_field(word, 5, 5);
}

static void decode_immediate(uint32_t word, uint64_t address, struct instruction *out)
{
	out->first = plain_register(word, 0);
	if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
		uint64_t distance =
			(uint64_t)signed_field(word, 5, 19) * 4 + bit_field(word, 29, 2);
		unsigned shift = word >> 31 ? PAGE_BITS : 0;
		out->operation = OPERATION_ADDRESS;
		out->value = (int64_t)(((address >> shift) + distance) << shift);
	} else if ((word & 0xbf800000) == 0x91000000) { /* add, sub, and mov to or from sp */
		int64_t amount = (int64_t)bit_field(word, 10, 12) << 12 * bit_field(word, 22, 1);
		out->operation = OPERATION_ADD;
		out->first = bit_field(word, 0, 5);
		out->base = bit_field(word, 5, 5);
		out->value = bit_field(word, 30, 1) ? -amount : amount;
	} else if ((word & 0x7f800000) == 0x52800000) { /* movz */
		out->operation = OPERATION_SET;
		out->value =
			(int64_t)((uint64_t)bit_field(word, 5, 16) << 16 * bit_field(word, 21, 2));
	} else if ((word & 0xff800000) == 0x92000000) { /* and, which can align sp */
		out->first = bit_field(word, 0, 5);
	}
}

static void decode_control(uint32_t word, uint64_t address, struct instruction *out)
{
	int64_t distance = 0;

	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		out->operation = word >> 31 ? OPERATION_CALL : OPERATION_JUMP;
		distance = signed_field(word, 0, 26);
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
		out->operation = OPERATION_BRANCH; /* b.cond, cbz, cbnz */
		distance = signed_field(word, 5, 19);
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		out->operation = OPERATION_BRANCH;
		distance = signed_field(word, 5, 14);
	} else if ((word & 0xfe9f0000) == 0xd61f0000) { /* br, blr, ret, and their signed forms */
		static const enum operation operations[] = { OPERATION_JUMP_TO_REGISTER,
							     OPERATION_CALL, OPERATION_RETURN,
							     OPERATION_TRAP };
		out->operation = operations[bit_field(word, 21, 2)];
		out->base = plain_register(word, 5);
		return;
	} else {
		if ((word & 0xffe00000) == 0xd4200000) /* brk */
			out->operation = OPERATION_TRAP;
		else if ((word & 0xfff00000) == 0xd5300000) /* mrs */
			out->first = plain_register(word, 0);
		return;
	}
	out->value = (int64_t)(address + (uint64_t)distance * INSTRUCTION_BYTES);
}

struct instruction instruction_decode(uint32_t word, uint64_t address)
{
	struct instruction instruction = {
		.word = word, .first = NO_REGISTER, .second = NO_REGISTER, .base = NO_REGISTER
	};
	unsigned group = bit_field(word, 25, 4);

	if (group == 0) /* udf, which is also what padding decodes as */
		instruction.operation = OPERATION_TRAP;
	else if ((group & 14) == 8)
		decode_immediate(word, address, &instruction);
	else if ((group & 14) == 10)
		decode_control(word, address, &instruction);
	else if ((group & 5) == 4)
		decode_access(word, &instruction);
	else if ((word & 0xbfe00000) == 0x8b200000) /* add or sub of a register, perhaps to sp */
		instruction.first = bit_field(word, 0, 5);
	else if ((group & 7) == 5)
		instruction.first = plain_register(word, 0);
	return instruction;
}

struct instruction instruction_read(const struct target_memory *memory, uint64_t address)
{
	uint32_t word;
	if (address % INSTRUCTION_BYTES != 0 || memory_read_u32(memory, address, &word) < 0)
		word = 0;
	return instruction_decode(word, address);
}

bool instructions_match(const struct target_memory *memory, uint64_t address, const uint32_t *words,
			size_t n_words)
{
	for (size_t i = 0; i < n_words; i++)
		if (instruction_read(memory, address + i * INSTRUCTION_BYTES).word != words[i])
			return false;
	return true;
}
