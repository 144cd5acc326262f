#define PROBE_READER
#include "base/memory.h"

static int probe_read(const void *source, uint64_t address, void *out, uint32_t size)
{
	return memory_read(source, address, out, size);
}

#include "base/clock.h"
#include "daemon/runtime/coreclr/code_map.h"
#include "daemon/runtime/mono/mono.h"
#include "daemon/runtime/nativeaot/native_aot.h"
#include "daemon/runtime/sampling_rate.h"
#include "tests/unit/support/runtime_fixture.h"
#include "tests/unit/support/unit.h"

static struct runtime_fixture fixture;
static struct thread_probe probe;

static void set_up(void)
{
	runtime_fixture_init(&fixture, FIXTURE_CORECLR);
}

static void tear_down(void)
{
	runtime_fixture_deinit(&fixture);
}

static void put(size_t at, uint64_t value)
{
	runtime_fixture_put(&fixture, at, value);
}

static int attach(void)
{
	return runtime_fixture_start(&fixture) ?: runtime_fixture_attach(&fixture, &probe);
}

static struct thread_reading read_thread(size_t index)
{
	struct thread_reading reading;
	thread_probe_read(&probe, &fixture.memory, fixture.threads[index].thread_pointer,
			  fixture.threads[index].tid, &(struct thread_memo){ 0 }, &reading);
	return reading;
}

static void assert_refused(int result, const char *reason)
{
	ck_assert_int_eq(attach(), result);
	ck_assert_msg(strstr(fixture.info.reason, reason), "%s", fixture.info.reason);
}

START_TEST(the_probe_reads_each_threads_mode)
{
	ck_assert_int_eq(attach(), 0);
	ck_assert_str_eq(fixture.info.version, "8.0.31");
	ck_assert_str_eq(fixture.info.identifier, "linux-x64");
	ck_assert_uint_eq(probe.runtimes[0].tls_offset, FIXTURE_TLS_OFFSET);

	put(AT_THREADS + 12, 1);
	ck_assert_uint_eq(read_thread(0).type, SAMPLE_TYPE_MANAGED);
	ck_assert_uint_eq(read_thread(1).type, SAMPLE_TYPE_EXTERNAL);

	put(AT_THREADS + 400, 0x1234);
	put(AT_THREADS + 408, 0x5678);
	ck_assert_uint_eq(read_thread(0).hijacked_location, 0);
	fixture.bytes[AT_THREADS + 8] = THREAD_STATE_HIJACKED;
	ck_assert_uint_eq(read_thread(0).hijacked_location, 0x5678);
	ck_assert_uint_eq(read_thread(0).hijacked_return, 0x1234);

	put(AT_THREADS + 424, THREAD_DETACHED_OS_ID);
	ck_assert_uint_eq(read_thread(0).type, SAMPLE_TYPE_EXTERNAL);
	put(AT_THREADS + 424, FIXTURE_FIRST_TID + 1);
	ck_assert_uint_eq(read_thread(0).type, SAMPLE_TYPE_ERROR);
	probe.runtimes[0].tls_module = 2; /* loaded after the thread's vector was made */
	ck_assert_uint_eq(read_thread(0).type, SAMPLE_TYPE_EXTERNAL);
}
END_TEST

START_TEST(a_remembered_thread_is_believed_only_while_it_is_the_same)
{
	_Alignas(uint64_t) uint8_t room[THREAD_REREAD_BYTES];
	const struct thread_address *thread = &fixture.threads[0];
	struct thread_memo memo = { 0 };
	struct thread_reading reading;
#define REREAD() thread_probe_reread(&probe, &fixture.memory, thread->tid, &memo, room, &reading)
	ck_assert_int_eq(attach(), 0);
	ck_assert(!REREAD());
	thread_probe_read(&probe, &fixture.memory, thread->thread_pointer, thread->tid, &memo,
			  &reading);
	ck_assert_uint_eq(reading.type, SAMPLE_TYPE_EXTERNAL);

	put(AT_THREADS + 12, 1);
	ck_assert(REREAD());
	ck_assert_uint_eq(reading.type, SAMPLE_TYPE_MANAGED);
	put(AT_THREADS + 12, 0x7f00); /* as the allocator leaves freed memory */
	ck_assert(!REREAD());
	put(AT_THREADS + 12, 1);
	put(AT_THREADS + 424, thread->tid + 1);
	ck_assert(!REREAD());
}
END_TEST

