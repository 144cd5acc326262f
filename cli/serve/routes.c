#include "cli/serve/routes.h"

#include "cli/client/targets.h"
#include "cli/serve/incident_route.h"
#include "cli/serve/index_page.h"
#include "cli/serve/listings.h"
#include "cli/serve/trace_routes.h"

#define METRICS "text/plain; version=0.0.4; charset=utf-8"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]"
#define PID_MAX_DIGITS 9

static enum MHD_Result answer_index(struct request *request, json_t *targets)
{
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	const struct index_query query = { request_parameter(request, "name") ?: "",
					   request_parameter(request, "since") ?: "",
					   request_parameter(request, "until") ?: "",
					   request_parameter(request, "page") ?: "" };
	bool is_valid = index_page_write(&body, targets, &query);
	return request_send_body(request, is_valid ? MHD_HTTP_OK : MHD_HTTP_BAD_REQUEST, MEDIA_HTML,
				 &body);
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
		return request_send_failure(request, r);
	if (is_metrics) {
		listing_metrics(&body, status, targets);
		return request_send_body(request, MHD_HTTP_OK, METRICS, &body);
	}
	if (!strcmp(path, "/"))
		return answer_index(request, targets);
	const char *host = request_header(request, "Host") ?: access->listen;
	if (!*host || host[strspn(host, HOST_CHARACTERS)])
		return request_send_line(request, MHD_HTTP_BAD_REQUEST,
					 "the Host header is not HOST:PORT");
	listing_discovery(&body, targets, host);
	return request_send_body(request, MHD_HTTP_OK, "application/json", &body);
}

/* The health check needs no token, so it tells nothing but yes or no. */
static enum MHD_Result answer_health(struct request *request)
{
	json_auto_t *presets = NULL;
	if (client_query(request->folders->runtime_dir, CONTROL_PROFILES, &presets,
			 &request->problem) < 0)
		return request_send_line(request, MHD_HTTP_SERVICE_UNAVAILABLE,
					 "nettraced does not answer");
	return request_send_line(request, MHD_HTTP_OK, "ok");
}

/* A browser cannot be made to send a bearer token, but it asks for a password and then repeats it.
 */
static bool has_token(const struct request *request, const struct http_access *access)
{
	if (http_access_has_token(access, request_header(request, "Authorization")))
		return true;
	char *password = NULL;
	MHD_free(MHD_basic_auth_get_username_password(request->connection, &password));
	bool is_right = password && http_access_is_token(access, password);
	MHD_free(password);
	return is_right;
}

enum MHD_Result routes_answer(struct MHD_Connection *connection, const char *method,
			      const char *path, const struct http_access *access,
			      const struct source_folders *folders)
{
	struct request request = { .connection = connection, .folders = folders };
	/* The library leaves out the body for HEAD. */
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return request_send_line(&request, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET or HEAD");
	if (!strcmp(path, "/healthz"))
		return answer_health(&request);
	if (!has_token(&request, access))
		return request_send_line(&request, MHD_HTTP_UNAUTHORIZED,
					 "send the token, as 'Authorization: Bearer TOKEN'; in a "
					 "browser, give it as the password, with any user name");
	if (!http_access_trusts_host(access, request_header(&request, "Host")))
		return request_send_line(
			&request, MHD_HTTP_FORBIDDEN,
			"without a token, the host must be localhost or an IP address; to be "
			"reached by name, serve with --token-file");
	if (!strcmp(path, "/") || !strcmp(path, "/metrics") || !strcmp(path, "/targets"))
		return answer_listing(&request, path, access);

	size_t n_digits = *path == '/' ? strspn(path + 1, "0123456789") : 0;
	if (n_digits > 0 && n_digits <= PID_MAX_DIGITS)
		request.choice.pid = strtoul(path + 1, NULL, 10);
	path += request.choice.pid ? 1 + n_digits : 0;
	if (!strcmp(path, "/why"))
		return incident_route_answer(&request);
	const struct trace_route *route = trace_route_find(path, request.choice.pid);
	if (route)
		return trace_route_answer(route, &request);
	return request_send_line(&request, MHD_HTTP_NOT_FOUND,
				 "no such page; / lists what there is");
}
