#include "daemon/arch/aarch64/scanner.h"
#include "daemon/arch/arch.h"

void code_visit_references(const uint8_t *code, size_t size, uint64_t address,
			   enum reference_kind kind, reference_visitor *visit, void *userdata)
{
	uint64_t loaded_from[NO_REGISTER + 1] = { 0 }; /* for each register, the last offset */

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
			found = now->base == NO_REGISTER ? REFERENCE_CALL : REFERENCE_VIRTUAL_CALL;
			to = now->base == NO_REGISTER ? to : loaded_from[now->base];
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
