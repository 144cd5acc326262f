#include "daemon/capture/target_table.h"

#include "base/charge.h"
#include "base/cleanup.h"

#include <bpf/bpf.h>

#define UNLIMITED_PAGES (UINT64_C(1) << 40) /* the kernel's value for no limit is above this */

struct captured_target {
	struct target_table *table;
	struct target_entry *entry;
	void *owner;
	struct kernel_losses reported;
};

/* The daemon's part of the user_entry with the same index. */
struct table_user {
	uid_t uid;
	unsigned n_targets;
};

struct target_table {
	struct shared_tables *shared;
	int pid_map_fd;
	unsigned n_wait_buffers;
	uint32_t generation;
	unsigned n_users; /* no user past this was ever handed out */
	struct table_user users[MAX_USERS];
	struct captured_target targets[MAX_TARGETS];
};

int target_table_new(struct target_table **out, struct shared_tables *shared, int pid_map_fd,
		     unsigned n_wait_buffers)
{
	struct target_table *table = calloc(1, sizeof(*table));
	if (!table)
		return -ENOMEM;
	table->shared = shared;
	table->pid_map_fd = pid_map_fd;
	table->n_wait_buffers = n_wait_buffers;
	*out = table;
	return 0;
}

void target_table_free(struct target_table *table)
{
	free(table);
}

static uint32_t new_id(const struct captured_target *target)
{
	struct target_table *table = target->table;
	table->generation = table->generation % (UINT32_MAX / MAX_TARGETS) + 1;
	return table->generation * MAX_TARGETS + (uint32_t)(target - table->targets);
}

static void share_thread_entries(struct target_table *table)
{
	struct user_entry *entries = table->shared->users;
	uint64_t total = 0;
	for (unsigned i = 0; i < table->n_users; i++)
		total += entries[i].n_threads;
	for (unsigned i = 0; i < table->n_users; i++)
		entries[i].max_threads = fair_share(table->users[i].uid, MAX_THREADS,
						    total - MIN(entries[i].n_threads, total));
}

/* Returns the user's index. Threads outlive their target's entry, and go on counting. */
static int find_or_add_user(struct target_table *table, uid_t uid)
{
	unsigned unused = table->n_users;
	for (unsigned i = 0; i < table->n_users; i++) {
		if (table->users[i].uid == uid)
			return (int)i;
		if (table->users[i].n_targets == 0 && table->shared->users[i].n_threads == 0)
			unused = i;
	}
	if (unused == MAX_USERS)
		return -ENOSPC;
	table->n_users = MAX(table->n_users, unused + 1);
	table->users[unused].uid = uid;
	return (int)unused;
}

static void update_hint(struct target_table *table, uint32_t kernel_pid)
{
	const struct target_entry *entries = table->shared->targets;
	uint16_t hint = 0;
	for (unsigned i = 0; i < MAX_TARGETS; i++)
		if (entries[i].id &&
		    entries[i].identity.kernel_pid % N_PID_HINTS == kernel_pid % N_PID_HINTS)
			hint = hint ? SEVERAL_TARGETS : i + 1;
	__atomic_store_n(&table->shared->target_hints[kernel_pid % N_PID_HINTS], hint,
			 __ATOMIC_RELEASE);
}

int target_table_add(struct target_table *table, const struct process_identity *identity, uid_t uid,
		     void *owner, struct captured_target **out)
{
	struct target_entry *entries = table->shared->targets;
	uint32_t index = 0;
	while (entries[index].id)
		if (++index == MAX_TARGETS)
			return -ENOSPC;
	int user_index = find_or_add_user(table, uid);
	if (user_index < 0)
		return user_index;
	entries[index] = (struct target_entry){ .identity = *identity, .user_index = user_index };
	int r = bpf_map_update_elem(table->pid_map_fd, &identity->kernel_pid, &index, BPF_ANY);
	if (r < 0)
		return r;

	struct captured_target *target = &table->targets[index];
	*target = (struct captured_target){ .table = table,
					    .entry = &entries[index],
					    .owner = owner };
	__atomic_store_n(&target->entry->id, new_id(target), __ATOMIC_RELEASE);
	update_hint(table, identity->kernel_pid);
	table->users[user_index].n_targets++;
	share_thread_entries(table);
	*out = target;
	return 0;
}

