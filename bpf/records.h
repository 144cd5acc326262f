/*
 * What the BPF programs and the daemon share: the records that go through the ring, and the tables
 * that both have mapped. In the daemon, only daemon/capture/ touches the tables.
 */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/cpu_account.h"
#include "bpf/request_search.h"
#include "bpf/site.h"
#include "bpf/stack_delta.h"
#include "bpf/tick.h"

#define MAX_TARGETS 1024
#define MAX_THREADS 32768 /* of all targets together, in wall mode */
#define MAX_USERS 2048	  /* who have a target, or a thread that still has its entry */
#define MAX_CPUS 1024
#define N_PID_HINTS (1U << 15)
#define SEVERAL_TARGETS 0xffff
#define N_SEEN_CODE_TAGS (1 << 17)
#define MAX_WAIT_BUFFERS 4096
#define MAX_WAKEUP_QUERIES 256
#define N_COLLECTION_NOTES 8
#define MAX_KERNEL_FRAMES 64
#define COMM_BYTES 16 /* the kernel's name for a thread, with its NUL */
#define STACK_COPY_MAX (128 * 1024)
#define WAIT_BUFFER_COPY_MAX (64 * 1024)
/* Sampling faster than this is a session's, for which prompt names matter more than wake-ups. */
#define FAST_PERIOD_NS 5000000
#define STACK_PAGE_BYTES 4096
/* Both ends of a copy are aligned: on AMD Zen 3, some smaller alignments make it 30 times slower.
 */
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
	RECORD_CANDIDATE, /* a process may have loaded a runtime; `tid` is its pid for the daemon */
	RECORD_WOKEN,	  /* a wait whose stack the daemon has goes on, but now for a CPU */
	/* From here on, a record is an event. It has a stack, and stands for no time. */
	RECORD_SMALL_ALLOCATION,
	RECORD_LARGE_ALLOCATION,
	RECORD_THROW,
	RECORD_CRASH,
};

#define RECORD_IS_EVENT(kind) ((kind) >= RECORD_SMALL_ALLOCATION)

/* A record stands for the grid slots from `from_ns` up to `to_ns`. */
struct record {
	__u32 kind;
	__u32 target_id;
	__u32 tid;	      /* as the target sees it */
	__u32 is_in_new_code; /* the daemon should unwind it at once */
	__u64 period_ns;
	__u64 from_ns;
	__u64 to_ns;
	__u64 runnable_ns; /* from this time on, the wait was for a CPU */
};

struct stack_extent {
	__u64 address[2];
	__u32 size[2];
};

/*
 * A record with its stack. A wait whose stack the daemon already has, or whose stack was missed, is
 * sent as a bare record: a struct record alone.
 */
struct stack_record {
	struct record record;
	__u64 time_ns;
	struct thread_reading reading;
	struct registers registers;
	struct stack_extent extent;
	__u32 n_kernel_frames;
	struct stack_delta delta;
	__u64 kernel_frames[MAX_KERNEL_FRAMES];
	char comm[COMM_BYTES];
	struct thread_clues clues;
	union {
		/* The weight of a sampled event, or whether a crash is a stack overflow. */
		__u64 detail;
		struct cpu_account account; /* of a sample */
	};
	struct request_clues request;
	/* The bytes of both parts of the extent follow, other than the unchanged blocks. */
};
_Static_assert(sizeof(struct record) == 48, "BPF and the daemon must agree");
_Static_assert(sizeof(struct stack_record) % STACK_COPY_ALIGNMENT == 0, "adjust the padding");

static inline __u32 stack_record_unsent_bytes(const struct stack_record *record)
{
	return record->delta.n_unchanged_blocks * DELTA_BLOCK_BYTES;
}

#define THREAD_SUMMARY_FIELDS                                                                      \
	struct process_identity identity;                                                          \
	__u64 stack_top;                                                                           \
	__u32 tid;	    /* as the target sees it */                                            \
	__u32 thread_index; /* of its thread_entry, or MAX_THREADS */                              \
	__u16 runnable, preempted;                                                                 \
	__u64 left_ns; /* it left its CPU no earlier than this */                                  \
	__u32 n_kernel_frames;                                                                     \
	char comm[COMM_BYTES];                                                                     \
	__u64 kernel_frames[24]; /* it is built on a BPF stack, which is small */

struct thread_summary {
	THREAD_SUMMARY_FIELDS
};

/* What the task iterators write for each thread, in two parts. */
struct thread_snapshot {
	THREAD_SUMMARY_FIELDS
	struct registers registers;
};

/* BPF writes this as the target runs. The totals start at 0 with the entry. */
struct cgroup_limits {
	__u64 read_ns;
	__u64 cpu_group; /* the kernel's address of it; 0 if the kernel has no CPU limits */
	__u64 millicores, throttled_ns, n_periods, n_throttled_periods;
	__u64 last_ns, last_periods, last_throttled_periods; /* the kernel's own totals */
	__u64 max_pages, n_pages; /* `max_pages` is 0 if it is not known, and huge for no limit */
};

struct exit_note {
	__u64 time_ns; /* 0 until a thread has exited */
	__u32 wait_status, is_oom_victim;
};

/* What a thread worked for as it started a garbage collection. */
struct collection_note {
	__u64 tagged_request;
	__u64 running_type; /* of the task that led to the request, or 0 if its context did */
};

/*
 * An id or an epoch is the index of the target's entry, plus a multiple of MAX_TARGETS that is new
 * each time. So it finds the entry, and shows when the entry has since been reused. It is never 0.
 */
