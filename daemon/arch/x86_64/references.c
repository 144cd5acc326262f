#include "base/cleanup.h"
#include "daemon/arch/arch.h"
#include "daemon/arch/x86_64/instruction.h"

#include <string.h>

/* Each instruction is an opcode, perhaps a second byte, and a 32-bit displacement. */
static const struct form {
	enum reference_kind kind;
	uint8_t opcode;
	uint8_t mask, second; /* a mask of 0: there is no second byte */
} forms[] = {
	{ REFERENCE_ADDRESS, 0x8d, 0xc7, 0x05 }, /* lea reg, [rip + n] */
	{ REFERENCE_LOAD, 0x8b, 0xc7, 0x05 },	 /* mov reg, [rip + n] */
	{ REFERENCE_LOAD, 0xb6, 0xc7, 0x05 },	 /* movzx of a byte, after its 0x0f */
	{ REFERENCE_LOAD, 0xb7, 0xc7, 0x05 },	 /* the same of two bytes */
	{ REFERENCE_LOAD, 0xbe, 0xc7, 0x05 },	 /* movsx of a byte */
	{ REFERENCE_CALL, 0xe8, 0, 0 },
	{ REFERENCE_JUMP, 0xe9, 0, 0 },
	{ REFERENCE_JUMP, 0x0f, 0xf0, 0x80 },	      /* with a condition */
	{ REFERENCE_VIRTUAL_CALL, 0xff, 0xf8, 0x90 }, /* call [reg + n] */
};

void code_visit_references(const uint8_t *code, size_t size, uint64_t address,
			   enum reference_kind kind, reference_visitor *visit, void *userdata)
{
	for (const struct form *form = forms; form < forms + sizeof(forms) / sizeof(*form);
	     form++) {
		int32_t displacement;
		size_t length = (form->mask ? 2 : 1) + sizeof(displacement);
		if (form->kind != kind || size < length)
			continue;
		const uint8_t *end = code + size - length + 1;
		for (const uint8_t *at = code; (at = memchr(at, form->opcode, (size_t)(end - at)));
		     at++) {
			if ((at[1] & form->mask) != form->second)
				continue;
			memcpy(&displacement, at + length - sizeof(displacement),
			       sizeof(displacement));
			uint64_t from = address + (uint64_t)(at - code);
			uint64_t origin = kind == REFERENCE_VIRTUAL_CALL ? 0 : from + length;
			visit(userdata, from, origin + (uint64_t)(int64_t)displacement);
		}
	}
}

size_t code_measure_function(const uint8_t *code, size_t size)
{
	size_t end = 0, furthest = 0;

	for (struct instruction now; instruction_decode(code + end, size - end, &now) == 0;) {
		bool is_direct =
			now.operation == OPERATION_BRANCH || now.operation == OPERATION_JUMP;
		bool goes_on =
			now.operation < OPERATION_RETURN || now.operation == OPERATION_BRANCH;

		end += now.size;
		if (is_direct && end + (size_t)now.value < size)
			furthest = MAX(furthest, end + (size_t)now.value);
		if (!goes_on && furthest < end)
			break;
	}
	return end;
}
