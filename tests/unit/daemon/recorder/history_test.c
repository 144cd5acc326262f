/* What is recorded is what is played back, whatever happens to the daemon and its files. */
#include "daemon/recorder/player.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/history_rig.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define NEVER_FULL UINT64_MAX
#define ALWAYS_FULL 0
#define FOR_EVER 1000000

static struct history_writer writer;

static uint64_t finish(void)
{
	history_writer_deinit(&writer);
	rig_save();
	return writer.key.history_id;
}

static uint64_t crash(void)
{
	encoder_deinit(&writer.encoder);
	digest_deinit(&writer.digest);
	rig_restart();
	return writer.key.history_id;
}

static int open_segment(struct segment_key key)
{
	return openat(rig.store->folder, format_segment_name(key).text, O_RDWR);
}

static void flip_byte(struct segment_key key, off_t offset)
{
	_cleanup_close_ int fd = open_segment(key);
	uint8_t byte;
	ck_assert_int_eq(pread(fd, &byte, 1, offset), 1);
	ck_assert_int_eq(pwrite(fd, &(uint8_t){ ~byte }, 1, offset), 1);
}

static uint32_t saved_size(void)
{
	return catalog_find(&rig.store->catalog, writer.key)->saved_size;
}

/* Thread 1 waits throughout; thread 2 runs, waits, runs and ends. */
static uint64_t record_two_threads(uint64_t segment_bytes)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_BLOCKED, "mw");
	rig_add(&writer, 10, 2, ACTIVITY_RUNNING, "ta");
	rig_flush(&writer, 15, segment_bytes);
	rig_add(&writer, 20, 2, ACTIVITY_RUNNABLE, "tab");
	rig_add(&writer, 30, 2, ACTIVITY_BLOCKED, "tw");
	rig_flush(&writer, 35, segment_bytes);
	rig_flush(&writer, 55, segment_bytes);
	rig_add(&writer, 60, 2, ACTIVITY_RUNNING, "tab");
	rig_add(&writer, 70, 2, ACTIVITY_ENDED, "");
	rig_flush(&writer, 100, segment_bytes);
	return finish();
}

START_TEST(a_range_opens_with_every_thread_and_closes_it)
{
	uint64_t id = record_two_threads(_i ? ALWAYS_FULL : NEVER_FULL);
	rig_restart();
	ck_assert_str_eq(
		rig_play(id, 0, FOR_EVER, MODE_WALL),
		"10 1 B mw; 10 2 R ta; 20 2 Q tab; 30 2 B tw; 60 2 R tab; 70 2 E; 100 1 E; ");
	ck_assert_uint_eq(rig.summary.interval_ns, RECORDER_DEFAULT_INTERVAL_NS);
	ck_assert_str_eq(rig_play(id, 80, 90, MODE_WALL), "80 1 B mw; 90 1 E; ");
	ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_CPU),
			 "10 2 R ta; 20 2 O; 60 2 R tab; 70 2 E; ");
	ck_assert_str_eq(rig_play(id, 200, 300, MODE_WALL), "");
	ck_assert_uint_eq(rig.summary.interval_ns, 0);
}

/* What each thread was doing in each millisecond, by the samples in `text`. */
#define N_THREADS 6
#define LENGTH_MS 600
struct painting {
	char states[N_THREADS][LENGTH_MS][16];
};

static void paint(struct painting *painting, const char *text, unsigned since, unsigned until)
{
	unsigned last_time = 0;
	*painting = (struct painting){ 0 };
	for (char *end; *text; text = strchr(text, ';') + 2) {
		unsigned time = strtoul(text, &end, 10), tid = strtoul(end, &end, 10);
		ck_assert(time >= last_time && tid < N_THREADS);
		last_time = time;
		char state[16] = { 0 };
		if (end[1] != 'E')
			memcpy(state, end + 1, strcspn(end + 1, ";"));
		for (unsigned ms = MAX(time, since); ms < until; ms++)
			memcpy(painting->states[tid][ms], state, sizeof(state));
	}
}

