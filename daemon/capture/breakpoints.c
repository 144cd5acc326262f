#include "daemon/capture/breakpoints.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "daemon/arch/arch.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define REOPEN_INTERVAL_NS (5 * NS_PER_SECOND)
#define CALIBRATION_CALLS 16
/* Traps may come in a burst of so many for each CPU, and from then on one in so long a time. */
#define TRAP_BURST 512
#define TRAP_INTERVAL_NS (10 * NS_PER_MS)
/* A filler has a limit of its own, for all CPUs together, so that it costs no samples. */
#define FILLER_TRAP_INTERVAL_NS (4 * NS_PER_MS)

struct cpu_breakpoint {
	int fd;
	uint64_t address;
	uint64_t n_traps_allowed; /* as a value of the window's `n_traps` */
	uint64_t closes_ns;
};

struct breakpoint {
	struct breakpoint_options options;
	atomic_int error;
	atomic_uint slowdown;
	atomic_uint_least64_t cost_ns;

	pthread_t thread;
	bool has_thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct rota rota;
	bool has_news, stopping;

	/* Once the thread runs, only it uses these. */
	unsigned n_open;
	uint64_t next_attempt_ns, traps_repaid_ns, filler_repaid_ns, n_traps;
	bool is_on;
	struct cpu_breakpoint cpus[];
};

/* A breakpoint must always have an address. This one also serves to measure a trap. */
static __attribute__((noinline)) void idle_site(void)
{
	asm volatile("");
}

static struct perf_event_attr attributes_at(uint64_t address)
{
	return (struct perf_event_attr){ .size = sizeof(struct perf_event_attr),
					 .type = PERF_TYPE_BREAKPOINT,
					 .bp_type = HW_BREAKPOINT_X,
					 .bp_addr = address,
					 .bp_len = ARCH_BREAKPOINT_BYTES,
					 .sample_period = 1,
					 .disabled = 1,
					 .exclude_kernel = 1 };
}

static struct window *window_of(const struct breakpoint *breakpoint, unsigned cpu)
{
	return &breakpoint->options.shared->cpus[cpu].windows[breakpoint->options.use];
}

/* The kernel adds to the traps that are left, and takes 0 for no limit. */
static void switch_on(struct breakpoint *breakpoint, unsigned cpu, uint64_t address)
{
	struct cpu_breakpoint *own = &breakpoint->cpus[cpu];
	struct perf_event_attr attributes = attributes_at(address);
	uint64_t n_traps = window_of(breakpoint, cpu)->n_traps;
	uint64_t n_left = own->n_traps_allowed - MIN(n_traps, own->n_traps_allowed);
	if (own->fd < 0 || (own->address != address &&
			    ioctl(own->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes) < 0))
		return;
	own->address = address;
	own->n_traps_allowed = n_traps + BREAKPOINT_MAX_TRAPS;
	ioctl(own->fd, PERF_EVENT_IOC_REFRESH, BREAKPOINT_MAX_TRAPS - n_left);
	/* Newer kernels leave a breakpoint stopped once it has used its traps, until its period is
	 * set. */
	if (n_left == 0)
		ioctl(own->fd, PERF_EVENT_IOC_PERIOD, &attributes.sample_period);
}

static void switch_off(struct breakpoint *breakpoint, unsigned cpu)
{
	if (breakpoint->cpus[cpu].fd >= 0)
		ioctl(breakpoint->cpus[cpu].fd, PERF_EVENT_IOC_DISABLE, 0);
}

static void switch_all_off(struct breakpoint *breakpoint)
{
	for (unsigned cpu = 0; cpu < breakpoint->options.n_possible_cpus; cpu++)
		switch_off(breakpoint, cpu);
	breakpoint->is_on = false;
}

static struct window add_up_windows(const struct breakpoint *breakpoint)
{
	struct window sum = { 0 };
	for (unsigned cpu = 0; cpu < breakpoint->options.n_possible_cpus; cpu++) {
		sum.n_traps += window_of(breakpoint, cpu)->n_traps;
		sum.n_hits += window_of(breakpoint, cpu)->n_hits;
	}
	return sum;
}

/*
 * A trap takes 1 µs on some machines and 9 on others, and weights depend on which. Some arm64
 * kernels before 6.6 do not step past a breakpoint that has a BPF program, and trap again and
 * again.
 */
