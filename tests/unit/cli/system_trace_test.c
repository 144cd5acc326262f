/* Nettrace 6, from its bytes to a profile. test_ctl_nettrace6.py holds it to TraceEvent. */
#include "cli/format/render.h"
#include "cli/profile/loader.h"
#include "proto/nettrace_reader.h"
#include "tests/unit/support/system_trace_fixture.h"
#include "tests/unit/support/unit.h"

static struct buffer stream, text;
static struct loader *loader;
static struct problem problem;

static void tear_down(void)
{
	loader_freep(&loader);
	loader = NULL;
	buffer_deinit(&stream);
	buffer_deinit(&text);
}

static int feed(size_t size, size_t step)
{
	loader_freep(&loader);
	ck_assert_int_eq(
		loader_new(&loader, &(struct loader_options){ 1000, .with_timeline = true }), 0);
	int r = 0;
	for (size_t at = 0; at < size && r == 0; at += step)
		r = loader_feed(loader, stream.bytes + at, MIN(step, size - at), &problem);
	return r;
}

static const char *render(enum mode mode, bool managed_only, bool as_ranking)
{
	_cleanup_(profile_freep) struct profile *profile = NULL;
	struct ranking_options options = { .mode = mode, .max_rows = 1 };
	buffer_clear(&text);
	ck_assert_int_eq(loader_make_profile(loader,
					     &(struct view){ .frames = managed_only ? FRAMES_MANAGED
										    : FRAMES_ALL },
					     &profile, &problem),
			 0);
	ck_assert_int_eq(as_ranking ? format_ranking(&text, profile, &options)
				    : format_folded(&text, profile, mode),
			 0);
	return buffer_string(&text);
}

#define TOTAL "Shop!Program.Main();Shop!Shop.Cart.Total(int32)"

START_TEST(samples_weigh_what_they_say_and_are_named_as_of_their_time)
{
	system_trace_fixture(&stream, _i % 2, false);
	ck_assert_int_eq(feed(stream.size, _i < 2 ? 1 : stream.size), 0);
	const struct loader_summary *summary = loader_summary(loader);
	ck_assert(summary->ended && summary->n_samples == 4 && summary->n_lost_events == 3);
	ck_assert_str_eq(render(MODE_WALL, false, false),
			 TOTAL " 4000\n" TOTAL ";libc.so.6!read;kernel!schedule 2000\n" TOTAL
			       ";libc.so.6!read;kernel!schedule;[off-cpu] 5000\n"
			       "Shop!Program.Main();libz.so.1!? 2000\n");
	ck_assert_str_eq(render(MODE_CPU, true, false),
			 "Shop!Program.Main() 2000\n" TOTAL " 6000\n");
	ck_assert_ptr_nonnull(strstr(render(MODE_CPU, true, true),
				     "8 ms of CPU time in 23 ms: 50.0% Managed, 50.0% External"));
}

START_TEST(each_of_several_processes_has_its_own_root_and_its_own_addresses)
{
	system_trace_fixture(&stream, true, true);
	ck_assert_int_eq(feed(stream.size, stream.size), 0);
	const char *folded = render(MODE_CPU, false, false);
	ck_assert_ptr_nonnull(strstr(folded, "[Shop, pid 7];" TOTAL " 4000\n"));
	ck_assert_ptr_nonnull(strstr(folded, "[Other, pid 8];Other!?;Other!? 2000\n"));
}

START_TEST(a_stream_that_is_cut_anywhere_can_be_given_a_proper_end)
{
	_cleanup_(buffer_deinit) struct buffer whole = { 0 };
	system_trace_fixture(&whole, true, false);
	for (size_t size = 100; size < whole.size; size++) {
		buffer_clear(&stream);
		buffer_append(&stream, whole.bytes, size);
		ck_assert(feed(size, size) == 0 && !loader_summary(loader)->ended);
		stream.size = loader_summary(loader)->whole_bytes;
		struct cursor end = loader_summary(loader)->end_marker;
		buffer_append(&stream, end.at, end.left);
		ck_assert(feed(stream.size, stream.size) == 0 && loader_summary(loader)->ended);
	}
}

START_TEST(a_later_major_version_is_refused_and_so_is_version_6_unless_asked_for)
{
	_cleanup_(nettrace_reader_freep) struct nettrace_reader *reader = NULL;
	system_trace_fixture(&stream, true, false);
	ck_assert_int_eq(nettrace_reader_new(&reader), 0);
	ck_assert_int_eq(nettrace_reader_feed(reader, stream.bytes, stream.size), 0);
	ck_assert_int_eq(nettrace_reader_next(reader, &(struct nettrace_item){ 0 }),
			 -EPROTONOSUPPORT);
	stream.bytes[12] = 7;
	ck_assert_int_eq(feed(stream.size, 1), -EPROTONOSUPPORT);
	ck_assert_ptr_nonnull(strstr(problem.text, "neither version 4 nor version 6"));
}

START_TEST(too_many_threads_are_refused)
{
	system_trace_fixture(&stream, true, false);
	stream.size -= sizeof(uint32_t);
	_cleanup_(buffer_deinit) struct buffer rows = { 0 };
	for (uint64_t index = 1 << 21; index <= (1 << 21) + NETTRACE_READER_THREADS; index++) {
		buffer_u16(&rows, 4); /* the size of such an index */
		buffer_varint(&rows, index);
	}
	buffer_u32(&stream, 6 << 24 | rows.size);
	buffer_append(&stream, rows.bytes, rows.size);
	ck_assert_int_eq(feed(stream.size, stream.size), -EFBIG);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, tear_down);
	tcase_add_loop_test(tests, samples_weigh_what_they_say_and_are_named_as_of_their_time, 0,
			    4);
	tcase_add_test(tests, each_of_several_processes_has_its_own_root_and_its_own_addresses);
	tcase_add_test(tests, a_stream_that_is_cut_anywhere_can_be_given_a_proper_end);
	tcase_add_test(tests,
		       a_later_major_version_is_refused_and_so_is_version_6_unless_asked_for);
	tcase_add_test(tests, too_many_threads_are_refused);
}
