/* One request to a target's own diagnostics socket, and the message that answers it. */
#pragma once

#include "daemon/server/endpoint.h"
#include "daemon/server/message.h"

/* A runtime that says nothing for this long is taken to be stopped. */
#define RUNTIME_PATIENCE_NS (3 * NS_PER_SECOND)

struct runtime_call;

/*
 * Never from within a call; the call is freed when it returns. `fd` is the connection, on which
 * more may follow the reply, and is the callee's to close; or a negative errno.
 */
typedef void runtime_call_done(void *userdata, int fd, const struct message *reply);

/* Takes the request's bytes. */
int runtime_call_start(struct runtime_call **out, struct endpoint *endpoint, struct buffer *request,
		       uint64_t timeout_ns, runtime_call_done *done, void *userdata);
/* Accepts NULL. */
void runtime_call_cancel(struct runtime_call *call);
/* The cause and the cure of a failed call. */
const char *runtime_call_failure(int error);
