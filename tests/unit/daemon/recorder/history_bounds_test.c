/* The state folder's bounds, and who gives way. */
#include "daemon/recorder/eviction.h"
#include "tests/unit/support/history_rig.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#define SEGMENT_BYTES 8000
#define CAP (256 << 10)

static uint64_t seed;

static void set_cap(uint64_t max_bytes)
{
	rig.settings.max_bytes = max_bytes;
	recorder_configure(rig.recorder, &rig.settings);
	rig_wait();
}

/* Some 3 KB that do not compress. */
static void make_noise(struct history_writer *writer, uint64_t time_ms)
{
	for (int i = 0; i < 40; i++) {
		char frames[100] = { 0 };
		for (size_t j = 0; j + 1 < sizeof(frames); j++)
			frames[j] = (char)('0' + unit_random(&seed) % 64);
		rig_add(writer, time_ms, 1, ACTIVITY_RUNNING, frames);
	}
	rig_flush(writer, time_ms + 1, SEGMENT_BYTES);
	ck_assert_uint_le(rig_disk_usage(), rig.settings.max_bytes);
}

static uint64_t record_quiet_process(const char *name)
{
	struct history_writer writer;
	rig_start_writer(&writer, 1, name, 0);
	rig_add(&writer, 1, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&writer, 5, SEGMENT_BYTES);
	history_writer_deinit(&writer);
	rig_save();
	return writer.key.history_id;
}

START_TEST(a_noisy_process_pushes_out_its_own_oldest_history)
{
	set_cap(CAP);
	uint64_t quiet = record_quiet_process(_i ? "Noisy" : "Quiet");
	struct history_writer writer;
	rig_start_writer(&writer, 2, "Noisy", 10);
	rig_add(&writer, 11, 9, ACTIVITY_BLOCKED, "old");
	for (uint64_t time = 20; time <= 1500; time += 10)
		make_noise(&writer, time);
	rig_flush(&writer, 1600, SEGMENT_BYTES);
	history_writer_deinit(&writer);
	rig_save();

	ck_assert_uint_gt(rig_disk_usage(), CAP * 3 / 4);
	ck_assert_str_eq(rig_play(quiet, 0, 10, MODE_WALL), "1 1 B w; 5 1 E; ");
	ck_assert_str_eq(rig_play(writer.key.history_id, 0, 500, MODE_WALL), "");
	const char *played = rig_play(writer.key.history_id, 0, 2000, MODE_WALL);
	ck_assert(strstr(played, " 9 B old; ") && strstr(played, "1600 9 E; "));
	ck_assert_uint_eq(rig.summary.unrecorded_ns, 0);
}

START_TEST(a_crash_loop_counts_as_one)
{
	set_cap(CAP);
	struct history_writer steady, writer;
	rig_start_writer(&steady, 1, "Steady", 0);
	for (uint64_t time = 1; time < 20; time += 2)
		make_noise(&steady, time);
	history_writer_deinit(&steady);
	for (pid_t pid = 100; pid < 200; pid++) {
		rig_start_writer(&writer, pid, "Crashing", pid * 10);
		make_noise(&writer, pid * 10 + 1);
		history_writer_deinit(&writer);
	}
	rig_save();
	ck_assert_uint_lt(rig_status().n_histories, 70);
	ck_assert_mem_eq(rig_play(steady.key.history_id, 0, 2, MODE_WALL), "1 1 R ", 6);
	ck_assert_str_ne(rig_play(writer.key.history_id, 0, 9999, MODE_WALL), "");
}

static void record_run(struct history_writer *writer, pid_t pid, const char *name, int signal)
{
	uint64_t start_ms = pid * 100;
	rig_start_writer(writer, pid, name, start_ms);
	for (uint64_t time = 1; time < 60; time += 2)
		make_noise(writer, start_ms + time);
	struct event exit = { .kind = EVENT_EXIT };
	exit.from_ns = exit.until_ns = rig.zero_ns + (start_ms + 60) * NS_PER_MS;
	values_set(&exit.values, EXIT_WAIT_STATUS, signal);
	history_writer_add_event(writer, &exit);
	history_writer_deinit(writer);
	rig_save();
}

