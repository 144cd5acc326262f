#include "daemon/server/connection.h"
#include "tests/unit/support/unit.h"

#include <sys/socket.h>

static struct server server;
static struct connection *connection;

static void connect_client(void)
{
	int fds[2];
	server = (struct server){ .settings = SERVER_DEFAULT_SETTINGS };
	TAILQ_INIT(&server.connections);
	ck_assert_int_ge(sd_event_new(&server.event), 0);
	ck_assert_int_eq(ledger_new(&server.ledger), 0);
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	ck_assert_int_eq(connection_new(&connection, &server, fds[0], NULL), 0);
}

static void disconnect_client(void)
{
	connection_free(connection);
	ck_assert_uint_eq(ledger_total(server.ledger, RESOURCE_MEMORY), 0);
	map_deinit(&server.users);
	ledger_free(server.ledger);
	sd_event_unref(server.event);
}

START_TEST(a_reply_that_is_not_read_is_charged_whole)
{
	static const uint8_t reply[900 << 10];
	connect_client();
	buffer_append(&connection->output, reply, sizeof(reply));
	connection_finish(connection);
	ck_assert_uint_ge(ledger_total(server.ledger, RESOURCE_MEMORY),
			  connection->queued_bytes + connection->output.capacity);
	disconnect_client();
}

START_TEST(a_full_quota_does_not_hide_that_memory_is_full_too)
{
	connect_client();
	uint64_t quota = server.settings.max_queued_bytes_per_user;
	user_account(connection->user, USAGE_QUEUED_BYTES, 0, quota);
	ck_assert_int_eq(user_quota_state(connection->user, USAGE_QUEUED_BYTES), QUOTA_USER_FULL);
	ledger_set_capacity(server.ledger, RESOURCE_MEMORY, quota);
	user_account(connection->user, USAGE_QUEUED_BYTES, quota, quota + USER_RESERVED_BYTES);
	ck_assert_int_eq(user_quota_state(connection->user, USAGE_QUEUED_BYTES), QUOTA_MEMORY_FULL);
	disconnect_client();
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_reply_that_is_not_read_is_charged_whole);
	tcase_add_test(tests, a_full_quota_does_not_hide_that_memory_is_full_too);
}