static int measure_trap(struct breakpoint *breakpoint)
{
	uint64_t least_ns = UINT64_MAX, n_traps_before = add_up_windows(breakpoint).n_traps;
	for (unsigned cpu = 0; cpu < breakpoint->options.n_possible_cpus; cpu++)
		switch_on(breakpoint, cpu, (uintptr_t)idle_site);
	for (unsigned i = 0; i < CALIBRATION_CALLS; i++) {
		uint64_t before_ns = clock_now();
		idle_site();
		least_ns = MIN(least_ns, clock_now() - before_ns);
	}
	switch_all_off(breakpoint);
	__atomic_store_n(&breakpoint->options.shared->trap_ns, least_ns, __ATOMIC_RELAXED);
	uint64_t n_traps = add_up_windows(breakpoint).n_traps - n_traps_before;
	return n_traps < BREAKPOINT_MAX_TRAPS ? 0 : -EOPNOTSUPP;
}

static int open_on(struct breakpoint *breakpoint, unsigned cpu)
{
	struct perf_event_attr attributes = attributes_at((uintptr_t)idle_site);
	_cleanup_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, breakpoint->options.program_fd) < 0)
		return -errno;
	breakpoint->cpus[cpu] =
		(struct cpu_breakpoint){ TAKE_FD(fd), .address = attributes.bp_addr };
	breakpoint->n_open++;
	return 0;
}

static void close_all(struct breakpoint *breakpoint)
{
	for (unsigned cpu = 0; cpu < breakpoint->options.n_possible_cpus; cpu++)
		closep(&breakpoint->cpus[cpu].fd);
	breakpoint->n_open = 0;
	breakpoint->is_on = false;
}

/* It must be on every CPU that is online, or threads that keep to one would go unseen. */
static void open_all(struct breakpoint *breakpoint)
{
	int error = 0;
	for (unsigned cpu = 0; cpu < breakpoint->options.n_possible_cpus && !error; cpu++) {
		int r = open_on(breakpoint, cpu);
		error = r == -ENODEV ? 0 : r;
	}
	error = error ?: breakpoint->n_open ? 0 : -ENODEV;
	error = error ?: measure_trap(breakpoint);
	if (error)
		close_all(breakpoint);
	if (atomic_exchange(&breakpoint->error, error) != error && error)
		log_info("no hardware breakpoint is to be had for %s (%s), so timer ticks stand in "
			 "for it",
			 breakpoint->options.use == BREAKPOINT_FOR_THROWS ? "throws"
									  : "allocations",
			 error == -ENOSPC ? "other programs have them all" : strerror(-error));
	breakpoint->next_attempt_ns = error ? clock_now() + REOPEN_INTERVAL_NS : 0;
}

/* Ends early when the daemon stops, and on news if that is wanted. */
static void sleep_until(struct breakpoint *breakpoint, uint64_t time_ns, bool wants_news)
{
	const struct timespec time = { (time_t)(time_ns / NS_PER_SECOND),
				       (long)(time_ns % NS_PER_SECOND) };
	pthread_mutex_lock(&breakpoint->lock);
	while (!breakpoint->stopping && !(wants_news && breakpoint->has_news) &&
	       clock_now() < time_ns)
		pthread_cond_clockwait(&breakpoint->changed, &breakpoint->lock, CLOCK_MONOTONIC,
				       &time);
	pthread_mutex_unlock(&breakpoint->lock);
}

/* With many CPUs, the first one's window ends before the last one's has begun. */
static void open_windows(struct breakpoint *breakpoint, const struct turn *turn)
{
	unsigned n_cpus = breakpoint->options.n_possible_cpus;
	for (unsigned n_on = 0, n_off = 0; n_off < n_cpus;) {
		if (n_on == n_cpus)
			sleep_until(breakpoint, breakpoint->cpus[n_off].closes_ns, false);
		if (n_on == n_cpus ||
		    (n_off < n_on && clock_now() >= breakpoint->cpus[n_off].closes_ns)) {
			switch_off(breakpoint, n_off++);
			continue;
		}
		struct window *window = window_of(breakpoint, n_on);
		window->until_ns = window->delay_ns = 0;
		switch_on(breakpoint, n_on, turn->site.address);
		window->opened_ns = clock_now();
		window->until_ns = breakpoint->cpus[n_on++].closes_ns =
			window->opened_ns + turn->window_ns;
	}
}

/* BPF must not see the old site's hits as the new one's, so a move switches the breakpoint off. */
static void arm(struct breakpoint *breakpoint, const struct armed_site *wanted)
{
	struct armed_site *armed = &breakpoint->options.shared->armed[breakpoint->options.use];
	if (breakpoint->is_on && armed->site.address != wanted->site.address)
		switch_all_off(breakpoint);
	*armed = *wanted;
}

