/* Mono's structures, whole and damaged. */
#define PROBE_READER
#include "base/memory.h"

static int probe_read(const void *source, uint64_t address, void *out, uint32_t size)
{
	return memory_read(source, address, out, size);
}

#include "base/clock.h"
#include "daemon/runtime/mono/body.h"
#include "daemon/runtime/mono/code.h"
#include "daemon/runtime/mono/code_table.h"
#include "daemon/runtime/mono/globals.h"
#include "daemon/runtime/mono/layout.h"
#include "tests/unit/support/mono_fixture.h"
#include "tests/unit/support/unit.h"

#define FIRST_RECORD (MONO_THREADS + MONO_THREAD_RECORD)

static struct mono_fixture fixture;
static struct code code;

static void set_up(void)
{
	mono_fixture_init(&fixture);
}

static void tear_down(void)
{
	mono_fixture_deinit(&fixture);
}

static void put(uint64_t address, uint64_t word)
{
	mono_fixture_put(&fixture, address, word);
}

/* Returns a time that lies in the batch, and after all that came before. */
static uint64_t start_batch(void)
{
	uint64_t sample_ns = clock_now();
	mono_kind.refresh(fixture.runtime, clock_now() + 1);
	return sample_ns;
}

static uint64_t start(void)
{
	ck_assert_msg(mono_fixture_start(&fixture) == 0, "%s", fixture.info.reason);
	return start_batch();
}

static int find(enum mono_piece piece, unsigned offset, uint64_t time_ns)
{
	struct code_address address = { mono_piece_start(piece) + offset,
					offset == MONO_RETURN_OFFSET };
	return mono_kind.find_code(fixture.runtime, address, time_ns, &code);
}

static uint32_t first_threads_type(void)
{
	struct thread_reading reading;
	return runtime_probe_read(&fixture.probe, &fixture.arena.memory, MONO_THREADS, 100, NULL,
				  &reading);
}

START_TEST(the_type_follows_the_threads_state)
{
	/* Starting and detached; running, in four ways; blocking, in four ways; and no state. */
	static const char types[] = "xxmmmmxxxxe";
	bool is_preemptive = _i;

	put(MONO_SUSPENSION_VARIABLE, is_preemptive ? MONO_PREEMPTIVE : MONO_HYBRID);
	start();
	ck_assert_int_eq(strstr(fixture.info.reason, "preemptive") != NULL, is_preemptive);
	for (unsigned state = 0; state < strlen(types); state++) {
		put(FIRST_RECORD + MONO_RECORD_STATE, state | 0x180);
		ck_assert_uint_eq(first_threads_type(),
				  types[state] == 'e' || (is_preemptive && state >= 2)
					  ? SAMPLE_TYPE_ERROR
				  : types[state] == 'm' ? SAMPLE_TYPE_MANAGED
							: SAMPLE_TYPE_EXTERNAL);
	}
}
END_TEST

START_TEST(another_threads_record_is_an_error_and_none_is_external)
{
	start();
	put(FIRST_RECORD + MONO_RECORD_ID, MONO_THREADS + MONO_THREAD_BYTES);
	ck_assert_uint_eq(first_threads_type(), SAMPLE_TYPE_ERROR);
	put(MONO_THREADS + MONO_THREAD_OBJECT + MONO_THREAD_RECORD_IN_6_8, 0);
	ck_assert_uint_eq(first_threads_type(), SAMPLE_TYPE_EXTERNAL);
}
END_TEST

