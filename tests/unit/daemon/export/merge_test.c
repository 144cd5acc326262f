/* The order of a merged stream, and the weights in it. */
#include "daemon/export/merge.h"
#include "proto/trace_reader.h"
#include "tests/unit/support/unit.h"

#define N_STEPS 5000
#define LATENESS 50

static const struct function work = FUNCTION_INIT(work, 100, FRAME_MANAGED, "App", "", "Work", "");

struct seen {
	uint64_t time, serial;
	unsigned n_samples, n_events;
	bool names_forgone;
};

static void see_sample(void *userdata, const struct sample *sample)
{
	struct seen *seen = userdata;
	ck_assert_uint_ge(sample->time_ns, seen->time);
	ck_assert_uint_eq(sample->tid, seen->n_samples++);
	seen->time = sample->time_ns;
	seen->serial = 0;
}

/* Odd addresses are answered with a name, and even ones with [unknown]. */
static void see_event(void *userdata, const struct forwarded_event *event)
{
	struct seen *seen = userdata;
	uint64_t serial;
	memcpy(&serial, event->event.payload, sizeof(serial));
	ck_assert(event->event.time > seen->time ||
		  (event->event.time == seen->time && serial > seen->serial));
	for (size_t i = 0; i < event->n_frames; i++) {
		const struct event_frame *frame = &event->frames[i];
		ck_assert_uint_eq(frame->address, serial + i);
		ck_assert((frame->function == (frame->address & 1 ? &work : NULL)) ||
			  (seen->names_forgone && !frame->function));
	}
	seen->time = event->event.time;
	seen->serial = serial;
	seen->n_events++;
}

static void answer(struct merge *merge, const uint64_t *addresses, size_t count)
{
	_cleanup_free_ const struct function **functions = calloc(count, sizeof(*functions));
	for (size_t i = 0; i < count; i++)
		functions[i] = addresses[i] & 1 ? &work : function_marker(MARKER_UNKNOWN);
	merge_close_batch(merge, functions, count);
}

START_TEST(everything_comes_out_once_in_order_and_named)
{
	static const struct merge_sink sink = { see_sample, see_event };
	uint64_t seed = (uint64_t)_i, now = LATENESS + 1;
	struct seen seen = { .names_forgone = _i % 2 };
	_cleanup_(merge_freep) struct merge *merge = NULL;
	ck_assert_int_eq(merge_new(&merge, &sink, &seen), 0);
	unsigned n_samples = 0, n_events = 0;
	const uint64_t *addresses = NULL;
	size_t n_asked = 0;

	for (uint64_t serial = 1; serial <= N_STEPS; serial++) {
		now += unit_random(&seed) % 3;
		unsigned choice = unit_random(&seed) % 100;
		if (choice < 35) {
			merge_add_sample(merge,
					 &(struct sample){ .time_ns = now, .tid = n_samples++ });
		} else if (choice < 80) {
			const uint64_t stack[] = { serial, serial + 1, serial + 2 };
			const struct nettrace_event event = {
				.time = now - unit_random(&seed) % LATENESS,
				.payload = &serial,
				.payload_size = sizeof(serial),
			};
			merge_add_event(merge, &event, false, stack, choice % 4);
			n_events++;
		} else if (choice < 85 && n_asked == 0) {
			n_asked = merge_open_batch(merge, &addresses);
		} else if (choice < 85) {
			answer(merge, addresses, TAKE(n_asked, 0));
		} else if (choice == 85 && seen.names_forgone) {
			merge_forgo_names(merge);
		} else {
			merge_release(merge, now - LATENESS);
			ck_assert_uint_le(seen.time, now - LATENESS);
		}
	}
	do {
		if (n_asked > 0)
			answer(merge, addresses, n_asked);
	} while ((n_asked = merge_open_batch(merge, &addresses)) > 0);
	merge_release(merge, UINT64_MAX);
	ck_assert_uint_eq(seen.n_samples, n_samples);
	ck_assert_uint_eq(seen.n_events, n_events);
	ck_assert_uint_eq(merge_held_bytes(merge), 0);
}
END_TEST

