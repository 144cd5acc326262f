/* What the scenarios reach by P/Invoke. Every file in this folder goes into libhelper.so. */
#include <sched.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000

static cpu_set_t allowed_cpus;

__attribute__((constructor)) static void remember_allowed_cpus(void)
{
	sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
}

static int64_t now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

uint64_t helper_count(int64_t rounds)
{
	volatile uint64_t sum = 0;
	for (int64_t i = 0; i < rounds; i++)
		sum += i;
	return sum;
}

void helper_spin(int64_t nanoseconds)
{
	int64_t end = now(CLOCK_MONOTONIC) + nanoseconds;
	while (now(CLOCK_MONOTONIC) < end)
		for (volatile int i = 0; i < 500; i++)
			;
}

int helper_sleep(int64_t nanoseconds)
{
	struct timespec time = { nanoseconds / NS_PER_SECOND, nanoseconds % NS_PER_SECOND };
	return nanosleep(&time, NULL) == 0;
}

int64_t helper_thread_cpu_time(void)
{
	return now(CLOCK_THREAD_CPUTIME_ID);
}

int helper_thread_id(void)
{
	return gettid();
}

void helper_pin(int index)
{
	index %= CPU_COUNT(&allowed_cpus);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed_cpus) || index-- > 0)
			continue;
		cpu_set_t one;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof(one), &one);
		return;
	}
}
