#include "base/workers.h"

#include "base/cleanup.h"
#include "base/log.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

STAILQ_HEAD(job_queue, job);

struct workers {
	int event_fd;

	/* Only the event loop uses these three. */
	unsigned n_outstanding;
	struct ledger *shares;
	struct job_queue deferred; /* jobs whose users have used up their share */

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct job_queue waiting, finished;
	unsigned n_unfinished;
	bool stopping;

	unsigned n_threads, max_threads;
	pthread_t threads[];
};

static void *work(void *argument)
{
	struct workers *workers = argument;
	pthread_mutex_lock(&workers->lock);
	while (!workers->stopping) {
		struct job *job = STAILQ_FIRST(&workers->waiting);
		if (!job) {
			pthread_cond_wait(&workers->wake, &workers->lock);
			continue;
		}
		STAILQ_REMOVE_HEAD(&workers->waiting, link);
		pthread_mutex_unlock(&workers->lock);
		job->run(job);

		pthread_mutex_lock(&workers->lock);
		bool first = STAILQ_EMPTY(&workers->finished);
		STAILQ_INSERT_TAIL(&workers->finished, job, link);
		workers->n_unfinished--;
		pthread_mutex_unlock(&workers->lock);
		if (first)
			eventfd_write(workers->event_fd, 1);
		pthread_mutex_lock(&workers->lock);
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

static int add_thread(struct workers *workers)
{
	int r = pthread_create(&workers->threads[workers->n_threads], NULL, work, workers);
	if (r > 0)
		return log_failure(-r, "cannot start a worker thread: %s; raise the task limit",
				   strerror(r));
	workers->n_threads++;
	return 0;
}

DEFINE_CLEANUP(struct workers *, workers_free)

int workers_new(struct workers **out, unsigned max_threads)
{
	_cleanup_(workers_freep) struct workers *workers =
		calloc(1, sizeof(*workers) + max_threads * sizeof(pthread_t));
	if (!workers)
		return -ENOMEM;
	workers->max_threads = max_threads;
	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->wake, NULL);
	STAILQ_INIT(&workers->waiting);
	STAILQ_INIT(&workers->finished);
	STAILQ_INIT(&workers->deferred);
	workers->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (workers->event_fd < 0)
		return -errno;
	int r = ledger_new(&workers->shares);
	if (r < 0)
		return r;
	ledger_set_capacity(workers->shares, RESOURCE_WORKERS, max_threads);
	*out = TAKE_PTR(workers);
	return 0;
}

void workers_free(struct workers *workers)
{
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->wake);
	pthread_mutex_unlock(&workers->lock);
	for (unsigned i = 0; i < workers->n_threads; i++)
		pthread_join(workers->threads[i], NULL);
	closep(&workers->event_fd);
	if (workers->shares)
		ledger_free(workers->shares);
	free(workers);
}

static void start_or_defer(struct workers *workers, struct job *job)
{
	if (charge_set(&job->thread, 1) == -EDQUOT) {
		STAILQ_INSERT_TAIL(&workers->deferred, job, link);
		return;
	}
	pthread_mutex_lock(&workers->lock);
	STAILQ_INSERT_TAIL(&workers->waiting, job, link);
	bool all_busy = ++workers->n_unfinished > workers->n_threads;
	pthread_mutex_unlock(&workers->lock);
	/* If no thread can be added, the job waits for one that exists. */
	if (!all_busy)
		pthread_cond_signal(&workers->wake);
	else if (workers->n_threads < workers->max_threads)
		add_thread(workers);
}

void workers_submit(struct workers *workers, struct job *job)
{
	workers->n_outstanding++;
	job->thread = (struct charge){ { workers->shares, job->uid }, RESOURCE_WORKERS, 0 };
	start_or_defer(workers, job);
}

static void start_deferred(struct workers *workers)
{
	struct job_queue deferred = STAILQ_HEAD_INITIALIZER(deferred);
	STAILQ_CONCAT(&deferred, &workers->deferred);
	for (struct job *job; (job = STAILQ_FIRST(&deferred));) {
		STAILQ_REMOVE_HEAD(&deferred, link);
		start_or_defer(workers, job);
	}
}

int workers_fd(const struct workers *workers)
{
	return workers->event_fd;
}

void workers_dispatch(struct workers *workers)
{
	struct job_queue finished = STAILQ_HEAD_INITIALIZER(finished);
	eventfd_read(workers->event_fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&workers->lock);
	STAILQ_CONCAT(&finished, &workers->finished);
	pthread_mutex_unlock(&workers->lock);

	/* Deferred jobs go first, so that a job which resubmits itself cannot overtake them. */
	struct job *job;
	STAILQ_FOREACH(job, &finished, link)
		charge_release(&job->thread);
	start_deferred(workers);
	while ((job = STAILQ_FIRST(&finished))) {
		STAILQ_REMOVE_HEAD(&finished, link);
		workers->n_outstanding--;
		if (job->done)
			job->done(job);
	}
}

bool workers_idle(const struct workers *workers)
{
	return workers->n_outstanding == 0;
}
