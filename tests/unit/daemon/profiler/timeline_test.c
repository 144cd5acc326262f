/* The timeline and a resampler together, read as a client reads them: by the gaps. */
#include "bpf/records.h"
#include "daemon/profiler/resampler.h"
#include "daemon/profiler/timeline.h"
#include "tests/unit/support/unit.h"

#include <string.h>

#define SLOT UINT64_C(1000)
#define N_THREADS 4

struct bed {
	struct timeline timeline;
	struct resampler resampler;
	struct stack *stack;
	uint64_t period;

	struct sample last[N_THREADS];
	uint64_t last_time, n_samples;
	uint64_t weights[N_THREADS][ACTIVITY_ENDED];
};

static void weigh(void *userdata, const struct sample *sample)
{
	struct bed *bed = userdata;
	struct sample *last = &bed->last[sample->tid];
	bool needs_stack = sample->activity <= ACTIVITY_RUNNABLE;
	if (sample->time_ns < bed->last_time || sample->time_ns <= last->time_ns ||
	    needs_stack != !!sample->stack)
		ck_abort_msg("a bad sample at %lu", sample->time_ns);
	if (last->time_ns && last->activity != ACTIVITY_ENDED)
		bed->weights[sample->tid][last->activity] += sample->time_ns - last->time_ns;
	*last = *sample;
	bed->last_time = sample->time_ns;
	bed->n_samples++;
}

static void bed_init(struct bed *bed, uint64_t consumer_period, bool waits)
{
	const struct frame *frame = frame_marker(MARKER_TRUNCATED);
	*bed = (struct bed){
		.resampler = { .period_ns = consumer_period,
			       .waits = waits,
			       .emit = weigh,
			       .userdata = bed },
		.stack = stack_new(&frame, 1),
		.period = SLOT,
	};
}

static void pass_on(void *userdata, const struct sample *change)
{
	resampler_add(userdata, change);
}

static void advance(struct bed *bed, uint64_t slot)
{
	timeline_advance(&bed->timeline, slot * SLOT, pass_on, &bed->resampler);
	resampler_advance(&bed->resampler, slot * SLOT);
}

static void finish(struct bed *bed, uint64_t slot)
{
	advance(bed, slot);
	resampler_finish(&bed->resampler, slot * SLOT);
	timeline_reset(&bed->timeline, 0);
	stack_unref(bed->stack);
}

static int observe(struct bed *bed, uint32_t tid, enum activity activity, uint64_t from_slot,
		   uint64_t to_slot, struct stack *stack)
{
	struct observation seen = {
		.tid = tid,
		.activity = activity,
		.period_ns = bed->period,
		.from_ns = from_slot * SLOT,
		.to_ns = to_slot == STILL_WAITING ? STILL_WAITING : to_slot * SLOT,
		.runnable_ns = STILL_WAITING,
		.stack = stack,
	};
	return timeline_add(&bed->timeline, &seen);
}

static int run_at(struct bed *bed, uint64_t slot)
{
	return observe(bed, 0, ACTIVITY_RUNNING, slot, slot + bed->period / SLOT, bed->stack);
}

#define assert_slots(bed, activity, n) ck_assert_uint_eq((bed).weights[0][activity], (n)*SLOT)

START_TEST(a_sleep_is_not_billed_as_cpu)
{
	struct bed bed;
	bed_init(&bed, SLOT, false);
	for (uint64_t slot = 100; slot < 2100; slot++) {
		if (slot % 100 < 10)
			run_at(&bed, slot);
		advance(&bed, slot);
	}
	finish(&bed, 2100);
	assert_slots(bed, ACTIVITY_RUNNING, 200);
	assert_slots(bed, ACTIVITY_OFF_CPU, 1800);
	ck_assert_uint_eq(bed.n_samples, 200 + 20 + 1);
}
END_TEST

