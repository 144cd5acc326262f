#include "daemon/runtime/coreclr/names/ready_to_run.h"
#include "daemon/runtime/coreclr/names/types.h"
#include "tests/unit/support/names_fixture.h"
#include "tests/unit/support/unit.h"

#define TOTAL "Shop.Core!Shop.Cart.Total instance int64  (int32,value class System.Guid)"

static struct names_fixture fixture;
static struct frame_table functions;
static struct clr_names *names;
static struct clr_method method;

static void stop(void)
{
	clr_names_free(TAKE_PTR(names));
	frame_table_deinit(&functions);
}

static void start(unsigned major)
{
	stop();
	fixture_init(&fixture, major);
	ck_assert_int_eq(clr_names_new(&names, &fixture.memory, &fixture.layout, NULL, &functions),
			 0);
}

static const char *describe(int result)
{
	static char text[4 * FUNCTION_TEXT_MAX + 8];
	if (result < 0)
		return strerrorname_np(-result);
	const struct function *function = method.function;
	snprintf(text, sizeof(text), "%s!%s.%s %s", function->module, function->scope,
		 function->name, function->signature);
	return text;
}

static const char *name_of(uint64_t method_desc)
{
	return describe(clr_names_method(names, method_desc, &method));
}

static const char *name_of_code(enum fixture_code code)
{
	struct ready_to_run_location location = fixture_location(code);
	return describe(clr_names_ready_to_run(names, &location, &method));
}

static void make_collectible(void)
{
	fixture_put(&fixture, FIXTURE_ASSEMBLY + fixture.layout.assembly_is_collectible, 1, 1);
}

START_TEST(names_each_kind_of_method)
{
	start(_i);
	ck_assert_str_eq(name_of(FIXTURE_TOTAL), TOTAL);
	ck_assert(!method.dynamic && !method.collectible);
	ck_assert_str_eq(name_of(FIXTURE_ADD),
			 "Shop.Core!Shop.Cart+Line`1[Shop.Cart].Add instance void  (!0)");
	ck_assert_str_eq(name_of(FIXTURE_DYNAMIC), "Shop.Core!dynamicClass.Made void  ()");
	ck_assert(method.dynamic);

	fixture_put(&fixture, FIXTURE_LINE_ARGUMENTS, FIXTURE_ARRAY_TYPE, 8);
	ck_assert_str_eq(name_of(FIXTURE_ADD),
			 "Shop.Core!Shop.Cart+Line`1[Shop.Cart[,]].Add instance void  (!0)");
}

START_TEST(refuses_a_runtime_whose_layout_is_unknown)
{
	struct names_layout layout;
	struct runtime_info old = { .major = 7 }, undescribed = { .major = 11 };
	ck_assert_int_eq(names_layout_read(&layout, NULL, &old), -EPROTONOSUPPORT);
	ck_assert_int_eq(names_layout_read(&layout, NULL, &undescribed), -EPROTONOSUPPORT);
	ck_assert_ptr_nonnull(strstr(undescribed.reason, "lacks MethodDesc."));
}

START_TEST(a_module_without_a_file_goes_by_its_assembly)
{
	start(10);
	fixture_put(&fixture, FIXTURE_PATH, 0, 2);
	name_of(FIXTURE_TOTAL);
	ck_assert_str_eq(method.function->module, "Shop");
}

START_TEST(parts_of_a_method_share_its_name_but_its_neighbour_does_not)
{
	start(_i);
	ck_assert_str_eq(name_of_code(CODE_TOTAL), TOTAL);
	ck_assert_str_eq(name_of_code(CODE_TOTAL_FILTER), TOTAL);
	ck_assert_str_eq(name_of_code(CODE_TOTAL_HANDLER), TOTAL);
	ck_assert_str_eq(name_of_code(CODE_TOTAL_COLD), TOTAL);
	ck_assert_str_eq(name_of_code(CODE_NEVER_RUN), "ENOENT");
}

START_TEST(a_table_of_entry_points_is_not_searched_for_ever)
{
	start(10);
	memset(fixture_at(&fixture, FIXTURE_BUCKETS + 64), 0xff, 64 * FIXTURE_N_BUCKETS);
	ck_assert_str_eq(name_of_code(CODE_TOTAL), "ENOENT");
	ck_assert_uint_lt(fixture.n_reads, 4 * READY_TO_RUN_MAX_PROBES);
}

