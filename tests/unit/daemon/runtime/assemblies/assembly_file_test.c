#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/runtime/assemblies/assembly_file.h"
#include "tests/unit/support/unit.h"

#define SECONDS(n) ((int64_t)((n)*NS_PER_SECOND))
#define PROCESS_START 100

/* In seconds. */
static const struct {
	const char *story;
	double created, modified, accessed, changed;
	bool suspect;
} files[] = {
	{ "installed beforehand", 10, 10, 101, 10, false },
	{ "overwritten before the start", 10, 50, 101, 50, false },
	{ "written within the tick of the start", 10, 100.01, 101, 100.01, false },
	{ "given another owner afterwards", 10, 10, 101, 200, false },
	{ "unpacked with a time in the future", 10, 900, 101, 10, false },
	{ "overwritten afterwards", 10, 200, 101, 200, true },
	{ "overwritten, and then read by another process", 10, 200, 300, 200, true },
	{ "overwritten with a newer file's own time", 10, 150, 101, 200, true },
	{ "made by the program", 150, 150.001, 150, 150.001, false },
	{ "made slowly by the program, and then loaded", 150, 153, 154, 153, false },
	{ "made by the program, loaded and overwritten", 150, 200, 151, 200, true },
	{ "on a file system without creation times", 0, 200, 101, 200, false },
};

START_TEST(a_files_times_tell_whether_it_was_overwritten)
{
	const struct file_times times = { SECONDS(files[_i].created), SECONDS(files[_i].modified),
					  SECONDS(files[_i].accessed), SECONDS(files[_i].changed) };
	ck_assert_msg(file_times_suggest_overwriting(&times, SECONDS(PROCESS_START)) ==
			      files[_i].suspect,
		      "%s", files[_i].story);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_files_times_tell_whether_it_was_overwritten, 0,
			    ARRAY_SIZE(files));
}
