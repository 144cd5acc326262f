/* What sessions and the recorder consume. A sample holds until its thread's next sample. */
#pragma once

#include "bpf/thread_probe.h"
#include "daemon/model/stack.h"

/* What the scheduler was doing with the thread. Writers show it as the stack's leaf frame. */
enum activity {
	ACTIVITY_RUNNING,
	ACTIVITY_BLOCKED,
	ACTIVITY_RUNNABLE,
	ACTIVITY_OFF_CPU, /* not running, and no more is known: no stack */
	ACTIVITY_LOST,	  /* its samples overflowed a buffer: no stack */
	ACTIVITY_ENDED,	  /* the thread or the trace ends: no stack, and no weight */
};

struct sample {
	uint64_t time_ns;
	uint32_t tid; /* as the target sees it */
	enum thread_mode mode;
	enum activity activity;
	struct stack *stack; /* without the activity's leaf; NULL where the activity has none */
};