static const struct {
	uint64_t address, word;
	int result;
	const char *reason;
} damages[] = {
	{ MONO_VERSION, 0x302e33312e36 /* "6.13.0" */, -EPROTONOSUPPORT, "Mono 6.13.0 is not" },
	{ MONO_VERSION, 0, -EPROTONOSUPPORT, "does not give its version" },
	{ MONO_ROOT_VARIABLE, 0, -EAGAIN, RUNTIME_NOT_STARTED },
	{ MONO_DOMAIN_LIST, MONO_GUEST, -EAGAIN, "list of domains" },
	{ MONO_SUSPENSION_VARIABLE, 4, -EAGAIN, "how it suspends" },
	{ FIRST_RECORD + MONO_RECORD_ID, 1, -EAGAIN, "its threads" },
	{ FIRST_RECORD + MONO_RECORD_STATE, 10, -EAGAIN, "its threads" },
	{ MONO_ROOT_TABLE + MONO_TABLE_DOMAIN, MONO_GUEST, -EAGAIN, "table of code" },
	{ MONO_IMAGE + MONO_IMAGE_ASSEMBLY, MONO_IMAGE, -EAGAIN, "table of code" },
	{ MONO_UNWIND_LIST, MONO_UNWIND_LIST + 0x40, -EAGAIN, "table of code" },
};

START_TEST(a_layout_that_does_not_fit_is_refused)
{
	put(damages[_i].address, damages[_i].word);
	ck_assert_int_eq(mono_fixture_start(&fixture), damages[_i].result);
	ck_assert_msg(strstr(fixture.info.reason, damages[_i].reason), "%s", fixture.info.reason);
}
END_TEST

START_TEST(a_blocking_thread_contradicts_preemptive_suspension)
{
	put(MONO_SUSPENSION_VARIABLE, MONO_PREEMPTIVE);
	put(FIRST_RECORD + MONO_RECORD_STATE, 6);
	ck_assert_int_eq(mono_fixture_start(&fixture), -EAGAIN);
}
END_TEST

static const struct {
	enum mono_piece piece;
	const char *scope, *name, *signature;
} methods[] = {
	{ PIECE_TOTAL, "Shop.Cart", "Total", "instance int64  (int32,value class System.Guid)" },
	{ PIECE_IN_GUEST, "Shop.Cart", "Total", "instance int64  (int32,value class System.Guid)" },
	{ PIECE_PRECOMPILED, "Shop.Cart+Line`1", "Add", "instance void  (!0)" },
	{ PIECE_DYNAMIC, "dynamicClass", "Compiled", "int64  (class Shop.Cart[]&)" },
};

START_TEST(every_byte_of_a_method_has_its_name_and_its_rule)
{
	uint64_t time_ns = start();
	for (unsigned offset = 0; offset < MONO_METHOD_BYTES; offset++) {
		ck_assert_int_eq(find(methods[_i].piece, offset, time_ns), 0);
		ck_assert_str_eq(code.function->module, "Shop");
		ck_assert_str_eq(code.function->scope, methods[_i].scope);
		ck_assert_str_eq(code.function->name, methods[_i].name);
		ck_assert_str_eq(code.function->signature, methods[_i].signature);
		ck_assert_int_eq(code.rule.kind, RULE_EXACT);
		bool has_frame = offset >= 4 && offset != MONO_EPILOG_OFFSET + 4;
		ck_assert_int_eq(code.rule.cfa_offset, has_frame ? 32 : 8);
	}
}
END_TEST

START_TEST(what_is_no_method_is_a_stub_or_nothing)
{
	uint64_t time_ns = start();
	ck_assert_int_eq(find(PIECE_TRAMPOLINE, 0, time_ns), 0);
	ck_assert_str_eq(code.function->name, "rgctx_fetch_trampoline");
	ck_assert_int_eq(find(PIECE_PRECOMPILED, MONO_METHOD_BYTES, time_ns), 0);
	ck_assert_str_eq(code.function->name, "aot_stub");
	ck_assert_int_eq(code.rule.cfa_offset, 8);
	ck_assert_int_eq(find(PIECE_TOTAL, MONO_METHOD_BYTES, time_ns), -ENOENT);
	ck_assert(mono_kind.has_precompiled(fixture.runtime, mono_piece_start(PIECE_PRECOMPILED)));
	ck_assert(!mono_kind.has_precompiled(fixture.runtime, mono_piece_start(PIECE_TOTAL)));
}
END_TEST