START_TEST(any_range_of_any_recording_plays_back)
{
	_cleanup_(buffer_deinit) struct buffer truth = { 0 };
	static struct painting expected, played;
	uint64_t seed = _i;
	rig_start_writer(&writer, 7, "Shop", 0);
	for (unsigned time = 1; time < LENGTH_MS; time += unit_random(&seed) % 6) {
		uint64_t dice = unit_random(&seed);
		enum activity activity = unit_random(&seed) % (ACTIVITY_ENDED + 1);
		char frames[9] = { 0 };
		for (size_t i = 0; activity <= ACTIVITY_RUNNABLE && i <= dice % 8; i++)
			frames[i] = (char)('a' + unit_random(&seed) % 3);
		unsigned tid = (dice >> 8) % N_THREADS;
		rig_add(&writer, time, tid, activity, frames);
		buffer_printf(&truth, "%u %u %c%s%s; ", time, tid, "RBQOLE"[activity],
			      *frames ? " " : "", frames);
		if ((dice >> 16) % 12 == 0)
			history_writer_flush(&writer, (dice >> 24) % 3 ? NEVER_FULL : ALWAYS_FULL);
		if ((dice >> 32) % 40 == 0)
			rig_save();
	}
	rig_add(&writer, LENGTH_MS, 0, ACTIVITY_RUNNING, "z");
	/* The last chunks stay in memory. */
	history_writer_deinit(&writer);
	for (int i = 0; i < 8; i++) {
		unsigned since = unit_random(&seed) % (LENGTH_MS - 1);
		unsigned until = since + 1 + unit_random(&seed) % (LENGTH_MS - 1 - since);
		paint(&expected, buffer_string(&truth), since, until);
		paint(&played, rig_play(writer.key.history_id, since, until, MODE_WALL), 0,
		      LENGTH_MS);
		ck_assert_msg(!memcmp(&expected, &played, sizeof(played)), "%u to %u", since,
			      until);
		ck_assert(rig.summary.unrecorded_ns == 0 && rig.summary.n_damaged == 0);
	}
}

START_TEST(a_range_reads_only_its_own_segments)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	for (unsigned time = 10; time <= 1000; time += 10) {
		rig_add(&writer, time, 1, ACTIVITY_RUNNING, "ab");
		rig_flush(&writer, time + 5, ALWAYS_FULL);
	}
	const struct history *history = catalog_find_history(&rig.store->catalog, finish());
	for (size_t i = 0; i < history->n_segments; i++)
		if (i != 50)
			flip_byte(
				(struct segment_key){ history->id, history->segments[i].start_ns },
				0);
	ck_assert_str_eq(rig_play(history->id, 507, 513, MODE_WALL),
			 "507 1 R ab; 510 1 R ab; 513 1 E; ");
	ck_assert_uint_eq(rig.summary.n_damaged, 0);
}

START_TEST(a_crash_keeps_idle_time_and_marks_what_follows)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_add(&writer, 10, 2, ACTIVITY_BLOCKED, "v");
	rig_flush(&writer, 20, NEVER_FULL);
	uint32_t size = saved_size();
	for (unsigned time = 100; time <= 300; time += 100)
		rig_flush(&writer, time, NEVER_FULL);
	ck_assert_uint_eq(saved_size(), size);
	rig_add(&writer, 310, 1, ACTIVITY_RUNNING, "x");
	uint64_t id = crash();
	ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL),
			 "10 1 B w; 10 2 B v; 300 1 E; 300 2 E; ");

	rig_start_writer(&writer, 7, "Shop", 800);
	rig_add(&writer, 810, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&writer, 900, NEVER_FULL);
	rig_flush(&writer, 950, NEVER_FULL);
	ck_assert_uint_eq(crash(), id);
	ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL),
			 "10 1 B w; 10 2 B v; 300 1 L; 300 2 L; 810 1 B w; 910 2 E; 950 1 E; ");
	ck_assert_uint_eq(rig.summary.unrecorded_ns, 500 * NS_PER_MS);
	ck_assert_str_eq(rig_play(id, 500, 920, MODE_WALL), "810 1 B w; 920 1 E; ");
	ck_assert_uint_eq(rig_status().n_damaged, 0);
}

