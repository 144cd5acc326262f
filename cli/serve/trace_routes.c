#include "cli/serve/trace_routes.h"

#include "base/hash.h"
#include "cli/format/formats.h"
#include "cli/profile/symbol_folders.h"
#include "cli/serve/running_totals.h"

static const struct trace_route {
	const char *path, *format;
	enum mode mode;
	const char *file_suffix; /* of a download: what comes between the pid and the extension */
	struct source_range default_range; /* without one, the answer is a running total */
} trace_routes[] = {
	{ "/debug/pprof/profile", "pprof", MODE_CPU, ".cpu", { .seconds = "30" } },
	{ "/debug/fgprof", "pprof", MODE_WALL, ".wall", { .seconds = "30" } },
	{ "/debug/pprof/allocs", "pprof", MODE_ALLOCATIONS, ".allocs", { 0 } },
	{ "/debug/pprof/mutex", "pprof", MODE_LOCKS, ".mutex", { 0 } },
	{ "/debug/pprof/exceptions", "pprof", MODE_EXCEPTIONS, ".exceptions", { 0 } },
	{ "/debug/pprof/awaits", "pprof", MODE_AWAITS, ".awaits", { .seconds = "30" } },
	{ "/flame", "html", MODE_CPU, NULL, { .since = "5m" } },
	{ "/trace", "nettrace", MODE_WALL, "", { .seconds = "30" } },
};

const struct trace_route *trace_route_find(const char *path, bool has_pid)
{
	/* Go's routes are of one process. The others can take the name of a service instead. */
	if (!has_pid && !strncmp(path, "/debug/", strlen("/debug/")))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(trace_routes); i++)
		if (!strcmp(path, trace_routes[i].path))
			return &trace_routes[i];
	return NULL;
}

/* How a profile is to be made and shown. */
struct wishes {
	struct view view;
	struct slice slice;
	bool keeps_threads;
};

static int read_wishes(struct request *request, const struct format *format, struct wishes *out)
{
	if (request_read_view(request, &out->view, &out->slice, &out->keeps_threads) < 0)
		return -EINVAL;
	if (!request->choice.pid && !request->choice.name)
		return problem_fail(
			&request->problem, -EINVAL,
			"say which service, as name=NAME, or start the path with a pid");
	if (!format->render &&
	    (request->thread || request->endpoint || request->by || request->async ||
	     request->frames || request->app || request->names))
		return problem_fail(
			&request->problem, -EINVAL,
			"a trace is sent whole, so it takes no thread, endpoint, by, async, "
			"frames, app or names; give those to 'nettracectl report' when you read "
			"it");
	out->slice.merges_processes = true;
	out->view = format_view(format, out->view);
	return 0;
}

static int make_profile(struct request *request, struct source *source, const struct wishes *wishes,
			struct profile **out)
{
	_cleanup_(symbol_folders_freep) struct symbol_folders *symbols = NULL;
	struct problem *problem = &request->problem;
	int r = symbol_folders_open(&symbols, request->folders->symbols,
				    request->folders->n_symbols, problem);
	struct view view = wishes->view;
	view.symbols = symbols;
	if (r == 0)
		r = source_make_profile(source, &view, out, problem);
	if (r == 0)
		r = slice_check(&wishes->slice, *out, problem);
	if (r == 0 && !wishes->keeps_threads && profile_merge_threads(*out) < 0)
		r = problem_no_memory(problem);
	return r;
}

static ssize_t pass_stream(void *source, uint64_t position, char *bytes, size_t size)
{
	ssize_t n = source_read(source, bytes, size, &(struct problem){ "" });
	return n > 0	? n
	       : n == 0 ? MHD_CONTENT_READER_END_OF_STREAM
			: MHD_CONTENT_READER_END_WITH_ERROR;
}

static void end_stream(void *source)
{
	source_free(source);
}

/* Requests that differ in any way have running totals of their own. */
static uint64_t claim_running_total(struct request *request, enum mode mode)
{
	const char *const wishes[] = { request->thread,	  request->by,	  request->frames,
				       request->app,	  request->lines, request->names,
				       request->endpoint, request->async, request->start_ticks };
	uint64_t key = hash_mix(hash_mix(0, request->choice.pid), mode);
	for (size_t i = 0; i < ARRAY_SIZE(wishes); i++)
		key = hash_string(key, wishes[i] ?: "");
	running_totals_claim(key | 1, &request->range.since_unix_ns, &request->range.until_unix_ns);
	return key | 1;
}

/* A service's name is its own choice, so it is kept out of the header. */
static void name_download(struct request *request, const char *suffix, const struct format *format)
{
	char stem[16] = "service";
	if (request->choice.pid)
		snprintf(stem, sizeof(stem), "%u", request->choice.pid);
	snprintf(request->disposition, sizeof(request->disposition),
		 "attachment; filename=\"%s%s%s\"", stem, suffix, format->extension);
}

enum MHD_Result trace_route_answer(const struct trace_route *route, struct request *request)
{
	const struct format *format = format_named(route->format);
	struct wishes wishes;
	if (request_read_parameters(request) < 0 || read_wishes(request, format, &wishes) < 0)
		return request_send_failure(request, -EINVAL);
	if (!request->range.seconds && !request->range.since && !request->range.until)
		request->range = route->default_range;
	if (format->needs_timeline && request_needs_fixed_range(request))
		return request_send_to_fixed_range(request);
	request->range.takes_digests = format->needs_timeline;
	bool has_range = request->range.seconds || request->range.since || request->range.until;
	uint64_t total_key = has_range ? 0 : claim_running_total(request, route->mode);
	if (route->file_suffix)
		name_download(request, route->file_suffix, format);

	struct loader_options options = { .max_items = format->render ? SOURCE_MAX_ITEMS : 0,
					  .with_timeline = format->needs_timeline,
					  .slice = wishes.slice };
	_cleanup_(source_freep) struct source *source = NULL;
	int r = source_open(&source, request->folders->runtime_dir, &request->choice,
			    &request->range, &options, request_client_fd(request),
			    &request->problem);
	if (r == 0 && !format->render) {
		struct MHD_Response *response = MHD_create_response_from_callback(
			MHD_SIZE_UNKNOWN, CLIENT_READ_BYTES, pass_stream, source, end_stream);
		if (response)
			source = NULL;
		return request_send_response(request, MHD_HTTP_OK, format->media_type, response);
	}

	_cleanup_(profile_freep) struct profile *profile = NULL;
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	r = r ?: make_profile(request, source, &wishes, &profile);
	if (r < 0 && total_key)
		running_totals_give_back(total_key, request->range.since_unix_ns,
					 request->range.until_unix_ns);
	if (r == 0 && total_key && running_totals_add(total_key, route->mode, &profile) < 0)
		r = problem_fail(&request->problem, -E2BIG,
				 "the running total is too large; ask for a range with seconds");
	if (r == 0 && format->render(&body, profile, route->mode) < 0)
		r = problem_fail(&request->problem, -E2BIG,
				 "the result is too large; take a shorter range");
	return r < 0 ? request_send_failure(request, r)
		     : request_send_body(request, MHD_HTTP_OK, format->media_type, &body);
}
