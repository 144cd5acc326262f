#include "base/clock.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "base/workers.h"
#include "tests/unit/support/unit.h"

#include <poll.h>

START_TEST(map_agrees_with_an_array)
{
	uint64_t seed = 1, expected[512] = { 0 };
	_cleanup_(map_deinit) struct map map = { 0 };
	for (uint64_t step = 1; step < 50000; step++) {
		uint64_t key = unit_random(&seed) % ARRAY_SIZE(expected);
		if (map_get(&map, key << 32) != expected[key])
			ck_abort_msg("wrong value at step %lu", step);
		expected[key] = unit_random(&seed) % 2 ? step : 0;
		if (expected[key])
			map_put(&map, key << 32, step);
		else
			map_remove(&map, key << 32);
	}
	size_t n_seen = 0;
	MAP_FOREACH(entry, &map) {
		ck_assert_uint_eq(entry->value, expected[entry->key >> 32]);
		n_seen++;
	}
	ck_assert_uint_eq(n_seen, map.count);
}
END_TEST

START_TEST(cursor_reads_what_a_buffer_wrote_and_no_more)
{
	_cleanup_(buffer_deinit) struct buffer buffer = { 0 };
	buffer_varint(&buffer, 300);
	buffer_varint(&buffer, UINT64_MAX);
	buffer_u16(&buffer, 7);
	ck_assert_mem_eq(buffer.bytes, "\xac\x02", 2);

	struct cursor cursor = cursor_over(buffer.bytes, buffer.size);
	ck_assert_uint_eq(cursor_varint(&cursor), 300);
	ck_assert_uint_eq(cursor_varint(&cursor), UINT64_MAX);
	ck_assert(!cursor.failed);
	ck_assert_uint_eq(cursor_u32(&cursor), 0);
	ck_assert(cursor.failed);
	ck_assert_ptr_null(cursor_take(&cursor, 1));
}
END_TEST

START_TEST(text_survives_utf16)
{
	const char text[] = "Größe 価格 😀";
	_cleanup_(buffer_deinit) struct buffer wide = { 0 }, narrow = { 0 };
	text_to_utf16(&wide, text, strlen(text));
	ck_assert_uint_eq(wide.size, sizeof(u"Größe 価格 😀") - 2);
	ck_assert_mem_eq(wide.bytes, u"Größe 価格 😀", wide.size);
	text_from_utf16(&narrow, wide.bytes, wide.size / 2);
	ck_assert_str_eq(buffer_string(&narrow), text);
}
END_TEST

START_TEST(half_a_surrogate_pair_costs_one_character)
{
	const uint16_t units[] = { 0xd83d, 'a', 0xde00, 'b', 0xd83d, 0xd83d, 0xde00, 0xd83d };
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	text_from_utf16(&text, units, ARRAY_SIZE(units));
	ck_assert_str_eq(buffer_string(&text), "\ufffda\ufffdb\ufffd😀\ufffd");
}
END_TEST

START_TEST(every_character_survives_and_no_invalid_sequence_does)
{
	_cleanup_(buffer_deinit) struct buffer wide = { 0 }, narrow = { 0 }, again = { 0 };
	for (uint32_t code = 1; code <= 0x10ffff; code += code == 0xd7ff ? 0x801 : 1) {
		if (code > 0xffff)
			buffer_u16(&wide, 0xd7c0 + (code >> 10));
		buffer_u16(&wide, code > 0xffff ? 0xdc00 | (code & 0x3ff) : code);
	}
	text_from_utf16(&narrow, wide.bytes, wide.size / 2);
	ck_assert_uint_eq(narrow.size, 127 + 2 * 1920 + 3 * 61440 + 4 * 1048576);
	text_to_utf16(&again, (const char *)narrow.bytes, narrow.size);
	ck_assert(again.size == wide.size && !memcmp(again.bytes, wide.bytes, wide.size));

	/* Overlong, a surrogate, past the last code point, five bytes long, and cut off. */
	static const char *const invalid[] = {
		"\xc0\xaf",	    "\xe0\x80\xaf",	    "\xed\xa0\x80",
		"\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80", "\xe2\x82"
	};
	for (size_t i = 0; i < ARRAY_SIZE(invalid); i++) {
		buffer_clear(&narrow);
		text_append_valid(&narrow, invalid[i]);
		ck_assert_uint_eq(narrow.size, strlen(invalid[i]) * strlen("\ufffd"));
	}
}
END_TEST

START_TEST(printable_text_cannot_steer_a_terminal)
{
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	text_append_printable(&out, "a\x1b[2J\n\xc2\x9b\xffé");
	ck_assert_str_eq(buffer_string(&out), "a\\u001b[2J\\u000a\\u009b\xef\xbf\xbdé");
}
END_TEST

