#include "cli/serve/request.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/io/moment.h"
#include "cli/serve/html.h"

#include <limits.h>

#define CONTENT_POLICY                                                                             \
	"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
#define APP_MAX_BYTES 1024 /* every frame is compared with this list */

const char *request_header(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_parameter(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

int request_client_fd(const struct request *request)
{
	return MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
		->connect_fd;
}

bool request_is_from_browser(const struct request *request)
{
	const char *accepted = request_header(request, "Accept") ?: "";
	return !strncmp(accepted, "text/html,", strlen("text/html,")) &&
	       strstr(accepted, "application/xhtml+xml");
}

enum MHD_Result request_send_response(const struct request *request, unsigned status,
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
	if (status == MHD_HTTP_SEE_OTHER)
		MHD_add_response_header(response, "Location", request->location);
	if (status == MHD_HTTP_UNAUTHORIZED) {
		MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
		MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"nettraced\"");
	}
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow", "GET, HEAD");
	if (status != MHD_HTTP_OK) /* Go's pprof shows an error's text only with this */
		MHD_add_response_header(response, "X-Go-Pprof", "1");
	enum MHD_Result result = MHD_queue_response(request->connection, status, response);
	MHD_destroy_response(response);
	return result;
}

enum MHD_Result request_send_body(const struct request *request, unsigned status, const char *type,
				  struct buffer *body)
{
	if (body->failed)
		return MHD_NO;
	struct MHD_Response *response =
		MHD_create_response_from_buffer(body->size, body->bytes, MHD_RESPMEM_MUST_FREE);
	if (response)
		*body = (struct buffer){ 0 };
	return request_send_response(request, status, type, response);
}

enum MHD_Result request_send_line(const struct request *request, unsigned status, const char *text)
{
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	if (request_is_from_browser(request)) {
		html_append_message(&body, MHD_get_reason_phrase_for(status), text);
		return request_send_body(request, status, MEDIA_HTML, &body);
	}
	text_append_printable(&body, text);
	buffer_u8(&body, '\n');
	return request_send_body(request, status, MEDIA_TEXT, &body);
}

enum MHD_Result request_send_failure(const struct request *request, int r)
{
	unsigned status = r == -EINVAL || r == -E2BIG	 ? MHD_HTTP_BAD_REQUEST
			  : r == -ESRCH || r == -ENODATA ? MHD_HTTP_NOT_FOUND
			  : r == -EACCES		 ? MHD_HTTP_FORBIDDEN
							 : MHD_HTTP_SERVICE_UNAVAILABLE;
	return request_send_line(request, status, request->problem.text);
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
		{ "name", &request->choice.name },	{ "start_ticks", &request->start_ticks },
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
				    "until, and name, start_ticks, threads, thread, endpoint, by, "
				    "async, frames, app, "
				    "lines or names",
				    key);
	/* Parca repeats a parameter once for each of its targets. */
	if ((*parameter && strcmp(*parameter, value) != 0) || strlen(value) != value_size)
		return problem_fail(&request->problem, MHD_NO, "%s wants one value", key);
	*parameter = value;
	return MHD_YES;
}

int request_read_parameters(struct request *request)
{
	struct source_choice *choice = &request->choice;
	MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, take_parameter,
				    request);
	if (*request->problem.text)
		return -EINVAL;
	/* A form sends its empty fields too. */
	const char **const fields[] = { &request->range.since, &request->range.until,
					&choice->name };
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		*fields[i] = *fields[i] && **fields[i] ? *fields[i] : NULL;
	if (choice->name && (choice->pid || strlen(choice->name) > NAME_MAX))
		return problem_fail(&request->problem, -EINVAL,
				    "name wants a name that / lists, and no pid in the path");
	const char *ticks = request->start_ticks;
	if (!ticks)
		return 0;
	choice->start_ticks = strtoull(ticks, NULL, 10);
	if (!choice->pid || !choice->start_ticks || ticks[strspn(ticks, "0123456789")])
		return problem_fail(&request->problem, -EINVAL,
				    "start_ticks wants a number from 'nettracectl ps --json', and "
				    "a pid in the path");
	return 0;
}

static const char *parse_switch(bool *is_on, const char *text)
{
	*is_on = !strcmp(text, "true");
	return *is_on || !strcmp(text, "false") ? NULL : "true or false";
}

int request_read_view(struct request *request, struct view *view, struct slice *slice,
		      bool *keeps_threads)
{
	*view = (struct view){ .app = request->app };
	*slice = (struct slice){ .thread = request->thread, .endpoint = request->endpoint };
	const char *const refusals[][2] = {
		{ "threads", parse_switch(keeps_threads, request->threads ?: "true") },
		{ "lines", parse_switch(&view->lines, request->lines ?: "false") },
		{ "frames", view_parse_frames(view, request->frames ?: "all") },
		{ "names", request->names ? view_parse_spelling(view, request->names) : NULL },
		{ "by", request->by ? slice_parse_by(slice, request->by) : NULL },
		{ "thread", request->thread && !*request->thread ? "a name or an id" : NULL },
		{ "endpoint",
		  request->endpoint && !*request->endpoint ? "a method and a route" : NULL },
		{ "async", parse_switch(&slice->async_callers, request->async ?: "false") },
		{ "app", strlen(request->app ?: "") > APP_MAX_BYTES ? "a shorter list" : NULL },
	};
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		if (refusals[i][1])
			return problem_fail(&request->problem, -EINVAL, "%s wants %s",
					    refusals[i][0], refusals[i][1]);
	return 0;
}

bool request_needs_fixed_range(const struct request *request)
{
	const struct source_range *range = &request->range;
	return request_is_from_browser(request) && range->since && !range->seconds &&
	       !(*range->since == '@' && range->until && *range->until == '@');
}

static enum MHD_Result copy_parameter(void *query, enum MHD_ValueKind kind, const char *key,
				      const char *value)
{
	if (strcmp(key, "since") != 0 && strcmp(key, "until") != 0 && value && *value)
		url_append_parameter(query, key, value);
	return MHD_YES;
}

enum MHD_Result request_send_to_fixed_range(struct request *request)
{
	_cleanup_(buffer_deinit) struct buffer query = { 0 };
	uint64_t since_ns, until_ns;
	int r = moment_parse_range(request->range.since, request->range.until, "", &since_ns,
				   &until_ns, &request->problem);
	if (r < 0)
		return request_send_failure(request, r);
	MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, copy_parameter,
				  &query);
	url_append_moment(&query, "since", since_ns);
	url_append_moment(&query, "until", until_ns ?: clock_read(CLOCK_REALTIME));
	request->location = buffer_string(&query);
	return query.failed ? MHD_NO
			    : request_send_line(request, MHD_HTTP_SEE_OTHER, request->location);
}
