/* A digest gives the same shares and totals as its segment, from far fewer samples. */
#include "daemon/recorder/digest.h"
#include "tests/unit/support/history_rig.h"
#include "tests/unit/support/unit.h"

#define SEGMENT_MS 120000
#define N_SEGMENTS 10
#define SHORT_LIVED_TID 9

struct reading {
	uint64_t n_samples, n_events;
	uint64_t ns[N_ACTIVITIES];
	uint64_t pause_ns, bytes_by_tid[3], n_exits;
};

static void add_event(struct history_writer *writer, enum event_kind kind, uint64_t from_ms,
		      uint64_t until_ms, uint32_t tid, uint64_t value)
{
	struct event event = { kind, rig.zero_ns + from_ms * NS_PER_MS,
			       rig.zero_ns + until_ms * NS_PER_MS, .tid = tid };
	values_set(&event.values, 0, value);
	history_writer_add_event(writer, &event);
}

/* Thread 1 runs for 300 ms of every second, which a digest with whole seconds would get wrong. */
static uint64_t record(void)
{
	struct history_writer writer;
	rig_start_writer(&writer, 7, "Shop", 0);
	for (uint64_t ms = 10; ms < N_SEGMENTS * SEGMENT_MS; ms += 10) {
		rig_add(&writer, ms, 1, ms % 1000 < 300 ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED,
			"ab");
		if (ms % 3000 == 0 || ms % 3000 == 600)
			rig_add(&writer, ms, SHORT_LIVED_TID,
				ms % 3000 ? ACTIVITY_ENDED : ACTIVITY_RUNNABLE,
				ms % 3000 ? "" : "c");
		/* Thread 2 has a tenth of the samples, and half of the bytes. */
		add_event(&writer, EVENT_SMALL_ALLOCATION, ms, ms, ms % 100 ? 1 : 2,
			  ms % 100 ? 1000 : 9000);
		if (ms % 200 == 0)
			add_event(&writer, EVENT_METRICS, ms - 200, ms, 0, 50 * NS_PER_MS);
		if (ms % SEGMENT_MS == SEGMENT_MS - 10)
			rig_flush(&writer, ms, 0);
	}
	add_event(&writer, EVENT_EXIT, N_SEGMENTS * SEGMENT_MS, N_SEGMENTS * SEGMENT_MS, 0, 9);
	rig_add(&writer, N_SEGMENTS * SEGMENT_MS, 1, ACTIVITY_ENDED, "");
	history_writer_deinit(&writer);
	rig_save();
	return writer.key.history_id;
}

static void count_event(void *userdata, const struct event *event)
{
	struct reading *reading = userdata;
	reading->n_events++;
	reading->n_exits += event->kind == EVENT_EXIT;
	if (event->kind == EVENT_METRICS)
		reading->pause_ns += event->values.at[METRIC_GC_PAUSE_NS];
	if (event->kind == EVENT_SMALL_ALLOCATION)
		reading->bytes_by_tid[event->tid] += event->values.at[SAMPLED_WEIGHT];
}

static struct reading read_back(uint64_t id, bool takes_digests)
{
	struct reading reading = { 0 };
	struct sample sample,
		last[2] = { { .activity = ACTIVITY_ENDED }, { .activity = ACTIVITY_ENDED } };
	struct history_reader_options options = rig_reader_options(MODE_WALL);
	options.takes_digests = takes_digests;
	options.events = (struct event_sink){ count_event, &reading };
	_cleanup_(history_reader_freep) struct history_reader *reader = NULL;
	ck_assert_int_eq(history_reader_new(&reader, rig.recorder, id, 0, UINT64_MAX, &options), 0);
	for (int r; (r = history_reader_next(reader, &sample)) != 0;) {
		if (r < 0) {
			ck_assert_int_eq(r, -EAGAIN);
			rig_wait();
			continue;
		}
		struct sample before = TAKE(last[sample.tid == SHORT_LIVED_TID], sample);
		if (before.activity != ACTIVITY_ENDED)
			reading.ns[before.activity] += sample.time_ns - before.time_ns;
		reading.n_samples++;
	}
	ck_assert_uint_eq(history_reader_summary(reader)->unrecorded_ns, 0);
	ck_assert_uint_eq(history_reader_summary(reader)->n_damaged, 0);
	return reading;
}

static double ratio(uint64_t a, uint64_t b)
{
	return (double)a / (double)b;
}

START_TEST(a_digest_has_the_same_shares_and_totals)
{
	uint64_t id = record();
	if (_i)
		rig_restart();
	struct reading all = read_back(id, false), brief = read_back(id, true);
	ck_assert_uint_ge(all.n_samples, N_SEGMENTS * SEGMENT_MS / 10);
	ck_assert_uint_lt(brief.n_samples, all.n_samples / 50);
	ck_assert_uint_lt(brief.n_events, all.n_events / 50);
	for (enum activity activity = 0; activity <= ACTIVITY_RUNNABLE; activity++)
		ck_assert_double_eq_tol(ratio(brief.ns[activity], all.ns[activity]), 1, 0.06);
	ck_assert_uint_eq(brief.pause_ns, all.pause_ns);
	ck_assert_uint_eq(brief.bytes_by_tid[1] + brief.bytes_by_tid[2],
			  all.bytes_by_tid[1] + all.bytes_by_tid[2]);
	ck_assert_double_eq_tol(ratio(brief.bytes_by_tid[2], all.bytes_by_tid[2]), 1, 0.15);
	ck_assert(brief.n_exits == 1 && all.n_exits == 1);
}
END_TEST

START_TEST(a_quiet_segment_has_no_digest_and_is_read_whole)
{
	struct history_writer writer;
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_RUNNING, "ab");
	rig_add(&writer, 20, 1, ACTIVITY_BLOCKED, "ab");
	rig_add(&writer, 9000, 1, ACTIVITY_ENDED, "");
	history_writer_deinit(&writer);
	rig_save();
	ck_assert_uint_eq(read_back(writer.key.history_id, true).ns[ACTIVITY_RUNNING],
			  10 * NS_PER_MS);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_set_up, rig_tear_down);
	tcase_add_loop_test(tests, a_digest_has_the_same_shares_and_totals, 0, 2);
	tcase_add_test(tests, a_quiet_segment_has_no_digest_and_is_read_whole);
}
