#include "daemon/capture/timers.h"

#include "base/clock.h"
#include "base/log.h"
#include "bpf/tick.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define PHASE_TOLERANCE_NS (40 * NS_PER_US)
#define PHASE_TRIES 20
#define SPIN_NS (100 * NS_PER_US)
#define INSPECTION_INTERVAL_NS (5 * NS_PER_SECOND)
#define N_INTERRUPTS_KEPT 7
#define USUAL_INTERRUPT_NS (10 * NS_PER_US) /* until some have been measured */
#define MAX_INTERRUPT_NS (30 * NS_PER_US)   /* a longer pause had another cause */

struct timer {
	int fd;
	int error; /* why there is no descriptor; -ENODEV while the CPU is offline */
	bool in_phase;
	uint64_t last_count;
};

struct timers {
	int program_fd;
	atomic_uint n_sampled, n_unsampled;
	atomic_uint interrupt_ns;

	pthread_t thread;
	bool has_thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t wanted_period_ns;
	bool stopping;

	/* Once the thread runs, only it uses these. */
	uint64_t period_ns;
	uint64_t n_interrupts;
	unsigned interrupts_ns[N_INTERRUPTS_KEPT]; /* the latest that were measured */
	unsigned n_cpus;
	struct timer cpus[];
};

static int open_timer(unsigned cpu, int program_fd)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_SECOND,
		.disabled = 1,
		/*
		 * The kernel throttles a timer after so many overflows between two scheduler
		 * ticks, and an idle CPU has no scheduler tick. Excluded ticks do not count.
		 */
		.exclude_idle = 1,
	};
	_cleanup_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
		return -errno;
	return TAKE_FD(fd);
}

/* Returns the last error other than a CPU being offline. */
static int open_missing(struct timers *timers, bool report)
{
	unsigned n_sampled = 0, n_unsampled = 0;
	int failure = 0;
	for (unsigned cpu = 0; cpu < timers->n_cpus; cpu++) {
		struct timer *timer = &timers->cpus[cpu];
		if (timer->fd < 0) {
			int r = open_timer(cpu, timers->program_fd);
			/* An offline CPU can give EACCES, as permissions are checked first. */
			char path[64];
			snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology", cpu);
			if (r < 0 && r != -ENODEV && timers->n_sampled > 0 &&
			    access(path, F_OK) < 0)
				r = -ENODEV;
			if (report && r < 0 && r != -ENODEV && r != timer->error)
				log_warning("CPU %u cannot be sampled (%s), so time on it shows as "
					    "[off-cpu]; restart nettraced if it was added later",
					    cpu, strerror(-r));
			*timer = (struct timer){ .fd = MAX(r, -1), .error = MIN(r, 0) };
		}
		n_sampled += timer->fd >= 0;
		if (timer->fd < 0 && timer->error != -ENODEV) {
			n_unsampled++;
			failure = timer->error;
		}
	}
	timers->n_sampled = n_sampled;
	timers->n_unsampled = n_unsampled;
	return failure;
}

/* A timer stops for good when its CPU goes offline, so it must be opened again. */
static void close_dead(struct timers *timers)
{
	for (struct timer *timer = timers->cpus; timer < timers->cpus + timers->n_cpus; timer++) {
		uint64_t count;
		if (timer->fd < 0)
			continue;
		if (read(timer->fd, &count, sizeof(count)) != sizeof(count) ||
		    count == timer->last_count)
			closep(&timer->fd);
		else
			timer->last_count = count;
	}
}

/* Returns false if another period, or the end of the thread, is asked for before then. */
static bool sleep_until(struct timers *timers, uint64_t time_ns)
{
	struct timespec deadline = { (time_t)(time_ns / NS_PER_SECOND), time_ns % NS_PER_SECOND };
	bool undisturbed;
	int r = 0;
	pthread_mutex_lock(&timers->lock);
	while ((undisturbed = !timers->stopping && timers->wanted_period_ns == timers->period_ns) &&
	       r != ETIMEDOUT)
		r = pthread_cond_clockwait(&timers->changed, &timers->lock, CLOCK_MONOTONIC,
					   &deadline);
	pthread_mutex_unlock(&timers->lock);
	return undisturbed;
}

/* Waits for the grid's next instant and returns it, or 0 if sleep_until() was interrupted. */
static uint64_t await_instant(struct timers *timers)
{
	uint64_t instant = tick_after(clock_now() + SPIN_NS, timers->period_ns);
	if (!sleep_until(timers, instant - SPIN_NS))
		return 0;
	while (clock_now() < instant)
		;
	return instant;
}

/*
 * Setting the period restarts a timer, so that is done at an instant of the grid. One that stays
 * out of phase turns some short waits into [off-cpu], and is tried again at the next inspection.
 */
static void put_in_phase(struct timers *timers)
{
	uint64_t tolerance = MAX(PHASE_TOLERANCE_NS, timers->period_ns / 100), instant = 0;
	for (struct timer *timer = timers->cpus; timer < timers->cpus + timers->n_cpus; timer++) {
		for (unsigned tries = 0; timer->fd >= 0 && !timer->in_phase && tries < PHASE_TRIES;
		     tries++) {
			if (clock_now() > instant + tolerance / 2 &&
			    !(instant = await_instant(timers)))
				return;
			if (clock_now() > instant + tolerance && tries + 1 < PHASE_TRIES)
				continue;
			ioctl(timer->fd, PERF_EVENT_IOC_PERIOD, &timers->period_ns);
			ioctl(timer->fd, PERF_EVENT_IOC_ENABLE, 0);
			/* The tolerance grows, so that a slow machine finishes too. */
			timer->in_phase = clock_now() <= instant + tolerance * (1 + tries / 4);
		}
	}
}