START_TEST(the_minutes_before_an_abnormal_end_go_last_and_within_the_cap)
{
	set_cap(CAP);
	struct history_writer first, writer;
	record_run(&first, 1, "First", _i ? SIGKILL : SIGTERM);
	rig_restart();
	for (pid_t pid = 2; pid < 10; pid++)
		record_run(&writer, pid, (char[]){ (char)('A' + pid), 0 }, 0);
	ck_assert_int_eq(
		catalog_find_history(&rig.store->catalog, first.key.history_id) &&
			!strncmp(rig_play(first.key.history_id, 0, 102, MODE_WALL), "101 1 R", 7),
		_i);

	for (pid_t pid = 10; pid < 20; pid++)
		record_run(&writer, pid, "Crashing", SIGABRT);
	record_run(&writer, 20, "Healthy", 0);
	ck_assert_str_ne(rig_play(writer.key.history_id, 0, 9999, MODE_WALL), "");
}

START_TEST(a_lower_cap_applies_at_once_unless_recording_is_off)
{
	struct history_writer writer;
	rig_start_writer(&writer, 2, "Shop", 0);
	for (uint64_t time = 1; time < 300; time++)
		rig_flush(&writer, time, 0);
	history_writer_deinit(&writer);
	rig_save();
	uint64_t usage = rig_disk_usage();
	rig.settings.enabled = false;
	set_cap(RECORDER_LEAST_MAX_BYTES);
	rig_restart();
	ck_assert_uint_eq(rig_disk_usage(), usage);
	rig.settings.enabled = true;
	set_cap(RECORDER_LEAST_MAX_BYTES);
	ck_assert_uint_le(rig_disk_usage(), RECORDER_LEAST_MAX_BYTES);
	ck_assert_uint_eq(rig_status().n_histories, 1);
}

START_TEST(old_history_goes_though_nothing_is_recorded_and_other_files_stay)
{
	close(openat(rig.store->folder, "notes.segment", O_WRONLY | O_CREAT, 0600));
	rig.settings.max_age_ns = clock_now() - rig.zero_ns + 300 * NS_PER_MS;
	record_quiet_process("Quiet");
	ck_assert_uint_eq(rig_status().n_histories, 1);
	rig_restart();
	while (rig_status().n_histories > 0) {
		ck_assert_int_gt(sd_event_run(rig.event, UINT64_MAX), 0);
		rig_wait();
	}
	ck_assert_uint_eq(rig_status().oldest_unix_ns, 0);
	ck_assert_uint_le(rig_disk_usage(), 4096);
	ck_assert_int_eq(faccessat(rig.store->folder, "notes.segment", F_OK, 0), 0);
	ck_assert(!rig_status().has_timer);
}

START_TEST(past_the_most_histories_the_first_to_end_goes)
{
	_cleanup_(catalog_deinit) struct catalog catalog = { 0 };
	struct segment_key victim;
	for (uint64_t id = 1; id <= RECORDER_MAX_HISTORIES + 1; id++) {
		if (id == RECORDER_MAX_HISTORIES + 1)
			ck_assert(!eviction_choose(&catalog, UINT64_MAX, 0, &victim));
		catalog_add(&catalog, id, &(struct segment){ .end_ns = id }, &(struct buffer){ 0 });
	}
	catalog_find_history(&catalog, 1)->target_id = 5;
	ck_assert(eviction_choose(&catalog, UINT64_MAX, 0, &victim));
	ck_assert_uint_eq(victim.history_id, 2);

	/* Another service's only history outlasts the crash loop that fills the rest. */
	catalog_find_history(&catalog, 2)->service = 7;
	ck_assert(eviction_choose(&catalog, UINT64_MAX, 0, &victim));
	ck_assert_uint_eq(victim.history_id, 3);
}

START_TEST(a_file_is_charged_for_its_list_of_extents)
{
	_cleanup_(catalog_deinit) struct catalog catalog = { 0 };
	catalog_add(&catalog, 1, &(struct segment){ .size = 50000 }, &(struct buffer){ 0 });
	/* What ext4 gives a file that reached this size in 20 synced appends. */
	ck_assert_uint_ge(catalog.disk_bytes, 57344);
	catalog_remove(&catalog, (struct segment_key){ 1, 0 });
	ck_assert_uint_eq(catalog.disk_bytes, 0);
}

