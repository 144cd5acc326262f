#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "cli/format/render.h"
#include "cli/profile/loader.h"
#include "proto/trace_reader.h"
#include "proto/trace_writer.h"
#include "tests/unit/support/unit.h"

#define SYNC 1000000
#define CODE 0x7f0000001000

static struct buffer bytes, text;
static struct trace_writer *writer;
static struct loader *loader;
static struct profile *profile;
static struct problem problem;
static size_t n_fed;

static void start_with(size_t max_items)
{
	struct nettrace_header header = { .sync_ticks = SYNC, .sampling_rate_ns = NS_PER_MS };
	struct trace_process process = { "App", "Linux", "x64" };
	ck_assert_int_eq(trace_writer_new(&writer, &bytes, &header, &process), 0);
	ck_assert_int_eq(
		loader_new(&loader, &(struct loader_options){ max_items, .with_timeline = true }),
		0);
}

static void start(void)
{
	start_with(PROFILE_MAX_ITEMS);
}

static void finish(void)
{
	trace_writer_freep(&writer);
	loader_freep(&loader);
	profile_freep(&profile);
	buffer_deinit(&bytes);
	buffer_deinit(&text);
	writer = NULL, loader = NULL, profile = NULL, n_fed = 0;
	bytes = text = (struct buffer){ 0 };
}

static uint32_t stack_of(const uint64_t *addresses, size_t n)
{
	static uint64_t hash;
	return nettrace_writer_add_stack(trace_writer_nettrace(writer), ++hash, addresses, n);
}

/* Frames are leaf first. A small letter starts a native name, and '[' a marker. */
static void sample(unsigned ms, unsigned tid, enum sample_type type, const char *frames)
{
	_cleanup_free_ char *copy = strdup(frames);
	uint64_t addresses[16];
	size_t n = 0;
	for (char *name = strtok(copy, " "); name; name = strtok(NULL, " ")) {
		struct function function = FUNCTION_INIT(function, hash_string(0, name),
							 FRAME_MANAGED, "M", "", name, "");
		function.kind = *name == '['   ? FRAME_MARKER
				: *name >= 'a' ? FRAME_NATIVE
					       : function.kind;
		addresses[n++] = trace_writer_address(writer, &function.frame);
	}
	trace_writer_add_sample(writer, SYNC + ms * NS_PER_MS, tid, type, stack_of(addresses, n));
}

static void runtime_sample(unsigned ms, uint64_t address)
{
	trace_writer_add_sample(writer, SYNC + ms * NS_PER_MS, 1, SAMPLE_TYPE_MANAGED,
				stack_of(&address, 1));
}

static void event(unsigned ms, const char *provider, uint32_t id, const struct buffer *payload,
		  uint32_t stack)
{
	struct nettrace_writer *nettrace = trace_writer_nettrace(writer);
	struct nettrace_metadata metadata = { .provider = provider, .name = "", .event_id = id };
	struct nettrace_event record = {
		.metadata_id = nettrace_writer_add_metadata(nettrace, &metadata, NULL),
		.stack_id = stack,
		.time = SYNC + ms * NS_PER_MS,
		.tid = 1,
		.payload = payload->bytes,
		.payload_size = payload->size,
	};
	ck_assert_int_eq(nettrace_writer_add_event(nettrace, &record), 0);
}

static void method_ends(unsigned ms, const char *provider, uint64_t address, const char *name)
{
	_cleanup_(buffer_deinit) struct buffer payload = { 0 };
	const uint64_t numbers[] = { 1, 1, address };
	buffer_append(&payload, numbers, sizeof(numbers));
	buffer_u32(&payload, 64); /* its size */
	buffer_u64(&payload, 0);
	buffer_u16(&payload, 0);
	text_to_utf16(&payload, name, strlen(name) + 1);
	buffer_u32(&payload, 0);
	event(ms, provider, TRACE_EVENT_METHOD_END, &payload, 0);
}