/* The thread is sampled once in 100 slots, and the kernel bills it a tenth more than that. */
START_TEST(only_switches_explain_what_the_kernel_bills_beyond_the_samples)
{
	const uint32_t n_switches = _i;
	struct bed bed;
	bed_init(&bed, SLOT, false);
	for (uint32_t i = 1; i <= 1000; i++) {
		const struct observation seen = { .activity = ACTIVITY_RUNNING,
						  .period_ns = SLOT,
						  .from_ns = 100 * i * SLOT,
						  .to_ns = (100 * i + 1) * SLOT,
						  .stack = bed.stack,
						  .account = { i + i / 10, i * n_switches } };
		ck_assert_int_eq(timeline_add(&bed.timeline, &seen), 0);
	}
	uint64_t added_ns = bed.timeline.switch_ns[SAMPLE_TYPE_EXTERNAL];
	finish(&bed, 200000);
	ck_assert_uint_eq(bed.weights[0][ACTIVITY_RUNNING], 1000 * SLOT + added_ns);
	ck_assert_double_eq_tol((double)bed.weights[0][ACTIVITY_RUNNING] / SLOT,
				n_switches ? 1100 : 1000, n_switches ? 10 : 0.5);
}
END_TEST

START_TEST(a_crowded_slot_carries_two_ahead_and_no_further)
{
	struct bed bed;
	bed_init(&bed, SLOT, false);
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(run_at(&bed, 10), 0);
	ck_assert_int_eq(run_at(&bed, 10), -ERANGE);
	finish(&bed, 20);
	assert_slots(bed, ACTIVITY_RUNNING, 3);
}
END_TEST

START_TEST(a_long_wait_counts_once_and_ends_runnable)
{
	struct bed bed;
	bed_init(&bed, SLOT, true);
	observe(&bed, 0, ACTIVITY_BLOCKED, 10, STILL_WAITING, bed.stack);
	advance(&bed, 500);
	struct observation ending = { .activity = ACTIVITY_BLOCKED,
				      .period_ns = SLOT,
				      .from_ns = 10 * SLOT,
				      .to_ns = 610 * SLOT,
				      .runnable_ns = 605 * SLOT };
	ck_assert_int_eq(timeline_add(&bed.timeline, &ending), 0);
	run_at(&bed, 610);
	finish(&bed, 611);
	assert_slots(bed, ACTIVITY_BLOCKED, 595);
	assert_slots(bed, ACTIVITY_RUNNABLE, 5);
	ck_assert_uint_eq(bed.n_samples, 4);
}
END_TEST

START_TEST(a_wait_without_a_stack_keeps_its_time)
{
	struct bed bed;
	bed_init(&bed, SLOT, true);
	ck_assert_int_eq(observe(&bed, 0, ACTIVITY_BLOCKED, 10, 30, NULL), -ENODATA);
	finish(&bed, 30);
	assert_slots(bed, ACTIVITY_BLOCKED, 20);
}
END_TEST

START_TEST(time_without_records_is_lost_while_the_ring_overflows)
{
	struct bed bed;
	bed_init(&bed, SLOT, false);
	run_at(&bed, 10);
	observe(&bed, 0, ACTIVITY_LOST, 11, 12, NULL);
	bed.timeline.lost_until_ns = 50 * SLOT;
	advance(&bed, 70);
	ck_assert_uint_gt(bed.resampler.n_lost, 0);
	finish(&bed, 80);
	assert_slots(bed, ACTIVITY_RUNNING, 1);
	assert_slots(bed, ACTIVITY_LOST, 39);
	assert_slots(bed, ACTIVITY_OFF_CPU, 30);
}
END_TEST

START_TEST(weights_hold_while_the_governor_changes_the_rate)
{
	struct bed bed;
	bed_init(&bed, SLOT, false);
	const uint64_t skips[] = { 1, 7, 3, 20, 1 };
	for (uint64_t slot = 1; slot < 5000; slot++) {
		uint64_t skip = skips[slot / 1000];
		bed.period = skip * SLOT;
		timeline_set_period(&bed.timeline, bed.period, slot * SLOT - 1);
		/* The restart of the timers costs the new grid's first tick. */
		if (slot % skip == 0 && slot % 1000 >= skip)
			ck_assert_int_eq(run_at(&bed, slot), 0);
		advance(&bed, slot);
	}
	finish(&bed, 5000);
	assert_slots(bed, ACTIVITY_RUNNING, 4999);
}
END_TEST

