#include "base/log.h"
#include "daemon/config/config.h"
#include "daemon/config/file.h"
#include "daemon/config/options.h"
#include "tests/unit/support/unit.h"

#include <sys/mman.h>

#define ARGUMENTS(...) ((const char *[]){ "nettraced", __VA_ARGS__, NULL })

static struct config *config;
static struct buffer problem;
static int file_fd, log_fd;
static char file_path[64];

static void set_up(void)
{
	file_fd = memfd_create("config", 0);
	snprintf(file_path, sizeof(file_path), "/proc/self/fd/%d", file_fd);
	log_fd = memfd_create("log", 0);
	log_set_level(LOG_ERR);
}

static void tear_down(void)
{
	config_free(TAKE_PTR(config));
	buffer_deinit(&problem);
	close(file_fd);
	close(log_fd);
}

static int parse_bytes(const char *text, size_t size)
{
	config_free(TAKE_PTR(config));
	buffer_clear(&problem);
	ck_assert_int_eq(config_new(&config), 0);
	return config_file_parse(config, "f", text, size, &problem);
}

static void parse(const char *text)
{
	int r = parse_bytes(text, strlen(text));
	ck_assert_msg(r == 0, "%s", buffer_string(&problem));
}

static void assert_holds(const char *text, const char *part)
{
	ck_assert_msg(strstr(text, part), "\"%s\" lacks \"%s\"", text, part);
}

static void assert_refused(const char *text, const char *message)
{
	ck_assert_int_eq(parse_bytes(text, strlen(text)), -EINVAL);
	assert_holds(buffer_string(&problem), message);
}

static void write_file(const char *text)
{
	ck_assert_int_eq(ftruncate(file_fd, 0), 0);
	ck_assert_int_eq(pwrite(file_fd, text, strlen(text), 0), strlen(text));
}

/* Loads a config, or reloads the one that there is, and leaves what was logged in `problem`. */
static int load(const char **arguments)
{
	int argc = 0;
	while (arguments[argc])
		argc++;
	_cleanup_close_ int saved = dup(STDERR_FILENO);
	off_t start = lseek(log_fd, 0, SEEK_END);
	dup2(log_fd, STDERR_FILENO);
	log_set_level(LOG_INFO);
	struct config *loaded = NULL;
	_cleanup_(buffer_deinit) struct buffer outcome = { 0 };
	int r = config ? config_reload(&loaded, config, argc, (char **)arguments, &outcome)
		       : config_load(&loaded, argc, (char **)arguments);
	log_info("%s", buffer_string(&outcome));
	dup2(saved, STDERR_FILENO);

	buffer_clear(&problem);
	lseek(log_fd, start, SEEK_SET);
	ck_assert_int_eq(buffer_read_fd(&problem, log_fd, CONFIG_FILE_MAX_BYTES), 0);
	if (r == 0) {
		config_free(config);
		config = loaded;
	}
	return r;
}

static const char every_setting[] = "include-name = Shop, \"My App\", Worker.*\n"
				    "include-user = 1000, 1001\n"
				    "include-cgroup = /\n"
				    "exclude-name = pwsh\n"
				    "exclude-user = 0\n"
				    "exclude-cgroup = /\n"
				    "interval = 0.25ms\n"
				    "session-budget = 12.5%\n"
				    "wait-capture = switch-out\n"
				    "breakpoints = no\n"
				    "record = no\n"
				    "record-interval = 2s\n"
				    "record-budget = 0.1%\n"
				    "history-size = 1536MB\n"
				    "history-age = 90min\n"
				    "group = 4242\n"
				    "group-may-forward = yes\n"
				    "mask-secrets = no\n"
				    "connect = /run/a.sock, /run/b.sock\n"
				    "min-user-interval = 5ms\n"
				    "max-connections-per-user = 7\n"
				    "max-sessions-per-user = 3\n"
				    "max-buffer = 2MB\n"
				    "max-queued-per-user = 3GB\n"
				    "max-memory = 4GB\n"
				    "runtime-dir = /run/other\n"
				    "state-dir = /srv/my history\n"
				    "log-level = debug\n"
				    "\n[profile Mine]\n"
				    "description = It's mine\n"
				    "providers = A:1:5:x=1;y=2,B\n";

