#include "daemon/server/dump.h"

#include "base/hash.h"
#include "base/timer.h"
#include "daemon/server/replay.h"
#include "daemon/server/selection.h"

#define TID_BITS 22 /* no real thread id needs more */
#define OWNERS_MAX (1 << 20)
#define CATCH_UP_POLL_NS (10 * NS_PER_MS)
#define CATCH_UP_PATIENCE_NS (3 * NS_PER_SECOND)

_Static_assert(SELECTION_MAX < 1 << (31 - TID_BITS), "readers keep a thread id in an int32");

/* One process. Its reader is open only from its first sample to its last. */
struct part {
	struct history_reader *reader;
	struct sample next;
	bool has_next;
	struct function root;
	char root_name[PROCESS_NAME_MAX + 32];
};

struct dump {
	struct connection *connection;
	struct control_history request;
	char *name;
	struct selection selection;
	struct part *parts;
	size_t n_opened, first_open;
	struct map owners;	     /* by thread id: the first part that used it, from 1 */
	uint64_t asked_ns, until_ns; /* monotonic; the second is never in the future */
	sd_event_source *timer;
	struct stream *stream; /* NULL while it waits for the latest samples */
	struct history_summary gaps;
	LIST_ENTRY(dump) link;
};

static void dump_free(void *userdata)
{
	struct dump *dump = userdata;
	LIST_REMOVE(dump, link);
	sd_event_source_disable_unref(dump->timer);
	stream_freep(&dump->stream);
	for (size_t i = 0; i < dump->n_opened; i++)
		history_reader_freep(&dump->parts[i].reader);
	map_deinit(&dump->owners);
	free(dump->parts);
	free(dump->name);
	free(dump);
}

static void refuse(struct dump *dump, uint32_t hresult, const char *reason)
{
	connection_refuse(dump->connection, hresult, "%s", reason);
	dump_free(dump);
}

static void close_part(struct dump *dump, struct part *part)
{
	const struct history_summary *summary = history_reader_summary(part->reader);
	dump->gaps.unrecorded_ns += summary->unrecorded_ns;
	dump->gaps.n_lost += summary->n_lost;
	dump->gaps.n_damaged += summary->n_damaged;
	history_reader_free(TAKE_PTR(part->reader));
	while (dump->first_open < dump->n_opened && !dump->parts[dump->first_open].reader)
		dump->first_open++;
}

static void finish(struct dump *dump, const char *problem)
{
	replay_note_gaps(dump->stream, &dump->gaps);
	if (problem)
		trace_writer_add_notice(stream_trace(dump->stream),
					"the rest of the history is missing: %s", problem);
	stream_finish(dump->stream);
	connection_finish(dump->connection);
	dump_free(dump);
}

static void pump(void *userdata);

static int open_next_part(struct dump *dump)
{
	const struct selected *selected = &dump->selection.items[dump->n_opened];
	struct part *part = &dump->parts[dump->n_opened++];
	snprintf(part->root_name, sizeof(part->root_name), "[%s, pid %d]", dump->name,
		 selected->pid);
	part->root = (struct function){ hash_string(FRAME_MARKER, part->root_name),
					FRAME_MARKER,
					"",
					"",
					part->root_name,
					"" };
	const struct history_reader_options options = {
		.mode = dump->request.mode,
		.ready = pump,
		.userdata = dump,
	};
	return history_reader_new(&part->reader, dump->connection->server->recorder,
				  selected->history_id, dump->request.since_unix_ns,
				  dump->request.until_unix_ns, &options);
}

/* Among the parts that are open; NULL if they have all ended. */
static int find_earliest(struct dump *dump, struct part **earliest)
{
	*earliest = NULL;
	for (struct part *part = dump->parts + dump->first_open;
	     part < dump->parts + dump->n_opened; part++) {
		if (!part->reader)
			continue;
		int r = part->has_next ? 1 : history_reader_next(part->reader, &part->next);
		if (r < 0)
			return r;
		part->has_next = r > 0;
		if (!part->has_next)
			close_part(dump, part);
		else if (!*earliest || part->next.time_ns < (*earliest)->next.time_ns)
			*earliest = part;
	}
	return 0;
}

/* Restarts and containers repeat thread ids, and readers would join their threads into one. */
static uint32_t unique_tid(struct dump *dump, const struct part *part)
{
	uint32_t number = (uint32_t)(part - dump->parts) + 1, tid = part->next.tid;
	uint64_t owner = map_get(&dump->owners, tid);
	if (owner == number || (owner == 0 && dump->owners.count < OWNERS_MAX &&
				map_put(&dump->owners, tid, number) == 0))
		return tid;
	return tid | number << TID_BITS;
}

