/*
 * The first byte picks a format of bounds. The next IL_BYTES are a method's IL, and the rest is its
 * debug info: as the JIT leaves it, and as the array of a ReadyToRun image.
 */
#include "daemon/runtime/coreclr/lines/statements.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/names_fixture.h"

#define IL_BYTES 64
#define CODE_HEADER FIXTURE_SPARE
#define IL (FIXTURE_SPARE + 8)
#define DEBUG_INFO (IL + IL_BYTES)
#define IMAGE_VERSION (FIXTURE_READY_TO_RUN_HEADER + 4)
#define IMAGE_LAST_SECTION (FIXTURE_READY_TO_RUN_HEADER + 16 + 2 * 12)
#define SECTION_DEBUG_INFO 105

static struct names_fixture fixture;

static void read_method(const struct code_location *location)
{
	_cleanup_(buffer_deinit) struct buffer list = { 0 };
	_cleanup_(il_body_deinit) struct il_body body = { 0 };
	struct reader reader = { .memory = &fixture.memory };
	const struct pe_image image = { { FIXTURE_IMAGE, FIXTURE_END - FIXTURE_IMAGE }, true };
	uint32_t offset;

	il_body_read(&reader, &image, IL - FIXTURE_IMAGE, &body);
	bounds_read(&reader, &fixture.layout, location, &list);
	size_t count = list.size / sizeof(struct bound);
	_cleanup_free_ struct statement *statements = calloc(count + 1, sizeof(*statements));
	if (reader.error || !statements)
		return;
	statements_find(&body, (const struct bound *)list.bytes, count, statements);
	statement_of_method(&body, &offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;
	fixture_init(&fixture, 10);
	fixture.layout.bounds_format = BOUNDS_OF_NET8 + data[0] % 3;
	memcpy(fixture_at(&fixture, IL), data + 1, MIN(size - 1, FIXTURE_END - IL));
	fixture_put(&fixture, CODE_HEADER, DEBUG_INFO, 8);
	fixture_put(&fixture, IMAGE_VERSION, 15 + data[0] % 3, 2);
	fixture_put(&fixture, IMAGE_LAST_SECTION, SECTION_DEBUG_INFO, 4);
	fixture_put(&fixture, IMAGE_LAST_SECTION + 4, DEBUG_INFO - FIXTURE_IMAGE, 4);

	read_method(&(struct code_location){ .kind = CODE_JIT, .jit.header = CODE_HEADER });
	read_method(&(struct code_location){
		.kind = CODE_READY_TO_RUN, .ready_to_run = fixture_location(CODE_TOTAL_HANDLER) });
	return 0;
}

void fuzz_add_seeds(void)
{
	/* A call and a return, with one clause. */
	static const uint8_t code[] = { 0x28, 1, 0, 0, 6, 0x2a, 0, 0, 1, 16 };
	uint8_t seed[1 + IL_BYTES + 8] = { 1, 0x0b, 0x30, 0, 0, 6 };
	memcpy(seed + 13, code, sizeof(code));
	memcpy(seed + 1 + IL_BYTES, (uint8_t[]){ 0, 0x03, 0x01, 0x02, 3 << 3 }, 5);
	fuzz_seed(seed, sizeof(seed));
	memcpy(seed + 1 + IL_BYTES, (uint8_t[]){ 8, 1, 0, 0, 0x03, 0x01, 0x02, 3 << 3 }, 8);
	fuzz_seed(seed, sizeof(seed));
}
