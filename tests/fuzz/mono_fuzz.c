/*
 * The input damages a sound Mono, half before it is attached to and half between two batches. Each
 * patch is a kind, a place and a value. The input is also decoded as unwind operations and as
 * sequence points.
 */
#include "base/cursor.h"
#include "daemon/runtime/mono/body.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/mono_fixture.h"

#define MAX_READS 4000000

static struct mono_fixture fixture;

static void apply_patches(const uint8_t *data, size_t size)
{
	for (struct cursor input = cursor_over(data, size); input.left >= 5;) {
		bool is_pointer = cursor_u8(&input) & 1;
		uint64_t at = MONO_MODULE + cursor_u16(&input) % (MONO_END - MONO_MODULE);
		uint16_t value = cursor_u16(&input);
		if (is_pointer)
			mono_fixture_put(&fixture, at - at % 8, FIXTURE_START + value);
		else
			*fixture_at(&fixture.arena, at) = (uint8_t)value;
	}
}

static void run_batch(uint64_t now_ns)
{
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	struct code code;

	mono_kind.refresh(fixture.runtime, now_ns);
	for (enum mono_piece piece = 0; piece < PIECE_TOMBSTONE; piece++)
		for (unsigned offset = 1; offset < MONO_PIECE_BYTES; offset += 24) {
			struct code_address address = { mono_piece_start(piece) + offset,
							offset > 1 };
			if (mono_kind.find_code(fixture.runtime, address, now_ns, &code) == 0 &&
			    !code.function)
				abort();
		}
	mono_kind.read_thread_name(fixture.runtime,
				   &(struct named_thread){ .thread_pointer = MONO_THREADS }, &name);
}

static void decode(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_deinit) struct buffer points = { 0 };
	const struct mono_body body = { .size = 1000, .has_debugger_points = size & 1 };

	if (mono_unwind_rule(data, size, 100, 90).cfa_base >= N_REGISTERS)
		abort();
	mono_points_decode(data, size, &body, &points);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	decode(data, size);
	mono_fixture_init(&fixture);
	apply_patches(data, size / 2);
	if (mono_fixture_start(&fixture) == 0) {
		run_batch(1);
		apply_patches(data + size / 2, size - size / 2);
		run_batch(2);
	}
	if (fixture.arena.n_reads > MAX_READS)
		abort();
	mono_fixture_deinit(&fixture);
	return 0;
}

static void add_seed(bool is_pointer, uint64_t address, uint64_t value)
{
	uint16_t at = address - MONO_MODULE, word = is_pointer ? value - FIXTURE_START : value;
	const uint8_t bytes[10] = { is_pointer, at & 0xff, at >> 8, word & 0xff, word >> 8 };
	fuzz_seed(bytes, sizeof(bytes));
}

void fuzz_add_seeds(void)
{
	add_seed(false, MONO_SUSPENSION_VARIABLE, 1);
	add_seed(false, MONO_AOT_DATA + 0x58, 0x7f);
	add_seed(false, MONO_SIGNATURE + 0x3a, 0x15);
	add_seed(false, MONO_IMAGE + 28, 1);
	add_seed(false, MONO_OWNERS + PIECE_TOTAL * MONO_ENTRY_BYTES + 32, 6 << 2);
	add_seed(true, MONO_CLASS + 48, MONO_CLASS);
	add_seed(true, MONO_ENTRIES + PIECE_TOTAL * MONO_ENTRY_BYTES + 48, MONO_AOT_DATA);
	add_seed(true, MONO_ENTRIES + PIECE_DYNAMIC * MONO_ENTRY_BYTES + 16, MONO_CODE + 1);
	fuzz_seed_text("\x0c\x07\x08\x90\x01\x44\x0e\x20\x1c\x0a\x44\x0c\x07\x08\x41\x0b");
}
