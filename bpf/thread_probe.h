/*
 * How to find a thread's runtime objects through TLS and tell its sample type. A process can hold
 * several runtimes, and a thread is Managed while it runs the managed code of any one of them.
 *
 * The same code runs in BPF for the current thread and in the daemon for a parked one. To get
 * thread_probe_read(), the includer first defines PROBE_READER and
 *
 *     static int probe_read(const void *source, __u64 address, void *out, __u32 size);
 *
 * Invariants:
 * - A probe only grows: the part that describes a runtime never changes once it is counted.
 * - Every index and size that depends on the probe goes through PROBE_MASK().
 */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/clue_probe.h"
#include "bpf/mask.h"
#include "proto/sample.h"

enum thread_layout {
	/* TLS points at the thread's object, in which a word says whether it runs managed code. */
	THREAD_LAYOUT_MODE_WORD,
	/* TLS holds the object itself. The thread runs managed code while it has no frame. */
	THREAD_LAYOUT_TRANSITION_FRAME,
	/* TLS points at a managed object, and that at a record with one of a few states. */
	THREAD_LAYOUT_STATE_MACHINE,
};

#define PROBE_MAX_RUNTIMES 8 /* a power of two */
#define GLIBC_DTV_STRIDE 16
#define MUSL_DTV_STRIDE 8
#define DTV_UNALLOCATED ((__u64)-1)
#define THREAD_REREAD_BYTES 512 /* a power of two */

/* For THREAD_LAYOUT_MODE_WORD. */
#define THREAD_STATE_HIJACKED 0x80
#define THREAD_DETACHED_OS_ID 0xbaadf00d
/* For THREAD_LAYOUT_TRANSITION_FRAME. */
#define THREAD_STATE_ATTACHED 1
#define THREAD_STATE_DETACHED 2
/* For THREAD_LAYOUT_STATE_MACHINE. The rest of the word counts suspensions. */
#define THREAD_STATE_NUMBER 0x7f

struct runtime_probe {
	__u32 layout;		  /* enum thread_layout */
	__u32 tls_module;	  /* index in the dynamic thread vector */
	__u32 dtv_stride;	  /* bytes per entry */
	__s32 dtv_length_offset;  /* where the vector's highest index is */
	__s32 dtv_pointer_offset; /* from the thread pointer */
	__u32 static_offset;	  /* of the block from the thread pointer; 0 if the vector has it */
	__u32 tls_offset;	  /* in the module's block */
	__u32 trapped_mask;	  /* state bits that mean "parked for a suspension", or 0 */
	__u32 state_offset;	  /* this and the rest are within the thread's object */
	__u32 gc_mode_offset;
	__u32 frame_offset;
	__u32 os_id_offset;
	__u32 hijacked_place_offset; /* 0 if it is not known */
	__u32 hijacked_return_offset;
	/* With these two, the offsets of the state and the id are within the record. */
	__u32 record_offset;
	__u16 managed_states, external_states; /* a bit for each state; any other is an Error */
};

struct thread_probe {
	struct runtime_probe runtimes[PROBE_MAX_RUNTIMES];
	struct clue_probe clues; /* of the first runtime */
	__u64 n_runtimes;
};

struct thread_reading {
	__u64 frame; /* the head of the runtime's chain of transition frames, or 0 */
	/* To stop a thread, the runtime swaps one of its return addresses: where, and which. */
	__u64 hijacked_location;
	__u64 hijacked_return;
	__u32 type; /* enum sample_type */
	__u32 padding;
};

/* What an earlier reading of the thread found, or zeros. In BPF a read costs about 100 ns. */
struct thread_memo {
	__u64 block;  /* the first runtime's TLS block, which stays for the thread's life */
	__u64 thread; /* the object in that runtime that was seen to have this thread's id */
};

#ifndef __bpf__
/* Copies a probe to where BPF may be reading an earlier state of it. */
static inline void thread_probe_publish(struct thread_probe *shared,
					const struct thread_probe *probe)
{
	shared->clues = probe->clues;
	for (__u64 i = shared->n_runtimes; i < probe->n_runtimes; i++)
		shared->runtimes[i] = probe->runtimes[i];
	__atomic_store_n(&shared->n_runtimes, probe->n_runtimes, __ATOMIC_RELEASE);
}
#endif

#ifdef PROBE_READER
#define PROBE_FUNCTION static inline __attribute__((always_inline))

