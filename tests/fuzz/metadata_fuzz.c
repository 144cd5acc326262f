/* The first half of the input damages sound metadata, and the second is a signature to print. */
#include "daemon/runtime/metadata/signature.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/names_fixture.h"

#define ROWS_TRIED 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct names_fixture fixture;
	fixture_init(&fixture, 10);
	fixture_damage(&fixture, FIXTURE_METADATA, FIXTURE_METADATA_END, data, size / 2);

	struct reader reader = { .memory = &fixture.memory };
	struct metadata metadata;
	struct memory_span span = { FIXTURE_METADATA, FIXTURE_METADATA_END - FIXTURE_METADATA };
	metadata_open(&reader, span, &metadata);

	_cleanup_(buffer_deinit) struct buffer text = { 0 }, blob = { 0 };
	reader = (struct reader){ .memory = &fixture.memory };
	signature_print(&reader, &metadata, data + size / 2, size - size / 2, NULL, &text);
	if (text.size > 3 * FUNCTION_TEXT_MAX)
		abort();

	for (uint32_t row = 1; row <= ROWS_TRIED; row++) {
		reader = (struct reader){ .memory = &fixture.memory };
		metadata_enclosing_type(&reader, &metadata, row);
		metadata_type_may_own(&reader, &metadata, row, row);
		uint32_t index = metadata_cell(&reader, &metadata, METADATA_METHOD_DEF, row,
					       METHOD_COLUMN_SIGNATURE);
		buffer_clear(&blob);
		metadata_blob(&reader, &metadata, index, &blob);
		signature_print(&reader, &metadata, blob.bytes, blob.size, NULL, &text);
	}
	return 0;
}

void fuzz_add_seeds(void)
{
	fuzz_seed("\x66\x00\x00\x00\x00\x01", 6);
}
