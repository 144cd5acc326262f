#include "cli/launch.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/arguments.h"
#include "cli/terminal.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define POLL_NS (10 * NS_PER_MS)
#define SLOW_POLL_NS (100 * NS_PER_MS)
#define PATIENCE_NS (5 * NS_PER_SECOND)
#define GRACE_SECONDS 10
#define ANCESTORS_MAX 64
#define KILLED_BY_SIGNAL 128

int launch_start(struct launch *launch, char **argv, bool is_taken, struct problem *problem)
{
	pid_t pid;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	int r = is_taken ? posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO)
			 : 0;
	launch->started_ns = clock_now();
	if (r == 0)
		r = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (r != 0)
		return problem_fail(
			problem, -ENOEXEC, "cannot run %s: %s%s", argv[0], strerror(r),
			arguments_parse_count(argv[0], INT32_MAX) ? "; a pid goes after -p" : "");
	launch->pid = pid;
	return 0;
}

static bool is_running(struct launch *launch)
{
	int status = 0;
	if (launch->pid > 0 && waitpid(launch->pid, &status, WNOHANG) != 0) {
		launch->status = WIFSIGNALED(status) ? KILLED_BY_SIGNAL + WTERMSIG(status)
						     : WEXITSTATUS(status);
		launch->pid = 0;
	}
	return launch->pid > 0;
}

static pid_t parent_of(pid_t pid)
{
	char path[32], line[128];
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	_cleanup_(fclosep) FILE *status = fopen(path, "re");
	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "PPid:", strlen("PPid:")))
			return (pid_t)strtol(line + strlen("PPid:"), NULL, 10);
	return 0;
}

static json_t *find_descendant(const struct launch *launch, const json_t *targets)
{
	size_t i;
	json_t *target;
	json_array_foreach(targets, i, target) {
		const char *state = field_text(target, "state");
		if (!strcmp(state, "exited") || !strcmp(state, "starting"))
			continue;
		pid_t pid = (pid_t)field_count(target, "pid");
		for (int n = 0; n < ANCESTORS_MAX && pid > 1; n++, pid = parent_of(pid))
			if (pid == launch->pid)
				return target;
	}
	return NULL;
}

int launch_await_target(struct launch *launch, const char *runtime_dir, json_t **out,
			struct problem *problem)
{
	for (bool is_slow = false; is_running(launch) && !terminal_n_interrupts();) {
		json_auto_t *targets = NULL;
		int r = targets_list(runtime_dir, &targets, problem);
		if (r < 0)
			return r;
		json_t *target = find_descendant(launch, targets);
		if (target && !targets_is_traceable(target))
			return problem_fail(problem, -ESRCH, "the command cannot be traced: %s",
					    field_text(target, "reason"));
		if (target) {
			*out = json_incref(target);
			return 0;
		}
		if (!is_slow && (is_slow = clock_now() > launch->started_ns + PATIENCE_NS))
			log_info("still waiting for the command to start a .NET runtime that "
				 "nettraced captures");
		terminal_wait(NULL, 0, clock_now() + (is_slow ? SLOW_POLL_NS : POLL_NS));
	}
	if (launch->pid > 0)
		return problem_fail(problem, -EINTR,
				    "interrupted before the command could be traced");
	return problem_fail(
		problem, -ESRCH,
		"the command ended (status %d) before it could be traced: it is too brief, is "
		"not .NET, or lies outside what nettraced is set to capture",
		launch->status);
}

void launch_await_exit(struct launch *launch)
{
	while (is_running(launch) && !terminal_n_interrupts())
		terminal_wait(NULL, 0, clock_now() + POLL_NS);
}

void launch_deinit(struct launch *launch)
{
	if (!is_running(launch))
		return;
	log_info("ending the command (pid %d)", launch->pid);
	kill(launch->pid, SIGTERM);
	uint64_t deadline_ns = clock_now() + GRACE_SECONDS * NS_PER_SECOND;
	while (is_running(launch) && clock_now() < deadline_ns)
		terminal_wait(NULL, 0, clock_now() + POLL_NS);
	if (launch->pid > 0) {
		log_warning("it has ignored SIGTERM for %d s; killing it", GRACE_SECONDS);
		kill(launch->pid, SIGKILL);
		waitpid(TAKE(launch->pid, 0), NULL, 0);
	}
}
