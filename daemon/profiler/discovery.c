#include "daemon/profiler/discovery.h"

#include "base/folders.h"
#include "base/log.h"
#include "base/timer.h"
#include "daemon/profiler/admission.h"

#include <signal.h>

#define MAX_RUNNING 4
/* The limit on examinations, hung ones included. It leaves workers for targets and history. */
#define MAX_STARTED 36
#define MAX_CANDIDATES 65536
/* An examination that takes longer than this is taken to hang, and no longer counts as running. */
#define EXAMINATION_DEADLINE_NS (200 * NS_PER_MS)
#define RESCAN_DELAY_NS NS_PER_SECOND
#define ROOM_CHECK_NS (500 * NS_PER_MS)
/* A process whose files need more than its user's share would otherwise be read again and again. */
#define SHORTAGE_MAX_DOUBLINGS 5
#define TIMER_SLACK_NS (10 * NS_PER_MS)

struct candidate {
	struct queue *queue;
	TAILQ_ENTRY(candidate) link;
	pid_t pid;
	bool was_refused;		/* the log has already said that there is no room for it */
	struct target_charges reserved; /* while it is examined again after a refusal */
	unsigned n_shortages;		/* examinations that failed for lack of room */
	uint64_t retry_ns;		/* it is not examined again before this */

	/* While it is being examined. */
	struct job job;
	struct examination *examination;
	uint64_t started_ns;
	bool has_changed;
};
TAILQ_HEAD(candidate_list, candidate);

/* One user's candidates. It exists while there are any. */
struct queue {
	struct discovery *discovery;
	TAILQ_ENTRY(queue) link;
	struct payer payer;
	struct candidate_list queued, started, refused;
	size_t n_candidates, n_started;
};

struct discovery {
	struct admission admission;
	struct ledger *ledger;
	struct native_cache *natives;
	struct map candidates_by_pid, queues_by_uid;
	TAILQ_HEAD(, queue) queues; /* whoever's turn it is comes first */
	size_t n_started;
	sd_event_source *deadline_timer, *rescan_timer, *room_timer;
};

void discovery_scan_soon(struct discovery *discovery)
{
	timer_set_at_most(discovery->rescan_timer, RESCAN_DELAY_NS);
}

static void report_failure(struct discovery *discovery, pid_t pid, int error)
{
	admission_explain(&discovery->admission, pid, error);
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		discovery_scan_soon(discovery);
}

/* The candidate must be on no list. */
static void candidate_free(struct candidate *candidate)
{
	struct queue *queue = candidate->queue;
	map_remove(&queue->discovery->candidates_by_pid, candidate->pid);
	queue->n_candidates--;
	target_charges_release(&candidate->reserved);
	free(candidate);
}

static void free_candidates(struct candidate_list *list)
{
	for (struct candidate *candidate; (candidate = TAILQ_FIRST(list));
	     candidate_free(candidate))
		TAILQ_REMOVE(list, candidate, link);
}

static void free_empty_queues(struct discovery *discovery)
{
	for (struct queue *next, *queue = TAILQ_FIRST(&discovery->queues); queue; queue = next) {
		next = TAILQ_NEXT(queue, link);
		if (queue->n_candidates > 0)
			continue;
		TAILQ_REMOVE(&discovery->queues, queue, link);
		map_remove(&discovery->queues_by_uid, queue->payer.uid);
		free(queue);
	}
}

/* NULL unless the process is there and the scope reaches it. Never blocks. */
static struct process *open_in_scope(struct discovery *discovery, pid_t pid)
{
	struct process *process;
	int r = process_open(&process, pid, discovery->ledger);
	if (r < 0) {
		report_failure(discovery, pid, r);
		if (r == -EDQUOT)
			discovery_scan_soon(discovery);
		return NULL;
	}
	if (scope_reaches(discovery->admission.scope, pid, process))
		return process;
	struct target *target = target_set_find(discovery->admission.targets, pid);
	if (target)
		target_let_go(target, "has left the traced pids and cgroups");
	process_free(process);
	return NULL;
}

static void start_examinations(struct discovery *discovery);

static void run_examination(struct job *job)
{
	examination_run(CONTAINER_OF(job, struct candidate, job)->examination);
}

static void finish_examination(struct job *job)
{
	struct candidate *candidate = CONTAINER_OF(job, struct candidate, job);
	struct queue *queue = candidate->queue;
	struct discovery *discovery = queue->discovery;
	TAILQ_REMOVE(&queue->started, candidate, link);
	queue->n_started--;
	discovery->n_started--;
	target_charges_release(&candidate->reserved);
	int r = discovery->admission.scope
			? admission_decide(&discovery->admission, candidate->examination)
			: 0;
	if (candidate->examination->result == -EDQUOT) {
		candidate->retry_ns = clock_now() + (ROOM_CHECK_NS << MIN(candidate->n_shortages,
									  SHORTAGE_MAX_DOUBLINGS));
		candidate->n_shortages++;
	}
	examination_free(TAKE_PTR(candidate->examination));

	bool has_no_room = r == -ENOSPC || r == -EDQUOT;
	if (r < 0 && r != -EAGAIN && !(has_no_room && candidate->was_refused))
		report_failure(discovery, candidate->pid, r);
	if (has_no_room) {
		candidate->was_refused = true;
		TAILQ_INSERT_TAIL(&queue->refused, candidate, link);
		timer_set_at_most(discovery->room_timer, ROOM_CHECK_NS);
	} else if (r == -EAGAIN || candidate->has_changed) {
		TAILQ_INSERT_TAIL(&queue->queued, candidate, link);
	} else {
		candidate_free(candidate);
	}
	start_examinations(discovery);
}

