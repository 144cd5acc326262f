#include "daemon/server/session.h"

#include "base/log.h"
#include "daemon/eventpipe/runtime_call.h"
#include "daemon/export/history.h"
#include "daemon/export/history_notices.h"
#include "daemon/server/event_feed.h"
#include "proto/control.h"

#include <inttypes.h>

/* The merge may hold this much however small the client's buffer, as merging is not its fault. */
#define HOLD_RESERVED_BYTES (UINT64_C(4) << 20)
/* A heap dump holds about this much in the merge, and again in the queue. */
#define HEAP_DUMP_STEP_BYTES (UINT64_C(256) << 10)
#define SHUTDOWN_CAUSE "the daemon shut down"

struct session {
	struct server *server;
	struct connection *connection;
	uint64_t id, start_unix_ns;
	struct plan plan;
	uint64_t stop_ns; /* 0 until it is to stop */

	struct history_reader *history; /* until it has been replayed */
	struct subscription *subscription;
	uint64_t sampled_ns; /* no older sample will come; UINT64_MAX after the last */
	struct event_feed *feed;
	bool feed_end_handled;

	struct merge *merge;
	struct stream *stream;
	uint64_t charged_bytes, writer_bytes; /* of the merge and the stream, against the user */
	bool cut_short;
	uint64_t n_lost_reported;
	LIST_ENTRY(session) link;
};

static struct target *target_of(const struct session *session)
{
	return session->connection->endpoint->target;
}

static bool has_samples(const struct session *session)
{
	return session->plan.subscription.mode != MODE_NONE;
}

static void settle_accounts(struct session *session)
{
	uint64_t held = session->merge ? merge_held_bytes(session->merge) : 0;
	user_account(session->connection->user, USAGE_QUEUED_BYTES,
		     TAKE(session->charged_bytes, held), held);
	uint64_t n_lost = session->stream ? stream_n_dropped(session->stream) : 0;
	session->server->n_events_lost += n_lost - TAKE(session->n_lost_reported, n_lost);
}

static void session_free(struct session *session)
{
	LIST_REMOVE(session, link);
	event_feed_free(session->feed);
	merge_freep(&session->merge);
	session->merge = NULL;
	settle_accounts(session);
	user_hold(session->connection->user, USAGE_WRITER_BYTES, &session->writer_bytes, 0);
	stream_freep(&session->stream);
	history_reader_freep(&session->history);
	if (session->subscription)
		subscription_free(session->subscription);
	plan_deinit(&session->plan);
	free(session);
}

static void refuse(struct session *session, uint32_t hresult, const char *reason)
{
	connection_refuse(session->connection, hresult, "cannot start the session: %s", reason);
	session_free(session);
}

/* Both the trace and the log say what is missing. */
static void note(struct session *session, const char *what, const char *why)
{
	trace_writer_add_notice(stream_trace(session->stream), "%s: %s", what, why);
	log_warning("session %" PRIu64 " on pid %d: %s: %s", session->id,
		    endpoint_pid(session->connection->endpoint), what, why);
}

static bool user_is_over_quota(const struct session *session)
{
	return user_quota_state(session->connection->user, USAGE_QUEUED_BYTES) != QUOTA_OPEN;
}

static void check_congestion(struct session *session, uint64_t time_ns)
{
	uint64_t limit = session->plan.buffer_bytes;
	if (user_is_over_quota(session))
		limit = MIN(limit, USER_RESERVED_BYTES);
	/* Each change of state writes a sample for every thread, so changes must be rare. */
	if (stream_congested(session->stream))
		limit /= 2;
	stream_set_congested(session->stream, connection_backlog(session->connection) > limit,
			     time_ns);
}

static void write_sample(void *userdata, const struct sample *sample)
{
	struct session *session = userdata;
	check_congestion(session, sample->time_ns);
	stream_add_sample(session->stream, sample, NULL);
}

static void write_forwarded(void *userdata, const struct forwarded_event *event)
{
	struct session *session = userdata;
	check_congestion(session, event->event.time);
	stream_add_forwarded(session->stream, event);
}

static bool can_hold_more(void *userdata)
{
	struct session *session = userdata;
	uint64_t held = merge_held_bytes(session->merge);
	if (held < USER_RESERVED_BYTES)
		return true;
	enum quota_state state = user_quota_state(session->connection->user, USAGE_QUEUED_BYTES);
	if (state == QUOTA_MEMORY_FULL)
		return false;
	return held < HOLD_RESERVED_BYTES ||
	       (held < session->server->settings.max_buffer_bytes && state == QUOTA_OPEN);
}

static void release_all(struct session *session)
{
	merge_forgo_names(session->merge);
	merge_release(session->merge, UINT64_MAX);
}

