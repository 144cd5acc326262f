#include "cli/analysis/inquiry.h"

#include "cli/analysis/findings.h"
#include "cli/client/targets.h"
#include "cli/io/moment.h"
#include "cli/io/progress.h"
#include "cli/io/terminal.h"

/*
 * With steps longer than this, each short finding is only a lead. Its surroundings are read again
 * by themselves, with every sample, and what is found there replaces it.
 */
#define MAX_EXACT_STEP_NS (2 * NS_PER_SECOND)
#define MAX_LEAD_NS (300 * NS_PER_SECOND)
#define MAX_LEADS 4
#define MARGIN_STEPS 2

struct reading {
	const struct inquiry *inquiry;
	struct problem *problem;
	struct progress progress;
	size_t n_done, n_processes;
};

struct loader_options inquiry_loader_options(size_t max_items)
{
	return (struct loader_options){
		.max_items = max_items,
		.with_timeline = TIMELINE_FINE,
		.slice = { .by_endpoint = true, .merges_processes = true },
	};
}

struct view inquiry_view(struct view asked)
{
	asked.lines = true;
	asked.spelling = asked.spelling ?: SPELLING_SOURCE;
	return asked;
}

/* 1 if there may be more, 0 after the stream's proper end. */
static int pull(struct reading *reading, struct client_stream *stream, struct loader *loader)
{
	struct pollfd fds[] = { { .fd = stream->fd, .events = POLLIN },
				{ .fd = reading->inquiry->client_fd, .events = POLLRDHUP } };
	int n_ready = poll(fds, ARRAY_SIZE(fds), CLIENT_DRAIN_SECONDS * 1000);
	if (terminal_is_aborted())
		return problem_fail(reading->problem, -EINTR, "interrupted");
	if (fds[1].revents)
		return problem_fail(reading->problem, -EPIPE, "the client has gone");
	if (n_ready == 0)
		return problem_fail(reading->problem, -ETIMEDOUT, CLIENT_NO_END);
	uint8_t bytes[CLIENT_READ_BYTES];
	ssize_t n = client_read(stream, bytes, sizeof(bytes), reading->problem);
	if (n <= 0)
		return (int)n ?: loader_check_whole(loader, reading->problem);
	return loader_feed(loader, bytes, n, reading->problem) ?: 1;
}

static int judge_range(struct reading *reading, const struct control_history *request,
		       struct verdict *verdict)
{
	const struct inquiry *inquiry = reading->inquiry;
	const struct loader_options options = inquiry_loader_options(inquiry->max_items);
	const struct view view = inquiry_view(inquiry->view);
	_cleanup_(client_stream_deinit) struct client_stream stream = CLIENT_STREAM_INIT;
	_cleanup_(loader_freep) struct loader *loader = NULL;
	_cleanup_(profile_freep) struct profile *profile = NULL;
	if (loader_new(&loader, &options) < 0)
		return problem_no_memory(reading->problem);
	int r = client_history(&stream, inquiry->runtime_dir, request, reading->problem);
	while (r >= 0 && (r = pull(reading, &stream, loader)) > 0)
		if (inquiry->shows_progress)
			progress_show(&reading->progress, "reading history",
				      ((double)reading->n_done +
				       loader_share_read(loader, request->until_unix_ns)) /
					      (double)reading->n_processes);
	if (r == 0 && loader_summary(loader)->n_samples == 0)
		return -ENODATA;
	r = r ?: loader_make_profile(loader, &view, &profile, reading->problem);
	if (r < 0)
		return r;
	loader_free(TAKE_PTR(loader));
	if (verdict_make(verdict, profile, &inquiry->evidence) < 0)
		return problem_no_memory(reading->problem);
	verdict->profile = inquiry->keeps_profiles ? TAKE_PTR(profile) : NULL;
	return 0;
}

/* An exit has an exact time already, and memory is judged by its whole course. */
static bool is_of_whole_range(const json_t *finding)
{
	const char *kind = field_text(finding, "kind");
	return !strcmp(kind, finding_rule(FINDING_EXIT)->name) ||
	       !strcmp(kind, finding_rule(FINDING_MEMORY)->name);
}

static bool has_alike(const json_t *findings, const json_t *finding)
{
	for (size_t i = 0; i < json_array_size(findings); i++)
		if (findings_are_alike(json_array_get(findings, i), finding))
			return true;
	return false;
}

static int follow_lead(struct reading *reading, struct control_history request, uint64_t step_ns,
		       const json_t *lead, json_t *findings)
{
	uint64_t from_ns = field_time(lead, "from_time"), until_ns = field_time(lead, "until_time");
	uint64_t margin_ns = MAX((until_ns - from_ns) / 2, MARGIN_STEPS * step_ns);
	request.since_unix_ns = MAX(from_ns - MIN(margin_ns, from_ns), request.since_unix_ns);
	request.until_unix_ns =
		MIN(until_ns + margin_ns, request.until_unix_ns ?: clock_read(CLOCK_REALTIME));
	_cleanup_(verdict_deinit) struct verdict closer = { 0 };
	int r = judge_range(reading, &request, &closer);
	size_t i;
	json_t *finding;
	json_array_foreach(closer.findings, i, finding) {
		if (is_of_whole_range(finding) || has_alike(findings, finding))
			continue;
		if (findings_are_alike(finding, lead) && field_count(lead, "times") > 1)
			json_object_set_new(finding, "summary",
					    json_sprintf("%s The same seems to have happened at "
							 "other times in the range.",
							 field_text(finding, "summary")));
		if (json_array_append(findings, finding) < 0)
			return problem_no_memory(reading->problem);
	}
	return r == -ENODATA || r == -ESRCH ? 0 : r;
}

