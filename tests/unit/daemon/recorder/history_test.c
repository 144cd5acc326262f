/* What is recorded is what is played back, whatever happens to the daemon and its files. */
#include "daemon/profiler/target_private.h"
#include "daemon/recorder/player.h"
#include "tests/unit/support/history_rig.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>

#define NEVER_FULL UINT64_MAX
#define ALWAYS_FULL 0
#define FOR_EVER 1000000
#define SAMPLE_FOLDER "tests/data/history-1/"

static struct tape tape;

static uint64_t finish(void)
{
	tape_deinit(&tape);
	rig_save();
	return tape.key.history_id;
}

static uint64_t crash(void)
{
	encoder_deinit(&tape.encoder);
	rig_restart();
	return tape.key.history_id;
}

static int open_segment(struct segment_key key)
{
	return openat(rig.recorder->store.folder, format_segment_name(key).text, O_RDWR);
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
	return catalog_find(&rig.recorder->store.catalog, tape.key)->saved_size;
}

/* Thread 1 waits throughout; thread 2 runs, waits, runs and ends. */
static uint64_t record_two_threads(uint64_t segment_bytes)
{
	rig_start_tape(&tape, 7, "Shop", 0);
	rig_add(&tape, 10, 1, ACTIVITY_BLOCKED, "mw");
	rig_add(&tape, 10, 2, ACTIVITY_RUNNING, "ta");
	rig_flush(&tape, 15, segment_bytes);
	rig_add(&tape, 20, 2, ACTIVITY_RUNNABLE, "tab");
	rig_add(&tape, 30, 2, ACTIVITY_BLOCKED, "tw");
	rig_flush(&tape, 35, segment_bytes);
	rig_flush(&tape, 55, segment_bytes);
	rig_add(&tape, 60, 2, ACTIVITY_RUNNING, "tab");
	rig_add(&tape, 70, 2, ACTIVITY_ENDED, "");
	rig_flush(&tape, 100, segment_bytes);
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
	rig_start_tape(&tape, 7, "Shop", 0);
	for (unsigned time = 1; time < LENGTH_MS; time += unit_random(&seed) % 6) {
		uint64_t dice = unit_random(&seed);
		enum activity activity = unit_random(&seed) % (ACTIVITY_ENDED + 1);
		char frames[9] = { 0 };
		for (size_t i = 0; activity <= ACTIVITY_RUNNABLE && i <= dice % 8; i++)
			frames[i] = (char)('a' + unit_random(&seed) % 3);
		unsigned tid = (dice >> 8) % N_THREADS;
		rig_add(&tape, time, tid, activity, frames);
		buffer_printf(&truth, "%u %u %c%s%s; ", time, tid, "RBQOLE"[activity],
			      *frames ? " " : "", frames);
		if ((dice >> 16) % 12 == 0)
			tape_flush(&tape, (dice >> 24) % 3 ? NEVER_FULL : ALWAYS_FULL);
		if ((dice >> 32) % 40 == 0)
			rig_save();
	}
	rig_add(&tape, LENGTH_MS, 0, ACTIVITY_RUNNING, "z");
	/* The last pieces stay in memory. */
	tape_deinit(&tape);
	for (int i = 0; i < 8; i++) {
		unsigned since = unit_random(&seed) % (LENGTH_MS - 1);
		unsigned until = since + 1 + unit_random(&seed) % (LENGTH_MS - 1 - since);
		paint(&expected, buffer_string(&truth), since, until);
		paint(&played, rig_play(tape.key.history_id, since, until, MODE_WALL), 0,
		      LENGTH_MS);
		ck_assert_msg(!memcmp(&expected, &played, sizeof(played)), "%u to %u", since,
			      until);
		ck_assert(rig.summary.unrecorded_ns == 0 && rig.summary.n_damaged == 0);
	}
}

