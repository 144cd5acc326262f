#include "cli/commands/launch.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/commands/arguments.h"
#include "cli/io/terminal.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define POLL_NS (10 * NS_PER_MS)
#define SLOW_POLL_NS (100 * NS_PER_MS)
#define PATIENCE_NS (5 * NS_PER_SECOND)
#define GRACE_SECONDS 10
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
	r = family_add_child(&launch->family, pid);
	if (r < 0) {
		kill(pid, SIGKILL);
		waitpid(TAKE(launch->pid, 0), NULL, 0);
		return problem_fail(
			problem, r,
			"cannot follow the command: %s; allow the system call pidfd_open",
			strerror(-r));
	}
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

static json_t *find_descendant(const struct launch *launch, const json_t *targets)
{
	size_t i;
	json_t *target;
	json_array_foreach(targets, i, target) {
		const char *state = field_text(target, "state");
		if (strcmp(state, "exited") != 0 && strcmp(state, "starting") != 0 &&
		    family_includes(&launch->family, (pid_t)field_count(target, "pid")))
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
			/* Ctrl+C may end a wrapper script, and its children could not be found
			 * later. */
			family_gather(&launch->family);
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
	/* A command that exits by itself may leave processes running, such as a build server. */
	if (!terminal_n_interrupts())
		family_deinit(&launch->family);
}

/* Returns whether they have all ended. */
static bool signal_and_wait(struct family *family, int signal_number)
{
	uint64_t deadline_ns = clock_now() + GRACE_SECONDS * NS_PER_SECOND;
	family_gather(family);
	family_signal(family, signal_number);
	while (family_is_alive(family) && clock_now() < deadline_ns)
		terminal_wait(NULL, 0, clock_now() + POLL_NS);
	return !family_is_alive(family);
}

void launch_deinit(struct launch *launch)
{
	if (family_is_alive(&launch->family)) {
		log_info("ending the command");
		if (!signal_and_wait(&launch->family, SIGTERM)) {
			log_warning("it has ignored SIGTERM for %d s; killing it", GRACE_SECONDS);
			signal_and_wait(&launch->family, SIGKILL);
		}
	}
	if (is_running(launch))
		log_warning("the command (pid %d) still runs; end it by hand", launch->pid);
	family_deinit(&launch->family);
}