START_TEST(a_token_that_disagrees_with_the_name_gives_none)
{
	uint64_t time_ns = start();
	put(MONO_OWNERS + PIECE_TOTAL * MONO_ENTRY_BYTES, UINT64_C(0x06000002) << 32);
	ck_assert_int_eq(find(PIECE_TOTAL, 0, time_ns), -ENOENT);
}
END_TEST

START_TEST(a_return_address_that_follows_no_call_is_a_fault)
{
	uint64_t time_ns = start();
	struct code_address address = { mono_piece_start(PIECE_TOTAL) + 4, true };
	ck_assert_int_eq(mono_kind.find_code(fixture.runtime, address, time_ns, &code), 0);
	ck_assert_int_eq(code.rule.cfa_offset, 32 + MONO_FAULT_GAP_IN_6_8);
}
END_TEST

START_TEST(a_dynamic_method_does_not_name_its_predecessors_samples)
{
	uint64_t time_ns = start();
	bool was_known = _i & 1, has_same_name = _i & 2;

	if (was_known)
		ck_assert_int_eq(find(PIECE_DYNAMIC, 0, time_ns), 0);
	mono_fixture_bury_dynamic_method(&fixture);
	if (!has_same_name)
		fixture_rename(&fixture.arena, "Compiled", "Replaced");
	ck_assert_int_eq(find(PIECE_DYNAMIC, 0, start_batch()), -EBUSY);
	ck_assert_int_eq(find(PIECE_DYNAMIC, 0, start_batch()), 0);
	ck_assert_str_eq(code.function->name, has_same_name ? "Compiled" : "Replaced");
}
END_TEST

START_TEST(a_domains_code_goes_with_it)
{
	ck_assert_int_eq(find(PIECE_IN_GUEST, 0, start()), 0);
	ck_assert_int_eq(code.lifetime, CODE_FOR_BATCH);
	ck_assert_int_eq(find(PIECE_TOTAL, 0, start_batch()), 0);
	put(MONO_GUEST + MONO_DOMAIN_SERIAL, 2); /* another at the same address */
	uint64_t time_ns = start_batch();
	ck_assert_int_eq(find(PIECE_IN_GUEST, 0, time_ns), -EBUSY);
	ck_assert_int_eq(find(PIECE_TOTAL, 0, time_ns), 0);
	ck_assert_int_eq(find(PIECE_IN_GUEST, 0, start_batch() + 1), 0);
	put(MONO_DOMAIN_LIST + sizeof(uint64_t), 0);
	ck_assert_int_eq(find(PIECE_IN_GUEST, 0, start_batch()), -ENOENT);
}
END_TEST

START_TEST(the_root_domain_does_not_name_an_unloaded_domains_samples)
{
	start();
	put(MONO_DOMAIN_LIST + sizeof(uint64_t), 0);
	uint64_t time_ns = start_batch();
	ck_assert_int_eq(find(PIECE_TOTAL, 0, time_ns), -EBUSY);
	ck_assert_int_eq(find(PIECE_PRECOMPILED, 0, time_ns), 0);
	ck_assert_int_eq(find(PIECE_TOTAL, 0, start_batch() + 1), 0);
	ck_assert_int_eq(code.lifetime, CODE_LASTING);
}
END_TEST

/* Memory beside the fixture's: as many domains as there may be, with one table of tombstones. */
#define CROWD UINT64_C(0x500000000000)
#define IN_CROWD(member) (CROWD + offsetof(struct crowd, member))
static struct crowd {
	uint64_t list[MONO_MAX_DOMAINS];
	uint32_t domains[MONO_MAX_DOMAINS][MONO_DOMAIN_AOT_TABLE / 4];
	uint64_t table[MONO_TABLE_CHUNKS / 8 + 128];
	uint64_t chunk[MONO_CHUNK_ENTRIES / 8 + MONO_CHUNK_MAX_ENTRIES];
	struct mono_entry tombstone;
} crowd;
static struct target_memory without_crowd;
static size_t n_reads;

