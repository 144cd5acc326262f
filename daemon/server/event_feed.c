#include "daemon/server/event_feed.h"

#include "base/secrets.h"
#include "base/timer.h"
#include "daemon/eventpipe/forward.h"
#include "proto/nettrace_wire.h"

/* A target's first names wait for its tables, which take seconds on an overloaded machine. */
#define NAMING_PATIENCE_NS (6 * NS_PER_SECOND)

/* The runtime's events that TraceEvent's thread-time view counts as samples. */
enum {
	GC_ALLOCATION_TICK = 10,
	GC_SAMPLED_ALLOCATION_HIGH = 20,
	GC_SAMPLED_ALLOCATION_LOW = 32,
	ALLOCATION_SAMPLED = 303,
};

struct event_feed {
	struct event_feed_options options;
	struct event_feed_status status;
	struct forward *forward;
	struct map kinds; /* by the runtime's metadata id: ours, shifted left, and takes_weight */
	uint64_t reader_bytes; /* as counted against the user */
	struct quota_text refusal;
	bool asking, overdue;
	sd_event_source *naming_deadline;
};

DEFINE_CLEANUP(struct event_feed *, event_feed_free)

static bool takes_weight(const struct nettrace_metadata *metadata)
{
	uint32_t id = metadata->event_id;
	if (strcmp(metadata->provider, PROVIDER_RUNTIME) == 0)
		return id == GC_ALLOCATION_TICK || id == GC_SAMPLED_ALLOCATION_HIGH ||
		       id == GC_SAMPLED_ALLOCATION_LOW || id == ALLOCATION_SAMPLED;
	/* Every event of an EventSource counts as a sample too. */
	return strncmp(metadata->provider, PROVIDER_RUNTIME, strlen(PROVIDER_RUNTIME)) != 0 &&
	       strcmp(metadata->provider, TRACE_PROVIDER_EVENTPIPE) != 0;
}

static bool is_process_info(const struct nettrace_metadata *metadata)
{
	return metadata->event_id == TRACE_EVENT_PROCESS_INFO &&
	       strcmp(metadata->provider, TRACE_PROVIDER_EVENTPIPE) == 0;
}

/*
 * The runtime's ProcessInfo event starts with the command line. If that holds a secret, the event
 * gets the trace's own command line instead, in a new payload that `payload` owns.
 */
static void mask_command_line(const struct process_info *process, struct nettrace_event *event,
			      struct buffer *payload)
{
	_cleanup_(buffer_deinit) struct buffer line = { 0 }, masked = { 0 };
	struct cursor rest = cursor_over(event->payload, event->payload_size);
	wire_read_text(&rest, &line);
	secrets_mask_line(&masked, buffer_string(&line));
	if (!line.failed && !strcmp(buffer_string(&line), buffer_string(&masked)) &&
	    !strcmp(process->command_line, process->masked_command_line))
		return;
	wire_write_text(payload, process->masked_command_line, TRACE_TEXT_MAX);
	buffer_append(payload, rest.at, rest.left);
	event->payload = payload->bytes;
	event->payload_size = payload->size;
}

static void on_item(void *userdata, const struct nettrace_item *item)
{
	struct event_feed *feed = userdata;
	const struct event_feed_options *options = &feed->options;
	struct nettrace_writer *writer = stream_nettrace(options->stream);
	if (item->kind == NETTRACE_METADATA) {
		int id = nettrace_writer_add_metadata(writer, item->metadata, NULL);
		bool weighs = options->has_samples && takes_weight(item->metadata);
		if (id > 0)
			map_put(&feed->kinds, item->metadata->id, (uint64_t)id << 1 | weighs);
		return;
	}
	uint64_t kind = map_get(&feed->kinds, item->metadata->id);
	struct nettrace_event event = item->event;
	event.metadata_id = (uint32_t)(kind >> 1);
	_cleanup_(buffer_deinit) struct buffer payload = { 0 };
	if (is_process_info(item->metadata))
		mask_command_line(&target_status(options->endpoint->target)->process, &event,
				  &payload);
	if (!kind)
		nettrace_writer_add_loss(writer, 1);
	else if (!options->has_room(options->userdata) ||
		 merge_add_event(options->merge, &event, kind & 1, item->stack, item->n_frames) < 0)
		stream_drop(options->stream, 1);
}

