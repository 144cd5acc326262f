#include "base/clock.h"
#include "proto/control.h"
#include "proto/ipc_relay.h"
#include "proto/provider_sampler.h"
#include "tests/unit/support/unit.h"

static struct cursor payload_of(const struct buffer *message)
{
	struct ipc_header header;
	ck_assert(!message->failed);
	ck_assert_int_eq(ipc_read_header(&header, message->bytes), 0);
	ck_assert_uint_eq(header.payload_size, message->size - IPC_HEADER_SIZE);
	return cursor_over(message->bytes + IPC_HEADER_SIZE, header.payload_size);
}

START_TEST(writes_the_bytes_that_the_protocol_documents)
{
	static const uint8_t expected[] =
		"DOTNET_IPC_V1\0\x1c\0\x02\x01\0\0\x08\x07\x06\x05\x04\x03\x02\x01";
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	ipc_write_u64(&out, IPC_STOP_TRACING, 0x0102030405060708);
	ck_assert_uint_eq(out.size, sizeof(expected) - 1);
	ck_assert_mem_eq(out.bytes, expected, out.size);
}
END_TEST

START_TEST(a_request_survives_each_version_and_no_cut_of_it_is_accepted)
{
	uint16_t command = (uint16_t)_i;
	_cleanup_(ipc_collect_deinit) struct ipc_collect sent = { .buffer_mb = 7,
								  .rundown_keywords = 1 };
	ck_assert_int_eq(provider_list_add(&sent.providers, "Caf\u00e9\U0001F600", 5, 3, "a=b"), 0);
	sent.providers.items[0].filter =
		(struct event_filter){ true, 1, calloc(1, sizeof(uint32_t)) };
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	ipc_write_collect(&out, command, &sent);

	struct cursor payload = payload_of(&out);
	_cleanup_(ipc_collect_deinit) struct ipc_collect read = { 0 };
	for (size_t size = 0; size < payload.left; size++)
		ck_assert_int_eq(ipc_read_collect(&read, command, cursor_over(payload.at, size)),
				 -EBADMSG);
	ck_assert_int_eq(ipc_read_collect(&read, command, payload), 0);
	ck_assert_uint_eq(read.buffer_mb, 7);
	ck_assert_uint_eq(read.rundown_keywords,
			  command >= IPC_COLLECT_TRACING_4 ? 1 : IPC_DEFAULT_RUNDOWN);
	ck_assert(read.stacks == (command < IPC_COLLECT_TRACING_3));
	ck_assert_str_eq(read.providers.items[0].name, "Caf\u00e9\U0001F600");
	ck_assert_str_eq(read.providers.items[0].arguments, "a=b");
	ck_assert(event_filter_allows(&read.providers.items[0].filter, 0));
	ck_assert(event_filter_allows(&read.providers.items[0].filter, 1) ==
		  (command < IPC_COLLECT_TRACING_5));
}
END_TEST

START_TEST(a_string_must_end_in_its_only_nul)
{
	ck_assert_ptr_null(
		ipc_read_string(&(struct cursor){ (const uint8_t *)"\2\0\0\0a\0b\0", 8, false }));
	ck_assert_ptr_null(ipc_read_string(
		&(struct cursor){ (const uint8_t *)"\3\0\0\0\0\0b\0\0\0", 10, false }));
	ck_assert_ptr_null(
		ipc_read_string(&(struct cursor){ (const uint8_t *)"\0\0\0\x80", 4, false }));
	_cleanup_free_ char *absent =
		ipc_read_string(&(struct cursor){ (const uint8_t *)"\0\0\0\0", 4, false });
	ck_assert_str_eq(absent, "");
}
END_TEST

START_TEST(a_message_past_the_frame_fails)
{
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	size_t start = ipc_begin(&out, IPC_OK);
	buffer_printf(&out, "%*s", IPC_MESSAGE_MAX - IPC_HEADER_SIZE + 1, "");
	ipc_end(&out, start);
	ck_assert(out.failed);
}
END_TEST

START_TEST(a_relayed_command_keeps_its_fields_and_nothing_else)
{
	static const char fields[] = "\2\0\0\0a\0\0\0\0\0\0\0junk";
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	ck_assert_int_eq(ipc_rebuild_relayed(&out, 0x0403, cursor_over(fields, 11)), -EBADMSG);
	ck_assert_int_eq(ipc_rebuild_relayed(&out, 0x0407, cursor_over(fields + 8, 4)), -EBADMSG);
	ck_assert_int_eq(ipc_rebuild_relayed(&out, 0x0208, cursor_over(fields, 16)), -ENOSYS);
	ck_assert_int_eq(ipc_rebuild_relayed(&out, 0x0403, cursor_over(fields, 16)), 0);
	ck_assert_uint_eq(payload_of(&out).left, 12);
}
END_TEST

static const struct {
	const char *text, *name;
	uint64_t keywords;
	uint32_t level;
	const char *arguments;
} typed[] = {
	{ "My-Source", "My-Source", UINT64_MAX, 4, "" },
	{ PROVIDER_RUNTIME, PROVIDER_RUNTIME, 0x4C14FCCBD, 4, "" },
	{ " A : 0x1F : verbose , ", "A", 0x1f, 5, "" },
	{ "A:10:9", "A", 0x10, 5, "" },
	{ "A:*:0", "A", UINT64_MAX, 0, "" },
	{ "A:gc + Type+GCHeapDump+0x2", "A", 0x180003, 4, "" },
	{ "A:GCHeapSnapshot", "A", 0x1980001, 4, "" },
	{ "A:1::Filter=\"a,b:c;d\";x=1", "A", 1, 4, "Filter=\"a,b:c;d\";x=1" },
	{ "{E13C0D23-CCBC-4E12-931B-D9CC2EEE27E4}:1", PROVIDER_RUNTIME, 1, 4, "" },
	{ "A:1:2:a=b,a:4:5:c=d", "A", 5, 5, "a=b;c=d" },
	{ "A:1:0,A:1:5", "A", 1, 0, "" },
};