START_TEST(time_between_a_clean_stop_and_the_next_start_is_marked)
{
	for (unsigned start = 0; start <= 2000; start += 2000) {
		rig_start_writer(&writer, 7, "Shop", start);
		rig_add(&writer, start + 10, 1, ACTIVITY_RUNNING, "a");
		rig_add(&writer, start + 20, 1, ACTIVITY_ENDED, "");
		history_writer_advance(&writer, rig.zero_ns + (start + 900) * NS_PER_MS, 3);
		finish();
	}
	ck_assert_str_eq(rig_play(writer.key.history_id, 0, FOR_EVER, MODE_WALL),
			 "10 1 R a; 20 1 E; 20 1 L; 2010 1 R a; 2020 1 E; ");
	ck_assert_uint_eq(rig.summary.n_lost, 6);
}

/* Returns where each of its three chunks ends. */
static void record_three_chunks(uint32_t *ends)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_RUNNING, "ma");
	rig_flush(&writer, 15, NEVER_FULL);
	ends[0] = saved_size();
	rig_add(&writer, 20, 1, ACTIVITY_RUNNING, "mbc");
	rig_flush(&writer, 25, NEVER_FULL);
	ends[1] = saved_size();
	rig_add(&writer, 30, 1, ACTIVITY_RUNNING, "mad");
	rig_add(&writer, 40, 1, ACTIVITY_RUNNING, "mbce");
	rig_add(&writer, 50, 1, ACTIVITY_RUNNING, "mc");
	rig_add(&writer, 60, 1, ACTIVITY_RUNNING, "mbc");
	rig_flush(&writer, 70, NEVER_FULL);
	ends[2] = saved_size();
}

START_TEST(a_corrupt_chunk_costs_only_its_time_and_its_names)
{
	uint32_t ends[3];
	record_three_chunks(ends);
	uint64_t id = finish();
	for (uint32_t offset = ends[0]; offset < ends[1]; offset++) {
		flip_byte(writer.key, offset);
		ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL),
				 "10 1 R ma; 15 1 L; 30 1 R mad; 40 1 R [truncated]e; "
				 "50 1 R m[unknown]; 60 1 R [unknown]; 70 1 E; ");
		ck_assert(rig.summary.n_damaged == 1 &&
			  rig.summary.unrecorded_ns == 10 * NS_PER_MS);
		flip_byte(writer.key, offset);
	}
}

START_TEST(a_torn_chunk_is_skipped_once)
{
	uint32_t ends[3];
	record_three_chunks(ends);
	_cleanup_close_ int fd = open_segment(writer.key);
	uint32_t cuts[] = { ends[1] + 1, ends[1] + FORMAT_CHUNK_HEADER_SIZE, ends[2] - 1 };
	ck_assert_int_eq(ftruncate(fd, cuts[_i]), 0);
	ck_assert_int_eq(ftruncate(fd, cuts[_i] + (_i == 1 ? 4096 : 0)), 0);
	uint64_t id = crash();
	ck_assert_uint_eq(rig_status().n_damaged, 1);
	rig_restart();
	ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL), "10 1 R ma; 20 1 R mbc; 25 1 E; ");
	ck_assert_uint_eq(rig_status().n_damaged, 0);
}

START_TEST(a_segment_that_cannot_be_read_is_a_gap)
{
	uint64_t id = record_two_threads(ALWAYS_FULL);
	const struct history *history = catalog_find_history(&rig.store->catalog, id);
	struct segment_key key = { id, history->segments[1].start_ns };
	off_t offsets[] = { 0, 8 /* the version */, 50 /* the description */ };
	if (_i < (int)ARRAY_SIZE(offsets)) {
		flip_byte(key, offsets[_i]);
	} else {
		_cleanup_close_ int fd = open_segment(key);
		ck_assert_int_eq(ftruncate(fd, _i == 3 ? 0 : FORMAT_SEGMENT_MAX + 1), 0);
	}
	rig_restart();
	ck_assert_uint_eq(rig_status().n_damaged, 1);
	ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL),
			 "10 1 B mw; 10 2 R ta; 15 1 L; 15 2 L; 35 1 B mw; 35 2 B tw; 60 2 R tab; "
			 "70 2 E; 100 1 E; ");
}

/* The old recording may outlast the start of the new one, when a process runs itself again. */
START_TEST(segments_that_overlap_play_in_order)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_add(&writer, 500, 1, ACTIVITY_ENDED, "");
	finish();
	rig_start_writer(&writer, 7, "Shop", 100);
	rig_add(&writer, 110, 2, ACTIVITY_BLOCKED, "v");
	rig_flush(&writer, 900, NEVER_FULL);
	ck_assert_str_eq(rig_play(finish(), 0, FOR_EVER, MODE_WALL),
			 "10 1 B w; 500 1 E; 500 2 B v; 900 2 E; ");
}

