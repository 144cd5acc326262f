#include "base/cleanup.h"
#include "bpf/records.h"
#include "tests/unit/support/unit.h"

START_TEST(a_stack_too_large_to_copy_gives_both_its_ends)
{
	const uint64_t top = 0x7f0000000000;
	struct stack_extent whole = stack_extent_of(top - 4096, top, STACK_COPY_MAX);
	ck_assert_uint_eq(whole.address[0], top - 4096 - RED_ZONE_BYTES);
	ck_assert_uint_eq(whole.size[0] + whole.size[1], 4096 + RED_ZONE_BYTES);

	const uint64_t others[] = { top - (1 << 20), top + (1 << 20) };
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		struct stack_extent ends = stack_extent_of(others[i], top, STACK_COPY_MAX);
		ck_assert_uint_eq(ends.address[0], others[i] - RED_ZONE_BYTES);
		ck_assert_uint_eq(ends.address[1] + ends.size[1], top);
		ck_assert_uint_eq(ends.size[0] + ends.size[1], STACK_COPY_MAX);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_stack_too_large_to_copy_gives_both_its_ends);
}
