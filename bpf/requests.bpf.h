/*
 * Runs the search of request_search.h for the current thread.
 *
 * Late in a garbage collection the search fails, as references already hold the new addresses of
 * objects that have not yet moved. Kestrel's object for a request is reused, so it is old and
 * seldom moves. A breakpoint therefore notes that object when the thread starts the collection.
 */
#pragma once

#include "bpf/state.bpf.h"

/* A note's tag lies above the request's address, so that no thread sees one without the other. */
#define NOTE_TAG_SHIFT 48

static __always_inline __u64 tag_of_note(__u32 tid, __u32 n_collections)
{
	return (__u64)(tid * 0x9e37 + n_collections) << NOTE_TAG_SHIFT;
}

/* Keeps what read_request() has just found. A guess from the stack is not worth keeping. */
static __always_inline void note_request(struct target_entry *target, __u32 tid,
					 const struct request_clues *clues, __u64 request)
{
	struct collection_note *note = &target->collection_notes[tid % N_COLLECTION_NOTES];
	bool is_by_task = clues->source == REQUEST_BY_TASK;
	note->running_type = is_by_task ? clues->running_type : 0;
	note->tagged_request = tag_of_note(tid, clues->n_collections + 1) |
			       (is_by_task || clues->source == REQUEST_BY_CONTEXT ? request : 0);
}

static __always_inline void follow_note(const struct target_entry *target, __u32 tid,
					struct request_search *search)
{
	const struct collection_note *note = &target->collection_notes[tid % N_COLLECTION_NOTES];
	search->request = note->tagged_request ^ tag_of_note(tid, search->clues.n_collections);
	if (search->request >> NOTE_TAG_SHIFT || !read_endpoint(search))
		return;
	search->clues.source = REQUEST_BY_NOTE;
	if (note->running_type) {
		search->clues.source = REQUEST_BY_NOTED_TASK;
		search->clues.running_type = note->running_type;
		search->clues.n_callers = 0;
	}
}

/*
 * It is global for the same reason as find_delta(). `ids` has the thread's above the target's, as a
 * BPF function takes at most five arguments.
 */
__noinline int read_request(__u64 ids, __u64 thread, struct stack_record *head,
			    const struct stack_words *words, struct request_search *search)
{
	if (!head || !words || !search)
		return 0;
	head->request.source = head->request.running_type = head->request.n_collections = 0;
	const struct target_entry *target = &shared.targets[ids & (MAX_TARGETS - 1)];
	if (!target->requests.task_type || !thread)
		return 0;
	search->probe = target->requests;
	search->owner = (__u32)ids;
	request_search_run(search, thread, words, head->extent.size[0] / 8, &head->registers);
	if (!search->clues.source)
		follow_note(target, ids >> 32, search);
	head->request.n_collections = search->clues.n_collections;
	if (search->clues.source || search->clues.running_type)
		head->request = search->clues;
	return 0;
}
