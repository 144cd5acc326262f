#include "daemon/profiler/lifecycle.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/profiler/pace.h"

#include <sys/syscall.h>

/* The fixed part of a target and its unwinder. The rest is charged as it grows. */
#define TARGET_FIXED_BYTES (1 << 20)
#define STARTING_MAX_NS (4 * NS_PER_SECOND)
/* An attempt to attach that has taken this long is reported as hanging. */
#define SLOW_ATTEMPT_NS NS_PER_SECOND
/* A target is set aside when its job gets no further for so long, or takes too long in all. */
#define STALL_DEADLINE_NS (5 * NS_PER_SECOND)
#define JOB_DEADLINE_NS (20 * NS_PER_SECOND)
/* A process that keeps mapping code is searched for a new runtime at most this often. */
#define ATTACH_AGAIN_NS (100 * NS_PER_MS)
#define NO_SERVER                                                                                  \
	"requests are not recorded: no Kestrel server was found in .NET's own container of "       \
	"services, and others such as Autofac are not read"

const struct target_status *target_status(const struct target *target)
{
	return &target->status;
}

const struct process *target_process(const struct target *target)
{
	return target->process;
}

uint64_t target_settled_until(const struct target *target)
{
	const struct publisher *publisher = &target->pipeline.publisher;
	return publisher->demand.any ? publisher->timeline.settled_ns : clock_now();
}

int target_subscribe(struct target *target, struct subscription **out,
		     const struct subscription_options *options, const struct sample_sink *sink,
		     void *userdata)
{
	if (target->gone || !target->announced)
		return -ESRCH;
	return publisher_subscribe(&target->pipeline.publisher, out, options, sink, userdata);
}

int target_charges_take(struct target_charges *charges, struct payer payer)
{
	*charges = (struct target_charges){ { payer, RESOURCE_TARGETS, 0 },
					    { payer, RESOURCE_MEMORY, 0 } };
	int r = charge_set(&charges->entry, 1);
	if (r < 0)
		return r == -EDQUOT ? -ENOSPC : r;
	r = charge_set(&charges->memory, TARGET_FIXED_BYTES);
	if (r < 0)
		charge_release(&charges->entry);
	return r;
}

void target_charges_release(struct target_charges *charges)
{
	charge_release(&charges->entry);
	charge_release(&charges->memory);
}

struct target *target_ref(struct target *target)
{
	target->n_references++;
	return target;
}

void target_unref(struct target *target)
{
	if (!target || --target->n_references > 0)
		return;
	sd_event_source_disable_unref(target->exit_source);
	sd_event_source_disable_unref(target->attach_timer);
	sd_event_source_disable_unref(target->starting_timer);
	pipeline_deinit(&target->pipeline);
	unwinder_free(target->unwinder);
	process_free(target->process);
	target_charges_release(&target->charges);
	free(target);
}

void target_request_cycle(struct target *target, uint64_t delay_ns)
{
	target->due_ns = MIN(target->due_ns, clock_now() + delay_ns);
	target->set->hooks->wants_cycle(target->set, delay_ns);
}

static void submit_job(struct target *target, void (*run)(struct job *), void (*done)(struct job *))
{
	target->job =
		(struct job){ .run = run, .done = done, .uid = process_payer(target->process).uid };
	target->job_started_ns = target->job_advanced_ns = clock_now();
	target->pipeline.batch.observer.has_advanced = false;
	workers_submit(target->set->workers, &target_ref(target)->job);
}

/* Drops the job's reference to the target. */
static void end_job(struct target *target)
{
	target->job_started_ns = 0;
	if (target->status.state == TARGET_STALLED) {
		target->status.state = TARGET_READY;
		log_info("pid %d answers again", target->status.process.pid);
	}
	/* Urgent jobs must not keep a target out of one cycle after another. */
	bool was_for_cycle = TAKE(target->job_is_for_cycle, false);
	if (target->missed_cycle && !was_for_cycle && target->pipeline.captured) {
		target_request_cycle(target, 0);
	} else {
		target->missed_cycle = false;
		target_start_urgent_job(target);
	}
	target_unref(target);
}

