/* What people type at nettracectl, and the files that they point it to. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/commands/sink.h"
#include "cli/io/moment.h"
#include "cli/io/output.h"
#include "cli/io/terminal.h"
#include "cli/serve/access.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* 2026-03-29 12:00:00 in Berlin, where the clocks went from 02:00 to 03:00 that morning. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define NOON 1774778400
#define HOUR 3600

static struct problem problem;
static const char *ambiguity;

static uint64_t moment(const char *text, uint64_t after)
{
	setenv("TZ", BERLIN, true);
	tzset();
	uint64_t ns;
	ambiguity = NULL;
	return moment_parse(text, NOON * NS_PER_SECOND, after * NS_PER_SECOND, &ns, &ambiguity) < 0
		       ? 0
		       : ns;
}

START_TEST(times_are_read_as_people_write_them)
{
	static const struct {
		const char *text;
		int seconds_ago;
	} cases[] = {
		{ "now", 0 },
		{ "10m", 600 },
		{ " 10 Min ago ", 600 },
		{ "-1h30m", 5400 },
		{ "11:30", 1800 },
		{ "11:59:45", 15 },
		{ "3am", 9 * HOUR },
		{ "3:00 AM", 9 * HOUR },
		{ "01:00", 10 * HOUR },
		{ "13:00", 22 * HOUR },
		{ "11:30 pm", 23 * HOUR / 2 },
		{ "yesterday 11:00", 24 * HOUR },
		{ "today", 11 * HOUR },
		{ "2026-03-29", 11 * HOUR },
		{ "2026-03-29 11:00", HOUR },
		{ "2026-03-29T09:00:00Z", HOUR },
		{ "09:00 UTC", HOUR },
		{ "2026-03-29T04:00:00-05:00", HOUR },
		{ "2026-03-29 14:30 +0530", HOUR },
		{ "@1774778399", 1 },
		{ "1774778399", 1 },
		{ "1774778399000", 1 },
		{ "@1774778399000", 1 },
		{ "1774778399000000", 1 },
		{ "1774778399000000000", 1 },
		{ "now-1h", HOUR },
		{ "now - 90 minutes", 5400 },
		{ "1 week ago", 168 * HOUR },
		{ "Mar 29 11:00:00", HOUR },
		{ "Mar  9 12:00:00", (20 * 24 - 1) * HOUR },
		{ "Dec 29 12:00:00", (90 * 24 - 1) * HOUR },
		{ "Sun 2026-03-29 09:00:00 UTC", HOUR },
		{ "Sun 2026-03-29 11:00:00 CEST", HOUR },
		{ "Sun 2026-03-29 10:00:00 CET", HOUR },
		{ "Sun Mar 29 09:00:00 UTC 2026", HOUR },
		{ "Sun Mar 29 02:00:00 AM PDT 2026", HOUR },
		{ "Sun 29 Mar 2026 11:00:00 AM CEST", HOUR },
		{ "Sun Mar 29 11:00:00 2026 +0200", HOUR },
		{ "Sun, 29 Mar 2026 09:00:00 GMT", HOUR },
		{ "[Sun Mar 29 11:00:00 2026]", HOUR },
		{ "[29/Mar/2026:09:00:00 +0000]", HOUR },
		{ "2026/03/29 11:00:00", HOUR },
		{ "2026-03-29 11:00:00,000", HOUR },
		{ "2026-03-29 14:30:00.000000000 +0530 IST", HOUR },
		{ "\"2026-03-29T09:00:00.0000000Z\"", HOUR },
		{ "Mar 29, 2026 @ 11:00:00.000", HOUR },
		{ "Sun Mar 29 2026 11:00:00 GMT+0200 (Central European Summer Time)", HOUR },
		{ "Sunday, March 29, 2026 at 11:00\u202fAM", HOUR },
		{ "3/29/2026 11:00:00.000 AM", HOUR },
		{ "3/29/2026 12:00:00 AM", 11 * HOUR },
		{ "29/03/2026 11:00", HOUR },
		{ "29.03.2026 11:00:00", HOUR },
		{ "20260329T090000Z", HOUR },
		{ "20260329-110000", HOUR },
		{ "10:00 UTC+1", HOUR },
		{ "Fri 12:00", 47 * HOUR },
		{ "2026-03-29 06:00:00 -0300 -03", HOUR },
		{ "March 29th 2026, 11:00:00.000", HOUR },
		{ "2026-03-29_11-00-00", HOUR },
		{ "2026-03-29T09:00:00+00:00:", HOUR },
		{ "[1774778399.000]", 1 },
		{ "11:30 p.m.", 23 * HOUR / 2 },
		{ "now/d", 11 * HOUR },
		{ "now-1d/d", 35 * HOUR },
		{ "now-90m/h", 2 * HOUR },
		{ "now-90s/m", 120 },
		{ "04:00-03:00", 3 * HOUR },
		{ "04:00 UTC-05:00", HOUR },
		{ "Mar 29 13:00:00", -HOUR },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(moment(cases[i].text, 0) ==
				      (NOON - cases[i].seconds_ago) * NS_PER_SECOND,
			      "%s", cases[i].text);
	ck_assert_uint_eq(moment("11:59:59.25", 0), NOON * NS_PER_SECOND - 750 * NS_PER_MS);
	/* From 23:00 last night until 00:30 means until 00:30 today. */
	ck_assert_uint_eq(moment("00:30", NOON - 12 * HOUR),
			  (NOON - 21 * HOUR / 2) * NS_PER_SECOND);
	ck_assert_uint_eq(moment("now-1d/d", NOON - 35 * HOUR), (NOON - 11 * HOUR) * NS_PER_SECOND);
	ck_assert_str_eq(moment_format(NOON * NS_PER_SECOND).text, "2026-03-29 12:00:00");
}