START_TEST(an_ended_thread_is_forgotten_and_its_id_can_return)
{
	struct bed bed;
	bed_init(&bed, SLOT, true);
	run_at(&bed, 10);
	observe(&bed, 0, ACTIVITY_ENDED, 11, 0, NULL);
	advance(&bed, 20);
	ck_assert_uint_eq(bed.timeline.threads.count + bed.resampler.threads.count, 0);
	run_at(&bed, 30);
	finish(&bed, 31);
	assert_slots(bed, ACTIVITY_RUNNING, 2);
	assert_slots(bed, ACTIVITY_OFF_CPU, 0);
}
END_TEST

START_TEST(threads_past_the_limit_are_refused)
{
	struct bed bed;
	bed_init(&bed, SLOT, true);
	for (uint32_t tid = 0; tid < TIMELINE_MAX_THREADS; tid++)
		observe(&bed, tid, ACTIVITY_RUNNING, 1, 2, bed.stack);
	ck_assert_int_eq(observe(&bed, UINT32_MAX, ACTIVITY_RUNNING, 1, 2, bed.stack), -ENOSPC);
	timeline_reset(&bed.timeline, 0);
	stack_unref(bed.stack);
}
END_TEST

/* Whatever the consumer's grid, each of its instants gets the state that the thread really had. */
START_TEST(resampling_reads_the_true_state_at_each_instant)
{
	enum {
		N_SLOTS = 3000,
		LONGEST_WAIT = 40
	};
	uint64_t seed = _i, period = SLOT / 3 + unit_random(&seed) % (20 * SLOT);
	bool waits = _i % 2, running[N_THREADS][N_SLOTS + 1];
	uint64_t waiting_since[N_THREADS] = { 0 };
	struct bed bed;
	bed_init(&bed, period, waits);

	for (uint64_t slot = 1; slot <= N_SLOTS; slot++) {
		for (uint32_t tid = 0; tid < N_THREADS; tid++) {
			uint64_t since = waiting_since[tid];
			running[tid][slot] = slot < 30 || slot == N_SLOTS ||
					     (since && slot - since == LONGEST_WAIT) ||
					     (unit_random(&seed) % (2 + 5 * tid) == 0) == !!since;
			if (!running[tid][slot]) {
				waiting_since[tid] = since ?: slot;
				continue;
			}
			if (TAKE(waiting_since[tid], 0) && waits)
				observe(&bed, tid, ACTIVITY_BLOCKED, since, slot, bed.stack);
			observe(&bed, tid, ACTIVITY_RUNNING, slot, slot + 1, bed.stack);
		}
		if (slot > LONGEST_WAIT && unit_random(&seed) % 30 == 0)
			advance(&bed, slot - LONGEST_WAIT);
	}
	finish(&bed, N_SLOTS);

	for (uint32_t tid = 0; tid < N_THREADS; tid++) {
		uint64_t expected[ACTIVITY_ENDED] = { 0 };
		enum activity idle = waits ? ACTIVITY_BLOCKED : ACTIVITY_OFF_CPU;
		for (uint64_t at = tick_after(SLOT - 1, period); at < N_SLOTS * SLOT; at += period)
			expected[running[tid][at / SLOT] ? ACTIVITY_RUNNING : idle] +=
				MIN(period, N_SLOTS * SLOT - at);
		ck_assert_mem_eq(bed.weights[tid], expected, sizeof(expected));
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_sleep_is_not_billed_as_cpu);
	tcase_add_loop_test(tests, only_switches_explain_what_the_kernel_bills_beyond_the_samples,
			    0, 2);
	tcase_add_test(tests, a_crowded_slot_carries_two_ahead_and_no_further);
	tcase_add_test(tests, a_long_wait_counts_once_and_ends_runnable);
	tcase_add_test(tests, a_wait_without_a_stack_keeps_its_time);
	tcase_add_test(tests, time_without_records_is_lost_while_the_ring_overflows);
	tcase_add_test(tests, weights_hold_while_the_governor_changes_the_rate);
	tcase_add_test(tests, an_ended_thread_is_forgotten_and_its_id_can_return);
	tcase_add_test(tests, threads_past_the_limit_are_refused);
	tcase_add_loop_test(tests, resampling_reads_the_true_state_at_each_instant, 0, 30);
}
