/*
 * Runs the search of request_search.h for the current thread.
 *
 * Late in a garbage collection the search fails, as references already hold the new addresses of
 * objects that have not yet moved. Kestrel's object for a request is reused, so it is old and
 * seldom moves. A breakpoint therefore notes that object when the thread starts the collection.
 */
#pragma once

#include "bpf/state.bpf.h"

/* A note is one word, so that no thread sees half of one: a tag above the request's address. */
#define NOTE_TAG_SHIFT 48

static __always_inline __u64 tag_of_note(__u32 tid, __u32 n_collections)
{
	return (__u64)(tid * 0x9e37 + n_collections) << NOTE_TAG_SHIFT;
}

static __always_inline struct target_entry *prepare_search(__u32 target_id,
							   struct request_search *search)
{
	struct target_entry *target = &shared.targets[target_id & (MAX_TARGETS - 1)];
	search->probe = target->requests;
	search->owner = target_id;
	return target;
}

/* These two are global for the same reason as find_delta(). */
__noinline int note_request(__u64 target_id, __u64 tid, __u64 thread, struct request_search *search)
{
	if (!search)
		return 0;
	struct target_entry *target = prepare_search(target_id, search);
	request_search_start(search, thread);
	target->collection_notes[tid % N_COLLECTION_NOTES] =
		tag_of_note(tid, search->clues.n_collections + 1) | search->request;
	return 0;
}

/* `ids` has the thread's above the target's, as a BPF function takes at most five arguments. */
__noinline int read_request(__u64 ids, __u64 thread, struct stack_record *head,
			    const struct stack_words *words, struct request_search *search)
{
	if (!head || !words || !search)
		return 0;
	head->request.source = head->request.running_type = head->request.n_collections = 0;
	if (!shared.targets[ids & (MAX_TARGETS - 1)].requests.task_type || !thread)
		return 0;
	const struct target_entry *target = prepare_search(ids, search);
	request_search_run(search, thread, words, head->extent.size[0] / 8, &head->registers);
	if (!search->clues.source) {
		search->request = target->collection_notes[(ids >> 32) % N_COLLECTION_NOTES] ^
				  tag_of_note(ids >> 32, search->clues.n_collections);
		if (!(search->request >> NOTE_TAG_SHIFT) && read_endpoint(search))
			search->clues.source = REQUEST_BY_NOTE;
	}
	head->request.n_collections = search->clues.n_collections;
	if (search->clues.source || search->clues.running_type)
		head->request = search->clues;
	return 0;
}
