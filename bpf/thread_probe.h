/*
 * How to find a thread's runtime object through TLS and read its mode. The same code runs in BPF
 * for the current thread and in the daemon for a parked one; the includer first defines
 *
 *     static int probe_read(const void *source, __u64 address, void *out, __u32 size);
 *
 * to get thread_probe_read(), and PROBE_READER to say so.
 */
#pragma once

#include "bpf/arch/arch.h"
#include "proto/sample.h"

enum thread_layout {
	THREAD_LAYOUT_CORECLR,	  /* TLS points at the Thread, which has a mode word */
	THREAD_LAYOUT_NATIVE_AOT, /* TLS holds the Thread; it is cooperative without a frame */
};

#define GLIBC_DTV_STRIDE 16
#define MUSL_DTV_STRIDE 8
#define DTV_UNALLOCATED ((__u64)-1)
#define CORECLR_STATE_HIJACKED 0x80
#define CORECLR_DETACHED_OS_ID 0xbaadf00d
#define THREAD_REREAD_BYTES 512
#define NATIVE_AOT_STATE_ATTACHED 1
#define NATIVE_AOT_STATE_DETACHED 2

struct thread_probe {
	__u32 layout;		 /* enum thread_layout */
	__u32 tls_module;	 /* index in the dynamic thread vector */
	__u32 dtv_stride;	 /* bytes per entry */
	__s32 dtv_length_offset; /* where the vector's highest index is */
	__u32 tls_offset;	 /* in the module's block */
	__u32 trapped_mask;	 /* state bits that mean "parked for a suspension", or 0 */
	__u32 state_offset;	 /* the rest are within the Thread */
	__u32 gc_mode_offset;
	__u32 frame_offset;
	__u32 os_id_offset;
	__u32 hijacked_place_offset; /* 0 if it is not known */
	__u32 hijacked_return_offset;
};

struct thread_reading {
	__u64 frame; /* the head of the runtime's chain of transition frames, or 0 */
	/* To stop a thread, the runtime swaps one of its return addresses: where, and which. */
	__u64 hijacked_location;
	__u64 hijacked_return;
	__u32 mode;  /* enum sample_type */
	__u32 state; /* the runtime's own state bits */
};

/* What an earlier reading of the thread found, or zeros. In BPF a read costs about 100 ns. */
struct thread_memo {
	__u64 block;  /* once it has led to the right Thread, it stays for the thread's life */
	__u64 thread; /* the Thread that was seen to have this thread's id */
};

#ifdef PROBE_READER
#define PROBE_FUNCTION static inline __attribute__((always_inline))

/* `*block` is 0 for a thread that has never used the module's TLS. */
PROBE_FUNCTION int thread_probe_find_block(const struct thread_probe *probe, const void *source,
					   __u64 thread_pointer, __u64 *block)
{
	__u64 dtv = 0, length = 0;

	*block = 0;
	if (!thread_pointer)
		return 0;
	if (probe_read(source, thread_pointer + DTV_POINTER_OFFSET, &dtv, 8) ||
	    probe_read(source, dtv + (__s64)probe->dtv_length_offset, &length, 8))
		return -1;
	if (probe->tls_module > length)
		return 0;
	if (probe_read(source, dtv + (__u64)probe->dtv_stride * probe->tls_module, block, 8))
		return -1;
	if (*block == DTV_UNALLOCATED)
		*block = 0;
	return 0;
}

PROBE_FUNCTION void thread_probe_read_hijack(const struct thread_probe *probe, const void *source,
					     __u64 thread, struct thread_reading *reading)
{
	if (!probe->hijacked_place_offset ||
	    probe_read(source, thread + probe->hijacked_place_offset, &reading->hijacked_location,
		       8) ||
	    !reading->hijacked_location ||
	    probe_read(source, thread + probe->hijacked_return_offset, &reading->hijacked_return,
		       8))
		reading->hijacked_location = 0;
}

struct coreclr_thread_head {
	__u32 state;
	__u32 cooperative;
	__u64 frame;
};

/* As on every runtime so far. */
PROBE_FUNCTION int thread_probe_head_is_whole(const struct thread_probe *probe)
{
	return probe->gc_mode_offset == probe->state_offset + 4 &&
	       probe->frame_offset == probe->state_offset + 8;
}

PROBE_FUNCTION int thread_probe_read_head(const struct thread_probe *probe, const void *source,
					  __u64 thread, struct coreclr_thread_head *head)
{
	if (thread_probe_head_is_whole(probe))
		return probe_read(source, thread + probe->state_offset, head, sizeof(*head));
	return probe_read(source, thread + probe->state_offset, &head->state, 4) ||
	       probe_read(source, thread + probe->gc_mode_offset, &head->cooperative, 4) ||
	       probe_read(source, thread + probe->frame_offset, &head->frame, 8);
}

