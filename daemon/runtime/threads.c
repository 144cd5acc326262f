#include "daemon/runtime/threads.h"

#include "base/map.h"

#define MAX_WITNESSES 32
#define MIN_WITNESSES 2
#define COUNT_SLACK 8 /* threads come and go while the list is read */
#define THREAD_PREFIX_BYTES 640
#define NEVER_HIJACKED UINT64_C(0xcccccccccccccccc)

/* A Thread that is known to belong to a live task. */
struct witness {
	uint64_t thread, thread_pointer;
};

struct census {
	struct witness witnesses[MAX_WITNESSES];
	size_t n_witnesses, n_listed;
	bool has_finalizer;
};

static int disagree(struct runtime_info *info, const char *what)
{
	return runtime_explain(info, -EAGAIN, "its threads are not laid out as in .NET %u: %s",
			       info->major, what);
}

static int take_census(const struct target_memory *memory, const struct clr_layout *layout,
		       uint64_t store, uint64_t finalizer, const struct map *thread_pointers,
		       struct census *census)
{
	uint64_t link = 0, milestone = 0;
	int r = memory_read_u64(memory, store + layout->store_first_link, &link);

	for (; r == 0 && link; census->n_listed++) {
		uint64_t thread = link - layout->thread_link;
		if (census->n_listed == RUNTIME_MAX_THREADS || link == milestone)
			return -ELOOP;
		/* Brent's test, since attaching is tried for ever and a cycle must stay cheap. */
		if (powerof2(census->n_listed))
			milestone = link;
		census->has_finalizer |= thread == finalizer;

		uint32_t os_id, mode;
		if (census->n_witnesses < MAX_WITNESSES &&
		    memory_read_u32(memory, thread + layout->thread_os_id, &os_id) == 0 &&
		    memory_read_u32(memory, thread + layout->thread_mode, &mode) == 0 &&
		    mode <= 1 && map_get(thread_pointers, os_id))
			census->witnesses[census->n_witnesses++] =
				(struct witness){ thread, map_get(thread_pointers, os_id) };
		r = memory_read_u64(memory, link, &link);
	}
	return r;
}

static int check_thread_store(const struct target_memory *memory, const struct clr_layout *layout,
			      const struct thread_address *threads, size_t n_threads,
			      struct census *census, struct runtime_info *info)
{
	uint64_t store, finalizer;
	uint32_t count;
	if (memory_read_u64(memory, layout->thread_store, &store) < 0 || !store ||
	    memory_read_u64(memory, layout->finalizer_thread, &finalizer) < 0 || !finalizer)
		return runtime_explain(info, -EAGAIN, RUNTIME_NOT_STARTED);

	_cleanup_(map_deinit) struct map thread_pointers = { 0 };
	for (size_t i = 0; i < n_threads; i++)
		if (threads[i].thread_pointer &&
		    map_put(&thread_pointers, threads[i].tid, threads[i].thread_pointer) < 0)
			return -ENOMEM;

	if (take_census(memory, layout, store, finalizer, &thread_pointers, census) < 0)
		return disagree(info, "the thread list does not end");
	if (memory_read_u32(memory, store + layout->store_count, &count) < 0 ||
	    labs((long)count - (long)census->n_listed) > COUNT_SLACK + (long)census->n_listed / 8)
		return disagree(info, "the thread list and the thread count differ");
	if (!census->has_finalizer)
		return disagree(info, "the finalizer is not on the thread list");
	if (census->n_witnesses < MIN_WITNESSES)
		return disagree(info, "the listed threads are not the process's");
	return 0;
}

/* The lowest slot that holds each thread's own Thread is the one that the runtime uses. */
static int find_tls_slot(const struct target_memory *memory, const struct census *census,
			 size_t block_size, struct thread_probe *probe, struct runtime_info *info)
{
	size_t n_slots = MIN(block_size, TLS_MAX_BLOCK_BYTES) / sizeof(uint64_t);
	_cleanup_free_ uint64_t *slots = calloc(n_slots + 1, sizeof(*slots));
	_cleanup_free_ uint8_t *votes = calloc(n_slots + 1, sizeof(*votes));
	if (!slots || !votes)
		return -ENOMEM;

	unsigned most = 0;
	for (size_t i = 0; i < census->n_witnesses; i++) {
		const struct witness *witness = &census->witnesses[i];
		uint64_t block = tls_find_block(memory, probe, witness->thread_pointer);
		if (!block || memory_read(memory, block, slots, n_slots * sizeof(*slots)) < 0)
			continue;
		for (size_t slot = 0; slot < n_slots; slot++) {
			votes[slot] += slots[slot] == witness->thread;
			most = MAX(most, votes[slot]);
		}
	}
	/* A thread that is just starting or ending has no vote. */
	for (size_t slot = 0; slot < n_slots; slot++)
		if (votes[slot] == most && most >= MIN_WITNESSES &&
		    2 * most > census->n_witnesses) {
			probe->tls_offset = (uint32_t)(slot * sizeof(*slots));
			return 0;
		}
	return disagree(info, "no thread-local slot leads to them");
}

/*
 * No descriptor has the two fields that record a hijack, but they are the only neighbours that
 * start out with this filler. They are used only if they name the very slot being read.
 */
static void find_hijack_fields(const struct target_memory *memory, const struct census *census,
			       struct thread_probe *probe)
{
	for (size_t i = 0; i < census->n_witnesses; i++) {
		uint64_t words[THREAD_PREFIX_BYTES / sizeof(uint64_t)];
		if (memory_read(memory, census->witnesses[i].thread, words, sizeof(words)) < 0)
			continue;
		for (uint32_t word = 1; word < ARRAY_SIZE(words); word++)
			if (words[word - 1] == NEVER_HIJACKED && words[word] == NEVER_HIJACKED) {
				probe->hijacked_return_offset = (word - 1) * sizeof(*words);
				probe->hijacked_slot_offset = word * sizeof(*words);
				return;
			}
	}
}

int clr_threads_calibrate(const struct target_memory *memory, const struct clr_layout *layout,
			  const struct tls_module *module, const struct thread_address *threads,
			  size_t n_threads, struct thread_probe *probe, struct runtime_info *info)
{
	struct census census = { 0 };
	*probe = (struct thread_probe){
		.layout = THREAD_LAYOUT_CORECLR,
		.trapped_mask = layout->trapped_mask,
		.state_offset = layout->thread_state,
		.mode_offset = layout->thread_mode,
		.frame_offset = layout->thread_frame,
		.os_id_offset = layout->thread_os_id,
	};

	int r = tls_prepare_probe(memory, module, threads, n_threads, probe, info);
	r = r ?: check_thread_store(memory, layout, threads, n_threads, &census, info);
	r = r ?: find_tls_slot(memory, &census, module->size, probe, info);
	if (r == 0)
		find_hijack_fields(memory, &census, probe);
	return r;
}
