#include "daemon/runtime/coreclr/freeable.h"

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/runtime/variables.h"

#define METHOD_BITS 11
#define PAGE_BYTES 4096
/* With less left, a large request may already have been served from elsewhere. */
#define RESERVE_LEAST_LEFT (64 << 20)
#define HEAP_MAX_LEADING_WORDS 8
#define BLOCK_OVERHEAD_BYTES 96 /* the headers, padding and unwind info around a method */
#define ANY_NUMBER_OF_BYTES UINT64_MAX

/* No descriptor has the next three structures. Each is used only if its fields agree. */

/* The start of the runtime's ExecutableMemoryAllocator. */
struct reserve {
	uint64_t start, next;
	uint32_t size, left;
};

/* The part of a HostCodeHeap that follows a few pointers, whose number depends on the version. */
struct dynamic_heap {
	uint64_t base, committed_end, size;
	/* It starts as the size, and grows by each block that is freed. A full heap lowers it. */
	uint64_t largest_block_estimate;
	uint64_t n_blocks, free_list;
};

struct free_block {
	uint64_t next, size;
};

/* The start of the collector's gc_alloc_context, whose layout is part of its stable interface. */
struct allocation_context {
	uint64_t next, limit;
	uint64_t n_bytes; /* includes what is left up to the limit */
};

void freeable_deinit(struct freeable_code *freeable)
{
	free(TAKE_PTR(freeable->methods));
}

/* Leaves the address 0 while the finalizer thread has not started. */
static int find_finalizer_context(struct freeable_code *freeable)
{
	const struct clr_layout *layout = freeable->layout;
	uint64_t holder = 0;

	int r = memory_read_u64(freeable->memory, layout->finalizer_thread, &holder);
	if (r == 0 && holder && layout->thread_locals)
		r = memory_read_u64(freeable->memory, holder + layout->thread_locals, &holder);
	if (r == 0 && holder)
		freeable->finalizer_context = holder + layout->allocation_context;
	return r;
}

static void check_finalizer(struct freeable_code *freeable)
{
	struct allocation_context context = { 0 };

	int r = freeable->finalizer_context ? 0 : find_finalizer_context(freeable);
	if (r == 0 && freeable->finalizer_context)
		r = memory_read(freeable->memory, freeable->finalizer_context, &context,
				sizeof(context));
	uint64_t n_bytes = context.n_bytes - (context.limit - context.next);
	if (r < 0 || n_bytes != freeable->finalizer_bytes)
		freeable->finalizer_unchanged_since_ns = clock_now();
	freeable->finalizer_bytes = n_bytes;
}

void freeable_start_batch(struct freeable_code *freeable, uint64_t now_ns)
{
	freeable->batch_ns = now_ns;
	check_finalizer(freeable);
}

struct freeable_method *freeable_entry(struct freeable_code *freeable, uint64_t start)
{
	if (!freeable->methods)
		freeable->methods = calloc(1 << METHOD_BITS, sizeof(*freeable->methods));
	return freeable->methods ? &freeable->methods[hash_mix(0, start) >> (64 - METHOD_BITS)]
				 : NULL;
}

static bool is_reserve_with_room(const uint64_t *words, uint64_t unused)
{
	struct reserve reserve;
	memcpy(&reserve, words, sizeof(reserve));
	return reserve.start % PAGE_BYTES == 0 && reserve.left >= RESERVE_LEAST_LEFT &&
	       reserve.left < reserve.size &&
	       reserve.next - reserve.start == reserve.size - reserve.left;
}

static bool lies_in_reserve(struct freeable_code *freeable, uint64_t address)
{
	uint64_t words[VARIABLE_MAX_WORDS];

	if (!TAKE(freeable->searched_for_reserve, true))
		freeable->reserve = variables_search(freeable->memory, freeable->runtime,
						     VARIABLES_BYTES, is_reserve_with_room, 0);
	return freeable->reserve &&
	       memory_read(freeable->memory, freeable->reserve, words, sizeof(words)) == 0 &&
	       is_reserve_with_room(words, 0) && address >= words[0] && address < words[1];
}