static void run_batch(struct job *job)
{
	struct target *target = CONTAINER_OF(job, struct target, job);
	batch_run(&target->pipeline.batch);
	unwinder_trim(target->unwinder, clock_now());
}

/* A reason of the runtime's own comes first. */
static void explain_missing_requests(struct target *target)
{
	const struct requests *requests = target->pipeline.batch.observer.inspector.requests;
	struct runtime_info *runtime = &target->status.runtime;
	bool is_missed = requests && requests->libraries.is_server_missed;
	if (is_missed && !runtime->reason[0])
		runtime_explain(runtime, 0, NO_SERVER);
	else if (!is_missed && !strcmp(runtime->reason, NO_SERVER))
		runtime->reason[0] = '\0';
}

static void finish_batch(struct job *job)
{
	struct target *target = CONTAINER_OF(job, struct target, job);
	explain_missing_requests(target);
	struct pipeline *pipeline = &target->pipeline;
	pipeline_finish_batch(pipeline);
	/* The batch may have found a reason for a quicker pace. */
	uint64_t due_ns = pipeline->cycle_ns + pace_of(pipeline);
	if (pipeline->captured && pipeline->publisher.demand.any && due_ns < target->due_ns)
		target_request_cycle(target, clock_until(due_ns));
	end_job(target);
}

static void become_unsupported(struct target *target)
{
	struct target_status *status = &target->status;
	if (TAKE(status->state, TARGET_UNSUPPORTED) != TARGET_UNSUPPORTED)
		log_warning("pid %d (%s) cannot be traced: %s", status->process.pid,
			    status->process.name, status->runtime.reason);
}

static void become_ready(struct target *target)
{
	struct target_set *set = target->set;
	const struct target_status *status = &target->status;
	struct thread_source source = { set->capture, process_memory(target->process),
					target->attachment.probe, status->process.pid };
	pipeline_set_source(&target->pipeline, &source, target->unwinder);
	if (TAKE(target->announced, true))
		return;
	target->status.state = TARGET_READY;
	log_info("pid %d (%s) is a target: %s %s%s%s", status->process.pid, status->process.name,
		 status->runtime.name, status->runtime.version, *status->runtime.reason ? "; " : "",
		 status->runtime.reason);
	set->hooks->ready(set, target);
	target->pipeline.batch.warm_up = !target->pipeline.publisher.demand.any;
	target_request_cycle(target, 0);
}

static int on_starting_timer(sd_event_source *source, uint64_t time_us, void *userdata)
{
	struct target *target = userdata;
	struct target_status *status = &target->status;
	if (target->gone || status->state != TARGET_STARTING)
		return 0;

	bool hangs =
		target->job_started_ns && clock_now() > target->job_started_ns + SLOW_ATTEMPT_NS;
	if (hangs || !status->runtime.reason[0])
		runtime_explain(&status->runtime, 0,
				"reading its memory or files has not finished; if that lasts, "
				"check its mounts and swap");
	become_unsupported(target);
	return 0;
}

static void schedule_attempt(struct target *target, uint64_t delay_ns)
{
	timer_set_at_most(target->attach_timer,
			  MAX(delay_ns, target->announced ? ATTACH_AGAIN_NS : 0));
}

static void conclude_attempt(struct target *target)
{
	const struct attachment *attachment = &target->attachment;

	/* An announced target ends only when the kernel reports its exit or exec. */
	if (attachment->result == -ESRCH && !target->announced) {
		target_let_go(target, "exited");
		return;
	}
	/* A later attempt that fails does not undo an earlier one that succeeded. */
	if (attachment->result >= 0 || !target->announced)
		target->status.runtime = attachment->runtime;
	if (attachment->result >= 0)
		become_ready(target);
	else if (!target->announced && attachment->result == -EPROTONOSUPPORT)
		become_unsupported(target);
	if (attachment->result != 0)
		schedule_attempt(target, attachment_retry_delay(clock_now() - target->changed_ns));
}

static void run_attempt(struct job *job)
{
	attachment_attempt(&CONTAINER_OF(job, struct target, job)->attachment);
}

static void finish_attempt(struct job *job)
{
	struct target *target = CONTAINER_OF(job, struct target, job);
	if (!target->gone)
		conclude_attempt(target);
	end_job(target);
}

