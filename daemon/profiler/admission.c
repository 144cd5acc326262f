#include "daemon/profiler/admission.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/process/mappings.h"

void admission_deinit(struct admission *admission)
{
	map_deinit(&admission->named_pids);
	map_deinit(&admission->explained_pids);
}

void admission_set_scope(struct admission *admission, const struct scope *scope)
{
	admission->scope = scope;
	for (size_t i = 0; scope && i < scope->n_pids; i++)
		if (!map_get(&admission->named_pids, scope->pids[i]))
			map_put(&admission->named_pids, scope->pids[i], clock_now());
}

void admission_explain(struct admission *admission, pid_t pid, int error)
{
	bool named =
		scope_names_pid(admission->scope, pid) && !map_get(&admission->explained_pids, pid);
	if (named)
		map_put(&admission->explained_pids, pid, true);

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
		log_warning("pid %d is not traced until there is room: its user already has their "
			    "share of the %d targets; exclude some",
			    pid, MAX_TARGETS);
	else if (error == -EDQUOT)
		log_warning("pid %d is not traced until there is room: its user has used up their "
			    "share of max-memory; raise it, or exclude some of their processes",
			    pid);
	else if (error == -E2BIG)
		log_warning("pid %d is not traced: it has over %d mappings; lower "
			    "vm.max_map_count, or look for a leak in it",
			    pid, PROCESS_MAX_MAPPINGS);
	else if (error != -ENOENT && error != -ESRCH)
		log_warning("pid %d cannot be examined: %s%s", pid, strerror(-error),
			    error == -EMFILE ? "; raise the limit on open files" : "");
}

static bool is_wanted(struct admission *admission, const struct examination *examination)
{
	const struct process_info *process = &examination->status.process;
	uint64_t named_ns = map_get(&admission->named_pids, examination->pid);
	if (named_ns)
		map_put(&admission->explained_pids, examination->pid, true);
	if (named_ns && examination->identity.start_time > named_ns &&
	    !scope_holds_cgroup(admission->scope, process->cgroup))
		return false;
	bool selected = scope_selects(admission->scope, process);
	if (named_ns && !selected && !target_set_find(admission->targets, examination->pid))
		log_warning("pid %d is left out by the include and exclude settings",
			    examination->pid);
	return selected;
}

int admission_decide(struct admission *admission, struct examination *examination)
{
	const struct process_identity *identity = &examination->identity;
	struct target *target = target_set_find(admission->targets, examination->pid);
	if (target && identity->kernel_pid &&
	    !is_same_identity(identity, &target->attachment.identity))
		target_let_go(TAKE_PTR(target), "is another program now");
	if (examination->result < 0)
		return examination->result;
	if (!is_wanted(admission, examination)) {
		if (target)
			target_let_go(target, "is excluded by the settings");
		return 0;
	}

	struct process_info *process = &examination->status.process;
	if (!admission->targets->mask_secrets)
		memcpy(process->masked_command_line, process->command_line,
		       sizeof(process->command_line));

	/* A process whose first runtime is unsupported may have loaded one that is supported. */
	if (target && !target->unwinder && examination->unwinder)
		target_let_go(TAKE_PTR(target), NULL);
	if (target) {
		target->status.process = examination->status.process;
		if (target->unwinder)
			target_attach_again(target);
		return 0;
	}
	/* Its target was let go during the examination, which therefore made no unwinder. */
	if (is_same_identity(identity, &examination->known))
		return -EAGAIN;
	return target_set_add(admission->targets, &examination->process, &examination->unwinder,
			      identity, &examination->status);
}
