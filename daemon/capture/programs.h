/* Loads the BPF programs, sized for this machine, and explains a kernel's refusal. */
#pragma once

#include <stddef.h>

/* The ring wakes the daemon when it holds this much at the latest. */
#define RING_WAKEUP_BYTES_MAX (2 << 20)

enum wait_capture {
	WAIT_CAPTURE_AUTO,
	WAIT_CAPTURE_RESUME,	 /* needs the sched_exit_tp tracepoint */
	WAIT_CAPTURE_SWITCH_OUT, /* for older kernels */
};

struct nettraced_bpf;

struct map_sizes {
	size_t ring_bytes, ring_wakeup_bytes;
	unsigned n_scratch_cpus, n_wait_buffers;
};

struct map_sizes programs_size_maps(unsigned n_online_cpus, unsigned n_possible_cpus);

/*
 * Attaches the programs that watch for new processes; the others are attached when they are needed.
 * Replaces WAIT_CAPTURE_AUTO by what the kernel can do. Logs the cause and the cure of a failure.
 */
int programs_load(struct nettraced_bpf **out, const struct map_sizes *sizes,
		  enum wait_capture *wait_capture);