START_TEST(durations_and_sizes_as_people_type_them)
{
	const struct {
		const char *text;
		int result;
		uint64_t ns;
	} cases[] = {
		{ "10", 0, 10 * NS_PER_MS },
		{ " 0.1 MS ", 0, 100 * NS_PER_US },
		{ "1h30m", 0, 5400 * NS_PER_SECOND },
		{ "5 minutes", 0, 300 * NS_PER_SECOND },
		{ "500\u00b5s", 0, 500 * NS_PER_US },
		{ "500 \u03bcs", 0, 500 * NS_PER_US },
		{ "1 week", 0, 604800 * NS_PER_SECOND },
		{ "5M", 0, 300 * NS_PER_SECOND },
		{ "", -EINVAL, 0 },
		{ "-1", -EINVAL, 0 },
		{ "1,5", -EINVAL, 0 },
		{ "1e3", -EINVAL, 0 },
		{ "1h30", -EINVAL, 0 },
		{ "1.2.3s", -EINVAL, 0 },
		{ "999999999d", -ERANGE, 0 },
		{ "0.0000000001", -ERANGE, 0 },
	};
	uint64_t value;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int r = units_parse_duration(cases[i].text, NS_PER_MS, &value);
		ck_assert_msg(r == cases[i].result && (r < 0 || value == cases[i].ns), "'%s'",
			      cases[i].text);
	}
	ck_assert_int_eq(units_parse_duration("5", 0, &value), -EINVAL);
	ck_assert_int_eq(units_parse_age("1M", &value), -ENOTUNIQ);
	ck_assert_int_eq(units_parse_age("1y 6M", &value), -ENOTUNIQ);
	ck_assert_int_eq(units_parse_age("2 Months", &value), -ENOTUNIQ);
	ck_assert(units_parse_age("1H30M", &value) == 0 && value == 5400 * NS_PER_SECOND);
	ck_assert(units_parse_age("1m", &value) == 0 && value == 60 * NS_PER_SECOND);
	ck_assert_int_eq(units_parse_size("1.5 GiB", 1, &value), 0);
	ck_assert_uint_eq(value, 3 << 29);
	struct units_text size = units_size(value), duration = units_duration(NS_PER_MS / 2);
	ck_assert_str_eq(size.text, "1.5 GB");
	ck_assert_str_eq(duration.text, "0.5 ms");
}
END_TEST

struct reading_job {
	struct job job;
	int fd;
	bool done;
};

static void read_a_byte(struct job *job)
{
	if (read(CONTAINER_OF(job, struct reading_job, job)->fd, &(char){ 0 }, 1) < 0)
		abort();
}

static void mark_done(struct job *job)
{
	CONTAINER_OF(job, struct reading_job, job)->done = true;
}

static struct reading_job reading_from(int fd)
{
	return (struct reading_job){ .job = { .run = read_a_byte, .done = mark_done }, .fd = fd };
}

static void dispatch_until(struct workers *workers, const bool *done)
{
	while (!*done && poll(&(struct pollfd){ workers_fd(workers), POLLIN, 0 }, 1, -1) > 0)
		workers_dispatch(workers);
}

START_TEST(a_job_that_hangs_delays_no_other)
{
	int silent[2], closed[2];
	struct workers *workers;
	ck_assert(pipe(silent) == 0 && pipe(closed) == 0 && close(closed[1]) == 0);
	ck_assert_int_eq(workers_new(&workers, 4), 0);
	struct reading_job hanging = reading_from(silent[0]), quick = reading_from(closed[0]);
	workers_submit(workers, &hanging.job);
	workers_submit(workers, &quick.job);

	dispatch_until(workers, &quick.done);
	ck_assert(!hanging.done && !workers_idle(workers));
	close(silent[1]);
	dispatch_until(workers, &hanging.done);
	ck_assert(workers_idle(workers));
	workers_free(workers);
}
END_TEST

START_TEST(past_the_last_thread_a_job_waits_its_turn)
{
	int silent[2], closed[2];
	struct workers *workers;
	ck_assert(pipe(silent) == 0 && pipe(closed) == 0 && close(closed[1]) == 0);
	ck_assert_int_eq(workers_new(&workers, 1), 0);
	struct reading_job hanging = reading_from(silent[0]), quick = reading_from(closed[0]);
	workers_submit(workers, &hanging.job);
	workers_submit(workers, &quick.job);

	ck_assert_int_eq(poll(&(struct pollfd){ workers_fd(workers), POLLIN, 0 }, 1, 100), 0);
	close(silent[1]);
	dispatch_until(workers, &quick.done);
	ck_assert(hanging.done && workers_idle(workers));
	workers_free(workers);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, map_agrees_with_an_array);
	tcase_add_test(tests, cursor_reads_what_a_buffer_wrote_and_no_more);
	tcase_add_test(tests, text_survives_utf16);
	tcase_add_test(tests, half_a_surrogate_pair_costs_one_character);
	tcase_add_test(tests, every_character_survives_and_no_invalid_sequence_does);
	tcase_add_test(tests, printable_text_cannot_steer_a_terminal);
	tcase_add_test(tests, durations_and_sizes_as_people_type_them);
	tcase_add_test(tests, a_job_that_hangs_delays_no_other);
	tcase_add_test(tests, past_the_last_thread_a_job_waits_its_turn);
}
