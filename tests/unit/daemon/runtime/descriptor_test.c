#include "daemon/runtime/descriptor.h"
#include "tests/unit/support/unit.h"

#include <string.h>

#define N_PARTS (DESCRIPTOR_MAX_PARTS + 4)
#define WITH_CHILD(rest) "{\"version\":2,\"subDescriptors\":{\"GC\":[[1],\"pointer\"]}" rest "}"
#define WITH_FIELD ",\"types\":{\"Heap\":{\"Next\":24}},\"globals\":{\"Heaps\":[[0],\"pointer\"]}"

/* The descriptors lie in this process's own memory. */
static struct part {
	char magic[8];
	uint32_t flags, json_size;
	const char *json;
	uint32_t n_pointers, padding;
	const void *pointers;

	uint64_t values[2];
	const struct part *child;
} parts[N_PARTS];

static struct descriptor *descriptor;
static struct runtime_info info;

static int read_own(void *source, uint64_t address, void *out, size_t size)
{
	if (!address)
		return -EFAULT;
	memcpy(out, (const void *)address, size);
	return 0;
}

static void describe(size_t index, const char *json, const struct part *child)
{
	struct part *part = &parts[index];
	*part = (struct part){ .magic = DESCRIPTOR_MAGIC,
			       .json_size = strlen(json),
			       .json = json,
			       .n_pointers = 2,
			       .pointers = part->values,
			       .values = { 1000 + index, (uint64_t)&part->child },
			       .child = child };
}

static void tear_down(void)
{
	descriptor_free(TAKE_PTR(descriptor));
}

static int read_first(void)
{
	tear_down();
	return descriptor_read(&descriptor, &(struct target_memory){ read_own, NULL },
			       (uint64_t)parts, &info);
}

static bool has_field(void)
{
	uint32_t offset = 0;
	return descriptor_offset(descriptor, "Heap", "Next", &offset) && offset == 24;
}

START_TEST(a_sub_descriptor_is_searched_with_its_own_pointers)
{
	uint64_t value = 0;
	describe(0, WITH_CHILD(""), &parts[1]);
	describe(1, WITH_CHILD(""), &parts[2]);
	describe(2, "{\"version\":2" WITH_FIELD ",\"contracts\":{\"GC\":\"c1\"}}", NULL);
	ck_assert_int_eq(read_first(), 0);
	ck_assert(has_field() && descriptor_global(descriptor, "Heaps", &value));
	ck_assert_uint_eq(value, 1002);
	ck_assert_int_eq(
		descriptor_contract(descriptor, "GC", (const char *[]){ "1", "c1", NULL }, &info),
		1);
	ck_assert_int_eq(descriptor_lacks(descriptor, "A", "B", &info), -EPROTONOSUPPORT);
}

START_TEST(what_is_missing_may_come_with_a_sub_descriptor_that_is_not_yet_registered)
{
	describe(0, WITH_CHILD(""), NULL);
	ck_assert_int_eq(read_first(), 0);
	ck_assert(!has_field());
	ck_assert_int_eq(descriptor_lacks(descriptor, "Heap", "Next", &info), -EAGAIN);
	ck_assert_ptr_nonnull(strstr(info.reason, "lacks Heap.Next"));
}

START_TEST(a_sub_descriptor_that_is_damaged_or_circular_is_left_out)
{
	describe(0, WITH_CHILD(WITH_FIELD), &parts[1]);
	describe(1, _i ? WITH_CHILD("") : "{\"version\":9}", &parts[0]);
	ck_assert_int_eq(read_first(), 0);
	ck_assert(has_field());
}

START_TEST(only_so_many_sub_descriptors_are_followed)
{
	for (size_t holder = DESCRIPTOR_MAX_PARTS - 1; holder <= DESCRIPTOR_MAX_PARTS; holder++) {
		for (size_t i = 0; i < N_PARTS; i++)
			describe(i, i == holder ? WITH_CHILD(WITH_FIELD) : WITH_CHILD(""),
				 &parts[(i + 1) % N_PARTS]);
		ck_assert_int_eq(read_first(), 0);
		ck_assert(has_field() == (holder < DESCRIPTOR_MAX_PARTS));
	}
}

START_TEST(a_version_counts_only_with_its_letter)
{
	static const char *const known[] = { "1", NULL };
	describe(0, "{\"version\":2,\"contracts\":{\"A\":1,\"B\":\"c1\",\"C\":\"n1\",\"D\":[]}}",
		 NULL);
	ck_assert_int_eq(read_first(), 0);
	ck_assert_int_eq(descriptor_contract(descriptor, "A", known, &info), 0);
	ck_assert_int_eq(descriptor_contract(descriptor, "E", known, &info), -ENOENT);
	ck_assert_int_eq(descriptor_contract(descriptor, "D", known, &info), -EPROTONOSUPPORT);
	ck_assert_int_eq(descriptor_contract(descriptor, "C", known, &info), -EPROTONOSUPPORT);
	ck_assert_int_eq(descriptor_contract(descriptor, "B", known, &info), -EPROTONOSUPPORT);
	ck_assert_ptr_nonnull(strstr(info.reason, "version c1 of the B contract"));
}

START_TEST(a_descriptor_that_is_not_yet_relocated_is_worth_another_try)
{
	describe(0, "{\"version\":2}", NULL);
	parts[0].json = NULL;
	ck_assert_int_eq(read_first(), -EAGAIN);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, tear_down);
	tcase_add_test(tests, a_sub_descriptor_is_searched_with_its_own_pointers);
	tcase_add_test(tests,
		       what_is_missing_may_come_with_a_sub_descriptor_that_is_not_yet_registered);
	tcase_add_loop_test(tests, a_sub_descriptor_that_is_damaged_or_circular_is_left_out, 0, 2);
	tcase_add_test(tests, only_so_many_sub_descriptors_are_followed);
	tcase_add_test(tests, a_version_counts_only_with_its_letter);
	tcase_add_test(tests, a_descriptor_that_is_not_yet_relocated_is_worth_another_try);
}
