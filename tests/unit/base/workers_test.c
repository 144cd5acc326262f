/* How the pool shares its threads between users. */
#include "base/cleanup.h"
#include "base/workers.h"
#include "tests/unit/support/unit.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>

#define N_THREADS 8
#define GREEDY_USER 1000

static sem_t gate;
static atomic_uint n_started;
static unsigned n_done;

static void wait_at_the_gate(struct job *job)
{
	n_started++;
	sem_wait(&gate);
}

static void do_nothing(struct job *job)
{
}

static void count_done(struct job *job)
{
	n_done++;
}

static void dispatch_until_done(struct workers *workers, unsigned count)
{
	while (n_done < count &&
	       poll(&(struct pollfd){ workers_fd(workers), POLLIN, 0 }, 1, -1) > 0)
		workers_dispatch(workers);
}

START_TEST(a_user_whose_jobs_all_hang_leaves_half_of_the_threads_to_others)
{
	struct workers *workers;
	struct job hanging[4 * N_THREADS],
		other = { do_nothing, count_done, .uid = GREEDY_USER + 1 };
	sem_init(&gate, 0, 0);
	ck_assert_int_eq(workers_new(&workers, N_THREADS), 0);
	for (size_t i = 0; i < ARRAY_SIZE(hanging); i++) {
		hanging[i] = (struct job){ wait_at_the_gate, count_done, .uid = GREEDY_USER };
		workers_submit(workers, &hanging[i]);
	}
	workers_submit(workers, &other);
	dispatch_until_done(workers, 1);
	while (n_started < N_THREADS / 2)
		usleep(1000);
	ck_assert_uint_eq(n_started, N_THREADS / 2);

	for (size_t i = 0; i < ARRAY_SIZE(hanging); i++)
		sem_post(&gate);
	dispatch_until_done(workers, 1 + ARRAY_SIZE(hanging));
	ck_assert(workers_idle(workers));
	workers_free(workers);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_user_whose_jobs_all_hang_leaves_half_of_the_threads_to_others);
}
