/* ELF files that need more time, memory or rows than they may have. */
#include "base/clock.h"
#include "daemon/native/cache.h"
#include "daemon/native/elf/frames.h"
#include "daemon/native/elf/serve.h"
#include "daemon/native/elf_reader.h"
#include "symbols/elf/symbols.h"
#include "tests/unit/support/elf_fixture.h"
#include "tests/unit/support/unit.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static struct elf_reader reader;
static struct buffer answer;

static void finish(void)
{
	elf_reader_deinit(&reader);
	buffer_deinit(&answer);
}

/* Takes `fd`. */
static int ask(int fd)
{
	int r = elf_reader_ask(&reader, &(struct elf_request){ .question = ELF_ASK_TABLES }, fd,
			       &answer);
	close(fd);
	return r;
}

static int ask_about_a_small_file(void)
{
	return ask(elf_fixture_symbols("small.so", 1, 1, 'x'));
}

START_TEST(a_file_that_takes_too_much_cpu_time_ends_its_reader)
{
	/* Finding the end of each name means reading terabytes. */
	ck_assert_int_eq(ask(elf_fixture_symbols("slow.so", 1000000, 16 << 20, 'x')), -ECHILD);
	struct rusage used;
	ck_assert_int_eq(getrusage(RUSAGE_CHILDREN, &used), 0);
	ck_assert_int_le(used.ru_utime.tv_sec + used.ru_stime.tv_sec, ELF_READER_MAX_CPU_SECONDS);
	ck_assert_int_eq(ask_about_a_small_file(), 0);
}

START_TEST(a_reader_that_never_answers_is_ended)
{
	ck_assert_int_eq(ask_about_a_small_file(), 0);
	pid_t hanging = reader.pid;
	kill(hanging, SIGSTOP);
	uint64_t asked_ns = clock_now();
	ck_assert_int_eq(ask(elf_fixture_symbols("next.so", 1, 1, 'x')), -ECHILD);
	ck_assert_uint_ge(clock_now() - asked_ns, ELF_READER_MAX_SECONDS * NS_PER_SECOND);
	ck_assert_int_lt(kill(hanging, 0), 0);
}

#if !HAS_SHADOW_MEMORY /* under which the reader has no limit on memory */
START_TEST(a_file_whose_sections_take_too_much_memory_ends_its_reader)
{
	ck_assert_int_eq(ask(elf_fixture_sections("many.so", 100000)), 0);
	/* libelf takes more than 128 bytes for each. */
	ck_assert_int_eq(ask(elf_fixture_sections("huge.so", ELF_READER_MAX_MEMORY / 128)),
			 -ECHILD);
	ck_assert_int_eq(reader.pid, 0);
}

START_TEST(a_function_whose_rules_take_too_much_memory_has_none)
{
	struct tables tables;
	uint32_t start;
	ck_assert_int_eq(ask(elf_fixture_rows("greedy.so", 2, true)), 0);
	ck_assert_int_eq(tables_parse(&tables, answer.bytes, answer.size), 0);
	ck_assert_ptr_null(tables_find_rule(&tables, ELF_FIXTURE_CODE, &start));
	ck_assert_ptr_nonnull(tables_find_rule(
		&tables, ELF_FIXTURE_CODE + ELF_FIXTURE_ROWS_PER_FUNCTION, &start));
}

START_TEST(a_file_whose_symbols_take_too_much_memory_ends_its_reader)
{
	/* They are sorted in an array of 24 bytes for each. */
	ck_assert_int_eq(ask(elf_fixture_symbols("huge.so", ELF_READER_MAX_MEMORY / 24, 1, 'x')),
			 -ECHILD);
}
#endif

