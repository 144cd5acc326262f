/* Instruction words are as the GNU assembler gives them, and unwind codes as Microsoft documents
 * them. */
#include "base/cleanup.h"
#include "daemon/arch/aarch64/instruction.h"
#include "daemon/arch/arch.h"
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <string.h>

#define BASE 0x100000
#define CODE (BASE + 0x400)
#define WORDS(...) (const uint32_t[]){ __VA_ARGS__ }, sizeof((const uint32_t[]){ __VA_ARGS__ })

#define PUSH_RECORD 0xa9be7bfd /* stp fp, lr, [sp, #-32]! */
#define SET_FP 0x910003fd      /* mov fp, sp */
#define POP_RECORD 0xa8c27bfd  /* ldp fp, lr, [sp], #32 */
#define CALL 0x94000100
#define RETURN 0xd65f03c0
#define NOP 0xd503201f
#define SYSTEM_CALL 0xd4000001

static uint8_t bytes[16384];

static int read_bytes(void *source, uint64_t address, void *out, size_t size)
{
	if (address - BASE > sizeof(bytes) || size > sizeof(bytes) - (address - BASE))
		return -EFAULT;
	memcpy(out, bytes + (address - BASE), size);
	return 0;
}

static const struct target_memory memory = { read_bytes, NULL };

static void put(uint64_t address, const void *data, size_t size)
{
	memcpy(bytes + (address - BASE), data, size);
}

static void put_word(uint64_t address, uint64_t word)
{
	put(address, &word, sizeof(word));
}

static void put_code(const uint32_t *words, size_t size)
{
	memset(bytes, 0, sizeof(bytes));
	put(CODE, words, size);
}

#define assert_rule(rule, base, offset, link, fp)                                                  \
	do {                                                                                       \
		struct frame_rule found_ = (rule);                                                 \
		ck_assert_int_ne(found_.kind, RULE_NONE);                                          \
		ck_assert_int_eq(found_.cfa_base, base);                                           \
		ck_assert_int_eq(found_.cfa_offset, offset);                                       \
		ck_assert_int_eq(found_.return_place, link);                                       \
		ck_assert_int_eq(found_.fp_place, fp);                                             \
	} while (0)
#define assert_frameless(rule) assert_rule(rule, REGISTER_SP, 0, PLACE_UNCHANGED, PLACE_UNCHANGED)

static struct code_address at(unsigned instruction, bool is_return)
{
	return (struct code_address){ CODE + instruction * INSTRUCTION_BYTES, is_return };
}

static const struct {
	uint32_t word;
	enum operation operation;
	int64_t value;
	int32_t writeback;
} instructions[] = {
	{ PUSH_RECORD, OPERATION_STORE, -32, -32 },
	{ POP_RECORD, OPERATION_LOAD, 0, 32 },
	{ 0xad0407e0, OPERATION_STORE, 128, 0 },	   /* stp q0, q1, [sp, #128] */
	{ 0xf81f0ffe, OPERATION_STORE, -16, -16 },	   /* str lr, [sp, #-16]! */
	{ 0xf9403be2, OPERATION_LOAD, 112, 0 },		   /* ldr x2, [sp, #112] */
	{ 0xd14007ff, OPERATION_ADD, -4096, 0 },	   /* sub sp, sp, #1, lsl #12 */
	{ 0xb0000008, OPERATION_ADDRESS, BASE + 4096, 0 }, /* adrp x8, the next page */
	{ 0x17ffffff, OPERATION_JUMP, CODE - 4, 0 },
	{ 0x36000040, OPERATION_BRANCH, CODE + 8, 0 }, /* tbz */
	{ 0xd63f0200, OPERATION_CALL, 0, 0 },	       /* blr x16 */
	{ 0xd65f0bff, OPERATION_RETURN, 0, 0 },	       /* retaa */
	{ 0xd503233f, OPERATION_OTHER, 0, 0 },	       /* paciasp */
	{ 0, OPERATION_TRAP, 0, 0 },
};

