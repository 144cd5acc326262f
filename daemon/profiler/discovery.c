/* Decides, for each process that BPF or a scan of /proc points at, whether it is a target. */
#include "base/clock.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/timer.h"
#include "daemon/process/mappings.h"
#include "daemon/profiler/internal.h"

#define MAX_RUNNING 4
/* With those that hang: they must leave workers for the targets and the recorder. */
#define MAX_STARTED 32
#define MAX_QUEUED 65536
/* An examination that hangs no longer counts as running after this. */
#define EXAMINATION_DEADLINE_NS (200 * NS_PER_MS)
#define RESCAN_DELAY_NS NS_PER_SECOND
#define TIMER_SLACK_NS (10 * NS_PER_MS)

struct examination {
	struct discovery *discovery;
	TAILQ_ENTRY(examination) link;
	pid_t pid;
	bool repeat; /* it changed while we looked */
	uint64_t started_ns;

	struct job job;
	struct process *process;
	struct process_identity known; /* of the target with this pid, if there is one */
	struct process_identity identity;
	struct unwinder *unwinder;
	struct target_status *status;
	int result;
};

struct discovery {
	struct profiler *profiler;
	struct map by_pid;
	TAILQ_HEAD(, examination) queued, running;
	sd_event_source *deadline_timer, *rescan_timer;
	struct map
		named_pids;   /* when each was first named: a later owner of the pid is not meant */
	struct map explained; /* named pids that the log has spoken of */
};

static void examination_free(struct examination *examination)
{
	map_remove(&examination->discovery->by_pid, examination->pid);
	if (examination->unwinder)
		unwinder_free(examination->unwinder);
	if (examination->process)
		process_free(examination->process);
	free(examination->status);
	free(examination);
}

static int examine(struct examination *examination)
{
	const struct profiler *profiler = examination->discovery->profiler;
	struct target_status *status = examination->status;
	int r = read_identity(profiler->capture, examination->pid, &examination->identity);
	if (r < 0)
		return r;
	if (!is_same_identity(&examination->identity, &examination->known)) {
		r = unwinder_new(&examination->unwinder, examination->process, profiler->natives,
				 &status->runtime);
		if (r < 0 && r != -EPROTONOSUPPORT)
			return r;
	}
	return process_describe(examination->process, &status->process);
}

static void run_examination(struct job *job)
{
	struct examination *examination = CONTAINER_OF(job, struct examination, job);
	examination->result = examine(examination);
}

static void explain_failure(struct discovery *discovery, pid_t pid, int error)
{
	bool named = scope_names_pid(&discovery->profiler->settings->scope, pid) &&
		     !map_get(&discovery->explained, pid);
	if (named)
		map_put(&discovery->explained, pid, true);

	if (error == -ENOENT && named)
		log_warning(
			"pid %d is not a .NET process: it has no runtime loaded; check the pid, "
			"or wait if it is still starting",
			pid);
	else if (error == -ESRCH && named)
		log_warning("there is no process with pid %d; check the pid", pid);
	else if (error == -EACCES || error == -EPERM)
		log_warning("pid %d cannot be read: %s; the daemon needs CAP_SYS_PTRACE and "
			    "CAP_DAC_OVERRIDE",
			    pid, strerror(-error));
	else if (error == -ENOSPC)
		log_warning("pid %d is not traced: there are already %d targets; exclude some", pid,
			    MAX_TARGETS);
	else if (error == -E2BIG)
		log_warning("pid %d is not traced: it has over %d mappings; lower "
			    "vm.max_map_count, or look for a leak in it",
			    pid, PROCESS_MAX_MAPPINGS);
	else if (error != -ENOENT && error != -ESRCH)
		log_warning("pid %d cannot be examined: %s%s", pid, strerror(-error),
			    error == -EMFILE ? "; raise the limit on open files" : "");
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		timer_set(discovery->rescan_timer, RESCAN_DELAY_NS);
}

static void conclude(struct examination *examination)
{
	struct discovery *discovery = examination->discovery;
	struct profiler *profiler = discovery->profiler;
	const struct scope *scope = &profiler->settings->scope;
	const struct process_identity *identity = &examination->identity;
	struct target *target = target_find(profiler, examination->pid);
	if (target && identity->kernel_pid && !is_same_identity(identity, &target->entry->identity))
		target_let_go(TAKE_PTR(target), "is another program now");

	int r = examination->result;
	uint64_t named_ns = map_get(&discovery->named_pids, examination->pid);
	bool successor = named_ns && identity->start_time > named_ns &&
			 !scope_holds_cgroup(scope, examination->status->process.cgroup);
	bool wanted = r >= 0 && !successor && scope_selects(scope, &examination->status->process);
	if (r >= 0 && target && wanted)
		target->status.process = examination->status->process;
	else if (r >= 0 && target)
		target_let_go(target, "is excluded by the settings");
	else if (wanted && is_same_identity(identity, &examination->known))
		examination->repeat = true; /* its target was let go in the meantime */
	else if (wanted)
		r = target_add(profiler, &examination->process, &examination->unwinder, identity,
			       examination->status);
	else if (r >= 0 && named_ns && !successor)
		log_warning("pid %d is left out by the include and exclude settings",
			    examination->pid);
	if (r < 0)
		explain_failure(discovery, examination->pid, r);
	else if (named_ns)
		map_put(&discovery->explained, examination->pid, true);
}

static void start_queued(struct discovery *discovery);

static void finish_examination(struct job *job)
{
	struct examination *examination = CONTAINER_OF(job, struct examination, job);
	struct discovery *discovery = examination->discovery;
	TAILQ_REMOVE(&discovery->running, examination, link);
	if (discovery->profiler->settings)
		conclude(examination);
	pid_t again = examination->repeat ? examination->pid : 0;
	examination_free(examination);
	if (again)
		discovery_consider(discovery, again);
	start_queued(discovery);
}

