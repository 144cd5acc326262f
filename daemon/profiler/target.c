#include "base/clock.h"
#include "base/log.h"
#include "daemon/profiler/internal.h"

#include <sys/syscall.h>

const char *loss_name(enum loss loss)
{
	static const char *const names[N_LOSSES] = {
		[LOSS_RING_FULL] = "ring_full",	      [LOSS_BACKLOG] = "backlog",
		[LOSS_CROWDED_SLOT] = "crowded_slot", [LOSS_THREAD_LIMIT] = "thread_limit",
		[LOSS_WAIT_STACK] = "wait_stack",
	};
	return names[loss];
}

const char *unwind_stop_name(enum unwind_stop stop)
{
	static const char *const names[N_UNWIND_STOPS] = {
		[UNWIND_COMPLETE] = "complete",	      [UNWIND_TOO_DEEP] = "too_deep",
		[UNWIND_BEYOND_COPY] = "beyond_copy", [UNWIND_UNKNOWN_CODE] = "unknown_code",
		[UNWIND_NO_RULE] = "no_rule",	      [UNWIND_BAD_FRAME] = "bad_frame",
	};
	return names[stop];
}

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
	return target->demand.any ? target->timeline.settled_ns : clock_now();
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
	for (struct naming *naming; (naming = STAILQ_FIRST(&target->namings)); free(naming))
		STAILQ_REMOVE_HEAD(&target->namings, link);
	sd_event_source_disable_unref(target->exit_source);
	attachment_free(target->attachment);
	timeline_reset(&target->timeline, 0);
	buffer_deinit(&target->inbox);
	batch_deinit(&target->batch);
	if (target->unwinder)
		unwinder_free(target->unwinder);
	if (target->process)
		process_free(target->process);
	free(target);
}

static int on_exit_of_process(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	target_let_go(userdata, "exited");
	return 0;
}

static int watch_for_exit(struct target *target)
{
	struct process_info *info = &target->status.process;
	_cleanup_close_ int fd = (int)syscall(SYS_pidfd_open, info->pid, 0);
	if (fd < 0)
		return -errno;
	/* If our process is still there, the descriptor is not a successor's. */
	int r = process_read_owner(target->process, info);
	if (r >= 0)
		r = sd_event_add_io(target->profiler->event, &target->exit_source, fd, EPOLLIN,
				    on_exit_of_process, target);
	if (r < 0)
		return r;
	TAKE_FD(fd);
	return sd_event_source_set_io_fd_own(target->exit_source, true);
}

static void load_kernel_symbols(struct job *job)
{
	native_cache_load_kernel(CONTAINER_OF(job, struct profiler, kernel_symbols_job)->natives);
}

int target_add(struct profiler *profiler, struct process **process, struct unwinder **unwinder,
	       const struct process_identity *identity, const struct target_status *status)
{
	_cleanup_(target_unrefp) struct target *target = malloc(sizeof(*target));
	if (!target)
		return -ENOMEM;
	*target = (struct target){
		.profiler = profiler,
		.n_references = 1,
		.status = *status,
		.process = TAKE_PTR(*process),
		.unwinder = TAKE_PTR(*unwinder),
	};
	target->status.id = ++profiler->n_targets_ever;
	if (target->status.id == 1) {
		profiler->kernel_symbols_job.run = load_kernel_symbols;
		workers_submit(profiler->workers, &profiler->kernel_symbols_job);
	}
	STAILQ_INIT(&target->namings);
	STAILQ_INIT(&target->batch.namings);
	int r = watch_for_exit(target);
	if (r >= 0)
		r = capture_add_target(profiler->capture, identity, &target->entry);
	if (r < 0)
		return r;
	profiler->by_entry[target->entry->ticket % MAX_TARGETS] = target_ref(target);
	TAILQ_INSERT_TAIL(&profiler->targets, target, link);

	if (!target->unwinder)
		target_become_unsupported(target);
	else if ((r = attachment_start(target)) < 0)
		target_let_go(target, NULL);
	return r;
}

struct target *target_find(const struct profiler *profiler, pid_t pid)
{
	struct target *target = NULL;
	while ((target = profiler_next_target(profiler, target)) &&
	       target->status.process.pid != pid)
		;
	return target;
}

