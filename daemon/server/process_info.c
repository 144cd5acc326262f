#include "daemon/server/process_info.h"

#include "daemon/arch/arch.h"
#include "daemon/eventpipe/runtime_call.h"
#include "daemon/export/stream.h"

/* dotnet-monitor gives up on a process that has not answered within 3 s. */
#define RUNTIME_TIMEOUT_NS (2 * NS_PER_SECOND)

struct inquiry {
	struct connection *connection;
	struct runtime_call *call;
};

static void answer(struct connection *connection, const char *entry_assembly)
{
	const struct target_status *status = target_status(connection->endpoint->target);
	const struct ipc_process_info info = {
		.pid = (uint64_t)status->process.pid,
		.cookie = connection->endpoint->cookie,
		.command_line = status->process.command_line,
		.os = STREAM_OS,
		.architecture = ARCH_DOTNET_NAME,
		.entry_assembly = entry_assembly ?: status->process.name,
		.runtime_version = status->runtime.version,
		.runtime_identifier = status->runtime.identifier,
	};
	ipc_write_process_info(&connection->output, connection->request.header.command, &info);
	connection_finish(connection);
}

static void inquiry_free(void *userdata)
{
	struct inquiry *inquiry = userdata;
	runtime_call_cancel(inquiry->call);
	free(inquiry);
}

static void on_reply(void *userdata, int fd, const struct message *reply)
{
	_cleanup_free_ struct inquiry *inquiry = userdata;
	struct endpoint *endpoint = inquiry->connection->endpoint;
	_cleanup_free_ char *name = fd >= 0 && reply->header.command == IPC_OK
					    ? ipc_read_entry_assembly(message_payload(reply))
					    : NULL;
	closep(&fd);
	if (name)
		snprintf(endpoint->entry_assembly, sizeof(endpoint->entry_assembly), "%s", name);
	answer(inquiry->connection, name ? endpoint->entry_assembly : NULL);
}

static int ask_runtime(struct connection *connection)
{
	static const struct connection_handler handler = { .closed = inquiry_free };
	_cleanup_(buffer_deinit) struct buffer request = { 0 };
	_cleanup_free_ struct inquiry *inquiry = calloc(1, sizeof(*inquiry));
	if (!inquiry)
		return -ENOMEM;
	inquiry->connection = connection;
	ipc_write_empty(&request, IPC_PROCESS_INFO_2);
	int r = runtime_call_start(&inquiry->call, connection->endpoint->runtime, &request,
				   RUNTIME_TIMEOUT_NS, on_reply, inquiry);
	if (r >= 0)
		connection_attach(connection, &handler, TAKE_PTR(inquiry));
	return r;
}

void process_info_serve(struct connection *connection)
{
	const char *known = connection->endpoint->entry_assembly;
	if (*known || connection->request.header.command == IPC_PROCESS_INFO_1)
		answer(connection, known);
	else if (ask_runtime(connection) < 0)
		answer(connection, NULL);
}
