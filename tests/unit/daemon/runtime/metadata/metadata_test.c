#include "daemon/runtime/metadata/signature.h"
#include "symbols/metadata/schema.h"
#include "tests/unit/support/names_fixture.h"
#include "tests/unit/support/unit.h"

#define BYTES(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ })
#define PE_SECTION_COUNT (FIXTURE_IMAGE + 0x46)
#define PE_SECTION (FIXTURE_IMAGE + 0x138)

static const struct pe_image file = { { FIXTURE_IMAGE, FIXTURE_IMAGE_END - FIXTURE_IMAGE }, false };
static struct names_fixture fixture;
static struct reader reader;
static struct metadata metadata;

static void start(void)
{
	fixture_init(&fixture, 10);
}

static int open_image(struct pe_image image)
{
	reader = (struct reader){ .memory = &fixture.memory };
	metadata_open(&reader, pe_find_metadata(&reader, &image), &metadata);
	return reader.error;
}

static const char *print(const uint8_t *bytes, size_t size)
{
	static char text[FUNCTION_TEXT_MAX + 1];
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	ck_assert_int_eq(open_image(file), 0);
	signature_print(&reader, &metadata, bytes, size, NULL, &out);
	snprintf(text, sizeof(text), "%s", buffer_string(&out));
	return reader.error ? strerrorname_np(-reader.error) : text;
}

START_TEST(only_a_file_needs_its_sections)
{
	fixture_put(&fixture, PE_SECTION + 12, 0x4000, 4);
	ck_assert_int_eq(open_image(file), -EBADMSG);
	ck_assert_int_eq(open_image((struct pe_image){ file.span, .laid_out = true }), 0);
}

START_TEST(nothing_is_read_outside_the_image)
{
	for (uint32_t size = 0; size < file.span.size; size++)
		ck_assert_int_eq(open_image((struct pe_image){ { FIXTURE_IMAGE, size }, _i }),
				 FIXTURE_IMAGE + size < FIXTURE_METADATA_END ? -EBADMSG : 0);
}

START_TEST(counts_past_their_limits_are_refused)
{
	fixture_put(&fixture, PE_SECTION_COUNT, PE_MAX_SECTIONS + 1, 2);
	ck_assert_int_eq(open_image(file), -EBADMSG);
	start();
	fixture_put(&fixture, FIXTURE_METADATA + 18, METADATA_MAX_STREAMS + 1, 2);
	ck_assert_int_eq(open_image(file), -EBADMSG);
	start();
	fixture_put(&fixture, FIXTURE_TABLES + 24, UINT32_MAX, 4);
	ck_assert_int_eq(open_image(file), -EBADMSG);
}

START_TEST(nesting_is_found_in_tables_sorted_or_not)
{
	if (_i)
		fixture_put(&fixture, FIXTURE_TABLES + 16, 0, 8);
	ck_assert_int_eq(open_image(file), 0);
	ck_assert_uint_eq(metadata_enclosing_type(&reader, &metadata, 3), 2);
	ck_assert_uint_eq(metadata_enclosing_type(&reader, &metadata, 2), 0);
	ck_assert_int_eq(reader.error, 0);
	metadata_enclosing_type(&reader, &metadata, 4);
	ck_assert_int_eq(reader.error, -EBADMSG);
}

static unsigned type_def_size(uint8_t heap_flags, enum metadata_table table, uint32_t n_rows)
{
	struct schema_sizes sizes = { .heap_flags = heap_flags };
	sizes.n_rows[schema_number(table)] = n_rows;
	schema_place(&sizes, 0, metadata.tables);
	return metadata.tables[METADATA_TYPE_DEF].size;
}

START_TEST(columns_widen_exactly_where_the_standard_says)
{
	ck_assert_uint_eq(type_def_size(0, METADATA_METHOD_DEF, 65535), 14);
	ck_assert_uint_eq(type_def_size(0, METADATA_METHOD_DEF, 65536), 16);
	ck_assert_uint_eq(type_def_size(0, METADATA_TYPE_SPEC, 16383), 14);
	ck_assert_uint_eq(type_def_size(0, METADATA_TYPE_SPEC, 16384), 16);
	ck_assert_uint_eq(type_def_size(1, METADATA_TYPE_SPEC, 0), 18);
}