START_TEST(each_setting_reaches_its_field)
{
	parse(every_setting);
	const struct scope *scope = &config->profiler.scope;
	ck_assert_uint_eq(scope->include.n_names, 3);
	ck_assert_str_eq(scope->include.names[1], "My App");
	ck_assert_uint_eq(scope->include.users[1], 1001);
	ck_assert_str_eq(scope->include.cgroups[0], "/");
	ck_assert_str_eq(scope->exclude.names[0], "pwsh");
	ck_assert_uint_eq(scope->exclude.n_users, 1);
	ck_assert_uint_eq(scope->exclude.n_cgroups, 1);
	ck_assert_uint_eq(scope->n_pids + scope->n_cgroups, 0);
	ck_assert_double_eq(config->profiler.session_budget, 0.125);
	ck_assert_double_eq_tol(config->profiler.record_budget, 0.001, 1e-12);
	ck_assert(!config->profiler.mask_secrets);
	ck_assert_int_eq(config->wait_capture, WAIT_CAPTURE_SWITCH_OUT);
	ck_assert(!config->breakpoints);
	ck_assert_int_eq(config->log_level, LOG_DEBUG);
	ck_assert_str_eq(config->runtime_dir, "/run/other");
	ck_assert_str_eq(config->state_dir, "/srv/my history");

	ck_assert(!config->recorder.enabled);
	ck_assert_uint_eq(config->recorder.interval_ns, 2000000000);
	ck_assert_uint_eq(config->recorder.max_bytes, 1610612736);
	ck_assert_uint_eq(config->recorder.max_age_ns, 5400000000000);

	const struct server_settings *server = &config->server;
	ck_assert_uint_eq(server->interval_ns, 250000);
	ck_assert(server->has_group && server->group == 4242 && server->group_may_forward);
	ck_assert_str_eq(server->connect_paths[1], "/run/b.sock");
	ck_assert_uint_eq(server->min_user_interval_ns, 5000000);
	ck_assert_uint_eq(server->max_connections_per_user, 7);
	ck_assert_uint_eq(server->max_sessions_per_user, 3);
	ck_assert_uint_eq(server->max_buffer_bytes, 2097152);
	ck_assert_uint_eq(server->max_queued_bytes_per_user, 3221225472);
	ck_assert_uint_eq(server->n_presets, 1);
	ck_assert_str_eq(server->presets[0].providers, "A:1:5:x=1;y=2,B");

	config_write(config, &problem);
	ck_assert_str_eq(buffer_string(&problem), every_setting);
}

START_TEST(defaults_are_the_promised_ones)
{
	ck_assert_int_eq(load(ARGUMENTS("--config", file_path)), 0);
	ck_assert_str_eq(config->runtime_dir, "/run/nettraced");
	ck_assert_str_eq(config->state_dir, "/var/lib/nettraced");
	ck_assert_uint_eq(config->server.interval_ns, 1000000);
	ck_assert_uint_eq(config->recorder.interval_ns, 10000000);
	ck_assert(config->recorder.enabled && config->profiler.mask_secrets);
	ck_assert_double_eq(config->profiler.record_budget, 0.01);
	ck_assert_double_eq(config->profiler.session_budget, 0.05);
	ck_assert_uint_ge(config->server.max_sessions_per_user, 8);
}