void target_become_ready(struct target *target, const struct thread_probe *probe)
{
	struct profiler *profiler = target->profiler;
	const struct target_status *status = &target->status;
	target->entry->probe = target->batch.probe = *probe;
	target->batch.capture = profiler->capture;
	target->batch.process = target->process;
	target->batch.unwinder = target->unwinder;
	target->batch.pid = status->process.pid;
	target->status.state = TARGET_READY;
	target->announced = true;
	log_info("pid %d (%s) is a target: %s %s%s%s", status->process.pid, status->process.name,
		 status->runtime.name, status->runtime.version, *status->runtime.reason ? "; " : "",
		 status->runtime.reason);
	profiler->listener.ready(profiler->listener.userdata, target);
	target->batch.warm_up = !target->demand.any;
	cycle_schedule(profiler, 0);
}

void target_become_unsupported(struct target *target)
{
	const struct target_status *status = &target->status;
	target->status.state = TARGET_UNSUPPORTED;
	log_warning("pid %d (%s) cannot be traced: %s", status->process.pid, status->process.name,
		    status->runtime.reason);
}

void target_let_go(struct target *target, const char *why)
{
	struct profiler *profiler = target->profiler;
	if (target->gone)
		return;
	target->gone = true;
	target->exit_source = sd_event_source_disable_unref(target->exit_source);
	subscriptions_stop(target);
	cycle_schedule(profiler, 0);
	if (!target->announced)
		return;
	if (why)
		log_info("pid %d (%s) %s", target->status.process.pid, target->status.process.name,
			 why);
	profiler->listener.gone(profiler->listener.userdata, target);
}

void target_retire(struct target *target)
{
	struct profiler *profiler = target->profiler;
	profiler->by_entry[target->entry->ticket % MAX_TARGETS] = NULL;
	capture_remove_target(profiler->capture, TAKE_PTR(target->entry));
	TAILQ_REMOVE(&profiler->targets, target, link);
	/* Only a subscription that is still there can want the answers. */
	if (!LIST_EMPTY(&target->subscriptions))
		cycle_answer_namings(target);
	target_unref(target);
}

void target_submit(struct target *target, void (*run)(struct job *), void (*done)(struct job *))
{
	target->job = (struct job){ .run = run, .done = done };
	target->job_running = true;
	target->job_started_ns = clock_now();
	workers_submit(target->profiler->workers, &target_ref(target)->job);
}

struct target *target_take_job(struct job *job)
{
	struct target *target = CONTAINER_OF(job, struct target, job);
	target->job_running = false;
	return target;
}

static void add_counters(struct profile_counters *sum, const struct profile_counters *more)
{
	sum->n_samples += more->n_samples;
	sum->n_unreadable_modes += more->n_unreadable_modes;
	sum->n_with_unknown_frames += more->n_with_unknown_frames;
	for (size_t i = 0; i < ARRAY_SIZE(sum->n_stops); i++)
		sum->n_stops[i] += more->n_stops[i];
	for (size_t i = 0; i < ARRAY_SIZE(sum->n_lost); i++)
		sum->n_lost[i] += more->n_lost[i];
	for (size_t i = 0; i < ARRAY_SIZE(sum->cpu_ns); i++)
		sum->cpu_ns[i] += more->cpu_ns[i];
}

void target_count(struct target *target, const struct profile_counters *counters)
{
	add_counters(&target->status.counters, counters);
	add_counters(&target->profiler->counters, counters);
}

void target_count_loss(struct target *target, enum loss loss, uint64_t count)
{
	static const char *const causes[N_LOSSES] = {
		[LOSS_RING_FULL] =
			"the daemon did not drain the kernel's ring in time; give it more "
			"CPU, or use a longer interval",
		[LOSS_BACKLOG] = "unwinding has fallen behind; use a longer interval",
		[LOSS_THREAD_LIMIT] = "the targets have more threads than can be followed, so some "
				      "waits show as [off-cpu]; exclude a target",
	};
	if (count > 0 && target->status.counters.n_lost[loss] == 0 && causes[loss])
		log_warning("samples of pid %d were lost: %s", target->status.process.pid,
			    causes[loss]);
	target->status.counters.n_lost[loss] += count;
	target->profiler->counters.n_lost[loss] += count;
}