START_TEST(a_collectible_module_is_never_remembered)
{
	start(_i);
	make_collectible();
	ck_assert_str_eq(name_of(FIXTURE_TOTAL), TOTAL);
	ck_assert(method.collectible);
	fixture_rename(&fixture, "Total", "Other");
	name_of(FIXTURE_TOTAL);
	ck_assert_str_eq(method.function->name, "Other");
}

/* Returns how many reads it took. */
static unsigned assert_handle_is(uint64_t handle, const char *expected)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	struct lookup lookup = clr_names_start_lookup(names);
	buffer_puts(&text, "(");
	type_print_handle(&lookup, handle, &text);
	ck_assert_str_eq(buffer_string(&text) + 1, expected);
	return lookup.reader.n_reads;
}

START_TEST(a_type_in_a_signature_is_read_once_unless_it_is_collectible)
{
	start(_i);
	ck_assert_uint_gt(assert_handle_is(FIXTURE_CART_TYPE, "class Shop.Cart"), 0);
	ck_assert_uint_eq(assert_handle_is(FIXTURE_CART_TYPE, "class Shop.Cart"), 0);

	start(_i);
	make_collectible();
	assert_handle_is(FIXTURE_CART_TYPE, "class Shop.Cart");
	fixture_rename(&fixture, "Cart", "Bill");
	assert_handle_is(FIXTURE_CART_TYPE, "class Shop.Bill");
}

START_TEST(only_so_many_type_names_are_kept)
{
	struct modules modules = { 0 };
	for (uint64_t i = 0; i <= MODULES_MAX_TYPE_NAMES; i++) {
		modules_keep_type_name(&modules, i, "class Shop.Cart");
		ck_assert_uint_eq(modules.type_names.count, i % MODULES_MAX_TYPE_NAMES + 1);
	}
	modules_deinit(&modules);
}

static unsigned read_to_interrupt;

static void replace_module(struct names_fixture *changed)
{
	if (changed->n_reads == read_to_interrupt) {
		fixture_rename(changed, "Cart", "Bill");
		fixture_rename(changed, "Total", "Other");
		fixture_rename(changed, "Guid", "Half");
	}
}

START_TEST(a_module_replaced_at_any_moment_gives_no_mixed_name)
{
	unsigned n_refused = 0;
	for (read_to_interrupt = 1; read_to_interrupt < 100; read_to_interrupt++) {
		start(10);
		make_collectible();
		fixture.before_read = replace_module;
		const char *name = name_of(FIXTURE_TOTAL);
		if (!strcmp(name, "ESTALE"))
			n_refused++;
		else if (strcmp(name, TOTAL) != 0)
			ck_assert_str_eq(name, "Shop.Core!Shop.Bill.Other instance int64  "
					       "(int32,value class System.Half)");
	}
	ck_assert_uint_gt(n_refused, 0);
}

START_TEST(structures_that_disagree_give_no_name)
{
	start(_i);
	fixture_put(&fixture, FIXTURE_TOTAL + fixture.layout.method_token, 2, 2);
	ck_assert_str_eq(name_of(FIXTURE_TOTAL), "EBADMSG");

	start(_i);
	fixture_put(&fixture, FIXTURE_CART_TYPE + fixture.layout.type_class_or_canonical,
		    FIXTURE_SPARE, 8);
	ck_assert_str_eq(name_of(FIXTURE_TOTAL), "EBADMSG");

	start(_i);
	fixture_put(&fixture, FIXTURE_ASSEMBLY + fixture.layout.assembly_module, 0, 8);
	ck_assert_str_eq(name_of(FIXTURE_TOTAL), "EBADMSG");
	ck_assert_str_eq(name_of(0), "EFAULT");
}

START_TEST(a_type_that_is_its_own_argument_is_refused)
{
	start(10);
	fixture_put(&fixture, FIXTURE_LINE_ARGUMENTS, FIXTURE_LINE_TYPE, 8);
	ck_assert_str_eq(name_of(FIXTURE_ADD), "E2BIG");
}

START_TEST(a_type_nested_in_itself_is_refused)
{
	start(10);
	struct reader reader = { .memory = &fixture.memory };
	struct metadata metadata;
	metadata_open(&reader, (struct memory_span){ FIXTURE_METADATA, 0x200 }, &metadata);
	fixture_put(&fixture, metadata.tables[METADATA_NESTED_CLASS].address + 2, 3, 2);
	ck_assert_str_eq(name_of(FIXTURE_ADD), "E2BIG");
}