START_TEST(a_file_removed_by_hand_is_started_again)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&writer, 20, NEVER_FULL);
	ck_assert_int_eq(folder_remove(rig.store->folder, writer.key), 0);
	rig_add(&writer, 30, 2, ACTIVITY_BLOCKED, "v");
	rig_flush(&writer, 40, NEVER_FULL);
	ck_assert(rig_status().state == RECORDER_RECORDING && rig_status().n_dropped == 1);
	rig_flush(&writer, 60, NEVER_FULL);
	rig_flush(&writer, 80, NEVER_FULL);
	ck_assert_str_eq(rig_play(finish(), 0, FOR_EVER, MODE_WALL),
			 "60 1 B w; 60 2 B v; 80 1 E; 80 2 E; ");
}

START_TEST(a_new_owner_gets_a_new_history_and_the_old_one_sees_none_of_it)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_RUNNING, "a");
	rig_flush(&writer, 20, NEVER_FULL);
	uint64_t before = writer.key.history_id;
	rig_add(&writer, 30, 1, ACTIVITY_RUNNING, "s");
	struct process_info process = writer.description.process;
	process.owner_may_trace = false;
	history_writer_change_owner(&writer, &process);
	rig_flush(&writer, 40, NEVER_FULL);
	uint64_t after = finish();

	struct history_info info;
	ck_assert(recorder_find_history(rig.recorder, after, &info) &&
		  !info.process.owner_may_trace);
	ck_assert(recorder_find_history(rig.recorder, before, &info) &&
		  info.process.owner_may_trace);
	ck_assert_str_eq(rig_play(before, 0, FOR_EVER, MODE_WALL), "10 1 R a; 20 1 E; ");
	ck_assert_str_eq(rig_play(after, 0, FOR_EVER, MODE_WALL), "30 1 R s; 40 1 E; ");
}

START_TEST(a_change_of_group_is_a_change_of_owner)
{
	struct process *self;
	struct process_info info = { 0 };
	ck_assert_int_eq(process_open(&self, getpid(), NULL), 0);
	ck_assert_int_eq(process_read_owner(self, &info), 0);
	ck_assert(!recording_read_owner(self, &info));
	info.gid++;
	ck_assert(recording_read_owner(self, &info) && info.gid == getgid());
	process_free(self);
}

START_TEST(another_group_gets_another_history_also_after_a_restart)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	struct description description = writer.description;
	uint64_t before = finish();
	rig_restart();
	history_writer_init(&writer, rig.store, 7, &description, rig.zero_ns + NS_PER_MS);
	ck_assert_uint_eq(finish(), before);
	description.process.gid++;
	history_writer_init(&writer, rig.store, 7, &description, rig.zero_ns + 2 * NS_PER_MS);
	ck_assert_uint_ne(finish(), before);
}

/* Two segments of 100 ms each, of which the first was recorded under another clock. */
static uint64_t record_across_a_clock_step(int64_t step_ns)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_RUNNING, "a");
	rig_flush(&writer, 100, ALWAYS_FULL);
	rig_add(&writer, 110, 1, ACTIVITY_RUNNING, "b");
	rig_flush(&writer, 200, NEVER_FULL);
	uint64_t id = finish();
	catalog_find_history(&rig.store->catalog, id)->segments[0].unix_offset_ns -= step_ns;
	return id;
}

START_TEST(a_range_across_a_clock_step_follows_the_later_clock_and_says_so)
{
	int64_t step_ns = (_i ? -3600 : 3600) * (int64_t)NS_PER_SECOND;
	uint64_t id = record_across_a_clock_step(step_ns);
	ck_assert_str_eq(rig_play(id, 0, 200, MODE_WALL), "10 1 R a; 110 1 R b; 200 1 E; ");
	ck_assert_int_lt(llabs(rig.summary.clock_step_ns - step_ns), CLOCK_STEP_NS);
	ck_assert_uint_eq(rig.summary.n_clock_steps, 1);

	_cleanup_(buffer_deinit) struct buffer notice = { 0 };
	history_summary_describe_clock_step(&rig.summary, &notice);
	ck_assert_ptr_nonnull(
		strstr(buffer_string(&notice), _i ? "jumped back" : "jumped forward"));
	rig_play(id, 150, 200, MODE_WALL);
	ck_assert_int_eq(rig.summary.clock_step_ns, 0);
}

