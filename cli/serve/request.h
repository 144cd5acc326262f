/* One HTTP request: its parameters, and the ways to answer it. */
#pragma once

#include "base/buffer.h"
#include "cli/serve/source.h"

#include <microhttpd.h>

#define MEDIA_TEXT "text/plain; charset=utf-8"
#define MEDIA_HTML "text/html; charset=utf-8"

struct request {
	struct MHD_Connection *connection;
	const struct source_folders *folders;
	struct source_choice choice;
	struct source_range range;
	const char *start_ticks, *threads, *thread, *endpoint, *by, *async, *frames, *app, *lines,
		*names; /* or NULL */
	struct problem problem;
	char disposition[64];
	const char *location; /* of a redirection */
};

/* These two give NULL for what is absent. */
const char *request_header(const struct request *request, const char *name);
const char *request_parameter(const struct request *request, const char *name);
int request_client_fd(const struct request *request);
/* Whether a person is opening this as a page. Programs do not ask for HTML by name. */
bool request_is_from_browser(const struct request *request);
/* For the routes that read a trace. Fills in the request, whose pid is set already; or -EINVAL. */
int request_read_parameters(struct request *request);
/* The view and the slice that those parameters ask for; or -EINVAL. */
int request_read_view(struct request *request, struct view *view, struct slice *slice,
		      bool *keeps_threads);

/* Takes over the response, which may be NULL. */
enum MHD_Result request_send_response(const struct request *request, unsigned status,
				      const char *type, struct MHD_Response *response);
enum MHD_Result request_send_body(const struct request *request, unsigned status, const char *type,
				  struct buffer *body);
/* A browser gets it as a page. */
enum MHD_Result request_send_line(const struct request *request, unsigned status, const char *text);
/* Sends the request's problem, with the status that suits `r`. */
enum MHD_Result request_send_failure(const struct request *request, int r);

/*
 * A page's URL should show the same thing when it is reloaded or sent on, which "since=5m" does
 * not. So a browser is first sent to the same range in Unix times.
 */
bool request_needs_fixed_range(const struct request *request);
enum MHD_Result request_send_to_fixed_range(struct request *request);
