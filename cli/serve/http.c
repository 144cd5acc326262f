/*
 * The library's timeout measures only silence, so a client could stay by sending single bytes.
 * So each connection has a deadline, and the main thread shuts down those that pass it.
 */
#include "cli/serve/http.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/serve/routes.h"

#include <jansson.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#define THREAD_STACK_BYTES (1 << 20)
#define MALLOC_ARENAS 2

struct deadline {
	int fd;
	uint64_t ns; /* 0 in a free entry */
};

struct http_server {
	const struct http_access *access;
	const struct source_folders *folders;
	unsigned response_seconds;
	pthread_mutex_t lock;
	struct deadline deadlines[HTTP_MAX_CONNECTIONS];
};

static void set_deadline(struct http_server *server, struct deadline *deadline, unsigned seconds)
{
	pthread_mutex_lock(&server->lock);
	if (deadline)
		deadline->ns = seconds ? clock_now() + seconds * NS_PER_SECOND : 0;
	pthread_mutex_unlock(&server->lock);
}

static struct deadline *add_deadline(struct http_server *server, int fd)
{
	struct deadline *place = NULL;
	pthread_mutex_lock(&server->lock);
	for (size_t i = 0; i < ARRAY_SIZE(server->deadlines) && !place; i++)
		if (!server->deadlines[i].ns)
			place = &server->deadlines[i];
	if (place)
		*place =
			(struct deadline){ fd, clock_now() + HTTP_REQUEST_SECONDS * NS_PER_SECOND };
	else
		shutdown(fd, SHUT_RDWR);
	pthread_mutex_unlock(&server->lock);
	return place;
}

static void enforce_deadlines(struct http_server *server, uint64_t now_ns)
{
	pthread_mutex_lock(&server->lock);
	for (size_t i = 0; i < ARRAY_SIZE(server->deadlines); i++)
		if (server->deadlines[i].ns && server->deadlines[i].ns <= now_ns)
			shutdown(server->deadlines[i].fd, SHUT_RDWR);
	pthread_mutex_unlock(&server->lock);
}

/* The library closes a descriptor only after this call, so no deadline holds a stale one. */
static void on_connection(void *server, struct MHD_Connection *connection, void **deadline,
			  enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		*deadline = add_deadline(
			server,
			MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				->connect_fd);
	else
		set_deadline(server, *deadline, 0);
}

/* Answering at the first call, with only the headers in, leaves any body unread. */
static enum MHD_Result on_request(void *userdata, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *body, size_t *body_size, void **state)
{
	struct http_server *server = userdata;
	set_deadline(server,
		     MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			     ->socket_context,
		     server->response_seconds);
	return routes_answer(connection, method, path, server->access, server->folders);
}

int http_serve(const struct http_access *access, const struct source_folders *folders,
	       unsigned response_seconds, struct problem *problem)
{
	struct http_server server = { access, folders, response_seconds,
				      .lock = PTHREAD_MUTEX_INITIALIZER };
	int fd = listener_open(&access->address, access->listen, HTTP_MAX_CONNECTIONS, problem);
	if (fd < 0)
		return fd;
	sigset_t endings;
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &endings, NULL);
	signal(SIGPIPE, SIG_IGN);
	/* By default a big machine gives each thread an arena, and each keeps its peak. */
	mallopt(M_ARENA_MAX, MALLOC_ARENAS);
	json_object_seed(0);

	struct MHD_Daemon *daemon = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
		NULL, on_request, &server, MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, &server, MHD_OPTION_CONNECTION_LIMIT,
		HTTP_MAX_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		(size_t)HTTP_REQUEST_BYTES, MHD_OPTION_THREAD_STACK_SIZE,
		(size_t)THREAD_STACK_BYTES, MHD_OPTION_END);
	if (!daemon)
		return problem_fail(problem, -EIO, "cannot start the HTTP server: %m");
	log_info("serving http://%s/ to %s", listener_name(fd).text,
		 *access->token ? "holders of the token" : "every user of this machine");
	while (sigtimedwait(&endings, NULL, &(struct timespec){ .tv_sec = 1 }) < 0)
		enforce_deadlines(&server, clock_now());
	enforce_deadlines(&server, UINT64_MAX);
	MHD_stop_daemon(daemon);
	return 0;
}
