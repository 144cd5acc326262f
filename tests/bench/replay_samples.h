/* Takes samples of a process with perf alone, which its owner may do without privileges. */
#pragma once

#include "base/buffer.h"
#include "daemon/unwind/unwinder.h"

struct raw_sample {
	uint64_t size; /* with the stack bytes that follow */
	uint32_t tid;
	struct registers registers;
};

/* Appends `count` raw samples. Logs a failure. */
int take_samples(pid_t pid, size_t count, struct buffer *samples);
