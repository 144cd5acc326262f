/* What no ordinary service shows. tests/system/requests has the real ones. */
#include "daemon/requests/routes.h"
#include "symbols/metadata/il.h"
#include "tests/unit/support/unit.h"

START_TEST(a_path_fits_the_template_that_routing_would_choose)
{
	static const char *const templates[] = { "/",
						 "/orders",
						 "/orders/new",
						 "/orders/{id:int}",
						 "/orders/{id}/lines/{line?}",
						 "/{controller=Home}/{action=Index}/all",
						 "/files/{**path}" };
	static const struct {
		const char *path, *template;
	} cases[] = {
		{ "/", "/" },
		{ "/Orders/", "/orders" },
		{ "/orders/NEW", "/orders/new" },
		{ "/orders/7", "/orders/{id:int}" },
		{ "/orders/7/lines", "/orders/{id}/lines/{line?}" },
		{ "/orders/7/lines/2", "/orders/{id}/lines/{line?}" },
		{ "/orders/7/all", "/{controller=Home}/{action=Index}/all" },
		{ "/files/a/all", "/files/{**path}" },
		{ "/order", "none" },
		{ "/orders/seven", "none" },
		{ "/orders/7/lines/2/3", "none" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *best = "none";
		uint64_t best_fit = 0;
		for (size_t k = 0; k < ARRAY_SIZE(templates); k++)
			if (route_fit(templates[k], cases[i].path) > best_fit)
				best_fit = route_fit(best = templates[k], cases[i].path);
		ck_assert_str_eq(best, cases[i].template);
	}
}
END_TEST

START_TEST(an_id_is_read_as_kestrel_writes_it)
{
	ck_assert_uint_eq(parse_digits(u"0HNV9A0000001", CONNECTION_ID_LENGTH, 5),
			  UINT64_C(0x8dfe95000000001));
	ck_assert_uint_eq(parse_digits(u"00F0A019", 8, 4), 0xf0a019);
}
END_TEST

#define SET_STATE(...) 0x02, __VA_ARGS__, 0x25, 0x0a, 0x7d, 1, 0, 0, 4

START_TEST(each_state_is_found_where_the_method_suspends_itself)
{
	/* The first 0x16 is another instruction's operand, and the second is only compared. */
	static const uint8_t code[] = { 0x20,
					0x16,
					0x25,
					0x0a,
					0x7d,
					0x16,
					0xfe,
					0x01,
					SET_STATE(0x16),
					SET_STATE(0x15),
					SET_STATE(0x1f, 9) };
	_cleanup_(il_body_deinit) struct il_body body = { 0 };
	buffer_append(&body.code, code, sizeof(code));
	ck_assert_int_eq(il_find_suspension(&body, 0), 9);
	ck_assert_int_eq(il_find_suspension(&body, 9), 27);
	ck_assert_int_eq(il_find_suspension(&body, 1), -1);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_path_fits_the_template_that_routing_would_choose);
	tcase_add_test(tests, an_id_is_read_as_kestrel_writes_it);
	tcase_add_test(tests, each_state_is_found_where_the_method_suspends_itself);
}
