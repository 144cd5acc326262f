#include "daemon/eventpipe/forward.h"

#include "base/timer.h"
#include "daemon/eventpipe/runtime_call.h"

#include <sys/socket.h>

#define TICK_NS (50 * NS_PER_MS)
/* The runtime writes every 100 ms, and says nothing while it has no events. */
#define LATENESS_NS (400 * NS_PER_MS)
#define STOP_TIMEOUT_NS (120 * NS_PER_SECOND) /* for a rundown that keeps coming */
#define SLOW_START_TIMEOUT_NS (120 * NS_PER_SECOND)
#define READ_SIZE (128 << 10)

struct forward {
	struct eventpipe_client *client;
	uid_t uid;
	uint64_t start_timeout_ns;
	const struct forward_sink *sink; /* NULL once abandoned */
	void *userdata;
	struct ipc_collect request;
	uint16_t command;
	struct runtime_call *call;

	int fd; /* -1 until it has started */
	uint64_t session_id;
	sd_event_source *io, *tick;
	struct nettrace_reader *reader; /* NULL once the stream is only drained */
	char problem[256];
	uint64_t paused_ns; /* when the pause began, or 0 */
	bool ignores_pauses;
	uint64_t settled_ns, last_data_ns, n_lost;
	uint64_t stop_ns; /* 0 until it is to stop */
	LIST_ENTRY(forward) link;
};

static void drop_reader(struct forward *forward)
{
	nettrace_reader_free(TAKE_PTR(forward->reader));
	if (forward->sink)
		forward->sink->hold(forward->userdata, 0);
}

static void forward_free(struct forward *forward)
{
	LIST_REMOVE(forward, link);
	runtime_call_cancel(forward->call);
	sd_event_source_disable_unref(forward->io);
	sd_event_source_disable_unref(forward->tick);
	closep(&forward->fd);
	nettrace_reader_free(forward->reader);
	ipc_collect_deinit(&forward->request);
	eventpipe_client_unref(forward->client);
	free(forward);
}

static void report_progress(struct forward *forward)
{
	if (forward->sink)
		forward->sink->progress(forward->userdata, forward->settled_ns,
					TAKE(forward->n_lost, 0));
}

static void end(struct forward *forward, const char *problem)
{
	drop_reader(forward);
	if (forward->n_lost > 0)
		report_progress(forward);
	if (forward->sink)
		forward->sink->ended(forward->userdata, problem);
	forward_free(forward);
}

static void on_stop_reply(void *userdata, int fd, const struct message *reply)
{
	struct forward *forward = userdata;
	forward->call = NULL;
	closep(&fd);
}

/* The reply does not matter: the forward ends when its stream closes or stays silent. */
static void send_stop(struct forward *forward)
{
	_cleanup_(buffer_deinit) struct buffer request = { 0 };
	ipc_write_u64(&request, IPC_STOP_TRACING, forward->session_id);
	runtime_call_start(&forward->call, forward->client, &request, STOP_TIMEOUT_NS,
			   on_stop_reply, forward);
}

/* An older runtime cannot be asked to filter, so it is done here. */
static bool is_wanted(const struct forward *forward, const struct nettrace_metadata *metadata)
{
	if (forward->command >= IPC_COLLECT_TRACING_5)
		return true;
	const struct provider *provider =
		provider_list_find(&forward->request.providers, metadata->provider);
	return !provider || event_filter_allows(&provider->filter, metadata->event_id);
}

static void take_item(struct forward *forward, struct nettrace_item *item)
{
	forward->n_lost += item->n_lost;
	if (item->kind == NETTRACE_EVENT) {
		int64_t offset = forward->client->info->monotonic_offset_ns;
		/* One time from the future would drag all later ones with it. */
		uint64_t time = MIN(item->event.time - (uint64_t)offset, forward->last_data_ns);
		uint64_t settled = item->sorted ? time : time - MIN(time, LATENESS_NS);
		forward->settled_ns = MAX(forward->settled_ns, settled);
		item->event.time = time;
		if (!forward->request.stacks)
			item->n_frames = 0;
		if (!is_wanted(forward, item->metadata))
			return;
	} else if (item->kind != NETTRACE_METADATA) {
		return;
	}
	if (forward->sink)
		forward->sink->item(forward->userdata, item);
}

