#include "daemon/runtime/nativeaot/threads.h"

/* From the link to the exception list: .NET 8 and 9 have a handle first, and then the hijack. */
#define GAP_WITH_HANDLE 40
#define GAP_WITHOUT_HANDLE 24
#define FRAME_THREAD_OFFSET 16 /* a transition frame is pc, fp, and its Thread */
/* Stands for the frame of a thread that is attached but has no managed code on its stack. */
#define NO_MANAGED_FRAMES UINT64_MAX
#define STATE_FLAGS_MASK 0xffff

#define MAX_THREADS_CHECKED 64
#define MAX_THREADS_SEARCHED 1024

/* What one thread says about the offsets of its state and its frame. */
enum evidence {
	EVIDENCE_NONE,	     /* it is starting or ending */
	EVIDENCE_CONSISTENT, /* it is attached, and has no frame to check */
	EVIDENCE_AGAINST,
	EVIDENCE_PROOF, /* it has a frame that points back at it */
};

static size_t list_threads(const struct target_memory *memory, const struct aot_layout *layout,
			   uint64_t listed[MAX_THREADS_CHECKED])
{
	uint64_t store = 0, thread = 0;
	size_t count = 0;

	int r = memory_read_u64(memory, layout->thread_store, &store);
	r = r ?: memory_read_u64(memory, store + layout->store_first_thread, &thread);
	for (; r == 0 && thread && count < MAX_THREADS_CHECKED; count++) {
		listed[count] = thread;
		r = memory_read_u64(memory, thread + layout->thread_next, &thread);
	}
	return count;
}

/* Without a thread store, a Thread is found in a TLS block by its state and its thread id. */
static size_t recognise_threads(const struct target_memory *memory, const struct aot_layout *layout,
				const struct tls_module *module, const struct runtime_probe *probe,
				const struct thread_address *threads, size_t n_threads,
				uint64_t found[MAX_THREADS_CHECKED])
{
	size_t size = MIN(module->size, TLS_MAX_BLOCK_BYTES), count = 0;
	_cleanup_free_ uint64_t *words = calloc(1, size + sizeof(*words));

	for (size_t i = 0; words && i < MIN(n_threads, MAX_THREADS_SEARCHED); i++) {
		uint64_t block = tls_find_block(memory, probe, threads[i].thread_pointer);
		if (!block || memory_read(memory, block, words, size) < 0)
			continue;
		for (size_t at = 0; at + layout->thread_os_id < size && count < MAX_THREADS_CHECKED;
		     at += sizeof(*words)) {
			uint32_t state =
				(uint32_t)words[(at + layout->thread_state) / sizeof(*words)];
			if (words[(at + layout->thread_os_id) / sizeof(*words)] == threads[i].tid &&
			    state & THREAD_STATE_ATTACHED && !(state & ~STATE_FLAGS_MASK))
				found[count++] = block + at;
		}
	}
	return count;
}

static enum evidence examine(const struct target_memory *memory, const struct aot_layout *layout,
			     uint64_t thread)
{
	uint64_t frame, owner;
	uint32_t state;

	if (memory_read_u32(memory, thread + layout->thread_state, &state) < 0 ||
	    memory_read_u64(memory, thread + layout->thread_frame, &frame) < 0 ||
	    !(state & THREAD_STATE_ATTACHED))
		return EVIDENCE_NONE;
	if (state & ~STATE_FLAGS_MASK)
		return EVIDENCE_AGAINST;
	if (frame == 0 || frame == NO_MANAGED_FRAMES)
		return EVIDENCE_CONSISTENT;
	return memory_read_u64(memory, frame + FRAME_THREAD_OFFSET, &owner) == 0 && owner == thread
		       ? EVIDENCE_PROOF
		       : EVIDENCE_AGAINST;
}

/*
 * Every listed Thread must lie in some task's TLS block, at one and the same offset. A program that
 * spins in managed code before its first GC has no transition frame at all, so none is required.
 */
static int check_threads(const struct target_memory *memory, const struct aot_layout *layout,
			 const struct tls_module *module, const struct thread_address *threads,
			 size_t n_threads, struct runtime_probe *probe, struct runtime_info *info)
{
	uint64_t listed[MAX_THREADS_CHECKED];
	size_t n_listed = !layout->thread_os_id ? list_threads(memory, layout, listed)
						: recognise_threads(memory, layout, module, probe,
								    threads, n_threads, listed);
	size_t n_found = 0;
	enum evidence strongest = EVIDENCE_NONE;

	if (n_listed == 0)
		return runtime_explain(info, -EAGAIN, RUNTIME_NOT_STARTED);
	for (size_t i = 0; i < n_threads; i++) {
		uint64_t block = tls_find_block(memory, probe, threads[i].thread_pointer);
		for (size_t k = 0; k < n_listed; k++) {
			if (!block || listed[k] - block >= module->size)
				continue;
			if (n_found++ > 0 && probe->tls_offset != listed[k] - block)
				return runtime_explain(
					info, -EAGAIN,
					"no thread-local variable holds its threads");
			probe->tls_offset = (uint32_t)(listed[k] - block);
			enum evidence evidence = examine(memory, layout, listed[k]);
			strongest = MAX(strongest, evidence);
		}
	}
	if (strongest == EVIDENCE_NONE)
		return runtime_explain(info, -EAGAIN,
				       "none of its threads is attached to the runtime");
	if (strongest == EVIDENCE_AGAINST)
		return runtime_explain(info, -EAGAIN,
				       "its threads' transition frames are not where expected");
	return 0;
}

int aot_threads_calibrate(const struct target_memory *memory, const struct aot_layout *layout,
			  const struct tls_module *module, const struct thread_address *threads,
			  size_t n_threads, struct runtime_probe *probe, struct runtime_info *info)
{
	*probe = (struct runtime_probe){
		.layout = THREAD_LAYOUT_TRANSITION_FRAME,
		.state_offset = layout->thread_state,
		.frame_offset = layout->thread_frame,
	};
	uint32_t gap = layout->thread_exceptions - layout->thread_next;
	if (gap == GAP_WITH_HANDLE || gap == GAP_WITHOUT_HANDLE) {
		probe->hijacked_place_offset =
			layout->thread_next + (gap == GAP_WITH_HANDLE ? 16 : 8);
		probe->hijacked_return_offset = probe->hijacked_place_offset + 8;
	}

	int r = tls_prepare_probe(memory, module, threads, n_threads, probe, info);
	return r ?: check_threads(memory, layout, module, threads, n_threads, probe, info);
}
