/*
 * The kernel's half of sampling: the BPF programs, the timers that run them, and the ring that
 * brings their records back. One capture serves every target. Calls are for the event loop.
 */
#pragma once

#include "daemon/capture/programs.h"
#include "daemon/capture/rota.h"
#include "daemon/capture/thread_reader.h"

struct capture;

/* Opens all that may need CAP_SYS_ADMIN. Logs the cause and the cure of a failure. */
int capture_new(struct capture **out, enum wait_capture wait_capture);
void capture_free(struct capture *capture);

/* Without this call, claims are ignored. For `opens_once`, see struct breakpoint_options. */
int capture_enable_breakpoints(struct capture *capture, bool opens_once);
/* False if they are not enabled, or if the kernel refused this one at the last attempt. */
bool capture_has_breakpoint(const struct capture *capture, enum breakpoint_use use);
void capture_claim(struct capture *capture, enum breakpoint_use use, const struct claim *claim);
void capture_withdraw_claims(struct capture *capture, uint32_t target_id);
void capture_slow_breakpoints(struct capture *capture, unsigned slowdown);

struct target_table *capture_target_table(const struct capture *capture);
struct thread_reader *capture_thread_reader(const struct capture *capture);
/* For tests, which fill the tables without starting that many threads. */
struct shared_tables *capture_shared_tables(const struct capture *capture);

struct capture_status {
	enum wait_capture wait_capture;
	unsigned n_cpus_sampled, n_cpus_unsampled;
	uint64_t map_bytes;
	uint64_t cost_ns; /* of ticks and stacks in the kernel, since the start */
};

/* Those that are online, and at least 1. */
unsigned capture_count_cpus(const struct capture *capture);
void capture_read_status(struct capture *capture, struct capture_status *status);

/* With a period of 0 no timer runs; without `waits` the scheduler's hook is detached. */
int capture_run(struct capture *capture, uint64_t timer_period_ns, bool waits);

/* Readable when the ring should be drained ahead of its time. */
int capture_fd(const struct capture *capture);
/* Hands over, in order, at least every record that was complete at the call. Returns their size. */
size_t capture_drain(struct capture *capture,
		     void (*handle)(void *userdata, const struct record *record, size_t size),
		     void *userdata);
/* Whether a report of a new process or of an exec has found the ring full since the last call. */
bool capture_take_missed_processes(struct capture *capture);