/* A byte at a time, since a socket may cut the stream anywhere. */
static int feed(void)
{
	nettrace_writer_flush(trace_writer_nettrace(writer));
	int r = 0;
	while (n_fed < bytes.size && r == 0)
		r = loader_feed(loader, bytes.bytes + n_fed++, 1, &problem);
	return r;
}

static void load(bool managed_only)
{
	profile_freep(&profile);
	ck_assert_int_eq(feed(), 0);
	ck_assert_int_eq(loader_make_profile(loader,
					     &(struct view){ .frames = managed_only ? FRAMES_MANAGED
										    : FRAMES_ALL },
					     &profile, &problem),
			 0);
	buffer_clear(&text);
}

static int add_frame(const char *name)
{
	return profile_add_frame(profile, &(struct profile_frame){ name, .kind = FRAME_MANAGED });
}

static const char *folded(enum mode mode, bool managed_only)
{
	load(managed_only);
	ck_assert_int_eq(format_folded(&text, profile, mode), 0);
	return buffer_string(&text);
}

START_TEST(a_sample_lasts_until_its_threads_next_one)
{
	start();
	sample(1, 1, SAMPLE_TYPE_MANAGED, "A Main");
	sample(1, 2, SAMPLE_TYPE_EXTERNAL, "[blocked] read Main");
	sample(2, 1, SAMPLE_TYPE_MANAGED, "A Main");
	sample(2, 1, SAMPLE_TYPE_MANAGED, "A Main");
	sample(4, 1, SAMPLE_TYPE_EXTERNAL, "[off-cpu]");
	sample(10, 1, SAMPLE_TYPE_EXTERNAL, "");
	sample(50, 1, SAMPLE_TYPE_EXTERNAL, "copy Main");
	sample(51, 1, SAMPLE_TYPE_EXTERNAL, "");
	ck_assert_str_eq(folded(MODE_CPU, false), "M!Main;M!A 3000\nM!Main;M!copy 1000\n");
	/* The stream stops short of thread 2's closing sample, and the wait still counts. */
	ck_assert_str_eq(folded(MODE_WALL, true),
			 "[off-cpu] 6000\nM!Main 1000\nM!Main;[blocked] 50000\nM!Main;M!A 3000\n");
}

START_TEST(a_restart_keeps_waits_and_counts_nothing_twice)
{
	start();
	sample(1, 1, SAMPLE_TYPE_EXTERNAL, "[blocked] Wait");
	sample(1, 2, SAMPLE_TYPE_MANAGED, "A");
	sample(5, 2, SAMPLE_TYPE_MANAGED, "B");
	ck_assert_str_eq(folded(MODE_WALL, false), "M!Wait;[blocked] 4000\nM!A 4000\n");
	ck_assert_int_eq(loader_restart(loader, &problem), 0);
	sample(7, 2, SAMPLE_TYPE_MANAGED, "");
	ck_assert_str_eq(folded(MODE_WALL, false), "M!Wait;[blocked] 2000\nM!B 2000\n");
	ck_assert_uint_eq(profile->n_frames, 2);
}

START_TEST(an_address_that_the_runtime_reuses_gets_each_name_in_turn)
{
	start();
	runtime_sample(1, CODE + 8);
	method_ends(3, PROVIDER_RUNTIME, CODE, "Old");
	runtime_sample(4, CODE + 8);
	runtime_sample(5, CODE + 16);
	runtime_sample(9, CODE + 4096);
	runtime_sample(10, CODE + 8);
	method_ends(11, PROVIDER_RUNDOWN, CODE, "New");
	ck_assert_str_eq(folded(MODE_CPU, false), "?!Old 3000\n?!New 5000\n[unknown] 1000\n");
	ck_assert(!profile->facts.knows_scheduler);
}

