/* Reads where the runtime keeps its counters from the few instructions that return them. */
#include "base/cleanup.h"
#include "daemon/arch/arch.h"
#include "daemon/arch/x86_64/instruction.h"

#include <string.h>

#define REX_MASK 0xf0
#define REX 0x40
#define REX_B 0x01
#define MODRM_IS_RELATIVE(modrm) (((modrm)&0xc7) == 0x05)
/* The collector reports an allocation once it has handed out more bytes than this. */
#define TICK_COMPARISON "\x01\x90\x01\x00"
#define TICK_COMPARISON_BYTES 7
/* It compares twice: when it counts the bytes, and again after it has cleared them. */
#define TICK_MIN_DISTANCE 0x80
#define TICK_MAX_DISTANCE 0x400
#define CALL_SEARCH_BYTES 32

static const uint8_t dwarf_numbers[16] = {
	REGISTER_AX,  REGISTER_CX,  REGISTER_DX,  REGISTER_BX,	REGISTER_SP,  REGISTER_BP,
	REGISTER_SI,  REGISTER_DI,  REGISTER_R8,  REGISTER_R9,	REGISTER_R10, REGISTER_R11,
	REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15,
};

static int32_t number_at(const uint8_t *bytes)
{
	int32_t number;
	memcpy(&number, bytes, sizeof(number));
	return number;
}

/* `at` is past any REX prefix, and the instruction ends at `end`, which is at `next`. */
static void note_operand(const uint8_t *at, const uint8_t *end, uint64_t next, struct getter *out)
{
	enum {
		ADD = 0x03,
		MOVSXD = 0x63,
		IMUL = 0x69,
		STORE = 0x89,
		LOAD = 0x8b,
		LEA = 0x8d
	};
	size_t size = (size_t)(end - at);
	if (size < 4)
		return;
	bool accesses = *at == ADD || *at == MOVSXD || *at == STORE || *at == LOAD || *at == LEA;
	bool has_index = (at[1] & 7) == 4;
	if (accesses && MODRM_IS_RELATIVE(at[1])) {
		getter_add_once(out->variables, &out->n_variables,
				next + (uint64_t)number_at(end - 4));
	} else if (*at == ADD && at[1] >> 6 == 2) {
		getter_add_once(out->fields, &out->n_fields, (uint64_t)number_at(end - 4));
	} else if (*at == IMUL && size == 6) {
		out->stride = (uint32_t)number_at(end - 4);
	} else if (*at == LOAD && has_index && out->stride && !out->item_offset) {
		out->item_offset = at[1] >> 6 == 2 ? (uint32_t)number_at(end - 4) : end[-1];
		out->array = out->n_variables ? out->variables[out->n_variables - 1] : 0;
	}
}

bool getter_read(const uint8_t *code, size_t size, uint64_t address, struct getter *out)
{
	*out = (struct getter){ 0 };
	struct instruction instruction;
	for (size_t offset = 0; offset < size; offset += instruction.size) {
		if (instruction_decode(code + offset, size - offset, &instruction) < 0 ||
		    instruction.operation == OPERATION_CALL)
			return false;
		const uint8_t *at = code + offset, *end = at + instruction.size;
		note_operand(at + ((*at & REX_MASK) == REX), end, address + (uint64_t)(end - code),
			     out);
	}
	return size > 0;
}

bool code_uses_variable(const uint8_t *code, size_t size, uint64_t address, uint64_t variable)
{
	for (size_t end = 5; end <= size; end++)
		if (MODRM_IS_RELATIVE(code[end - 5]) &&
		    address + end + (uint64_t)number_at(code + end - 4) == variable)
			return true;
	return false;
}

uint64_t code_find_call_after_increment(const uint8_t *code, size_t size, uint64_t address,
					uint64_t counter)
{
	static const char increment[] = "\xf0\xff\x05"; /* lock inc dword [rip + n] */
	const size_t length = strlen(increment) + 4;
	const uint8_t *end = code + size;
	for (const uint8_t *at = code; (at = memmem(at, end - at, increment, strlen(increment)));
	     at++) {
		if (end - at < (ptrdiff_t)(length + CALL_SEARCH_BYTES + INSTRUCTION_MAX_BYTES) ||
		    address + (at - code) + length + (uint64_t)number_at(at + length - 4) !=
			    counter)
			continue;
		struct instruction instruction;
		for (const uint8_t *next = at + length;
		     next < at + length + CALL_SEARCH_BYTES &&
		     instruction_decode(next, end - next, &instruction) == 0;
		     next += instruction.size)
			if (*next == 0xe8)
				return address + (next - code) + 5 + (uint64_t)number_at(next + 1);
	}
	return 0;
}

/* `at` is the instruction after the branch. If it loads the context's first word, it names it. */
static uint16_t find_context_register(const uint8_t *at)
{
	unsigned base = at[2] & 7;
	bool loads = (at[0] & 0xf8) == 0x48 && at[1] == 0x8b && at[2] >> 6 == 0 && base != 4 &&
		     base != 5;
	return loads ? dwarf_numbers[base | (at[0] & REX_B) << 3] : SITE_NO_REGISTER;
}

size_t code_find_allocation_ticks(const uint8_t *code, size_t size, uint64_t address,
				  struct site *sites, size_t max_sites)
{
	const uint8_t *end = code + size, *previous = NULL;
	size_t count = 0;
	if (size < 2 * INSTRUCTION_MAX_BYTES)
		return 0;
	end -= INSTRUCTION_MAX_BYTES;
	for (const uint8_t *found = code + 3;
	     count < max_sites && (found = memmem(found, end - found, TICK_COMPARISON, 4));
	     found++) {
		const uint8_t *at = found - 3; /* cmp reg, n */
		if ((at[0] & ~REX_B) != 0x48 || at[1] != 0x81 || (at[2] & 0xf8) != 0xf8)
			continue;
		const uint8_t *branch = at + TICK_COMPARISON_BYTES, *first = TAKE(previous, at);
		if (*branch != 0x72 || !first || memcmp(first, at, 3) != 0 || /* jb */
		    at - first < TICK_MIN_DISTANCE || at - first > TICK_MAX_DISTANCE)
			continue;
		sites[count++] = (struct site){
			.address = address + (uint64_t)(branch + 2 - code),
			.amount_register = dwarf_numbers[(at[2] & 7) | (at[0] & REX_B) << 3],
			.context_register = find_context_register(branch + 2),
		};
		previous = NULL;
	}
	return count;
}
