#include "base/clock.h"
#include "daemon/runtime/coreclr/freeable.h"
#include "tests/unit/support/unit.h"

/* The finalizer thread is in this process's own memory, and is only an allocation context. */
static struct {
	uint64_t next, limit, n_bytes;
} finalizer;
static const void *const finalizer_variable = &finalizer;
static int read_error;

static int read_own(void *source, uint64_t address, void *out, size_t size)
{
	memcpy(out, (const void *)address, size);
	return read_error;
}

static const struct target_memory memory = { read_own, NULL };
static const struct function first, second;
static struct clr_layout layout;
static struct freeable_code freeable = { .layout = &layout, .memory = &memory };

static void set_up(void)
{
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
	freeable_update(&freeable, entry, start, &method);
	entry->batch_ns = freeable.batch_ns;
	return entry->since_ns <= time_ns;
}

static struct clr_method dynamic(const struct function *function)
{
	return (struct clr_method){ .function = function, .dynamic = true };
}

static struct clr_method collectible(uint64_t number)
{
	return (struct clr_method){ &first, .collectible = true, .allocator_number = number };
}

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

START_TEST(a_collectible_method_is_named_back_to_when_its_allocator_existed)
{
	ck_assert(!holds_at(take_sample(), 0x1000, collectible(5)));
	ck_assert(holds_at(take_sample(), 0x2000, collectible(5)));
	ck_assert(holds_at(take_sample(), 0x3000, collectible(4)));
	ck_assert(!holds_at(take_sample(), 0x4000, collectible(0)));
	for (uint64_t number = 6; number < 6 + 2 * FREEABLE_ALLOCATORS_KEPT; number++)
		ck_assert(!holds_at(take_sample(), 0x1000 * number, collectible(number)));
	ck_assert(holds_at(take_sample(), 0x5000, collectible(5)));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_dynamic_method_is_named_back_to_the_finalizers_last_allocation);
	tcase_add_test(tests, a_method_that_replaced_a_known_one_is_never_named_backwards);
	tcase_add_test(tests, an_unreadable_finalizer_proves_nothing);
	tcase_add_test(tests, a_collectible_method_is_named_back_to_when_its_allocator_existed);
}