/* 1: there may be more. 0: the end. */
static int step(struct dump *dump)
{
	struct part *part;
	int r = find_earliest(dump, &part);
	if (r < 0)
		return r;
	if (dump->n_opened < dump->selection.count &&
	    (!part || dump->selection.items[dump->n_opened].first_unix_ns <= part->next.time_ns)) {
		r = open_next_part(dump);
		if (r == -ENOENT)
			trace_writer_add_notice(
				stream_trace(dump->stream),
				"a process's history was removed while it was dumped");
		return r < 0 && r != -ENOENT ? r : 1;
	}
	if (!part)
		return 0;
	if (dump->selection.count > 1)
		part->next.tid = unique_tid(dump, part);
	stream_add_sample(dump->stream, &part->next, dump->request.pid ? NULL : &part->root);
	part->has_next = false;
	return 1;
}

static void pump(void *userdata)
{
	struct dump *dump = userdata;
	int r = 1;
	for (unsigned n = 0; r > 0 && replay_may_continue(dump->connection, n); n++)
		r = step(dump);
	if (r <= 0 && r != -EAGAIN)
		return finish(dump, r < 0 ? strerror(-r) : NULL);
	connection_flush(dump->connection);
}

static int open_stream(struct dump *dump)
{
	struct server *server = dump->connection->server;
	const struct selected *first = &dump->selection.items[0];
	struct history_info info;
	if (!recorder_find_history(server->recorder, first->history_id, &info))
		return -ENOENT;
	const struct history_summary *summary = history_reader_summary(dump->parts[0].reader);
	uint64_t start_ns = MAX(first->first_unix_ns, dump->request.since_unix_ns);
	start_ns -= start_ns % NS_PER_MS;
	const struct stream_options options = {
		.header = {
			.sync_unix_ns = start_ns,
			.sync_ticks = start_ns,
			.pid = (uint32_t)info.process.inner_pid,
			.n_cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
			.sampling_rate_ns = (uint32_t)(summary->interval_ns ?: info.interval_ns),
		},
		.command_line = info.process.command_line,
		.managed_only = dump->request.managed_only,
	};
	ipc_write_u64(&dump->connection->output, IPC_OK, ++server->last_session_id);
	return stream_new(&dump->stream, &dump->connection->output, &options);
}

/* Samples reach the recorder up to a second late, and the last second is often the one wanted. */
static int start_when_caught_up(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct dump *dump = userdata;
	struct server *server = dump->connection->server;
	bool caught_up = true;
	for (size_t i = 0; i < dump->selection.count; i++)
		caught_up &= recorder_catch_up(server->recorder,
					       dump->selection.items[i].history_id, dump->until_ns);
	if (!caught_up && clock_now() < dump->asked_ns + CATCH_UP_PATIENCE_NS &&
	    timer_start(server->event, &dump->timer, CATCH_UP_POLL_NS, start_when_caught_up,
			dump) >= 0)
		return 0;

	dump->parts = calloc(dump->selection.count, sizeof(*dump->parts));
	int r = dump->parts ? open_next_part(dump) : -ENOMEM;
	if (r >= 0)
		r = open_stream(dump);
	if (r < 0) {
		refuse(dump, IPC_E_FAIL,
		       r == -ENOENT ? "the history has just been removed" : strerror(-r));
		return 0;
	}
	if (!caught_up)
		trace_writer_add_notice(stream_trace(dump->stream),
					"the last samples are missing: the process could not be "
					"read in time; it hangs, or the machine is overloaded");
	pump(dump);
	return 0;
}

static const struct connection_handler handler = { .more = pump, .closed = dump_free };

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
	if (control_read_history(request, &dump->name, message_payload(&connection->request)) < 0)
		return refuse(dump, IPC_E_BAD_ENCODING, "the History request is malformed");
	uint64_t now_unix_ns = clock_read(CLOCK_REALTIME);
	request->until_unix_ns = request->until_unix_ns ?: now_unix_ns;
	uint64_t ago_ns = now_unix_ns - MIN(request->until_unix_ns, now_unix_ns);
	dump->asked_ns = clock_now();
	dump->until_ns = dump->asked_ns - MIN(ago_ns, dump->asked_ns);
	if (!request->pid == !*request->name)
		return refuse(dump, IPC_E_INVALID_ARGUMENT, "give either a pid or a name");
	if (request->since_unix_ns >= request->until_unix_ns)
		return refuse(dump, IPC_E_INVALID_ARGUMENT, "the range must start before it ends");

	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	uint32_t hresult = selection_make(&dump->selection, server->recorder, request,
					  &connection->peer, &server->settings, &problem);
	if (hresult)
		return refuse(dump, hresult, buffer_string(&problem));
	start_when_caught_up(NULL, 0, dump);
}

void dump_cut_all(struct server *server)
{
	for (struct dump *dump; (dump = LIST_FIRST(&server->dumps));)
		if (dump->stream)
			finish(dump, "the daemon shut down");
		else
			refuse(dump, IPC_E_FAIL, "the daemon is shutting down");
}