START_TEST(endless_text_is_cut)
{
	start(10);
	memset(fixture_at(&fixture, FIXTURE_SPARE), 'x', FIXTURE_END - FIXTURE_SPARE);
	fixture_put(&fixture, FIXTURE_DYNAMIC + fixture.layout.dynamic_method_name, FIXTURE_SPARE,
		    8);
	fixture_put(&fixture, FIXTURE_MODULE + fixture.layout.module_path, FIXTURE_SPARE, 8);
	name_of(FIXTURE_DYNAMIC);
	ck_assert_uint_eq(strlen(method.function->name), FUNCTION_TEXT_MAX);
	ck_assert_uint_eq(strlen(method.function->module), MODULE_NAME_MAX - 1);
}

START_TEST(reads_for_one_name_are_limited)
{
	start(10);
	struct reader reader = { .memory = &fixture.memory };
	for (unsigned i = 0; i < READER_MAX_READS; i++)
		reader_number(&reader, FIXTURE_IMAGE, 1);
	ck_assert_int_eq(reader.error, 0);
	ck_assert_uint_eq(reader_u8(&reader, FIXTURE_IMAGE), 0);
	ck_assert_int_eq(reader.error, -E2BIG);
}

START_TEST(only_so_many_modules_are_kept)
{
	start(10);
	const struct names_layout *layout = &fixture.layout;
	struct modules modules = { 0 };
	for (uint64_t i = 0; i <= MODULES_MAX_KEPT; i++) {
		uint64_t address = FIXTURE_SPARE + 8 * i;
		memcpy(fixture_at(&fixture, address), fixture_at(&fixture, FIXTURE_MODULE), 0x400);
		fixture_put(&fixture, FIXTURE_ASSEMBLY + layout->assembly_module, address, 8);
		struct reader reader = { .memory = &fixture.memory };
		struct module module;
		modules_read(&modules, &reader, layout, address, &module);
		ck_assert_str_eq(module.name, "Shop.Core");
		ck_assert_uint_eq(modules.by_address.count, i % MODULES_MAX_KEPT + 1);
	}
	modules_deinit(&modules);
}

START_TEST(random_damage_ends_in_a_name_or_an_error)
{
	uint64_t seed = _i;
	unsigned n_named = 0, n_attempts = 1000;
	for (unsigned attempt = 0; attempt < n_attempts; attempt++) {
		start(_i);
		uint64_t damage[24];
		for (size_t i = 0; i < ARRAY_SIZE(damage); i++)
			damage[i] = unit_random(&seed);
		fixture_damage(&fixture, FIXTURE_START, FIXTURE_SPARE, (uint8_t *)damage,
			       attempt % sizeof(damage));
		n_named += !!strchr(name_of(FIXTURE_ADD), '!');
		name_of(FIXTURE_DYNAMIC);
		name_of_code(CODE_TOTAL_HANDLER);
		ck_assert_uint_lt(fixture.n_reads, READER_MAX_READS);
	}
	ck_assert(n_named > 0 && n_named < n_attempts);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, stop);
	tcase_add_loop_test(tests, names_each_kind_of_method, 8, 11);
	tcase_add_test(tests, refuses_a_runtime_whose_layout_is_unknown);
	tcase_add_test(tests, a_module_without_a_file_goes_by_its_assembly);
	tcase_add_loop_test(tests, parts_of_a_method_share_its_name_but_its_neighbour_does_not, 8,
			    11);
	tcase_add_test(tests, a_table_of_entry_points_is_not_searched_for_ever);
	tcase_add_loop_test(tests, a_collectible_module_is_never_remembered, 8, 11);
	tcase_add_loop_test(tests, a_type_in_a_signature_is_read_once_unless_it_is_collectible, 8,
			    11);
	tcase_add_test(tests, only_so_many_type_names_are_kept);
	tcase_add_test(tests, a_module_replaced_at_any_moment_gives_no_mixed_name);
	tcase_add_loop_test(tests, structures_that_disagree_give_no_name, 8, 11);
	tcase_add_test(tests, a_type_that_is_its_own_argument_is_refused);
	tcase_add_test(tests, a_type_nested_in_itself_is_refused);
	tcase_add_test(tests, endless_text_is_cut);
	tcase_add_test(tests, reads_for_one_name_are_limited);
	tcase_add_test(tests, only_so_many_modules_are_kept);
	tcase_add_loop_test(tests, random_damage_ends_in_a_name_or_an_error, 8, 11);
}