/* Appends "time:leaf " for each sample, and returns the loss that the trace reports. */
static uint64_t read_back(const struct buffer *bytes, struct buffer *text)
{
	_cleanup_(nettrace_reader_freep) struct nettrace_reader *reader = NULL;
	_cleanup_(trace_reader_freep) struct trace_reader *trace = NULL;
	ck_assert(nettrace_reader_new(&reader) == 0 && trace_reader_new(&trace) == 0);
	ck_assert_int_eq(nettrace_reader_feed(reader, bytes->bytes, bytes->size), 0);
	uint64_t n_lost = 0;
	for (struct nettrace_item item; nettrace_reader_next(reader, &item) > 0;) {
		struct trace_item meaning;
		struct function leaf = { .name = "end" };
		trace_reader_add(trace, &item, &meaning);
		n_lost += item.n_lost;
		if (meaning.kind != TRACE_SAMPLE)
			continue;
		if (item.n_frames > 0)
			trace_reader_find_function(trace, item.stack[0], item.event.time, &leaf);
		buffer_printf(text, "%d:%s ", (int)item.event.time, leaf.name);
	}
	ck_assert(nettrace_reader_ended(reader));
	return n_lost;
}

START_TEST(no_sample_is_stretched_over_a_loss_or_cut_short_by_an_event)
{
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 }, text = { 0 };
	_cleanup_(stream_freep) struct stream *stream = NULL;
	ck_assert_int_eq(
		stream_new(&stream, &bytes, &(struct stream_options){ .command_line = "" }), 0);
	_cleanup_(stack_unrefp) struct stack *stack =
		stack_new((const struct frame *[]){ &work.frame }, 1);
	const struct nettrace_metadata metadata = { .provider = "Source" };
	uint32_t id =
		(uint32_t)nettrace_writer_add_metadata(stream_nettrace(stream), &metadata, NULL);

	stream_add_sample(stream, &(struct sample){ 10, 1, .stack = stack }, NULL);
	stream_add_forwarded(stream, &(struct forwarded_event){ { id, .time = 15, .tid = 1 },
								.takes_weight = true });
	stream_set_congested(stream, true, 20);
	stream_add_sample(stream, &(struct sample){ 20, 1, .stack = stack }, NULL);
	stream_add_sample(stream, &(struct sample){ 30, 1, .activity = ACTIVITY_BLOCKED }, NULL);
	stream_set_congested(stream, false, 40);
	stream_add_forwarded(stream,
			     &(struct forwarded_event){ .event = { id, .time = 50, .tid = 2 } });
	stream_finish(stream);

	ck_assert_uint_eq(read_back(&bytes, &text), 2);
	ck_assert_str_eq(buffer_string(&text), "10:Work 15:Work 20:[lost] 40:[blocked] 50:end ");
}
END_TEST

START_TEST(a_thread_known_only_by_an_event_does_not_last_until_the_end)
{
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 }, text = { 0 };
	_cleanup_(stream_freep) struct stream *stream = NULL;
	ck_assert_int_eq(
		stream_new(&stream, &bytes, &(struct stream_options){ .command_line = "" }), 0);
	const struct nettrace_metadata metadata = { .provider = "Source" };
	uint32_t id =
		(uint32_t)nettrace_writer_add_metadata(stream_nettrace(stream), &metadata, NULL);

	stream_add_forwarded(stream, &(struct forwarded_event){ { id, .time = 15, .tid = 1 },
								.takes_weight = true });
	stream_add_forwarded(stream,
			     &(struct forwarded_event){ .event = { id, .time = 900, .tid = 2 } });
	stream_finish(stream);

	ck_assert_uint_eq(read_back(&bytes, &text), 0);
	ck_assert_str_eq(buffer_string(&text), "15:[off-cpu] ");
}
END_TEST

START_TEST(threads_past_the_limit_are_counted_as_lost)
{
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
	_cleanup_(stream_freep) struct stream *stream = NULL;
	ck_assert_int_eq(
		stream_new(&stream, &bytes, &(struct stream_options){ .command_line = "" }), 0);
	for (uint32_t tid = 0; tid < STREAM_MAX_THREADS + 3; tid++)
		stream_add_sample(stream, &(struct sample){ 1, tid, .activity = ACTIVITY_OFF_CPU },
				  NULL);
	ck_assert_uint_eq(stream_n_dropped(stream), 3);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, everything_comes_out_once_in_order_and_named, 0, 6);
	tcase_add_test(tests, no_sample_is_stretched_over_a_loss_or_cut_short_by_an_event);
	tcase_add_test(tests, a_thread_known_only_by_an_event_does_not_last_until_the_end);
	tcase_add_test(tests, threads_past_the_limit_are_counted_as_lost);
}
