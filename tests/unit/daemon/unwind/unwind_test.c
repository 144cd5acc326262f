#include "base/clock.h"
#include "daemon/runtime/inference.h"
#include "daemon/runtime/instruction.h"
#include "daemon/runtime/unwind_record.h"
#include "tests/unit/support/runtime_fixture.h"
#include "tests/unit/support/unit.h"

#define BYTES(text) text, sizeof(text) - 1
#define SMALL_FRAME_WORDS 8 /* 40 bytes, rbx, rbp and the return address */
#define AT_SCRATCH 0x9000

static struct runtime_fixture fixture;
static uint64_t stack[3000 * SMALL_FRAME_WORDS];
static const struct function *frames[STACK_MAX_FRAMES];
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

static const struct {
	const char *bytes;
	size_t size;
	enum operation operation;
	int32_t value;
} instructions[] = {
	{ BYTES("\x48\x81\xec\x00\x01\x00\x00"), OPERATION_ADD_SP, -256 },
	{ BYTES("\x48\x8d\x64\x24\xe0"), OPERATION_ADD_SP, -32 },
	{ BYTES("\x49\x83\xc4\x08"), OPERATION_OTHER, 8 }, /* r12, not rsp */
	{ BYTES("\x48\x8d\x65\xd8"), OPERATION_SP_FROM_BP, -40 },
	{ BYTES("\x48\x83\xe4\xf0"), OPERATION_CLOBBER_SP, -16 },
	{ BYTES("\x48\xb8\1\2\3\4\5\6\7\x8"), OPERATION_OTHER, 0 },
	{ BYTES("\x66\x2e\x0f\x1f\x84\0\0\0\0\0"), OPERATION_OTHER, 0 },
	{ BYTES("\xc4\xe3\x7d\x18\xc1\x01"), OPERATION_OTHER, 1 },
	{ BYTES("\x62\xf1\xfe\x48\x6f\x46\x01"), OPERATION_OTHER, 0 },
	{ BYTES("\xf7\x05\0\0\0\0\2\0\0\0"), OPERATION_OTHER, 2 },
	{ BYTES("\x0f\x85\xf0\xff\xff\xff"), OPERATION_BRANCH, -16 },
	{ BYTES("\x41\xff\x53\x20"), OPERATION_CALL, 0 },
	{ BYTES("\xff\x25\xfa\x3f\0\0"), OPERATION_JUMP_THROUGH_MEMORY, 0 },
};

START_TEST(instructions_have_their_length_and_effect)
{
	const uint8_t *bytes = (const uint8_t *)instructions[_i].bytes;
	struct instruction decoded;
	ck_assert_int_eq(instruction_decode(bytes, instructions[_i].size, &decoded), 0);
	ck_assert_uint_eq(decoded.size, instructions[_i].size);
	ck_assert_int_eq(decoded.operation, instructions[_i].operation);
	ck_assert_int_eq(decoded.value, instructions[_i].value);
	ck_assert_int_eq(instruction_decode(bytes, instructions[_i].size - 1, &decoded), -EILSEQ);
}
END_TEST

static void assert_rule(struct frame_rule rule, int base, int offset, int bp_slot)
{
	ck_assert_int_eq(rule.cfa_base, base);
	ck_assert_int_eq(rule.cfa_offset, offset);
	ck_assert_int_eq(rule.bp_slot, bp_slot);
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

static int read_record(const char *bytes, size_t size, struct frame_rule *rule)
{
	memcpy(fixture.bytes + AT_SCRATCH, bytes, size);
	return unwind_record_rule(&fixture.memory, ARENA,
				  &(struct runtime_function){ 0, 0x100, AT_SCRATCH },
				  (struct code_address){ ARENA + 0x80, true }, rule);
}

START_TEST(records_with_a_frame_register_or_a_fault)
{
	struct frame_rule rule;
	/* push rbp; sub rsp, 0x1000; lea rbp, [rsp + 0x1000] */
	ck_assert_int_eq(read_record(BYTES("\x01\x10\x06\xf5"
					   "\x10\x0b\x00\x01\0\0\x08\x01\x00\x02\x01\x50"),
				     &rule),
			 0);
	assert_rule(rule, REGISTER_BP, 16, -16);
	ck_assert_int_eq(read_record(BYTES("\x01\x04\x01\x00\x04\x01"), &rule), -EBADMSG);
	ck_assert_int_eq(read_record(BYTES("\x03\x00\x00\x00"), &rule), -EBADMSG);
	/* Chained to itself. */
	ck_assert_int_eq(read_record(BYTES("\x21\0\0\0\0\0\0\0\0\1\0\0\x00\x90\0\0"), &rule),
			 -EBADMSG);
}
END_TEST

static struct frame_rule infer(const char *bytes, size_t size, bool is_return)
{
	memcpy(fixture.bytes + AT_SCRATCH, bytes, size);
	return infer_rule(&fixture.memory, (struct code_address){ ARENA + AT_SCRATCH, is_return },
			  SHAPE_FUNCTION);
}

START_TEST(code_without_unwind_data_is_followed_to_its_return)
{
	/* push rbp; mov rbp, rsp; and rsp, -32; leave; ret */
	assert_rule(infer(BYTES("\x55\x48\x89\xe5\x48\x83\xe4\xe0\xc9\xc3"), false), REGISTER_SP, 8,
		    SLOT_UNCHANGED);
	assert_rule(infer(BYTES("\xc9\xc3"), true), REGISTER_BP, 16, -16);
	/* je over; call abort; ret (the next function); over: pop rbx; pop rbp; pop r12; ret */
	assert_rule(infer(BYTES("\x74\x06\xe8\0\0\0\0\xc3\x5b\x5d\x41\x5c\xc3"), true), REGISTER_SP,
		    32, -24);
	ck_assert_int_eq(infer(BYTES("\xeb\xfe"), true).kind, RULE_NONE);
	ck_assert_int_eq(infer(BYTES("\x0f\x05\xf4"), true).kind, RULE_OUTERMOST);
	ck_assert_int_eq(infer(BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), true).kind, RULE_SIGNAL);
}