static int read_with_crowd(void *source, uint64_t address, void *out, size_t size)
{
	n_reads++;
	if (address < CROWD || address - CROWD + size > sizeof(crowd))
		return memory_read(&without_crowd, address, out, size);
	memcpy(out, (const char *)&crowd + (address - CROWD), size);
	return 0;
}

static void put_crowd(void)
{
	const uint64_t table = IN_CROWD(table);

	crowd.list[0] = MONO_ROOT;
	for (size_t id = 1; id < MONO_MAX_DOMAINS; id++) {
		crowd.list[id] = IN_CROWD(domains) + id * sizeof(*crowd.domains);
		crowd.domains[id][MONO_DOMAIN_ID / 4] = id;
		memcpy(&crowd.domains[id][MONO_DOMAIN_CODE_TABLE / 4], &table, sizeof(table));
	}
	crowd.table[MONO_TABLE_N_CHUNKS / 8] = ARRAY_SIZE(crowd.table) - MONO_TABLE_CHUNKS / 8;
	for (size_t i = MONO_TABLE_CHUNKS / 8; i < ARRAY_SIZE(crowd.table); i++)
		crowd.table[i] = IN_CROWD(chunk);
	crowd.chunk[0] = (uint64_t)MONO_CHUNK_MAX_ENTRIES << 8 * MONO_CHUNK_N_ENTRIES;
	crowd.chunk[MONO_CHUNK_CODE_END / 8] = crowd.tombstone.start = CROWD;
	for (size_t i = MONO_CHUNK_ENTRIES / 8; i < ARRAY_SIZE(crowd.chunk); i++)
		crowd.chunk[i] = IN_CROWD(tombstone);
	put(MONO_LIST_VARIABLE, IN_CROWD(list));
	put(MONO_SIZE_VARIABLE, MONO_MAX_DOMAINS);
	without_crowd = fixture.arena.memory;
	fixture.arena.memory.read = read_with_crowd;
}

START_TEST(many_domains_do_not_multiply_the_reads_for_one_address)
{
	start();
	put_crowd();
	uint64_t time_ns = start_batch();
	n_reads = 0;
	ck_assert_int_eq(find(PIECE_TOTAL, MONO_METHOD_BYTES, time_ns), -ENOENT);
	ck_assert_uint_ge(n_reads, READER_MAX_READS);
	/* It searches twice, and finishes the domain in which it reaches the limit. */
	ck_assert_uint_le(n_reads, 2 * (MONO_CODE_MAX_SEARCH_READS + READER_MAX_READS));
}
END_TEST

START_TEST(a_thread_has_the_name_that_mono_keeps)
{
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	const struct named_thread thread = { .tid = 100, .thread_pointer = MONO_THREADS };

	start();
	ck_assert_int_eq(mono_kind.read_thread_name(fixture.runtime, &thread, &name), -ENODATA);
	put(MONO_THREADS + MONO_THREAD_OBJECT + MONO_THREAD_NAME, MONO_DYNAMIC_NAME);
	ck_assert_int_eq(mono_kind.read_thread_name(fixture.runtime, &thread, &name), 0);
	ck_assert_str_eq(buffer_string(&name), "Compiled");
}
END_TEST

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

