#include "cli/io/terminal.h"

#include "base/clock.h"

#include <signal.h>

/* A signal that comes just before the wait starts is noticed this much later. */
#define WAIT_MAX_MS 250

static volatile sig_atomic_t n_interrupts;

static void count_interrupt(int signal_number)
{
	n_interrupts++;
}

static void do_nothing(int signal_number)
{
}

/* SIGPIPE and SIGXFSZ are caught and not ignored, which a launched command would inherit. */
void terminal_catch_interrupts(void)
{
	const struct sigaction counting = { .sa_handler = count_interrupt };
	const struct sigaction passing = { .sa_handler = do_nothing };
	struct sigaction hangup;
	sigaction(SIGINT, &counting, NULL);
	sigaction(SIGTERM, &counting, NULL);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
		sigaction(SIGHUP, &counting, NULL);
	sigaction(SIGPIPE, &passing, NULL);
	sigaction(SIGXFSZ, &passing, NULL);
}

unsigned terminal_n_interrupts(void)
{
	return n_interrupts;
}

void terminal_wait(struct pollfd *fds, size_t n_fds, uint64_t deadline_ns)
{
	uint64_t left_ns = deadline_ns - MIN(clock_now(), deadline_ns);
	for (size_t i = 0; i < n_fds; i++)
		fds[i].revents = 0;
	poll(fds, n_fds, (int)howmany(MIN(left_ns, WAIT_MAX_MS * NS_PER_MS), NS_PER_MS));
}

bool terminal_is_ours(int fd)
{
	pid_t foreground = tcgetpgrp(fd);
	return isatty(fd) && (foreground < 0 || foreground == getpgrp());
}

int terminal_print(const struct buffer *text, struct problem *problem)
{
	if (text->failed)
		return problem_no_memory(problem);
	if (text->size > 0 && (fwrite(text->bytes, text->size, 1, stdout) != 1 || fflush(stdout))) {
		clearerr(stdout);
		return problem_fail(problem, -EIO, "cannot write to standard output: %m");
	}
	return 0;
}

/* Escaping all but ASCII keeps C1 and direction controls away from the terminal. */
int terminal_print_json(const json_t *json, struct problem *problem)
{
	_cleanup_free_ char *text =
		json_dumps(json, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	if (!text)
		return problem_no_memory(problem);
	puts(text);
	return 0;
}