static int compare_durations(const void *left, const void *right)
{
	const unsigned *a = left, *b = right;
	return (*a > *b) - (*a < *b);
}

/*
 * An interrupt takes about 1 µs on bare metal, and up to 20 in a virtual machine. No BPF program
 * sees that time, but a thread that reads the clock across a tick does. False if it was disturbed.
 */
static bool measure_interrupt(struct timers *timers)
{
	uint64_t instant = await_instant(timers), longest_ns = 0;
	if (!instant)
		return false;
	for (uint64_t before = instant, now; before < instant + SPIN_NS; before = now) {
		now = clock_now();
		longest_ns = MAX(longest_ns, now - before);
	}
	timers->interrupts_ns[timers->n_interrupts++ % N_INTERRUPTS_KEPT] =
		MIN(longest_ns, MAX_INTERRUPT_NS);
	if (timers->n_interrupts >= N_INTERRUPTS_KEPT) {
		unsigned sorted[N_INTERRUPTS_KEPT];
		memcpy(sorted, timers->interrupts_ns, sizeof(sorted));
		qsort(sorted, N_INTERRUPTS_KEPT, sizeof(*sorted), compare_durations);
		timers->interrupt_ns = sorted[N_INTERRUPTS_KEPT / 2];
	}
	return true;
}

static void change_period(struct timers *timers, uint64_t period_ns)
{
	/* Ticks that come too often are thinned, but ones that come too seldom are missed. */
	bool urgent = period_ns && (!timers->period_ns || period_ns < timers->period_ns);
	timers->period_ns = period_ns;
	/* An interrupt costs less at a short period, as its code stays in the CPU's caches. */
	timers->n_interrupts = 0;
	for (struct timer *timer = timers->cpus; timer < timers->cpus + timers->n_cpus; timer++) {
		timer->in_phase = false;
		if (timer->fd >= 0 && urgent)
			ioctl(timer->fd, PERF_EVENT_IOC_PERIOD, &period_ns);
		if (timer->fd >= 0)
			ioctl(timer->fd, period_ns ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
			      0);
	}
}

static void *keep_time(void *argument)
{
	struct timers *timers = argument;
	prctl(PR_SET_TIMERSLACK, 1);
	for (;;) {
		pthread_mutex_lock(&timers->lock);
		while (!timers->stopping && !timers->wanted_period_ns && !timers->period_ns)
			pthread_cond_wait(&timers->changed, &timers->lock);
		bool stopping = timers->stopping;
		uint64_t period_ns = timers->wanted_period_ns;
		pthread_mutex_unlock(&timers->lock);
		if (stopping)
			return NULL;

		if (period_ns)
			open_missing(timers, true);
		if (period_ns != timers->period_ns)
			change_period(timers, period_ns);
		if (!period_ns)
			continue;
		put_in_phase(timers);
		while (measure_interrupt(timers) && timers->n_interrupts < N_INTERRUPTS_KEPT)
			;
		if (sleep_until(timers, clock_now() + INSPECTION_INTERVAL_NS))
			close_dead(timers);
	}
}

DEFINE_CLEANUP(struct timers *, timers_free)

int timers_new(struct timers **out, unsigned n_possible_cpus, int program_fd)
{
	_cleanup_(timers_freep) struct timers *timers =
		calloc(1, sizeof(*timers) + n_possible_cpus * sizeof(struct timer));
	if (!timers)
		return -ENOMEM;
	pthread_mutex_init(&timers->lock, NULL);
	pthread_cond_init(&timers->changed, NULL);
	timers->program_fd = program_fd;
	timers->n_cpus = n_possible_cpus;
	timers->interrupt_ns = USUAL_INTERRUPT_NS;
	for (unsigned cpu = 0; cpu < n_possible_cpus; cpu++)
		timers->cpus[cpu].fd = -1;

	int r = open_missing(timers, false);
	if (timers->n_sampled == 0)
		return r < 0 ? r : -ENODEV;
	if (r < 0)
		log_warning("%u CPUs cannot be sampled (%s), so time on them shows as [off-cpu]",
			    timers->n_unsampled, strerror(-r));
	*out = TAKE_PTR(timers);
	return 0;
}

void timers_free(struct timers *timers)
{
	pthread_mutex_lock(&timers->lock);
	timers->stopping = true;
	pthread_cond_signal(&timers->changed);
	pthread_mutex_unlock(&timers->lock);
	if (timers->has_thread)
		pthread_join(timers->thread, NULL);
	for (unsigned cpu = 0; cpu < timers->n_cpus; cpu++)
		closep(&timers->cpus[cpu].fd);
	free(timers);
}

void timers_set_period(struct timers *timers, uint64_t period_ns)
{
	pthread_mutex_lock(&timers->lock);
	if (timers->wanted_period_ns != period_ns)
		pthread_cond_signal(&timers->changed);
	timers->wanted_period_ns = period_ns;
	pthread_mutex_unlock(&timers->lock);
	if (timers->has_thread || !period_ns)
		return;
	int r = pthread_create(&timers->thread, NULL, keep_time, timers);
	timers->has_thread = r == 0;
	if (r > 0)
		log_error("cannot start the timers' thread: %s; raise the task limit", strerror(r));
}

unsigned timers_count_sampled(const struct timers *timers)
{
	return timers->n_sampled;
}

unsigned timers_count_unsampled(const struct timers *timers)
{
	return timers->n_unsampled;
}

uint64_t timers_interrupt_ns(const struct timers *timers)
{
	return timers->interrupt_ns;
}
