/* The input damages the headers of a sound image, so every run starts deep in the parser. */
#include "symbols/metadata/pe.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/names_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct names_fixture fixture;
	fixture_init(&fixture, 10);
	fixture_damage(&fixture, FIXTURE_IMAGE, FIXTURE_METADATA, data, size);

	for (int laid_out = 0; laid_out < 2; laid_out++) {
		struct reader reader = { .memory = &fixture.memory };
		struct pe_image image = { { FIXTURE_IMAGE, FIXTURE_IMAGE_END - FIXTURE_IMAGE },
					  laid_out };
		struct memory_span found = pe_find_metadata(&reader, &image);
		if (!reader.error && (found.address < FIXTURE_IMAGE ||
				      found.address + found.size > FIXTURE_IMAGE_END))
			abort();
	}
	return 0;
}

void fuzz_add_seeds(void)
{
	fuzz_seed("\x58\x00\x0b", 3);
}
