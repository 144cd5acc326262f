#include "daemon/unwind/static_tls.h"
#include "tests/unit/support/unit.h"

#define THREAD_POINTER 0x100000
#define SP 0xf0000

static uint64_t after(uint64_t size, uint64_t left_out, uint64_t root_below, enum unwind_stop stop)
{
	struct unwind_input input = {
		.registers = &(struct registers){ .thread_pointer = THREAD_POINTER },
		.windows = { { SP, THREAD_POINTER - left_out - SP, NULL } },
	};
	return static_tls_measure(size, &input, root_below ? THREAD_POINTER - root_below : 0, stop);
}

START_TEST(the_size_is_the_least_that_whole_stacks_show)
{
	ck_assert_uint_eq(after(STATIC_TLS_UNKNOWN, 0, 0, UNWIND_NO_RULE), STATIC_TLS_UNKNOWN);
	ck_assert_uint_eq(after(STATIC_TLS_UNKNOWN, 0, 4000, UNWIND_COMPLETE), 4000);
	ck_assert_uint_eq(after(4000, 0, 5000, UNWIND_COMPLETE), 4000);
	ck_assert_uint_eq(after(4000, 0, 3000, UNWIND_COMPLETE), 3000);
}

START_TEST(only_a_stack_that_passes_the_cut_ends_the_cutting_for_good)
{
	ck_assert_uint_eq(after(4000, 4000, 4000, UNWIND_COMPLETE), 4000);
	ck_assert_uint_eq(after(4000, 9000, 0, UNWIND_BEYOND_COPY), 4000);
	ck_assert_uint_eq(after(4000, 4000, 0, UNWIND_BEYOND_COPY), 0);
	ck_assert_uint_eq(after(0, 0, 4000, UNWIND_COMPLETE), 0);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_size_is_the_least_that_whole_stacks_show);
	tcase_add_test(tests, only_a_stack_that_passes_the_cut_ends_the_cutting_for_good);
}
