/*
 * How to find a thread's runtime object through TLS and read its mode. The same code runs in BPF
 * for the current thread and in the daemon for a parked one; the includer first defines
 *
 *     static int probe_read(const void *source, __u64 address, void *out, __u32 size);
 *
 * to get thread_probe_read(), and PROBE_READER to say so.
 */
#pragma once

#include <linux/types.h>

/* The values are those of the ThreadSample event. */
enum thread_mode {
	THREAD_MODE_ERROR = 0,
	THREAD_MODE_EXTERNAL = 1,
	THREAD_MODE_MANAGED = 2,
};

struct thread_probe {
	__u32 tls_module;   /* index in the dynamic thread vector */
	__u32 dtv_stride;   /* bytes per entry: 16 in glibc, 8 in musl */
	__u32 tls_offset;   /* of the Thread pointer in the module's block */
	__u32 state_offset; /* these four are within the Thread */
	__u32 mode_offset;
	__u32 frame_offset;
	__u32 os_id_offset;
	__u32 trapped_mask; /* state bits that mean "parked for a suspension", or 0 */
};

struct thread_reading {
	__u64 frame; /* the head of the runtime's chain of transition frames, or 0 */
	__u32 mode;  /* enum thread_mode */
	__u32 state; /* the runtime's own state bits */
};

#ifdef PROBE_READER
/* `tid` is as the target sees it. A thread that the runtime does not know is External. */
static inline __attribute__((always_inline)) void
thread_probe_read(const struct thread_probe *probe, const void *source, __u64 thread_pointer,
		  __u32 tid, struct thread_reading *reading)
{
	__u64 dtv, block, thread = 0;
	__u32 cooperative, os_id;

	*reading = (struct thread_reading){ .mode = THREAD_MODE_ERROR };
	if (probe_read(source, thread_pointer + 8, &dtv, 8) ||
	    probe_read(source, dtv + (__u64)probe->dtv_stride * probe->tls_module, &block, 8))
		return;
	if (block && block != (__u64)-1 &&
	    probe_read(source, block + probe->tls_offset, &thread, 8))
		return;
	if (!thread) {
		reading->mode = THREAD_MODE_EXTERNAL;
		return;
	}
	if (probe_read(source, thread + probe->os_id_offset, &os_id, 4) || os_id != tid ||
	    probe_read(source, thread + probe->state_offset, &reading->state, 4) ||
	    probe_read(source, thread + probe->mode_offset, &cooperative, 4) ||
	    probe_read(source, thread + probe->frame_offset, &reading->frame, 8))
		return;
	reading->mode = cooperative || (reading->state & probe->trapped_mask)
				? THREAD_MODE_MANAGED
				: THREAD_MODE_EXTERNAL;
}
#endif
