/* The maps and settings that all programs share, and the functions that send to the ring. */
#pragma once

#include "bpf/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

static __always_inline int probe_read(const void *source, __u64 address, void *out, __u32 size)
{
	return bpf_probe_read_user(out, size, (const void *)address);
}
#define PROBE_READER
#include "bpf/records.h"
#include "bpf/wait_frames.h"

/* Set by the daemon before loading. */
const volatile __u32 daemon_pid_namespace;
const volatile __u32 n_wait_buffers; /* 0 where waits are captured on resume */
const volatile __u64 ring_bytes;
const volatile __u64 ring_wakeup_bytes;

struct shared_tables shared;

enum scratch_user {
	SCRATCH_TICK,
	SCRATCH_RESUME,
};

/* The spare page lets the verifier see that a copy stays inside. */
struct scratch {
	struct stack_record head;
	__u8 bytes[STACK_COPY_MAX + STACK_PAGE_BYTES];
	struct request_search search;
	struct wait_frames wait_frames;
} __attribute__((aligned(STACK_COPY_ALIGNMENT)));

struct wait_buffer {
	struct stack_record head;
	__u8 bytes[WAIT_BUFFER_COPY_MAX + STACK_PAGE_BYTES];
	struct request_search search;
};

#define MAP(name, map_type, flags, key_type, value_type, count)                                    \
	struct {                                                                                   \
		__uint(type, map_type);                                                            \
		__uint(map_flags, flags);                                                          \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
		__uint(max_entries, count);                                                        \
	} name SEC(".maps")

/* Each CPU has two scratches, as a tick can interrupt a scheduler hook. MMAPABLE aligns them. */
MAP(scratches, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, __u32, struct scratch, 1);
MAP(wait_buffers, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, __u32, struct wait_buffer, 1);
MAP(target_of_pid, BPF_MAP_TYPE_HASH, 0, __u32, __u32, MAX_TARGETS);
/* Preallocated: the scheduler's hooks must not allocate. */
MAP(thread_of_task, BPF_MAP_TYPE_HASH, 0, __u64, __u32, MAX_THREADS);
/* For each process, a digest of its identity and of how much code it had when last reported. */
MAP(examined, BPF_MAP_TYPE_LRU_HASH, 0, __u32, __u64, 4096);

struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__type(value, __u32);
	__uint(max_entries, MAX_THREADS);
} free_threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* Hides a value's origin from the compiler, so that the verifier sees the checks made on it. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

static __always_inline struct cpu_state *this_cpu(void)
{
	return &shared.cpus[bpf_get_smp_processor_id() & (MAX_CPUS - 1)];
}

/*
 * A machine may have far more possible CPUs than online ones, so scratch memory goes to the CPUs
 * that ask for it. NULL if there is none left.
 */
static __always_inline struct scratch *this_scratch(enum scratch_user user)
{
	struct cpu_state *cpu = this_cpu();
	if (!cpu->scratch_number)
		__sync_val_compare_and_swap(&cpu->scratch_number, 0,
					    __sync_fetch_and_add(&shared.n_scratch_cpus, 1) + 1);
	__u32 index = (cpu->scratch_number - 1) * 2 + user;
	return bpf_map_lookup_elem(&scratches, &index);
}

/* Sends a record that the daemon must see at once. */
static __always_inline void send_urgent(struct record *record)
{
	if (bpf_ringbuf_output(&ring, record, sizeof(*record), BPF_RB_FORCE_WAKEUP))
		__sync_fetch_and_add(&shared.n_dropped_urgent, 1);
}

static __always_inline void send_bare(struct target_entry *target, struct record *record)
{
	if (bpf_ringbuf_output(&ring, record, sizeof(*record), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&target->n_dropped, 1);
}

/* The last eighth of the ring is kept for bare records, so that a loss has a thread and a time. */
static __always_inline bool ring_is_full(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > ring_bytes / 8 * 7;
}

static __always_inline void send_lost(struct target_entry *target, struct record *record)
{
	record->kind = RECORD_LOST;
	send_bare(target, record);
}

static __always_inline __u32 thread_key_of(const struct record *record)
{
	return record->tid + record->target_id * 0x9e3779b1;
}

/* The thread's next record will have its whole stack. */
static __always_inline void forget_hashes(const struct record *record)
{
	shared.stack_hashes[thread_key_of(record) % N_STACK_HASHES].stamp = 0;
}

/*
 * This function is global, so the verifier checks it once, and not again for each path that leads
 * to it. Such a function takes only numbers and pointers to plain memory.
 */
__noinline int find_delta(__u64 epoch, struct stack_record *head, const struct delta_words *words)
{
	if (!head || !words)
		return 0;
	const struct delta_source source = { head->time_ns,
					     head->extent.address[0] + head->extent.size[0],
					     head->extent.size[0], thread_key_of(&head->record),
					     epoch };
	head->delta =
		stack_delta_find(&shared.stack_hashes[source.key % N_STACK_HASHES], &source, words);
	return 0;
}

/* The daemon drains on a timer. It is woken only for new code, or when the ring starts to fill. */
static __always_inline void send_stack(struct target_entry *target, struct stack_record *head,
				       __u32 limit)
{
	bool is_event = RECORD_IS_EVENT(head->record.kind);
	head->delta = (struct stack_delta){ 0 };
	if (target->delta_epoch && !is_event)
		find_delta(target->delta_epoch, head, (const void *)(head + 1));
	__u64 size = (__u64)head->extent.size[0] + head->extent.size[1] -
		     stack_record_unsent_bytes(head);
	OPAQUE(size);
	if (size > limit)
		return;
	bool wake = head->record.is_in_new_code ||
		    bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > ring_wakeup_bytes;
	if (!bpf_ringbuf_output(&ring, head, sizeof(*head) + size,
				wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) ||
	    is_event)
		return;
	forget_hashes(&head->record);
	send_lost(target, &head->record);
}
