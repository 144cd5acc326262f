#include "base/clock.h"
#include "base/memory.h"

/* bpf/thread_probe.h reads a thread's state through this, so it comes before the other headers. */
static int probe_read(const void *source, uint64_t address, void *out, uint32_t size)
{
	return memory_read(source, address, out, size);
}
#define PROBE_READER
#include "daemon/profiler/long_waits.h"

/* A wait whose stack cannot be read for this long is reported without it. */
#define GIVE_UP_NS (2 * NS_PER_SECOND)
#define WARM_UP_THREADS 16

static void copy_window(const struct target_memory *memory, uint64_t address, uint8_t *out,
			size_t size)
{
	if (size == 0 || memory_read(memory, address, out, size) >= 0)
		return;
	for (size_t chunk, done = 0; done < size; done += chunk) {
		chunk = MIN(STACK_PAGE_BYTES - (address + done) % STACK_PAGE_BYTES, size - done);
		if (memory_read(memory, address + done, out + done, chunk) < 0)
			memset(out + done, 0, chunk);
	}
}

/* `bytes` has room for STACK_COPY_MAX. `search` has its probe, or is NULL. */
static struct unwind_input read_thread(const struct thread_source *source, const __u64 *watches,
				       const struct thread_snapshot *snapshot, uint8_t *bytes,
				       struct request_search *search)
{
	const struct registers *registers = &snapshot->registers;
	struct stack_extent extent = stack_extent_of(registers->values[REGISTER_SP],
						     snapshot->stack_top, STACK_COPY_MAX);
	struct unwind_input input = {
		.time_ns = clock_now(),
		.comm = snapshot->comm,
		.registers = registers,
		.kernel_frames = (const uint64_t *)snapshot->kernel_frames,
		.n_kernel_frames = snapshot->n_kernel_frames,
	};
	for (size_t i = 0; i < ARRAY_SIZE(input.windows); bytes += extent.size[i++]) {
		copy_window(source->memory, extent.address[i], bytes, extent.size[i]);
		input.windows[i] =
			(struct stack_window){ extent.address[i], extent.size[i], bytes };
	}
	struct thread_memo memo = { 0 };
	thread_probe_read(&source->probe, source->memory, registers->thread_pointer, snapshot->tid,
			  &memo, &input.reading);
	clue_probe_read(&source->probe.clues, watches, source->memory, memo.thread, snapshot->tid,
			true, &input.clues);
	if (search && search->probe.task_type && memo.thread) {
		search->source = (uintptr_t)source->memory;
		request_search_run(search, memo.thread,
				   (const struct stack_words *)input.windows[0].bytes,
				   extent.size[0] / sizeof(uint64_t), registers);
		input.request = &search->clues;
	}
	return input;
}

static struct observation observation_of_wait(const struct open_wait *wait, uint64_t period_ns)
{
	return (struct observation){
		.tid = wait->tid,
		.activity = ACTIVITY_BLOCKED,
		.period_ns = period_ns,
		.from_ns = tick_after(wait->since_ns, period_ns),
		.to_ns = STILL_WAITING,
		.runnable_ns = STILL_WAITING,
	};
}

static int compare_threads(const void *left, const void *right)
{
	const struct open_wait *a = left, *b = right;
	return (a->thread_index > b->thread_index) - (a->thread_index < b->thread_index);
}

uint64_t long_waits_observe(const struct long_waits *waits, const struct thread_source *source,
			    uint64_t period_ns, struct observer *observer)
{
	if (waits->n_waits == 0)
		return UINT64_MAX;
	struct target_table *table = capture_target_table(source->capture);
	_cleanup_(buffer_deinit) struct buffer snapshots = { 0 };
	_cleanup_free_ uint8_t *bytes = malloc(STACK_COPY_MAX);
	const struct requests *requests = observer->inspector.requests;
	struct request_search search = { .probe = requests ? requests->probe
							   : (struct request_probe){ 0 } };
	thread_reader_snapshot_waits(capture_thread_reader(source->capture), source->pid,
				     waits->n_threads, waits->waits, waits->n_waits, &snapshots);

	for (size_t i = 0; bytes && i < snapshots.size / sizeof(struct thread_snapshot); i++) {
		const struct thread_snapshot *snapshot =
			(const struct thread_snapshot *)snapshots.bytes + i;
		const struct open_wait *wait =
			bsearch(&(struct open_wait){ .thread_index = snapshot->thread_index },
				waits->waits, waits->n_waits, sizeof(*wait), compare_threads);
		if (!wait)
			continue;
		__u64 watches[MAX_WATCHED_LOCKS];
		lock_table_list_watches(&observer->inspector.locks, wait->tid, watches);
		struct unwind_input input = read_thread(source, watches, snapshot, bytes, &search);
		/* If the thread ran meanwhile, the copy is torn, and the ring has the wait. */
		if (!open_wait_goes_on(table, wait))
			continue;
		open_wait_mark_reported(table, wait);
		struct observation observation = observation_of_wait(wait, period_ns);
		observation.from_ns = tick_after(snapshot->left_ns, period_ns);
		/*
		 * The time of a wake-up is known only once the thread runs, so the time of this
		 * snapshot stands in for it.
		 */
		if (snapshot->runnable)
			observation.runnable_ns =
				snapshot->preempted ? 0 : tick_after(input.time_ns, period_ns);
		observer_add(observer, observation, &input, wait);
	}

	uint64_t now = clock_now(), oldest_unknown_ns = UINT64_MAX;
	for (const struct open_wait *wait = waits->waits; wait < waits->waits + waits->n_waits;
	     wait++) {
		if (open_wait_is_reported(table, wait))
			continue;
		struct observation observation = observation_of_wait(wait, period_ns);
		if (now > observation.from_ns + GIVE_UP_NS && open_wait_goes_on(table, wait)) {
			open_wait_mark_reported(table, wait);
			observer_add(observer, observation, NULL, NULL);
		} else {
			oldest_unknown_ns = MIN(oldest_unknown_ns, observation.from_ns);
		}
	}
	return oldest_unknown_ns;
}

void warm_up_unwinder(struct unwinder *unwinder, const struct thread_source *source)
{
	_cleanup_(buffer_deinit) struct buffer snapshots = { 0 };
	_cleanup_free_ uint8_t *bytes = malloc(STACK_COPY_MAX);
	int n_threads =
		thread_reader_list(capture_thread_reader(source->capture), source->pid, &snapshots);
	for (int i = 0; bytes && i < MIN(n_threads, WARM_UP_THREADS); i++) {
		struct unwind_input input = read_thread(
			source, (__u64[MAX_WATCHED_LOCKS]){ 0 },
			(const struct thread_snapshot *)snapshots.bytes + i, bytes, NULL);
		stack_unref(unwinder_unwind(unwinder, &input, &(enum unwind_stop){ 0 }));
	}
}