PROBE_FUNCTION __u32 thread_probe_take_head(const struct thread_probe *probe, const void *source,
					    __u64 thread, const struct coreclr_thread_head *head,
					    struct thread_reading *reading)
{
	reading->state = head->state;
	reading->frame = head->frame;
	if (reading->state & CORECLR_STATE_HIJACKED)
		thread_probe_read_hijack(probe, source, thread, reading);
	return head->cooperative || (reading->state & probe->trapped_mask) ? SAMPLE_TYPE_MANAGED
									   : SAMPLE_TYPE_EXTERNAL;
}

PROBE_FUNCTION __u32 thread_probe_read_coreclr(const struct thread_probe *probe, const void *source,
					       __u64 block, __u32 tid, struct thread_memo *memo,
					       struct thread_reading *reading)
{
	struct coreclr_thread_head head = { 0 };
	__u64 thread = 0;
	__u32 os_id = 0;

	if (probe_read(source, block + probe->tls_offset, &thread, 8))
		return SAMPLE_TYPE_ERROR;
	if (!thread)
		return SAMPLE_TYPE_EXTERNAL;
	if (probe_read(source, thread + probe->os_id_offset, &os_id, 4))
		return SAMPLE_TYPE_ERROR;
	if (os_id == 0 || os_id == CORECLR_DETACHED_OS_ID) /* it is starting or ending */
		return SAMPLE_TYPE_EXTERNAL;
	if (os_id != tid || thread_probe_read_head(probe, source, thread, &head))
		return SAMPLE_TYPE_ERROR;
	*memo = (struct thread_memo){ block, thread };
	return thread_probe_take_head(probe, source, thread, &head, reading);
}

PROBE_FUNCTION __u32 thread_probe_read_native_aot(const struct thread_probe *probe,
						  const void *source, __u64 thread,
						  struct thread_reading *reading)
{
	if (probe_read(source, thread + probe->state_offset, &reading->state, 4))
		return SAMPLE_TYPE_ERROR;
	if ((reading->state & (NATIVE_AOT_STATE_ATTACHED | NATIVE_AOT_STATE_DETACHED)) !=
	    NATIVE_AOT_STATE_ATTACHED)
		return SAMPLE_TYPE_EXTERNAL;
	if (probe_read(source, thread + probe->frame_offset, &reading->frame, 8))
		return SAMPLE_TYPE_ERROR;
	thread_probe_read_hijack(probe, source, thread, reading);
	return reading->frame ? SAMPLE_TYPE_EXTERNAL : SAMPLE_TYPE_MANAGED;
}

/* `tid` is as the target sees it. A thread that the runtime does not know is External. */
PROBE_FUNCTION void thread_probe_read(const struct thread_probe *probe, const void *source,
				      __u64 thread_pointer, __u32 tid, struct thread_memo *memo,
				      struct thread_reading *reading)
{
	__u64 block = memo->block;

	*reading = (struct thread_reading){ .mode = SAMPLE_TYPE_ERROR };
	if (!block && thread_probe_find_block(probe, source, thread_pointer, &block))
		return;
	if (!block)
		reading->mode = SAMPLE_TYPE_EXTERNAL;
	else if (probe->layout == THREAD_LAYOUT_NATIVE_AOT)
		reading->mode = thread_probe_read_native_aot(probe, source,
							     block + probe->tls_offset, reading);
	else
		reading->mode = thread_probe_read_coreclr(probe, source, block, tid, memo, reading);
}

/*
 * The same in one read, for as long as the remembered Thread bears this thread's id. Returns 0 if
 * it does not. `room` is for THREAD_REREAD_BYTES, which is too much for a BPF stack.
 */
PROBE_FUNCTION int thread_probe_reread(const struct thread_probe *probe, const void *source,
				       __u32 tid, const struct thread_memo *memo, __u8 *room,
				       struct thread_reading *reading)
{
	const struct coreclr_thread_head *head = (const void *)room;
	__u64 id_at = (__u64)probe->os_id_offset - probe->state_offset;

	if (!memo->thread || !thread_probe_head_is_whole(probe))
		return 0;
	/*
	 * A compiler may fold two comparisons into one on a copy of the value, and the BPF verifier
	 * then knows no bounds for the original. A mask on a value that the compiler cannot see
	 * through bounds the very register that is used.
	 */
	if (id_at < sizeof(*head) || id_at >= THREAD_REREAD_BYTES || id_at % sizeof(tid))
		return 0;
	asm volatile("" : "+r"(id_at));
	id_at &= THREAD_REREAD_BYTES - sizeof(tid);
	asm volatile("" : "+r"(id_at));
	if (probe_read(source, memo->thread + probe->state_offset, room, id_at + sizeof(tid)) ||
	    *(const __u32 *)(room + id_at) != tid || head->cooperative > 1)
		return 0;
	*reading = (struct thread_reading){ 0 };
	reading->mode = thread_probe_take_head(probe, source, memo->thread, head, reading);
	return 1;
}
#endif
