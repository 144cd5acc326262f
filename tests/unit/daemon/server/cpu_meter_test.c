#include "base/clock.h"
#include "daemon/server/cpu_meter.h"
#include "tests/unit/support/unit.h"

#include <unistd.h>

/* Half of the process's CPU time so far is made to lie within the last two seconds. */
START_TEST(the_share_is_recent_cpu_time_over_all_cpus)
{
	uint64_t began_ns = clock_now() - 2 * NS_PER_SECOND;
	uint64_t half_ns = clock_read(CLOCK_PROCESS_CPUTIME_ID) / 2;
	struct cpu_meter meter = { .older = { 1, 0 }, .newer = { began_ns, half_ns } };
	double cores = cpu_meter_share(&meter) * (double)sysconf(_SC_NPROCESSORS_ONLN);
	double longest_ns = (double)(clock_now() - began_ns);
	double most_cpu_ns = (double)(clock_read(CLOCK_PROCESS_CPUTIME_ID) - half_ns);
	ck_assert_double_le(cores, most_cpu_ns / (2 * NS_PER_SECOND));
	ck_assert_double_ge(cores, (double)half_ns / longest_ns);

	cpu_meter_tick(&meter);
	ck_assert(meter.older.time_ns == began_ns && meter.newer.time_ns > began_ns);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_share_is_recent_cpu_time_over_all_cpus);
}
