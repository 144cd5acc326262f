#include "symbols/pdb.h"
#include "tests/unit/support/pdb_fixture.h"
#include "tests/unit/support/unit.h"

#include <sys/mman.h>

/* clang-format off */
static const uint8_t points[] = {
	1,
	0, 0, 0,		/* IL 0 is hidden */
	2, 0, 5, 10, 1,		/* IL 2: line 10 */
	4, 0, 0,		/* IL 6 is hidden */
	2, 1, 0, 0x7b, 0,	/* IL 8: three lines back */
	0, 2,			/* the other file */
	2, 0, 5, 0x81, 0x90, 0,	/* IL 10: 200 lines on */
};
/* clang-format on */

static struct buffer file;
static struct pdb *pdb;

static void stop(void)
{
	buffer_deinit(&file);
	pdb_free(TAKE_PTR(pdb));
}

static void start(void)
{
	pdb_fixture_write(&file, points, sizeof(points));
}

static int parse(size_t size)
{
	pdb_free(TAKE_PTR(pdb));
	return pdb_read_bytes(&pdb, file.bytes, size, (struct payer){ 0 });
}

static const char *place(uint32_t token, uint64_t offset)
{
	static char text[PDB_FILE_MAX + 16];
	struct pdb_line line;
	if (!pdb_find_line(pdb, token, offset, &line))
		return "none";
	snprintf(text, sizeof(text), "%s:%u", line.file, line.line);
	return text;
}

START_TEST(an_offset_has_the_line_of_the_statement_that_holds_it)
{
	ck_assert_int_eq(parse(file.size), 0);
	ck_assert_str_eq(pdb_id(pdb), PDB_FIXTURE_ID);
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 2), "/src/a.cs:10");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 9), "/src/a.cs:7");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 500), "/src/b.cs:207");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, PDB_ANYWHERE), "none");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN + 1, 2), "none");
	ck_assert_str_eq(place(0x02000001, 2), "none");
}

START_TEST(braces_are_no_lines_of_a_method_whose_offset_is_unknown)
{
	/* "{" in line 9, a statement of 20 columns in line 10, and "}" in line 11. */
	static const uint8_t braced[] = { 1, 0, 0, 1, 9, 5, 1, 0, 20, 2, 8, 10, 0, 1, 2, 0 };
	buffer_clear(&file);
	pdb_fixture_write(&file, braced, sizeof(braced));
	ck_assert_int_eq(parse(file.size), 0);
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 11), "/src/a.cs:11");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, PDB_ANYWHERE), "/src/a.cs:10");
}

START_TEST(hidden_code_has_the_line_before_it_but_not_in_a_handler)
{
	ck_assert_int_eq(parse(file.size), 0);
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 1), "none");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 7), "/src/a.cs:10");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 7 | PDB_IN_HANDLER), "none");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 8 | PDB_IN_HANDLER), "/src/a.cs:7");
}

START_TEST(a_file_that_is_cut_short_or_of_another_kind_is_refused)
{
	for (size_t size = 0; size < file.size; size++)
		ck_assert_int_eq(parse(size), -EBADMSG);
	memcpy(file.bytes, "Microsoft C/C++ MSF", 20);
	ck_assert_int_eq(parse(file.size), -EPROTONOSUPPORT);
}

START_TEST(a_huge_file_is_refused)
{
	_cleanup_close_ int fd = memfd_create("pdb", 0);
	ck_assert_int_ge(buffer_write_at(&file, fd, 0), 0);
	ck_assert_int_eq(ftruncate(fd, PDB_MAX_BYTES + 1), 0);
	ck_assert_int_eq(pdb_read_file(&pdb, fd, (struct payer){ 0 }), -EFBIG);
}

START_TEST(a_pdb_is_charged_to_its_user)
{
	struct ledger *ledger;
	struct pdb *second = NULL;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	struct payer payer = { ledger, 1000 };
	ck_assert_int_eq(pdb_read_bytes(&pdb, file.bytes, file.size, payer), 0);
	ledger_set_capacity(ledger, RESOURCE_MEMORY, 3 * ledger_total(ledger, RESOURCE_MEMORY));
	ck_assert_int_eq(pdb_read_bytes(&second, file.bytes, file.size, payer), -EDQUOT);
	pdb_free(TAKE_PTR(pdb));
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	ledger_free(ledger);
}

START_TEST(lines_past_the_limit_of_a_method_are_not_found)
{
	_cleanup_(buffer_deinit) struct buffer many = { 0 };
	buffer_append(&many, (uint8_t[]){ 1, 0, 0, 5, 1, 1 }, 6);
	while (many.size <= PDB_MAX_METHOD_BYTES)
		buffer_append(&many, (uint8_t[]){ 1, 0, 5, 2, 0 }, 5);
	buffer_clear(&file);
	pdb_fixture_write(&file, many.bytes, many.size);
	ck_assert_int_eq(parse(file.size), 0);
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 1000), "/src/a.cs:1001");
	ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, PDB_MAX_METHOD_BYTES), "none");
}

START_TEST(an_embedded_pdb_must_have_the_size_that_it_claims)
{
	const struct {
		uint32_t size;
		int result;
	} claims[] = { { file.size, 0 },
		       { file.size - 1, -EBADMSG },
		       { file.size + 1, -EBADMSG },
		       { UINT32_MAX, -EFBIG } };
	_cleanup_(buffer_deinit) struct buffer embedded = { 0 };
	_cleanup_close_ int fd = memfd_create("assembly", 0);

	pdb_fixture_compress(&embedded, &file);
	memcpy(embedded.bytes + 4, &claims[_i].size, sizeof(uint32_t));
	ck_assert_int_ge(buffer_write_at(&embedded, fd, 0), 0);
	int r = pdb_read_embedded(&pdb, &MEMORY_OF_FILE(&fd),
				  (struct memory_span){ 0, embedded.size }, (struct payer){ 0 });
	ck_assert_int_eq(r, claims[_i].result);
	if (pdb)
		ck_assert_str_eq(place(PDB_FIXTURE_TOKEN, 2), "/src/a.cs:10");
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, stop);
	tcase_add_test(tests, an_offset_has_the_line_of_the_statement_that_holds_it);
	tcase_add_test(tests, braces_are_no_lines_of_a_method_whose_offset_is_unknown);
	tcase_add_test(tests, hidden_code_has_the_line_before_it_but_not_in_a_handler);
	tcase_add_test(tests, a_file_that_is_cut_short_or_of_another_kind_is_refused);
	tcase_add_test(tests, a_huge_file_is_refused);
	tcase_add_test(tests, a_pdb_is_charged_to_its_user);
	tcase_add_test(tests, lines_past_the_limit_of_a_method_are_not_found);
	tcase_add_loop_test(tests, an_embedded_pdb_must_have_the_size_that_it_claims, 0, 4);
}