START_TEST(a_range_reads_only_its_own_segments)
{
	rig_start_tape(&tape, 7, "Shop", 0);
	for (unsigned time = 10; time <= 1000; time += 10) {
		rig_add(&tape, time, 1, ACTIVITY_RUNNING, "ab");
		rig_flush(&tape, time + 5, ALWAYS_FULL);
	}
	const struct history *history =
		catalog_find_history(&rig.recorder->store.catalog, finish());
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
	rig_start_tape(&tape, 7, "Shop", 0);
	rig_add(&tape, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_add(&tape, 10, 2, ACTIVITY_BLOCKED, "v");
	rig_flush(&tape, 20, NEVER_FULL);
	uint32_t size = saved_size();
	for (unsigned time = 100; time <= 300; time += 100)
		rig_flush(&tape, time, NEVER_FULL);
	ck_assert_uint_eq(saved_size(), size);
	rig_add(&tape, 310, 1, ACTIVITY_RUNNING, "x");
	uint64_t id = crash();
	ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL),
			 "10 1 B w; 10 2 B v; 300 1 E; 300 2 E; ");

	rig_start_tape(&tape, 7, "Shop", 800);
	rig_add(&tape, 810, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&tape, 900, NEVER_FULL);
	rig_flush(&tape, 950, NEVER_FULL);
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
		rig_start_tape(&tape, 7, "Shop", start);
		rig_add(&tape, start + 10, 1, ACTIVITY_RUNNING, "a");
		rig_add(&tape, start + 20, 1, ACTIVITY_ENDED, "");
		tape_advance(&tape, rig.zero_ns + (start + 900) * NS_PER_MS, 3);
		finish();
	}
	ck_assert_str_eq(rig_play(tape.key.history_id, 0, FOR_EVER, MODE_WALL),
			 "10 1 R a; 20 1 E; 20 1 L; 2010 1 R a; 2020 1 E; ");
	ck_assert_uint_eq(rig.summary.n_lost, 6);
}

/* Returns where each of its three pieces ends. */
static void record_three_pieces(uint32_t *ends)
{
	rig_start_tape(&tape, 7, "Shop", 0);
	rig_add(&tape, 10, 1, ACTIVITY_RUNNING, "ma");
	rig_flush(&tape, 15, NEVER_FULL);
	ends[0] = saved_size();
	rig_add(&tape, 20, 1, ACTIVITY_RUNNING, "mbc");
	rig_flush(&tape, 25, NEVER_FULL);
	ends[1] = saved_size();
	rig_add(&tape, 30, 1, ACTIVITY_RUNNING, "mad");
	rig_add(&tape, 40, 1, ACTIVITY_RUNNING, "mbce");
	rig_add(&tape, 50, 1, ACTIVITY_RUNNING, "mc");
	rig_add(&tape, 60, 1, ACTIVITY_RUNNING, "mbc");
	rig_flush(&tape, 70, NEVER_FULL);
	ends[2] = saved_size();
}

START_TEST(a_corrupt_piece_costs_only_its_time_and_its_names)
{
	uint32_t ends[3];
	record_three_pieces(ends);
	uint64_t id = finish();
	for (uint32_t offset = ends[0]; offset < ends[1]; offset++) {
		flip_byte(tape.key, offset);
		ck_assert_str_eq(rig_play(id, 0, FOR_EVER, MODE_WALL),
				 "10 1 R ma; 15 1 L; 30 1 R mad; 40 1 R [truncated]e; "
				 "50 1 R m[unknown]; 60 1 R [unknown]; 70 1 E; ");
		ck_assert(rig.summary.n_damaged == 1 &&
			  rig.summary.unrecorded_ns == 10 * NS_PER_MS);
		flip_byte(tape.key, offset);
	}
}