START_TEST(unwind_operations_that_cannot_be_used_give_no_rule)
{
	/* push rbp; mov rbp, rsp */
	struct frame_rule rule = mono_unwind_rule(
		BYTES("\x0c\x07\x08\x90\x01\x41\x0e\x10\x86\x02\x43\x0d\x06"), 4, 9);
	ck_assert(rule.kind == RULE_EXACT && rule.cfa_base == REGISTER_FP &&
		  rule.cfa_offset == 16 && rule.fp_place == -16 && rule.return_place == -8);

	ck_assert_int_eq(mono_unwind_rule(BYTES(""), 0, 9).kind, RULE_NONE);
	ck_assert_int_eq(mono_unwind_rule(BYTES("\x0c\x07\x08"), 0, 9).kind, RULE_NONE);
	ck_assert_int_eq(mono_unwind_rule(BYTES("\x90\x01\x0c\x07"), 0, 9).kind, RULE_NONE);
	ck_assert_int_eq(mono_unwind_rule(BYTES("\x90\x01\x0c\x7f\x08"), 0, 9).kind, RULE_NONE);
	ck_assert_int_eq(mono_unwind_rule(BYTES("\x90\x01\x0c\x07\x08\x0f"), 0, 9).kind, RULE_NONE);
}
END_TEST

START_TEST(sequence_points_must_be_in_order_and_within_the_body)
{
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	const struct mono_body plain = { .size = 20 },
			       debugged = { .size = 20, .has_debugger_points = true };
	const struct mono_point expected[] = { { 4, 5 }, { 10, 2 } };

	ck_assert_int_eq(mono_points_decode(BYTES("\x0a\x08\x05\x0c"), &plain, &out), 0);
	ck_assert(out.size == sizeof(expected) && !memcmp(out.bytes, expected, out.size));
	buffer_clear(&out);
	/* The entry, which is at -1 and has one successor; the same two; and the exit. */
	ck_assert_int_eq(mono_points_decode(BYTES("\x01\0\0\x01\x01"
						  "\x0c\x08\0\0"
						  "\x05\x0c\0\0"
						  "\0\x02\x02\0"),
					    &debugged, &out),
			 0);
	ck_assert(out.size == sizeof(expected) && !memcmp(out.bytes, expected, out.size));

	ck_assert_int_eq(mono_points_decode(BYTES("\x0a\x08\x02\x01"), &plain, &out), -EBADMSG);
	ck_assert_int_eq(mono_points_decode(BYTES("\x0a\x2a"), &plain, &out), -EBADMSG);
	ck_assert_int_eq(mono_points_decode(BYTES("\x0a"), &plain, &out), -EBADMSG);
}
END_TEST

START_TEST(another_cpu_is_refused)
{
	ck_assert_int_eq(mono_fixture_start(&fixture), -EPROTONOSUPPORT);
	ck_assert_ptr_nonnull(strstr(fixture.info.reason, "only on x86-64"));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	if (ARCH_ELF_MACHINE != MONO_ELF_MACHINE) {
		tcase_add_test(tests, another_cpu_is_refused);
		return;
	}
	tcase_add_loop_test(tests, the_type_follows_the_threads_state, 0, 2);
	tcase_add_test(tests, another_threads_record_is_an_error_and_none_is_external);
	tcase_add_loop_test(tests, a_layout_that_does_not_fit_is_refused, 0, ARRAY_SIZE(damages));
	tcase_add_test(tests, a_blocking_thread_contradicts_preemptive_suspension);
	tcase_add_loop_test(tests, every_byte_of_a_method_has_its_name_and_its_rule, 0,
			    ARRAY_SIZE(methods));
	tcase_add_test(tests, what_is_no_method_is_a_stub_or_nothing);
	tcase_add_test(tests, a_token_that_disagrees_with_the_name_gives_none);
	tcase_add_test(tests, a_return_address_that_follows_no_call_is_a_fault);
	tcase_add_loop_test(tests, a_dynamic_method_does_not_name_its_predecessors_samples, 0, 4);
	tcase_add_test(tests, a_domains_code_goes_with_it);
	tcase_add_test(tests, the_root_domain_does_not_name_an_unloaded_domains_samples);
	tcase_add_test(tests, many_domains_do_not_multiply_the_reads_for_one_address);
	tcase_add_test(tests, a_thread_has_the_name_that_mono_keeps);
	tcase_add_test(tests, unwind_operations_that_cannot_be_used_give_no_rule);
	tcase_add_test(tests, sequence_points_must_be_in_order_and_within_the_body);
}