static bool read_dynamic_heap(const struct freeable_code *freeable,
			      const struct code_location *location, struct dynamic_heap *heap)
{
	uint64_t address, words[HEAP_MAX_LEADING_WORDS + sizeof(*heap) / sizeof(uint64_t)];

	if (memory_read_u64(freeable->memory, location->jit.heap + freeable->layout->heap_allocator,
			    &address) < 0 ||
	    memory_read(freeable->memory, address, words, sizeof(words)) < 0)
		return false;
	for (size_t i = 0; i < HEAP_MAX_LEADING_WORDS; i++) {
		memcpy(heap, words + i, sizeof(*heap));
		if (heap->base == location->base - location->base % PAGE_BYTES)
			return location->jit.start < heap->committed_end &&
			       heap->committed_end - heap->base <= heap->size;
	}
	return false;
}

/* Adds up a heap's free blocks but the last, which also holds bytes that were never used. */
static bool sum_free_blocks(const struct freeable_code *freeable, const struct dynamic_heap *heap,
			    uint64_t method, uint64_t *total, uint64_t *largest_below_method)
{
	struct free_block block = { .next = heap->free_list };

	for (unsigned i = 0; block.next; i++) {
		uint64_t at = block.next;
		if (i == FREEABLE_MAX_FREE_BLOCKS ||
		    memory_read(freeable->memory, at, &block, sizeof(block)) < 0)
			return false;
		if (at + block.size != heap->committed_end)
			*total += block.size;
		if (at < method)
			*largest_below_method = MAX(*largest_below_method, block.size);
	}
	return true;
}

/* At most how many of a dynamic method's bytes have been another method's. */
static uint64_t count_reused_bytes(const struct freeable_code *freeable,
				   const struct code_location *location)
{
	struct dynamic_heap heap;
	uint64_t start = location->jit.start, n_free = 0, largest_below = 0;

	if (!read_dynamic_heap(freeable, location, &heap))
		return ANY_NUMBER_OF_BYTES;
	uint64_t n_freed = heap.largest_block_estimate - heap.size;
	if (n_freed == 0)
		return 0;
	if (n_freed > heap.size ||
	    !sum_free_blocks(freeable, &heap, start, &n_free, &largest_below) || n_free > n_freed)
		return ANY_NUMBER_OF_BYTES;
	/*
	 * The heap hands out the lowest block that fits. So a method that would fit lower down is
	 * older than that block's freeing, and in a heap that reuses little it is older than any.
	 */
	uint64_t n_reused = n_freed - n_free;
	uint64_t size = location->base + location->function.end - start + BLOCK_OVERHEAD_BYTES;
	return size <= largest_below && n_reused < n_free ? 0 : n_reused;
}

bool freeable_holds(const struct freeable_method *entry, uint64_t start,
		    const struct clr_method *method)
{
	return entry->start == start && entry->function == method->function &&
	       entry->serial == method->serial;
}

void freeable_update(struct freeable_code *freeable, struct freeable_method *entry, uint64_t start,
		     const struct code_location *location, const struct clr_method *method)
{
	if (freeable_holds(entry, start, method))
		return;
	struct freeable_method found = { start,
					 method->function,
					 .since_ns = clock_now(),
					 .n_reused_bytes = ANY_NUMBER_OF_BYTES,
					 .serial = method->serial,
					 .first_seen_ns = freeable->batch_ns };
	/* If this address was seen to hold another method, the new name holds only from now. */
	if (entry->start != start && lies_in_reserve(freeable, location->base))
		found.n_reused_bytes = method->dynamic ? count_reused_bytes(freeable, location) : 0;
	if (entry->start != start && found.n_reused_bytes > 0 && method->dynamic &&
	    !method->collectible) {
		check_finalizer(freeable);
		found.since_ns = freeable->finalizer_unchanged_since_ns;
	}
	*entry = found;
}

uint64_t freeable_valid_from(const struct freeable_method *method, struct code_address address,
			     uint64_t body_end)
{
	/*
	 * Blocks are cut from the front of free space, so only the start of a method can lie on
	 * reused bytes. A return address must also follow a call, which a smaller predecessor's
	 * hardly does.
	 */
	uint64_t offset = (address.is_return ? body_end : address.pc) - method->start;
	return offset >= method->n_reused_bytes ? 0 : method->since_ns;
}
