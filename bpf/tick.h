/*
 * What a timer tick stands for. This is plain arithmetic, so that tests can replay recorded ticks.
 *
 * Each target has a grid of instants, one period apart and starting at time 0. A slot is the time
 * from one instant to the next. The timers run at the fastest rate that any target needs, and a
 * target takes the first tick of each of its slots.
 */
#pragma once

#include <linux/types.h>

/* A tick that is later than this may have been held up by a hypervisor. */
#define LATE_TICK_NS 100000
/* The kernel counts steal time a little after the fact, so recent steal explains a late tick. */
#define STEAL_CREDIT_MAX_NS 50000000

struct tick {
	__u64 now_ns;
	__u64 due_ns; /* when the timer should have fired */
	__u64 timer_period_ns;
	__u64 steal_ns; /* the kernel's total for this CPU */
};

/* What a CPU remembers of its earlier ticks. */
struct tick_history {
	__u64 last_tick_ns;
	__u64 steal_claimed_ns; /* the part of the kernel's total that late ticks have used up */
};

/* The first instant of a grid that is later than `time_ns`. */
static inline __u64 tick_after(__u64 time_ns, __u64 period_ns)
{
	return time_ns - time_ns % period_ns + period_ns;
}

/* Returns the time of the tick before this one. A tick on an idle CPU runs no program. */
static inline __u64 tick_advance(struct tick_history *history, const struct tick *tick)
{
	__u64 seen_ns = history->last_tick_ns, scheduled_ns = tick->due_ns - tick->timer_period_ns;
	history->last_tick_ns = tick->now_ns;
	return seen_ns > scheduled_ns ? seen_ns : scheduled_ns;
}

static inline int tick_is_first_in_slot(const struct tick *tick, __u64 previous_ns, __u64 period_ns)
{
	return tick->now_ns - tick->now_ns % period_ns > previous_ns;
}

/*
 * While a hypervisor withholds a CPU, its timer waits, and then finds the thread just where it was
 * stopped. Such a tick stands for a wait for a CPU, over every instant that it missed. Returns the
 * first of those instants, or 0 if the tick stands for CPU time. Timers are late for other reasons
 * too, so a tick counts as stolen only while the kernel has counted steal that none has claimed.
 */
static inline __u64 tick_claim_steal(struct tick_history *history, const struct tick *tick,
				     __u64 previous_ns, __u64 period_ns)
{
	if (tick->due_ns + LATE_TICK_NS > tick->now_ns ||
	    tick->steal_ns <= history->steal_claimed_ns)
		return 0;
	__u64 from_ns = tick->due_ns - tick->due_ns % period_ns;
	if (from_ns <= previous_ns)
		from_ns = tick_after(previous_ns, period_ns);
	if (tick->steal_ns - history->steal_claimed_ns > STEAL_CREDIT_MAX_NS)
		history->steal_claimed_ns = tick->steal_ns - STEAL_CREDIT_MAX_NS;
	history->steal_claimed_ns += tick_after(tick->now_ns, period_ns) - from_ns;
	return from_ns;
}
