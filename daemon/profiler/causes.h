/*
 * The event loop's part in recording a target's causes. It says what each batch is to read, gives
 * out the events that the inspector found, and claims breakpoints at the rates that it has seen.
 */
#pragma once

#include "daemon/profiler/batch.h"
#include "daemon/profiler/meter.h"
#include "daemon/profiler/publisher.h"

/* Set `status`, and zero the rest. */
struct causes {
	struct cause_status *status;
	struct meter meter;
	bool has_exited; /* and no batch has reported that yet */
	bool is_span_forced;
	uint64_t cycle_ns; /* when the last cycle came by; 0 before the first */
	bool wants_looks;  /* it has requests */
	bool is_resting;   /* these three are as in struct requests */
	uint64_t looked_ns, next_look_ns;
};

/* Forgets the readings and the claims, as nobody samples the target any more. */
void causes_stop(struct causes *causes, struct capture *capture, struct captured_target *captured);
/* These two come before and after a worker runs the batch. `captured` is NULL once it has gone. */
void causes_prepare(struct causes *causes, struct batch *batch, struct publisher *publisher,
		    struct captured_target *captured, bool is_for_cycle);
void causes_publish(struct causes *causes, struct batch *batch, struct publisher *publisher,
		    struct captured_target *captured);
