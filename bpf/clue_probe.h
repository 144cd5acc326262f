/*
 * How to read what a thread last allocated and threw, which lock it waits for and which it holds.
 * These must be read with the sample, because they change within microseconds.
 *
 * As with thread_probe.h, which includes this file, the same code runs in BPF and in the daemon.
 */
#pragma once

#include "bpf/arch/arch.h"

#define CHAIN_MAX_STEPS 3
#define MAX_WATCHED_LOCKS 8

/* From the runtime's Thread, each step reads the pointer at an offset. It may have no steps. */
struct pointer_chain {
	__u16 n_steps;
	__u16 offsets[CHAIN_MAX_STEPS];
};

struct clue_probe {
	struct pointer_chain allocated_type, thrown_type, blocking_record;
	__u64 managed_id_offset;	   /* within the Thread */
	struct pointer_chain thrown_trace; /* gives 0 for an exception that was never thrown */
};

/* What is not known is 0. */
struct thread_clues {
	__u64 allocated_type;  /* of the last object that took the allocator's slow path */
	__u64 thrown_type;     /* of the exception that is in flight */
	__u64 blocking_record; /* on the thread's stack; it says which lock is awaited */
	__u64 held_locks;      /* the numbers of up to four watched locks, in 16 bits each */
};

/*
 * A watch is one word, so that BPF never sees half of one. It holds the address at which a lock
 * keeps its owner's id, a flag for the kind of id, and the lock's number, which is never 0.
 */
#define WATCH_ADDRESS_MASK ((1ULL << 48) - 1)
#define WATCH_HAS_MANAGED_ID (1ULL << 48)
#define WATCH_NUMBER_SHIFT 49

#ifdef PROBE_READER
static inline __attribute__((always_inline)) __u64
pointer_chain_follow(const struct pointer_chain *chain, const void *source, __u64 thread)
{
	__u64 pointer = chain->n_steps ? thread : 0;
	for (int i = 0; i < CHAIN_MAX_STEPS && i < chain->n_steps && pointer; i++)
		if (probe_read(source, pointer + chain->offsets[i], &pointer, sizeof(pointer)))
			return 0;
	return pointer;
}

/* `watches` has MAX_WATCHED_LOCKS, and ends early at a 0. The last lock found comes first. */
static inline __attribute__((always_inline)) __u64 find_held_locks(const struct clue_probe *probe,
								   const __u64 *watches,
								   const void *source, __u64 thread,
								   __u32 tid)
{
	__u64 numbers = 0;
	__u32 managed_id = 0;
	if (!thread || !watches[0] ||
	    probe_read(source, thread + probe->managed_id_offset, &managed_id, 4))
		return 0;
	for (int i = 0; i < MAX_WATCHED_LOCKS && watches[i]; i++) {
		__u64 watch = watches[i];
		__u32 owner = 0;
		probe_read(source, watch & WATCH_ADDRESS_MASK, &owner, sizeof(owner));
		/* No branch depends on the owner, or the verifier would try every combination. */
		__u64 is_managed = -(watch >> 48 & 1);
		__u64 difference = owner ^ ((managed_id & is_managed) | (tid & ~is_managed));
		asm volatile("" : "+r"(difference));
		__u64 is_mine = (__u64)((__s64)(difference - 1) >> 63);
		asm volatile("" : "+r"(is_mine));
		numbers = numbers << (16 & is_mine) | (watch >> WATCH_NUMBER_SHIFT & is_mine);
	}
	return numbers;
}

/* `thread` is the runtime's Thread, or 0. A thread that waits has allocated nothing just now. */
static inline __attribute__((always_inline)) void
clue_probe_read(const struct clue_probe *probe, const __u64 *watches, const void *source,
		__u64 thread, __u32 tid, int is_wait, struct thread_clues *clues)
{
	clues->allocated_type =
		is_wait ? 0 : pointer_chain_follow(&probe->allocated_type, source, thread);
	clues->thrown_type =
		is_wait ? 0 : pointer_chain_follow(&probe->thrown_type, source, thread);
	clues->blocking_record =
		is_wait ? pointer_chain_follow(&probe->blocking_record, source, thread) : 0;
	clues->held_locks = find_held_locks(probe, watches, source, thread, tid);
}
#endif
