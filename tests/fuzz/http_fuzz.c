/* Requests to `nettracectl serve`, through the real HTTP library, with no daemon behind it. */
#include "base/cleanup.h"
#include "cli/serve/routes.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <string.h>

#define NO_RUNTIME_DIR "/dev/null"
#define TOKEN "sesame"
#define REQUEST_MAX 8192

static struct http_access rules = { .listen = "127.0.0.1:9780" };

static enum MHD_Result on_request(void *userdata, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *body, size_t *body_size, void **state)
{
	return routes_answer(connection, method, path, &rules,
			     &(struct source_folders){ .runtime_dir = NO_RUNTIME_DIR });
}

static bool has_connections(struct MHD_Daemon *server)
{
	return MHD_get_daemon_info(server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections >
	       0;
}

/* Returns the answer's status, or 0 if there is none. */
static unsigned ask(struct MHD_Daemon *server, const uint8_t *request, size_t size)
{
	int ends[2];
	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	_cleanup_close_ int client = ends[0];
	assert(write(client, request, size) == (ssize_t)size && shutdown(client, SHUT_WR) == 0);
	struct sockaddr peer = { .sa_family = AF_UNIX };
	assert(MHD_add_connection(server, ends[1], &peer, sizeof(peer)) == MHD_YES);
	do
		MHD_run(server);
	while (has_connections(server));

	char answer[sizeof("HTTP/1.1 200")] = "";
	if (read(client, answer, sizeof(answer) - 1) != sizeof(answer) - 1)
		return 0;
	return strtoul(answer + strlen("HTTP/1.1 "), NULL, 10);
}

/* A password is in base 64, where it has one of three spellings by the length of the user's name.
 */
static bool has_token(const uint8_t *data, size_t size)
{
	static const char *const spellings[] = { TOKEN, "c2VzYW1l", "Nlc2FtZ", "zZXNhbW" };
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (memmem(data, size, spellings[i], strlen(spellings[i])))
			return true;
	return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct MHD_Daemon *server;
	if (!server)
		server = MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, NULL,
					  MHD_OPTION_END);
	assert(server);
	size = MIN(size, REQUEST_MAX);

	*rules.token = 0;
	assert(ask(server, data, size) != MHD_HTTP_OK);
	memcpy(rules.token, TOKEN, sizeof(TOKEN));
	/* Only a request that got past the token learns that a page does not exist. */
	if (ask(server, data, size) == MHD_HTTP_NOT_FOUND)
		assert(has_token(data, size));
	return 0;
}

void fuzz_add_seeds(void)
{
	fuzz_seed_text(
		"GET /12/debug/pprof/profile?seconds=5 HTTP/1.1\r\nHost: [::1]:9780\r\n\r\n");
	fuzz_seed_text("GET /12/flame?since=5m&until=1m HTTP/1.1\r\nHost: localhost\r\n\r\n");
	fuzz_seed_text("GET /nothing HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer " TOKEN
		       "\r\n\r\n");
	fuzz_seed_text("GET /nothing HTTP/1.0\r\nAuthorization: Basic YWI6c2VzYW1l\r\n\r\n");
	fuzz_seed_text("GET /why?name=a%20b&since=5m&until= HTTP/1.0\r\n"
		       "Accept: text/html,application/xhtml+xml\r\n\r\n");
	fuzz_seed_text("GET /12/trace?since=@1&start_ticks=7 HTTP/1.0\r\n\r\n");
	fuzz_seed_text("GET /targets HTTP/1.0\r\n\r\n");
	fuzz_seed_text("HEAD /healthz HTTP/1.0\r\n\r\n");
}
