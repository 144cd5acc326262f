#include "cli/serve/incident_route.h"

#include "cli/format/render.h"
#include "cli/io/moment.h"
#include "cli/profile/symbol_folders.h"

#define DEFAULT_SINCE "1h"

static int read_view(struct request *request, struct view *view)
{
	struct slice slice;
	bool keeps_threads;
	if (request_read_parameters(request) < 0 ||
	    request_read_view(request, view, &slice, &keeps_threads) < 0)
		return -EINVAL;
	if (request->range.seconds || request->threads || request->thread || request->endpoint ||
	    request->by || request->async || request->frames || request->lines)
		return problem_fail(
			&request->problem, -EINVAL,
			"why takes only since, until, name, start_ticks, app and names; "
			"choose the rest in its page");
	if (request->range.until && !request->range.since)
		return problem_fail(&request->problem, -EINVAL, "give since with until");
	request->range.since = request->range.since ?: DEFAULT_SINCE;
	return 0;
}

static int explain(struct request *request, struct view view, struct explanation *explanation)
{
	_cleanup_(symbol_folders_freep) struct symbol_folders *symbols = NULL;
	const struct source_folders *folders = request->folders;
	const struct source_choice *choice = &request->choice;
	struct inquiry inquiry = {
		.runtime_dir = folders->runtime_dir,
		.processes = { { { choice->pid, choice->name } }, choice->pid || choice->name },
		.start_ticks = choice->start_ticks,
		.view = view,
		.evidence = { .runtime_dir =
				      folders->is_default_runtime_dir ? NULL : folders->runtime_dir,
			      .app = view.app,
			      .symbols = folders->symbols,
			      .n_symbols = folders->n_symbols },
		.max_items = SOURCE_MAX_ITEMS,
		.client_fd = request_client_fd(request),
		.keeps_profiles = true,
	};
	int r = moment_parse_range(request->range.since, request->range.until, "",
				   &inquiry.since_unix_ns, &inquiry.until_unix_ns,
				   &request->problem);
	if (r == 0)
		r = symbol_folders_open(&symbols, folders->symbols, folders->n_symbols,
					&request->problem);
	inquiry.view.symbols = symbols;
	return r < 0 ? r : source_explain(&inquiry, explanation, &request->problem);
}

enum MHD_Result incident_route_answer(struct request *request)
{
	_cleanup_(explanation_deinit) struct explanation explanation = { 0 };
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	struct view view;
	int r = read_view(request, &view);
	if (r == 0 && request_needs_fixed_range(request))
		return request_send_to_fixed_range(request);
	r = r ?: explain(request, view, &explanation);
	if (r == 0 && format_incident(&body, explanation.json, explanation.profiles) < 0)
		r = problem_fail(&request->problem, -E2BIG,
				 "the result is too large; take a shorter range");
	return r < 0 ? request_send_failure(request, r)
		     : request_send_body(request, MHD_HTTP_OK, MEDIA_HTML, &body);
}
