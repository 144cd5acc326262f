#include "daemon/runtime/coreclr/thread_pool.h"

#include "daemon/arch/arch.h"

#define NAMESPACE "System.Threading"
/* The pool pads its hot fields apart, by what the runtime takes for the CPU's cache line. */
#define PADDING_BYTES BY_CPU(64, 128)
#define MAX_SEGMENTS 64	   /* of one queue; each has twice the room of the last, up to a million */
#define MAX_QUEUES_READ 64 /* of one array; more are sampled */
#define MAX_QUEUES 65536

struct thread_counts {
	int16_t n_busy, n_existing, goal;
};

static uint64_t read_static(struct clr_objects *objects, struct lookup *lookup,
			    const char *namespace, const char *type, const char *field)
{
	uint64_t module = objects_core_library(objects, lookup);
	return objects_read_static(objects, lookup,
				   objects_find_type(objects, lookup, module, namespace, type),
				   field);
}

/* Heads and tails only ever count up, and a segment that is full has a jump added to its tail. */
static uint64_t count_shared_queue(struct clr_objects *objects, struct lookup *lookup,
				   uint64_t queue)
{
	struct reader *reader = &lookup->reader;
	uint64_t count = 0, segment = objects_read_reference(objects, lookup, queue, "_head");
	for (unsigned i = 0; segment && i < MAX_SEGMENTS; i++) {
		uint64_t ends = objects_field(objects, lookup, segment, "_headAndTail");
		uint32_t room = objects_read_u32(objects, lookup, segment, "_slotsMask") + 1;
		uint32_t head = reader_u32(reader, ends + PADDING_BYTES);
		uint32_t length = reader_u32(reader, ends + 2 * PADDING_BYTES) - head;
		count += MIN(length > room ? length - 2 * room : length, room);
		segment = objects_read_reference(objects, lookup, segment, "_nextSegment");
	}
	return count;
}

static uint64_t count_local_queue(struct clr_objects *objects, struct lookup *lookup,
				  uint64_t queue)
{
	uint32_t head = objects_read_u32(objects, lookup, queue, "m_headIndex");
	return MAX((int32_t)(objects_read_u32(objects, lookup, queue, "m_tailIndex") - head), 0);
}

static uint64_t count_queues(struct clr_objects *objects, struct lookup *lookup, uint64_t array,
			     uint64_t (*count)(struct clr_objects *, struct lookup *, uint64_t))
{
	struct reader *reader = &lookup->reader;
	uint32_t length = array ? reader_u32(reader, array + ARRAY_LENGTH_OFFSET) : 0;
	uint64_t sum = 0, n_read = MIN(length, MAX_QUEUES_READ);
	if (length > MAX_QUEUES)
		reader_fail(reader, -EBADMSG);
	for (uint64_t i = 0; i < n_read; i++)
		sum += count(objects, lookup,
			     reader_u64(reader, array + ARRAY_ITEMS_OFFSET +
							i * length / n_read * sizeof(uint64_t)));
	return n_read ? sum * length / n_read : 0;
}

/* .NET 8 has another name for the field. */
static uint64_t find_local_queues(struct clr_objects *objects, struct lookup *lookup)
{
	struct lookup attempt = *lookup;
	return read_static(objects, &attempt, "ThreadPoolWorkQueue", "WorkStealingQueueList",
			   "_queues")
		       ?: read_static(objects, lookup, "ThreadPoolWorkQueue",
				      "WorkStealingQueueList", "s_queues");
}

static uint64_t count_queued_work(struct clr_objects *objects, struct lookup *lookup)
{
	static const char *const shared[] = { "workItems", "highPriorityWorkItems",
					      "lowPriorityWorkItems" };
	uint64_t queues = read_static(objects, lookup, NAMESPACE, "ThreadPool", "s_workQueue");
	uint64_t count = count_shared_queue(
		objects, lookup, objects_read_reference(objects, lookup, queues, shared[0]));
	for (size_t i = 1; i < ARRAY_SIZE(shared); i++) {
		uint64_t field = objects_optional_field(objects, lookup, queues, shared[i]);
		uint64_t queue = field ? reader_u64(&lookup->reader, field) : 0;
		count += queue ? count_shared_queue(objects, lookup, queue) : 0;
	}
	count += count_queues(
		objects, lookup,
		objects_read_reference(objects, lookup, queues, "_assignableWorkItemQueues"),
		count_shared_queue);
	return count +
	       count_queues(objects, lookup, find_local_queues(objects, lookup), count_local_queue);
}

int clr_thread_pool_read(struct clr_objects *objects, struct values *levels)
{
	struct lookup lookup = objects_start_lookup(objects);
	struct thread_counts counts;
	uint64_t pool = read_static(objects, &lookup, NAMESPACE, "PortableThreadPool",
				    "ThreadPoolInstance");
	reader_bytes(&lookup.reader,
		     objects_field(objects, &lookup, pool, "_separated") + PADDING_BYTES, &counts,
		     sizeof(counts));
	if (lookup.reader.error || counts.n_existing < 0)
		return lookup.reader.error ?: -EBADMSG;
	values_set(levels, METRIC_POOL_THREADS, counts.n_existing);
	values_set(levels, METRIC_POOL_BUSY_THREADS,
		   MIN(counts.n_busy & INT16_MAX, counts.n_existing));

	uint64_t n_queued = count_queued_work(objects, &lookup);
	if (!lookup.reader.error)
		values_set(levels, METRIC_QUEUED_WORK, n_queued);
	return 0;
}
