#include "daemon/runtime/coreclr/threads.h"

#include "base/map.h"

#define MAX_THREADS_CHECKED 32
#define MAX_THREADS_SEARCHED 4096
#define MIN_THREADS_CHECKED 2
#define COUNT_SLACK 8 /* threads come and go while the list is read */
#define THREAD_PREFIX_BYTES 640
#define NEVER_HIJACKED UINT64_C(0xcccccccccccccccc)

/* A Thread whose id is that of one of the process's live threads. */
struct live_thread {
	uint64_t thread, thread_pointer;
};

struct thread_list {
	struct live_thread live[MAX_THREADS_CHECKED];
	size_t n_live, n_listed;
	bool has_finalizer;
};

static int disagree(struct runtime_info *info, const char *what)
{
	return runtime_explain(info, -EAGAIN, "its threads are not laid out as in .NET %u: %s",
			       info->major, what);
}

static int read_thread_list(const struct target_memory *memory, const struct clr_layout *layout,
			    uint64_t store, uint64_t finalizer, const struct map *thread_pointers,
			    struct thread_list *list)
{
	uint64_t link = 0, milestone = 0;
	int r = memory_read_u64(memory, store + layout->store_first_link, &link);

	for (; r == 0 && link; list->n_listed++) {
		uint64_t thread = link - layout->link_destination;
		if (list->n_listed == RUNTIME_MAX_THREADS || link == milestone)
			return -ELOOP;
		/* Brent's cycle test. Attaching is retried, so a cycle must be cheap to find. */
		if (powerof2(list->n_listed))
			milestone = link;
		list->has_finalizer |= thread == finalizer;

		uint32_t os_id, gc_mode;
		if (list->n_live < MAX_THREADS_CHECKED &&
		    memory_read_u32(memory, thread + layout->thread_os_id, &os_id) == 0 &&
		    memory_read_u32(memory, thread + layout->thread_gc_mode, &gc_mode) == 0 &&
		    gc_mode <= 1 && map_get(thread_pointers, os_id))
			list->live[list->n_live++] =
				(struct live_thread){ thread, map_get(thread_pointers, os_id) };
		r = memory_read_u64(memory, thread + layout->thread_link, &link);
	}
	return r;
}

static int check_thread_store(const struct target_memory *memory, const struct clr_layout *layout,
			      const struct thread_address *threads, size_t n_threads,
			      struct thread_list *list, struct runtime_info *info)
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

	if (read_thread_list(memory, layout, store, finalizer, &thread_pointers, list) < 0)
		return disagree(info, "the thread list does not end");
	if (memory_read_u32(memory, store + layout->store_count, &count) < 0 ||
	    labs((long)count - (long)list->n_listed) > COUNT_SLACK + (long)list->n_listed / 8)
		return disagree(info, "the thread list and the thread count differ");
	if (!list->has_finalizer)
		return disagree(info, "the finalizer is not on the thread list");
	if (list->n_live < MIN_THREADS_CHECKED)
		return disagree(info, "the listed threads are not the process's");
	return 0;
}

/* The lowest word that holds each thread's own Thread is the one that the runtime uses. */
static int find_tls_offset(const struct target_memory *memory, const struct thread_list *list,
			   size_t block_size, struct runtime_probe *probe,
			   struct runtime_info *info)
{
	size_t n_words = MIN(block_size, TLS_MAX_BLOCK_BYTES) / sizeof(uint64_t);
	_cleanup_free_ uint64_t *words = calloc(n_words + 1, sizeof(*words));
	_cleanup_free_ uint8_t *votes = calloc(n_words + 1, sizeof(*votes));
	if (!words || !votes)
		return -ENOMEM;

	unsigned most = 0;
	for (size_t i = 0; i < list->n_live; i++) {
		const struct live_thread *live = &list->live[i];
		uint64_t block = tls_find_block(memory, probe, live->thread_pointer);
		if (!block || memory_read(memory, block, words, n_words * sizeof(*words)) < 0)
			continue;
		for (size_t word = 0; word < n_words; word++) {
			votes[word] += words[word] == live->thread;
			most = MAX(most, votes[word]);
		}
	}
	/* A majority is enough, because a thread that is starting or ending has no such word. */
	for (size_t word = 0; word < n_words; word++)
		if (votes[word] == most && most >= MIN_THREADS_CHECKED && 2 * most > list->n_live) {
			probe->tls_offset = (uint32_t)(word * sizeof(*words));
			return 0;
		}
	return disagree(info, "no thread-local word leads to them");
}

/*
 * No descriptor has the two fields that describe a hijack, but they are the only two neighbours
 * that start out with this filler. From .NET 11 on, arm64 has one word between them. A wrong guess
 * is harmless: a walk uses them only if they name the very stack word that it is reading.
 */
static void find_hijack_fields(const struct target_memory *memory, const struct thread_list *list,
			       struct runtime_probe *probe)
{
	for (size_t i = 0; i < list->n_live; i++) {
		uint64_t words[THREAD_PREFIX_BYTES / sizeof(uint64_t)];
		if (memory_read(memory, list->live[i].thread, words, sizeof(words)) < 0)
			continue;
		for (uint32_t word = 0; word + 2 < ARRAY_SIZE(words); word++) {
			uint32_t next = words[word + 1] == NEVER_HIJACKED ? word + 1 : word + 2;
			if (words[word] == NEVER_HIJACKED && words[next] == NEVER_HIJACKED) {
				probe->hijacked_return_offset = word * sizeof(*words);
				probe->hijacked_place_offset = next * sizeof(*words);
				return;
			}
		}
	}
}

int clr_threads_calibrate(const struct target_memory *memory, const struct clr_layout *layout,
			  const struct tls_module *module, const struct thread_address *threads,
			  size_t n_threads, struct runtime_probe *probe, struct runtime_info *info)
{
	struct thread_list list = { 0 };
	*probe = (struct runtime_probe){
		.layout = THREAD_LAYOUT_MODE_WORD,
		.trapped_mask = layout->trapped_mask,
		.state_offset = layout->thread_state,
		.gc_mode_offset = layout->thread_gc_mode,
		.frame_offset = layout->thread_frame,
		.os_id_offset = layout->thread_os_id,
	};

	int r = tls_prepare_probe(memory, module, threads, n_threads, probe, info);
	r = r ?: check_thread_store(memory, layout, threads, n_threads, &list, info);
	r = r ?: find_tls_offset(memory, &list, module->size, probe, info);
	if (r == 0)
		find_hijack_fields(memory, &list, probe);
	return r;
}

uint32_t clr_threads_find(const struct target_memory *memory, const struct clr_layout *layout,
			  uint32_t managed_id)
{
	uint64_t store, link = 0;
	int r = memory_read_u64(memory, layout->thread_store, &store);
	r = r ?: memory_read_u64(memory, store + layout->store_first_link, &link);
	for (unsigned i = 0; r == 0 && link && i < MAX_THREADS_SEARCHED; i++) {
		uint64_t thread = link - layout->link_destination;
		uint32_t id, os_id;
		r = memory_read_u32(memory, thread + layout->clues.managed_id_offset, &id);
		if (r == 0 && id == managed_id)
			return memory_read_u32(memory, thread + layout->thread_os_id, &os_id)
				       ? 0
				       : os_id;
		r = r ?: memory_read_u64(memory, thread + layout->thread_link, &link);
	}
	return 0;
}