struct target_entry {
	struct process_identity identity;
	__u32 id;	  /* 0 in a free entry */
	__u32 wait_epoch; /* new each time that waits are wanted, and 0 while they are not */
	__u32 user_index;
	__u32 delta_epoch; /* new when the daemon has lost a stack; 0 if stacks are to be whole */
	__u64 period_ns;   /* 0 while nothing is wanted; the hooks read only up to here */
	__u64 waits_since_ns;
	struct thread_probe probe;
	__u64 static_tls_bytes;	  /* under each thread pointer, and not worth copying */
	__u64 n_dropped;	  /* records for which even a RECORD_LOST had no room */
	__u64 n_unfollowed_waits; /* of threads that got no thread_entry */
	__u64 last_wakeup_ns, wakeups_repaid_ns; /* these limit the wake-ups for new code */
	__u64 watched_locks[MAX_WATCHED_LOCKS];
	struct cgroup_limits limits;
	__u64 last_crash_ns;
	struct exit_note exit;
	struct request_probe requests;
	struct collection_note
		collection_notes[N_COLLECTION_NOTES]; /* by thread id; see requests.bpf.h */
} __attribute__((aligned(64)));

/* Keeps one user's threads from taking every thread_entry. */
struct user_entry {
	__u64 n_threads;
	__u32 max_threads; /* the daemon keeps this at the user's fair share */
	__u32 padding;
};

/* Coarse times count about microseconds, and wrap after 73 minutes. */
#define COARSE_TIME_SHIFT 10

/* A thread whose waits are followed. It keeps its entry until it exits. */
struct thread_entry {
	__u64 seen_ns; /* when it was last seen running; all its earlier records are in the ring */
	__u64 reported_since_ns; /* seen_ns of the wait whose stack the daemon has */
	struct thread_memo memo;
	__u32 wait_epoch; /* the entry is out of date unless this equals its target's */
	__u32 kernel_tid, tid, daemon_tid;
	/* As of when it last resumed: the scheduler's coarse total, and the time less its CPU time.
	 */
	__u32 run_delay, off_cpu_clock;
	__u8 n_switches, n_preemptions; /* likewise; only the low bits */
	__u16 snapshot_wanted;		/* the daemon writes this */
	__u16 wait_buffer, user_index;
} __attribute__((aligned(64)));
_Static_assert(sizeof(struct thread_entry) == 64, "a thread's entry is one cache line");

/* A wait buffer's owner is the index of a thread_entry plus one, or one of these. */
#define WAIT_BUFFER_FREE 0
#define WAIT_BUFFER_BUSY 0xffffffff

#define WEIGHT_ONE 1024
#define WINDOW_STAYS_OPEN (~0ULL)

/* Where a breakpoint is set. The daemon changes it only while the breakpoint is off. */
struct armed_site {
	struct site site;
	__u64 factor; /* how many hits each one stands for, times WEIGHT_ONE */
	__u64 target_id;
};

/* The time for which a breakpoint is on, on one CPU. */
struct window {
	__u64 until_ns;
	__u64 n_traps, n_hits;	   /* in any process; and those that became samples */
	__u64 opened_ns, delay_ns; /* by how much its hits have delayed their threads */
};

struct cpu_state {
	struct tick_history ticks;
	struct window windows[N_BREAKPOINTS];
	__u64 timer; /* the kernel's address of this CPU's perf event, as of the last tick */
	__u64 timer_period_ns;
	__u64 capture_ns;     /* time spent taking stacks */
	__u64 scratch_number; /* from 1; 0 until the CPU first needs scratch memory */
} __attribute__((aligned(64)));

struct shared_tables {
	struct thread_entry threads[MAX_THREADS];
	struct cpu_state cpus[MAX_CPUS];
	struct target_entry targets[MAX_TARGETS];
	struct user_entry users[MAX_USERS];
	__u64 wait_buffer_owners[MAX_WAIT_BUFFERS];
	__u64 thread_tasks[MAX_THREADS]; /* the kernel's address of each entry's task */
	/* The daemon writes a thread's index, and gets since when it is runnable, or else 0. */
	__u64 wakeup_queries[MAX_WAKEUP_QUERIES];
	struct stack_hashes stack_hashes[N_STACK_HASHES];
	/* By the kernel's pid: 0, a target's index plus one, or SEVERAL_TARGETS. */
	__u16 target_hints[N_PID_HINTS];
	__u16 thread_hints[N_PID_HINTS]; /* the index of the thread last found, by its kernel_tid */
	__u16 seen_code[N_SEEN_CODE_TAGS];
	struct armed_site armed[N_BREAKPOINTS];
	__u64 trap_ns;		/* what a breakpoint's trap costs on this machine, without BPF */
	__u64 n_threads_used;	/* no entry past this was ever handed out */
	__u64 n_scratch_cpus;	/* CPUs that have asked for scratch memory */
	__u64 n_dropped_urgent; /* RECORD_EXEC and RECORD_CANDIDATE that found the ring full */
	__u32 iterator_pid;	/* where the kernel cannot limit an iterator to one process, or 0 */
};

/* The used part of a stack. If that is over `limit`, or `sp` is above `top`, only its two ends. */
static inline struct stack_extent stack_extent_of(__u64 sp, __u64 top, __u32 limit)
{
	__u64 start = (sp - RED_ZONE_BYTES) & -STACK_COPY_ALIGNMENT;
	if (top - start <= limit)
		return (struct stack_extent){ { start, 0 }, { (top - start) & ~7ULL, 0 } };
	return (struct stack_extent){ { start, top - limit / 2 }, { limit / 2, limit / 2 } };
}
