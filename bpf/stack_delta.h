/*
 * Finds how much of a thread's stack is as it was in that thread's previous record.
 *
 * The root end of a stack seldom changes, and passing it through the ring costs more than hashing
 * it. So BPF keeps a hash for each block, counted from the root, and leaves out the blocks that are
 * unchanged. daemon/profiler/stack_copies.h puts them back. This is plain arithmetic, so that unit
 * tests can run it.
 */
#pragma once

#include "bpf/mask.h"

#define DELTA_BLOCK_BYTES 1024
#define DELTA_MAX_BLOCKS 30 /* a larger stack is always sent whole */
/* No record builds on an older one, so the daemon keeps copies only of threads that run. */
#define DELTA_BASE_LASTS_NS 1000000000ULL
#define DELTA_SERIAL_MASK 0xffffff
#define N_STACK_HASHES 2048

/* Zero in a record that has its whole stack, and that no later record builds on. */
struct stack_delta {
	__u32 serial : 24; /* one more than that of the record that it builds on */
	__u32 is_base : 1;
	__u32 n_unchanged_blocks : 7;
};

/* Threads share these by their key, and two CPUs may write to one at the same moment. */
struct stack_hashes {
	__u64 stamp; /* the key, the serial and the number of hashes, which are read at one stroke
		      */
	__u64 time_ns;
	__u64 hashes[DELTA_MAX_BLOCKS]; /* each covers its block and all those nearer the root */
};

/* The verifier sees only that an offset is under 32 blocks. */
struct delta_words {
	__u64 at[33 * DELTA_BLOCK_BYTES / sizeof(__u64)];
};

struct delta_source {
	__u64 time_ns;
	__u64 end_address;
	__u32 size;
	__u32 key;   /* of the thread */
	__u32 epoch; /* no hash holds from one epoch to the next */
};

/* Four products are under way at a time, as each takes several cycles. */
static inline __attribute__((always_inline)) __u64 hash_block(__u64 seed, const __u64 *words)
{
	const __u64 odd = 0x9e3779b97f4a7c15ULL;
	__u64 a = seed, b = 1, c = 2, d = 3;
#pragma GCC unroll 32
	for (unsigned i = 0; i < DELTA_BLOCK_BYTES / sizeof(*words); i += 4) {
		a = (a ^ words[i]) * odd;
		b = (b ^ words[i + 1]) * odd;
		c = (c ^ words[i + 2]) * odd;
		d = (d ^ words[i + 3]) * odd;
		/* Otherwise clang loads all the words first, and BPF has no room for them. */
		asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : : "memory");
	}
	a = (a ^ a >> 32) * odd + b;
	a = (a ^ a >> 32) * odd + c;
	a = (a ^ a >> 32) * odd + d;
	return (a ^ a >> 32) * odd;
}

/* Compares the stack with `last`, which then describes this one. */
static inline __attribute__((always_inline)) struct stack_delta
stack_delta_find(struct stack_hashes *last, const struct delta_source *source,
		 const struct delta_words *words)
{
	__u64 stamp = *(volatile __u64 *)&last->stamp, n_blocks = source->size / DELTA_BLOCK_BYTES;
	if (n_blocks == 0 || n_blocks > DELTA_MAX_BLOCKS)
		return (struct stack_delta){ 0 };
	/* A chain that starts anew must not pass for the sequel of one that the daemon has. */
	if (stamp >> 32 != source->key || source->time_ns - last->time_ns > DELTA_BASE_LASTS_NS)
		stamp = source->time_ns >> 10 << 8;

	__u64 hash = (source->end_address ^ (__u64)source->key << 32) + source->epoch;
	__u64 n_known = stamp & 0xff, n_equal = 0;
#ifdef __bpf__
#pragma nounroll
#endif
	for (__u64 i = 0; i < DELTA_MAX_BLOCKS; i++) {
		__u64 offset = source->size - (i + 1) * DELTA_BLOCK_BYTES;
		if ((__s64)offset < 0)
			break;
		offset = PROBE_MASK(offset, 32 * DELTA_BLOCK_BYTES - sizeof(hash));
		hash = hash_block(hash, (const __u64 *)((const __u8 *)words + offset));
		/* No branch depends on the hash, or the verifier would try every combination. */
		__u64 difference = last->hashes[i] ^ hash;
		__u64 is_known = PROBE_MASK(i - n_known, ~0ULL);
		n_equal += (is_known & ~PROBE_MASK(difference | -difference, ~0ULL)) >> 63;
		last->hashes[i] = hash;
	}
	__u64 serial = ((stamp >> 8) + 1) & DELTA_SERIAL_MASK;
	last->time_ns = source->time_ns;
	*(volatile __u64 *)&last->stamp = (__u64)source->key << 32 | serial << 8 | n_blocks;
	return (struct stack_delta){ serial, 1, n_equal };
}