START_TEST(a_return_that_is_too_far_ahead_is_not_found)
{
	char code[INFERENCE_MAX_INSTRUCTIONS + 1];
	memset(code, '\x90', sizeof(code)); /* nop */
	code[INFERENCE_MAX_INSTRUCTIONS] = '\xc3';
	ck_assert_int_eq(infer(code, sizeof(code), false).kind, RULE_NONE);
	assert_rule(infer(code + 1, sizeof(code) - 1, false), REGISTER_SP, 8, SLOT_UNCHANGED);
}
END_TEST

#define STACK_ADDRESS UINT64_C(0x7000000)

/* `depth` frames of the small method, from word `first` on. */
static void fill_stack(size_t first, size_t depth)
{
	for (size_t i = 1; i < depth; i++)
		stack[first + i * SMALL_FRAME_WORDS - 1] = ARENA + AT_SMALL_RETURN;
}

static enum unwind_stop walk(size_t ip, size_t n_words)
{
	struct registers registers = {
		.values = { [REGISTER_IP] = ARENA + ip, [REGISTER_SP] = STACK_ADDRESS }
	};
	struct unwind_input input = {
		.registers = &registers,
		.reading = reading,
		.windows = { { STACK_ADDRESS, n_words * sizeof(*stack), (uint8_t *)stack } },
	};
	result = (struct walk_result){ .frames = frames };
	return walk_stack(&fixture.steps, &(struct trail){ 0 }, &input, &result);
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
	for (size_t ip = AT_STUB + 1; ip <= AT_STUB + 2; ip++) {
		ck_assert_int_eq(walk(ip, 4), UNWIND_BEYOND_COPY);
		ck_assert_uint_eq(result.n_frames, 2);
		ck_assert_str_eq(frames[0]->name, "InterfaceResolveStub");
	}
}
END_TEST

START_TEST(a_hijacked_return_address_is_put_back)
{
	stack[7] = 0xbad;
	reading = (struct thread_reading){ .hijacked_slot = STACK_ADDRESS + 56,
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
	for (uint64_t ip = 1; ip < STEPS_MAX + STEPS_MAX / 4; ip++)
		steps_find(&fixture.steps, (struct code_address){ ip, true }, 0);
	ck_assert_uint_eq(fixture.steps.n_sets * STEPS_PER_SET, STEPS_MAX);
	ck_assert_int_eq(walk(AT_SMALL_RETURN, 4), UNWIND_BEYOND_COPY);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_loop_test(tests, instructions_have_their_length_and_effect, 0,
			    ARRAY_SIZE(instructions));
	tcase_add_test(tests, each_instruction_of_a_method_has_its_rule);
	tcase_add_test(tests, records_with_a_frame_register_or_a_fault);
	tcase_add_test(tests, code_without_unwind_data_is_followed_to_its_return);
	tcase_add_test(tests, a_return_that_is_too_far_ahead_is_not_found);
	tcase_add_test(tests, each_way_of_stopping_is_told_apart);
	tcase_add_test(tests, a_stub_is_left_whatever_it_has_pushed);
	tcase_add_test(tests, a_hijacked_return_address_is_put_back);
	tcase_add_test(tests, a_cached_stack_reads_nothing_and_outlives_its_process);
	tcase_add_test(tests, the_table_of_steps_stops_growing);
}
