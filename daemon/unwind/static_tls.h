/*
 * A thread's stack is copied up to its thread pointer, but the last few KB of that are static TLS.
 * A stack that was unwound to its root shows how large that part is, and later copies leave it out.
 */
#pragma once

#include "daemon/unwind/input.h"

#include <sys/param.h>

#define STATIC_TLS_UNKNOWN UINT64_MAX

/* Returns the new size. `root_sp` is 0 unless the walk reached a thread's first frame. */
static inline uint64_t static_tls_measure(uint64_t size, const struct unwind_input *input,
					  uint64_t root_sp, enum unwind_stop stop)
{
	uint64_t thread_pointer = input->registers->thread_pointer;
	uint64_t left_out = thread_pointer - input->windows[0].address - input->windows[0].size;
	if (left_out == 0 && root_sp && root_sp <= thread_pointer)
		return MIN(size, thread_pointer - root_sp);
	/* If a walk ever needs bytes that were left out, nothing is left out again. */
	return left_out == size && stop == UNWIND_BEYOND_COPY ? 0 : size;
}