static void give_up(struct forward *forward, const char *problem)
{
	snprintf(forward->problem, sizeof(forward->problem), "%s", problem);
	drop_reader(forward);
	forward_stop(forward);
}

static const char *problem_or(const struct forward *forward, const char *otherwise)
{
	return *forward->problem ? forward->problem : otherwise;
}

/* A reader cannot drop what later events refer to, so past the quota its stream has to end. */
static void charge_reader(struct forward *forward)
{
	const char *problem =
		forward->sink->hold(forward->userdata, nettrace_reader_held_bytes(forward->reader));
	if (problem && !nettrace_reader_ended(forward->reader))
		give_up(forward, problem);
}

static void parse(struct forward *forward, const uint8_t *bytes, size_t size)
{
	struct nettrace_item item;
	int r = nettrace_reader_feed(forward->reader, bytes, size);
	while (r >= 0 && (r = nettrace_reader_next(forward->reader, &item)) > 0)
		take_item(forward, &item);
	if (r < 0)
		give_up(forward, nettrace_reader_error(forward->reader));
	else
		charge_reader(forward);
}

/* False if the forward has ended. */
static bool receive(struct forward *forward)
{
	uint8_t bytes[READ_SIZE];
	ssize_t n = recv(forward->fd, bytes, sizeof(bytes), 0);
	if (n < 0 && errno == EAGAIN)
		return true;
	if (n > 0) {
		forward->last_data_ns = clock_now();
		if (forward->stop_ns)
			forward->client->busy_ns = forward->last_data_ns;
		if (forward->sink && forward->reader)
			parse(forward, bytes, (size_t)n);
	}
	bool whole = forward->reader && nettrace_reader_ended(forward->reader);
	if (n > 0 && !whole)
		return true;
	end(forward, whole ? NULL : problem_or(forward, "its stream was cut off"));
	return false;
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	if (receive(userdata))
		report_progress(userdata);
	return 0;
}

static int on_tick(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct forward *forward = userdata;
	uint64_t now = clock_now();
	if (forward->paused_ns && now > forward->paused_ns + FORWARD_MAX_PAUSE_NS) {
		forward->ignores_pauses = true;
		forward_pause(forward, false);
	}
	if (forward->paused_ns) {
		/* The runtime has more to send, so commands that wait behind it have not failed. */
		forward->client->busy_ns = now;
		timer_set(forward->tick, TICK_NS);
		return 0;
	}
	/* Silence counts only if it is the runtime's, and not the daemon's failure to read. */
	if (!receive(forward))
		return 0;
	if (now > forward->last_data_ns + LATENESS_NS)
		forward->settled_ns = MAX(forward->settled_ns, now - LATENESS_NS);
	if (forward->stop_ns &&
	    (now > MAX(forward->stop_ns, forward->client->busy_ns) + RUNTIME_PATIENCE_NS ||
	     now > forward->stop_ns + STOP_TIMEOUT_NS)) {
		end(forward, problem_or(forward, runtime_call_failure(-ETIMEDOUT)));
		return 0;
	}
	report_progress(forward);
	return timer_start(forward->client->eventpipe->event, &forward->tick, TICK_NS, on_tick,
			   forward);
}

static int start_reading(struct forward *forward)
{
	sd_event *event = forward->client->eventpipe->event;
	forward->last_data_ns = clock_now();
	int r = nettrace_reader_new(&forward->reader);
	if (r >= 0)
		r = sd_event_add_io(event, &forward->io, forward->fd, EPOLLIN, on_readable,
				    forward);
	return r < 0 ? r : timer_start(event, &forward->tick, TICK_NS, on_tick, forward);
}

static runtime_call_done on_start_reply;

static int send_start(struct forward *forward)
{
	_cleanup_(buffer_deinit) struct buffer request = { 0 };
	ipc_write_collect(&request, forward->command, &forward->request);
	return runtime_call_start(&forward->call, forward->client, &request,
				  forward->start_timeout_ns, on_start_reply, forward);
}