/* Takes the first candidate off the queue. Returns whether it is now being examined. */
static bool start_first(struct queue *queue)
{
	struct discovery *discovery = queue->discovery;
	struct target_set *targets = discovery->admission.targets;
	struct candidate *candidate = TAILQ_FIRST(&queue->queued);
	TAILQ_REMOVE(&queue->queued, candidate, link);
	struct process *process = open_in_scope(discovery, candidate->pid);
	struct examination *examination = process ? malloc(sizeof(*examination)) : NULL;
	if (!examination) {
		if (process)
			report_failure(discovery, candidate->pid, -ENOMEM);
		process_free(process);
		candidate_free(candidate);
		return false;
	}
	*examination = (struct examination){ .reader = capture_thread_reader(targets->capture),
					     .natives = discovery->natives,
					     .pid = candidate->pid,
					     .process = process };
	const struct target *target = target_set_find(targets, candidate->pid);
	if (target && target->unwinder)
		examination->known = target->attachment.identity;

	candidate->examination = examination;
	candidate->started_ns = clock_now();
	candidate->has_changed = false;
	candidate->job = (struct job){ .run = run_examination,
				       .done = finish_examination,
				       .uid = queue->payer.uid };
	TAILQ_INSERT_TAIL(&queue->started, candidate, link);
	queue->n_started++;
	discovery->n_started++;
	workers_submit(targets->workers, &candidate->job);
	return true;
}

static unsigned count_running(const struct queue *queue, uint64_t now)
{
	unsigned count = 0;
	const struct candidate *candidate;
	TAILQ_FOREACH(candidate, &queue->started, link)
		count += now < candidate->started_ns + EXAMINATION_DEADLINE_NS;
	return count;
}

static bool may_start(const struct queue *queue, unsigned n_running, uint64_t now)
{
	if (TAILQ_EMPTY(&queue->queued))
		return false;
	size_t n_others = queue->discovery->n_started - queue->n_started;
	if (queue->n_started < fair_share(queue->payer.uid, MAX_STARTED, n_others))
		return n_running < MAX_RUNNING || queue->n_started == 0;
	if (queue->n_started > 0 && count_running(queue, now) == 0)
		log_warning("no new target can be found for user %u while reading pid %d and %zu "
			    "others hangs; check their mounts",
			    queue->payer.uid, TAILQ_FIRST(&queue->started)->pid,
			    queue->n_started - 1);
	return false;
}

static void start_examinations(struct discovery *discovery)
{
	uint64_t now = clock_now();
	unsigned n_running = 0;
	struct queue *queue;
	TAILQ_FOREACH(queue, &discovery->queues, link)
		n_running += count_running(queue, now);

	/* Each pass gives one user a turn, and moves that user to the end of the line. */
	for (size_t n_passed = 0;
	     discovery->admission.scope && n_passed < discovery->queues_by_uid.count;) {
		queue = TAILQ_FIRST(&discovery->queues);
		TAILQ_REMOVE(&discovery->queues, queue, link);
		TAILQ_INSERT_TAIL(&discovery->queues, queue, link);
		if (may_start(queue, n_running, now)) {
			n_running += start_first(queue);
			n_passed = 0;
		} else {
			n_passed++;
		}
	}
	TAILQ_FOREACH(queue, &discovery->queues, link)
		if (!TAILQ_EMPTY(&queue->queued) && n_running > 0)
			timer_set_at_most(discovery->deadline_timer, EXAMINATION_DEADLINE_NS);
	free_empty_queues(discovery);
}

static struct queue *queue_of(struct discovery *discovery, struct payer payer)
{
	struct queue *known = map_get_pointer(&discovery->queues_by_uid, payer.uid);
	if (known)
		return known;
	_cleanup_free_ struct queue *queue = malloc(sizeof(*queue));
	if (!queue || map_put_pointer(&discovery->queues_by_uid, payer.uid, queue) < 0)
		return NULL;
	*queue = (struct queue){ .discovery = discovery, .payer = payer };
	TAILQ_INIT(&queue->queued);
	TAILQ_INIT(&queue->started);
	TAILQ_INIT(&queue->refused);
	TAILQ_INSERT_HEAD(&discovery->queues, queue, link);
	return TAKE_PTR(queue);
}

