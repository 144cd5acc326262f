/* Who is served, and what a request comes to. */
#include "daemon/server/plan.h"
#include "tests/unit/support/unit.h"

#define OWNER 1000

static const struct {
	struct peer peer;
	bool owner_may_trace, group_may_forward;
	enum access expected;
} table[] = {
	{ { .uid = 0 }, false, false, ACCESS_COMMANDS },
	{ { .uid = OWNER, .gid = OWNER }, true, false, ACCESS_COMMANDS },
	{ { .uid = OWNER, .gid = OWNER }, false, true, ACCESS_NONE },
	{ { .uid = OWNER, .gid = 7 }, true, true, ACCESS_NONE },
	{ { .uid = 7, .gid = OWNER }, true, true, ACCESS_NONE },
	{ { .uid = 7, .gid = 0 }, true, true, ACCESS_NONE },
	{ { .uid = 7, .in_group = true }, true, false, ACCESS_SAMPLES },
	{ { .uid = 7, .in_group = true }, false, true, ACCESS_PROVIDERS },
	{ { .uid = OWNER, .gid = OWNER, .in_group = true }, true, false, ACCESS_COMMANDS },
	{ { .uid = OWNER, .gid = OWNER, .in_group = true }, false, false, ACCESS_SAMPLES },
};

START_TEST(decides_access)
{
	const struct process_info process = {
		.uid = OWNER,
		.gid = OWNER,
		.owner_may_trace = table[_i].owner_may_trace,
	};
	const struct server_settings settings = { .group_may_forward =
							  table[_i].group_may_forward };
	ck_assert_int_eq(access_decide(&table[_i].peer, &process, &settings), table[_i].expected);
}
END_TEST

static uint32_t make(struct plan *plan, const char *providers, struct plan_context context)
{
	struct server_settings settings = SERVER_DEFAULT_SETTINGS;
	settings.interval_ns = 3 * NS_PER_MS;
	context.settings = &settings;
	_cleanup_(ipc_collect_deinit) struct ipc_collect collect = { .buffer_mb = 256 };
	_cleanup_(buffer_deinit) struct buffer out = { 0 }, problem = { 0 };
	ck_assert_int_eq(provider_list_parse(&collect.providers, providers, &problem), 0);
	ipc_write_collect(&out, IPC_COLLECT_TRACING_2, &collect);
	struct cursor payload =
		cursor_over(out.bytes + IPC_HEADER_SIZE, out.size - IPC_HEADER_SIZE);
	return plan_collect(plan, IPC_COLLECT_TRACING_2, payload, &context, &problem);
}

static const struct {
	const char *providers;
	uid_t uid;
	uint64_t target_us, expected_us;
} intervals[] = {
	{ PROVIDER_SAMPLER, 0, 0, 3000 },
	{ PROVIDER_SAMPLER ":::interval=0", 0, 0, 3000 },
	{ PROVIDER_SAMPLER ":::interval=0", 0, 16000, 16000 },
	{ PROVIDER_SAMPLER ":::interval=5", 0, 16000, 5000 },
	{ PROVIDER_SAMPLER, 0, 9000000, 2000000 },
	{ PROVIDER_SAMPLER ":::interval=0.1", 0, 0, 100 },
	{ PROVIDER_SAMPLER ":::interval=0.1", OWNER, 0, 1000 },
};

START_TEST(takes_the_interval_from_the_session_then_the_target_then_the_daemon)
{
	_cleanup_(plan_deinit) struct plan plan = { 0 };
	const struct plan_context context = {
		.uid = intervals[_i].uid,
		.target_interval_ns = intervals[_i].target_us * NS_PER_US,
	};
	ck_assert_uint_eq(make(&plan, intervals[_i].providers, context), 0);
	ck_assert_uint_eq(plan.subscription.interval_ns, intervals[_i].expected_us * NS_PER_US);
}
END_TEST

START_TEST(never_forwards_what_would_start_the_runtimes_sampler)
{
	_cleanup_(plan_deinit) struct plan plan = { 0 };
	const struct plan_context context = { .access = ACCESS_COMMANDS };
	ck_assert_uint_eq(make(&plan, "*,A,microsoft-dotnetcore-sampleprofiler,B", context), 0);
	ck_assert_int_eq(plan.subscription.mode, MODE_WALL);
	ck_assert_uint_eq(plan.forwarded.providers.count, 2);
	ck_assert_str_eq(plan.forwarded.providers.items[0].name, "A");
	ck_assert_str_eq(plan.forwarded.providers.items[1].name, "B");
	ck_assert_ptr_nonnull(plan.withheld);
}
END_TEST

START_TEST(a_runtime_without_event_pipe_gives_only_samples)
{
	_cleanup_(plan_deinit) struct plan plan = { 0 };
	_cleanup_(plan_deinit) struct plan events_only = { 0 };
	const struct plan_context context = { .access = ACCESS_COMMANDS, .lacks_event_pipe = true };
	ck_assert_uint_eq(make(&plan, PROVIDER_RUNTIME "," PROVIDER_SAMPLER, context), 0);
	ck_assert_uint_eq(plan.forwarded.providers.count, 0);
	ck_assert_ptr_nonnull(strstr(plan.withheld, "no EventPipe"));
	ck_assert_uint_eq(make(&events_only, PROVIDER_RUNTIME, context), IPC_E_NOT_SUPPORTED);
}
END_TEST

START_TEST(only_the_owner_chooses_the_size_of_the_runtimes_buffer_and_paces_a_heap_dump)
{
	_cleanup_(plan_deinit) struct plan plan = { 0 };
	const struct plan_context context = { .access = _i ? ACCESS_COMMANDS : ACCESS_PROVIDERS };
	uint64_t max_buffer_bytes = SERVER_DEFAULT_SETTINGS.max_buffer_bytes;
	ck_assert_uint_eq(make(&plan, PROVIDER_RUNTIME ":0x1980001:5", context), 0);
	ck_assert_uint_eq(plan.buffer_bytes, max_buffer_bytes);
	ck_assert_uint_eq(plan.forwarded.buffer_mb, _i ? 256 : max_buffer_bytes >> 20);
	ck_assert_int_eq(plan.heap_dump, _i);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, decides_access, 0, ARRAY_SIZE(table));
	tcase_add_loop_test(tests,
			    takes_the_interval_from_the_session_then_the_target_then_the_daemon, 0,
			    ARRAY_SIZE(intervals));
	tcase_add_test(tests, never_forwards_what_would_start_the_runtimes_sampler);
	tcase_add_test(tests, a_runtime_without_event_pipe_gives_only_samples);
	tcase_add_loop_test(
		tests, only_the_owner_chooses_the_size_of_the_runtimes_buffer_and_paces_a_heap_dump,
		0, 2);
}
