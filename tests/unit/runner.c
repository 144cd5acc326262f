#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>

int main(void)
{
	Suite *suite = suite_create(program_invocation_name);
	TCase *tests = tcase_create("unit");
	tcase_set_timeout(tests, 120);
	unit_add_tests(tests);
	suite_add_tcase(suite, tests);

	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	int failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
