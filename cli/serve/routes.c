#include "cli/serve/routes.h"

#include "base/hash.h"
#include "base/text.h"
#include "cli/client/targets.h"
#include "cli/format/formats.h"
#include "cli/profile/symbol_folders.h"
#include "cli/serve/listings.h"
#include "cli/serve/running_totals.h"

#define TEXT "text/plain; charset=utf-8"
#define HTML "text/html; charset=utf-8"
#define METRICS "text/plain; version=0.0.4; charset=utf-8"
#define CONTENT_POLICY                                                                             \
	"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]"
#define PID_MAX_DIGITS 9
#define APP_MAX_BYTES 1024 /* every frame is compared with this list */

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

struct request {
	struct MHD_Connection *connection;
	const struct source_folders *folders;
	struct source_range range;
	const char *threads, *thread, *endpoint, *by, *async, *frames, *app, *lines,
		*names; /* or NULL */
	struct problem problem;
	char disposition[64];
};

static const char *header(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result send_response(const struct request *request, unsigned status,
				     const char *type, struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, "Content-Type", type);
	MHD_add_response_header(response, "Connection", "close");
	MHD_add_response_header(response, "Cache-Control", "no-store");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Content-Security-Policy", CONTENT_POLICY);
	if (status == MHD_HTTP_OK && *request->disposition)
		MHD_add_response_header(response, "Content-Disposition", request->disposition);
	if (status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow", "GET, HEAD");
	if (status != MHD_HTTP_OK) /* Go's pprof shows an error's text only with this */
		MHD_add_response_header(response, "X-Go-Pprof", "1");
	enum MHD_Result result = MHD_queue_response(request->connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result send_body(const struct request *request, unsigned status, const char *type,
				 struct buffer *body)
{
	if (body->failed)
		return MHD_NO;
	struct MHD_Response *response =
		MHD_create_response_from_buffer(body->size, body->bytes, MHD_RESPMEM_MUST_FREE);
	if (response)
		*body = (struct buffer){ 0 };
	return send_response(request, status, type, response);
}

static enum MHD_Result send_line(const struct request *request, unsigned status, const char *text)
{
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	text_append_printable(&body, text);
	buffer_u8(&body, '\n');
	return send_body(request, status, TEXT, &body);
}

static enum MHD_Result send_failure(const struct request *request, int r)
{
	unsigned status = r == -EINVAL || r == -E2BIG ? MHD_HTTP_BAD_REQUEST
			  : r == -ESRCH		      ? MHD_HTTP_NOT_FOUND
			  : r == -EACCES	      ? MHD_HTTP_FORBIDDEN
						      : MHD_HTTP_SERVICE_UNAVAILABLE;
	return send_line(request, status, request->problem.text);
}

static enum MHD_Result take_parameter(void *userdata, enum MHD_ValueKind kind, const char *key,
				      size_t key_size, const char *value, size_t value_size)
{
	struct request *request = userdata;
	const struct {
		const char *key, **value;
	} parameters[] = {
		{ "seconds", &request->range.seconds }, { "since", &request->range.since },
		{ "until", &request->range.until },	{ "threads", &request->threads },
		{ "thread", &request->thread },		{ "by", &request->by },
		{ "endpoint", &request->endpoint },	{ "async", &request->async },
		{ "frames", &request->frames },		{ "app", &request->app },
		{ "lines", &request->lines },		{ "names", &request->names },
	};
	const char **parameter = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
		if (!strcmp(key, parameters[i].key))
			parameter = parameters[i].value;
	value = value ?: "";
	if (!*key || (!strcmp(key, "format") && !strcmp(value, "pprof"))) /* as fgprof takes it */
		return MHD_YES;
	if (!parameter)
		return problem_fail(&request->problem, MHD_NO,
				    "there is no parameter '%.64s'; use seconds, or since and "
				    "until, and threads, thread, endpoint, by, async, frames, app, "
				    "lines or names",
				    key);
	/* Parca repeats a parameter once for each of its targets. */
	if ((*parameter && strcmp(*parameter, value) != 0) || strlen(value) != value_size)
		return problem_fail(&request->problem, MHD_NO, "%s wants one value", key);
	*parameter = value;
	return MHD_YES;
}

static const char *parse_switch(bool *is_on, const char *text)
{
	*is_on = !strcmp(text, "true");
	return *is_on || !strcmp(text, "false") ? NULL : "true or false";
}

/* How a profile is to be made and shown. */
struct wishes {
	struct view view;
	struct slice slice;
	bool keeps_threads;
};

static int read_wishes(struct request *request, const struct format *format, struct wishes *out)
{
	*out = (struct wishes){ .view.app = request->app,
				.slice = { .thread = request->thread,
					   .endpoint = request->endpoint } };
	const char *const refusals[][2] = {
		{ "threads", parse_switch(&out->keeps_threads, request->threads ?: "true") },
		{ "lines", parse_switch(&out->view.lines, request->lines ?: "false") },
		{ "frames", view_parse_frames(&out->view, request->frames ?: "all") },
		{ "names",
		  request->names ? view_parse_spelling(&out->view, request->names) : NULL },
		{ "by", request->by ? slice_parse_by(&out->slice, request->by) : NULL },
		{ "thread", request->thread && !*request->thread ? "a name or an id" : NULL },
		{ "endpoint",
		  request->endpoint && !*request->endpoint ? "a method and a route" : NULL },
		{ "async", parse_switch(&out->slice.async_callers, request->async ?: "false") },
		{ "app", strlen(request->app ?: "") > APP_MAX_BYTES ? "a shorter list" : NULL },
	};
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		if (refusals[i][1])
			return problem_fail(&request->problem, -EINVAL, "%s wants %s",
					    refusals[i][0], refusals[i][1]);
	if (!format->render &&
	    (request->thread || request->endpoint || request->by || request->async ||
	     request->frames || request->app || request->names))
		return problem_fail(
			&request->problem, -EINVAL,
			"a trace is sent whole, so it takes no thread, endpoint, by, async, "
			"frames, app or names; give those to 'nettracectl report' when you read "
			"it");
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
static uint64_t claim_running_total(struct request *request, uint32_t pid, enum mode mode)
{
	const char *const wishes[] = { request->thread,	  request->by,	  request->frames,
				       request->app,	  request->lines, request->names,
				       request->endpoint, request->async };
	uint64_t key = hash_mix(hash_mix(0, pid), mode);
	for (size_t i = 0; i < ARRAY_SIZE(wishes); i++)
		key = hash_string(key, wishes[i] ?: "");
	running_totals_claim(key | 1, &request->range.since_unix_ns, &request->range.until_unix_ns);
	return key | 1;
}

static enum MHD_Result answer_trace(struct request *request, const struct trace_route *route,
				    uint32_t pid)
{
	MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, take_parameter,
				    request);
	const struct format *format = format_named(route->format);
	struct wishes wishes;
	if (*request->problem.text || read_wishes(request, format, &wishes) < 0)
		return send_failure(request, -EINVAL);
	if (!request->range.seconds && !request->range.since && !request->range.until)
		request->range = route->default_range;
	bool has_range = request->range.seconds || request->range.since || request->range.until;
	uint64_t total_key = has_range ? 0 : claim_running_total(request, pid, route->mode);
	if (route->file_suffix)
		snprintf(request->disposition, sizeof(request->disposition),
			 "attachment; filename=\"%u%s%s\"", pid, route->file_suffix,
			 format->extension);

	struct loader_options options = { .max_items = format->render ? SOURCE_MAX_ITEMS : 0,
					  .with_timeline = format->needs_timeline,
					  .slice = wishes.slice };
	int client_fd =
		MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			->connect_fd;
	_cleanup_(source_freep) struct source *source = NULL;
	int r = source_open(&source, request->folders->runtime_dir, pid, &request->range, &options,
			    client_fd, &request->problem);
	if (r == 0 && !format->render) {
		struct MHD_Response *response = MHD_create_response_from_callback(
			MHD_SIZE_UNKNOWN, CLIENT_READ_BYTES, pass_stream, source, end_stream);
		if (response)
			source = NULL;
		return send_response(request, MHD_HTTP_OK, format->media_type, response);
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
	return r < 0 ? send_failure(request, r)
		     : send_body(request, MHD_HTTP_OK, format->media_type, &body);
}

static enum MHD_Result answer_listing(struct request *request, const char *path,
				      const struct http_access *access)
{
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	json_auto_t *targets = NULL, *status = NULL;
	bool is_metrics = !strcmp(path, "/metrics");
	int r = targets_list(request->folders->runtime_dir, &targets, &request->problem);
	if (r == 0 && is_metrics)
		r = client_query(request->folders->runtime_dir, CONTROL_STATUS, &status,
				 &request->problem);
	if (r < 0)
		return send_failure(request, r);
	if (is_metrics) {
		listing_metrics(&body, status, targets);
		return send_body(request, MHD_HTTP_OK, METRICS, &body);
	}
	if (!strcmp(path, "/")) {
		listing_page(&body, targets);
		return send_body(request, MHD_HTTP_OK, HTML, &body);
	}
	const char *host = header(request, "Host") ?: access->listen;
	if (!*host || host[strspn(host, HOST_CHARACTERS)])
		return send_line(request, MHD_HTTP_BAD_REQUEST, "the Host header is not HOST:PORT");
	listing_discovery(&body, targets, host);
	return send_body(request, MHD_HTTP_OK, "application/json", &body);
}

/* The health check needs no token, so it tells nothing but yes or no. */
static enum MHD_Result answer_health(struct request *request)
{
	json_auto_t *presets = NULL;
	if (client_query(request->folders->runtime_dir, CONTROL_PROFILES, &presets,
			 &request->problem) < 0)
		return send_line(request, MHD_HTTP_SERVICE_UNAVAILABLE,
				 "nettraced does not answer");
	return send_line(request, MHD_HTTP_OK, "ok");
}

enum MHD_Result routes_answer(struct MHD_Connection *connection, const char *method,
			      const char *path, const struct http_access *access,
			      const struct source_folders *folders)
{
	struct request request = { .connection = connection, .folders = folders };
	/* The library leaves out the body for HEAD. */
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return send_line(&request, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET or HEAD");
	if (!strcmp(path, "/healthz"))
		return answer_health(&request);
	if (!http_access_has_token(access, header(&request, "Authorization")))
		return send_line(&request, MHD_HTTP_UNAUTHORIZED,
				 "send the token, as 'Authorization: Bearer TOKEN'");
	if (!http_access_trusts_host(access, header(&request, "Host")))
		return send_line(
			&request, MHD_HTTP_FORBIDDEN,
			"without a token, the host must be localhost or an IP address; to be "
			"reached by name, serve with --token-file");
	if (!strcmp(path, "/") || !strcmp(path, "/metrics") || !strcmp(path, "/targets"))
		return answer_listing(&request, path, access);

	size_t n_digits = *path == '/' ? strspn(path + 1, "0123456789") : 0;
	uint32_t pid = n_digits > 0 && n_digits <= PID_MAX_DIGITS ? strtoul(path + 1, NULL, 10) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(trace_routes) && pid > 0; i++)
		if (!strcmp(path + 1 + n_digits, trace_routes[i].path))
			return answer_trace(&request, &trace_routes[i], pid);
	return send_line(&request, MHD_HTTP_NOT_FOUND, "no such page; / lists what there is");
}
