/* Reads where the runtime keeps its counters from the few instructions that return them. */
#include "daemon/arch/aarch64/scanner.h"
#include "daemon/arch/arch.h"

#include <string.h>

#define IS_MULTIPLY_ADD(word) (((word)&0xff008000) == 0x9b000000)   /* madd, smaddl, umaddl */
#define IS_ATOMIC_ADD(word) (((word)&0xff20fc00) == 0xb8200000)	    /* ldadd, of 32 bits */
#define IS_EXCLUSIVE_LOAD(word) (((word)&0xffff7c00) == 0x885f7c00) /* ldxr, ldaxr, likewise */
/* ldr or str at [base, reg], and csel on equality; both of 64 bits */
#define IS_INDEXED_ACCESS(word) (((word)&0xffa0fc00) == 0xf8206800)
#define IS_CHOICE_IF_EQUAL(word) (((word)&0xffe0fc00) == 0x9a800000)
/* The collector reports an allocation once it has handed out more than 100 KB. */
#define IS_TICK_COMPARISON(word) (((word)&0xfffffc1f) == 0xf140641f) /* cmp reg, #25, lsl #12 */
#define IS_BRANCH_UNLESS_HIGHER(word) (((word)&0xff00001f) == 0x54000009)
#define IS_LOW_HALF_OF_THRESHOLD(word) (((word)&0xffffffe0) == 0x52920000) /* mov reg, #0x9000 */
#define IS_CLEARING_IF_HIGHER(word)                                                                \
	(((word)&0xffe0ffe0) == 0x9a8083e0) /* csel reg, xzr, reg, hi                              \
					     */
#define INLINED_TICK_BYTES 24
/* It compares twice: when it counts the bytes, and again after it has cleared them. */
#define TICK_MIN_DISTANCE 0x80
#define TICK_MAX_DISTANCE 0x400
#define CONTEXT_SEARCH_BYTES 48
#define CALL_SEARCH_BYTES 64
/* A lower offset is an item of the server's list of heaps, and no field of a heap. */
#define LEAST_FIELD_OFFSET 64

static void note_access(const struct scanner *scanner, struct getter *out)
{
	const struct instruction *now = &scanner->instruction;
	unsigned n_words = now->second == NO_REGISTER ? 1 : 2;

	for (unsigned i = 0; i < n_words; i++)
		if (scanner->operand)
			getter_add_once(out->variables, &out->n_variables,
					scanner->operand + i * now->access_bytes);
		else if (out->stride && !out->item_offset)
			out->item_offset = (uint32_t)now->value;
		else if (now->value == 0)
			out->follows_pointer = true;
		else if (now->value >= LEAST_FIELD_OFFSET)
			getter_add_once(out->fields, &out->n_fields,
					(uint64_t)now->value + i * now->access_bytes);
}

/* The array is the addend, or else was loaded through the last variable. */
static void note_indexing(const struct scanner *before, uint32_t word, struct getter *out)
{
	unsigned addend = bit_field(word, 10, 5);
	const unsigned factors[] = { bit_field(word, 5, 5), bit_field(word, 16, 5) };

	for (size_t i = 0; i < 2; i++)
		if (before->known & REGISTER_BIT(factors[i]))
			out->stride = (uint32_t)before->values[factors[i]];
	if (before->addresses & REGISTER_BIT(addend))
		out->array = before->values[addend];
	else if (out->n_variables)
		out->array = out->variables[out->n_variables - 1];
}

bool getter_read(const uint8_t *code, size_t size, uint64_t address, struct getter *out)
{
	struct scanner scanner = scanner_over(code, size, address);

	*out = (struct getter){ 0 };
	for (struct scanner before = scanner; scanner_next(&scanner); before = scanner) {
		const struct instruction *now = &scanner.instruction;
		if (now->operation == OPERATION_CALL)
			return false;
		if (now->operation == OPERATION_LOAD || now->operation == OPERATION_STORE)
			note_access(&scanner, out);
		else if (IS_MULTIPLY_ADD(now->word))
			note_indexing(&before, now->word, out);
		else if (now->operation == OPERATION_ADD && out->stride && !out->item_offset)
			out->item_offset = (uint32_t)now->value;
	}
	return size > 0;
}

/*
 * A compiler may merge variables, and pick one by its offset from the first. The collector does so
 * for "generation == 0", which is the case that counts here.
 */