static void handle_refusal(struct forward *forward, uint32_t hresult)
{
	if (hresult == IPC_E_UNKNOWN_COMMAND && forward->command > IPC_COLLECT_TRACING_2) {
		forward->command--;
		if (send_start(forward) >= 0)
			return;
	}
	char problem[64];
	snprintf(problem, sizeof(problem), "the runtime refused the session (0x%08x)", hresult);
	end(forward, problem);
}

static void on_start_reply(void *userdata, int fd, const struct message *reply)
{
	struct forward *forward = userdata;
	forward->call = NULL;
	if (fd < 0)
		return end(forward, runtime_call_failure(fd));
	struct cursor payload = message_payload(reply);
	if (reply->header.command != IPC_OK) {
		close(fd);
		return handle_refusal(forward, cursor_u32(&payload));
	}
	forward->fd = fd;
	forward->session_id = cursor_u64(&payload);
	int r = payload.failed ? -EBADMSG : start_reading(forward);
	if (r < 0)
		return end(forward, runtime_call_failure(r));
	if (forward->stop_ns)
		send_stop(forward);
	if (forward->sink)
		forward->sink->started(forward->userdata);
}

static uint16_t newest_command(unsigned runtime_major)
{
	if (runtime_major >= 10)
		return IPC_COLLECT_TRACING_5;
	return runtime_major == 9 ? IPC_COLLECT_TRACING_4 : IPC_COLLECT_TRACING_2;
}

static int check_room(const struct eventpipe_client *client, uid_t uid)
{
	unsigned n_all = 0, n_own = 0;
	const struct forward *forward;
	LIST_FOREACH(forward, &client->eventpipe->forwards, link) {
		n_all += forward->client == client;
		n_own += forward->client == client && forward->uid == uid;
	}
	if (n_all >= FORWARD_MAX_PER_TARGET)
		return -EBUSY;
	return uid != 0 && n_own >= FORWARD_MAX_PER_USER ? -EDQUOT : 0;
}

int forward_start(struct forward **out, struct eventpipe_client *client,
		  struct ipc_collect *request, const struct forward_options *options)
{
	int r = check_room(client, options->uid);
	if (r < 0)
		return r;
	struct forward *forward = malloc(sizeof(*forward));
	if (!forward)
		return -ENOMEM;
	*forward = (struct forward){
		.client = eventpipe_client_ref(client),
		.uid = options->uid,
		.start_timeout_ns =
			options->slow_start ? SLOW_START_TIMEOUT_NS : RUNTIME_PATIENCE_NS,
		.sink = options->sink,
		.userdata = options->userdata,
		.request = *request,
		.command = newest_command(options->runtime_major),
		.fd = -1,
	};
	request->providers = (struct provider_list){ 0 };
	LIST_INSERT_HEAD(&client->eventpipe->forwards, forward, link);
	r = send_start(forward);
	if (r < 0) {
		forward_free(forward);
		return r;
	}
	*out = forward;
	return 0;
}

void forward_pause(struct forward *forward, bool paused)
{
	paused &= forward->io && !forward->ignores_pauses;
	if (paused == (forward->paused_ns != 0))
		return;
	forward->paused_ns = paused ? clock_now() : 0;
	sd_event_source_set_enabled(forward->io, paused ? SD_EVENT_OFF : SD_EVENT_ON);
}

void forward_stop(struct forward *forward)
{
	if (forward->stop_ns)
		return;
	forward->stop_ns = clock_now();
	if (forward->fd >= 0)
		send_stop(forward);
}

/*
 * Just closing the stream would leave an idle session in the runtime until its next event. Stopping
 * it after closing could hit another session, since the runtime reuses their ids.
 */
void forward_abandon(struct forward *forward)
{
	if (!forward)
		return;
	forward->sink = NULL;
	drop_reader(forward);
	forward_pause(forward, false);
	forward_stop(forward);
}

void forward_free_all(struct eventpipe *eventpipe)
{
	while (!LIST_EMPTY(&eventpipe->forwards))
		forward_free(LIST_FIRST(&eventpipe->forwards));
}