START_TEST(events_weigh_as_in_trace_event_but_not_in_the_daemons_traces)
{
	start();
	if (_i)
		sample(1, 1, SAMPLE_TYPE_MANAGED, "A");
	else
		runtime_sample(1, CODE);
	event(2, PROVIDER_RUNTIME, 1, &(struct buffer){ 0 }, 0);
	event(3, "Shop.Events", 1, &(struct buffer){ 0 }, 0);
	sample(10, 1, SAMPLE_TYPE_MANAGED, "");
	method_ends(11, PROVIDER_RUNDOWN, CODE, "A");
	ck_assert_str_eq(folded(MODE_CPU, false), _i ? "M!A 9000\n" : "[unknown] 7000\n?!A 2000\n");
	ck_assert_uint_eq(loader_summary(loader)->event_ns, _i ? 0 : 9 * NS_PER_MS);
}

START_TEST(recursion_counts_once_in_a_ranking)
{
	start();
	sample(1, 1, SAMPLE_TYPE_MANAGED, "A A A Main");
	sample(4, 1, SAMPLE_TYPE_EXTERNAL, "copy A Main");
	sample(5, 1, SAMPLE_TYPE_EXTERNAL, "[lost]");
	sample(7, 1, SAMPLE_TYPE_EXTERNAL, "");
	load(false);
	struct ranking_options options = { .mode = MODE_CPU, .max_rows = 2, .max_columns = 42 };
	ck_assert_int_eq(format_ranking(&text, profile, &options), 0);
	ck_assert_str_eq(buffer_string(&text),
			 "4 ms of CPU time in 7 ms: 75.0% Managed, 25.0% External; 2 ms lost\n\n"
			 "   SELF    TOTAL  MANAGED  EXTERNAL  METHOD\n"
			 " 75.00%  100.00%   75.00%    25.00%  M!A\n"
			 " 25.00%   25.00%    0.00%    25.00%  M!co\u2026\n");
}

START_TEST(stacks_shows_each_threads_first_stack)
{
	start();
	sample(1, 7, SAMPLE_TYPE_EXTERNAL, "[off-cpu]");
	sample(1, 9, SAMPLE_TYPE_EXTERNAL, "[blocked] Wait Main");
	sample(1, 8, SAMPLE_TYPE_EXTERNAL, "[blocked] Wait Main");
	sample(2, 7, SAMPLE_TYPE_MANAGED, "A");
	sample(3, 7, SAMPLE_TYPE_MANAGED, "B");
	sample(9, 7, SAMPLE_TYPE_MANAGED, "");
	load(false);
	ck_assert_int_eq(format_stacks(&text, profile), 0);
	ck_assert_str_eq(buffer_string(&text),
			 "2 threads, blocked, External: 8 9\n    M!Wait\n    M!Main\n\n"
			 "1 thread, running, Managed: 7\n    M!A\n");
}

START_TEST(too_varied_a_trace_is_refused)
{
	start_with(10);
	for (unsigned i = 1; i <= 11; i++) {
		char name[] = { (char)('A' + i), 0 };
		sample(i, _i ? i : 1, SAMPLE_TYPE_MANAGED, _i ? "A" : name);
	}
	ck_assert_int_eq(feed(), -E2BIG);
	ck_assert_ptr_nonnull(strstr(problem.text, "shorter range"));
}

START_TEST(a_stack_past_the_limit_is_refused)
{
	ck_assert_int_eq(profile_new(&profile, PROFILE_MAX_ITEMS, false), 0);
	for (int depth = 0; depth < PROFILE_MAX_DEPTH; depth++)
		ck_assert_int_eq(profile_add_node(profile, depth, 0), depth + 1);
	ck_assert_int_eq(profile_add_node(profile, PROFILE_MAX_DEPTH, 0), -E2BIG);
}

START_TEST(the_timeline_stays_small_and_loses_no_time)
{
	size_t max_items = _i ? 50 : PROFILE_MAX_ITEMS;
	ck_assert_int_eq(profile_new(&profile, max_items, true), 0);
	uint64_t seed = 1, now = 0, sum = 0;
	for (int i = 0; i < 300; i++) {
		uint64_t next = now + 1 + unit_random(&seed) % (UINT64_C(1) << (10 + i / 10));
		ck_assert_int_eq(profile_add_time(profile, i % 7, PROFILE_NO_THREAD, now, next), 0);
		now = next;
	}
	for (size_t i = 0; i < profile->cells.count; i++) {
		ck_assert_uint_lt(profile->cells.items[i].bucket, PROFILE_MAX_BUCKETS);
		ck_assert_uint_le(profile->cells.items[i].amount, profile->bucket_ns);
		sum += profile->cells.items[i].amount;
	}
	ck_assert_uint_eq(sum, now);
	ck_assert_uint_le(profile->cells.count, max_items + PROFILE_MAX_BUCKETS);
}

