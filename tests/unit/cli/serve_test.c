/* The HTTP server's deadline for an answer. tests/system/cli/test_ctl_serve.py has the rest. */
#include "tests/unit/support/unit.h"

#if HAVE_MICROHTTPD
#include "base/clock.h"
#include "base/log.h"
#include "cli/client/client.h"
#include "cli/serve/http.h"
#include "proto/control.h"
#include "tests/unit/support/fixture.h"

#include <arpa/inet.h>
#include <signal.h>
#include <sys/un.h>
#include <sys/wait.h>

/* Later than the deadline for the request, and sooner than the server gives up on the daemon. */
#define RESPONSE_SECONDS (HTTP_REQUEST_SECONDS + 1)
_Static_assert(RESPONSE_SECONDS + 3 < CLIENT_REPLY_SECONDS, "deadlines are checked once a second");

static int listen_as_a_silent_daemon(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "%.100s",
		 fixture_scratch(CONTROL_SOCKET_NAME).text);
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	ck_assert_int_eq(listen(fd, 1), 0);
	return fd;
}

/* Keeps a free port for the server, which may bind it too as long as this does not listen. */
static int reserve_port(struct http_access *access)
{
	struct sockaddr *address = (struct sockaddr *)&access->address.storage;
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	ck_assert_int_eq(http_access_init(access, "127.0.0.1:0", NULL, &(struct problem){ "" }), 0);
	ck_assert_int_eq(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)), 0);
	ck_assert_int_eq(bind(fd, address, access->address.size), 0);
	ck_assert_int_eq(getsockname(fd, address, &access->address.size), 0);
	return fd;
}

START_TEST(a_connection_whose_answer_is_late_is_closed)
{
	struct http_access access;
	_cleanup_close_ int silent = listen_as_a_silent_daemon();
	_cleanup_close_ int port = reserve_port(&access);
	pid_t server = fork();
	if (server == 0) {
		closep(&silent);
		log_set_level(LOG_WARNING);
		_exit(-http_serve(
			&access,
			&(struct source_folders){ .runtime_dir = fixture_scratch("").text },
			RESPONSE_SECONDS, &(struct problem){ "" }));
	}

	_cleanup_close_ int client = socket(AF_INET, SOCK_STREAM, 0);
	while (connect(client, (struct sockaddr *)&access.address.storage, access.address.size) < 0)
		usleep(10000);
	uint64_t asked_ns = clock_now();
	dprintf(client, "GET /healthz HTTP/1.0\r\n\r\n");
	char reply[64];
	ck_assert_int_eq(read(client, reply, sizeof(reply)), 0);
	ck_assert_uint_ge(clock_now() - asked_ns, RESPONSE_SECONDS * NS_PER_SECOND);

	int status;
	closep(&silent);
	kill(server, SIGTERM);
	waitpid(server, &status, 0);
	ck_assert_int_eq(status, 0);
}
#endif

void unit_add_tests(TCase *tests)
{
}

void unit_add_full_tests(TCase *tests)
{
#if HAVE_MICROHTTPD
	tcase_add_test(tests, a_connection_whose_answer_is_late_is_closed);
#endif
}
