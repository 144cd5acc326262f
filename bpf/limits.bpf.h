/*
 * Reads the limits of a task's cgroups from the kernel's own structures. Those are the same under
 * cgroup v1 and v2, and need no mount, which a daemon in a container would lack.
 */
#pragma once

#include "bpf/state.bpf.h"

#define LIMITS_INTERVAL_NS 100000000ULL
#define MAX_CGROUP_DEPTH 8
#define NO_QUOTA (~0ULL)

struct throttling {
	__u64 ns, n_periods, n_throttled_periods;
};

/* A limit may be set on any ancestor. The tightest counts, and the throttling of all adds up. */
static __always_inline void read_cpu_limit(struct task_struct *task, struct cgroup_limits *limits,
					   __u64 unread_ns)
{
	struct task_group *own = BPF_CORE_READ(task, sched_task_group), *group = own;
	struct throttling sum = { 0 };
	__u64 millicores = NO_QUOTA, periods_ns = 0;
#pragma nounroll
	for (int depth = 0; depth < MAX_CGROUP_DEPTH && group; depth++) {
		__u64 quota = BPF_CORE_READ(group, cfs_bandwidth.quota);
		__u64 period = BPF_CORE_READ(group, cfs_bandwidth.period);
		__u64 share = quota == NO_QUOTA ? NO_QUOTA : quota * 1000 / period;
		millicores = share < millicores ? share : millicores;
		sum.ns += BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
		__u32 n_periods = BPF_CORE_READ(group, cfs_bandwidth.nr_periods);
		sum.n_periods += n_periods;
		periods_ns += n_periods * period;
		sum.n_throttled_periods += (__u32)BPF_CORE_READ(group, cfs_bandwidth.nr_throttled);
		group = BPF_CORE_READ(group, parent);
	}
	/* Another cgroup's totals have another origin, unless all came after the last reading. */
	bool is_same = limits->cpu_group == (__u64)own;
	bool is_new = !is_same && limits->cpu_group && periods_ns <= unread_ns + LIMITS_INTERVAL_NS;
	if (is_new)
		limits->last_ns = limits->last_periods = limits->last_throttled_periods = 0;
	if (is_same || is_new) {
		limits->throttled_ns += sum.ns - limits->last_ns;
		limits->n_periods += (__u32)(sum.n_periods - limits->last_periods);
		limits->n_throttled_periods +=
			(__u32)(sum.n_throttled_periods - limits->last_throttled_periods);
	}
	limits->last_ns = sum.ns;
	limits->last_periods = sum.n_periods;
	limits->last_throttled_periods = sum.n_throttled_periods;
	limits->millicores = millicores == NO_QUOTA ? 0 : millicores;
	limits->cpu_group = (__u64)own;
}

static __always_inline void read_memory_limit(struct task_struct *task,
					      struct cgroup_limits *limits)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct mem_cgroup *group = NULL;
	__u64 id = bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id);
	bpf_probe_read_kernel(&group, sizeof(group),
			      (void *)set + bpf_core_field_offset(set->subsys) +
				      id * sizeof(group));
	if (!group)
		return;
	struct page_counter *counter = (void *)group + bpf_core_field_offset(group->memory);
	__u64 max_pages = ~0ULL, n_pages = 0;
#pragma nounroll
	for (int depth = 0; depth < MAX_CGROUP_DEPTH && counter; depth++) {
		__u64 max = BPF_CORE_READ(counter, max);
		if (max < max_pages) {
			max_pages = max;
			bpf_core_read(&n_pages, sizeof(n_pages), &counter->usage);
		}
		counter = BPF_CORE_READ(counter, parent);
	}
	limits->n_pages = n_pages;
	limits->max_pages = max_pages;
}

/*
 * For the current task. Does nothing if the limits were read just now, or are being read on another
 * CPU. It is global for the same reason as read_clues().
 */
__noinline int update_limits(__u64 target_id, __u64 now)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct cgroup_limits *limits = &shared.targets[target_id & (MAX_TARGETS - 1)].limits;
	__u64 last_ns = limits->read_ns;
	if (now < last_ns + LIMITS_INTERVAL_NS ||
	    __sync_val_compare_and_swap(&limits->read_ns, last_ns, now) != last_ns)
		return 0;
	if (bpf_core_field_exists(((struct task_group *)0)->cfs_bandwidth.throttled_time))
		read_cpu_limit(task, limits, now - last_ns);
	if (bpf_core_field_exists(((struct mem_cgroup *)0)->memory.max))
		read_memory_limit(task, limits);
	return 0;
}