void target_start_urgent_job(struct target *target)
{
	if (target->job_started_ns || (target->missed_cycle && target->pipeline.captured))
		return;
	if (TAKE(target->must_attach, false) && !target->gone)
		submit_job(target, run_attempt, finish_attempt);
	else if (pipeline_start_early_batch(&target->pipeline))
		submit_job(target, run_batch, finish_batch);
}

static int on_attach_timer(sd_event_source *source, uint64_t time_us, void *userdata)
{
	struct target *target = userdata;
	target->must_attach = true;
	target_start_urgent_job(target);
	return 0;
}

void target_attach_again(struct target *target)
{
	target->changed_ns = clock_now();
	schedule_attempt(target, 0);
}

void target_begin_cycle(struct target *target, uint64_t now_ns)
{
	struct pipeline *pipeline = &target->pipeline;
	/* One that is nearly due comes early, so that targets come to share their cycles. */
	target->is_due = target->announced && (target->due_ns <= now_ns + pace_of(pipeline) / 4 ||
					       pipeline->inbox.records.size > INBOX_URGENT_BYTES);
	if (!target->is_due)
		return;
	target->is_in_cycle = !target->job_started_ns;
	target->missed_cycle = target->job_started_ns;
	if (target->is_in_cycle)
		pipeline_begin_cycle(pipeline, now_ns);
	target->due_ns = now_ns + pace_of(pipeline);
}

/* Sets the target aside if its job is past a deadline. It stays so until the job ends. */
static void watch_job(struct target *target, uint64_t now_ns)
{
	struct target_status *status = &target->status;
	if (atomic_exchange(&target->pipeline.batch.observer.has_advanced, false))
		target->job_advanced_ns = now_ns;
	bool hangs = now_ns > target->job_advanced_ns + STALL_DEADLINE_NS;
	if (!hangs && now_ns <= target->job_started_ns + JOB_DEADLINE_NS)
		return;
	if (TAKE(status->state, TARGET_STALLED) == TARGET_STALLED)
		return;
	if (hangs)
		log_warning("pid %d is set aside: reading its memory or files has hung for %d s; "
			    "check its mounts and swap",
			    status->process.pid, (int)(STALL_DEADLINE_NS / NS_PER_SECOND));
	else
		log_warning("pid %d is set aside: one batch of its samples has taken %d s; "
			    "check its mounts and swap, and that the daemon gets CPU time",
			    status->process.pid, (int)(JOB_DEADLINE_NS / NS_PER_SECOND));
}

void target_end_cycle(struct target *target, uint64_t now_ns)
{
	struct pipeline *pipeline = &target->pipeline;
	if (!target->is_due)
		return target_start_urgent_job(target);
	pipeline_collect_kernel_losses(pipeline, now_ns);
	if (!TAKE(target->is_in_cycle, false)) {
		watch_job(target, now_ns);
		if (target->status.state == TARGET_STALLED)
			pipeline_skip_to(pipeline, now_ns);
		else /* A stopped subscription has a deadline of its own. */
			publisher_deliver(&pipeline->publisher, 0, NULL);
	} else if (pipeline_end_cycle(pipeline)) {
		target->job_is_for_cycle = true;
		submit_job(target, run_batch, finish_batch);
	} else {
		if (!target->job_started_ns)
			unwinder_trim(target->unwinder, now_ns);
		target_start_urgent_job(target);
	}
}

void target_let_go(struct target *target, const char *why)
{
	if (TAKE(target->gone, true))
		return;
	target->exit_source = sd_event_source_disable_unref(target->exit_source);
	publisher_stop(&target->pipeline.publisher);
	target_request_cycle(target, 0);
	if (!target->announced)
		return;
	if (why)
		log_info("pid %d (%s) %s", target->status.process.pid, target->status.process.name,
			 why);
	target->set->hooks->gone(target->set, target);
}

static struct target *owner_of(struct publisher *publisher)
{
	return CONTAINER_OF(publisher, struct target, pipeline.publisher);
}

static void on_demand_changed(struct publisher *publisher)
{
	struct target *target = owner_of(publisher);
	if (target->gone && !publisher->demand.any)
		target_request_cycle(target, 0);
	target->set->hooks->demand_changed(target->set);
}

