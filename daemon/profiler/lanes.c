#include "daemon/profiler/lanes.h"

#include "base/clock.h"
#include "base/log.h"

#include <pthread.h>
#include <sched.h>

/* A smaller batch is over before another thread has started. */
#define SHARED_MIN_BYTES (64 << 10)
#define WINDOW_NS (250 * NS_PER_MS)
/* On a host whose CPUs are all busy, a thread can count on only half of one. */
#define BUSIEST_PERCENT 40
#define IDLEST_PERCENT 25
#define N_THREAD_GROUPS 1024

struct lane {
	struct observer observer;
	pthread_t thread;
	bool has_thread;
	uint64_t cpu_ns;

	/* The batch. */
	unsigned number, n_lanes;
	struct stack_copies *copies;
	const struct inbox *inbox;
};

/* How far one lane has come through a batch. */
struct deal {
	size_t offset;
	unsigned n_dealt;
	uint8_t owners[N_THREAD_GROUPS]; /* by thread id; each is a lane's number plus one */
};

void lanes_init(struct lanes *lanes, struct payer payer)
{
	cpu_set_t cpus;
	int n_cpus = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : LANES_MAX;
	*lanes = (struct lanes){ .limit = MIN(n_cpus, LANES_MAX),
				 .threads = { payer, RESOURCE_LANE_THREADS, 0 } };
}

static void shrink(struct lanes *lanes, unsigned count)
{
	if (lanes->count > 0 && count <= 1)
		log_debug("one thread is enough again for a target's samples");
	while (lanes->count > (count > 1 ? count : 0)) {
		struct lane *lane = lanes->items[--lanes->count];
		observer_deinit(&lane->observer);
		walker_free(lane->observer.walker);
		free(lane);
	}
	charge_set(&lanes->threads, lanes->count > 0 ? lanes->count - 1 : 0);
}

void lanes_deinit(struct lanes *lanes)
{
	shrink(lanes, 0);
}

static int add_lane(struct lanes *lanes, struct observer *observer)
{
	_cleanup_free_ struct lane *lane = calloc(1, sizeof(*lane));
	if (!lane)
		return -ENOMEM;
	lane->observer.unwinder = observer->unwinder;
	lane->observer.main = observer;
	int r = charge_set(&lanes->threads, lanes->count)
			?: walker_new(&lane->observer.walker, observer->unwinder);
	if (r == 0)
		lanes->items[lanes->count++] = TAKE_PTR(lane);
	return r;
}

void lanes_resize(struct lanes *lanes, struct observer *observer, unsigned count)
{
	count = MIN(count, lanes->limit);
	while (count > 1 && lanes->count < count && add_lane(lanes, observer) == 0)
		;
	shrink(lanes, MIN(lanes->count, count));
}

void lanes_adapt(struct lanes *lanes, struct observer *observer, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - lanes->window_start_ns;
	if (elapsed_ns < WINDOW_NS)
		return;
	lanes->window_start_ns = now_ns;
	uint64_t percent = TAKE(lanes->window_cpu_ns, 0) * 100 / elapsed_ns;
	unsigned before = MAX(lanes->count, 1), needed = (unsigned)(percent / BUSIEST_PERCENT) + 1;
	unsigned spare = (unsigned)(percent / IDLEST_PERCENT) + 1;
	lanes_resize(lanes, observer, MIN(MAX(before, needed), spare));
}

/*
 * Threads are dealt out in the order of their first records, so each lane gets as many of those
 * that are busy. Every lane works that out for itself, and they all come to the same result.
 */
static const struct record *next_record(const struct lane *lane, struct deal *deal, size_t *size)
{
	for (const struct record *record;
	     (record = inbox_next(lane->inbox, &deal->offset, size));) {
		uint8_t *owner = &deal->owners[record->tid % N_THREAD_GROUPS];
		*owner = *owner ?: deal->n_dealt++ % lane->n_lanes + 1;
		if (*owner == lane->number + 1)
			return record;
	}
	return NULL;
}

static void *run_lane(void *userdata)
{
	struct lane *lane = userdata;
	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	struct deal deal = { 0 };
	size_t next_size = 0;

	for (const struct record *next = next_record(lane, &deal, &next_size); next;) {
		size_t size = next_size;
		const struct record *record = next;
		next = next_record(lane, &deal, &next_size);
		const uint8_t *ahead = (const uint8_t *)(next ?: record);
		observer_add_record(&lane->observer, lane->copies, record, size, ahead,
				    ahead + (next ? next_size : 0));
	}
	lane->cpu_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;
	return NULL;
}

static uint64_t observe_in_lanes(struct lanes *lanes, struct observer *observer,
				 struct stack_copies *copies, const struct inbox *inbox)
{
	struct lane **end = lanes->items + lanes->count, **each;
	pthread_mutex_t copies_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	uint64_t others_cpu_ns = 0;

	copies->lock = &copies_lock;
	for (each = lanes->items; each < end; each++) {
		struct lane *lane = *each;
		lane->number = (unsigned)(each - lanes->items);
		lane->n_lanes = lanes->count;
		lane->copies = copies;
		lane->inbox = inbox;
		walker_start_batch(lane->observer.walker);
	}
	for (each = lanes->items + 1; each < end; each++)
		(*each)->has_thread = pthread_create(&(*each)->thread, NULL, run_lane, *each) == 0;
	for (each = lanes->items; each < end; each++)
		if (!(*each)->has_thread)
			run_lane(*each);
	for (each = lanes->items; each < end; each++)
		if (TAKE((*each)->has_thread, false)) {
			pthread_join((*each)->thread, NULL);
			others_cpu_ns += (*each)->cpu_ns;
		}
	copies->lock = NULL;

	for (each = lanes->items; each < end; each++) {
		walker_end_batch((*each)->observer.walker);
		observer_take(observer, &(*each)->observer);
	}
	return others_cpu_ns;
}

static void observe_alone(struct observer *observer, struct stack_copies *copies,
			  const struct inbox *inbox)
{
	const struct buffer *records = &inbox->records;
	size_t offset = 0, size;
	for (const struct record *record; (record = inbox_next(inbox, &offset, &size));)
		observer_add_record(observer, copies, record, size, records->bytes + offset,
				    records->bytes + records->size);
}

uint64_t lanes_observe(struct lanes *lanes, struct observer *observer, struct stack_copies *copies,
		       const struct inbox *inbox)
{
	if (inbox->records.size < SHARED_MIN_BYTES) {
		observe_alone(observer, copies, inbox);
		return 0;
	}
	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID), others_cpu_ns = 0;
	if (lanes->count > 0)
		others_cpu_ns = observe_in_lanes(lanes, observer, copies, inbox);
	else
		observe_alone(observer, copies, inbox);
	lanes->window_cpu_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns + others_cpu_ns;
	return others_cpu_ns;
}
