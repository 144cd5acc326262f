#include "daemon/causes/crash.h"

#include "daemon/unwind/work_markers.h"

#include <signal.h>
#include <sys/wait.h>

/* Writing a core dump can take this long. */
#define DYING_MAX_NS (300 * NS_PER_SECOND)
/* From a throw that nothing catches to the runtime's abort, it runs handlers and prints a trace. */
#define UNHANDLED_MAX_NS (5 * NS_PER_SECOND)

static void keep(struct event *kept, const struct event *event)
{
	stack_ref(event->stack);
	stack_unref(kept->stack);
	*kept = *event;
}

void crash_deinit(struct crash *crash)
{
	stack_unref(crash->last_throw.stack);
	stack_unref(crash->signal.stack);
}

void crash_note_throw(struct crash *crash, const struct event *throw)
{
	keep(&crash->last_throw, throw);
}

/* A program may also end itself, with FailFast, while it handles an exception. */
static bool is_unhandled(const struct stack *stack, bool has_exception)
{
	for (uint32_t i = 0; i < stack->n_frames; i++) {
		const struct function *function = stack->frames[i]->function;
		if (stack->frames[i] == work_marker(WORK_EXCEPTION_DISPATCH))
			return true;
		if (!strcmp(function->scope, "System.Environment") &&
		    strstr(function->name, "FailFast"))
			return false;
	}
	return has_exception;
}

void crash_note_signal(struct crash *crash, const struct event *signal, bool is_overflow,
		       const struct frame *type)
{
	/* A crash's later signals say less than its first, and lanes may reorder them. */
	if (crash->signal.stack && signal->until_ns >= crash->signal.until_ns &&
	    signal->until_ns < crash->signal.until_ns + DYING_MAX_NS)
		return;
	keep(&crash->signal, signal);
	crash->cause = is_overflow			   ? EXIT_CAUSE_STACK_OVERFLOW
		       : is_unhandled(signal->stack, type) ? EXIT_CAUSE_EXCEPTION
							   : EXIT_CAUSE_UNKNOWN;
	if (crash->cause != EXIT_CAUSE_EXCEPTION || !type)
		return;

	/* The thrower's frames may be gone by the time of the abort, so the throw says more. */
	const struct event *throw = &crash->last_throw;
	if (throw->stack && throw->tid == signal->tid && throw->stack->frames[0] == type &&
	    signal->until_ns < throw->until_ns + UNHANDLED_MAX_NS) {
		stack_unref(TAKE(crash->signal.stack, stack_ref(throw->stack)));
		return;
	}
	struct stack *typed =
		stack_new_with_leaves(&type, 1, signal->stack->frames, signal->stack->n_frames);
	if (typed)
		stack_unref(TAKE(crash->signal.stack, typed));
}

struct event crash_describe_exit(const struct crash *crash, const struct exit_note *note)
{
	int status = (int)note->wait_status;
	bool was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
	bool has_crashed = WIFSIGNALED(status) && !was_killed && crash->signal.stack &&
			   note->time_ns < crash->signal.until_ns + DYING_MAX_NS;
	struct event exit = has_crashed ? crash->signal : (struct event){ 0 };
	exit.kind = EVENT_EXIT;
	exit.from_ns = exit.until_ns = note->time_ns;
	values_set(&exit.values, EXIT_WAIT_STATUS, note->wait_status);
	values_set(&exit.values, EXIT_CAUSE,
		   was_killed && note->is_oom_victim ? EXIT_CAUSE_OUT_OF_MEMORY
		   : has_crashed		     ? crash->cause
						     : EXIT_CAUSE_UNKNOWN);
	return exit;
}