static int follow_leads(struct reading *reading, const struct control_history *request,
			struct verdict *verdict)
{
	json_auto_t *all = TAKE(verdict->findings, json_array()), *leads = json_array();
	size_t i, n_leads = 0;
	json_t *finding;
	/* The long ones go first, or a closer look beside one could replace it with a fragment. */
	json_array_foreach(all, i, finding) {
		uint64_t ns = field_time(finding, "until_time") - field_time(finding, "from_time");
		bool is_lead = !is_of_whole_range(finding) && ns <= MAX_LEAD_NS;
		if (json_array_append(is_lead ? leads : verdict->findings, finding) < 0)
			return problem_no_memory(reading->problem);
	}
	int r = 0;
	json_array_foreach(leads, i, finding)
		if (r == 0 && !has_alike(verdict->findings, finding) && n_leads++ < MAX_LEADS)
			r = follow_lead(reading, *request, verdict->step_ns, finding,
					verdict->findings);
	if (r == 0 && n_leads > MAX_LEADS &&
	    verdict_add_notices(verdict,
				"some lesser, short stretches were not looked into; take a "
				"shorter range for those") < 0)
		return problem_no_memory(reading->problem);
	return r;
}

static int explain_target(struct reading *reading, const json_t *target,
			  struct explanation *explanation)
{
	const struct control_history request = {
		.pid = field_count(target, "pid"),
		.start_ticks = field_count(target, "start_ticks"),
		.since_unix_ns = reading->inquiry->since_unix_ns,
		.until_unix_ns = reading->inquiry->until_unix_ns,
		.mode = MODE_WALL,
		.takes_digests = true,
	};
	_cleanup_(verdict_deinit) struct verdict verdict = { 0 };
	int r = judge_range(reading, &request, &verdict);
	if (r == 0 && verdict.step_ns > MAX_EXACT_STEP_NS)
		r = follow_leads(reading, &request, &verdict);
	if (r == 0 && explanation_add(explanation, &verdict) < 0)
		return problem_no_memory(reading->problem);
	return r == -ENODATA || r == -ESRCH ? 0 : r;
}

/* One process must not cost the overview all the others, so it gets a notice in their midst. */
static int note_left_out(struct explanation *explanation, const char *lines,
			 struct problem *problem)
{
	return verdict_add_notices(&explanation->verdicts[0], lines) < 0
		       ? problem_no_memory(problem)
		       : 0;
}

static int list_targets(const struct inquiry *inquiry, json_t **out, struct problem *problem)
{
	json_auto_t *targets = NULL;
	struct control_processes processes = inquiry->processes;
	int r = targets_list(inquiry->runtime_dir, &targets, problem);
	r = r
		    ?: targets_choose(targets, &processes, inquiry->start_ticks,
				      "'nettracectl ps' lists", out, problem);
	for (size_t i = r == 0 ? json_array_size(*out) : 0; i-- > 0;) {
		const json_t *target = json_array_get(*out, i);
		if (!targets_is_traceable(target) &&
		    (field_time(target, "history.newest_time") < inquiry->since_unix_ns ||
		     field_time(target, "history.oldest_time") >
			     (inquiry->until_unix_ns ?: UINT64_MAX)))
			json_array_remove(*out, i);
	}
	return r;
}

int inquiry_explain(const struct inquiry *inquiry, struct explanation *explanation,
		    struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer left_out = { 0 };
	json_auto_t *targets = NULL;
	int r = list_targets(inquiry, &targets, problem);
	struct reading reading = { inquiry, problem, .n_processes = json_array_size(targets) };
	for (; reading.n_done < reading.n_processes && r == 0; reading.n_done++) {
		const json_t *target = json_array_get(targets, reading.n_done);
		r = explain_target(&reading, target, explanation);
		if (r == -E2BIG)
			buffer_printf(&left_out, "process %ju is left out: %s\n",
				      (uintmax_t)field_count(target, "pid"), problem->text);
		r = r == -E2BIG ? 0 : r;
	}
	progress_deinit(&reading.progress);
	if (r < 0 || (explanation->count == 0 && left_out.size > 0))
		return r
			       ?: problem_fail(problem, -E2BIG, "%.*s",
					       (int)strcspn(buffer_string(&left_out), "\n"),
					       buffer_string(&left_out));
	if (explanation->count == 0)
		return moment_fail_as_unrecorded(inquiry->since_unix_ns, inquiry->until_unix_ns,
						 problem);
	if (explanation_finish(explanation) < 0)
		return problem_no_memory(problem);
	return note_left_out(explanation, buffer_string(&left_out), problem);
}