/* One thread writes a heap dump, in order, so its events need not wait for stragglers. */
static bool make_room_for_heap_dump(void *userdata)
{
	struct session *session = userdata;
	if (merge_held_bytes(session->merge) > HEAP_DUMP_STEP_BYTES)
		release_all(session);
	return true;
}

static void pace_heap_dump(struct session *session)
{
	bool behind = connection_backlog(session->connection) > HEAP_DUMP_STEP_BYTES;
	event_feed_pause(session->feed, behind);
	if (behind)
		connection_want_more(session->connection);
}

static void end_history(struct session *session, const char *problem)
{
	const struct history_summary *summary = history_reader_summary(session->history);
	history_note_gaps(session->stream, summary);
	if (problem) {
		stream_end_threads(session->stream, 0, ACTIVITY_LOST);
		note(session, "the rest of the history is missing", problem);
	} else {
		bool cpu_only = session->plan.subscription.mode == MODE_CPU;
		stream_end_threads(session->stream, summary->end_ns,
				   cpu_only ? ACTIVITY_OFF_CPU : ACTIVITY_ENDED);
	}
	history_reader_free(TAKE_PTR(session->history));
}

static void replay_history(struct session *session)
{
	for (unsigned n = 0; n < HISTORY_SAMPLES_PER_TURN &&
			     connection_backlog(session->connection) < HISTORY_BYTES_PER_TURN;
	     n++) {
		struct sample sample;
		int r = history_reader_next(session->history, &sample);
		if (r == -EAGAIN)
			return;
		if (r <= 0)
			return end_history(session, r < 0 ? history_export_strerror(r) : NULL);
		stream_add_sample(session->stream, &sample, NULL);
	}
	connection_want_more(session->connection);
}

static void stop(struct session *session)
{
	if (session->stop_ns)
		return;
	session->stop_ns = clock_now();
	if (session->feed)
		event_feed_stop(session->feed);
	if (session->sampled_ns != UINT64_MAX)
		subscription_stop(session->subscription);
}

static void finish(struct session *session)
{
	stream_finish(session->stream);
	connection_finish(session->connection);
	log_info("session %" PRIu64 " ended", session->id);
	if (stream_n_dropped(session->stream) > 0)
		log_warning("session %" PRIu64 " lost %" PRIu64
			    " events: its client read too slowly",
			    session->id, stream_n_dropped(session->stream));
	session_free(session);
}

static void mark_cut_short(struct session *session, const char *cause)
{
	if (!TAKE(session->cut_short, true))
		trace_writer_mark_cut_short(stream_trace(session->stream), cause);
}

/* Ends the stream with what there is, and frees the session. */
static void cut(struct session *session, const char *cause)
{
	if (session->history)
		end_history(session, cause);
	release_all(session);
	note(session, "the end of the trace is missing", cause);
	mark_cut_short(session, cause);
	finish(session);
}

/* False if that was the end of the session. */
static bool handle_feed_end(struct session *session, const struct event_feed_status *feed)
{
	if (!feed->started && !has_samples(session)) {
		refuse(session, IPC_E_FAIL, feed->problem);
		return false;
	}
	if (*feed->problem)
		note(session,
		     feed->started ? "the runtime's last events and its rundown are missing"
				   : "the runtime's events are missing",
		     feed->problem);
	if (!has_samples(session))
		stop(session);
	return true;
}

/* Does whatever has become possible. It may free the session. */
static void advance(void *userdata)
{
	static const struct event_feed_status no_feed = { .ended = true, .settled_ns = UINT64_MAX };
	struct session *session = userdata;
	const struct event_feed_status *feed =
		session->feed ? event_feed_status(session->feed) : &no_feed;
	if (session->feed && feed->ended && !TAKE(session->feed_end_handled, true) &&
	    !handle_feed_end(session, feed))
		return;
	/* A client takes the answer to mean that its providers are on. */
	if (!feed->started && !feed->ended)
		return;

	if (session->history)
		replay_history(session);
	if (!session->history) {
		uint64_t sampled_ns = has_samples(session) ? session->sampled_ns : UINT64_MAX;
		merge_release(session->merge, MIN(sampled_ns, feed->settled_ns));
		check_congestion(session, 0);
		if (session->sampled_ns == UINT64_MAX && feed->ended &&
		    merge_held_bytes(session->merge) == 0)
			return finish(session);
	}
	struct user *user = session->connection->user;
	if (!user_hold(user, USAGE_WRITER_BYTES, &session->writer_bytes,
		       stream_held_bytes(session->stream)))
		return cut(session, user_explain_quota(user, USAGE_WRITER_BYTES).text);
	nettrace_writer_flush(stream_nettrace(session->stream));
	connection_flush(session->connection);
	settle_accounts(session);
	if (session->plan.heap_dump)
		pace_heap_dump(session);
}

