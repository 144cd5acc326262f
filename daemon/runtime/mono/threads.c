#include "daemon/runtime/mono/threads.h"

#include "daemon/runtime/managed_string.h"
#include "daemon/runtime/mono/layout.h"
#include "symbols/metadata/reader.h"

#define MAX_WORDS_TRIED 4096 /* in the TLS of all threads together */
#define MAX_THREADS_CHECKED 64

enum state {
	STATE_STARTING,
	STATE_DETACHED,
	STATE_RUNNING,
	STATE_SUSPENDED_BY_SIGNAL,
	STATE_SUSPENDED_ITSELF,
	STATE_ASKED_TO_SUSPEND,
	STATE_BLOCKING,
	STATE_LAST_BLOCKING = 9,
};

#define STATES(first, last) ((2u << (last)) - (1u << (first)))
/* As in CoreCLR, a thread that a collection stopped in managed code stays Managed. */
#define RUNNING_STATES STATES(STATE_RUNNING, STATE_ASKED_TO_SUSPEND)
#define BLOCKING_STATES STATES(STATE_BLOCKING, STATE_LAST_BLOCKING)
#define ABSENT_STATES STATES(STATE_STARTING, STATE_DETACHED)

/* The thread's state, or -1 unless `object` is that thread's. */
static int read_state(const struct target_memory *memory, uint64_t object, uint32_t record_offset,
		      uint64_t thread_pointer)
{
	struct reader reader = { .memory = memory };
	if (reader_u64(&reader, object + record_offset - MONO_THREAD_ID_BEFORE_RECORD) !=
	    thread_pointer)
		return -1;
	uint64_t record = reader_u64(&reader, object + record_offset);
	unsigned state = reader_u32(&reader, record + MONO_RECORD_STATE) & THREAD_STATE_NUMBER;
	bool is_own = reader_u64(&reader, record + MONO_RECORD_ID) == thread_pointer;
	return is_own && !reader.error && state <= STATE_LAST_BLOCKING ? (int)state : -1;
}

static bool search_block(const struct target_memory *memory, const uint64_t *words, size_t n_words,
			 uint64_t thread_pointer, unsigned *budget, struct runtime_probe *probe)
{
	static const uint32_t offsets[] = { MONO_THREAD_RECORD_IN_6_8, MONO_THREAD_RECORD_IN_6_12 };

	for (size_t i = 0; i<n_words && * budget> 0; i++) {
		*budget -= words[i] != 0;
		for (size_t k = 0; words[i] && k < ARRAY_SIZE(offsets); k++) {
			if (read_state(memory, words[i], offsets[k], thread_pointer) < 0)
				continue;
			probe->tls_offset = i * sizeof(*words);
			probe->record_offset = offsets[k];
			return true;
		}
	}
	return false;
}

static int find_variable(const struct target_memory *memory, const struct tls_module *tls,
			 const struct thread_address *threads, size_t n_threads,
			 struct runtime_probe *probe)
{
	size_t n_words = MIN(tls->size, TLS_MAX_BLOCK_BYTES) / sizeof(uint64_t);
	_cleanup_free_ uint64_t *words = calloc(n_words + 1, sizeof(*words));
	unsigned budget = MAX_WORDS_TRIED;

	if (!words)
		return -ENOMEM;
	for (size_t i = 0; i < n_threads && budget > 0; i++) {
		uint64_t block = tls_find_block(memory, probe, threads[i].thread_pointer);
		if (block && memory_read(memory, block, words, n_words * sizeof(*words)) == 0 &&
		    search_block(memory, words, n_words, threads[i].thread_pointer, &budget, probe))
			return 0;
	}
	return -EAGAIN;
}

/* 0 for a thread that Mono does not know. */
static uint64_t find_object(const struct target_memory *memory, const struct runtime_probe *probe,
			    uint64_t thread_pointer)
{
	uint64_t block = tls_find_block(memory, probe, thread_pointer);
	return block ? reader_u64(&(struct reader){ .memory = memory }, block + probe->tls_offset)
		     : 0;
}

/* A thread that is starting or ending may disagree, so most must agree and not all. */
static bool threads_agree(const struct target_memory *memory, const struct runtime_probe *probe,
			  unsigned possible_states, const struct thread_address *threads,
			  size_t n_threads)
{
	size_t n_checked = 0, n_agreeing = 0;
	for (size_t i = 0; i < n_threads && n_checked < MAX_THREADS_CHECKED; i++) {
		uint64_t pointer = threads[i].thread_pointer;
		uint64_t object = find_object(memory, probe, pointer);
		int state = object ? read_state(memory, object, probe->record_offset, pointer) : -1;
		if (state >= 0 && !(possible_states >> state & 1))
			return false;
		n_checked += object != 0;
		n_agreeing += state >= 0;
	}
	return 2 * n_agreeing > n_checked;
}

int mono_threads_calibrate(const struct target_memory *memory, const struct tls_module *tls,
			   enum mono_suspension suspension, const struct thread_address *threads,
			   size_t n_threads, struct runtime_probe *probe, struct runtime_info *info)
{
	bool has_states = suspension != MONO_PREEMPTIVE;

	*probe = (struct runtime_probe){
		.layout = THREAD_LAYOUT_STATE_MACHINE,
		.state_offset = MONO_RECORD_STATE,
		.os_id_offset = MONO_RECORD_ID,
		.managed_states = has_states ? RUNNING_STATES : 0,
		.external_states = ABSENT_STATES | (has_states ? BLOCKING_STATES : 0),
	};
	int r = tls_prepare_probe(memory, tls, threads, n_threads, probe, info);
	if (r < 0)
		return r;
	r = find_variable(memory, tls, threads, n_threads, probe);
	if (r == -ENOMEM)
		return r;
	if (r < 0 || !threads_agree(memory, probe, RUNNING_STATES | probe->external_states, threads,
				    n_threads))
		return runtime_explain(info, -EAGAIN,
				       "its threads have not started, or are not laid out as in "
				       "Mono %d.%d to %d.%d",
				       MONO_MAJOR, MONO_OLDEST_MINOR, MONO_MAJOR,
				       MONO_NEWEST_MINOR);
	return 0;
}

int mono_thread_name_read(const struct target_memory *memory, const struct runtime_probe *probe,
			  const struct named_thread *thread, struct buffer *name)
{
	struct reader reader = { .memory = memory };
	uint64_t object = find_object(memory, probe, thread->thread_pointer);
	if (!object || read_state(memory, object, probe->record_offset, thread->thread_pointer) < 0)
		return -ENOENT;

	uint64_t text = reader_u64(&reader, object + MONO_THREAD_NAME);
	if (!text)
		return reader.error ?: -ENODATA;
	reader_string(&reader, text, 1, MANAGED_STRING_MAX_LENGTH, name);
	/* A thread that is renamed frees its old name. */
	if (reader_u64(&reader, object + MONO_THREAD_NAME) != text)
		reader_fail(&reader, -ESTALE);
	return name->failed ? -ENOMEM : reader.error;
}