void target_table_remove(struct captured_target *target)
{
	struct target_table *table = target->table;
	struct target_entry *entry = target->entry;
	uint32_t index;
	/* The pid may already be another target's. */
	if (bpf_map_lookup_elem(table->pid_map_fd, &entry->identity.kernel_pid, &index) == 0 &&
	    index == entry->id % MAX_TARGETS)
		bpf_map_delete_elem(table->pid_map_fd, &entry->identity.kernel_pid);
	entry->period_ns = 0;
	entry->id = 0;
	update_hint(table, entry->identity.kernel_pid);
	captured_target_ignore_waits(target);
	table->users[entry->user_index].n_targets--;
}

void *target_table_find_owner(const struct target_table *table, const struct record *record)
{
	uint32_t id = record->target_id, index = id % MAX_TARGETS;
	return id && table->shared->targets[index].id == id ? table->targets[index].owner : NULL;
}

void captured_target_set_probe(struct captured_target *target, const struct thread_probe *probe)
{
	thread_probe_publish(&target->entry->probe, probe);
}

void captured_target_set_request_probe(struct captured_target *target,
				       const struct request_probe *probe)
{
	target->entry->requests = *probe;
}

void captured_target_set_period(struct captured_target *target, uint64_t period_ns)
{
	__atomic_store_n(&target->entry->period_ns, period_ns, __ATOMIC_RELEASE);
}

void captured_target_set_static_tls(struct captured_target *target, uint64_t n_bytes)
{
	target->entry->static_tls_bytes = n_bytes;
}

void captured_target_restart_deltas(struct captured_target *target)
{
	__atomic_store_n(&target->entry->delta_epoch, target->entry->delta_epoch % UINT32_MAX + 1,
			 __ATOMIC_RELAXED);
}

uint32_t captured_target_id(const struct captured_target *target)
{
	return target->entry->id;
}

void captured_target_watch_locks(struct captured_target *target, const __u64 *watches)
{
	for (size_t i = 0; i < MAX_WATCHED_LOCKS; i++)
		__atomic_store_n(&target->entry->watched_locks[i], watches[i], __ATOMIC_RELAXED);
}

void captured_target_read_limits(const struct captured_target *target, struct values *values)
{
	const struct cgroup_limits limits = target->entry->limits;
	if (limits.cpu_group) {
		values_set(values, METRIC_QUOTA_MILLICORES, limits.millicores);
		values_set(values, METRIC_THROTTLED_NS, limits.throttled_ns);
		values_set(values, METRIC_QUOTA_PERIODS, limits.n_periods);
		values_set(values, METRIC_THROTTLED_PERIODS, limits.n_throttled_periods);
	}
	if (!limits.max_pages)
		return;
	uint64_t page_bytes = limits.max_pages < UNLIMITED_PAGES ? getpagesize() : 0;
	values_set(values, METRIC_MEMORY_LIMIT_BYTES, limits.max_pages * page_bytes);
	values_set(values, METRIC_CGROUP_BYTES, limits.n_pages * page_bytes);
}

struct exit_note captured_target_exit(const struct captured_target *target)
{
	return target->entry->exit;
}

void captured_target_follow_waits(struct captured_target *target, uint64_t since_ns)
{
	target->entry->waits_since_ns = since_ns;
	__atomic_store_n(&target->entry->wait_epoch, new_id(target), __ATOMIC_RELEASE);
}

/* The target whose waits the thread is followed for, or NULL if its entry is out of date. */
static struct captured_target *target_of_thread(struct target_table *table,
						const struct thread_entry *thread)
{
	uint32_t epoch = __atomic_load_n(&thread->wait_epoch, __ATOMIC_ACQUIRE);
	uint32_t index = epoch % MAX_TARGETS;
	return epoch && table->shared->targets[index].wait_epoch == epoch ? &table->targets[index]
									  : NULL;
}

