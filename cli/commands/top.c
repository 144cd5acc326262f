#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/sink.h"
#include "cli/format/render.h"
#include "cli/io/terminal.h"
#include "cli/profile/causes.h"
#include "proto/provider_sampler.h"

#include <sys/ioctl.h>
#include <termios.h>

#define DEFAULT_DELAY_NS (2 * NS_PER_SECOND)
#define FIRST_DELAY_NS NS_PER_SECOND
#define DEFAULT_ROWS 20
#define MIN_ROWS 5
#define LINES_ABOVE_ROWS 5
/* The alternate screen, with no cursor and no wrapping. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"

struct top {
	const struct arguments *arguments;
	json_t *target;
	struct client_stream stream;
	struct sink sink;
	struct profile *period; /* with all frames and lines, of which the keys choose */
	struct view view;
	bool by_total, paused;
	bool has_seen_slice;
	bool owns_screen, owns_keys;
	struct termios saved_keys;
	struct winsize size;
};

static void take_terminal(struct top *top)
{
	const char *kind = getenv("TERM");
	top->owns_screen = isatty(STDOUT_FILENO) && !(kind && !strcmp(kind, "dumb"));
	if (!top->owns_screen)
		return;
	top->owns_keys =
		terminal_is_ours(STDIN_FILENO) && tcgetattr(STDIN_FILENO, &top->saved_keys) == 0;
	if (top->owns_keys) {
		struct termios raw = top->saved_keys;
		raw.c_lflag &= ~(ICANON | ECHO);
		raw.c_cc[VMIN] = 1;
		/* Ctrl+Z and Ctrl+\ would leave the terminal as it is now. */
		raw.c_cc[VSUSP] = raw.c_cc[VQUIT] = _POSIX_VDISABLE;
		tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	}
	fputs(ENTER_SCREEN, stdout);
}

static void release_terminal(struct top *top)
{
	if (TAKE(top->owns_keys, false))
		tcsetattr(STDIN_FILENO, TCSANOW, &top->saved_keys);
	if (TAKE(top->owns_screen, false))
		fputs(LEAVE_SCREEN, stdout);
	fflush(stdout);
}

static void top_deinit(struct top *top)
{
	release_terminal(top);
	client_stream_deinit(&top->stream);
	sink_deinit(&top->sink);
	profile_freep(&top->period);
	json_decref(top->target);
}

static int append_table(struct buffer *text, const struct top *top, struct problem *problem)
{
	struct problem absence;
	if (slice_check(&top->arguments->slice, top->period, &absence) < 0) {
		text_append_printable(text, absence.text);
		buffer_u8(text, '\n');
		return 0;
	}
	struct ranking_options options = {
		.mode = top->arguments->mode,
		.by_total = top->by_total,
		.max_rows = top->arguments->max_rows ?: DEFAULT_ROWS,
	};
	const char *advice = top->period->texts[PROFILE_LINE_ADVICE];
	bool shows_advice = advice && top->view.lines && top->owns_screen;
	_cleanup_(buffer_deinit) struct buffer causes = { 0 };
	causes_print(&causes, top->period->causes);
	size_t n_above = LINES_ABOVE_ROWS + shows_advice, n_below = causes.size > 0;
	for (size_t i = 0; i < causes.size; i++)
		n_below += causes.bytes[i] == '\n';
	/* On a small screen, the table comes first. */
	if (top->owns_screen && top->size.ws_row < n_above + n_below + MIN_ROWS)
		causes.size = n_below = 0;
	n_above += n_below;
	if (shows_advice)
		buffer_printf(text, "%.*s\n", (int)strcspn(advice, "\n"), advice);
	if (top->owns_screen && top->size.ws_row > n_above) {
		options.max_rows =
			MIN(top->arguments->max_rows ?: SIZE_MAX, top->size.ws_row - n_above);
		options.max_columns = top->size.ws_col;
	}
	_cleanup_(profile_freep) struct profile *shown = NULL;
	if (view_reduce(&top->view, top->period, &shown) < 0 ||
	    format_ranking(text, shown, &options) < 0)
		return problem_no_memory(problem);
	if (causes.size > 0)
		buffer_printf(text, "\n%s", buffer_string(&causes));
	return 0;
}

static int draw(const struct top *top, struct problem *problem)
{
	static const char *const frames[] = { "all", "managed", "app" };
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	buffer_puts(&text, top->owns_screen ? CLEAR_SCREEN : "");
	text_append_printable(&text, field_text(top->target, "name"));
	buffer_printf(&text, " (%ju)", (uintmax_t)field_count(top->target, "pid"));
	if (top->owns_keys)
		buffer_printf(&text,
			      "  [s] by %s  [m/a] %s frames  [l] lines  [space] %s  [q] quit",
			      top->by_total ? "total" : "self", frames[top->view.frames],
			      top->paused ? "resume" : "pause");
	buffer_puts(&text, top->period ? "\n" : "\nSampling...\n");
	int r = top->period ? append_table(&text, top, problem) : 0;
	buffer_puts(&text, top->owns_screen ? "" : "\n");
	return r < 0 ? r : terminal_print(&text, problem);
}

/* An idle process sends nothing, so the length of a quiet period comes from our own clock. */
static int turn_period(struct top *top, uint64_t period_ns, struct problem *problem)
{
	if (!top->paused) {
		struct view everything = top->view;
		everything.frames = FRAMES_ALL;
		everything.keeps_lines = true;
		struct profile *profile;
		int r = loader_make_profile(top->sink.loader, &everything, &profile, problem);
		if (r < 0)
			return r;
		profile->facts.duration_ns = profile->facts.duration_ns ?: period_ns;
		profile_freep(&top->period);
		top->period = profile;
		top->has_seen_slice |= slice_check(&top->arguments->slice, profile, problem) == 0;
	}
	return loader_restart(top->sink.loader, problem);
}