/* The breakpoint stays on afterwards, since the next turn is likely to be the same site's. */
static void open_for_good(struct breakpoint *breakpoint, const struct armed_site *wanted)
{
	arm(breakpoint, wanted);
	for (unsigned cpu = 0; cpu < breakpoint->options.n_possible_cpus; cpu++) {
		struct window *window = window_of(breakpoint, cpu);
		window->until_ns = WINDOW_STAYS_OPEN;
		if (!breakpoint->is_on || window->n_traps + BREAKPOINT_MAX_TRAPS / 2 >
						  breakpoint->cpus[cpu].n_traps_allowed) {
			/* While it is on, it could use its last traps after they were counted. */
			switch_off(breakpoint, cpu);
			switch_on(breakpoint, cpu, wanted->site.address);
		}
	}
	breakpoint->is_on = true;
}

/* A target can reach a site far more often than its counters say, so traps have a limit too. */
static void pay_for_traps(struct breakpoint *breakpoint, uint64_t n_traps)
{
	uint64_t now = clock_now(), n_new = n_traps - TAKE(breakpoint->n_traps, n_traps);
	uint64_t trap_ns = __atomic_load_n(&breakpoint->options.shared->trap_ns, __ATOMIC_RELAXED);
	breakpoint->cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) + n_traps * trap_ns;
	breakpoint->traps_repaid_ns = MAX(breakpoint->traps_repaid_ns, now) +
				      n_new * TRAP_INTERVAL_NS / breakpoint->n_open;
	if (breakpoint->traps_repaid_ns <= now + TRAP_BURST * TRAP_INTERVAL_NS)
		return;
	switch_all_off(breakpoint);
	sleep_until(breakpoint, breakpoint->traps_repaid_ns - TRAP_BURST * TRAP_INTERVAL_NS, false);
}

/* Until a window opens, the breakpoint is either off or at the turn's filler. */
static void await_window(struct breakpoint *breakpoint, const struct turn *turn, uint64_t opens_ns)
{
	uint64_t now = clock_now();
	bool fills = turn->filler.address && breakpoint->filler_repaid_ns <= now + NS_PER_SECOND;
	if (fills)
		open_for_good(breakpoint, &(struct armed_site){ turn->filler, WEIGHT_ONE,
								turn->filler_target_id });
	else if (breakpoint->is_on)
		switch_all_off(breakpoint);
	sleep_until(breakpoint, opens_ns, false);
	if (!fills)
		return;
	switch_all_off(breakpoint);
	uint64_t n_traps = add_up_windows(breakpoint).n_traps;
	breakpoint->filler_repaid_ns =
		MAX(breakpoint->filler_repaid_ns, now) +
		(n_traps - TAKE(breakpoint->n_traps, n_traps)) * FILLER_TRAP_INTERVAL_NS;
}

/* Returns when the next turn starts. */
static uint64_t take_turn(struct breakpoint *breakpoint, const struct turn *turn, uint64_t start_ns)
{
	const struct armed_site sampled = { turn->site, (uint64_t)(turn->factor * WEIGHT_ONE),
					    turn->target_id };
	bool is_whole = turn->window_ns == turn->length_ns;
	if (is_whole)
		sleep_until(breakpoint, start_ns, false);
	else
		await_window(breakpoint, turn, start_ns + turn->delay_ns);

	uint64_t n_hits_before = add_up_windows(breakpoint).n_hits, open_ns = turn->window_ns;
	if (is_whole) {
		open_for_good(breakpoint, &sampled);
		sleep_until(breakpoint, start_ns + turn->length_ns, true);
		open_ns = clock_now() - MIN(start_ns, clock_now());
	} else {
		arm(breakpoint, &sampled);
		open_windows(breakpoint, turn);
	}
	struct window sum = add_up_windows(breakpoint);
	pthread_mutex_lock(&breakpoint->lock);
	rota_learn(&breakpoint->rota, turn, open_ns, sum.n_hits - n_hits_before);
	pthread_mutex_unlock(&breakpoint->lock);
	pay_for_traps(breakpoint, sum.n_traps);
	return is_whole ? 0 : start_ns + turn->length_ns;
}

/*
 * False when the daemon stops. While all claims have lapsed, a breakpoint that is on stays on, so
 * that it sees the first throw of a process that has been idle.
 */