/* Without a reader, which ASan would slow down to its limit. */
START_TEST(code_past_the_most_rows_has_no_rules)
{
	_cleanup_close_ int fd = elf_fixture_rows(
		"rows.so", FRAMES_MAX_ROWS / ELF_FIXTURE_ROWS_PER_FUNCTION + 100, false);
	struct elf_request request = { .question = ELF_ASK_TABLES,
				       .file_size = lseek(fd, 0, SEEK_END) };
	void *bytes = mmap(NULL, request.file_size, PROT_READ, MAP_PRIVATE, fd, 0);
	struct tables tables;
	ck_assert_int_eq(elf_answer(&request, bytes, &answer), 0);
	ck_assert_int_eq(tables_parse(&tables, answer.bytes, answer.size), 0);

	uint32_t end = ELF_FIXTURE_CODE + FRAMES_MAX_ROWS, start;
	const struct cfi_rule *last = tables_find_rule(&tables, end - 1, &start);
	ck_assert_ptr_nonnull(last);
	ck_assert_int_eq(last->offset, 8 * ELF_FIXTURE_ROWS_PER_FUNCTION);
	ck_assert_uint_eq(start, end - ELF_FIXTURE_ROWS_PER_FUNCTION);
	ck_assert_ptr_null(tables_find_rule(&tables, end, &start));
	ck_assert_ptr_null(
		tables_find_rule(&tables, end + 50 * ELF_FIXTURE_ROWS_PER_FUNCTION, &start));
}

static struct ledger *ledger_with(uint64_t memory)
{
	struct ledger *ledger;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	ledger_set_capacity(ledger, RESOURCE_MEMORY, memory);
	return ledger;
}

static int acquire_largest_tables(struct native_cache *cache, struct payer payer, char letter,
				  struct cached_file **file)
{
	char name[] = { letter, (char)('0' + payer.uid), 0 };
	_cleanup_close_ int fd = elf_fixture_symbols(name, SYMBOLS_MAX_BYTES / SYMBOL_NAME_MAX,
						     SYMBOL_NAME_MAX, letter);
	return cache_acquire(cache, payer, fd, ELF_ASK_TABLES, file);
}

START_TEST(tables_past_a_users_share_are_refused_to_that_user_until_some_go)
{
	const uint64_t capacity = 512 << 20;
	struct ledger *ledger = ledger_with(capacity);
	struct payer greedy = { ledger, 1 }, other = { ledger, 2 };
	struct native_cache *cache;
	struct cached_file *file = NULL, *others;
	ck_assert_int_eq(native_cache_new(&cache), 0);
	int r = 0;
	for (char letter = 'a'; r == 0; letter++)
		r = acquire_largest_tables(cache, greedy, letter, &file);
	ck_assert_int_eq(r, -EDQUOT);
	ck_assert_ptr_nonnull(file);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), cache_size(cache));
	ck_assert_uint_le(cache_size(cache), capacity / 2);

	ck_assert_int_eq(acquire_largest_tables(cache, other, 'A', &others), 0);
	cache_release(cache, others);
	cache_release(cache, file);
	ck_assert_int_eq(acquire_largest_tables(cache, greedy, 'B', &file), 0);
	native_cache_free(cache);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	ledger_free(ledger);
}

START_TEST(a_reader_is_charged_for_its_limit_while_it_runs)
{
	struct ledger *ledger = ledger_with(UINT64_MAX);
	reader.payer = (struct payer){ ledger, 1 };
	ck_assert_int_eq(ask_about_a_small_file(), 0);
	ck_assert_uint_gt(ledger_total(ledger, RESOURCE_MEMORY), reader.memory_limit);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_ELF_READERS), 1);
	elf_reader_deinit(&reader);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_ELF_READERS), 0);
	ledger_free(ledger);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, finish);
#if !HAS_SHADOW_MEMORY
	tcase_add_test(tests, a_file_whose_sections_take_too_much_memory_ends_its_reader);
	tcase_add_test(tests, a_function_whose_rules_take_too_much_memory_has_none);
#endif
	tcase_add_test(tests, tables_past_a_users_share_are_refused_to_that_user_until_some_go);
	tcase_add_test(tests, a_reader_is_charged_for_its_limit_while_it_runs);
}

void unit_add_full_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, finish);
	tcase_add_test(tests, a_file_that_takes_too_much_cpu_time_ends_its_reader);
	tcase_add_test(tests, a_reader_that_never_answers_is_ended);
#if !HAS_SHADOW_MEMORY
	tcase_add_test(tests, a_file_whose_symbols_take_too_much_memory_ends_its_reader);
#endif
	tcase_add_test(tests, code_past_the_most_rows_has_no_rules);
}
