/*
 * The CPU time that the kernel has billed to a thread for context switches, and that no sample has.
 *
 * No timer can interrupt most of a switch. On a virtual machine that hides about 4 µs each time, or
 * 7% of a thread that switches every 100 µs. The scheduler's account shows how much is missing, but
 * samples also fall short of it by chance, and that part belongs to the thread's real work. So no
 * more is made up than the thread's recent switches can explain.
 */
#pragma once

#include "bpf/cpu_account.h"

#include <stdbool.h>
#include <stdint.h>

#define SWITCH_MAX_COST_NS 20000

/* Empty when zeroed. */
struct switch_debt {
	struct cpu_account last;
	int64_t unsampled_ns; /* negative while the samples are ahead */
	int64_t explained_ns; /* by switches that have not been paid for */
};

/* Takes the account that came with an observation. */
void switch_debt_update(struct switch_debt *debt, struct cpu_account account, uint64_t period_ns);
void switch_debt_count_sample(struct switch_debt *debt, uint64_t period_ns);
/* If at least `min_slots` are owed, this returns true, and the caller must add one running slot. */
bool switch_debt_take_slot(struct switch_debt *debt, uint64_t period_ns, unsigned min_slots);
