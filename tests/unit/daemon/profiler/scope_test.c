#include "daemon/profiler/scope.h"
#include "tests/unit/support/unit.h"

START_TEST(a_cgroup_selects_those_below_it_and_not_its_namesakes)
{
	char parent[] = "/system.slice/shop/", *cgroups[] = { parent };
	const struct scope scope = { .include = { .cgroups = cgroups, .n_cgroups = 1 } };
	ck_assert(scope_selects(&scope, &(struct process_info){ .cgroup = "/system.slice/shop" }));
	ck_assert(
		scope_selects(&scope, &(struct process_info){ .cgroup = "/system.slice/shop/a" }));
	ck_assert(
		!scope_selects(&scope, &(struct process_info){ .cgroup = "/system.slice/shop2" }));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_cgroup_selects_those_below_it_and_not_its_namesakes);
}
