/* What the scenarios reach by P/Invoke. Every file in this folder goes into libhelper.so. */
#include <sched.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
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

/* Unlike most calls, epoll_wait() also fails with EINTR after a ptrace stop or a freeze. */
int helper_wait_undisturbed(int milliseconds)
{
	struct epoll_event event;
	int fd = epoll_create1(EPOLL_CLOEXEC);
	int r = epoll_wait(fd, &event, 1, milliseconds);
	close(fd);
	return r == 0;
}

int helper_bell_new(void)
{
	return eventfd(0, EFD_CLOEXEC);
}

void helper_bell_ring(int bell, uint64_t value)
{
	eventfd_write(bell, value);
}

uint64_t helper_bell_wait(int bell)
{
	eventfd_t value = 0;
	while (eventfd_read(bell, &value) < 0)
		;
	return value;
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