START_TEST(instructions_have_their_effect)
{
	struct instruction found = instruction_decode(instructions[_i].word, CODE);
	ck_assert_int_eq(found.operation, instructions[_i].operation);
	ck_assert_int_eq(found.value, instructions[_i].value);
	ck_assert_int_eq(found.writeback, instructions[_i].writeback);
}
END_TEST

static int unwind(unsigned instruction, bool is_return, struct frame_rule *rule)
{
	const struct runtime_function function = { CODE - BASE, sizeof(bytes), 0 };
	return unwind_info_rule(&memory, BASE, &function, at(instruction, is_return), rule);
}

static struct frame_rule unwound(unsigned instruction)
{
	struct frame_rule rule;
	ck_assert_int_eq(unwind(instruction, false, &rule), 0);
	return rule;
}

START_TEST(each_instruction_of_a_prolog_and_an_epilog_has_its_rule)
{
	/* stp fp, lr, [sp, #-32]!; stp x19, x20, [sp, #16]; mov fp, sp; and their reverse from 10
	 * on. */
	put(BASE, WORDS(20 | 1 << 22 | 2u << 27, 10 | 1 << 22));
	put(BASE + 8, "\xe1\xc8\x02\x83\xe4\xe4\xe4\xe4", 8);

	assert_frameless(unwound(0));
	assert_rule(unwound(1), REGISTER_SP, 32, -24, -32);
	assert_rule(unwound(2), REGISTER_SP, 32, -24, -32);
	assert_rule(unwound(3), REGISTER_FP, 32, -24, -32);
	assert_rule(unwound(10), REGISTER_SP, 32, -24, -32);
	assert_rule(unwound(11), REGISTER_SP, 32, -24, -32);
	assert_frameless(unwound(12));
	assert_rule(unwound(13), REGISTER_FP, 32, -24, -32);

	struct runtime_function function;
	put(CODE, WORDS(0x40, 0));
	ck_assert_int_eq(runtime_function_read(&memory, BASE, CODE, &function), 0);
	ck_assert_uint_eq(function.end, 0x40 + 20 * INSTRUCTION_BYTES);
}
END_TEST

START_TEST(an_only_epilog_ends_its_function)
{
	put(BASE, WORDS(8 | 1 << 21 | 1 << 22 | 1u << 27));
	put(BASE + 4, "\xe1\x81\xe4\xe4", 4);
	assert_rule(unwound(5), REGISTER_FP, 16, -8, -16);
	assert_rule(unwound(6), REGISTER_SP, 16, -8, -16);
	assert_frameless(unwound(7));
}
END_TEST

START_TEST(a_frame_record_is_found_under_a_huge_frame)
{
	/* A later fragment, with no prolog of its own: sub sp, sp, #1 MB; stp fp, lr, [sp]; mov fp,
	 * sp. */
	put(BASE, WORDS(20 | 2u << 27));
	put(BASE + 4, "\xe5\xe1\x40\xe0\x01\x00\x00\xe4", 8);
	struct frame_rule rule = unwound(0);
	ck_assert_int_eq(rule.cfa_offset, 1 << 20);
	ck_assert_uint_eq(frame_rule_address(&rule, 0x5000 + (1 << 20), rule.fp_place), 0x5000);
	ck_assert_uint_eq(frame_rule_address(&rule, 0x5000 + (1 << 20), rule.return_place), 0x5008);
}
END_TEST

START_TEST(a_frame_record_may_be_the_pair_after_x28)
{
	/* stp x25, x26, [sp, #-48]!; stp x27, x28, [sp, #16]; stp fp, lr, [sp, #32]; add fp, sp,
	 * #32 */
	put(BASE, WORDS(20 | 2u << 27));
	put(BASE + 4, "\xe2\x04\xe6\xe6\xcd\x85\xe4\xe4", 8);
	assert_rule(unwound(2), REGISTER_SP, 48, PLACE_UNCHANGED, PLACE_UNCHANGED);
	assert_rule(unwound(4), REGISTER_FP, 16, -8, -16);
}
END_TEST

