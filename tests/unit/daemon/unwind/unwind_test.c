#include "base/clock.h"
#include "daemon/arch/arch.h"
#include "tests/unit/support/runtime_fixture.h"
#include "tests/unit/support/unit.h"

#define SMALL_FRAME_WORDS 8 /* 40 bytes, rbx, rbp and the return address */

static struct runtime_fixture fixture;
static uint64_t stack[3000 * SMALL_FRAME_WORDS];
static const struct frame *frames[STACK_MAX_FRAMES];
static struct walk_result result;
static struct thread_reading reading;

static void set_up(void)
{
	runtime_fixture_init(&fixture, FIXTURE_CORECLR);
	ck_assert_int_eq(runtime_fixture_start(&fixture), 0);
}

static void tear_down(void)
{
	runtime_fixture_deinit(&fixture);
}

static void assert_rule(struct frame_rule rule, int base, int offset, int fp_place)
{
	ck_assert_int_eq(rule.cfa_base, base);
	ck_assert_int_eq(rule.cfa_offset, offset);
	ck_assert_int_eq(rule.fp_place, fp_place);
}

START_TEST(each_instruction_of_a_method_has_its_rule)
{
	static const int expected[][3] = { { 0, 8, 0 },	    { 1, 16, -16 },  { 2, 24, -16 },
					   { 6, 64, -16 },  { 11, 64, -16 }, { 15, 24, -16 },
					   { 16, 16, -16 }, { 17, 8, 0 } };
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		struct code_address address = { ARENA + AT_SMALL_METHOD + expected[i][0], false };
		assert_rule(steps_find(&fixture.steps, address, 0)->rule, REGISTER_SP,
			    expected[i][1], expected[i][2]);
	}
}
END_TEST

#define STACK_ADDRESS UINT64_C(0x7000000)

/* `depth` frames of the small method, from word `first` on. */
static void fill_stack(size_t first, size_t depth)
{
	for (size_t i = 1; i < depth; i++)
		stack[first + i * SMALL_FRAME_WORDS - 1] = ARENA + AT_SMALL_RETURN;
}

static enum unwind_stop walk(size_t pc, size_t n_words)
{
	struct registers registers = {
		.values = { [REGISTER_PC] = ARENA + pc, [REGISTER_SP] = STACK_ADDRESS }
	};
	struct unwind_input input = {
		.registers = &registers,
		.reading = reading,
		.windows = { { STACK_ADDRESS, n_words * sizeof(*stack), (uint8_t *)stack } },
	};
	result = (struct walk_result){ .frames = frames };
	return walk_stack(&fixture.steps, &(struct last_stack){ 0 }, &input, &result);
}

static void start_batch(void)
{
	page_cache_expire(&fixture.pages);
	steps_start_batch(&fixture.steps, clock_now());
}

START_TEST(each_way_of_stopping_is_told_apart)
{
	fill_stack(0, 3000);
	ck_assert_int_eq(walk(AT_SMALL_RETURN, ARRAY_SIZE(stack)), UNWIND_TOO_DEEP);
	ck_assert_uint_eq(result.n_frames, STACK_MAX_FRAMES);
	ck_assert_int_eq(walk(AT_SMALL_RETURN, 20), UNWIND_BEYOND_COPY);
	ck_assert_uint_eq(result.n_frames, 3);
	stack[7] = 0;
	ck_assert_int_eq(walk(AT_SMALL_RETURN, 20), UNWIND_BAD_FRAME);
	stack[7] = ARENA + AT_STACK + 8;
	ck_assert_int_eq(walk(AT_SMALL_RETURN, 20), UNWIND_UNKNOWN_CODE);
	fixture.bytes[AT_HEAP + 0x880 + 48] = 0;
	start_batch();
	ck_assert_int_eq(walk(AT_LONG_METHOD + 100, 20), UNWIND_NO_RULE);
}
END_TEST

START_TEST(a_stub_is_left_whatever_it_has_pushed)
{
	stack[0] = 42;
	stack[1] = ARENA + AT_SMALL_RETURN;
	for (size_t pc = AT_STUB + 1; pc <= AT_STUB + 2; pc++) {
		ck_assert_int_eq(walk(pc, 4), UNWIND_BEYOND_COPY);
		ck_assert_uint_eq(result.n_frames, 2);
		ck_assert_str_eq(frames[0]->function->name, "InterfaceResolveStub");
	}
}
END_TEST

START_TEST(a_hijacked_return_address_is_put_back)
{
	stack[7] = 0xbad;
	reading = (struct thread_reading){ .hijacked_location = STACK_ADDRESS + 56,
					   .hijacked_return = ARENA + AT_SMALL_RETURN };
	ck_assert_int_eq(walk(AT_SMALL_RETURN, 10), UNWIND_BEYOND_COPY);
	ck_assert_uint_eq(result.n_frames, 2);
}
END_TEST

START_TEST(a_cached_stack_reads_nothing_and_outlives_its_process)
{
	fill_stack(0, 5);
	walk(AT_SMALL_RETURN, 39);
	uint64_t n_reads = fixture.n_reads;
	walk(AT_SMALL_RETURN, 39);
	ck_assert_uint_eq(fixture.n_reads, n_reads);

	fixture.error = -ESRCH;
	for (int i = 0; i < 3; i++) {
		start_batch();
		ck_assert_int_eq(walk(AT_SMALL_RETURN, 39), UNWIND_BEYOND_COPY);
		ck_assert_uint_eq(result.n_frames, 5);
	}
}
END_TEST

START_TEST(the_table_of_steps_stops_growing)
{
	for (uint64_t pc = 1; pc < STEPS_MAX + STEPS_MAX / 4; pc++)
		steps_find(&fixture.steps, (struct code_address){ pc, true }, 0);
	ck_assert_uint_eq(fixture.steps.n_sets * STEPS_PER_SET, STEPS_MAX);
	ck_assert_int_eq(walk(AT_SMALL_RETURN, 4), UNWIND_BEYOND_COPY);
}
END_TEST

START_TEST(the_table_of_steps_stays_within_its_users_share)
{
	struct ledger *ledger;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	ledger_set_capacity(ledger, RESOURCE_MEMORY, 256 << 10);
	fixture.steps.memory.payer = (struct payer){ ledger, 1000 };
	for (uint64_t pc = 1; pc < STEPS_MAX / 4; pc++)
		steps_find(&fixture.steps, (struct code_address){ pc, true }, 0);
	ck_assert_uint_eq(fixture.steps.n_sets * STEPS_PER_SET * sizeof(struct step), 128 << 10);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 128 << 10);
	ck_assert_int_eq(walk(AT_SMALL_RETURN, 4), UNWIND_BEYOND_COPY);
	steps_deinit(&fixture.steps);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	fixture.steps.memory.payer.ledger = NULL;
	ledger_free(ledger);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, each_instruction_of_a_method_has_its_rule);
	tcase_add_test(tests, each_way_of_stopping_is_told_apart);
	tcase_add_test(tests, a_stub_is_left_whatever_it_has_pushed);
	tcase_add_test(tests, a_hijacked_return_address_is_put_back);
	tcase_add_test(tests, a_cached_stack_reads_nothing_and_outlives_its_process);
	tcase_add_test(tests, the_table_of_steps_stops_growing);
	tcase_add_test(tests, the_table_of_steps_stays_within_its_users_share);
}
