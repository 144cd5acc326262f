/* History is exported to a plain buffer, with no connection. */
#include "daemon/export/history.h"
#include "proto/trace_reader.h"
#include "tests/unit/support/history_rig.h"
#include "tests/unit/support/unit.h"

#define TID 5

struct contents {
	unsigned n_items[N_TRACE_ITEM_KINDS];
	unsigned n_samples_of_tid;
};

static struct history_source record(pid_t pid, uid_t uid)
{
	struct history_writer writer;
	rig_start_writer(&writer, pid, "Shop", 0);
	rig_add(&writer, 10, TID, ACTIVITY_RUNNING, "ab");
	rig_add(&writer, 20, TID, ACTIVITY_ENDED, "");
	rig_flush(&writer, 30, UINT64_MAX);
	history_writer_deinit(&writer);
	rig_save();
	struct history_info info;
	ck_assert(recorder_find_history(rig.recorder, writer.key.history_id, &info));
	return (struct history_source){ info.id, uid, info.first_unix_ns,
					.last_unix_ns = info.last_unix_ns };
}

static struct contents read_back(const struct buffer *sink)
{
	struct contents contents = { 0 };
	struct nettrace_reader *nettrace;
	struct trace_reader *trace;
	ck_assert(nettrace_reader_new(&nettrace) == 0 && trace_reader_new(&trace) == 0);
	ck_assert_int_ge(nettrace_reader_feed(nettrace, sink->bytes, sink->size), 0);
	for (struct nettrace_item item; nettrace_reader_next(nettrace, &item) > 0;) {
		struct trace_item meaning;
		ck_assert_int_ge(trace_reader_add(trace, &item, &meaning), 0);
		contents.n_items[meaning.kind]++;
		contents.n_samples_of_tid += meaning.kind == TRACE_SAMPLE && item.event.tid == TID;
	}
	ck_assert(nettrace_reader_ended(nettrace));
	trace_reader_free(trace);
	nettrace_reader_free(nettrace);
	return contents;
}

static struct contents export_two(uid_t second_uid, const char *problem)
{
	const struct history_source sources[] = { record(7, 1000), record(8, second_uid) };
	const struct history_export_options options = {
		.recorder = rig.recorder,
		.sources = sources,
		.n_sources = ARRAY_SIZE(sources),
		.has_roots = true,
		.until_unix_ns = UINT64_MAX,
		.reader = rig_reader_options(MODE_WALL),
	};
	_cleanup_(buffer_deinit) struct buffer sink = { 0 };
	_cleanup_(history_export_freep) struct history_export *export = NULL;
	ck_assert_int_eq(history_export_new(&export, &sink, &options), 0);
	for (int r; !problem && (r = history_export_write(export)) != 0; rig_wait())
		ck_assert(r > 0 || r == -EAGAIN);
	history_export_finish(export, problem);
	return read_back(&sink);
}

START_TEST(processes_keep_their_threads_apart_and_different_users_are_noted)
{
	struct contents contents = export_two(1000 + _i, NULL);
	ck_assert_uint_eq(contents.n_items[TRACE_SAMPLE], 4);
	ck_assert_uint_eq(contents.n_samples_of_tid, 2);
	ck_assert_uint_eq(contents.n_items[TRACE_NOTICE], _i);
	ck_assert_uint_eq(contents.n_items[TRACE_CUT_SHORT], 0);
}
END_TEST

START_TEST(an_export_that_ends_early_is_well_formed_and_says_so)
{
	ck_assert_uint_eq(export_two(1000, "a cause").n_items[TRACE_CUT_SHORT], 1);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_set_up, rig_tear_down);
	tcase_add_loop_test(tests, processes_keep_their_threads_apart_and_different_users_are_noted,
			    0, 2);
	tcase_add_test(tests, an_export_that_ends_early_is_well_formed_and_says_so);
}