START_TEST(unknown_or_endless_codes_are_refused)
{
	struct frame_rule rule;
	put(BASE, WORDS(20 | 1u << 27, 0xe4e401df)); /* a frame of scalable vectors */
	ck_assert_int_eq(unwind(9, true, &rule), -EBADMSG);
	put(BASE, WORDS(20 | 1u << 27, 0x01010101));
	ck_assert_int_eq(unwind(9, true, &rule), -EBADMSG);
}
END_TEST

START_TEST(code_without_unwind_data_is_followed_to_its_return)
{
	put_code(WORDS(PUSH_RECORD, SET_FP, CALL, NOP, POP_RECORD, RETURN));
	assert_frameless(infer_rule(&memory, at(0, false), SHAPE_FUNCTION));
	assert_rule(infer_rule(&memory, at(1, false), SHAPE_FUNCTION), REGISTER_SP, 32, -24, -32);
	assert_rule(infer_rule(&memory, at(3, true), SHAPE_FUNCTION), REGISTER_SP, 32, -24, -32);
	assert_frameless(infer_rule(&memory, at(5, false), SHAPE_FUNCTION));
	ck_assert(can_be_return_address(&memory, at(3, true).pc));
	ck_assert(!can_be_return_address(&memory, at(4, true).pc));

	put_code(WORDS(0xf9400211, 0xd61f0220)); /* ldr x17, [x16]; br x17 */
	assert_frameless(infer_rule(&memory, at(0, false), SHAPE_FUNCTION));
	put_code(WORDS(0x14000000)); /* a jump to itself */
	ck_assert_int_eq(infer_rule(&memory, at(0, false), SHAPE_FUNCTION).kind, RULE_NONE);
}
END_TEST

START_TEST(a_call_that_never_returns_does_not_take_the_next_functions_frame)
{
	put_code(WORDS(0xa9bc7bfd /* stp fp, lr, [sp, #-64]! */, SET_FP, CALL, PUSH_RECORD,
		       POP_RECORD, RETURN));
	assert_rule(infer_rule(&memory, at(3, true), SHAPE_FUNCTION), REGISTER_FP, 64, -56, -64);
}
END_TEST

START_TEST(a_switch_is_followed_into_its_first_case)
{
	put_code(WORDS(0xd61f0140 /* br x10 */, POP_RECORD, RETURN));
	assert_rule(infer_rule(&memory, at(0, false), SHAPE_FUNCTION), REGISTER_SP, 32, -24, -32);
}
END_TEST

START_TEST(a_tail_call_may_save_the_registers_elsewhere)
{
	put_code(WORDS(PUSH_RECORD, CALL, POP_RECORD, 0x14000001 /* b to the next */,
		       0xa9bc7bfd /* stp fp, lr, [sp, #-64]! */, CALL, 0xa8c47bfd, RETURN));
	assert_frameless(infer_rule(&memory, at(0, false), SHAPE_FUNCTION));
}
END_TEST

START_TEST(threads_start_and_signal_handlers_return_at_system_calls)
{
	put_code(WORDS(0xd63f0020, 0xd2800ba8 /* mov x8, #93 */, SYSTEM_CALL));
	ck_assert_int_eq(infer_rule(&memory, at(1, true), SHAPE_FUNCTION).kind, RULE_OUTERMOST);
	put_code(WORDS(0xd280001d, 0xd280001e /* mov lr, #0 */, NOP, CALL, CALL));
	ck_assert_int_eq(infer_rule(&memory, at(4, true), SHAPE_FUNCTION).kind, RULE_OUTERMOST);
	put_code(WORDS(NOP, 0xd2801168 /* mov x8, #139 */, SYSTEM_CALL));
	ck_assert_int_eq(infer_rule(&memory, at(1, true), SHAPE_FUNCTION).kind, RULE_SIGNAL);
	ck_assert(can_be_return_address(&memory, at(1, true).pc));
}
END_TEST

START_TEST(only_the_child_of_either_clone_is_a_new_thread)
{
	const struct {
		uint64_t number, result;
		bool is_new;
	} calls[] = { { 220, 0, true }, { 435, 0, true }, { 435, 1234, false }, { 98, 0, false } };
	struct registers registers = { .values[REGISTER_PC] = at(1, false).pc };
	put_code(WORDS(SYSTEM_CALL, NOP));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		registers.values[REGISTER_X8] = calls[i].number;
		registers.values[REGISTER_RESULT] = calls[i].result;
		ck_assert_int_eq(is_new_thread(&memory, &registers), calls[i].is_new);
	}
}
END_TEST