START_TEST(a_huge_flame_graph_gathers_its_lightest_calls)
{
	ck_assert_int_eq(profile_new(&profile, PROFILE_MAX_ITEMS, true), 0);
	int light = add_frame("Light");
	int heavy = add_frame("Heavy");
	for (int i = 0; i < 500; i++) {
		char name[16];
		snprintf(name, sizeof(name), "Caller%d", i);
		int node = profile_add_node(profile, PROFILE_ROOT, add_frame(name));
		for (int depth = 0; depth < (i ? FLAME_MAX_NODES / 490 : 1); depth++)
			node = profile_add_node(profile, node, i ? light : heavy);
		int state = profile_add_state(
			profile, (struct profile_state){ node, SAMPLE_TYPE_MANAGED,
							 ACTIVITY_RUNNING, MODE_NONE });
		ck_assert_int_eq(profile_add_time(profile, state, PROFILE_NO_THREAD, 0,
						  i ? NS_PER_US : NS_PER_MS),
				 0);
	}
	ck_assert_uint_gt(profile->n_nodes, FLAME_MAX_NODES);
	ck_assert_int_eq(format_flame(&text, profile, MODE_CPU), 0);
	const char *page = buffer_string(&text);
	ck_assert_ptr_nonnull(
		strstr(page, "\"frames\":[0,\"Caller0\",0,\"Heavy\",3,\"[small calls]\"]"));
	ck_assert_ptr_nonnull(strstr(page, "\"cells\":[0,0,1000,1,0,499]"));
	ck_assert_ptr_nonnull(strstr(page, "figures may be too low"));
}

START_TEST(a_flame_graph_says_what_is_missing_from_it)
{
	start();
	sample(1, 1, SAMPLE_TYPE_MANAGED, "Main");
	trace_writer_add_notice(writer, "a gap");
	trace_writer_add_notice(writer, "<b>\033");
	load(false);
	ck_assert_int_eq(format_flame(&text, profile, MODE_CPU), 0);
	ck_assert_ptr_nonnull(
		strstr(buffer_string(&text), "\"notices\":\"a gap\\n\\u003cb>\\\\u001b\""));
}

START_TEST(notices_past_the_limit_are_only_counted)
{
	start();
	for (int i = 0; i <= LOADER_MAX_NOTICES; i++)
		trace_writer_add_notice(writer, "x");
	load(false);
	ck_assert_uint_eq(loader_summary(loader)->n_notices, LOADER_MAX_NOTICES + 1);
	ck_assert_uint_eq(loader_summary(loader)->notices.size, LOADER_MAX_NOTICES * sizeof("x"));
}

/* Long names, each with a sample if they are to be frames. Returns the first failure. */
static int feed_names(size_t n_bytes, bool as_frames)
{
	enum {
		N_LETTERS = 30000
	};
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	for (int i = 0; i < N_LETTERS; i++)
		buffer_puts(&name, "\u4e00");
	size_t length = name.size;
	int r = 0;
	for (unsigned i = 1; i <= n_bytes / length + 2 && r == 0; i++) {
		name.size = length;
		buffer_printf(&name, "%u", i);
		if (as_frames)
			runtime_sample(i, CODE + 64 * i + 8);
		method_ends(i, PROVIDER_RUNDOWN, CODE + 64 * i, buffer_string(&name));
		nettrace_writer_flush(trace_writer_nettrace(writer));
		r = loader_feed(loader, bytes.bytes, bytes.size, &problem);
		buffer_clear(&bytes);
	}
	return r;
}