static void run_event_loop(void)
{
	while (sd_event_run(rig.event, 0) > 0)
		;
}

START_TEST(deleted_files_stop_counting_without_any_write)
{
	record_two_threads(ALWAYS_FULL);
	ck_assert(rig_status().n_histories == 1 && rig_status().disk_bytes > 0);
	fixture_remove_folder(rig.path);
	run_event_loop();
	ck_assert(rig_status().n_histories == 0 && rig_status().disk_bytes == 0);
	ck_assert_uint_eq(rig_status().oldest_unix_ns, 0);
}

START_TEST(recording_resumes_in_a_folder_that_was_deleted)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&writer, 20, NEVER_FULL);
	fixture_remove_folder(rig.path);
	if (_i)
		ck_assert_int_eq(mkdir(rig.path, 0700), 0);
	rig_flush(&writer, 30, NEVER_FULL);
	rig_flush(&writer, 40, NEVER_FULL);
	rig_add(&writer, 50, 1, ACTIVITY_RUNNING, "a");
	rig_flush(&writer, 60, NEVER_FULL);
	ck_assert_int_eq(rig_status().state, RECORDER_RECORDING);
	ck_assert_int_eq(recorder_new(&(struct recorder *){ 0 }, rig.event, rig.workers, rig.path),
			 -EBUSY);
	uint64_t id = finish();
	rig_restart();
	ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL), "40 1 B w; 50 1 R a; 60 1 E; ");
}

START_TEST(what_the_capture_lost_counts_as_lost_to_the_recorder)
{
	rig_start_writer(&writer, 7, "Shop", 0);
	history_writer_advance(&writer, rig.zero_ns + NS_PER_MS, 3);
	ck_assert_uint_eq(rig_status().n_dropped, 3);
	rig_add(&writer, 10, 1, ACTIVITY_LOST, "");
	rig_add(&writer, 90, 1, ACTIVITY_ENDED, "");
	finish();
	ck_assert_uint_eq(rig_status().n_dropped, 8);
}

START_TEST(a_reader_stays_within_its_payers_share_and_gives_it_back)
{
	struct ledger *ledger;
	struct history_reader *reader;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	struct history_reader_options options = rig_reader_options(MODE_WALL);
	options.payer = (struct payer){ ledger, 1000 };
	uint64_t id = record_two_threads(NEVER_FULL);
	ck_assert_int_eq(history_reader_new(&reader, rig.recorder, id, 0, UINT64_MAX, &options), 0);
	if (_i)
		ledger_set_capacity(ledger, RESOURCE_MEMORY, 1);
	ck_assert_int_eq(history_reader_next(reader, &(struct sample){ 0 }), -EAGAIN);
	rig_wait();
	ck_assert_int_eq(history_reader_next(reader, &(struct sample){ 0 }), _i ? -EDQUOT : 1);
	ck_assert_uint_gt(ledger_total(ledger, RESOURCE_MEMORY), 0);
	history_reader_free(reader);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	ledger_free(ledger);
}

static void count_wake(void *n_wakes)
{
	++*(unsigned *)n_wakes;
}

START_TEST(a_waiter_is_woken_once_when_the_scan_ends)
{
	struct recorder_waiter waiter = { 0 }, cancelled = { 0 };
	unsigned n_wakes = 0;
	uint64_t far_off = clock_now() + 3600 * NS_PER_SECOND;
	recorder_free(rig.recorder);
	ck_assert_int_eq(recorder_new(&rig.recorder, rig.event, rig.workers, rig.path), 0);
	ck_assert_int_ge(recorder_wait(rig.recorder, &waiter, far_off, count_wake, &n_wakes), 0);
	ck_assert_int_ge(recorder_wait(rig.recorder, &cancelled, 0, count_wake, &n_wakes), 0);
	recorder_waiter_deinit(&cancelled);
	run_event_loop();
	ck_assert(n_wakes == 0 && !recorder_loaded(rig.recorder));
	rig_wait();
	while (n_wakes == 0)
		sd_event_run(rig.event, UINT64_MAX);
	run_event_loop();
	ck_assert(n_wakes == 1 && recorder_loaded(rig.recorder));
}

