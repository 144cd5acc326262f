#include "base/clock.h"
#include "daemon/unwind/generated_code.h"
#include "tests/unit/support/unit.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096

static struct process *process;
static struct generated_code regions;

static void set_up(void)
{
	ck_assert_int_eq(process_open(&process, getpid(), NULL), 0);
}

static void tear_down(void)
{
	generated_code_deinit(&regions);
	process_free(process);
}

static bool holds(uint64_t address, uint64_t now_ns)
{
	return generated_code_find(&regions, process, process_memory(process), address, now_ns);
}

/* Pages of code with a page of data after each, so that they stay mappings of their own. */
static uint64_t map_code(size_t count)
{
	uint8_t *pages = mmap(NULL, 2 * count * PAGE_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(pages, 0x90, 2 * count * PAGE_BYTES);
	for (size_t i = 0; i < count; i++)
		ck_assert_int_eq(
			mprotect(pages + 2 * i * PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_EXEC), 0);
	return (uint64_t)pages;
}

START_TEST(one_search_finds_all_code_that_has_no_file)
{
	uint64_t first = map_code(2);
	ck_assert(holds(first, 0));
	ck_assert(holds(first + 3 * PAGE_BYTES - 1, 0));
	ck_assert_uint_eq(regions.n_searches, 1);
	ck_assert(!holds(first + PAGE_BYTES, 0));
	ck_assert(!holds((uint64_t)map_code, NS_PER_SECOND));
}

START_TEST(a_fruitless_search_is_not_repeated_at_once)
{
	ck_assert(!holds((uint64_t)map_code, 0));
	uint64_t late = map_code(1);
	ck_assert(!holds(late, NS_PER_MS));
	ck_assert(holds(late, NS_PER_SECOND));
}

START_TEST(code_that_was_freed_is_no_stub)
{
	uint64_t code = map_code(3);
	ck_assert(holds(code, 0));
	ck_assert_int_eq(munmap((void *)code, PAGE_BYTES), 0);
	ck_assert(!holds(code, 0));
	code += 2 * PAGE_BYTES;
	ck_assert_int_eq(madvise((void *)code, PAGE_BYTES, MADV_DONTNEED), 0);
	ck_assert(!holds(code, 0));
	ck_assert(holds(code + 2 * PAGE_BYTES, 0));
}

START_TEST(past_the_limit_only_the_wanted_region_is_added)
{
	const size_t count = GENERATED_CODE_MAX_REGIONS + 100;
	uint64_t last = map_code(count) + 2 * (count - 1) * PAGE_BYTES;
	ck_assert(holds(last, 0));
	ck_assert_uint_eq(regions.count, GENERATED_CODE_MAX_REGIONS + 1);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, one_search_finds_all_code_that_has_no_file);
	tcase_add_test(tests, a_fruitless_search_is_not_repeated_at_once);
	tcase_add_test(tests, code_that_was_freed_is_no_stub);
	tcase_add_test(tests, past_the_limit_only_the_wanted_region_is_added);
}
