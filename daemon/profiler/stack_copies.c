#include "daemon/profiler/stack_copies.h"

#include "base/cleanup.h"

#include <string.h>

/* A record may take this long to reach the ring, when the host stalls. */
#define LATE_RECORD_NS DELTA_BASE_LASTS_NS

struct stack_copy {
	uint64_t time_ns, end_address;
	uint32_t serial, size, capacity;
	_Alignas(uint64_t) uint8_t bytes[]; /* the stack is at their end */
};

void stack_copies_deinit(struct stack_copies *copies)
{
	MAP_FOREACH(entry, &copies->threads)
		free(entry->pointer);
	map_deinit(&copies->threads);
	charge_release(&copies->memory);
	copies->n_bytes = 0;
}

static uint8_t *end_of(struct stack_copy *copy)
{
	return copy->bytes + copy->capacity;
}

/* Replaces `old`, which may be NULL, by a copy with room for `size`. NULL changes nothing. */
static struct stack_copy *enlarge(struct stack_copies *copies, uint32_t tid, struct stack_copy *old,
				  uint32_t size)
{
	uint32_t capacity = (size / DELTA_BLOCK_BYTES + 1) * DELTA_BLOCK_BYTES;
	size_t n_bytes = copies->n_bytes + capacity - (old ? old->capacity : 0);
	if (charge_cover(&copies->memory, n_bytes) < 0)
		return NULL;
	_cleanup_free_ struct stack_copy *copy = malloc(sizeof(*copy) + capacity);
	if (!copy || map_put_pointer(&copies->threads, tid, copy) < 0)
		return NULL;
	copies->n_bytes = n_bytes;
	copy->capacity = capacity;
	if (old)
		memcpy(end_of(copy) - old->size, end_of(old) - old->size, old->size);
	free(old);
	return TAKE_PTR(copy);
}

/* NULL if the thread's copy is not the one that the record builds on, or if there is no room. */
static struct stack_copy *find_copy(struct stack_copies *copies, const struct stack_record *record)
{
	uint32_t size = record->extent.size[0], n_unchanged = stack_record_unsent_bytes(record);
	struct stack_copy *copy = map_get_pointer(&copies->threads, record->record.tid);
	if (n_unchanged > 0 &&
	    (!copy || ((copy->serial + 1) & DELTA_SERIAL_MASK) != record->delta.serial ||
	     copy->end_address != record->extent.address[0] + size || copy->size < n_unchanged))
		return NULL;
	return copy && copy->capacity >= size ? copy
					      : enlarge(copies, record->record.tid, copy, size);
}

const uint8_t *stack_copies_restore(struct stack_copies *copies, const struct stack_record *record)
{
	const uint8_t *sent = (const uint8_t *)(record + 1);
	if (!record->delta.is_base)
		return sent;
	uint32_t size = record->extent.size[0], n_unchanged = stack_record_unsent_bytes(record);
	uint64_t end_address = record->extent.address[0] + size;
	if (copies->lock)
		pthread_mutex_lock(copies->lock);
	struct stack_copy *copy = find_copy(copies, record);
	if (copies->lock)
		pthread_mutex_unlock(copies->lock);
	if (!copy)
		return n_unchanged > 0 ? NULL : sent;

	copy->time_ns = record->time_ns;
	copy->end_address = end_address;
	copy->serial = record->delta.serial;
	copy->size = size;
	return memcpy(end_of(copy) - size, sent, size - n_unchanged);
}

void stack_copies_expire(struct stack_copies *copies, uint64_t time_ns)
{
	if (copies->threads.count == 0 || time_ns < copies->swept_ns + DELTA_BASE_LASTS_NS)
		return;
	copies->swept_ns = time_ns;
	struct map all = TAKE(copies->threads, (struct map){ 0 });
	MAP_FOREACH(entry, &all) {
		struct stack_copy *copy = entry->pointer;
		if (time_ns < copy->time_ns + DELTA_BASE_LASTS_NS + LATE_RECORD_NS &&
		    map_put_pointer(&copies->threads, entry->key, copy) >= 0)
			continue;
		copies->n_bytes -= copy->capacity;
		free(copy);
	}
	map_deinit(&all);
	charge_set(&copies->memory, copies->n_bytes);
}
