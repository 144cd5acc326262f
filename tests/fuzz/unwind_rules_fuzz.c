/* The input is all of memory, and is read as unwind info and as code. */
#include "daemon/arch/arch.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BASE 0x10000
#define MEMORY_BYTES 4096

static uint8_t bytes[MEMORY_BYTES];

static int read_bytes(void *source, uint64_t address, void *out, size_t size)
{
	if (address - BASE > sizeof(bytes) || size > sizeof(bytes) - (address - BASE))
		return -EFAULT;
	memcpy(out, bytes + (address - BASE), size);
	return 0;
}

static void check(struct frame_rule rule)
{
	if ((rule.kind == RULE_EXACT || rule.kind == RULE_INFERRED) &&
	    ((rule.cfa_base != REGISTER_SP && rule.cfa_base != REGISTER_FP) ||
	     rule.fp_place > PLACE_LOST))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct target_memory memory = { read_bytes, NULL };
	const struct runtime_function function = { .end = MEMORY_BYTES };

	memset(bytes, 0xcc, sizeof(bytes));
	memcpy(bytes, data, MIN(size, sizeof(bytes)));
	for (unsigned i = 0; i < 4; i++) {
		struct code_address address = { BASE + (i & 2 ? size / 2 : 0), i & 1 };
		struct frame_rule rule = { 0 };
		unwind_info_rule(&memory, BASE, &function, address, &rule);
		check(rule);
		check(infer_rule(&memory, address, SHAPE_STUB));
		check(infer_rule(&memory, address, SHAPE_FUNCTION));
		can_be_return_address(&memory, address.pc);
	}
	return 0;
}

void fuzz_add_seeds(void)
{
	fuzz_seed_text("\x01\x06\x03\x05\x06\x42\x02\x30\x01\x50");
	fuzz_seed_text("\x55\x48\x89\xe5\x53\x74\x02\xff\xe0\x48\x8d\x65\xf8\x5b\x5d\xc3");
}