START_TEST(a_disk_that_falls_behind_costs_samples_and_not_memory)
{
	static const uint8_t filler[STORE_QUEUE_MAX / 64];
	struct store *store = rig.store;
	struct history_writer writer;
	rig_start_writer(&writer, 2, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&writer, 20, SEGMENT_BYTES);
	for (uint32_t size = sizeof(filler); size > 0;)
		if (store_add_chunk(store, (struct segment_key){ 0 },
				    &(struct chunk){ .size = size }, filler, 0) < 0)
			size /= 2;
	rig_add(&writer, 30, 1, ACTIVITY_BLOCKED, "v");
	rig_flush(&writer, 40, SEGMENT_BYTES);
	ck_assert_uint_eq(rig_status().n_dropped, 1);
	rig_flush(&writer, 50, SEGMENT_BYTES);
	rig_flush(&writer, 60, SEGMENT_BYTES);
	history_writer_deinit(&writer);
	ck_assert_str_eq(rig_play(writer.key.history_id, 0, 99, MODE_WALL),
			 "10 1 B w; 20 1 L; 50 1 B v; 60 1 E; ");
}

static void ignore_signal(int number)
{
}

START_TEST(a_write_that_fails_halfway_pauses_and_leaves_the_file_whole)
{
	struct history_writer writer;
	struct rlimit usual;
	rig_start_writer(&writer, 2, "Shop", 0);
	rig_add(&writer, 10, 1, ACTIVITY_BLOCKED, "w");
	rig_flush(&writer, 20, SEGMENT_BYTES);
	rig_add(&writer, 30, 1, ACTIVITY_BLOCKED, "v");
	signal(SIGXFSZ, ignore_signal);
	getrlimit(RLIMIT_FSIZE, &usual);
	rlim_t limit = catalog_find(&rig.store->catalog, writer.key)->size + 10;
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit, usual.rlim_max });
	rig_flush(&writer, 40, SEGMENT_BYTES);
	setrlimit(RLIMIT_FSIZE, &usual);
	ck_assert(rig_status().state == RECORDER_PAUSED && rig_status().error == EFBIG);

	rig_flush(&writer, 50, SEGMENT_BYTES);
	rig_flush(&writer, 60, SEGMENT_BYTES);
	ck_assert_int_eq(rig_status().state, RECORDER_RECORDING);
	history_writer_deinit(&writer);
	rig_save();
	rig_restart();
	ck_assert_str_eq(rig_play(writer.key.history_id, 0, 99, MODE_WALL),
			 "10 1 B w; 20 1 L; 50 1 B v; 60 1 E; ");
	ck_assert_uint_eq(rig_status().n_damaged, 0);
}

START_TEST(a_folder_has_one_recorder_and_is_made_with_its_parents)
{
	struct recorder *second = NULL;
	ck_assert_int_eq(recorder_new(&second, rig.event, rig.workers, rig.path), -EBUSY);
	char path[64];
	snprintf(path, sizeof(path), "%s/a//b/", rig.path);
	ck_assert_int_eq(recorder_new(&second, rig.event, rig.workers, path), 0);
	rig_wait();
	recorder_free(second);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_set_up, rig_tear_down);
	tcase_add_loop_test(tests, a_noisy_process_pushes_out_its_own_oldest_history, 0, 2);
	tcase_add_test(tests, a_crash_loop_counts_as_one);
	tcase_add_loop_test(tests, the_minutes_before_an_abnormal_end_go_last_and_within_the_cap, 0,
			    2);
	tcase_add_test(tests, a_lower_cap_applies_at_once_unless_recording_is_off);
	tcase_add_test(tests, old_history_goes_though_nothing_is_recorded_and_other_files_stay);
	tcase_add_test(tests, past_the_most_histories_the_first_to_end_goes);
	tcase_add_test(tests, a_file_is_charged_for_its_list_of_extents);
	tcase_add_test(tests, a_disk_that_falls_behind_costs_samples_and_not_memory);
	tcase_add_test(tests, a_write_that_fails_halfway_pauses_and_leaves_the_file_whole);
	tcase_add_test(tests, a_folder_has_one_recorder_and_is_made_with_its_parents);
}
