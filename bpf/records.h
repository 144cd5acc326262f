/* What the BPF programs and the daemon share: records in the ring, and tables that both map. */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/thread_probe.h"

#define MAX_TARGETS 1024
#define MAX_THREADS 32768 /* of all targets together, in wall mode */
#define MAX_CPUS 1024
#define MAX_WAIT_BUFFERS 4096
#define MAX_KERNEL_FRAMES 64
#define STACK_COPY_MAX (128 * 1024)
#define WAIT_BUFFER_COPY_MAX (64 * 1024)
#define STACK_PAGE_BYTES 4096
/* Of both ends of a copy. On AMD Zen 3, some lesser alignments make it 30 times slower. */
#define STACK_COPY_ALIGNMENT 64ULL

/* Survives pid reuse and changes at exec. */
struct process_identity {
	__u64 start_time;
	__u64 exec_id;
	__u32 kernel_pid; /* in the initial pid namespace */
	__u32 padding;
};

enum record_kind {
	RECORD_RUNNING,
	RECORD_WAIT,
	RECORD_LOST, /* stands in for either of the two when there is no room for its stack */
	RECORD_THREAD_EXIT,
	RECORD_EXEC,
	RECORD_CANDIDATE, /* a process worth a look; `tid` is its pid as the daemon sees it */
};

/* A record stands for the grid slots from `from_ns` up to `to_ns`. */
struct record {
	__u32 kind;
	__u32 ticket; /* its target's */
	__u32 tid;    /* as the target sees it */
	__u32 padding;
	__u64 period_ns;
	__u64 from_ns;
	__u64 to_ns;
	__u64 runnable_ns; /* from here on a wait was for a CPU */
};

struct stack_extent {
	__u64 address[2];
	__u32 size[2];
};

/* RECORD_RUNNING and RECORD_WAIT; a wait whose stack is known, or was missed, is a bare record. */
struct stack_record {
	struct record record;
	__u64 time_ns;
	struct thread_reading reading;
	struct registers registers;
	struct stack_extent extent;
	__u64 n_kernel_frames;
	__u64 kernel_frames[MAX_KERNEL_FRAMES];
	__u64 padding[7];
	/* The bytes of both parts of the extent follow. */
};
_Static_assert(sizeof(struct record) == 48, "BPF and the daemon must agree");
_Static_assert(sizeof(struct stack_record) % STACK_COPY_ALIGNMENT == 0, "adjust the padding");

/* What the task iterators write for each thread. */
struct thread_snapshot {
	struct process_identity identity;
	__u64 stack_top;
	__u32 tid; /* as the target sees it */
	__u32 slot;
	__u32 runnable;
	__u32 n_kernel_frames;
	struct registers registers;
	__u64 kernel_frames[24]; /* it is built on a BPF stack, which is small */
};

/* A ticket is a target's index plus a multiple of MAX_TARGETS that is new each time; never 0. */
struct target_entry {
	struct process_identity identity;
	struct thread_probe probe;
	__u32 ticket;
	__u32 wall_ticket; /* new each time that waits are wanted, and 0 while they are not */
	__u64 wall_since_ns;
	__u64 period_ns;	/* 0 while nothing is wanted */
	__u64 static_tls_bytes; /* under each thread pointer, and not worth copying */
	__u64 n_dropped;	/* records for which even a stand-in had no room */
	__u64 n_unfollowed_waits;
};

struct thread_slot {
	__u64 off_since_ns; /* 0 while it runs */
	__u64 run_delay_ns; /* the scheduler's total for it, at that moment */
	__u32 wall_ticket;  /* the slot means nothing unless this is its target's */
	__u32 tid;
	__u32 daemon_tid;
	__u32 preempted;
	__u32 wait_buffer;
	__u32 snapshot_wanted;	 /* the daemon writes this and the next */
	__u64 reported_since_ns; /* the wait that it has a snapshot of */
	struct thread_memo memo;
} __attribute__((aligned(64)));
_Static_assert(sizeof(struct thread_slot) == 64, "a slot is one cache line");

/* A wait buffer's owner is a slot's index plus one, or one of these. */
#define WAIT_BUFFER_FREE 0
#define WAIT_BUFFER_BUSY 0xffffffff

struct cpu_state {
	__u64 last_tick_ns;
	__u64 n_ticks;
	__u64 capture_ns;     /* time spent taking stacks */
	__u64 steal_spent_ns; /* how much of the kernel's steal time late ticks have claimed */
} __attribute__((aligned(64)));

struct shared_tables {
	struct thread_slot threads[MAX_THREADS];
	struct cpu_state cpus[MAX_CPUS];
	struct target_entry targets[MAX_TARGETS];
	__u64 wait_buffer_owners[MAX_WAIT_BUFFERS];
	__u64 n_slots_used; /* none past this was ever handed out */
	__u64 n_dropped_notices;
};

/* The used part of a stack or, if that is over `limit` or not where it should be, both its ends. */
static inline struct stack_extent stack_extent_of(__u64 sp, __u64 top, __u32 limit)
{
	__u64 start = (sp - RED_ZONE_BYTES) & -STACK_COPY_ALIGNMENT;
	if (top - start <= limit)
		return (struct stack_extent){ { start, 0 }, { (top - start) & ~7ULL, 0 } };
	return (struct stack_extent){ { start, top - limit / 2 }, { limit / 2, limit / 2 } };
}

/* The first instant of a grid that is later than `time_ns`. Every grid starts at time 0. */
static inline __u64 tick_after(__u64 time_ns, __u64 period_ns)
{
	return time_ns - time_ns % period_ns + period_ns;
}