START_TEST(a_torn_piece_is_skipped_once)
{
	uint32_t ends[3];
	record_three_pieces(ends);
	_cleanup_close_ int fd = open_segment(tape.key);
	uint32_t cuts[] = { ends[1] + 1, ends[1] + FORMAT_PIECE_HEADER_SIZE, ends[2] - 1 };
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
	const struct history *history = catalog_find_history(&rig.recorder->store.catalog, id);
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
	rig_start_tape(&tape, 7, "Shop", 0);
	rig_add(&tape, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_add(&tape, 500, 1, ACTIVITY_ENDED, "");
	finish();
	rig_start_tape(&tape, 7, "Shop", 100);
	rig_add(&tape, 110, 2, ACTIVITY_BLOCKED, "v");
	rig_flush(&tape, 900, NEVER_FULL);
	ck_assert_str_eq(rig_play(finish(), 0, FOR_EVER, MODE_WALL),
			 "10 1 B w; 500 1 E; 500 2 B v; 900 2 E; ");
}

START_TEST(a_file_removed_by_hand_is_started_again)
{
	rig_start_tape(&tape, 7, "Shop", 0);
	rig_add(&tape, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&tape, 20, NEVER_FULL);
	ck_assert_int_eq(folder_remove(rig.recorder->store.folder, tape.key), 0);
	rig_add(&tape, 30, 2, ACTIVITY_BLOCKED, "v");
	rig_flush(&tape, 40, NEVER_FULL);
	ck_assert(rig_status().state == RECORDER_RECORDING && rig_status().n_dropped == 1);
	rig_flush(&tape, 60, NEVER_FULL);
	rig_flush(&tape, 80, NEVER_FULL);
	ck_assert_str_eq(rig_play(finish(), 0, FOR_EVER, MODE_WALL),
			 "60 1 B w; 60 2 B v; 80 1 E; 80 2 E; ");
}

START_TEST(a_new_owner_gets_a_new_history_and_the_old_one_sees_none_of_it)
{
	rig_start_tape(&tape, 7, "Shop", 0);
	rig_add(&tape, 10, 1, ACTIVITY_RUNNING, "a");
	rig_flush(&tape, 20, NEVER_FULL);
	uint64_t before = tape.key.history_id;
	rig_add(&tape, 30, 1, ACTIVITY_RUNNING, "s");
	struct process_info process = tape.description.process;
	process.owner_may_trace = false;
	tape_change_owner(&tape, &process);
	rig_flush(&tape, 40, NEVER_FULL);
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
	struct target self = { 0 };
	struct process_info info = { 0 };
	ck_assert_int_eq(process_open(&self.process, getpid(), NULL), 0);
	ck_assert_int_eq(process_read_owner(self.process, &info), 0);
	ck_assert(!recording_read_owner(&self, &info));
	info.gid++;
	ck_assert(recording_read_owner(&self, &info) && info.gid == getgid());
	process_free(self.process);
}

START_TEST(another_group_gets_another_history_also_after_a_restart)
{
	rig_start_tape(&tape, 7, "Shop", 0);
	struct description description = tape.description;
	uint64_t before = finish();
	rig_restart();
	tape_init(&tape, &rig.recorder->store, 7, &description, rig.zero_ns + NS_PER_MS);
	ck_assert_uint_eq(finish(), before);
	description.process.gid++;
	tape_init(&tape, &rig.recorder->store, 7, &description, rig.zero_ns + 2 * NS_PER_MS);
	ck_assert_uint_ne(finish(), before);
}

/* As after an upgrade, when recording begins before the folder has been read. */
START_TEST(recent_history_is_whole_under_ids_with_and_without_the_group)
{
	struct target self = { .pipeline.publisher = { .demand.any = true,
						       .timeline.settled_ns =
							       rig.zero_ns + 20 * NS_PER_MS } };
	struct process_info *process = &self.status.process;
	ck_assert_int_eq(process_open(&self.process, getpid(), NULL), 0);
	ck_assert_int_eq(process_read_owner(self.process, process), 0);
	struct description description = { .interval_ns = NS_PER_MS, .process = *process };
	memcpy(description.boot_id, rig.recorder->boot_id, sizeof(description.boot_id));
	for (unsigned start = 0; start < 20; start += 10) {
		tape_init(&tape, &rig.recorder->store, 7, &description,
			  rig.zero_ns + start * NS_PER_MS);
		rig_add(&tape, start, 1, ACTIVITY_RUNNING, start ? "b" : "a");
		rig_add(&tape, start + 10, 1, ACTIVITY_ENDED, "");
		finish();
	}
	struct segment_key with = { tape.key.history_id, rig.zero_ns };
	struct segment_key without = { format_history_id(description.boot_id, process),
				       rig.zero_ns };
	int folder = rig.recorder->store.folder;
	ck_assert_int_eq(renameat(folder, format_segment_name(with).text, folder,
				  format_segment_name(without).text),
			 0);
	rig_restart();

	struct history_reader_options options = rig_reader_options(MODE_WALL);
	struct history_reader *reader;
	ck_assert_int_eq(history_reader_new_recent(&reader, rig.recorder, &self, 0, &options), 0);
	ck_assert_str_eq(rig_drain(reader, rig.zero_ns), "0 1 R a; 10 1 E; 10 1 R b; 20 1 E; ");
	process_free(self.process);
}

START_TEST(ever_new_stacks_start_new_segments_and_keep_their_depth)
{
	char frames[STACK_MAX_FRAMES + 1] = { 0 };
	memset(frames, 'r', STACK_MAX_FRAMES);
	rig_start_tape(&tape, 7, "Shop", 0);
	for (unsigned i = 0; i < 52; i++) {
		frames[0] = (char)('A' + i);
		rig_add(&tape, 10 + i * 10, 1, ACTIVITY_RUNNING, frames);
		ck_assert_uint_lt(tape.encoder.tree.n_nodes, 50000);
	}
	rig_flush(&tape, 600, NEVER_FULL);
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

static void copy_from_hex(const char *path)
{
	_cleanup_(fclosep) FILE *in = fopen(path, "re");
	_cleanup_free_ char *name = strdup(path + strlen(SAMPLE_FOLDER));
	*strrchr(name, '.') = 0;
	_cleanup_close_ int out =
		openat(rig.recorder->store.folder, name, O_WRONLY | O_CREAT, 0600);
	for (uint8_t byte; fscanf(in, "%2" SCNx8, &byte) == 1;)
		ck_assert_int_eq(write(out, &byte, 1), 1);
}

/* These files stand for users' history. They must never change, and must always open. */
START_TEST(format_1_opens)
{
	glob_t files;
	ck_assert_int_eq(glob(SAMPLE_FOLDER "*.hex", 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc; i++)
		copy_from_hex(files.gl_pathv[i]);
	globfree(&files);
	rig.settings.enabled = false;
	rig_restart();

	struct history_info info;
	ck_assert(recorder_next_history(rig.recorder, &(size_t){ 0 }, &info));
	ck_assert(info.process.pid == 4321 && info.process.inner_pid == 1 &&
		  info.process.start_ticks == 500 && info.process.uid == 1654 &&
		  info.process.gid == 100 && info.process.owner_may_trace && !info.this_boot);
	ck_assert_str_eq(info.process.command_line, "dotnet Shop.dll");
	ck_assert_str_eq(info.process.unit, "shop.service");
	ck_assert_str_eq(info.process.pod_namespace, "retail");
	ck_assert_str_eq(info.runtime.version, "10.0.12");
	ck_assert_uint_eq(info.id, format_history_id(info.boot_id, &info.process));
	struct catalog *catalog = &rig.recorder->store.catalog;
	ck_assert_uint_eq(catalog_history_id(catalog, info.boot_id, &info.process), info.id);
	info.process.gid++;
	ck_assert_uint_ne(catalog_history_id(catalog, info.boot_id, &info.process), info.id);
	ck_assert_uint_eq(info.first_unix_ns, 1767225600 * NS_PER_SECOND);

	struct history_reader_options options = rig_reader_options(MODE_WALL);
	struct history_reader *reader;
	ck_assert_int_eq(
		history_reader_new(&reader, rig.recorder, info.id, 0, UINT64_MAX, &options), 0);
	ck_assert_str_eq(rig_drain(reader, info.first_unix_ns),
			 "10 1 B Mainreadschedule; 10 2 R MainTotal; 20 2 Q MainTotal; "
			 "30 2 R [truncated]Total; 40 2 L; 60 2 O; 70 2 E; 9000 1 E; ");
	ck_assert(rig.summary.n_lost == 2 && rig_status().n_damaged == 0);

	/* One that was begun anew before the folder had been read is not left again. */
	info.process.gid--;
	uint64_t anew = catalog_history_id(&(struct catalog){ 0 }, info.boot_id, &info.process);
	ck_assert_int_eq(catalog_add(catalog, anew, &(struct segment){ 0 }, &(struct buffer){ 0 }),
			 0);
	ck_assert(anew != info.id &&
		  catalog_history_id(catalog, info.boot_id, &info.process) == anew);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_set_up, rig_tear_down);
	tcase_add_loop_test(tests, a_range_opens_with_every_thread_and_closes_it, 0, 2);
	tcase_add_loop_test(tests, any_range_of_any_recording_plays_back, 0, 10);
	tcase_add_test(tests, a_range_reads_only_its_own_segments);
	tcase_add_test(tests, a_crash_keeps_idle_time_and_marks_what_follows);
	tcase_add_test(tests, time_between_a_clean_stop_and_the_next_start_is_marked);
	tcase_add_test(tests, a_corrupt_piece_costs_only_its_time_and_its_names);
	tcase_add_loop_test(tests, a_torn_piece_is_skipped_once, 0, 3);
	tcase_add_loop_test(tests, a_segment_that_cannot_be_read_is_a_gap, 0, 5);
	tcase_add_test(tests, segments_that_overlap_play_in_order);
	tcase_add_test(tests, a_file_removed_by_hand_is_started_again);
	tcase_add_test(tests, a_new_owner_gets_a_new_history_and_the_old_one_sees_none_of_it);
	tcase_add_test(tests, a_change_of_group_is_a_change_of_owner);
	tcase_add_test(tests, another_group_gets_another_history_also_after_a_restart);
	tcase_add_test(tests, recent_history_is_whole_under_ids_with_and_without_the_group);
	tcase_add_test(tests, ever_new_stacks_start_new_segments_and_keep_their_depth);
	tcase_add_test(tests, threads_past_the_limit_are_counted_as_lost);
	tcase_add_test(tests, a_reader_may_be_freed_while_it_loads);
	tcase_add_test(tests, format_1_opens);
}
