#include "base/charge.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "tests/unit/support/unit.h"

#include <pthread.h>

static struct ledger *ledger_with(uint64_t capacity)
{
	struct ledger *ledger;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	ledger_set_capacity(ledger, RESOURCE_MEMORY, capacity);
	return ledger;
}

START_TEST(each_greedy_user_leaves_half_for_the_next)
{
	struct ledger *ledger = ledger_with(1024);
	struct charge charges[3];
	for (uid_t i = 0; i < ARRAY_SIZE(charges); i++) {
		charges[i] = (struct charge){ { ledger, 1000 + i }, RESOURCE_MEMORY, 0 };
		ck_assert_int_eq(charge_set(&charges[i], UINT64_MAX), -EDQUOT);
		ck_assert_int_eq(charge_set(&charges[i], (512 >> i) + 1), -EDQUOT);
		ck_assert_int_eq(charge_set(&charges[i], 512 >> i), 0);
	}
	struct charge root = { { ledger, 0 }, RESOURCE_MEMORY, 0 };
	ck_assert_int_eq(charge_set(&root, 113), -EDQUOT);
	ck_assert_int_eq(charge_set(&root, 112), 0);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 1008);
	ledger_free(ledger);
}
END_TEST

START_TEST(a_user_over_a_lowered_capacity_can_only_give_back)
{
	struct ledger *ledger = ledger_with(1024);
	struct charge charge = { { ledger, 1000 }, RESOURCE_MEMORY, 0 }, second = charge;
	ck_assert_int_eq(charge_set(&charge, 500), 0);
	ledger_set_capacity(ledger, RESOURCE_MEMORY, 100);
	ck_assert_int_eq(charge_set(&second, 1), -EDQUOT);
	ck_assert_int_eq(charge_set(&charge, 400), 0);
	charge_release(&charge);
	ck_assert_int_eq(charge_set(&second, 50), 0);
	ledger_free(ledger);
}
END_TEST

START_TEST(random_charges_stay_within_the_capacity_and_all_come_back)
{
	struct ledger *ledger = ledger_with(10000);
	struct charge charges[64];
	for (uid_t i = 0; i < ARRAY_SIZE(charges); i++)
		charges[i] = (struct charge){ { ledger, i % 16 }, RESOURCE_MEMORY, 0 };
	uint64_t seed = 1;
	for (int step = 0; step < 5000; step++) {
		uint64_t sum = 0, amount = unit_random(&seed) % 2000;
		charge_set(&charges[unit_random(&seed) % ARRAY_SIZE(charges)], amount);
		for (size_t i = 0; i < ARRAY_SIZE(charges); i++)
			sum += charges[i].amount;
		ck_assert(sum <= 10000 && sum == ledger_total(ledger, RESOURCE_MEMORY));
	}
	for (size_t i = 0; i < ARRAY_SIZE(charges); i++)
		charge_release(&charges[i]);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	ledger_free(ledger);
}
END_TEST

static void *release(void *charge)
{
	charge_release(charge);
	return NULL;
}

START_TEST(a_waiting_charge_gets_what_another_thread_releases)
{
	struct ledger *ledger = ledger_with(2);
	struct charge first = { { ledger, 1000 }, RESOURCE_MEMORY, 0 }, second = first;
	pthread_t thread;
	ck_assert_int_eq(charge_set(&first, 1), 0);
	ck_assert_int_eq(charge_wait(&second, 1, NS_PER_MS), -EDQUOT);
	ck_assert_int_eq(pthread_create(&thread, NULL, release, &first), 0);
	ck_assert_int_eq(charge_wait(&second, 1, 3600 * NS_PER_SECOND), 0);
	pthread_join(thread, NULL);
	ledger_free(ledger);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_waiting_charge_gets_what_another_thread_releases);
	tcase_add_test(tests, each_greedy_user_leaves_half_for_the_next);
	tcase_add_test(tests, a_user_over_a_lowered_capacity_can_only_give_back);
	tcase_add_test(tests, random_charges_stay_within_the_capacity_and_all_come_back);
}
