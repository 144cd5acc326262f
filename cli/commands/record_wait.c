#include "cli/commands/record_wait.h"

#include "base/units.h"
#include "cli/io/terminal.h"

#include <sys/stat.h>

#define PROGRESS_NS (250 * NS_PER_MS)
#define CLEAR_LINE "\r\033[K"

/* Enter stops a trace on a terminal. On a pipe it does so only without --duration. */
static bool enter_stops(const struct arguments *arguments)
{
	struct stat input;
	if (arguments->operands[0])
		return false;
	return terminal_is_ours(STDIN_FILENO) ||
	       (!arguments->duration_ns && fstat(STDIN_FILENO, &input) == 0 &&
		S_ISFIFO(input.st_mode));
}

const char *record_wait_keys(const struct arguments *arguments)
{
	return enter_stops(arguments) ? "Enter or Ctrl+C" : "Ctrl+C";
}

static bool read_enter(struct pollfd *keys)
{
	char typed[256];
	bool may_read = !isatty(keys->fd) || terminal_is_ours(keys->fd);
	ssize_t n = may_read ? read(keys->fd, typed, sizeof(typed)) : 0;
	if (n <= 0)
		keys->fd = -1;
	return n > 0 && (memchr(typed, '\n', n) || memchr(typed, '\r', n));
}

static void show_progress(const struct sink *sink, uint64_t started_ns)
{
	uint64_t duration_ns = sink->arguments->duration_ns;
	uintmax_t seconds = (clock_now() - started_ns) / NS_PER_SECOND;
	fprintf(stderr, CLEAR_LINE "%ju:%02ju%s%s, %ju samples, %s ", seconds / 60, seconds % 60,
		duration_ns ? " of " : "", duration_ns ? units_duration(duration_ns).text : "",
		(uintmax_t)loader_summary(sink->loader)->n_samples, units_size(sink->n_bytes).text);
}

int record_wait(const struct sink *sink, const struct record_source *source, uint64_t started_ns,
		struct problem *problem)
{
	uint64_t duration_ns = sink->arguments->duration_ns, next_progress_ns = 0;
	uint64_t end_ns = duration_ns ? started_ns + duration_ns : UINT64_MAX;
	struct pollfd fds[] = {
		{ .fd = source->fd, .events = POLLIN },
		{ .fd = enter_stops(sink->arguments) ? STDIN_FILENO : -1, .events = POLLIN },
	};
	int r = 1;
	while (r > 0 && clock_now() < end_ns && !terminal_n_interrupts()) {
		if (clock_now() >= next_progress_ns && terminal_is_ours(STDERR_FILENO)) {
			show_progress(sink, started_ns);
			next_progress_ns = clock_now() + PROGRESS_NS;
		}
		terminal_wait(fds, ARRAY_SIZE(fds), end_ns);
		if (fds[0].revents || source->has_timers)
			r = source->pull(source->context, problem);
		if (fds[1].revents && read_enter(&fds[1]))
			break;
	}
	if (next_progress_ns)
		fputs(CLEAR_LINE, stderr);
	return r;
}