static int on_naming_deadline(sd_event_source *source, uint64_t now_us, void *userdata);

static void ask_for_names(struct event_feed *feed)
{
	const struct event_feed_options *options = &feed->options;
	if (feed->overdue)
		merge_forgo_names(options->merge);
	const uint64_t *addresses;
	size_t count = feed->asking ? 0 : merge_open_batch(options->merge, &addresses);
	if (count == 0)
		return;
	feed->asking = timer_start(options->endpoint->server->event, &feed->naming_deadline,
				   NAMING_PATIENCE_NS, on_naming_deadline, feed) >= 0 &&
		       subscription_name_addresses(options->subscription, addresses, count) >= 0;
	if (!feed->asking) {
		timer_stop(feed->naming_deadline);
		merge_forgo_names(options->merge);
	}
}

static void report_change(struct event_feed *feed)
{
	ask_for_names(feed);
	feed->options.changed(feed->options.userdata);
}

static int on_naming_deadline(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct event_feed *feed = userdata;
	feed->overdue = true;
	trace_writer_add_notice(stream_trace(feed->options.stream),
				"the stacks of some of the runtime's events are named only by its "
				"rundown, if at all: the process could not be read in time");
	report_change(feed);
	return 0;
}

void event_feed_take_names(struct event_feed *feed, const struct function *const *functions,
			   size_t count)
{
	timer_stop(feed->naming_deadline);
	feed->asking = feed->overdue = false;
	merge_close_batch(feed->options.merge, functions, count);
	ask_for_names(feed);
}

static void on_started(void *userdata)
{
	struct event_feed *feed = userdata;
	feed->status.started = true;
	report_change(feed);
}

static void on_progress(void *userdata, uint64_t time_ns, uint64_t n_lost)
{
	struct event_feed *feed = userdata;
	nettrace_writer_add_loss(stream_nettrace(feed->options.stream), n_lost);
	feed->status.settled_ns = time_ns;
	report_change(feed);
}

static const char *on_hold(void *userdata, uint64_t bytes)
{
	struct event_feed *feed = userdata;
	if (user_hold(feed->options.user, USAGE_READER_BYTES, &feed->reader_bytes, bytes))
		return NULL;
	feed->refusal = user_explain_quota(feed->options.user, USAGE_READER_BYTES);
	return feed->refusal.text;
}

static void on_ended(void *userdata, const char *problem)
{
	struct event_feed *feed = userdata;
	feed->forward = NULL;
	feed->status.ended = true;
	feed->status.settled_ns = UINT64_MAX;
	snprintf(feed->status.problem, sizeof(feed->status.problem), "%s", problem ?: "");
	report_change(feed);
}

static const struct forward_sink sink = { on_started, on_item, on_progress, on_hold, on_ended };

int event_feed_new(struct event_feed **out, struct ipc_collect *request,
		   const struct event_feed_options *options)
{
	_cleanup_(event_feed_freep) struct event_feed *feed = calloc(1, sizeof(*feed));
	if (!feed)
		return -ENOMEM;
	feed->options = *options;
	const struct forward_options forwarding = {
		.uid = options->user->uid,
		.runtime_major = target_status(options->endpoint->target)->runtime.major,
		.slow_start = options->heap_dump,
		.sink = &sink,
		.userdata = feed,
	};
	int r = forward_start(&feed->forward, options->endpoint->runtime, request, &forwarding);
	if (r < 0)
		return r;
	*out = TAKE_PTR(feed);
	return 0;
}

void event_feed_free(struct event_feed *feed)
{
	if (!feed)
		return;
	forward_abandon(feed->forward);
	on_hold(feed, 0);
	sd_event_source_disable_unref(feed->naming_deadline);
	map_deinit(&feed->kinds);
	free(feed);
}

void event_feed_pause(struct event_feed *feed, bool paused)
{
	if (feed->forward)
		forward_pause(feed->forward, paused);
}

void event_feed_stop(struct event_feed *feed)
{
	if (feed->forward)
		forward_stop(feed->forward);
}

const struct event_feed_status *event_feed_status(const struct event_feed *feed)
{
	return &feed->status;
}
