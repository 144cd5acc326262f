#include "daemon/arch/x86_64/instruction.h"
#include "tests/unit/support/runtime_fixture.h"
#include "tests/unit/support/unit.h"

#define BYTES(text) text, sizeof(text) - 1
#define AT_SCRATCH 0x9000

static struct runtime_fixture fixture;

static void set_up(void)
{
	runtime_fixture_init(&fixture, FIXTURE_CORECLR);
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

static void assert_rule(struct frame_rule rule, int base, int offset, int fp_place)
{
	ck_assert_int_eq((int)rule.cfa_base, base);
	ck_assert_int_eq(rule.cfa_offset, offset);
	ck_assert_int_eq(rule.fp_place, fp_place);
	ck_assert_int_eq(rule.return_place, -8);
}

static int read_unwind_info(const char *bytes, size_t size, struct frame_rule *rule)
{
	memcpy(fixture.bytes + AT_SCRATCH, bytes, size);
	return unwind_info_rule(&fixture.memory, ARENA,
				&(struct runtime_function){ 0, 0x100, AT_SCRATCH },
				(struct code_address){ ARENA + 0x80, true }, rule);
}

START_TEST(unwind_info_with_a_frame_register_or_a_fault)
{
	struct frame_rule rule;
	/* push rbp; sub rsp, 0x1000; lea rbp, [rsp + 0x1000] */
	ck_assert_int_eq(read_unwind_info(BYTES("\x01\x10\x06\xf5"
						"\x10\x0b\x00\x01\0\0\x08\x01\x00\x02\x01\x50"),
					  &rule),
			 0);
	assert_rule(rule, REGISTER_FP, 16, -16);
	ck_assert_int_eq(read_unwind_info(BYTES("\x01\x04\x01\x00\x04\x01"), &rule), -EBADMSG);
	ck_assert_int_eq(read_unwind_info(BYTES("\x03\x00\x00\x00"), &rule), -EBADMSG);
	/* Chained to itself. */
	ck_assert_int_eq(read_unwind_info(BYTES("\x21\0\0\0\0\0\0\0\0\1\0\0\x00\x90\0\0"), &rule),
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
		    PLACE_UNCHANGED);
	assert_rule(infer(BYTES("\xc9\xc3"), true), REGISTER_FP, 16, -16);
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
	assert_rule(infer(code + 1, sizeof(code) - 1, false), REGISTER_SP, 8, PLACE_UNCHANGED);
}
END_TEST

static size_t measure(const char *bytes, size_t size)
{
	return code_measure_function((const uint8_t *)bytes, size);
}

START_TEST(a_function_ends_where_no_branch_leads_further)
{
	/* je over; ret; over: ret; and the next function */
	ck_assert_uint_eq(measure(BYTES("\x74\x01\xc3\xc3\x90\xc3")), 4);
	/* je to an earlier function; call; jmp to a later one; and the next function */
	ck_assert_uint_eq(measure(BYTES("\x74\xf0\xe8\0\0\0\0\xeb\x40\x90\xc3")), 9);
	ck_assert_uint_eq(measure(BYTES("\x90\x90\xe8\0")), 2);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_loop_test(tests, instructions_have_their_length_and_effect, 0,
			    ARRAY_SIZE(instructions));
	tcase_add_test(tests, unwind_info_with_a_frame_register_or_a_fault);
	tcase_add_test(tests, code_without_unwind_data_is_followed_to_its_return);
	tcase_add_test(tests, a_return_that_is_too_far_ahead_is_not_found);
	tcase_add_test(tests, a_function_ends_where_no_branch_leads_further);
}
