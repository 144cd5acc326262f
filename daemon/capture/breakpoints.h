/*
 * One hardware breakpoint on every CPU, which a thread of its own moves and switches as its rota
 * says. Each hit runs a BPF program, which takes a sample or notes a request.
 *
 * These are breakpoints on instructions, and not watchpoints on data. While a watchpoint is set,
 * some CPUs clear and copy memory 25 times more slowly, in every process.
 *
 * Invariants:
 * - The kernel switches a breakpoint off after BREAKPOINT_MAX_TRAPS, even if the daemon is stuck.
 * - The debug register is held only while some target has a claim, where it can be had again.
 */
#pragma once

#include "bpf/records.h"
#include "daemon/capture/rota.h"

#define BREAKPOINT_MAX_TRAPS 256 /* on one CPU, in one turn */

struct breakpoint;

struct breakpoint_options {
	enum breakpoint_use use;
	struct shared_tables *shared;
	int program_fd;
	unsigned n_possible_cpus;
	bool opens_once; /* the daemon is about to lose the right to open perf events */
};

int breakpoint_new(struct breakpoint **out, const struct breakpoint_options *options);
/* Accepts NULL. */
void breakpoint_free(struct breakpoint *breakpoint);

/* A claim lapses unless it is made again within ROTA_CLAIM_LASTS_NS. */
void breakpoint_claim(struct breakpoint *breakpoint, const struct claim *claim);
void breakpoint_withdraw(struct breakpoint *breakpoint, uint32_t target_id);
/* For the governor. */
void breakpoint_set_slowdown(struct breakpoint *breakpoint, unsigned slowdown);
/* The CPU time of its thread and of its traps, without that in BPF. */
uint64_t breakpoint_cost_ns(const struct breakpoint *breakpoint);
/* 0, or why the kernel refused it at the last attempt. */
int breakpoint_error(const struct breakpoint *breakpoint);
