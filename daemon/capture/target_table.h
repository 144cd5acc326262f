/*
 * The daemon's side of the BPF tables of targets and of their threads.
 *
 * A target's entry tells the BPF programs whether and how to sample it. While its waits are
 * followed, each of its threads has an entry too, which says when the thread was last seen
 * running. The kernel writes both at any time. Calls are for the event loop, unless they say
 * otherwise.
 */
#pragma once

#include "bpf/records.h"
#include "proto/event.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct target_table;
/* A handle on one target's entry. */
struct captured_target;

int target_table_new(struct target_table **out, struct shared_tables *shared, int pid_map_fd,
		     unsigned n_wait_buffers);
void target_table_free(struct target_table *table);

/*
 * The entry captures nothing until it is given a probe and a period. Its threads count against the
 * share of `uid`. -ENOSPC if the table is full.
 */
int target_table_add(struct target_table *table, const struct process_identity *identity, uid_t uid,
		     void *owner, struct captured_target **out);
void target_table_remove(struct captured_target *target);
/* The owner of the target that a record is about, or NULL if that has been removed. */
void *target_table_find_owner(const struct target_table *table, const struct record *record);

void captured_target_set_probe(struct captured_target *target, const struct thread_probe *probe);
void captured_target_set_request_probe(struct captured_target *target,
				       const struct request_probe *probe);
/* 0 stops its samples. */
void captured_target_set_period(struct captured_target *target, uint64_t period_ns);
void captured_target_set_static_tls(struct captured_target *target, uint64_t n_bytes);
/*
 * Each thread's next record has its whole stack, and those after it only what has changed. Until
 * the first call, all records are whole.
 */
void captured_target_restart_deltas(struct captured_target *target);
uint32_t captured_target_id(const struct captured_target *target);
/* Takes MAX_WATCHED_LOCKS. */
void captured_target_watch_locks(struct captured_target *target, const __u64 *watches);
/* Sets the metrics of its cgroups, as of one of its latest samples. */
void captured_target_read_limits(const struct captured_target *target, struct values *values);
struct exit_note captured_target_exit(const struct captured_target *target);
/* Until a thread resumes, it is found only by thread_reader_follow(). */
void captured_target_follow_waits(struct captured_target *target, uint64_t since_ns);
void captured_target_ignore_waits(struct captured_target *target);

struct kernel_losses {
	uint64_t n_dropped_records;  /* the ring had no room at all */
	uint64_t n_unfollowed_waits; /* the thread got no entry */
};

/* Returns the losses since the last call. */
struct kernel_losses captured_target_take_losses(struct captured_target *target);

/* What a thread was doing when the table was scanned: a wait, if a tick has passed it by since. */
struct open_wait {
	uint32_t thread_index;
	uint32_t tid, daemon_tid;
	uint64_t since_ns; /* when the thread was last seen running */
};

/* Called for each followed thread, by rising thread_index. */
typedef void thread_visitor(void *owner, const struct open_wait *wait, bool is_reported);
void target_table_scan_threads(struct target_table *table, thread_visitor *visit);

/* Any thread may call the functions from here on. */
bool open_wait_goes_on(const struct target_table *table, const struct open_wait *wait);
bool open_wait_is_reported(const struct target_table *table, const struct open_wait *wait);
/* The daemon has the wait's stack, so the kernel will send only its end. */
void open_wait_mark_reported(struct target_table *table, const struct open_wait *wait);
/* Has the next scan report the thread's wait again. False unless it had been reported. */
bool target_table_forget_report(struct target_table *table, uint32_t target_id, uint32_t tid);
/* Selects the threads that the iterator for snapshots reports. */
void open_wait_want_snapshot(struct target_table *table, const struct open_wait *wait, bool wanted);
