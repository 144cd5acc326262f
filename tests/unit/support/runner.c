#include "tests/unit/support/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void add_case(Suite *suite, const char *name, double seconds,
		     void (*add_tests)(TCase *tests))
{
	TCase *tests = tcase_create(name);
	tcase_set_timeout(tests, seconds);
	add_tests(tests);
	suite_add_tcase(suite, tests);
}

int main(int argc, char **argv)
{
	Suite *suite = suite_create(program_invocation_name);
	add_case(suite, "unit", 120, unit_add_tests);
	if (argc > 1 && !strcmp(argv[1], "--full") && unit_add_full_tests)
		add_case(suite, "full", 600, unit_add_full_tests);

	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	int failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
