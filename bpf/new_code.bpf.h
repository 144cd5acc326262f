/*
 * A method can be named only while its process lives, and the daemon usually drains the ring only a
 * few times a second. So a sample in code that no earlier sample was in wakes the daemon at once.
 */
#pragma once

#include "bpf/state.bpf.h"

/* Addresses this close together count as the same code. */
#define CODE_GRANULE_BYTES 128
/* A target may wake the daemon this many times in a burst, and then once per interval. */
#define WAKEUP_BURST 64
#define WAKEUP_INTERVAL_NS 500000000ULL
#define SESSION_WAKEUP_INTERVAL_NS 100000000ULL
#define WAKEUP_GAP_MIN_NS 4000000

/* Remembers the key. One that a later key has pushed out of the table counts as new again. */
static __always_inline bool is_first_seen(__u32 target_id, __u64 key)
{
	__u64 hash = (key ^ (__u64)target_id << 40) * 0x9e3779b97f4a7c15ULL;
	__u16 *tag = &shared.seen_code[(hash >> 47) & (N_SEEN_CODE_TAGS - 1)];
	__u16 wanted = (hash >> 31) | 1;
	if (*tag == wanted)
		return false;
	*tag = wanted;
	return true;
}

/* A new caller of known code has no new leaf address, but it mostly has a new depth of stack. */
static __always_inline bool should_wake_for(struct target_entry *target, __u64 address,
					    __u64 stack_bytes, __u64 now)
{
	if (now < target->last_wakeup_ns + WAKEUP_GAP_MIN_NS ||
	    now + WAKEUP_BURST * WAKEUP_INTERVAL_NS < target->wakeups_repaid_ns)
		return false;
	bool new_address = is_first_seen(target->id, address / CODE_GRANULE_BYTES);
	bool new_depth = is_first_seen(target->id, ~stack_bytes);
	if (!new_address && !new_depth)
		return false;
	target->last_wakeup_ns = now;
	if (target->wakeups_repaid_ns < now)
		target->wakeups_repaid_ns = now;
	target->wakeups_repaid_ns += target->period_ns < FAST_PERIOD_NS ? SESSION_WAKEUP_INTERVAL_NS
									: WAKEUP_INTERVAL_NS;
	return true;
}