static const struct {
	const char *typed, *meant;
} spellings[] = {
	{ "\xef\xbb\xbfinterval = 5\r\nrecord = no\r\n", "interval = 5ms\n" },
	{ "record = no\rinterval = 5\r", "interval = 5ms\n" },
	{ "record = no\n\t  interval=5 MS  ", "interval = 5ms\n" },
	{ "interval\xc2\xa0=\xc2\xa0"
	  "5\xc2\xa0ms",
	  "interval = 5ms\n" },
	{ "[Daemon]\nINTERVAL: \"5ms\" # fast ; very", "interval = 5ms\n" },
	{ "RecordInterval = .02s ; slow", "record-interval = 20ms\n" },
	{ "record_interval = 500us", "record-interval = 0.5ms\n" },
	{ "record interval = 0", "record-interval = 10ms\n" },
	{ "history-size = 2g", "history-size = 2GB\n" },
	{ "history-size = 1.5 GiB", "history-size = 1536MB\n" },
	{ "history-age = 7 days", "history-age = 168h\n" },
	{ "history-age = 1 week", "history-age = 168h\n" },
	{ "history-age = 1H30M", "history-age = 90min\n" },
	{ "interval = 500\u00b5s", "interval = 0.5ms\n" },
	{ "history-size = 2Gi", "history-size = 2GB\n" },
	{ "[ daemon ]# mine\ninterval:5", "interval = 5ms\n" },
	{ "exclude-name = [Pp]wsh, Job[0-9], Bob's",
	  "exclude-name = [Pp]wsh, Job[0-9], \"Bob's\"\n" },
	{ "[profile p]\nproviders: A:1:5:x=1", "providers = A:1:5:x=1\n" },
	{ "record-budget = 2 %", "record-budget = 2%\n" },
	{ "record = False", "record = no\n" },
	{ "log-level = WARN", "log-level = warning\n" },
	{ "group = root", "group = 0\n" },
	{ "group = None", "group = none\n" },
	{ "state-dir = '/srv/a #1/'", "state-dir = /srv/a #1\n" },
	{ "include-name = A.dll;B ,C,\ninclude-name = C#, A\ninclude-name =",
	  "include-name = A, B, C, \"C#\"\n" },
	{ "exclude-name = Shop.exe", "exclude-name = Shop, Shop.exe\n" },
	{ "exclude-name = \"A, My App\", 'B'", "exclude-name = A, \"My App\", B\n" },
	{ "exclude-user = root 12, 13", "exclude-user = 0, 12, 13\n" },
	{ "include-cgroup = a.slice//b.service/, 0::/c",
	  "include-cgroup = /a.slice/b.service, /c\n" },
	{ "[Profile \"p\"]\nProviders = A\n[profile P]\nproviders = \"B\"",
	  "[profile p]\ndescription = \nproviders = A,B\n" },
};

START_TEST(ordinary_spellings_mean_the_same)
{
	parse(spellings[_i].typed);
	config_write(config, &problem);
	assert_holds(buffer_string(&problem), spellings[_i].meant);
}

static const struct {
	const char *typed, *message;
} mistakes[] = {
	{ "# a\n\nintervall = 5",
	  "f:3: there is no setting \"intervall\"; did you mean interval?" },
	{ "colour = red", "f:1: there is no setting \"colour\"; `nettraced --help` lists" },
	{ "record = no\r\ninterval 5\r\nbad = 1", "f:2: cannot read this line" },
	{ "bad = 1\ninterval 5", "f:1: there is no setting" },
	{ "[profile p\nproviders = A", "f:1: cannot read this line" },
	{ "interval =", "f:1: interval has no value" },
	{ "interval = 0,5", "interval: cannot read \"0,5\"; give a time such as" },
	{ "interval = -1", "cannot read" },
	{ "interval = 0.09", "0.09 is out of range; give 0.1ms to 2s" },
	{ "interval = 2001", "out of range" },
	{ "history-age = 24", "give a time with its unit" },
	{ "history-age = 1M", "\"1M\" is ambiguous: M means months to some" },
	{ "history-age = 3 months", "count days, as in 30d" },
	{ "exclude-name = [\"pwsh\", \"Foo\"]", "write a list without them" },
	{ "exclude-name = [pwsh]", "write a list without them" },
	{ "exclude-name = []", "write a list without them" },
	{ "exclude-cgroup = (/a, /b)", "write a list without them" },
	{ "exclude-name = \"[a, b]\"", "a bracket that is not closed" },
	{ "exclude-name = Shop.{Api,Web}", "a bracket that is not closed" },
	{ "exclude-name = [\n  \"pwsh\",\n]", "f:1: exclude-name: the entry [ has a bracket" },
	{ "exclude-name = \u201cpwsh\u201d", "typographic quote" },
	{ "exclude-name = ^pwsh", "looks like a regular expression" },
	{ "exclude-name = pwsh$", "looks like a regular expression" },
	{ "exclude-name = `pwsh`", "backticks" },
	{ "include-name = !pwsh", "does not negate" },
	{ "exclude-name = pwsh|Foo", "looks like a regular expression" },
	{ "exclude-name = pwsh,\\\n Foo", "a line cannot be continued" },
	{ "exclude-name==pwsh", "a second equals sign" },
	{ "history-age = 0", "out of range" },
	{ "history-size = 500", "500 is out of range; give 64KB to 64TB" },
	{ "history-size = 99999999999999999999T", "out of range" },
	{ "record-budget = 0.5", "give a percentage with its sign" },
	{ "record-budget = nan%", "cannot read" },
	{ "record-budget = 101%", "out of range" },
	{ "record-budget = 0%", "out of range" },
	{ "record = maybe", "give one of: yes, no" },
	{ "log-level = loud", "give one of: error, warning, info, debug" },
	{ "max-sessions-per-user = 0", "give a whole number from 1 to 4096" },
	{ "max-sessions-per-user = 18446744073709551617", "give a whole number" },
	{ "group = no-such-group", "there is no group \"no-such-group\"" },
	{ "exclude-user = no-such-user", "there is no user \"no-such-user\"" },
	{ "exclude-user = 4294967296", "there is no user" },
	{ "exclude-name = My App", "could be one entry or several" },
	{ "exclude-name = \"My App", "check its quotes" },
	{ "exclude-name = /srv/Shop", "give the program's name alone" },
	{ "exclude-cgroup = /system.slice/*", "is a pattern" },
	{ "state-dir = history", "is relative" },
	{ "connect = a.sock", "start it with /" },
	{ "[profile p]\nproviders = A\ninterval = 5", "f:3: interval is for the whole daemon" },
	{ "[Shop]\nrecord = no", "move it above [Shop]" },
	{ "pid = 1", "pid is a flag only" },
	{ "providers = A", "put [profile NAME] above it" },
	{ "[profile]\nproviders = A", "f:2: cannot call a profile \"\"" },
	{ "[profile p]\ndescription = d\n\n", "f:2: profile p has no providers" },
	{ "[profile p]\nlevel = 5", "a profile has no setting \"level\"" },
	{ "[profile p]\n\nproviders = A:1:Loud", "f:3: " },
};