static void on_sample(void *userdata, const struct sample *sample)
{
	struct session *session = userdata;
	if (!session->feed && !session->history && merge_held_bytes(session->merge) == 0)
		return write_sample(session, sample);
	if (can_hold_more(session) && merge_add_sample(session->merge, sample) == 0)
		return;
	/* Dropping this sample would stretch the one before it, so stop waiting for the rest. */
	if (session->history)
		end_history(session, "the client read it too slowly to keep the live samples too");
	merge_forgo_names(session->merge);
	merge_release(session->merge, sample->time_ns);
	write_sample(session, sample);
}

static void on_event(void *userdata, const struct event *event)
{
	struct session *session = userdata;
	stream_add_event(session->stream, event, 0, NULL);
}

static void on_progress(void *userdata, uint64_t time_ns, uint64_t n_lost)
{
	struct session *session = userdata;
	session->sampled_ns = MAX(session->sampled_ns, MIN(time_ns, UINT64_MAX - 1));
	nettrace_writer_add_loss(stream_nettrace(session->stream), n_lost);
	advance(session);
}

static void on_named(void *userdata, const struct function *const *functions, size_t count)
{
	struct session *session = userdata;
	event_feed_take_names(session->feed, functions, count);
	advance(session);
}

static void on_samples_end(void *userdata)
{
	struct session *session = userdata;
	if (has_samples(session) && session->sampled_ns < session->stop_ns)
		note(session, "the last samples are missing",
		     "the process could not be read in time; it hangs, or the machine is "
		     "overloaded");
	session->sampled_ns = UINT64_MAX;
	stop(session);
	advance(session);
}

static void on_closed(void *userdata)
{
	struct session *session = userdata;
	log_info("session %" PRIu64 " ended: its client has gone", session->id);
	session_free(session);
}

static const struct sample_sink sample_sink = { on_sample, on_progress, on_named, on_samples_end,
						on_event };
static const struct merge_sink merge_sink = { write_sample, write_forwarded };
static const struct connection_handler handler = { .more = advance, .closed = on_closed };

static int open_sources(struct session *session)
{
	const struct plan *plan = &session->plan;
	const struct history_reader_options options = {
		.mode = plan->subscription.mode,
		.payer = session->connection->user->memory.payer,
		.ready = advance,
		.userdata = session,
		.events = { plan->with_causes ? on_event : NULL, session },
	};
	uint64_t now = clock_now();
	int r = merge_new(&session->merge, &merge_sink, session);
	if (r >= 0 && plan->since_ns)
		r = history_reader_new_recent(&session->history, session->server->recorder,
					      target_of(session), now - MIN(now, plan->since_ns),
					      &options);
	if (r < 0)
		return r;
	return target_subscribe(target_of(session), &session->subscription, &plan->subscription,
				&sample_sink, session);
}

static int open_stream(struct session *session)
{
	const struct process_info *process = &target_status(target_of(session))->process;
	uint64_t start_ns = subscription_start(session->subscription);
	if (session->history && history_reader_summary(session->history)->interval_ns)
		start_ns = MIN(start_ns, history_reader_summary(session->history)->start_ns);
	/* The header has room for whole milliseconds only. */
	uint64_t start_unix_ns = clock_read(CLOCK_REALTIME) - clock_now() + start_ns;
	uint64_t excess_ns = MIN(start_unix_ns % NS_PER_MS, start_ns);
	const struct stream_options options = {
		.header = {
			.sync_unix_ns = start_unix_ns - excess_ns,
			.sync_ticks = start_ns - excess_ns,
			.pid = (uint32_t)process->inner_pid,
			.n_cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
			.sampling_rate_ns = (uint32_t)(session->plan.subscription.interval_ns
							       ?: session->server->settings.interval_ns),
		},
		.command_line = process->masked_command_line,
		.managed_only = session->plan.managed_only,
		.with_causes = session->plan.with_causes,
	};
	ipc_write_u64(&session->connection->output, IPC_OK, session->id);
	int r = stream_new(&session->stream, &session->connection->output, &options);
	if (r < 0)
		return r;
	stream_add_source(session->stream, process, &target_status(target_of(session))->runtime);
	stream_add_thread(session->stream, 0, (uint32_t)process->inner_pid, 0, process);
	return 0;
}

