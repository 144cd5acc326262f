#include "daemon/runtime/coreclr/freeable.h"

#include "base/clock.h"
#include "base/hash.h"

#define METHOD_BITS 11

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

static uint64_t allocator_known_since(struct freeable_code *freeable, uint64_t number)
{
	struct allocator_milestone *kept = freeable->allocators;
	const size_t last = FREEABLE_ALLOCATORS_KEPT - 1;

	for (size_t i = 0; i <= last; i++)
		if (number <= kept[i].number)
			return kept[i].seen_ns;
	memmove(kept, kept + 1, last * sizeof(*kept));
	kept[last] = (struct allocator_milestone){ number, clock_now() };
	return kept[last].seen_ns;
}

static uint64_t method_known_since(struct freeable_code *freeable, const struct clr_method *method)
{
	if (!method->dynamic && method->allocator_number)
		return allocator_known_since(freeable, method->allocator_number);
	if (!method->dynamic || method->collectible)
		return clock_now();
	check_finalizer(freeable);
	return freeable->finalizer_unchanged_since_ns;
}

void freeable_update(struct freeable_code *freeable, struct freeable_method *entry, uint64_t start,
		     const struct clr_method *method)
{
	if (entry->start == start && entry->function == method->function)
		return;
	uint64_t since_ns = method_known_since(freeable, method);
	/* Whatever the signs say, another method was here when the address was last read. */
	if (entry->start == start && since_ns <= entry->batch_ns)
		since_ns = clock_now();
	*entry = (struct freeable_method){ start, method->function, .since_ns = since_ns };
}