/* `*block` is 0 for a thread that has never used the module's TLS. */
PROBE_FUNCTION int runtime_probe_find_block(const struct runtime_probe *probe, const void *source,
					    __u64 thread_pointer, __u64 *block)
{
	__u64 dtv = 0, length = 0;

	*block = 0;
	if (!thread_pointer)
		return 0;
	if (probe->static_offset) {
		*block = thread_pointer + probe->static_offset;
		return 0;
	}
	if (probe_read(source, thread_pointer + (__s64)probe->dtv_pointer_offset, &dtv, 8) ||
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

/* A reading has room for one hijack, and keeps the first that it finds. */
PROBE_FUNCTION void runtime_probe_read_hijack(const struct runtime_probe *probe, const void *source,
					      __u64 thread, struct thread_reading *reading)
{
	if (!probe->hijacked_place_offset || reading->hijacked_location)
		return;
	if (probe_read(source, thread + probe->hijacked_place_offset, &reading->hijacked_location,
		       8) ||
	    !reading->hijacked_location ||
	    probe_read(source, thread + probe->hijacked_return_offset, &reading->hijacked_return,
		       8))
		reading->hijacked_location = 0;
}

/* The fields that every sample needs. They are neighbours in every known version. */
struct thread_head {
	__u32 state;
	__u32 cooperative;
	__u64 frame;
};

PROBE_FUNCTION int runtime_probe_head_is_contiguous(const struct runtime_probe *probe)
{
	return probe->gc_mode_offset == probe->state_offset + 4 &&
	       probe->frame_offset == probe->state_offset + 8;
}

PROBE_FUNCTION int runtime_probe_read_head(const struct runtime_probe *probe, const void *source,
					   __u64 thread, struct thread_head *head)
{
	if (runtime_probe_head_is_contiguous(probe))
		return probe_read(source, thread + probe->state_offset, head, sizeof(*head));
	return probe_read(source, thread + probe->state_offset, &head->state, 4) ||
	       probe_read(source, thread + probe->gc_mode_offset, &head->cooperative, 4) ||
	       probe_read(source, thread + probe->frame_offset, &head->frame, 8);
}

PROBE_FUNCTION __u32 runtime_probe_interpret_head(const struct runtime_probe *probe,
						  const void *source, __u64 thread,
						  const struct thread_head *head,
						  struct thread_reading *reading)
{
	reading->frame = head->frame;
	if (head->state & THREAD_STATE_HIJACKED)
		runtime_probe_read_hijack(probe, source, thread, reading);
	return head->cooperative || (head->state & probe->trapped_mask) ? SAMPLE_TYPE_MANAGED
									: SAMPLE_TYPE_EXTERNAL;
}

PROBE_FUNCTION __u32 runtime_probe_read_mode_word(const struct runtime_probe *probe,
						  const void *source, __u64 block, __u32 tid,
						  struct thread_memo *memo,
						  struct thread_reading *reading)
{
	struct thread_head head = { 0 };
	__u64 thread = 0;
	__u32 os_id = 0;

	if (probe_read(source, block + probe->tls_offset, &thread, 8))
		return SAMPLE_TYPE_ERROR;
	if (!thread)
		return SAMPLE_TYPE_EXTERNAL;
	if (probe_read(source, thread + probe->os_id_offset, &os_id, 4))
		return SAMPLE_TYPE_ERROR;
	if (os_id == 0 || os_id == THREAD_DETACHED_OS_ID) /* The thread is starting or ending. */
		return SAMPLE_TYPE_EXTERNAL;
	if (os_id != tid || runtime_probe_read_head(probe, source, thread, &head))
		return SAMPLE_TYPE_ERROR;
	if (memo)
		*memo = (struct thread_memo){ block, thread };
	return runtime_probe_interpret_head(probe, source, thread, &head, reading);
}

PROBE_FUNCTION __u32 runtime_probe_read_transition_frame(const struct runtime_probe *probe,
							 const void *source, __u64 thread,
							 struct thread_reading *reading)
{
	__u64 frame = 0;
	__u32 state = 0;

	if (probe_read(source, thread + probe->state_offset, &state, 4))
		return SAMPLE_TYPE_ERROR;
	if ((state & (THREAD_STATE_ATTACHED | THREAD_STATE_DETACHED)) != THREAD_STATE_ATTACHED)
		return SAMPLE_TYPE_EXTERNAL;
	if (probe_read(source, thread + probe->frame_offset, &frame, 8))
		return SAMPLE_TYPE_ERROR;
	runtime_probe_read_hijack(probe, source, thread, reading);
	return frame ? SAMPLE_TYPE_EXTERNAL : SAMPLE_TYPE_MANAGED;
}

/* The record's id is a pthread_t, which on the CPUs that Mono is read on is the thread pointer. */
PROBE_FUNCTION __u32 runtime_probe_read_state_machine(const struct runtime_probe *probe,
						      const void *source, __u64 block,
						      __u64 thread_pointer)
{
	__u64 word = 0, id = 0;
	__u32 state = 0;

	if (probe_read(source, block + probe->tls_offset, &word, 8) ||
	    (word && probe_read(source, word + probe->record_offset, &word, 8)))
		return SAMPLE_TYPE_ERROR;
	if (!word)
		return SAMPLE_TYPE_EXTERNAL;
	if (probe_read(source, word + probe->os_id_offset, &id, 8) || id != thread_pointer ||
	    probe_read(source, word + probe->state_offset, &state, 4))
		return SAMPLE_TYPE_ERROR;
	state &= THREAD_STATE_NUMBER;
	__u32 bit = state < 16 ? 1u << state : 0;
	return probe->managed_states & bit    ? SAMPLE_TYPE_MANAGED
	       : probe->external_states & bit ? SAMPLE_TYPE_EXTERNAL
					      : SAMPLE_TYPE_ERROR;
}

/* Returns the thread's sample type in one runtime. `memo` may be NULL. */
PROBE_FUNCTION __u32 runtime_probe_read(const struct runtime_probe *probe, const void *source,
					__u64 thread_pointer, __u32 tid, struct thread_memo *memo,
					struct thread_reading *reading)
{
	__u64 block = memo ? memo->block : 0;

	if (!block && runtime_probe_find_block(probe, source, thread_pointer, &block))
		return SAMPLE_TYPE_ERROR;
	if (!block)
		return SAMPLE_TYPE_EXTERNAL;
	if (probe->layout == THREAD_LAYOUT_TRANSITION_FRAME)
		return runtime_probe_read_transition_frame(probe, source, block + probe->tls_offset,
							   reading);
	if (probe->layout == THREAD_LAYOUT_STATE_MACHINE)
		return runtime_probe_read_state_machine(probe, source, block, thread_pointer);
	return runtime_probe_read_mode_word(probe, source, block, tid, memo, reading);
}

/* `tid` is as the target sees it. A thread that no runtime knows is External. */
PROBE_FUNCTION void thread_probe_read(const struct thread_probe *probe, const void *source,
				      __u64 thread_pointer, __u32 tid, struct thread_memo *memo,
				      struct thread_reading *reading)
{
	*reading = (struct thread_reading){ .type = SAMPLE_TYPE_EXTERNAL };
#ifdef __bpf__
#pragma nounroll
#endif
	for (__u64 i = 0; i < PROBE_MAX_RUNTIMES && i < probe->n_runtimes; i++) {
		__u32 type = runtime_probe_read(
			&probe->runtimes[PROBE_MASK(i, PROBE_MAX_RUNTIMES - 1)], source,
			thread_pointer, tid, i == 0 ? memo : (struct thread_memo *)0, reading);
		if (type != SAMPLE_TYPE_EXTERNAL && reading->type != SAMPLE_TYPE_MANAGED)
			reading->type = type;
	}
}

/*
 * The same in one read, in a process with one runtime, for as long as the remembered object bears
 * this thread's id. Returns 0 otherwise. `room` must hold THREAD_REREAD_BYTES, which is too much
 * for a BPF stack.
 */
PROBE_FUNCTION int thread_probe_reread(const struct thread_probe *probe, const void *source,
				       __u32 tid, const struct thread_memo *memo, __u8 *room,
				       struct thread_reading *reading)
{
	const struct runtime_probe *only = &probe->runtimes[0];
	const struct thread_head *head = (const void *)room;
	__u64 distance = (__u64)only->os_id_offset - only->state_offset;
	__u64 id_at = PROBE_MASK(distance, THREAD_REREAD_BYTES - sizeof(tid));

	if (probe->n_runtimes != 1 || !memo->thread || !runtime_probe_head_is_contiguous(only) ||
	    id_at != distance || distance < sizeof(*head))
		return 0;
	/* After that comparison the compiler may use either value, so each use has its own mask. */
	if (probe_read(source, memo->thread + only->state_offset, room,
		       PROBE_MASK(id_at, THREAD_REREAD_BYTES - sizeof(tid)) + sizeof(tid)) ||
	    *(const __u32 *)(room + PROBE_MASK(id_at, THREAD_REREAD_BYTES - sizeof(tid))) != tid ||
	    head->cooperative > 1)
		return 0;
	*reading = (struct thread_reading){ 0 };
	reading->type = runtime_probe_interpret_head(only, source, memo->thread, head, reading);
	return 1;
}
#endif