static void enqueue(struct discovery *discovery, pid_t pid)
{
	const struct admission *admission = &discovery->admission;
	if (!admission->scope || pid == getpid() ||
	    (!scope_may_reach(admission->scope, pid) && !target_set_find(admission->targets, pid)))
		return;
	struct candidate *known = map_get_pointer(&discovery->candidates_by_pid, pid);
	if (known) {
		known->has_changed = true;
		return;
	}
	struct process *process = open_in_scope(discovery, pid);
	if (!process)
		return;
	struct queue *queue = queue_of(discovery, process_payer(process));
	process_free(process);

	_cleanup_free_ struct candidate *candidate = calloc(1, sizeof(*candidate));
	if (!queue || !candidate ||
	    queue->n_candidates >=
		    fair_share(queue->payer.uid, MAX_CANDIDATES,
			       discovery->candidates_by_pid.count - queue->n_candidates) ||
	    map_put_pointer(&discovery->candidates_by_pid, pid, candidate) < 0) {
		discovery_scan_soon(discovery);
		return;
	}
	candidate->queue = queue;
	candidate->pid = pid;
	queue->n_candidates++;
	TAILQ_INSERT_TAIL(&queue->queued, candidate, link);
	TAKE_PTR(candidate);
}

void discovery_consider(struct discovery *discovery, pid_t pid)
{
	enqueue(discovery, pid);
	start_examinations(discovery);
}

static void scan(struct discovery *discovery)
{
	const struct scope *scope = discovery->admission.scope;
	if (!scope)
		return;
	for (size_t i = 0; i < scope->n_pids; i++)
		enqueue(discovery, scope->pids[i]);
	_cleanup_(closedirp) DIR *processes = opendir("/proc");
	if (!processes) {
		log_warning("cannot list /proc: %m; trying again");
		discovery_scan_soon(discovery);
	}
	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (pid > 0)
			enqueue(discovery, pid);
	}
}

void discovery_set_scope(struct discovery *discovery, const struct scope *scope)
{
	admission_set_scope(&discovery->admission, scope);
	scan(discovery);
	start_examinations(discovery);
}

/* Queues refused candidates again, reserving room for each so that only those that fit run. */
static void requeue_refused(struct queue *queue)
{
	for (struct candidate *next, *candidate = TAILQ_FIRST(&queue->refused); candidate;
	     candidate = next) {
		next = TAILQ_NEXT(candidate, link);
		if (kill(candidate->pid, 0) < 0 && errno == ESRCH) {
			TAILQ_REMOVE(&queue->refused, candidate, link);
			candidate_free(candidate);
		} else if (clock_now() >= candidate->retry_ns &&
			   target_charges_take(&candidate->reserved, queue->payer) >= 0) {
			TAILQ_REMOVE(&queue->refused, candidate, link);
			TAILQ_INSERT_TAIL(&queue->queued, candidate, link);
		}
	}
	if (!TAILQ_EMPTY(&queue->refused))
		timer_set(queue->discovery->room_timer, ROOM_CHECK_NS);
}

static int on_timer(sd_event_source *source, uint64_t time_us, void *userdata)
{
	struct discovery *discovery = userdata;
	struct queue *queue;
	if (source == discovery->rescan_timer)
		scan(discovery);
	else if (source == discovery->room_timer)
		TAILQ_FOREACH(queue, &discovery->queues, link)
			requeue_refused(queue);
	start_examinations(discovery);
	return 0;
}

DEFINE_CLEANUP(struct discovery *, discovery_free)

int discovery_new(struct discovery **out, struct target_set *targets, struct ledger *ledger,
		  struct native_cache *natives)
{
	_cleanup_(discovery_freep) struct discovery *discovery = malloc(sizeof(*discovery));
	if (!discovery)
		return -ENOMEM;
	*discovery = (struct discovery){ .admission.targets = targets,
					 .ledger = ledger,
					 .natives = natives };
	TAILQ_INIT(&discovery->queues);
	sd_event_source **timers[] = { &discovery->deadline_timer, &discovery->rescan_timer,
				       &discovery->room_timer };
	for (size_t i = 0; i < ARRAY_SIZE(timers); i++) {
		int r = timer_new(targets->event, timers[i], TIMER_SLACK_NS, on_timer, discovery);
		if (r < 0)
			return r;
	}
	*out = TAKE_PTR(discovery);
	return 0;
}

void discovery_free(struct discovery *discovery)
{
	struct queue *queue;
	TAILQ_FOREACH(queue, &discovery->queues, link) {
		free_candidates(&queue->queued);
		free_candidates(&queue->refused);
	}
	free_empty_queues(discovery);
	sd_event_source_disable_unref(discovery->deadline_timer);
	sd_event_source_disable_unref(discovery->rescan_timer);
	sd_event_source_disable_unref(discovery->room_timer);
	map_deinit(&discovery->candidates_by_pid);
	map_deinit(&discovery->queues_by_uid);
	admission_deinit(&discovery->admission);
	free(discovery);
}
