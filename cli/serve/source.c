#include "cli/serve/source.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/client/targets.h"
#include "cli/io/moment.h"

#include <poll.h>
#include <stdatomic.h>

struct source {
	struct client_stream stream;
	struct loader *loader;
	int client_fd;
	uint64_t stop_ns; /* UINT64_MAX once stopped, and for history */
	atomic_uint *n_open;
};

static atomic_uint n_live, n_histories;

void source_free(struct source *source)
{
	client_stream_deinit(&source->stream);
	loader_freep(&source->loader);
	if (source->n_open)
		(*source->n_open)--;
	free(source);
}

/* The caller gives the place back, also after a failure. */
static int take_place(atomic_uint *n_open, unsigned limit, struct problem *problem)
{
	if (++*n_open > limit)
		return problem_fail(problem, -EDQUOT,
				    "%u such requests are running already; try again later", limit);
	return 0;
}

static int open_live(struct source *source, const char *runtime_dir, uint32_t pid,
		     const char *seconds, struct problem *problem)
{
	uint64_t ns;
	if (units_parse_duration(seconds, NS_PER_SECOND, &ns) < 0 || ns == 0 ||
	    ns > SOURCE_MAX_SECONDS * NS_PER_SECOND)
		return problem_fail(problem, -EINVAL,
				    "seconds wants a number above 0, up to %d, not '%.64s'",
				    SOURCE_MAX_SECONDS, seconds);
	source->n_open = &n_live;
	int r = take_place(&n_live, SOURCE_MAX_LIVE, problem);
	if (r == 0)
		r = client_follow(&source->stream, runtime_dir, pid, problem);
	source->stop_ns = clock_now() + ns;
	if (r != -ESRCH && r != -EACCES)
		return r;
	/* The list of targets gives a better reason, and hides the processes that we may not see.
	 */
	json_auto_t *target = NULL;
	return targets_find_live(runtime_dir, &(struct target_choice){ pid, NULL }, &target,
				 problem)
		       ?: r;
}

static int open_history(struct source *source, const char *runtime_dir,
			const struct source_choice *choice, const struct source_range *range,
			struct problem *problem)
{
	struct control_history request = { .pid = choice->pid,
					   .name = choice->name ?: "",
					   .start_ticks = choice->start_ticks,
					   .since_unix_ns = range->since_unix_ns,
					   .until_unix_ns = range->until_unix_ns,
					   .takes_digests = range->takes_digests };
	int r = !range->since
			? 0
			: moment_parse_range(range->since, range->until, "", &request.since_unix_ns,
					     &request.until_unix_ns, problem);
	if (r < 0)
		return r;
	source->n_open = &n_histories;
	r = take_place(&n_histories, SOURCE_MAX_HISTORIES, problem);
	return r < 0 ? r : client_history(&source->stream, runtime_dir, &request, problem);
}

int source_open(struct source **out, const char *runtime_dir, const struct source_choice *choice,
		const struct source_range *range, const struct loader_options *options,
		int client_fd, struct problem *problem)
{
	if (range->seconds ? range->since || range->until : !range->since && !range->since_unix_ns)
		return problem_fail(problem, -EINVAL,
				    "give either seconds, or since with or without until");
	if (range->seconds && (choice->name || choice->start_ticks))
		return problem_fail(problem, -EINVAL,
				    "name and start_ticks choose from history, so give since with "
				    "them, not seconds");
	_cleanup_(source_freep) struct source *source = malloc(sizeof(*source));
	if (!source)
		return problem_no_memory(problem);
	*source = (struct source){ CLIENT_STREAM_INIT, .client_fd = client_fd,
				   .stop_ns = UINT64_MAX };
	if (loader_new(&source->loader, options) < 0)
		return problem_no_memory(problem);
	int r = range->seconds
			? open_live(source, runtime_dir, choice->pid, range->seconds, problem)
			: open_history(source, runtime_dir, choice, range, problem);
	if (r == 0)
		*out = TAKE_PTR(source);
	return r;
}

ssize_t source_read(struct source *source, void *bytes, size_t size, struct problem *problem)
{
	struct pollfd fds[] = {
		{ .fd = source->stream.fd, .events = POLLIN },
		{ .fd = source->client_fd, .events = POLLRDHUP },
	};
	do {
		if (clock_now() >= source->stop_ns) {
			client_stop(&source->stream);
			source->stop_ns = UINT64_MAX;
		}
		uint64_t left_ns = clock_until(source->stop_ns);
		poll(fds, ARRAY_SIZE(fds), (int)howmany(MIN(left_ns, NS_PER_SECOND), NS_PER_MS));
		if (fds[1].revents)
			return problem_fail(problem, -EPIPE, "the client has gone");
	} while (!fds[0].revents);

	ssize_t n = client_read(&source->stream, bytes, size, problem);
	if (n == 0)
		return loader_check_whole(source->loader, problem);
	return n < 0 ? n : loader_feed(source->loader, bytes, n, problem) ?: n;
}

int source_make_profile(struct source *source, const struct view *view, struct profile **out,
			struct problem *problem)
{
	uint8_t bytes[CLIENT_READ_BYTES];
	ssize_t n;
	while ((n = source_read(source, bytes, sizeof(bytes), problem)) > 0)
		;
	if (n == 0 && source->n_open == &n_histories && !loader_summary(source->loader)->n_samples)
		return problem_fail(problem, -ESRCH,
				    "nothing was recorded of that process in that range");
	return n < 0 ? (int)n : loader_make_profile(source->loader, view, out, problem);
}

int source_explain(const struct inquiry *inquiry, struct explanation *explanation,
		   struct problem *problem)
{
	int r = take_place(&n_histories, SOURCE_MAX_HISTORIES, problem);
	r = r ?: inquiry_explain(inquiry, explanation, problem);
	n_histories--;
	return r;
}
