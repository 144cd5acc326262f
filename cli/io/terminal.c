#include "cli/io/terminal.h"

#include <signal.h>
#include <stdatomic.h>

/* A signal that comes just before the wait starts is noticed this much later. */
#define WAIT_MAX_MS 250

/* After an interrupt, a reader that takes nothing for this long is given up on. */
#define STALLED_READER_NS (2 * NS_PER_SECOND)

static enum interrupt_meaning interrupt_meaning;
static atomic_uint n_interrupts;
static _Atomic uint64_t first_interrupt_ns, last_interrupt_ns;

/* Each SIGALRM makes the system call that is blocking fail with EINTR. */
static void keep_waking(int signal_number)
{
	alarm(1);
}

static void count_interrupt(int signal_number)
{
	last_interrupt_ns = clock_now();
	if (n_interrupts++ == 0) {
		first_interrupt_ns = last_interrupt_ns;
		keep_waking(signal_number);
	}
}

static void do_nothing(int signal_number)
{
}

/* SIGPIPE and SIGXFSZ get a handler, because a launched command would inherit SIG_IGN. */
void terminal_catch_interrupts(enum interrupt_meaning meaning)
{
	const struct sigaction counting = { .sa_handler = count_interrupt };
	const struct sigaction passing = { .sa_handler = do_nothing };
	struct sigaction hangup;
	interrupt_meaning = meaning;
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = keep_waking }, NULL);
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

bool terminal_is_aborted(void)
{
	return n_interrupts > 0 && interrupt_meaning == INTERRUPT_ABORTS;
}

void terminal_wait(struct pollfd *fds, size_t n_fds, uint64_t deadline_ns)
{
	uint64_t left_ns = clock_until(deadline_ns);
	for (size_t i = 0; i < n_fds; i++)
		fds[i].revents = 0;
	poll(fds, n_fds, (int)howmany(MIN(left_ns, WAIT_MAX_MS * NS_PER_MS), NS_PER_MS));
}

bool terminal_is_ours(int fd)
{
	pid_t foreground = tcgetpgrp(fd);
	return isatty(fd) && (foreground < 0 || foreground == getpgrp());
}

static bool gives_up(uint64_t progress_ns)
{
	if (n_interrupts == 0)
		return false;
	return terminal_is_aborted() ||
	       last_interrupt_ns > first_interrupt_ns + TERMINAL_REPEAT_GRACE_NS ||
	       clock_now() > MAX(progress_ns, first_interrupt_ns) + STALLED_READER_NS;
}

int terminal_write(int fd, const void *bytes, size_t size)
{
	uint64_t progress_ns = clock_now();
	for (size_t done = 0; done < size;) {
		ssize_t n = write(fd, (const char *)bytes + done, size - done);
		if (n < 0 && errno != EINTR)
			return -errno;
		if (n > 0) {
			done += n;
			progress_ns = clock_now();
		}
		if (done < size && gives_up(progress_ns))
			return -EINTR;
	}
	return 0;
}

int terminal_print(const struct buffer *text, struct problem *problem)
{
	if (text->failed)
		return problem_no_memory(problem);
	int r = fflush(stdout) ? -errno : terminal_write(STDOUT_FILENO, text->bytes, text->size);
	clearerr(stdout);
	if (r == -EINTR)
		return problem_fail(problem, r,
				    "interrupted while standard output was not being read");
	return r < 0 ? problem_fail(problem, -EIO, "cannot write to standard output: %s",
				    strerror(-r))
		     : 0;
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
