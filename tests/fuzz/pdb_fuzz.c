/* The input is a PDB, or an assembly with a PDB embedded in it. */
#include "symbols/pdb.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/names_fixture.h"
#include "tests/unit/support/pdb_fixture.h"

#define DEBUG_DIRECTORY_FIELD (FIXTURE_IMAGE + 0x40 + 24 + 96 + 6 * 8)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t offsets[] = { 0, 5, 5 | PDB_IN_HANDLER, 1000, PDB_ANYWHERE };
	_cleanup_(pdb_freep) struct pdb *pdb = NULL;
	struct pdb_line line;

	if (pdb_read_bytes(&pdb, data, size, (struct payer){ 0 }) < 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
		if (pdb_find_line(pdb, PDB_FIXTURE_TOKEN, offsets[i], &line) &&
		    (line.line == 0 || strlen(line.file) >= PDB_FILE_MAX))
			abort();
	return 0;
}

/* The fixture's assembly, with a debug directory in place of its metadata. */
static void seed_assembly(const struct buffer *embedded)
{
	static struct names_fixture fixture;
	const uint32_t entries = FIXTURE_METADATA - FIXTURE_IMAGE, reference = entries + 0x40,
		       pdb = reference + 0x20;
	const uint32_t directory[2][7] = { { 0, 0, 0, 2, 0x20, reference },
					   { 0, 0, 0, 17, embedded->size, pdb } };

	fixture_init(&fixture, 10);
	fixture_put(&fixture, DEBUG_DIRECTORY_FIELD, sizeof(directory) << 32 | entries, 8);
	memcpy(fixture.bytes + entries, directory, sizeof(directory));
	memcpy(fixture.bytes + reference, "RSDS0123456789abcdef....a/b.pdb", 0x20);
	memcpy(fixture.bytes + pdb, embedded->bytes, embedded->size);

	_cleanup_(pdb_freep) struct pdb *sound = NULL;
	size_t size = FIXTURE_IMAGE_END - FIXTURE_IMAGE;
	if (pdb_read_bytes(&sound, fixture.bytes, size, (struct payer){ 0 }) < 0)
		abort();
	fuzz_seed(fixture.bytes, size);
}

void fuzz_add_seeds(void)
{
	static const uint8_t points[] = { 1, 0, 0, 5, 10, 1, 4, 0, 0, 0, 2, 2, 1, 0, 0x7b, 0 };
	_cleanup_(buffer_deinit) struct buffer pdb = { 0 }, embedded = { 0 };
	pdb_fixture_write(&pdb, points, sizeof(points));
	fuzz_seed(pdb.bytes, pdb.size);
	pdb_fixture_compress(&embedded, &pdb);
	seed_assembly(&embedded);
}
