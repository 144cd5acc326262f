/* One request to a target's own diagnostics socket, and the message that answers it. */
#pragma once

#include "base/clock.h"
#include "daemon/eventpipe/client.h"
#include "daemon/eventpipe/message.h"

/* A runtime that says nothing for this long is taken to be stopped. */
#define RUNTIME_PATIENCE_NS (3 * NS_PER_SECOND)

struct runtime_call;

/*
 * Called from the event loop, never from runtime_call_start(). The call is freed afterwards. `fd`
 * is a negative errno, or the connection, on which more may follow the reply; the callee closes it.
 */
typedef void runtime_call_done(void *userdata, int fd, const struct message *reply);

/* Takes the request's bytes. */
int runtime_call_start(struct runtime_call **out, struct eventpipe_client *client,
		       struct buffer *request, uint64_t timeout_ns, runtime_call_done *done,
		       void *userdata);
/* Accepts NULL. */
void runtime_call_cancel(struct runtime_call *call);
/* The cause and the cure of a failed call. */
const char *runtime_call_failure(int error);
