/* What a CollectTracing request comes to, given the settings and who asks. */
#pragma once

#include "daemon/profiler/subscription.h"
#include "daemon/server/access.h"
#include "proto/ipc.h"

struct plan {
	struct subscription_options subscription;
	bool managed_only;
	bool with_causes;
	uint64_t since_ns;
	uint64_t buffer_bytes;
	struct ipc_collect forwarded; /* no providers: nothing is forwarded */
	/*
	 * The runtime writes its whole heap in one burst, which is useless if any of it is lost.
	 * Such a stream is read at the client's pace, and waits in the runtime's own buffer.
	 */
	bool heap_dump;

	uint64_t clamped_interval_ns, clamped_buffer_bytes; /* what was asked for, or 0 */
	const char *withheld; /* why providers were left out, or NULL */
};

struct plan_context {
	const struct server_settings *settings;
	uid_t uid;
	enum access access;
	uint64_t target_interval_ns; /* from its environment, or 0 */
	bool lacks_event_pipe;
};

void plan_deinit(struct plan *plan);
/* Returns 0, or the HRESULT of a refusal with its reason appended to `problem`. */
uint32_t plan_collect(struct plan *plan, uint16_t command, struct cursor payload,
		      const struct plan_context *context, struct buffer *problem);
void plan_follow(struct plan *plan, const struct plan_context *context);
/* Appends one line for the log, which names what was clamped. */
void plan_describe(const struct plan *plan, struct buffer *out);
