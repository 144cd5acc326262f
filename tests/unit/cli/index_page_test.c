/* The index of `serve`, for more runs than a system test could start. */
#include "tests/unit/support/unit.h"

#if HAVE_MICROHTTPD
#include "cli/serve/index_page.h"

#include <time.h>

#define N_JOBS 720
#define FIRST_START 1700000000 /* 2023-11-14 22:13:20 UTC */

static struct buffer page;

/* A job that ran each minute, always with the same pid, and a service that still runs. */
static bool write_index(const char *name, const char *since, const char *until, const char *number)
{
	json_auto_t *targets = json_array();
	setenv("TZ", "IST-5:30", true);
	tzset();
	for (int i = 0; i < N_JOBS; i++) {
		int start = FIRST_START + 60 * i;
		json_array_append_new(targets,
				      json_pack("{si si ss ss s{si si} s{si sb ss}}", "pid", 7,
						"start_ticks", i + 1, "name", "Job&co", "state",
						"exited", "history", "oldest_time", start,
						"newest_time", start + 5, "exit", "time", start + 5,
						"abnormal", i == 3, "summary", "ended"));
	}
	json_array_append_new(targets,
			      json_pack("{si ss ss s{si}}", "pid", 8, "name", "Shop", "state",
					"ready", "history", "oldest_time", FIRST_START + 3600));
	buffer_deinit(&page);
	return index_page_write(&page, targets,
				&(struct index_query){ name, since, until, number });
}

static size_t count(const char *text)
{
	size_t found = 0;
	for (const char *at = buffer_string(&page); (at = strstr(at, text)); at++)
		found++;
	return found;
}

START_TEST(hundreds_of_runs_are_one_service_under_those_that_run)
{
	ck_assert(write_index("", "", "", ""));
	ck_assert_uint_eq(count("class=\"run\""), INDEX_FIRST_RUNS + 1);
	ck_assert_uint_eq(count("720 runs, 0 running, <span class=\"abnormal\">1 ended"), 1);
	ck_assert_uint_eq(count("href=\"./?name=Job%26co&#38;page=1\">All runs"), 1);
	ck_assert(strstr(buffer_string(&page), "<h2>Shop") <
		  strstr(buffer_string(&page), "<h2>Job"));
}

START_TEST(the_pages_of_a_service_reach_each_run_once)
{
	size_t n_runs = 0, n_oldest = 0;
	for (char number[] = "1"; number[0] == '1' || count("Earlier runs"); number[0]++) {
		ck_assert(write_index("Job&co", "", "", number));
		n_runs += count("class=\"run\"");
		n_oldest += count("start_ticks=1\">explain");
	}
	ck_assert_uint_eq(n_runs, N_JOBS);
	ck_assert_uint_eq(n_oldest, 1);
	ck_assert(write_index("Job&co", "", "", "99999999999999999999999"));
	ck_assert_uint_eq(count("Runs 701 to 720 of 720"), 1);
}

START_TEST(a_range_is_read_in_the_zone_that_exits_are_shown_in)
{
	ck_assert(write_index("", "2023-11-15 03:44:24", "2023-11-15 03:44:26", ""));
	ck_assert_uint_eq(count("class=\"run\""), 1);
	ck_assert_uint_eq(count("ended at 2023-11-15 03:44:25"), 1);
	ck_assert_uint_eq(count("IST (UTC+05:30)"), 1);
	ck_assert(!write_index("", "", "5m", ""));
	ck_assert_uint_eq(count("say where the range starts"), 1);
}
#endif

void unit_add_tests(TCase *tests)
{
#if HAVE_MICROHTTPD
	tcase_add_test(tests, hundreds_of_runs_are_one_service_under_those_that_run);
	tcase_add_test(tests, the_pages_of_a_service_reach_each_run_once);
	tcase_add_test(tests, a_range_is_read_in_the_zone_that_exits_are_shown_in);
#endif
}
