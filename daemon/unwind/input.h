/* What a stack walk starts from, and the ways in which it can end. */
#pragma once

#include "bpf/request_probe.h"
#include "bpf/thread_probe.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes of a thread's stack at the moment of the sample. Pages that were absent read as zero. */
struct stack_window {
	uint64_t address;
	size_t size;
	const uint8_t *bytes;
};

struct unwind_input {
	uint64_t time_ns;
	uint32_t tid;	  /* 0 if the stack has just been copied from a waiting thread */
	const char *comm; /* the kernel's name for the thread, in COMM_BYTES */
	bool is_running;  /* it is no wait; if so, `comm` must be set */
	const struct registers *registers;
	struct thread_reading reading;
	struct thread_clues clues;
	const struct request_clues *request; /* or NULL */
	/* From just under the stack pointer; a stack too large for that also has its far end. */
	struct stack_window windows[2];
	const uint64_t *kernel_frames; /* leaf first */
	size_t n_kernel_frames;
	/* The following samples, if they are at hand: to be prefetched meanwhile. */
	const uint8_t *next_bytes;
	size_t next_size;
};

enum unwind_stop {
	UNWIND_COMPLETE,
	UNWIND_TOO_DEEP,     /* over STACK_MAX_FRAMES */
	UNWIND_BEYOND_COPY,  /* it needed stack bytes that were not captured */
	UNWIND_UNKNOWN_CODE, /* an address in no known code */
	UNWIND_NO_RULE,	     /* known code without usable unwind data */
	UNWIND_BAD_FRAME,    /* a step led nowhere, or not up the stack */
	N_UNWIND_STOPS,
};
