#include "daemon/eventpipe/runtime_call.h"

#include "base/timer.h"

#include <sys/socket.h>

struct runtime_call {
	struct eventpipe_client *client;
	runtime_call_done *done;
	void *userdata;
	struct buffer request; /* what is still to be sent */
	struct message reply;
	int fd;
	sd_event_source *io, *deadline;
	bool waiting; /* for a connection */
	TAILQ_ENTRY(runtime_call) link;
};

/* Finding the socket means reading the target's environment and walking its file system. */
struct connect_job {
	struct job job;
	struct eventpipe_client *client;
	const struct process *process;
	struct process_info info;
	int result;
};

DEFINE_CLEANUP(struct runtime_call *, runtime_call_cancel)

static void stop_waiting(struct runtime_call *call)
{
	if (TAKE(call->waiting, false))
		TAILQ_REMOVE(&call->client->waiting_calls, call, link);
}

void runtime_call_cancel(struct runtime_call *call)
{
	if (!call)
		return;
	stop_waiting(call);
	sd_event_source_disable_unref(call->io);
	sd_event_source_disable_unref(call->deadline);
	closep(&call->fd);
	buffer_deinit(&call->request);
	buffer_deinit(&call->reply.bytes);
	eventpipe_client_unref(call->client);
	free(call);
}

static void complete(struct runtime_call *call, int result)
{
	stop_waiting(call);
	call->io = sd_event_source_disable_unref(call->io);
	call->done(call->userdata, result < 0 ? result : TAKE_FD(call->fd), &call->reply);
	runtime_call_cancel(call);
}

static int send_request(struct runtime_call *call)
{
	ssize_t n = send(call->fd, call->request.bytes, call->request.size, MSG_NOSIGNAL);
	if (n < 0)
		return errno == EAGAIN ? 0 : -errno;
	buffer_drop_front(&call->request, (size_t)n);
	if (call->request.size == 0)
		sd_event_source_set_io_events(call->io, EPOLLIN);
	return 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct runtime_call *call = userdata;
	int r = call->request.size > 0 ? send_request(call) : message_receive(&call->reply, fd);
	if (r != 0)
		complete(call, r);
	return 0;
}

static int on_deadline(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct runtime_call *call = userdata;
	uint64_t silent_ns = clock_now() - call->client->busy_ns;
	if (silent_ns < RUNTIME_PATIENCE_NS)
		return timer_start(call->client->eventpipe->event, &call->deadline,
				   RUNTIME_PATIENCE_NS - silent_ns, on_deadline, call);
	complete(call, -ETIMEDOUT);
	return 0;
}

static void run_connect(struct job *job)
{
	struct connect_job *attempt = CONTAINER_OF(job, struct connect_job, job);
	attempt->result = process_connect_diagnostics(attempt->process, &attempt->info);
}

static void hand_over(struct runtime_call *call, int result)
{
	stop_waiting(call);
	if (result >= 0) {
		call->fd = result;
		result = sd_event_add_io(call->client->eventpipe->event, &call->io, call->fd,
					 EPOLLOUT, on_io, call);
	}
	if (result < 0)
		complete(call, result);
}

static void on_connected(struct job *job)
{
	struct connect_job *attempt = CONTAINER_OF(job, struct connect_job, job);
	struct eventpipe_client *client = attempt->client;
	if (!TAILQ_EMPTY(&client->waiting_calls))
		hand_over(TAILQ_FIRST(&client->waiting_calls), attempt->result);
	else
		closep(&attempt->result);
	if (!TAILQ_EMPTY(&client->waiting_calls))
		return workers_submit(client->eventpipe->workers, job);
	client->connecting = false;
	eventpipe_client_unref(client);
	free(attempt);
}

static int start_connecting(struct eventpipe_client *client)
{
	if (!client->eventpipe->workers)
		return -ESHUTDOWN;
	struct connect_job *attempt = malloc(sizeof(*attempt));
	if (!attempt)
		return -ENOMEM;
	*attempt = (struct connect_job){
		.job = { .run = run_connect,
			 .done = on_connected,
			 .uid = process_payer(client->process).uid },
		.client = eventpipe_client_ref(client),
		.process = client->process,
		.info = *client->info,
	};
	client->connecting = true;
	workers_submit(client->eventpipe->workers, &attempt->job);
	return 0;
}

int runtime_call_start(struct runtime_call **out, struct eventpipe_client *client,
		       struct buffer *request, uint64_t timeout_ns, runtime_call_done *done,
		       void *userdata)
{
	if (request->failed)
		return -EMSGSIZE;
	_cleanup_(runtime_call_cancelp) struct runtime_call *call = malloc(sizeof(*call));
	if (!call)
		return -ENOMEM;
	*call = (struct runtime_call){
		.client = eventpipe_client_ref(client),
		.done = done,
		.userdata = userdata,
		.request = TAKE(*request, (struct buffer){ 0 }),
		.fd = -1,
		.waiting = true,
	};
	TAILQ_INSERT_TAIL(&client->waiting_calls, call, link);
	int r = timer_start(client->eventpipe->event, &call->deadline, timeout_ns, on_deadline,
			    call);
	if (r >= 0 && !client->connecting)
		r = start_connecting(client);
	if (r < 0)
		return r;
	*out = TAKE_PTR(call);
	return 0;
}

const char *runtime_call_failure(int error)
{
	switch (-error) {
	case ENOENT:
	case ECONNREFUSED:
		return "the runtime has no diagnostics socket; it was started with "
		       "DOTNET_EnableDiagnostics=0, or the socket was deleted from its TMPDIR";
	case ETIMEDOUT:
	case EAGAIN:
		return "the runtime does not answer; it is stopped, or busy with another command";
	case EPERM:
		return "the socket under the runtime's name belongs to another process";
	case EACCES:
		return "the process's own user may not reach the socket in its TMPDIR; check the "
		       "permissions";
	case ENOSYS:
		return "the daemon may not call openat2; allow that call, and take "
		       "RestrictSUIDSGID= out of its unit";
	case EPIPE:
	case ECONNRESET:
	case ESRCH:
		return "the runtime hung up without an answer";
	case EPROTO:
	case EBADMSG:
		return "the runtime's answer is malformed";
	case EBUSY:
		return "the runtime has as many sessions as it can take; end one";
	case EDQUOT:
		return "this user already has half of the sessions that the runtime can take; end "
		       "one";
	default:
		return strerror(-error);
	}
}
