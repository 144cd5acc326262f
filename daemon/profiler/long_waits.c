/* Takes the stacks of threads that stay off their CPU, without waking or stopping them. */
#include "base/clock.h"
#include "daemon/process/memory.h"

static int probe_read(const void *source, uint64_t address, void *out, uint32_t size)
{
	return memory_read(source, address, out, size);
}
#define PROBE_READER
#include "daemon/profiler/batch.h"

/* Starting an iterator costs about as much as passing this many threads with one. */
#define THREADS_PER_ITERATOR 100
/* A wait whose stack cannot be had for this long goes on without it. */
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

static bool is_still_in(const struct thread_slot *slot, const struct long_wait *wait)
{
	return __atomic_load_n(&slot->off_since_ns, __ATOMIC_ACQUIRE) == wait->off_since_ns &&
	       slot->tid == wait->tid;
}

static void report(struct batch *batch, const struct long_wait *wait, bool runnable,
		   const struct unwind_input *input)
{
	struct shared_tables *tables = capture_tables(batch->capture);
	struct thread_slot *slot = &tables->threads[wait->slot];
	slot->reported_since_ns = wait->off_since_ns;
	__sync_bool_compare_and_swap(
		&tables->wait_buffer_owners[slot->wait_buffer % MAX_WAIT_BUFFERS], wait->slot + 1,
		WAIT_BUFFER_FREE);

	struct observation seen = {
		.tid = wait->tid,
		.activity = ACTIVITY_BLOCKED,
		.period_ns = batch->period_ns,
		.from_ns = tick_after(wait->off_since_ns, batch->period_ns),
		.to_ns = STILL_WAITING,
		.runnable_ns = STILL_WAITING,
	};
	/* When a thread was woken is known only once it runs; by now at the latest. */
	if (runnable)
		seen.runnable_ns =
			slot->preempted ? 0 : tick_after(input->time_ns, batch->period_ns);
	batch_observe(batch, seen, input);
}

/* `bytes` has room for STACK_COPY_MAX. */
static struct unwind_input read_thread(const struct batch *batch,
				       const struct thread_snapshot *snapshot, uint8_t *bytes)
{
	const struct target_memory *memory = process_memory(batch->process);
	const struct registers *registers = &snapshot->registers;
	struct stack_extent extent = stack_extent_of(registers->values[REGISTER_SP],
						     snapshot->stack_top, STACK_COPY_MAX);
	struct unwind_input input = {
		.time_ns = clock_now(),
		.registers = registers,
		.kernel_frames = (const uint64_t *)snapshot->kernel_frames,
		.n_kernel_frames = snapshot->n_kernel_frames,
	};
	for (size_t i = 0; i < ARRAY_SIZE(input.windows); bytes += extent.size[i++]) {
		copy_window(memory, extent.address[i], bytes, extent.size[i]);
		input.windows[i] =
			(struct stack_window){ extent.address[i], extent.size[i], bytes };
	}
	thread_probe_read(&batch->probe, memory, registers->thread_pointer, snapshot->tid,
			  &(struct thread_memo){ 0 }, &input.reading);
	return input;
}

static void take_stack(struct batch *batch, const struct long_wait *wait,
		       const struct thread_snapshot *snapshot, uint8_t *bytes)
{
	struct unwind_input input = read_thread(batch, snapshot, bytes);
	/* If it ran meanwhile the copy is torn, and the ring has the wait. */
	if (is_still_in(&capture_tables(batch->capture)->threads[wait->slot], wait))
		report(batch, wait, snapshot->runnable, &input);
}

static int compare_slots(const void *left, const void *right)
{
	const struct long_wait *a = left, *b = right;
	return (a->slot > b->slot) - (a->slot < b->slot);
}

void batch_snapshot_long_waits(struct batch *batch)
{
	if (batch->n_long_waits == 0)
		return;
	struct thread_slot *slots = capture_tables(batch->capture)->threads;
	const struct long_wait *first = batch->long_waits, *end = first + batch->n_long_waits;
	_cleanup_(buffer_deinit) struct buffer snapshots = { 0 };
	_cleanup_free_ uint8_t *bytes = malloc(STACK_COPY_MAX);

	bool one_by_one = (batch->n_long_waits - 1) * THREADS_PER_ITERATOR < batch->n_threads;
	for (const struct long_wait *wait = first; wait < end; wait++) {
		slots[wait->slot].snapshot_wanted = true;
		if (one_by_one)
			capture_visit_threads(batch->capture, THREADS_SNAPSHOT, batch->pid,
					      (pid_t)wait->daemon_tid, &snapshots);
	}
	if (!one_by_one)
		capture_visit_threads(batch->capture, THREADS_SNAPSHOT, batch->pid, 0, &snapshots);

	for (size_t i = 0; bytes && i < snapshots.size / sizeof(struct thread_snapshot); i++) {
		const struct thread_snapshot *snapshot =
			(const struct thread_snapshot *)snapshots.bytes + i;
		const struct long_wait *wait =
			bsearch(&(struct long_wait){ .slot = snapshot->slot }, first,
				batch->n_long_waits, sizeof(*first), compare_slots);
		if (wait)
			take_stack(batch, wait, snapshot, bytes);
	}

	uint64_t now = clock_now();
	for (const struct long_wait *wait = first; wait < end; wait++) {
		struct thread_slot *slot = &slots[wait->slot];
		slot->snapshot_wanted = false;
		if (slot->reported_since_ns == wait->off_since_ns)
			continue;
		uint64_t from_ns = tick_after(wait->off_since_ns, batch->period_ns);
		if (now > from_ns + GIVE_UP_NS && is_still_in(slot, wait))
			report(batch, wait, false, NULL);
		else
			batch->complete_until_ns = MIN(batch->complete_until_ns, from_ns);
	}
}

void batch_warm_up(struct batch *batch)
{
	_cleanup_(buffer_deinit) struct buffer snapshots = { 0 };
	_cleanup_free_ uint8_t *bytes = malloc(STACK_COPY_MAX);
	capture_visit_threads(batch->capture, THREADS_LIST, batch->pid, 0, &snapshots);
	size_t count = MIN(snapshots.size / sizeof(struct thread_snapshot), WARM_UP_THREADS);
	for (size_t i = 0; bytes && i < count; i++) {
		struct unwind_input input = read_thread(
			batch, (const struct thread_snapshot *)snapshots.bytes + i, bytes);
		stack_unref(unwinder_unwind(batch->unwinder, &input, &(enum unwind_stop){ 0 }));
	}
}