START_TEST(signatures_are_spelt_as_the_runtime_does)
{
	ck_assert_str_eq(
		print(BYTES(0x30, 1, 1, 0x1e, 0, 0x15, 0x12, 3 << 2, 2, 0x0e, 0x13, 0x81, 0)),
		"instance generic !!0  (class Line`1<class System.String,!256>)");
	ck_assert_str_eq(print(BYTES(0, 1, 0x1f, 1 << 2 | 1, 0x10, 0x02, 0x12, 1 << 2 | 2)),
			 "required_modifier System.Guid bool&  (class class System.String[])");
	ck_assert_str_eq(print(BYTES(5, 2, 0x01, 0x14, 0x08, 3, 0, 0, 0x41, 0x0f, 0x03)),
			 "vararg void  (int32[,,],...,wchar*)");
	ck_assert_str_eq(print(BYTES(0, 1, 0x1b, 1, 0, 0x01, 0x21, 0, 0x10, 0, 0, 0, 0x7f, 0, 0)),
			 "fnptr unmanaged cdecl void()  (?)");
}

START_TEST(broken_signatures_are_refused)
{
	ck_assert_str_eq(print(NULL, 0), "EBADMSG");
	ck_assert_str_eq(print(BYTES(0, 2, 0x01, 0x08)), "EBADMSG");
	ck_assert_str_eq(print(BYTES(0, 0, 0x7f)), "EBADMSG");
	ck_assert_str_eq(print(BYTES(0, 0, 0x12, 9 << 2)), "EBADMSG");
	ck_assert_str_eq(print(BYTES(0, 0, 0x14, 0x08, SIGNATURE_MAX_RANK + 1, 0, 0)), "EBADMSG");
	ck_assert_str_eq(print(BYTES(0, 0, 0x12, 2 << 2 | 2)), "E2BIG");
}

START_TEST(a_signature_may_be_only_so_deep)
{
	uint8_t bytes[2 + SIGNATURE_MAX_DEPTH + 1] = { 0 };
	memset(bytes + 2, 0x0f, SIGNATURE_MAX_DEPTH);
	bytes[sizeof(bytes) - 1] = 0x01;
	ck_assert_str_eq(print(bytes, sizeof(bytes)), "E2BIG");
	bytes[sizeof(bytes) - 2] = 0x01;
	ck_assert_ptr_nonnull(strstr(print(bytes, sizeof(bytes)), "void***"));
}

START_TEST(a_long_signature_is_cut)
{
	uint8_t bytes[METADATA_MAX_BLOB_BYTES] = { 0, 0xbf, 0xff };
	memset(bytes + 3, 0x08, sizeof(bytes) - 3);
	ck_assert_uint_eq(strlen(print(bytes, sizeof(bytes))), FUNCTION_TEXT_MAX);
}

static int read_text(void *text, uint64_t address, void *out, size_t size)
{
	memcpy(out, (const char *)text + address, size);
	return 0;
}

START_TEST(a_wide_string_may_start_at_an_odd_address)
{
	char text[256] = { [125] = 'a', [127] = 'b', [129] = 'c' };
	_cleanup_(buffer_deinit) struct buffer units = { 0 };
	struct reader own = { .memory = &(struct target_memory){ read_text, text } };
	reader_string(&own, 125, sizeof(uint16_t), 64, &units);
	ck_assert_int_eq(own.error, 0);
	ck_assert_uint_eq(units.size, 6);
	ck_assert_mem_eq(units.bytes, "a\0b\0c", 6);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, NULL);
	tcase_add_test(tests, only_a_file_needs_its_sections);
	tcase_add_loop_test(tests, nothing_is_read_outside_the_image, 0, 2);
	tcase_add_test(tests, a_wide_string_may_start_at_an_odd_address);
	tcase_add_test(tests, counts_past_their_limits_are_refused);
	tcase_add_loop_test(tests, nesting_is_found_in_tables_sorted_or_not, 0, 2);
	tcase_add_test(tests, columns_widen_exactly_where_the_standard_says);
	tcase_add_test(tests, signatures_are_spelt_as_the_runtime_does);
	tcase_add_test(tests, broken_signatures_are_refused);
	tcase_add_test(tests, a_signature_may_be_only_so_deep);
	tcase_add_test(tests, a_long_signature_is_cut);
}