START_TEST(a_mistake_is_refused_with_its_line_and_cure)
{
	assert_refused(mistakes[_i].typed, mistakes[_i].message);
}

START_TEST(utf16_is_refused_as_such)
{
	ck_assert_int_eq(parse_bytes("\xff\xfe#\0 \0a\0", 8), -EINVAL);
	assert_holds(buffer_string(&problem), "save the file as UTF-8");
}

START_TEST(limits_hold_exactly)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	buffer_printf(&text, "#%09000d\ninclude-name=%0*d", 0, CONFIG_LINE_MAX_BYTES - 13, 0);
	parse(buffer_string(&text));
	ck_assert_uint_eq(strlen(config->profiler.scope.include.names[0]),
			  CONFIG_LINE_MAX_BYTES - 13);
	buffer_puts(&text, "0");
	assert_refused(buffer_string(&text), "f:2: the line is longer than 4096 bytes");

	buffer_clear(&text);
	for (int i = 0; i <= OPTION_LIST_MAX; i++)
		buffer_printf(&text, "include-user = %d\n", i);
	assert_refused(buffer_string(&text), "f:4097: include-user: more than 4096 entries");

	buffer_clear(&text);
	for (int i = 0; i <= CONFIG_MAX_PRESETS; i++)
		buffer_printf(&text, "[profile p%d]\nproviders = A\n", i);
	assert_refused(buffer_string(&text), "f:130: more than 64 profiles");

	buffer_clear(&text);
	buffer_printf(&text, "[profile p%0*d]\nproviders = A\n", CONFIG_PRESET_NAME_MAX, 0);
	assert_refused(buffer_string(&text), "up to 32 letters");

	buffer_clear(&text);
	buffer_printf(&text, "connect = /%0107d", 0);
	assert_refused(buffer_string(&text), "107 bytes at most");

	config_free(TAKE_PTR(config));
	ck_assert_int_eq(load(ARGUMENTS("--config", "/dev/zero")), -EFBIG);
	assert_holds(buffer_string(&problem), "/dev/zero is larger than 1 MB");
}

