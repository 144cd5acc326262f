#include "daemon/arch/aarch64/scanner.h"

#include <string.h>

#define IS_PAGE_ADDRESS(word) ((word) >> 31) /* adrp, and not adr */

struct scanner scanner_over(const uint8_t *code, size_t size, uint64_t address)
{
	return (struct scanner){ .code = code, .left = size, .next_address = address };
}

static void forget(struct scanner *scanner, register_set registers)
{
	scanner->known &= ~registers;
	scanner->addresses &= ~registers;
}

void scanner_learn(struct scanner *scanner, unsigned number, uint64_t value, bool is_address)
{
	if (number == NO_REGISTER)
		return;
	scanner->values[number] = value;
	scanner->known |= REGISTER_BIT(number);
	scanner->addresses |= is_address ? REGISTER_BIT(number) : 0;
}

bool scanner_next(struct scanner *scanner)
{
	const struct instruction *now = &scanner->instruction;
	uint32_t word;

	if (scanner->left < sizeof(word))
		return false;
	memcpy(&word, scanner->code, sizeof(word));
	scanner->address = scanner->next_address;
	scanner->instruction = instruction_decode(word, scanner->address);
	scanner->code += sizeof(word);
	scanner->left -= sizeof(word);
	scanner->next_address += sizeof(word);

	scanner->operand = scanner->addresses & REGISTER_BIT(now->base)
				   ? scanner->values[now->base] + (uint64_t)now->value
				   : 0;
	if (now->operation == OPERATION_CALL)
		forget(scanner, ~CALLEE_SAVED_REGISTERS);
	if (now->operation != OPERATION_STORE)
		forget(scanner, REGISTER_BIT(now->first) | REGISTER_BIT(now->second));
	if (now->writeback)
		forget(scanner, REGISTER_BIT(now->base));

	if (now->operation == OPERATION_SET || now->operation == OPERATION_ADDRESS)
		scanner_learn(scanner, now->first, (uint64_t)now->value,
			      now->operation == OPERATION_ADDRESS);
	else if (now->operation == OPERATION_ADD && scanner->operand)
		scanner_learn(scanner, now->first, scanner->operand, true);
	if (now->operation == OPERATION_ADDRESS && !IS_PAGE_ADDRESS(word))
		scanner->operand = (uint64_t)now->value;
	return true;
}
