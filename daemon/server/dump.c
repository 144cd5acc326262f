#include "daemon/server/dump.h"

#include "base/clock.h"
#include "daemon/server/selection.h"

#define CATCH_UP_PATIENCE_NS (3 * NS_PER_SECOND)

struct dump {
	struct connection *connection;
	struct control_history request;
	struct buffer names; /* of the request */
	struct selection selection;
	uint64_t asked_ns, until_ns; /* monotonic; the second is never in the future */
	struct recorder_waiter waiter;
	struct history_export *export; /* NULL while the dump waits for the latest samples */
	uint64_t held_bytes;	       /* of the export, as counted against the user */
	LIST_ENTRY(dump) link;
};

static void dump_free(void *userdata)
{
	struct dump *dump = userdata;
	LIST_REMOVE(dump, link);
	recorder_waiter_deinit(&dump->waiter);
	history_export_freep(&dump->export);
	user_hold(dump->connection->user, USAGE_WRITER_BYTES, &dump->held_bytes, 0);
	buffer_deinit(&dump->names);
	selection_deinit(&dump->selection);
	free(dump);
}

static void refuse(struct dump *dump, uint32_t hresult, const char *reason)
{
	connection_refuse(dump->connection, hresult, "%s", reason);
	dump_free(dump);
}

static void finish(struct dump *dump, const char *problem)
{
	history_export_finish(dump->export, problem);
	connection_finish(dump->connection);
	dump_free(dump);
}

/* Writes more once the client has taken most of what it was sent. */
static void write_more(void *userdata)
{
	struct dump *dump = userdata;
	struct connection *connection = dump->connection;
	bool has_room = connection_backlog(connection) < HISTORY_BYTES_PER_TURN;
	int r = has_room ? history_export_write(dump->export) : 1;
	if (!user_hold(connection->user, USAGE_WRITER_BYTES, &dump->held_bytes,
		       history_export_held_bytes(dump->export)))
		r = -EDQUOT;
	if (r <= 0 && r != -EAGAIN)
		return finish(dump, r < 0 ? history_export_strerror(r) : NULL);
	if (r > 0)
		connection_want_more(connection);
	connection_flush(connection);
}

static int start_export(struct dump *dump)
{
	struct connection *connection = dump->connection;
	const struct history_export_options options = {
		.recorder = connection->server->recorder,
		.sources = dump->selection.items,
		.n_sources = dump->selection.count,
		.has_roots = !dump->request.pid || dump->request.more.count > 0,
		.since_unix_ns = dump->request.since_unix_ns,
		.until_unix_ns = dump->request.until_unix_ns,
		.managed_only = dump->request.managed_only,
		.reader = { .mode = dump->request.mode,
			    .takes_digests = dump->request.takes_digests && dump->selection.is_long,
			    .payer = connection->user->memory.payer,
			    .ready = write_more,
			    .userdata = dump },
	};
	ipc_write_u64(&connection->output, IPC_OK, ++connection->server->last_session_id);
	return history_export_new(&dump->export, &connection->output, &options);
}

/* Samples reach the recorder up to a second late, and the last second is often the one wanted. */
static void start_when_caught_up(void *userdata)
{
	struct dump *dump = userdata;
	struct server *server = dump->connection->server;
	bool caught_up = true;
	for (size_t i = 0; i < dump->selection.count; i++)
		caught_up &= recorder_catch_up(server->recorder,
					       dump->selection.items[i].history_id, dump->until_ns);
	uint64_t deadline_ns = dump->asked_ns + CATCH_UP_PATIENCE_NS;
	if (!caught_up && clock_now() < deadline_ns &&
	    recorder_wait(server->recorder, &dump->waiter, deadline_ns, start_when_caught_up,
			  dump) >= 0)
		return;

	int r = start_export(dump);
	if (r < 0)
		return refuse(dump, r == -EDQUOT ? IPC_E_QUOTA : IPC_E_FAIL,
			      history_export_strerror(r));
	if (!caught_up)
		trace_writer_add_notice(history_export_trace(dump->export),
					"the last samples are missing: the process could not be "
					"read in time; it hangs, or the machine is overloaded");
	write_more(dump);
}

static const struct connection_handler handler = { .more = write_more, .closed = dump_free };

void dump_serve(struct connection *connection)
{
	struct server *server = connection->server;
	struct dump *dump = calloc(1, sizeof(*dump));
	if (!dump)
		return connection_refuse(connection, IPC_E_FAIL, "out of memory");
	dump->connection = connection;
	LIST_INSERT_HEAD(&server->dumps, dump, link);
	connection_attach(connection, &handler, dump);

	struct control_history *request = &dump->request;
	if (control_read_history(request, &dump->names, message_payload(&connection->request)) < 0)
		return refuse(dump, IPC_E_BAD_ENCODING, "the History request is malformed");
	uint64_t now_unix_ns = clock_read(CLOCK_REALTIME);
	request->until_unix_ns = request->until_unix_ns ?: now_unix_ns;
	uint64_t ago_ns = now_unix_ns - MIN(request->until_unix_ns, now_unix_ns);
	dump->asked_ns = clock_now();
	dump->until_ns = dump->asked_ns - MIN(ago_ns, dump->asked_ns);
	if (!!request->pid + !!*request->name + request->is_of_all != 1)
		return refuse(dump, IPC_E_INVALID_ARGUMENT, "give either a pid or a name");
	if (request->since_unix_ns >= request->until_unix_ns)
		return refuse(dump, IPC_E_INVALID_ARGUMENT, "the range must start before it ends");

	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	uint32_t hresult = selection_make(&dump->selection, server->recorder, request,
					  &connection->peer, &server->settings, &problem);
	if (hresult)
		return refuse(dump, hresult, buffer_string(&problem));
	start_when_caught_up(dump);
}

void dump_cut_all(struct server *server)
{
	for (struct dump *dump; (dump = LIST_FIRST(&server->dumps));)
		if (dump->export)
			finish(dump, "the daemon shut down");
		else
			refuse(dump, IPC_E_FAIL, "the daemon is shutting down");
}
