/* What no ordinary program shows. test_offsets.py compares real methods with ClrMD. */
#include "daemon/runtime/assemblies/origins.h"
#include "daemon/runtime/coreclr/lines/statements.h"
#include "tests/unit/support/names_fixture.h"
#include "tests/unit/support/unit.h"

#define BYTES(...) (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ })
#define CALL(row) 0x28, (row), 0, 0, 0x06
#define TOKEN(row) (0x06000000 + (row))
#define CAST 0x74, 1, 0, 0, 0x02
#define LOAD_LOCAL 0x06
#define STORE_LOCAL 0x0a
#define POP 0x26
#define RETURN 0x2a

/* A list of one bound, at native offset 1. It has one bit for that, and three for its IL offset. */
#define NET10_LIST(il) 0x01, 0x02, ((il) + 3) << 3 | 4
#define NET11_LIST(il) 0x01, 0x02, ((il) + 3) << 4 | 8

static struct names_fixture fixture;

static const char *read_bounds(enum bounds_format format, const uint8_t *bytes, size_t size)
{
	static char text[64];
	_cleanup_(buffer_deinit) struct buffer list = { 0 };
	struct code_location location = { .kind = CODE_JIT, .jit.header = FIXTURE_SPARE };
	struct reader reader = { .memory = &fixture.memory };

	/* Nothing can be read after the bytes. */
	fixture_init(&fixture, 10);
	fixture.layout.bounds_format = format;
	fixture_put(&fixture, FIXTURE_SPARE, FIXTURE_END - size, 8);
	memcpy(fixture_at(&fixture, FIXTURE_END - size), bytes, size);
	bounds_read(&reader, &fixture.layout, &location, &list);
	if (reader.error)
		return strerrorname_np(-reader.error);
	ck_assert_uint_eq(list.size, sizeof(struct bound));
	const struct bound *bound = (const struct bound *)list.bytes;
	snprintf(text, sizeof(text), "%u is IL %u", bound->native_offset, bound->il_offset);
	return text;
}

START_TEST(the_bounds_of_the_original_il_are_preferred_to_a_profilers)
{
	ck_assert_str_eq(read_bounds(BOUNDS_OF_NET10, BYTES(0, 0x03, NET10_LIST(4))), "1 is IL 4");
	ck_assert_str_eq(read_bounds(BOUNDS_OF_NET10, BYTES(0, 0xfb, 0xff, 0xff, 0xff, 0xff, 0x37,
							    0x03, NET10_LIST(4), NET10_LIST(2))),
			 "1 is IL 2");
	ck_assert_str_eq(read_bounds(BOUNDS_OF_NET11,
				     BYTES(0x30, 0x31, 0, 0, NET11_LIST(4), 0xee, NET11_LIST(2))),
			 "1 is IL 2");
}

START_TEST(bounds_that_are_unknown_or_cut_short_are_refused)
{
	ck_assert_str_eq(read_bounds(BOUNDS_UNKNOWN, BYTES(0, 0x03, NET10_LIST(4))), "ENODATA");
	ck_assert_str_eq(read_bounds(BOUNDS_OF_NET10, BYTES(4, 0x03, NET10_LIST(4))), "EBADMSG");
	ck_assert_str_eq(read_bounds(BOUNDS_OF_NET10, BYTES(0, 0x03, 0x02, 0x02, 0x3c)), "EBADMSG");
	ck_assert_str_eq(read_bounds(BOUNDS_OF_NET8, BYTES(0, 0x03, 0xff, 0xff, 0x7f)), "EBADMSG");
}

/* The callee of the statement at `second`, in a method with bounds at 0 and there. */
static int64_t callee_at(uint32_t second, uint8_t *code, size_t size)
{
	const struct il_body body = { .code = { .bytes = code, .size = size } };
	const struct bound bounds[] = { { 0, second }, { 4, BOUND_NO_IL }, { 8, 0 } };
	struct statement statements[ARRAY_SIZE(bounds)];
	int r = statements_find(&body, bounds, ARRAY_SIZE(bounds), statements);
	return r < 0 ? r : (int64_t)statements[0].callee;
}

START_TEST(a_statement_has_a_callee_only_if_it_can_call_nothing_else)
{
	ck_assert_int_eq(callee_at(6, BYTES(CALL(1), POP, LOAD_LOCAL, CALL(2), RETURN)), TOKEN(2));
	ck_assert_int_eq(callee_at(0, BYTES(CALL(1), CALL(2), RETURN)), 0);
	ck_assert_int_eq(callee_at(0, BYTES(LOAD_LOCAL, CAST, CALL(2), RETURN)), 0);
	/* The JIT may move the first call into the second statement. */
	ck_assert_int_eq(callee_at(6, BYTES(CALL(1), STORE_LOCAL, LOAD_LOCAL, CALL(2), RETURN)), 0);
}

START_TEST(bounds_that_belong_to_other_il_are_refused)
{
	ck_assert_int_eq(callee_at(2, BYTES(CALL(1), RETURN)), -EBADMSG);
	ck_assert_int_eq(callee_at(7, BYTES(CALL(1), RETURN)), -EBADMSG);
}

START_TEST(the_first_rule_that_applies_gives_the_origin)
{
	static const char json[] =
		"{\"targets\": {\"net\": {"
		" \"Shop/1\": {\"runtime\": {\"System.Shop.dll\": {}}},"
		" \"Sql/2\": {\"runtimeTargets\": {\"runtimes/unix/lib/System.Sql.dll\": {}}},"
		" \"Pack/3\": {\"runtime\": {\"Microsoft.CSharp.dll\": {}}}}},"
		" \"libraries\": {\"Shop/1\": {\"type\": \"project\"},"
		" \"Sql/2\": {\"type\": \"package\"}, \"Pack/3\": {\"type\": \"runtimepack\"}}}";
	static const struct {
		const char *name, *path;
		enum origin origin;
	} cases[] = {
		{ "System.Shop", "", ORIGIN_APPLICATION },
		{ "System.Sql", "/app/System.Sql.dll", ORIGIN_PACKAGE },
		{ "System.Sql", "/x/shared/Microsoft.AspNetCore.App/9/System.Sql.dll",
		  ORIGIN_FRAMEWORK },
		{ "Microsoft.CSharp", "", ORIGIN_FRAMEWORK },
		{ "System.Unlisted", "", ORIGIN_FRAMEWORK },
		{ "Plugin", "/srv/shared/plugins/1/Plugin.dll", ORIGIN_APPLICATION },
	};
	_cleanup_(origins_deinit) struct origins origins = { 0 };

	ck_assert_int_eq(origins_parse(&origins, json, strlen(json) / 2), -EBADMSG);
	ck_assert_int_eq(origins_parse(&origins, json, strlen(json)), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_int_eq(origins_find(&origins, NULL, cases[i].name, cases[i].path),
				 cases[i].origin);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_bounds_of_the_original_il_are_preferred_to_a_profilers);
	tcase_add_test(tests, bounds_that_are_unknown_or_cut_short_are_refused);
	tcase_add_test(tests, a_statement_has_a_callee_only_if_it_can_call_nothing_else);
	tcase_add_test(tests, bounds_that_belong_to_other_il_are_refused);
	tcase_add_test(tests, the_first_rule_that_applies_gives_the_origin);
}