static void on_delivery_wanted(struct publisher *publisher, uint64_t delay_ns)
{
	struct target *target = owner_of(publisher);
	if (target->pipeline.captured)
		target_request_cycle(target, delay_ns);
	else
		target_start_urgent_job(target);
}

static void ref_owner(struct publisher *publisher)
{
	target_ref(owner_of(publisher));
}

static void unref_owner(struct publisher *publisher)
{
	target_unref(owner_of(publisher));
}

static int on_process_exit(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct target *target = userdata;
	struct exit_note note = captured_target_exit(target->pipeline.captured);
	bool is_abnormal = ending_is_abnormal((struct ending){ .wait_status = note.wait_status });
	target->pipeline.causes.has_exited = true;
	target_let_go(target, is_abnormal ? "exited abnormally" : "exited");
	return 0;
}

static int watch_for_exit(struct target *target)
{
	struct process_info *info = &target->status.process;
	_cleanup_close_ int fd = (int)syscall(SYS_pidfd_open, info->pid, 0);
	if (fd < 0)
		return -errno;
	/* If our process is still there after the open, the descriptor is not of a later one. */
	int r = process_read_owner(target->process, info);
	if (r >= 0)
		r = sd_event_add_io(target->set->event, &target->exit_source, fd, EPOLLIN,
				    on_process_exit, target);
	if (r < 0)
		return r;
	TAKE_FD(fd);
	return sd_event_source_set_io_fd_own(target->exit_source, true);
}

int target_set_add(struct target_set *set, struct process **process, struct unwinder **unwinder,
		   const struct process_identity *identity, const struct target_status *status)
{
	static const struct publisher_hooks hooks = { on_demand_changed, on_delivery_wanted,
						      ref_owner, unref_owner };
	struct payer payer = process_payer(*process);

	_cleanup_(target_unrefp) struct target *target = malloc(sizeof(*target));
	if (!target)
		return -ENOMEM;
	*target = (struct target){
		.set = set,
		.n_references = 1,
		.status = *status,
		.attachment = { .reader = capture_thread_reader(set->capture),
				.unwinder = *unwinder,
				.pid = status->process.pid,
				.identity = *identity,
				.runtime = status->runtime },
		.changed_ns = clock_now(),
	};
	target->process = TAKE_PTR(*process);
	target->unwinder = TAKE_PTR(*unwinder);
	target->status.id = ++set->last_id;
	pipeline_init(&target->pipeline, &hooks, payer, &target->status.counters,
		      &target->status.causes, &set->totals);
	int r;
	if ((r = target_charges_take(&target->charges, payer)) < 0 ||
	    (r = watch_for_exit(target)) < 0 ||
	    (r = timer_new(set->event, &target->attach_timer, NS_PER_MS, on_attach_timer, target)) <
		    0 ||
	    (r = timer_start(set->event, &target->starting_timer, STARTING_MAX_NS,
			     on_starting_timer, target)) < 0 ||
	    (r = target_table_add(capture_target_table(set->capture), identity, payer.uid, target,
				  &target->pipeline.captured)) < 0)
		return r;
	TAILQ_INSERT_TAIL(&set->targets, target, link);
	set->hooks->added(set);
	if (target->unwinder)
		target_attach_again(target);
	else
		become_unsupported(target);
	TAKE_PTR(target);
	return 0;
}

void target_set_remove(struct target *target)
{
	capture_withdraw_claims(target->set->capture,
				captured_target_id(target->pipeline.captured));
	target_table_remove(TAKE_PTR(target->pipeline.captured));
	charge_release(&target->charges.entry);
	TAILQ_REMOVE(&target->set->targets, target, link);
	timer_stop(target->attach_timer);
	inbox_deinit(&target->pipeline.inbox);
	target->must_attach = false;
	target_start_urgent_job(target);
	target_unref(target);
}

struct target *target_set_next(const struct target_set *set, const struct target *previous)
{
	struct target *target = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&set->targets);
	while (target && target->gone)
		target = TAILQ_NEXT(target, link);
	return target;
}

struct target *target_set_find(const struct target_set *set, pid_t pid)
{
	struct target *target = NULL;
	while ((target = target_set_next(set, target)) && target->status.process.pid != pid)
		;
	return target;
}