static int open_feed(struct session *session)
{
	const struct event_feed_options options = {
		.endpoint = session->connection->endpoint,
		.user = session->connection->user,
		.subscription = session->subscription,
		.merge = session->merge,
		.stream = session->stream,
		.has_samples = has_samples(session),
		.heap_dump = session->plan.heap_dump,
		.has_room = session->plan.heap_dump ? make_room_for_heap_dump : can_hold_more,
		.changed = advance,
		.userdata = session,
	};
	return event_feed_new(&session->feed, &session->plan.forwarded, &options);
}

static void announce(struct session *session)
{
	const struct plan *plan = &session->plan;
	const struct target_status *target = target_status(target_of(session));
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	plan_describe(plan, &text);
	log_info("session %" PRIu64 " on pid %d for uid %u: %s", session->id, target->process.pid,
		 session->connection->peer.uid, buffer_string(&text));
	if (plan->withheld)
		note(session, "the runtime's events are missing", plan->withheld);
	if (has_samples(session) && *target->runtime.reason)
		trace_writer_add_notice(stream_trace(session->stream), "%s",
					target->runtime.reason);
	if (session->history)
		history_note_reach(session->stream, history_reader_summary(session->history),
				   plan->since_ns);
}

static uint32_t make_plan(struct session *session, enum access access, struct buffer *problem)
{
	const struct message *request = &session->connection->request;
	const struct plan_context context = {
		.settings = &session->server->settings,
		.uid = session->connection->peer.uid,
		.access = access,
		.target_interval_ns = target_status(target_of(session))->runtime.interval_ns,
		.lacks_event_pipe = target_status(target_of(session))->runtime.lacks_event_pipe,
	};
	if (request->header.command != CONTROL_FOLLOW)
		return plan_collect(&session->plan, request->header.command,
				    message_payload(request), &context, problem);
	plan_follow(&session->plan, &context);
	return 0;
}

void session_serve(struct connection *connection, enum access access)
{
	struct session *session = calloc(1, sizeof(*session));
	if (!session)
		return connection_refuse(connection, IPC_E_FAIL, "out of memory");
	session->server = connection->server;
	session->connection = connection;
	session->id = ++session->server->last_session_id;
	session->start_unix_ns = clock_read(CLOCK_REALTIME);
	LIST_INSERT_HEAD(&session->server->sessions, session, link);
	connection_attach(connection, &handler, session);

	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	uint32_t hresult = make_plan(session, access, &problem);
	if (hresult)
		return refuse(session, hresult, buffer_string(&problem));
	int r = open_sources(session);
	if (r >= 0)
		r = open_stream(session);
	if (r == -EDQUOT)
		return refuse(session, IPC_E_QUOTA, history_export_strerror(r));
	if (r < 0)
		return refuse(session, IPC_E_FAIL,
			      r == -ESRCH ? "the process has gone" : strerror(-r));
	session->server->n_sessions_started++;
	announce(session);

	r = session->plan.forwarded.providers.count > 0 ? open_feed(session) : 0;
	if (r < 0 && !has_samples(session))
		return refuse(session, r == -EDQUOT ? IPC_E_QUOTA : IPC_E_FAIL,
			      runtime_call_failure(r));
	if (r < 0)
		note(session, "the runtime's events are missing", runtime_call_failure(r));
	advance(session);
}

int session_stop_for(const struct connection *caller, uint64_t id)
{
	struct session *session;
	LIST_FOREACH(session, &caller->server->sessions, link) {
		if (session->id != id)
			continue;
		if (caller->peer.uid != 0 && caller->peer.uid != session->connection->peer.uid)
			return -EACCES;
		stop(session);
	}
	return 0;
}

void session_stop_all(struct server *server)
{
	struct session *session;
	LIST_FOREACH(session, &server->sessions, link) {
		/* A session that was stopping already gets all that its client asked for. */
		if (!session->stop_ns)
			mark_cut_short(session, SHUTDOWN_CAUSE);
		stop(session);
	}
}

void session_cut_all(struct server *server)
{
	for (struct session *session; (session = LIST_FIRST(&server->sessions));)
		cut(session, SHUTDOWN_CAUSE);
}

struct session *session_next(const struct server *server, const struct session *previous)
{
	return previous ? LIST_NEXT(previous, link) : LIST_FIRST(&server->sessions);
}

void session_read_status(const struct session *session, struct session_status *status)
{
	*status = (struct session_status){
		.id = session->id,
		.uid = session->connection->peer.uid,
		.target = target_of(session),
		.start_unix_ns = session->start_unix_ns,
		.subscription = session->plan.subscription,
		.forwarding = session->feed && !event_feed_status(session->feed)->ended,
		.queued_bytes = connection_backlog(session->connection) + session->charged_bytes,
		.buffer_bytes = session->plan.buffer_bytes,
		.n_events_lost = stream_n_dropped(session->stream),
	};
}
