#include "base/clock.h"
#include "daemon/runtime/coreclr/freeable.h"
#include "tests/unit/support/unit.h"

/* The finalizer thread is in this process's own memory, and is only an allocation context. */
static struct {
	uint64_t next, limit, n_bytes;
} finalizer;
static const void *const finalizer_variable = &finalizer;
static int read_error;

#define RESERVE_START UINT64_C(0x100000000000)
#define IN_RESERVE (RESERVE_START + 0x10000)
#define FREE_BLOCK (IN_RESERVE + 0x2000)
static const uint64_t free_block[] = { 0, 0x800 };

static int read_own(void *source, uint64_t address, void *out, size_t size)
{
	memcpy(out, address == FREE_BLOCK ? free_block : (const void *)address, size);
	return read_error;
}

/* The runtime's variables, and a heap of dynamic methods at IN_RESERVE. */
static _Alignas(4096) uint64_t variables[1024];
static uint64_t *const reserve = variables + 511;
static struct {
	uint64_t pointers[3], base, committed_end, size, estimate, n_blocks, free_list, more[8];
} heap = { .base = IN_RESERVE,
	   .committed_end = IN_RESERVE + 0x8000,
	   .size = 0x10000,
	   .estimate = 0x10000 };
static const void *const heap_variable = &heap;
static struct runtime runtime;

static const struct target_memory memory = { read_own, NULL };
static const struct function first, second;
static struct clr_layout layout;
static struct freeable_code freeable = { .runtime = &runtime,
					 .layout = &layout,
					 .memory = &memory };

static void set_up(void)
{
	runtime = (struct runtime){ NULL, (uint64_t)variables,
				    (uint64_t)variables + sizeof(variables) };
	reserve[0] = RESERVE_START;
	reserve[1] = RESERVE_START + 0x10000000;
	reserve[2] = UINT64_C(0x60000000) << 32 | 0x70000000;
	layout.finalizer_thread = (uint64_t)&finalizer_variable;
	finalizer = (__typeof__(finalizer)){ .next = 1024, .limit = 9000, .n_bytes = 8000 };
	freeable_start_batch(&freeable, clock_now());
}

static void tear_down(void)
{
	freeable_deinit(&freeable);
}

/* Whether a sample of that time may have the name, which is read in a new batch. */
static bool holds_at(uint64_t time_ns, uint64_t start, struct clr_method method)
{
	freeable_start_batch(&freeable, clock_now());
	struct freeable_method *entry = freeable_entry(&freeable, start);
	struct code_location location = { .base = start & ~UINT64_C(0xffff),
					  .function.end = (start & 0xffff) + 0x400,
					  .jit = { .start = start,
						   .heap = (uint64_t)&heap_variable } };
	freeable_update(&freeable, entry, start, &location, &method);
	entry->batch_ns = freeable.batch_ns;
	return freeable_valid_from(entry, (struct code_address){ start, false }, start + 1) <=
	       time_ns;
}

static struct clr_method dynamic(const struct function *function)
{
	return (struct clr_method){ .function = function, .dynamic = true };
}

static const struct clr_method collectible = { &first, .collectible = true };

/* A time that is strictly between the calls before and after it. */
static uint64_t take_sample(void)
{
	usleep(10);
	uint64_t now = clock_now();
	usleep(10);
	return now;
}

START_TEST(a_dynamic_method_is_named_back_to_the_finalizers_last_allocation)
{
	uint64_t sample_ns = take_sample();
	ck_assert(holds_at(sample_ns, 0x1000, dynamic(&first)));

	/* A collection takes back what is left of the context, and allocates nothing. */
	finalizer = (__typeof__(finalizer)){ .n_bytes = 24 };
	ck_assert(holds_at(sample_ns, 0x2000, dynamic(&first)));

	finalizer.n_bytes += 24;
	ck_assert(!holds_at(sample_ns, 0x3000, dynamic(&first)));
	ck_assert(holds_at(sample_ns, 0x1000, dynamic(&first)));
	ck_assert(holds_at(take_sample(), 0x4000, dynamic(&first)));
}

START_TEST(a_method_that_replaced_a_known_one_is_never_named_backwards)
{
	ck_assert(holds_at(take_sample(), 0x1000, dynamic(&first)));
	ck_assert(!holds_at(take_sample(), 0x1000, dynamic(&second)));
}

START_TEST(an_unreadable_finalizer_proves_nothing)
{
	read_error = -EFAULT;
	ck_assert(!holds_at(take_sample(), 0x1000, dynamic(&first)));
}

START_TEST(a_collectible_method_is_named_backwards_while_the_reserve_lasts)
{
	ck_assert(holds_at(0, IN_RESERVE, collectible));
	ck_assert(!holds_at(take_sample(), 0x1000, collectible));
	ck_assert(!holds_at(take_sample(), reserve[1], collectible));
	reserve[1] = RESERVE_START + 0x6fff0000;
	reserve[2] = UINT64_C(0x10000) << 32 | 0x70000000;
	ck_assert(!holds_at(take_sample(), IN_RESERVE + 0x100, collectible));
}

START_TEST(a_dynamic_method_is_named_backwards_until_its_heap_reuses_a_block)
{
	struct {
		const void *next;
		uint64_t size;
	} block = { NULL, 0x100 };
	ck_assert(holds_at(0, IN_RESERVE + 0x100, dynamic(&first)));

	heap.estimate += block.size;
	heap.free_list = (uint64_t)&block;
	ck_assert(holds_at(0, IN_RESERVE + 0x200, dynamic(&first)));
	block.size -= 0x40;
	ck_assert(!holds_at(0, IN_RESERVE + 0x300, dynamic(&first)));

	const uint64_t start = IN_RESERVE + 0x300;
	const struct freeable_method *method = freeable_entry(&freeable, start);
	const struct code_address early = { start + 0x20, true }, late = { start + 0x40, false };
	ck_assert_uint_eq(freeable_valid_from(method, late, start + 0x80), 0);
	ck_assert_uint_eq(freeable_valid_from(method, early, start + 0x80), 0);
	ck_assert_uint_ne(freeable_valid_from(method, early, start + 0x30), 0);

	block.next = &block;
	ck_assert(!holds_at(0, IN_RESERVE + 0x400, dynamic(&first)));
	heap.free_list = 0;
	ck_assert(!holds_at(0, IN_RESERVE + 0x500, dynamic(&first)));
}

START_TEST(a_method_that_would_fit_a_lower_free_block_is_older_than_it)
{
	heap.free_list = FREE_BLOCK;
	heap.estimate += free_block[1] + 0x100;
	ck_assert(holds_at(0, FREE_BLOCK + 0x1000, dynamic(&first)));
	ck_assert(!holds_at(0, FREE_BLOCK - 0x1000, dynamic(&first)));
	heap.estimate += free_block[1];
	ck_assert(!holds_at(0, FREE_BLOCK + 0x2000, dynamic(&first)));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_dynamic_method_is_named_back_to_the_finalizers_last_allocation);
	tcase_add_test(tests, a_method_that_replaced_a_known_one_is_never_named_backwards);
	tcase_add_test(tests, a_method_that_would_fit_a_lower_free_block_is_older_than_it);
	tcase_add_test(tests, an_unreadable_finalizer_proves_nothing);
	tcase_add_test(tests, a_collectible_method_is_named_backwards_while_the_reserve_lasts);
	tcase_add_test(tests, a_dynamic_method_is_named_backwards_until_its_heap_reuses_a_block);
}