/* Returns whether it is now running. */
static bool start(struct examination *examination)
{
	struct discovery *discovery = examination->discovery;
	struct profiler *profiler = discovery->profiler;
	if (!profiler->settings)
		return false;
	examination->status = calloc(1, sizeof(*examination->status));
	int r = examination->status
			? process_open(&examination->process, examination->pid, profiler->ledger)
			: -ENOMEM;
	if (r < 0) {
		explain_failure(discovery, examination->pid, r);
		return false;
	}
	struct target *target = target_find(profiler, examination->pid);
	if (!scope_reaches(&profiler->settings->scope, examination->pid, examination->process)) {
		if (target)
			target_let_go(target, "has left the traced pids and cgroups");
		return false;
	}
	if (target)
		examination->known = target->entry->identity;
	examination->started_ns = clock_now();
	examination->job = (struct job){ .run = run_examination, .done = finish_examination };
	workers_submit(profiler->workers, &examination->job);
	return true;
}

static void start_queued(struct discovery *discovery)
{
	struct examination *examination;
	unsigned n_running = 0, n_started = 0;
	uint64_t now = clock_now();
	TAILQ_FOREACH(examination, &discovery->running, link) {
		n_running += now < examination->started_ns + EXAMINATION_DEADLINE_NS;
		n_started++;
	}
	if (n_started >= MAX_STARTED) {
		log_warning("no new target can be found while reading pid %d and %u others hangs; "
			    "check their mounts",
			    TAILQ_FIRST(&discovery->running)->pid, n_started - 1);
		return;
	}

	while (n_running < MAX_RUNNING && n_started < MAX_STARTED &&
	       (examination = TAILQ_FIRST(&discovery->queued))) {
		TAILQ_REMOVE(&discovery->queued, examination, link);
		if (!start(examination)) {
			examination_free(examination);
			continue;
		}
		TAILQ_INSERT_TAIL(&discovery->running, examination, link);
		n_running++;
		n_started++;
	}
	if (!TAILQ_EMPTY(&discovery->queued))
		timer_set(discovery->deadline_timer, EXAMINATION_DEADLINE_NS);
}

static void enqueue(struct discovery *discovery, pid_t pid)
{
	const struct profiler *profiler = discovery->profiler;
	if (!profiler->settings || pid == getpid() ||
	    (!scope_may_reach(&profiler->settings->scope, pid) && !target_find(profiler, pid)))
		return;
	struct examination *known = map_get_pointer(&discovery->by_pid, pid);
	if (known) {
		known->repeat = known->started_ns != 0;
		return;
	}
	_cleanup_free_ struct examination *examination = calloc(1, sizeof(*examination));
	if (!examination || discovery->by_pid.count >= MAX_QUEUED ||
	    map_put_pointer(&discovery->by_pid, pid, examination) < 0) {
		timer_set(discovery->rescan_timer, RESCAN_DELAY_NS);
		return;
	}
	examination->discovery = discovery;
	examination->pid = pid;
	TAILQ_INSERT_TAIL(&discovery->queued, examination, link);
	TAKE_PTR(examination);
}

void discovery_consider(struct discovery *discovery, pid_t pid)
{
	enqueue(discovery, pid);
	start_queued(discovery);
}

void discovery_scan(struct discovery *discovery)
{
	if (!discovery->profiler->settings)
		return;
	const struct scope *scope = &discovery->profiler->settings->scope;
	for (size_t i = 0; i < scope->n_pids; i++) {
		if (!map_get(&discovery->named_pids, scope->pids[i]))
			map_put(&discovery->named_pids, scope->pids[i], clock_now());
		enqueue(discovery, scope->pids[i]);
	}
	_cleanup_(closedirp) DIR *processes = opendir("/proc");
	if (!processes) {
		log_warning("cannot list /proc: %m; trying again");
		timer_set(discovery->rescan_timer, RESCAN_DELAY_NS);
	}
	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (pid > 0)
			enqueue(discovery, pid);
	}
	start_queued(discovery);
}

static int on_timer(sd_event_source *source, uint64_t time_us, void *userdata)
{
	struct discovery *discovery = userdata;
	if (source == discovery->rescan_timer)
		discovery_scan(discovery);
	else
		start_queued(discovery);
	return 0;
}

DEFINE_CLEANUP(struct discovery *, discovery_free)

int discovery_new(struct discovery **out, struct profiler *profiler)
{
	_cleanup_(discovery_freep) struct discovery *discovery = calloc(1, sizeof(*discovery));
	if (!discovery)
		return -ENOMEM;
	discovery->profiler = profiler;
	TAILQ_INIT(&discovery->queued);
	TAILQ_INIT(&discovery->running);
	sd_event *event = profiler->event;
	int r = timer_new(event, &discovery->deadline_timer, TIMER_SLACK_NS, on_timer, discovery);
	if (r >= 0)
		r = timer_new(event, &discovery->rescan_timer, TIMER_SLACK_NS, on_timer, discovery);
	if (r < 0)
		return r;
	*out = TAKE_PTR(discovery);
	return 0;
}

void discovery_free(struct discovery *discovery)
{
	for (struct examination *examination; (examination = TAILQ_FIRST(&discovery->queued));) {
		TAILQ_REMOVE(&discovery->queued, examination, link);
		examination_free(examination);
	}
	sd_event_source_disable_unref(discovery->deadline_timer);
	sd_event_source_disable_unref(discovery->rescan_timer);
	map_deinit(&discovery->by_pid);
	map_deinit(&discovery->named_pids);
	map_deinit(&discovery->explained);
	free(discovery);
}