START_TEST(reads_providers_as_people_type_them)
{
	_cleanup_(provider_list_deinit) struct provider_list list = { 0 };
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	ck_assert_int_eq(provider_list_parse(&list, typed[_i].text, &problem), 0);
	ck_assert_uint_eq(list.count, 1);
	ck_assert_str_eq(list.items[0].name, typed[_i].name);
	ck_assert_uint_eq(list.items[0].keywords, typed[_i].keywords);
	ck_assert_uint_eq(list.items[0].level, typed[_i].level);
	ck_assert_str_eq(list.items[0].arguments, typed[_i].arguments);
}
END_TEST

static const char *const mistyped[][2] = {
	{ ":1", "no name" },
	{ "A:GCC", "GCHandle" },
	{ "A:GC+", "unknown keyword" },
	{ "A:-1", "unknown keyword" },
	{ "A:0x10000000000000000", "64-bit" },
	{ "A:1:loud", "Verbose" },
	{ "A:1:4:key", "key=value" },
	{ "A:1:4:key=\"open", "quote" },
	{ "00000000-0000-0000-0000-000000000000", "give its name" },
};

START_TEST(names_what_is_wrong_with_a_provider)
{
	_cleanup_(provider_list_deinit) struct provider_list list = { 0 };
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	ck_assert_int_eq(provider_list_parse(&list, mistyped[_i][0], &problem), -EINVAL);
	ck_assert_ptr_nonnull(strstr(buffer_string(&problem), mistyped[_i][1]));
}
END_TEST

START_TEST(refuses_providers_past_the_limits)
{
	_cleanup_(provider_list_deinit) struct provider_list list = { 0 };
	_cleanup_(buffer_deinit) struct buffer text = { 0 }, problem = { 0 };
	buffer_printf(&text, "%0*d", PROVIDER_NAME_MAX + 1, 0);
	ck_assert_int_eq(provider_list_parse(&list, buffer_string(&text), &problem), -EINVAL);
	buffer_clear(&text);
	for (int i = 0; i < PROVIDER_LIST_MAX; i++)
		buffer_printf(&text, "P%d,", i);
	ck_assert_int_eq(provider_list_parse(&list, buffer_string(&text), &problem), 0);
	ck_assert_int_eq(provider_list_parse(&list, "OneMore", &problem), -EINVAL);
}
END_TEST

START_TEST(every_builtin_profile_parses)
{
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	for (size_t i = 0; i < provider_n_builtin_presets; i++) {
		_cleanup_(provider_list_deinit) struct provider_list list = { 0 };
		ck_assert_int_eq(
			provider_list_parse(&list, provider_builtin_presets[i].providers, &problem),
			0);
	}
}
END_TEST

START_TEST(reads_the_samplers_arguments)
{
	struct sampler_arguments arguments = { 0 };
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	const char *text = " Interval = 0.5 ;MODE=CPU;;frames=\"managed\";since=1m30s;";
	ck_assert_int_eq(sampler_arguments_parse(&arguments, text, &problem), 0);
	ck_assert_uint_eq(arguments.interval_ns, NS_PER_MS / 2);
	ck_assert(arguments.mode == MODE_CPU && arguments.managed_only);
	ck_assert_uint_eq(arguments.since_ns, 90 * NS_PER_SECOND);
}
END_TEST

static const char *const bad_arguments[] = {
	"interval=0.09", "interval=2001", "interval=-1",  "interval=1e3",	"interval=nan",
	"interval=",	 "interval",	  "interval=1,5", "mode=both",		"frames=native",
	"since=5",	 "hz=99",	  "=1",		  "mode=cpu;mode=wall",
};

START_TEST(refuses_a_bad_sampler_argument)
{
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	ck_assert_int_eq(sampler_arguments_parse(&(struct sampler_arguments){ 0 },
						 bad_arguments[_i], &problem),
			 -EINVAL);
	ck_assert_uint_gt(problem.size, 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, writes_the_bytes_that_the_protocol_documents);
	tcase_add_loop_test(tests, a_request_survives_each_version_and_no_cut_of_it_is_accepted,
			    IPC_COLLECT_TRACING_1, IPC_COLLECT_TRACING_6 + 1);
	tcase_add_test(tests, a_string_must_end_in_its_only_nul);
	tcase_add_test(tests, a_message_past_the_frame_fails);
	tcase_add_test(tests, a_relayed_command_keeps_its_fields_and_nothing_else);
	tcase_add_loop_test(tests, reads_providers_as_people_type_them, 0, ARRAY_SIZE(typed));
	tcase_add_loop_test(tests, names_what_is_wrong_with_a_provider, 0, ARRAY_SIZE(mistyped));
	tcase_add_test(tests, refuses_providers_past_the_limits);
	tcase_add_test(tests, every_builtin_profile_parses);
	tcase_add_test(tests, reads_the_samplers_arguments);
	tcase_add_loop_test(tests, refuses_a_bad_sampler_argument, 0, ARRAY_SIZE(bad_arguments));
}