static bool await_turn(struct breakpoint *breakpoint, struct turn *turn)
{
	pthread_mutex_lock(&breakpoint->lock);
	while (!breakpoint->stopping &&
	       !rota_plan(&breakpoint->rota, clock_now(), breakpoint->slowdown, turn)) {
		if (breakpoint->rota.count > 0 || !breakpoint->n_open ||
		    (breakpoint->options.opens_once && !breakpoint->is_on)) {
			pthread_cond_wait(&breakpoint->changed, &breakpoint->lock);
			continue;
		}
		pthread_mutex_unlock(&breakpoint->lock);
		(breakpoint->options.opens_once ? switch_all_off : close_all)(breakpoint);
		pthread_mutex_lock(&breakpoint->lock);
	}
	breakpoint->has_news = false;
	bool goes_on = !breakpoint->stopping;
	pthread_mutex_unlock(&breakpoint->lock);
	return goes_on;
}

static void *take_turns(void *argument)
{
	struct breakpoint *breakpoint = argument;
	struct turn turn;
	prctl(PR_SET_TIMERSLACK, 1);
	for (uint64_t start_ns = 0; await_turn(breakpoint, &turn);) {
		if (!breakpoint->n_open) {
			sleep_until(breakpoint, breakpoint->next_attempt_ns, false);
			open_all(breakpoint);
			continue;
		}
		start_ns = take_turn(breakpoint, &turn, MAX(start_ns, clock_now()));
	}
	return NULL;
}

int breakpoint_new(struct breakpoint **out, const struct breakpoint_options *options)
{
	struct breakpoint *breakpoint = calloc(
		1, sizeof(*breakpoint) + options->n_possible_cpus * sizeof(struct cpu_breakpoint));
	if (!breakpoint)
		return -ENOMEM;
	breakpoint->options = *options;
	breakpoint->slowdown = 1;
	pthread_mutex_init(&breakpoint->lock, NULL);
	pthread_cond_init(&breakpoint->changed, NULL);
	memcpy(breakpoint->rota.random, &(uint64_t){ clock_now() },
	       sizeof(breakpoint->rota.random));
	for (unsigned cpu = 0; cpu < options->n_possible_cpus; cpu++)
		breakpoint->cpus[cpu].fd = -1;
	if (options->opens_once)
		open_all(breakpoint);
	*out = breakpoint;
	return 0;
}

void breakpoint_free(struct breakpoint *breakpoint)
{
	if (!breakpoint)
		return;
	pthread_mutex_lock(&breakpoint->lock);
	breakpoint->stopping = true;
	pthread_cond_signal(&breakpoint->changed);
	pthread_mutex_unlock(&breakpoint->lock);
	if (breakpoint->has_thread)
		pthread_join(breakpoint->thread, NULL);
	close_all(breakpoint);
	rota_deinit(&breakpoint->rota);
	free(breakpoint);
}

void breakpoint_claim(struct breakpoint *breakpoint, const struct claim *claim)
{
	if (breakpoint->options.opens_once && breakpoint->error)
		return;
	pthread_mutex_lock(&breakpoint->lock);
	if (rota_claim(&breakpoint->rota, claim, clock_now())) {
		breakpoint->has_news = true;
		pthread_cond_signal(&breakpoint->changed);
	}
	pthread_mutex_unlock(&breakpoint->lock);
	if (breakpoint->has_thread)
		return;
	int r = pthread_create(&breakpoint->thread, NULL, take_turns, breakpoint);
	breakpoint->has_thread = r == 0;
	if (r > 0)
		breakpoint->error = -r;
}

void breakpoint_withdraw(struct breakpoint *breakpoint, uint32_t target_id)
{
	pthread_mutex_lock(&breakpoint->lock);
	size_t count = breakpoint->rota.count;
	rota_withdraw(&breakpoint->rota, target_id);
	if (breakpoint->rota.count < count) {
		breakpoint->has_news = true;
		pthread_cond_signal(&breakpoint->changed);
	}
	pthread_mutex_unlock(&breakpoint->lock);
}

void breakpoint_set_slowdown(struct breakpoint *breakpoint, unsigned slowdown)
{
	breakpoint->slowdown = slowdown;
}

uint64_t breakpoint_cost_ns(const struct breakpoint *breakpoint)
{
	return breakpoint->cost_ns;
}

int breakpoint_error(const struct breakpoint *breakpoint)
{
	return breakpoint->error;
}