static const struct {
	size_t at;
	uint64_t value;
	const char *reason;
} damages[] = {
	{ AT_DAC_TABLE + 16 * 8, 0, RUNTIME_NOT_STARTED },
	{ AT_THREADS + 2 * THREAD_BYTES + 232, ARENA + AT_THREADS + 232, "does not end" },
	{ AT_THREADS + 232, 0xdead, "does not end" },
	{ AT_THREADS + 232, 0, "finalizer" },
	{ AT_THREAD_STORE + 184, 1000, "thread count" },
	{ AT_RANGE_MAP, ARENA + AT_RANGE_MAP, "code map" },
};

START_TEST(a_layout_that_does_not_fit_is_refused)
{
	put(damages[_i].at, damages[_i].value);
	assert_refused(-EAGAIN, damages[_i].reason);
}
END_TEST

static struct target_memory uncounted;
static unsigned n_reads;

static int count_read(void *source, uint64_t address, void *out, size_t size)
{
	n_reads++;
	return memory_read(&uncounted, address, out, size);
}

START_TEST(a_cycle_of_threads_is_found_in_few_reads)
{
	put(AT_THREADS + 2 * THREAD_BYTES + 232, ARENA + AT_THREADS + THREAD_BYTES + 232);
	uncounted = fixture.memory;
	fixture.memory.read = count_read;
	assert_refused(-EAGAIN, "does not end");
	ck_assert_uint_gt(n_reads, 0);
	ck_assert_uint_lt(n_reads, 1000);
}

#define ENDLESS_LIST UINT64_C(0x600000000000)

static int read_endless_list(void *source, uint64_t address, void *out, size_t size)
{
	if (address - ENDLESS_LIST >= UINT32_MAX || size != sizeof(uint64_t))
		return memory_read(&uncounted, address, out, size);
	n_reads++;
	memcpy(out, &(uint64_t){ address + size }, size);
	return 0;
}

START_TEST(a_list_of_threads_that_never_repeats_ends_at_the_limit)
{
	put(AT_THREADS + 2 * THREAD_BYTES + 232, ENDLESS_LIST);
	uncounted = fixture.memory;
	fixture.memory.read = read_endless_list;
	assert_refused(-EAGAIN, "does not end");
	ck_assert_uint_eq(3 + n_reads, RUNTIME_MAX_THREADS);
}
END_TEST

START_TEST(threads_of_another_process_are_refused)
{
	fixture.threads[0].tid = fixture.threads[1].tid = 1;
	assert_refused(-EAGAIN, "not the process's");
}
END_TEST

static const struct {
	const char *version, *json, *reason;
} strangers[] = {
	{ "7.0.2024.1", NULL, ".NET 7.0.20 is not supported" },
	{ "4.700.22.1", NULL, "3 or older" },
	{ "none", NULL, "does not say" },
	{ "8.0.3126.1", "{\"version\": 3}", "unknown format" },
	{ "8.0.3126.1", "{\"version\": 0, \"baseline\": \"net9\"}", "unknown format" },
	{ "8.0.3126.1", "{\"version\": 0", "unknown format" },
	{ "8.0.3126.1", "{\"version\": 0, \"contracts\": {\"Thread\": \"c2\"}}",
	  "Thread contract" },
	{ "12.0.28.1", "{\"version\": 2}", "newer nettraced" },
};

START_TEST(an_unknown_runtime_has_a_stated_reason)
{
	snprintf((char *)fixture.bytes + AT_VERSION, 64, "@(#)Version %s", strangers[_i].version);
	if (strangers[_i].json)
		runtime_fixture_describe(&fixture, strangers[_i].json);
	assert_refused(-EPROTONOSUPPORT, strangers[_i].reason);
}
END_TEST

START_TEST(a_descriptor_past_its_limit_is_refused)
{
	runtime_fixture_describe(&fixture, "{\"version\": 0}");
	memcpy(fixture.bytes + AT_DESCRIPTOR + 12, &(uint32_t){ DESCRIPTOR_MAX_JSON_BYTES + 1 }, 4);
	assert_refused(-EPROTONOSUPPORT, "unknown format");
}
END_TEST