START_TEST(what_is_no_time_is_refused)
{
	static const char *const cases[] = {
		"",
		"10",
		"soon",
		"25:00",
		"11:30 tomorrow",
		"2026-02-30",
		"13/14/2026",
		"Mon 2026-03-29 11:00",
		"Mar 2026",
		"03/14/26",
		"now+1h",
		"now 1h",
		"now/M",
		"11:00 +0100 +02",
		"177477839900",
		"11:00 12:00",
		"9999-01-01",
		"1969-01-01",
		"@",
		"ago",
		"00000000000000000000000000000000000000000000000000000000000000000001m"
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(moment(cases[i], 0) == 0 && !ambiguity, "%s", cases[i]);
}

START_TEST(what_could_be_two_times_is_refused_with_the_reason)
{
	static const char *const cases[][2] = {
		{ "01/02/2026 11:00", "the day or the month" },
		{ "now-1M", "months" },
		{ "1M", "months" },
		{ "09:00-09:30", "a range" },
		{ "9:00 -9:30", "a range" },
		{ "2026-03-29 11:00 IST", "write the offset" },
		{ "2025-10-26 02:30", "came twice" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(moment(cases[i][0], 0) == 0 && strstr(ambiguity ?: "", cases[i][1]),
			      "%s", cases[i][0]);
	ck_assert_uint_eq(moment("2025-10-26 02:30 CET", 0) - moment("2025-10-26 02:30 CEST", 0),
			  HOUR * NS_PER_SECOND);
}

START_TEST(a_name_is_found_however_its_program_is_spelt)
{
	static const char *const cases[][2] = {
		{ "Shop", "Shop" },	{ "shop", "Shop" },
		{ "Shop.dll", "Shop" }, { "./bin/SHOP.EXE", "Shop" },
		{ "api", "api" },	{ "Api.dll", "Api" },
		{ "Sho", "Sho" },
	};
	json_auto_t *targets = json_pack("[{ss}{ss}{ss}{ss}]", "name", "Shop", "name", "Api",
					 "name", "api", "name", "Shop");
	const char *name;
	log_set_level(LOG_ERR);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_int_eq(targets_resolve_name(targets, cases[i][0], &name, &problem), 0);
		ck_assert_str_eq(name, cases[i][1]);
	}
	ck_assert_int_eq(targets_resolve_name(targets, "API", &name, &problem), -EINVAL);
	ck_assert_ptr_nonnull(strstr(problem.text, "could mean Api or api"));
}

static int parse_range(int since_minutes, int until_minutes)
{
	setenv("TZ", "UTC", true);
	tzset();
	uint64_t now = clock_read(CLOCK_REALTIME), since, until;
	struct moment_text from = moment_format(now + since_minutes * NS_PER_SECOND * 60);
	struct moment_text to = moment_format(now + until_minutes * NS_PER_SECOND * 60);
	return moment_parse_range(strchr(from.text, ' '), strchr(to.text, ' '), "--", &since,
				  &until, &problem);
}

START_TEST(swapped_times_of_day_are_refused)
{
	ck_assert_int_eq(parse_range(-30, -10), 0);
	ck_assert_int_eq(parse_range(-30, 10), 0);
	ck_assert_int_eq(parse_range(-10, -30), -EINVAL);
	ck_assert_ptr_nonnull(strstr(problem.text, "must come after"));
	uint64_t since, until;
	ck_assert_int_eq(moment_parse_range("now/d", "now/d", "--", &since, &until, &problem), 0);
}

static int parse(struct arguments *arguments, const char *line)
{
	static char copy[256], *words[64];
	int n = 0;
	snprintf(copy, sizeof(copy), "record %s", line);
	for (char *word = strtok(copy, " "); (words[n] = word); word = strtok(NULL, " "))
		n++;
	*arguments = (struct arguments){ 0 };
	return arguments_parse(arguments, &command_record, n, words, &problem);
}

START_TEST(options_take_their_usual_spellings)
{
	static const char *const lengths[] = { "-p1 -d90", "-p 1 --duration=1.5m",
					       "--pid 1 -d 00:01:30", "-p 1 -d 00:00:01:30" };
	struct arguments arguments;
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		ck_assert_int_eq(parse(&arguments, lengths[i]), 0);
		ck_assert_uint_eq(arguments.duration_ns, 90 * NS_PER_SECOND);
	}
	ck_assert_int_eq(parse(&arguments, "-d 01:02:00:00 --mode CPU --interval 500us app -p 1"),
			 0);
	ck_assert_uint_eq(arguments.duration_ns, 26 * HOUR * NS_PER_SECOND);
	ck_assert_uint_eq(arguments.interval_ns, 500 * NS_PER_US);
	ck_assert_uint_eq(arguments.target.pid, 0);
	ck_assert_str_eq(arguments.operands[1], "-p");
}

START_TEST(wrong_options_are_refused)
{
	static const char *const cases[] = {
		"-p 0",
		"-p -1",
		"-p 1x",
		"-p 1 -p 2",
		"-n a -n b",
		"-p 4294967297",
		"-p 1 -d 0",
		"-p 1 -d 1:30",
		"-p 1 -d 1::",
		"-p 1 --interval 2001",
		"-p 1 --buffersize 0",
		"-p 1 --json",
		"-p 1 --help=x",
		"--name=",
		"-p 1 app",
		"-p1 -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa -oa"
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(parse(&(struct arguments){ 0 }, cases[i]) == -EINVAL, "%s", cases[i]);
}

START_TEST(an_output_follows_a_link_and_keeps_the_files_mode)
{
	char folder[] = "/tmp/output-test-XXXXXX";
	ck_assert_int_eq(chdir(mkdtemp(folder)), 0);
	close(creat("real", 0600));
	ck_assert_int_eq(symlink("real", "link.folded"), 0);
	struct output output;
	struct stat file;
	ck_assert_int_eq(output_open(&output, "link.folded", ".folded", &problem), 0);
	ck_assert_int_eq(output_write(&output, "a 1\n", 4, &problem), 0);
	ck_assert(stat("real", &file) == 0 && file.st_size == 0);
	ck_assert_int_eq(output_commit(&output, &problem), 0);
	output_deinit(&output);
	ck_assert(stat("real", &file) == 0 && file.st_size == 4 &&
		  file.st_mode == (S_IFREG | 0600));
	ck_assert(unlink("real") == 0 && unlink("link.folded") == 0 && rmdir(folder) == 0);
}

START_TEST(runs_that_chose_the_same_name_both_keep_their_file)
{
	char folder[] = "/tmp/output-test-XXXXXX";
	ck_assert_int_eq(chdir(mkdtemp(folder)), 0);
	struct output outputs[2];
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++) {
		ck_assert_int_eq(output_open(&outputs[i], "a.pb.gz", ".pb.gz", &problem), 0);
		outputs[i].spares_others = true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		ck_assert_int_eq(output_commit(&outputs[i], &problem), 0);
	ck_assert_str_eq(outputs[1].name, "a-2.pb.gz");
	ck_assert(unlink("a.pb.gz") == 0 && unlink("a-2.pb.gz") == 0 && rmdir(folder) == 0);
}

START_TEST(an_abort_that_came_before_the_stream_is_not_forgotten)
{
	int ends[2];
	ck_assert_int_eq(pipe(ends), 0);
	struct client_stream stream = CLIENT_STREAM_INIT;
	stream.fd = ends[0];
	terminal_catch_interrupts(INTERRUPT_ABORTS);
	raise(SIGTERM);
	ck_assert_int_eq(sink_drain(&(struct sink){ 0 }, &stream, &problem), -EINTR);
}

#if HAVE_MICROHTTPD
START_TEST(only_loopback_goes_without_a_token)
{
	static const char *const local[] = { "127.0.0.1:1", "127.9.9.9:1", "localhost:0",
					     "[::1]:65535", "::1:9780",	   "[127.0.0.1]:1" };
	static const char *const wide[] = { "0.0.0.0:1",   ":1",  "[::]:1",
					    "192.0.2.1:1", "0:1", "fd00::5:9780" };
	static const char *const wrong[] = { "9780",	      "127.0.0.1",
					     "127.0.0.1:",    "127.0.0.1:65536",
					     "[::1",	      "::1",
					     "host.example:1" };
	struct http_access access;
	for (size_t i = 0; i < ARRAY_SIZE(local); i++)
		ck_assert_int_eq(http_access_init(&access, local[i], NULL, &problem), 0);
	for (size_t i = 0; i < ARRAY_SIZE(wide); i++)
		ck_assert(http_access_init(&access, wide[i], NULL, &problem) < 0 &&
			  strstr(problem.text, "--token-file"));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		ck_assert(http_access_init(&access, wrong[i], NULL, &problem) < 0 &&
			  strstr(problem.text, "and a port"));
}

static int read_token(const char *contents, size_t size)
{
	char path[32];
	_cleanup_close_ int fd = memfd_create("token", 0);
	ck_assert_int_eq(write(fd, contents, size), size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return http_access_init(&(struct http_access){ 0 }, "[::]:1", path, &problem);
}

START_TEST(a_token_file_holds_one_word)
{
	char word[3 * TOKEN_MAX_BYTES];
	memset(word, 'x', sizeof(word));
	ck_assert_int_eq(read_token(word, TOKEN_MAX_BYTES), 0);
	ck_assert_int_lt(read_token(word, TOKEN_MAX_BYTES + 1), 0);
	ck_assert_int_lt(read_token(word, sizeof(word)), 0);
	ck_assert_int_lt(read_token("", 0), 0);
	ck_assert_int_lt(read_token(" \n", 2), 0);
	ck_assert_int_lt(read_token("a\nb", 3), 0);
	ck_assert_int_lt(read_token("a\0b\0", 4), 0);
}
#endif

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, times_are_read_as_people_write_them);
	tcase_add_test(tests, what_is_no_time_is_refused);
	tcase_add_test(tests, what_could_be_two_times_is_refused_with_the_reason);
	tcase_add_test(tests, a_name_is_found_however_its_program_is_spelt);
	tcase_add_test(tests, swapped_times_of_day_are_refused);
	tcase_add_test(tests, options_take_their_usual_spellings);
	tcase_add_test(tests, wrong_options_are_refused);
	tcase_add_test(tests, an_output_follows_a_link_and_keeps_the_files_mode);
	tcase_add_test(tests, runs_that_chose_the_same_name_both_keep_their_file);
	tcase_add_test(tests, an_abort_that_came_before_the_stream_is_not_forgotten);
#if HAVE_MICROHTTPD
	tcase_add_test(tests, only_loopback_goes_without_a_token);
	tcase_add_test(tests, a_token_file_holds_one_word);
#endif
}