START_TEST(only_a_jump_after_an_epilog_is_a_tail_call)
{
	const uint32_t jump = 0xd61f0020; /* br x1 */
	struct frame_rule rule;
	put_code(WORDS(NOP, jump, POP_RECORD, NOP, jump));
	ck_assert(!epilog_rule(&memory, at(0, false).pc, CODE, UINT64_MAX, &rule));
	ck_assert(epilog_rule(&memory, at(2, false).pc, CODE, UINT64_MAX, &rule));
	assert_rule(rule, REGISTER_SP, 32, -24, -32);
	ck_assert(epilog_rule(&memory, at(4, false).pc, CODE, UINT64_MAX, &rule));
	assert_frameless(rule);
}
END_TEST

static size_t measure(const uint32_t *words, size_t size)
{
	return code_measure_function((const uint8_t *)words, size) / INSTRUCTION_BYTES;
}

START_TEST(a_function_ends_where_no_branch_leads_further)
{
	const uint32_t skip_one = 0xb4000041, to_earlier = 0xb4fffe01; /* cbz x1 */
	const uint32_t to_later = 0x14000100;			       /* b */

	ck_assert_uint_eq(measure(WORDS(skip_one, RETURN, RETURN, NOP, RETURN)), 3);
	ck_assert_uint_eq(measure(WORDS(to_earlier, CALL, to_later, NOP, RETURN)), 3);
	ck_assert_uint_eq(measure(WORDS(NOP, NOP)), 2);
}
END_TEST

START_TEST(a_tls_descriptor_is_static_or_names_a_module)
{
	struct tls_binding binding;
	put_word(CODE + 8, 0x98);
	ck_assert_int_eq(tls_read_binding(&memory, CODE, 0x48, &binding), 0);
	ck_assert(binding.static_offset == 0x50 && !binding.module);
	put_word(CODE + 8, 0); /* the loader has not got to it */
	ck_assert_int_eq(tls_read_binding(&memory, CODE, 0x48, &binding), -EAGAIN);
	put_word(CODE + 8, UINT64_C(1) << 40);
	ck_assert_int_eq(tls_read_binding(&memory, CODE, 0x48, &binding), -EFAULT);
}
END_TEST

START_TEST(a_signed_return_address_loses_its_signature)
{
#ifndef __aarch64__
	ck_assert_uint_eq(strip_return_address(0x0035ffff8f201234), 0xffff8f201234);
#endif
	ck_assert_uint_eq(strip_return_address(CODE), CODE);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, instructions_have_their_effect, 0, ARRAY_SIZE(instructions));
	tcase_add_test(tests, each_instruction_of_a_prolog_and_an_epilog_has_its_rule);
	tcase_add_test(tests, an_only_epilog_ends_its_function);
	tcase_add_test(tests, a_frame_record_is_found_under_a_huge_frame);
	tcase_add_test(tests, a_frame_record_may_be_the_pair_after_x28);
	tcase_add_test(tests, unknown_or_endless_codes_are_refused);
	tcase_add_test(tests, code_without_unwind_data_is_followed_to_its_return);
	tcase_add_test(tests, a_call_that_never_returns_does_not_take_the_next_functions_frame);
	tcase_add_test(tests, a_switch_is_followed_into_its_first_case);
	tcase_add_test(tests, a_tail_call_may_save_the_registers_elsewhere);
	tcase_add_test(tests, threads_start_and_signal_handlers_return_at_system_calls);
	tcase_add_test(tests, only_the_child_of_either_clone_is_a_new_thread);
	tcase_add_test(tests, only_a_jump_after_an_epilog_is_a_tail_call);
	tcase_add_test(tests, a_function_ends_where_no_branch_leads_further);
	tcase_add_test(tests, a_tls_descriptor_is_static_or_names_a_module);
	tcase_add_test(tests, a_signed_return_address_loses_its_signature);
}