START_TEST(native_aot_is_cooperative_without_a_frame)
{
	runtime_fixture_init(&fixture, FIXTURE_NATIVE_AOT);
	if (_i) { /* built without debugger support */
		fixture.module.addresses[NATIVE_AOT_DEBUG_HEADER] = 0;
		fixture.module.addresses[NATIVE_AOT_MANAGED_CODE] = ARENA;
		fixture.module.addresses[NATIVE_AOT_MODULES] = ARENA + AT_MODULE_END;
	}
	ck_assert_int_eq(attach(), 0);
	ck_assert_str_eq(fixture.info.version, "10.0.12");
	ck_assert_ptr_nonnull(strstr(fixture.info.reason, ".dbg is missing"));
	ck_assert_uint_eq(read_thread(0).type, SAMPLE_TYPE_MANAGED);
	ck_assert_uint_eq(read_thread(1).type, SAMPLE_TYPE_EXTERNAL);
}
END_TEST

START_TEST(native_aot_is_refused_if_a_frame_contradicts_the_offset)
{
	runtime_fixture_init(&fixture, FIXTURE_NATIVE_AOT);
	put(AT_STACK + 16, 0);
	assert_refused(-EAGAIN, "transition frame");
}
END_TEST

START_TEST(native_aot_needs_no_frame)
{
	runtime_fixture_init(&fixture, FIXTURE_NATIVE_AOT);
	put(AT_SECOND_AOT_THREAD + 72, _i ? UINT64_MAX : 0);
	ck_assert_int_eq(attach(), 0);
	ck_assert_uint_eq(read_thread(0).type, SAMPLE_TYPE_MANAGED);
}
END_TEST

START_TEST(native_aot_with_an_unknown_contract_is_refused)
{
	runtime_fixture_init(&fixture, FIXTURE_NATIVE_AOT);
	fixture.module.addresses[NATIVE_AOT_DEBUG_HEADER] = 0;
	runtime_fixture_describe(&fixture,
				 _i ? "{\"version\":2,\"contracts\":{\"Thread\":\"n1\"}}"
				    : "{\"version\":2,\"contracts\":{\"Thread\":\"n2\"}}");
	assert_refused(-EPROTONOSUPPORT, _i ? "lacks ThreadStore." : "n2 of the Thread contract");
}
END_TEST

START_TEST(a_runtime_that_is_refused_leaves_the_others_traced)
{
	ck_assert_int_eq(runtime_fixture_start(&fixture), 0);
	ck_assert_int_eq(runtime_set_add(&fixture.runtimes, &mono_kind, &fixture.module), 0);
	ck_assert_int_eq(runtime_fixture_attach(&fixture, &probe), 0);
	ck_assert_str_eq(fixture.info.name, "CoreCLR");
	ck_assert_ptr_nonnull(strstr(fixture.info.reason, "(Mono) is not traced"));
}
END_TEST

START_TEST(a_runtime_that_has_not_started_is_asked_again)
{
	const struct native_exporter late = { .addresses[NATIVE_AOT_DEBUG_HEADER] =
						      ARENA + AT_DEBUG_HEADER };
	memcpy(fixture.bytes + AT_DEBUG_HEADER, "DNDH\5", 6);
	ck_assert_int_eq(runtime_fixture_start(&fixture), 0);
	ck_assert_int_eq(runtime_set_add(&fixture.runtimes, &native_aot_kind, &late), 0);
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(runtime_fixture_attach(&fixture, &probe), 1);
		ck_assert_uint_eq(probe.n_runtimes, 1);
		ck_assert_ptr_nonnull(strstr(fixture.info.reason, RUNTIME_NOT_STARTED));
	}
}
END_TEST

static int locate(size_t at, struct code_location *location)
{
	struct clr_layout layout;
	fixture.info.major = 8;
	ck_assert_int_eq(clr_layout_read(&layout, &fixture.memory, NULL, ARENA + AT_DAC_TABLE,
					 &fixture.info),
			 0);
	_cleanup_(code_map_deinit) struct code_map map = { .layout = &layout,
							   .memory = &fixture.memory };
	return code_map_find(&map, ARENA + at, location);
}

