#include "base/cleanup.h"
#include "daemon/arch/aarch64/scanner.h"
#include "daemon/arch/arch.h"

#include <string.h>

#define IS_DIRECT_CALL(word) ((word) >> 26 == 0x25) /* bl */

static uint32_t word_at(const uint8_t *code)
{
	uint32_t word;
	memcpy(&word, code, sizeof(word));
	return word;
}

/* A whole runtime is searched for calls several times, and they need no register's value. */
static void visit_calls(const uint8_t *code, size_t size, uint64_t address,
			reference_visitor *visit, void *userdata)
{
	for (size_t at = 0; size - at >= INSTRUCTION_BYTES; at += INSTRUCTION_BYTES)
		if (IS_DIRECT_CALL(word_at(code + at)))
			visit(userdata, address + at,
			      (uint64_t)instruction_decode(word_at(code + at), address + at).value);
}

void code_visit_references(const uint8_t *code, size_t size, uint64_t address,
			   enum reference_kind kind, reference_visitor *visit, void *userdata)
{
	uint64_t loaded_from[NO_REGISTER + 1] = { 0 }; /* for each register, the last offset */

	if (kind == REFERENCE_CALL) {
		visit_calls(code, size, address, visit, userdata);
		return;
	}
	for (struct scanner scanner = scanner_over(code, size, address); scanner_next(&scanner);) {
		const struct instruction *now = &scanner.instruction;
		enum reference_kind found;
		uint64_t to = (uint64_t)now->value;

		switch (now->operation) {
		case OPERATION_ADD:
		case OPERATION_ADDRESS:
			found = REFERENCE_ADDRESS;
			to = scanner.operand;
			break;
		case OPERATION_CALL:
			found = REFERENCE_VIRTUAL_CALL;
			to = now->base == NO_REGISTER ? 0 : loaded_from[now->base];
			break;
		case OPERATION_BRANCH:
		case OPERATION_JUMP:
			found = REFERENCE_JUMP;
			break;
		case OPERATION_LOAD:
			loaded_from[now->first] = to;
			continue;
		default:
			continue;
		}
		if (found == kind && to)
			visit(userdata, scanner.address, to);
	}
}

size_t code_measure_function(const uint8_t *code, size_t size)
{
	size_t end = 0;

	for (uint64_t furthest = 0; size - end >= INSTRUCTION_BYTES;) {
		struct instruction now = instruction_decode(word_at(code + end), end);
		bool is_direct =
			now.operation == OPERATION_BRANCH || now.operation == OPERATION_JUMP;
		bool goes_on = !instruction_changes_flow(&now) || now.operation == OPERATION_CALL ||
			       now.operation == OPERATION_BRANCH;

		end += INSTRUCTION_BYTES;
		if (is_direct && (uint64_t)now.value < size)
			furthest = MAX(furthest, (uint64_t)now.value);
		if (!goes_on && furthest < end)
			break;
	}
	return end;
}
