/* Whatever a thread's last stack was, a walk gives what it would have given without one. */
#include "tests/unit/support/runtime_fixture.h"
#include "tests/unit/support/unit.h"

#define STACK_ADDRESS UINT64_C(0x7000000)
#define FRAME_WORDS 4 /* a local, bx, fp and the return address */
#define FRAME_BYTES (FRAME_WORDS * 8)
#define MAX_DEPTH (LAST_STACK_MAX_FRAMES + 50)
#define N_WALKS 4000

#define RULE(base, offset, fp)                                                                     \
	{                                                                                          \
		offset, -8, fp, -24, REGISTER_##base, RULE_EXACT                                   \
	}

/* Each leads across one frame, and the first few are common. */
static const struct frame_rule rules[] = {
	{ .kind = RULE_OUTERMOST },
	RULE(SP, FRAME_BYTES, -16),
	RULE(FP, 16, -16),
	RULE(SP, FRAME_BYTES, PLACE_UNCHANGED),
	RULE(SECOND_BASE, 16, -16),
	RULE(SP, FRAME_BYTES, PLACE_LOST),
	RULE(SP, FRAME_BYTES, -16 - FRAME_BYTES),
	{ .kind = RULE_NONE },
};

static struct runtime_fixture fixture;
static struct function functions[ARRAY_SIZE(rules)];
static uint64_t stack[(MAX_DEPTH + 1) * FRAME_WORDS];
static struct last_stack last_stack;

struct outcome {
	enum unwind_stop stop;
	struct walk_result result;
	const struct frame *frames[STACK_MAX_FRAMES];
};

static uint64_t code(size_t rule)
{
	return 0x1000 * (rule + 1);
}

static void plant_step(size_t rule, bool is_return, const struct function *function)
{
	struct code_address address = { code(rule), is_return };
	*steps_find(&fixture.steps, address, 0) = (struct step){ steps_key(address),
								 &function->frame,
								 STEPS_LASTING,
								 rules[rule],
								 0,
								 rule == 2 ? WORK_JIT : WORK_NONE };
}

static void set_up(void)
{
	runtime_fixture_init(&fixture, FIXTURE_CORECLR);
	ck_assert_int_eq(runtime_fixture_start(&fixture), 0);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		functions[i] = (struct function)FUNCTION_INIT(functions[i], i, FRAME_MANAGED, "",
							      "", "", "");
		plant_step(i, false, &functions[i]);
		plant_step(i, true, &functions[i]);
	}
}

static void tear_down(void)
{
	runtime_fixture_deinit(&fixture);
}

/* Frames count from the root, which is at the top. */
static size_t first_word(size_t frame)
{
	return (MAX_DEPTH - frame) * FRAME_WORDS;
}

static uint64_t frame_pointer(size_t frame)
{
	return STACK_ADDRESS + 8 * first_word(frame) + FRAME_BYTES - 16;
}

static void call_from(size_t frame, size_t rule)
{
	uint64_t *words = &stack[first_word(frame + 1)];
	words[1] = words[2] = frame_pointer(frame);
	words[3] = code(rule);
}

static void walk(size_t depth, size_t n_words, struct last_stack *last, struct outcome *outcome)
{
	uint64_t sp = STACK_ADDRESS + 8 * first_word(depth);
	struct registers registers = { .values = { [REGISTER_PC] = code(1), [REGISTER_SP] = sp } };
	struct unwind_input input = {
		.registers = &registers,
		.windows = { { sp, 8 * n_words, (const uint8_t *)&stack[first_word(depth)] } },
	};
	outcome->result = (struct walk_result){ .frames = outcome->frames };
	outcome->stop = walk_stack(&fixture.steps, last, &input, &outcome->result);
}

START_TEST(a_last_stack_never_changes_a_walk)
{
	static struct outcome with, without;
	uint64_t seed = _i;
	size_t n_complete = 0, deepest = _i % 2 ? MAX_DEPTH : 12;

	for (size_t i = 0; i < N_WALKS; i++) {
		size_t depth = 1 + unit_random(&seed) % deepest, n_words = depth * FRAME_WORDS;
		for (size_t frame = 0; i % 16 == 0 && frame < MAX_DEPTH; frame++)
			call_from(frame, frame ? 1 + unit_random(&seed) % 2 : 0);

		size_t frame = unit_random(&seed) % depth;
		switch (unit_random(&seed) % 8) {
		case 0:
		case 1:
			call_from(frame, frame ? unit_random(&seed) % ARRAY_SIZE(rules) : 0);
			break;
		case 2:
			stack[first_word(frame + 1) + 1 + unit_random(&seed) % 2] =
				frame_pointer(unit_random(&seed) % depth);
			break;
		case 3:
			n_words = unit_random(&seed) % n_words;
			break;
		}
		walk(depth, n_words, &last_stack, &with);
		walk(depth, n_words, &(struct last_stack){ 0 }, &without);
		ck_assert_int_eq(with.stop, without.stop);
		ck_assert_uint_eq(with.result.root_sp, without.result.root_sp);
		ck_assert_uint_eq(with.result.n_frames, without.result.n_frames);
		ck_assert_mem_eq(with.frames, without.frames,
				 with.result.n_frames * sizeof(*with.frames));
		n_complete += with.stop == UNWIND_COMPLETE;
	}
	ck_assert_uint_gt(n_complete, N_WALKS / 2);
}
END_TEST

START_TEST(a_last_stack_is_followed_in_its_own_batch_alone)
{
	static struct outcome outcome;
	const size_t depth = 5;
	for (size_t frame = 0; frame < depth; frame++)
		call_from(frame, frame > 0);
	walk(depth, depth * FRAME_WORDS, &last_stack, &outcome);
	ck_assert_uint_eq(outcome.result.root_sp, STACK_ADDRESS + 8 * first_word(0));

	plant_step(0, true, &functions[2]);
	walk(depth, depth * FRAME_WORDS, &last_stack, &outcome);
	ck_assert_ptr_eq(outcome.frames[depth], &functions[0].frame);
	steps_start_batch(&fixture.steps, 0);
	walk(depth, depth * FRAME_WORDS, &last_stack, &outcome);
	ck_assert_ptr_eq(outcome.frames[depth], &functions[2].frame);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_loop_test(tests, a_last_stack_never_changes_a_walk, 0, 8);
	tcase_add_test(tests, a_last_stack_is_followed_in_its_own_batch_alone);
}