START_TEST(every_byte_of_a_method_leads_to_its_start)
{
	struct code_location location;
	if (_i) /* from .NET 10 on, a word within a long method points at its start */
		memcpy(fixture.bytes + AT_NIBBLE_MAP + 12, &(uint32_t){ 0x100 + 9 + 2 }, 4);
	for (size_t at = AT_LONG_METHOD; at < AT_LONG_METHOD + 0x412; at++) {
		ck_assert_int_eq(locate(at, &location), 0);
		ck_assert(location.kind == CODE_JIT &&
			  location.jit.start == ARENA + AT_LONG_METHOD);
	}
	ck_assert_int_eq(locate(AT_LONG_METHOD - 1, &location), -ESTALE);
	ck_assert_int_eq(locate(AT_LONG_METHOD + 0x412, &location), -ESTALE);
	ck_assert_int_eq(locate(AT_STACK, &location), -ENOENT);
}
END_TEST

START_TEST(every_function_of_an_image_is_found)
{
	struct code_location location;
	for (uint32_t i = 0; i < N_IMAGE_FUNCTIONS; i++) {
		ck_assert_int_eq(locate(AT_IMAGE_CODE + 16 * i + i % 16, &location), 0);
		ck_assert(location.kind == CODE_READY_TO_RUN && location.ready_to_run.index == i);
	}
	ck_assert_int_eq(locate(AT_IMAGE_CODE + 16 * N_IMAGE_FUNCTIONS, &location), 0);
	ck_assert_int_eq(location.kind, CODE_IMPORT_THUNK);
}
END_TEST

START_TEST(a_cycle_of_fragments_ends)
{
	struct code_location location;
	put(AT_FRAGMENTS + 32, ARENA + AT_FRAGMENTS);
	ck_assert_int_eq(locate(AT_STACK, &location), -ENOENT);
	ck_assert_uint_lt(fixture.n_reads, 1000);
}
END_TEST

static const struct {
	const char *text;
	uint64_t coreclr_ms, native_aot_ms;
} rates[] = {
	{ "10", 16, 10 }, { "0x10", 16, 0 },	  { "10ms", 16, 0 },
	{ " 5", 5, 0 },	  { "0", 0, 0 },	  { "", 0, 0 },
	{ "zzz", 0, 0 },  { "9999", 2000, 2000 }, { "100000000", 0, 2000 },
};

START_TEST(each_runtime_reads_the_rate_its_own_way)
{
	ck_assert_uint_eq(sampling_rate_parse(rates[_i].text, RATE_SYNTAX_HEXADECIMAL),
			  rates[_i].coreclr_ms * NS_PER_MS);
	ck_assert_uint_eq(sampling_rate_parse(rates[_i].text, RATE_SYNTAX_DECIMAL),
			  rates[_i].native_aot_ms * NS_PER_MS);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, the_probe_reads_each_threads_mode);
	tcase_add_test(tests, a_remembered_thread_is_believed_only_while_it_is_the_same);
	tcase_add_loop_test(tests, a_layout_that_does_not_fit_is_refused, 0, ARRAY_SIZE(damages));
	tcase_add_test(tests, a_cycle_of_threads_is_found_in_few_reads);
	tcase_add_test(tests, a_list_of_threads_that_never_repeats_ends_at_the_limit);
	tcase_add_test(tests, threads_of_another_process_are_refused);
	tcase_add_loop_test(tests, an_unknown_runtime_has_a_stated_reason, 0,
			    ARRAY_SIZE(strangers));
	tcase_add_test(tests, a_descriptor_past_its_limit_is_refused);
	tcase_add_loop_test(tests, native_aot_is_cooperative_without_a_frame, 0, 2);
	tcase_add_test(tests, native_aot_is_refused_if_a_frame_contradicts_the_offset);
	tcase_add_loop_test(tests, native_aot_needs_no_frame, 0, 2);
	tcase_add_loop_test(tests, native_aot_with_an_unknown_contract_is_refused, 0, 2);
	tcase_add_test(tests, a_runtime_that_is_refused_leaves_the_others_traced);
	tcase_add_test(tests, a_runtime_that_has_not_started_is_asked_again);
	tcase_add_loop_test(tests, every_byte_of_a_method_leads_to_its_start, 0, 2);
	tcase_add_test(tests, every_function_of_an_image_is_found);
	tcase_add_test(tests, a_cycle_of_fragments_ends);
	tcase_add_loop_test(tests, each_runtime_reads_the_rate_its_own_way, 0, ARRAY_SIZE(rates));
}