bool code_uses_variable(const uint8_t *code, size_t size, uint64_t address, uint64_t variable)
{
	struct scanner scanner = scanner_over(code, size, address);

	for (struct scanner before = scanner; scanner_next(&scanner); before = scanner) {
		uint32_t word = scanner.instruction.word;
		unsigned first = bit_field(word, 5, 5), second = bit_field(word, 16, 5);
		if (IS_CHOICE_IF_EQUAL(word) && before.known & REGISTER_BIT(first))
			scanner_learn(&scanner, scanner.instruction.first, before.values[first],
				      false);
		if (IS_INDEXED_ACCESS(word) && before.addresses & REGISTER_BIT(first) &&
		    before.known & REGISTER_BIT(second))
			scanner.operand = before.values[first] + before.values[second];
		if (variable && scanner.operand == variable)
			return true;
	}
	return false;
}

uint64_t code_find_call_after_increment(const uint8_t *code, size_t size, uint64_t address,
					uint64_t counter)
{
	uint64_t incremented_at = 0;

	for (struct scanner scanner = scanner_over(code, size, address); scanner_next(&scanner);) {
		const struct instruction *now = &scanner.instruction;
		if (scanner.operand == counter &&
		    (IS_ATOMIC_ADD(now->word) || IS_EXCLUSIVE_LOAD(now->word)))
			incremented_at = scanner.address;
		if (!incremented_at || now->operation == OPERATION_BRANCH ||
		    !instruction_changes_flow(now))
			continue;
		if (now->operation == OPERATION_CALL && now->base == NO_REGISTER &&
		    scanner.address - incremented_at <= CALL_SEARCH_BYTES)
			return (uint64_t)now->value;
		incremented_at = 0;
	}
	return 0;
}

static uint32_t word_at(const uint8_t *code, size_t offset)
{
	uint32_t word;
	memcpy(&word, code + offset, sizeof(word));
	return word;
}

/* One of the first instructions at the site loads the context's first word, and so names it. */
static uint16_t find_context_register(const uint8_t *site)
{
	register_set written = REGISTER_BIT(REGISTER_FP);
	for (size_t at = 0; at < CONTEXT_SEARCH_BYTES; at += INSTRUCTION_BYTES) {
		struct instruction next = instruction_decode(word_at(site, at), 0);
		if (next.operation == OPERATION_LOAD && next.value == 0 && next.access_bytes == 8 &&
		    CALLEE_SAVED_REGISTERS & ~written & REGISTER_BIT(next.base))
			return next.base;
		written |= REGISTER_BIT(next.first);
	}
	return SITE_NO_REGISTER;
}

/*
 * CoreCLR 11 has a dozen more copies of the step, inlined in its busiest paths, which compare with
 * a register. That is too many to watch, and the sites that are left would see almost nothing.
 */
static bool has_inlined_ticks(const uint8_t *code, size_t size)
{
	size_t n_copies = 0, threshold_at = 0;
	for (size_t at = 0; at + INSTRUCTION_BYTES <= size; at += INSTRUCTION_BYTES) {
		uint32_t word = word_at(code, at);
		if (IS_LOW_HALF_OF_THRESHOLD(word))
			threshold_at = at;
		n_copies += IS_CLEARING_IF_HIGHER(word) && at - threshold_at <= INLINED_TICK_BYTES;
	}
	return n_copies > 1;
}

size_t code_find_allocation_ticks(const uint8_t *code, size_t size, uint64_t address,
				  struct site *sites, size_t max_sites)
{
	const size_t site_distance = 2 * INSTRUCTION_BYTES;
	size_t count = 0, first_at = 0;
	uint32_t first = 0;

	if (has_inlined_ticks(code, size))
		return 0;
	for (size_t at = 0; count < max_sites && at + site_distance + CONTEXT_SEARCH_BYTES <= size;
	     at += INSTRUCTION_BYTES) {
		uint32_t word = word_at(code, at);
		if (!IS_TICK_COMPARISON(word))
			continue;
		bool is_second = word == first && at - first_at >= TICK_MIN_DISTANCE &&
				 at - first_at <= TICK_MAX_DISTANCE &&
				 IS_BRANCH_UNLESS_HIGHER(word_at(code, at + INSTRUCTION_BYTES));
		first = is_second ? 0 : word;
		first_at = at;
		if (is_second)
			sites[count++] = (struct site){
				.address = address + at + site_distance,
				.amount_register = (uint16_t)bit_field(word, 5, 5),
				.context_register =
					find_context_register(code + at + site_distance),
			};
	}
	return count;
}