START_TEST(flags_win_over_the_file_also_on_reload)
{
	const char **arguments =
		ARGUMENTS("--interval=3", "--config", file_path, "--no-record", "--exclude-name",
			  "My App", "--exclude-name", "B", "--pid", "1\n2", "--pid=3,4");
	for (int turn = 1; turn <= 2; turn++) {
		write_file(turn == 1
				   ? "interval=7\nrecord=yes\nexclude-name=A\nrecord-interval=21"
				   : "interval=8\nrecord=yes\nexclude-name=C\nrecord-interval=22");
		ck_assert_int_eq(load(arguments), 0);
		ck_assert_uint_eq(config->server.interval_ns, 3 * NS_PER_MS);
		ck_assert(!config->recorder.enabled);
		ck_assert_uint_eq(config->profiler.scope.exclude.n_names, 2);
		ck_assert_str_eq(config->profiler.scope.exclude.names[0], "My App");
		ck_assert_uint_eq(config->profiler.scope.n_pids, 4);
		ck_assert_int_eq(config->profiler.scope.pids[3], 4);
		ck_assert_uint_eq(config->recorder.interval_ns, (20 + turn) * NS_PER_MS);
		ck_assert_uint_eq(config->server.record_interval_ns, config->recorder.interval_ns);
	}
	assert_holds(buffer_string(&problem), "; record-interval = 22ms\n");
}

START_TEST(a_reload_keeps_what_needs_a_restart)
{
	write_file("state-dir = /a");
	ck_assert_int_eq(load(ARGUMENTS("--config", file_path)), 0);
	write_file("state-dir = /b\nwait-capture = resume\nlog-level = error");
	ck_assert_int_eq(load(ARGUMENTS("--config", file_path)), 0);
	ck_assert_str_eq(config->state_dir, "/a");
	ck_assert_int_eq(config->wait_capture, WAIT_CAPTURE_AUTO);
	ck_assert_int_eq(config->log_level, LOG_ERR);
	assert_holds(buffer_string(&problem), "state-dir = /b needs a restart");
	assert_holds(buffer_string(&problem), "wait-capture = resume needs a restart");
}

START_TEST(a_repeated_setting_wins_with_a_warning)
{
	write_file("interval = 2\n\ninterval = 3");
	ck_assert_int_eq(load(ARGUMENTS("--config", file_path)), 0);
	ck_assert_uint_eq(config->server.interval_ns, 3 * NS_PER_MS);
	assert_holds(buffer_string(&problem), ":3: interval: this replaces line 1");
}

static const struct {
	const char *flag, *value, *message;
} bad_flags[] = {
	{ "--intervall", "5", "there is no flag --intervall; did you mean --interval?" },
	{ "--no-interval", NULL, "there is no flag --no-interval" },
	{ "--interval", NULL, "--interval has no value" },
	{ "--interval", "--no-record", "--interval has no value" },
	{ "--interval", "fast", "--interval: cannot read \"fast\"" },
	{ "--pid", "", "--pid has no value" },
	{ "--pid", " ", "names nothing" },
	{ "--pid", "\n", "names nothing" },
	{ "--pid", "\"\"", "names nothing" },
	{ "--pid", "0", "is not a process id" },
	{ "--pid", "-1", "is not a process id" },
	{ "--pid", "4294967297", "is not a process id" },
	{ "--cgroup", "", "--cgroup has no value" },
	{ "--config", "/no/such/file", "cannot read /no/such/file: No such file" },
	{ "--config", "/", "cannot read /: Is a directory" },
	{ "status", NULL, "commands belong to nettracectl" },
};

START_TEST(a_bad_flag_is_refused)
{
	ck_assert_int_lt(
		load(ARGUMENTS("--config", file_path, bad_flags[_i].flag, bad_flags[_i].value)), 0);
	assert_holds(buffer_string(&problem), bad_flags[_i].message);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, each_setting_reaches_its_field);
	tcase_add_test(tests, defaults_are_the_promised_ones);
	tcase_add_loop_test(tests, ordinary_spellings_mean_the_same, 0, ARRAY_SIZE(spellings));
	tcase_add_loop_test(tests, a_mistake_is_refused_with_its_line_and_cure, 0,
			    ARRAY_SIZE(mistakes));
	tcase_add_test(tests, utf16_is_refused_as_such);
	tcase_add_test(tests, limits_hold_exactly);
	tcase_add_test(tests, flags_win_over_the_file_also_on_reload);
	tcase_add_test(tests, a_reload_keeps_what_needs_a_restart);
	tcase_add_test(tests, a_repeated_setting_wins_with_a_warning);
	tcase_add_loop_test(tests, a_bad_flag_is_refused, 0, ARRAY_SIZE(bad_flags));
}
