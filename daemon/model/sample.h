/*
 * One thread's state at an instant, as sessions and the recorder receive it. The state holds until
 * that thread's next sample.
 */
#pragma once

#include "daemon/model/stack.h"
#include "proto/sample.h"

struct sample {
	uint64_t time_ns;
	uint32_t tid; /* as the target sees it */
	enum sample_type type;
	enum activity activity;
	struct stack *stack;	 /* without the activity's leaf; NULL where the activity has none */
	const char *thread_name; /* lives as long as the frames; NULL: as before, or none */
};