START_TEST(frame_names_past_the_limit_are_refused)
{
	start();
	ck_assert_int_eq(feed_names(PROFILE_MAX_NAME_BYTES, true), 0);
	ck_assert_int_eq(loader_make_profile(loader, &(struct view){ 0 }, &profile, &problem),
			 -E2BIG);
	ck_assert_ptr_nonnull(strstr(problem.text, "256 MB of names"));
}

START_TEST(a_stream_whose_names_pass_the_limit_is_refused)
{
	start();
	ck_assert_int_eq(feed_names(TRACE_READER_NAME_BYTES, false), -E2BIG);
	ck_assert_ptr_nonnull(strstr(problem.text, "512 MB of names"));
}

/* The profile is small, but both formats repeat a whole stack for each of its uses. */
START_TEST(output_past_the_limit_is_refused)
{
	/* pprof numbers frames as it meets them, so it takes three bytes for the last of these. */
	const int n_frames = 1 << 14;
	char name[64];
	int frame = 0, node = PROFILE_ROOT, state = 0, r = 0;
	ck_assert_int_eq(profile_new(&profile, PROFILE_MAX_ITEMS, false), 0);
	for (int i = 0; i <= n_frames; i++) {
		snprintf(name, sizeof(name), "%050d", i);
		frame = add_frame(name);
		struct profile_state alone = { profile_add_node(profile, PROFILE_ROOT, frame),
					       SAMPLE_TYPE_MANAGED, ACTIVITY_RUNNING, MODE_NONE };
		r |= profile_add_time(profile, profile_add_state(profile, alone), PROFILE_NO_THREAD,
				      0, NS_PER_MS);
	}
	for (int depth = 0; depth < PROFILE_MAX_DEPTH; depth++) {
		node = profile_add_node(profile, node, frame);
		state = profile_add_state(profile,
					  (struct profile_state){ node, SAMPLE_TYPE_MANAGED,
								  ACTIVITY_RUNNING, MODE_NONE });
		r |= profile_add_time(profile, state, PROFILE_NO_THREAD, 0, NS_PER_MS);
	}
	for (unsigned tid = 2; tid < FORMAT_MAX_BYTES / (3 * PROFILE_MAX_DEPTH); tid++)
		r |= profile_add_time(
			profile, state,
			profile_add_thread(profile, &(struct profile_thread){ tid, .name = "" }), 0,
			NS_PER_MS);
	ck_assert_int_eq(r, 0);
	ck_assert_int_eq((_i ? format_pprof : format_folded)(&text, profile, MODE_CPU), -EFBIG);
}

void unit_add_full_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, finish);
	tcase_add_test(tests, frame_names_past_the_limit_are_refused);
	tcase_add_test(tests, a_stream_whose_names_pass_the_limit_is_refused);
	tcase_add_loop_test(tests, output_past_the_limit_is_refused, 0, 2);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, finish);
	tcase_add_test(tests, a_sample_lasts_until_its_threads_next_one);
	tcase_add_test(tests, a_restart_keeps_waits_and_counts_nothing_twice);
	tcase_add_test(tests, an_address_that_the_runtime_reuses_gets_each_name_in_turn);
	tcase_add_loop_test(tests, events_weigh_as_in_trace_event_but_not_in_the_daemons_traces, 0,
			    2);
	tcase_add_test(tests, recursion_counts_once_in_a_ranking);
	tcase_add_test(tests, stacks_shows_each_threads_first_stack);
	tcase_add_loop_test(tests, too_varied_a_trace_is_refused, 0, 2);
	tcase_add_test(tests, a_stack_past_the_limit_is_refused);
	tcase_add_loop_test(tests, the_timeline_stays_small_and_loses_no_time, 0, 2);
	tcase_add_test(tests, a_flame_graph_says_what_is_missing_from_it);
	tcase_add_test(tests, notices_past_the_limit_are_only_counted);
	tcase_add_test(tests, a_huge_flame_graph_gathers_its_lightest_calls);
}