START_TEST(ever_new_stacks_start_new_segments_and_keep_their_depth)
{
	char frames[STACK_MAX_FRAMES + 1] = { 0 };
	memset(frames, 'r', STACK_MAX_FRAMES);
	rig_start_writer(&writer, 7, "Shop", 0);
	for (unsigned i = 0; i < 52; i++) {
		frames[0] = (char)('A' + i);
		rig_add(&writer, 10 + i * 10, 1, ACTIVITY_RUNNING, frames);
		ck_assert_uint_lt(writer.encoder.tree.n_nodes, 50000);
	}
	rig_flush(&writer, 600, NEVER_FULL);
	const char *played = rig_play(finish(), 550, 560, MODE_WALL);
	ck_assert_mem_eq(played + strlen("550 1 R "), frames, STACK_MAX_FRAMES);
}

START_TEST(threads_past_the_limit_are_counted_as_lost)
{
	_cleanup_(encoder_deinit) struct encoder encoder = { 0 };
	for (uint32_t tid = 0; tid < TREE_MAX_THREADS + 5; tid++)
		encoder_add(&encoder, &(struct sample){ .tid = tid, .activity = ACTIVITY_OFF_CPU });
	ck_assert(encoder.n_lost == 5 && encoder.n_samples == TREE_MAX_THREADS);
}

START_TEST(a_reader_may_be_freed_while_it_loads)
{
	struct history_reader_options options = { .mode = MODE_WALL };
	struct history_reader *reader;
	ck_assert_int_eq(history_reader_new(&reader, rig.recorder, 1, 0, 1, &options), -ENOENT);
	ck_assert_int_eq(history_reader_new(&reader, rig.recorder, record_two_threads(NEVER_FULL),
					    0, UINT64_MAX, &options),
			 0);
	ck_assert_int_eq(history_reader_next(reader, &(struct sample){ 0 }), -EAGAIN);
	history_reader_free(reader);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_set_up, rig_tear_down);
	tcase_add_loop_test(tests, a_range_opens_with_every_thread_and_closes_it, 0, 2);
	tcase_add_loop_test(tests, any_range_of_any_recording_plays_back, 0, 10);
	tcase_add_test(tests, a_range_reads_only_its_own_segments);
	tcase_add_test(tests, a_crash_keeps_idle_time_and_marks_what_follows);
	tcase_add_test(tests, time_between_a_clean_stop_and_the_next_start_is_marked);
	tcase_add_test(tests, a_corrupt_chunk_costs_only_its_time_and_its_names);
	tcase_add_loop_test(tests, a_torn_chunk_is_skipped_once, 0, 3);
	tcase_add_loop_test(tests, a_segment_that_cannot_be_read_is_a_gap, 0, 5);
	tcase_add_test(tests, segments_that_overlap_play_in_order);
	tcase_add_test(tests, a_file_removed_by_hand_is_started_again);
	tcase_add_test(tests, a_new_owner_gets_a_new_history_and_the_old_one_sees_none_of_it);
	tcase_add_test(tests, a_change_of_group_is_a_change_of_owner);
	tcase_add_test(tests, another_group_gets_another_history_also_after_a_restart);
	tcase_add_loop_test(tests, a_range_across_a_clock_step_follows_the_later_clock_and_says_so,
			    0, 2);
	tcase_add_test(tests, deleted_files_stop_counting_without_any_write);
	tcase_add_loop_test(tests, recording_resumes_in_a_folder_that_was_deleted, 0, 2);
	tcase_add_test(tests, what_the_capture_lost_counts_as_lost_to_the_recorder);
	tcase_add_loop_test(tests, a_reader_stays_within_its_payers_share_and_gives_it_back, 0, 2);
	tcase_add_test(tests, a_waiter_is_woken_once_when_the_scan_ends);
	tcase_add_test(tests, ever_new_stacks_start_new_segments_and_keep_their_depth);
	tcase_add_test(tests, threads_past_the_limit_are_counted_as_lost);
	tcase_add_test(tests, a_reader_may_be_freed_while_it_loads);
}
