/*
 * The input damages a sound runtime, which is then attached to and has a stack walked. Its first
 * byte picks the runtime; each patch after that is a kind, a place and a value.
 */
#include "base/cursor.h"
#include "daemon/runtime/nativeaot/native_aot.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/runtime_fixture.h"

#define MAX_READS 1000000
#define AT_THREAD_START (AT_IMAGE_CODE + 16 + 6)

enum patch {
	PATCH_BYTE,
	PATCH_POINTER,
	PATCH_WORD,
	N_PATCHES
};

static struct runtime_fixture fixture;

static void apply_patches(struct cursor *input)
{
	while (input->left > 0) {
		enum patch kind = cursor_u8(input) % N_PATCHES;
		size_t at = cursor_u16(input), word_at = at - at % 8;
		if (kind == PATCH_BYTE)
			fixture.bytes[at] = cursor_u8(input);
		else
			runtime_fixture_put(&fixture, word_at,
					    kind == PATCH_POINTER ? ARENA + cursor_u16(input)
								  : cursor_u64(input));
	}
}

static void walk_from(uint16_t pc)
{
	static const struct frame *frames[STACK_MAX_FRAMES];
	struct registers registers = { .values = { [REGISTER_PC] = ARENA + pc,
						   [REGISTER_SP] = ARENA + AT_STACK,
						   [REGISTER_FP] = ARENA + AT_STACK + 48 } };
	struct unwind_input input = {
		.registers = &registers,
		.reading.frame = ARENA + AT_STACK + 128,
		.windows = { { ARENA + AT_STACK, ARENA_BYTES - AT_STACK,
			       fixture.bytes + AT_STACK } },
	};
	struct last_stack last_stack = { 0 };
	/* The fixture has no ELF module for a thread to start in, so one address is made a root. */
	steps_find(&fixture.steps, (struct code_address){ ARENA + AT_THREAD_START, true }, 0)
		->rule.kind = RULE_OUTERMOST;
	/* The second walk is compared with the first. */
	for (int i = 0; i < 2; i++)
		walk_stack(&fixture.steps, &last_stack, &input,
			   &(struct walk_result){ .frames = frames });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	uint8_t choice = cursor_u8(&input);
	uint16_t pc = cursor_u16(&input);
	struct thread_probe probe;

	runtime_fixture_init(&fixture, choice & 1 ? FIXTURE_NATIVE_AOT : FIXTURE_CORECLR);
	if (choice & 2)
		runtime_fixture_describe(
			&fixture,
			"{\"version\":0,\"types\":{\"Thread\":{\"OSId\":[424,\"nuint\"]}},"
			"\"globals\":{\"ThreadStore\":[[0],\"pointer\"]},"
			"\"subDescriptors\":{\"GC\":[[0],\"pointer\"]},"
			"\"contracts\":{\"Thread\":1}}");
	if (choice & 1 && choice & 2)
		fixture.module.addresses[NATIVE_AOT_DEBUG_HEADER] = 0;
	apply_patches(&input);
	if (runtime_fixture_start(&fixture) == 0) {
		runtime_fixture_attach(&fixture, &probe);
		walk_from(pc);
	}
	if (fixture.n_reads > MAX_READS)
		abort();
	runtime_fixture_deinit(&fixture);
	return 0;
}

static void add_seed(uint8_t choice, uint16_t pc, uint16_t at, uint16_t pointer)
{
	const uint8_t bytes[] = { choice,    pc & 0xff, pc >> 8,	PATCH_POINTER,
				  at & 0xff, at >> 8,	pointer & 0xff, pointer >> 8 };
	fuzz_seed(bytes, sizeof(bytes));
}

void fuzz_add_seeds(void)
{
	add_seed(0, AT_SMALL_RETURN, AT_STACK + 56, AT_IMAGE_CODE + 6);
	add_seed(0, AT_SMALL_RETURN, AT_STACK + 56, AT_THREAD_START);
	add_seed(2, AT_STUB + 1, AT_STACK + 8, AT_SMALL_RETURN);
	add_seed(0, AT_LONG_METHOD + 0x300, AT_HEAP_SECTION + 16, 3);
	add_seed(0, AT_STACK, AT_FRAGMENTS + 32, AT_FRAGMENTS);
	add_seed(0, AT_IMAGE_CODE, AT_THREADS + 232, AT_THREADS + THREAD_BYTES + 232);
	add_seed(3, AT_VERSION, AT_DESCRIPTOR + 32, AT_THREAD_STORE);
	add_seed(1, AT_VERSION, AT_DEBUG_HEADER + 16, AT_DEBUG_HEADER + 0x20);
}