static void toggle_frames(struct view *view, enum frame_choice frames)
{
	view->frames = view->frames == frames ? FRAMES_ALL : frames;
}

/* Returns false to quit. */
static bool take_key(struct top *top)
{
	char key = 'q';
	if (read(STDIN_FILENO, &key, 1) < 0 && errno == EINTR)
		return true;
	top->by_total ^= key == 's';
	if (key == 'm' || key == 'a')
		toggle_frames(&top->view, key == 'm' ? FRAMES_MANAGED : FRAMES_APP);
	top->view.lines ^= key == 'l';
	top->paused ^= key == ' ';
	return key != 'q' && key != 'Q';
}

static bool was_resized(struct top *top)
{
	struct winsize old = top->size;
	return top->owns_screen && ioctl(STDOUT_FILENO, TIOCGWINSZ, &top->size) == 0 &&
	       (old.ws_row != top->size.ws_row || old.ws_col != top->size.ws_col);
}

/* Returns 1 when it is time to stop, and 0 if the stream ended first. */
static int watch(struct top *top, struct problem *problem)
{
	const struct arguments *arguments = top->arguments;
	uint64_t delay_ns = arguments->delay_ns ?: DEFAULT_DELAY_NS, turned_ns = clock_now();
	uint64_t end_ns = arguments->duration_ns ? turned_ns + arguments->duration_ns : UINT64_MAX;
	uint64_t turn_ns =
		turned_ns + (top->owns_screen ? MIN(delay_ns, FIRST_DELAY_NS) : delay_ns);
	struct pollfd fds[] = {
		{ .fd = top->stream.fd, .events = POLLIN },
		{ .fd = top->owns_keys ? STDIN_FILENO : -1, .events = POLLIN },
	};
	for (bool is_stale = top->owns_screen; !terminal_n_interrupts();) {
		is_stale |= was_resized(top);
		int r = TAKE(is_stale, false) ? draw(top, problem) : 0;
		if (r < 0)
			return r;
		terminal_wait(fds, ARRAY_SIZE(fds), MIN(turn_ns, end_ns));
		if (fds[0].revents && (r = sink_pull(&top->sink, &top->stream, problem)) <= 0)
			return r;
		uint64_t now_ns = clock_now();
		if (now_ns >= end_ns || ((is_stale = fds[1].revents) && !take_key(top)))
			break;
		if (now_ns >= turn_ns && loader_summary(top->sink.loader)->whole_bytes > 0) {
			r = turn_period(top, now_ns - TAKE(turned_ns, now_ns), problem);
			if (r < 0)
				return r;
			is_stale = true;
		}
		if (now_ns >= turn_ns)
			turn_ns = now_ns + delay_ns;
	}
	return 1;
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	_cleanup_(top_deinit) struct top top = {
		.arguments = arguments,
		.stream = CLIENT_STREAM_INIT,
		.sink.loss_advice = "a longer --interval would help",
		.by_total = arguments->given & TAKES(INCLUSIVE),
	};
	char sampler[64];
	snprintf(sampler, sizeof(sampler), "mode=%s;interval=%.6f",
		 mode_name(mode_sampled(arguments->mode)),
		 (double)arguments->interval_ns / NS_PER_MS);
	int r = targets_find_live(arguments->runtime_dir, &arguments->target, &top.target, problem);
	if (r == 0)
		r = sink_init(&top.sink, arguments, NULL, problem);
	if (r == 0)
		r = client_sample(&top.stream, arguments->runtime_dir,
				  field_count(top.target, "pid"), sampler, problem);
	if (r < 0)
		return r;
	top.view = top.sink.view;
	top.view.spelling = top.view.spelling ?: SPELLING_SOURCE;
	terminal_catch_interrupts(INTERRUPT_ENDS_TRACE);
	take_terminal(&top);
	r = watch(&top, problem);
	bool had_screen = top.owns_screen;
	release_terminal(&top);
	if (r == 0)
		log_info("the trace has ended: the process exited");
	if (r > 0) {
		client_stop(&top.stream);
		r = sink_drain(&top.sink, &top.stream, problem);
	}

	/* The last period stays on the screen, unless it is too short to mean much. */
	bool has_news =
		!top.period || loader_span_ns(top.sink.loader) * 2 >= top.period->facts.duration_ns;
	if (r == 0 && has_news)
		r = turn_period(&top, 0, problem);
	if (r < 0)
		return r;
	sink_warn_of_gaps(&top.sink);
	if (top.period && !top.has_seen_slice)
		return slice_check(&arguments->slice, top.period, problem);
	if (top.period) {
		sink_warn_of_view(&top.view, top.period);
		sink_warn_of_mode(top.period, arguments->mode);
	}
	return has_news || had_screen ? draw(&top, problem) : 0;
}

const struct command command_top = {
	.name = "top",
	.summary = "Watch the hottest methods, live",
	.synopsis = "-p PID | -n NAME [OPTION]...",
	.details = HELP_COLUMNS
	"\nKeys: s sorts by self or total, m hides native frames, a hides all but the\n"
	"application's, l shows lines, space pauses, q quits.\n"
	"Without a terminal, it prints one table after another.\n",
	.takes = TAKES(PID) | TAKES(NAME) | TAKES(DURATION) | TAKES(INTERVAL) | TAKES(MODE) |
		 TAKES_VIEW | TAKES(INCLUSIVE) | TAKES(ROWS) | TAKES(DELAY),
	.run = run,
};