void captured_target_ignore_waits(struct captured_target *target)
{
	struct target_table *table = target->table;
	if (!TAKE(target->entry->wait_epoch, 0))
		return;
	/* The end of a wait that is not followed any more will not release its buffer. */
	for (uint32_t i = 0; i < table->n_wait_buffers; i++) {
		__u64 *owner_word = &table->shared->wait_buffer_owners[i];
		__u64 owner = __atomic_load_n(owner_word, __ATOMIC_RELAXED);
		if (owner != WAIT_BUFFER_FREE && owner <= MAX_THREADS &&
		    !target_of_thread(table, &table->shared->threads[owner - 1]))
			__sync_bool_compare_and_swap(owner_word, owner, WAIT_BUFFER_FREE);
	}
}

struct kernel_losses captured_target_take_losses(struct captured_target *target)
{
	struct kernel_losses total = { target->entry->n_dropped,
				       target->entry->n_unfollowed_waits };
	struct kernel_losses before = TAKE(target->reported, total);
	return (struct kernel_losses){ total.n_dropped_records - before.n_dropped_records,
				       total.n_unfollowed_waits - before.n_unfollowed_waits };
}

void target_table_scan_threads(struct target_table *table, thread_visitor *visit)
{
	share_thread_entries(table);
	uint32_t n_threads = MIN(table->shared->n_threads_used, MAX_THREADS);
	for (uint32_t i = 0; i < n_threads; i++) {
		const struct thread_entry *thread = &table->shared->threads[i];
		const struct captured_target *target = target_of_thread(table, thread);
		if (!target)
			continue;
		uint64_t since_ns = __atomic_load_n(&thread->seen_ns, __ATOMIC_ACQUIRE);
		struct open_wait wait = { i, thread->tid, thread->daemon_tid, since_ns };
		visit(target->owner, &wait, open_wait_is_reported(table, &wait));
	}
}

bool open_wait_goes_on(const struct target_table *table, const struct open_wait *wait)
{
	const struct thread_entry *thread = &table->shared->threads[wait->thread_index];
#ifndef __SANITIZE_THREAD__ /* gcc refuses fences there */
	/* The caller's copy of the stack must be complete before the wait is checked. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
#endif
	return __atomic_load_n(&thread->seen_ns, __ATOMIC_ACQUIRE) == wait->since_ns &&
	       thread->tid == wait->tid;
}

bool open_wait_is_reported(const struct target_table *table, const struct open_wait *wait)
{
	const struct thread_entry *thread = &table->shared->threads[wait->thread_index];
	return __atomic_load_n(&thread->reported_since_ns, __ATOMIC_RELAXED) == wait->since_ns;
}

void open_wait_mark_reported(struct target_table *table, const struct open_wait *wait)
{
	struct thread_entry *thread = &table->shared->threads[wait->thread_index];
	__atomic_store_n(&thread->reported_since_ns, wait->since_ns, __ATOMIC_RELAXED);
	__sync_bool_compare_and_swap(
		&table->shared->wait_buffer_owners[thread->wait_buffer % MAX_WAIT_BUFFERS],
		wait->thread_index + 1, WAIT_BUFFER_FREE);
}

bool target_table_forget_report(struct target_table *table, uint32_t target_id, uint32_t tid)
{
	uint32_t n_threads = MIN(table->shared->n_threads_used, MAX_THREADS);
	for (uint32_t i = 0; i < n_threads; i++) {
		struct thread_entry *thread = &table->shared->threads[i];
		if (thread->tid != tid ||
		    target_of_thread(table, thread) != &table->targets[target_id % MAX_TARGETS])
			continue;
		__u64 since_ns = __atomic_load_n(&thread->seen_ns, __ATOMIC_ACQUIRE);
		return __sync_bool_compare_and_swap(&thread->reported_since_ns, since_ns, 0);
	}
	return false;
}

void open_wait_want_snapshot(struct target_table *table, const struct open_wait *wait, bool wanted)
{
	__atomic_store_n(&table->shared->threads[wait->thread_index].snapshot_wanted, wanted,
			 __ATOMIC_RELAXED);
}
