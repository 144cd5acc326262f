#include "daemon/runtime/coreclr/locks.h"

#define FIRST_MAJOR_WITH_LOCK 9
#define FIRST_MAJOR_WITH_MANAGED_OWNER 11
#define MONITOR_OWNER 16 /* within its sync block */
#define LOCK_OWNER 16	 /* within a System.Threading.Lock */
#define SLIM_TYPE "System.Threading.ReaderWriterLockSlim"
#define SLIM_MAX_DEPTH 8 /* of the managed frames, from the leaf */
#define SLIM_SEARCH_WORDS 512
#define SLIM_MAX_CANDIDATES 32
#define HEAP_MARGIN_BYTES (1ULL << 30) /* it may have grown since its bounds were read */

/* .NET 8 has another word between the two. */
struct blocking_record {
	uint64_t subject;
	uint32_t kind, timeout;
	uint32_t net8_kind;
};

enum blocking_kind {
	BLOCKING_MONITOR,
	BLOCKING_LOCK = 2, /* the subject is the address of a reference to it */
};

static int read_record(unsigned major, const struct waiting_thread *thread,
		       struct awaited_lock *out)
{
	struct blocking_record record;
	uint64_t lock;
	if (memory_read(&thread->stack_bytes, thread->blocking_record, &record, sizeof(record)) < 0)
		return -ENOENT;
	uint32_t kind = major < FIRST_MAJOR_WITH_LOCK ? record.net8_kind : record.kind;
	if (kind == BLOCKING_MONITOR && major < FIRST_MAJOR_WITH_MANAGED_OWNER) {
		*out = (struct awaited_lock){ record.subject, .owner_offset = MONITOR_OWNER };
		return 0;
	}
	if (kind != BLOCKING_LOCK ||
	    memory_read_u64(&thread->stack_bytes, record.subject, &lock) < 0)
		return -ENOENT;
	*out = (struct awaited_lock){ lock, .owner_offset = LOCK_OWNER, .reference = record.subject,
				      .has_managed_id = major >= FIRST_MAJOR_WITH_MANAGED_OWNER };
	return 0;
}

/* Any of its methods will do, because the compiler inlines the one that waits. */
static bool waits_for_slim(const struct stack *stack)
{
	unsigned depth = 0;
	for (uint32_t i = 0; i < stack->n_frames && depth < SLIM_MAX_DEPTH; i++) {
		const struct function *function = stack->frames[i]->function;
		if (function->kind != FRAME_MANAGED)
			continue;
		if (!strcmp(function->scope, SLIM_TYPE))
			return true;
		depth++;
	}
	return false;
}

static bool has_word(const uint64_t *words, size_t n_words, uint64_t word)
{
	for (size_t i = 0; word && i < n_words; i++)
		if (words[i] == word)
			return true;
	return false;
}

enum slim_match {
	SLIM_NONE,
	SLIM_ONCE_AWAITED, /* a lock makes an event when it is first waited for */
	SLIM_EVENT_ON_STACK,
};

static enum slim_match match_slim(struct clr_objects *objects, uint64_t object,
				  const uint64_t *words, size_t n_words, struct awaited_lock *out)
{
	static const char *const events[] = { "_writeEvent", "_readEvent", "_upgradeEvent",
					      "_waitUpgradeEvent" };
	struct lookup lookup = objects_start_lookup(objects);
	uint64_t owner = objects_field(objects, &lookup, object, "_writeLockOwnerId");
	enum slim_match match = SLIM_NONE;
	*out = (struct awaited_lock){ object, owner - object, .has_managed_id = true };
	for (size_t i = 0; i < ARRAY_SIZE(events) && !lookup.reader.error; i++) {
		uint64_t event = objects_read_reference(objects, &lookup, object, events[i]);
		if (has_word(words, n_words, event))
			return SLIM_EVENT_ON_STACK;
		match = event ? SLIM_ONCE_AWAITED : match;
	}
	return match;
}

static bool may_be_object(const struct waiting_thread *thread, uint64_t word)
{
	return word && word % sizeof(uint64_t) == 0 &&
	       (!thread->heap_end ||
		(word >= thread->heap_start && word < thread->heap_end + HEAP_MARGIN_BYTES));
}

/*
 * The stack may refer to several locks, and the awaited one usually has its event there too.
 * Optimized code drops the event, and then the lock that is nearest to the wait is taken.
 */
static void search_slim(struct clr_objects *objects, const struct waiting_thread *thread,
			struct awaited_lock *out)
{
	uint64_t words[SLIM_SEARCH_WORDS];
	size_t n_words = 0, n_candidates = 0;
	while (n_words < ARRAY_SIZE(words) &&
	       memory_read_u64(&thread->stack_bytes, thread->sp + n_words * sizeof(*words),
			       &words[n_words]) == 0)
		n_words++;
	*out = (struct awaited_lock){ 0 };
	enum slim_match best = SLIM_NONE;
	for (size_t i = 0; i < n_words && n_candidates < SLIM_MAX_CANDIDATES; i++) {
		if (!may_be_object(thread, words[i]) || has_word(words, i, words[i]))
			continue;
		/* In a target's first moments the heap's bounds are not known, and all words are
		 * tried. */
		n_candidates += thread->heap_end != 0;
		struct awaited_lock lock;
		enum slim_match match = match_slim(objects, words[i], words, n_words, &lock);
		if (match <= best)
			continue;
		best = match;
		*out = lock;
		out->reference = thread->sp + i * sizeof(*words);
		if (best == SLIM_EVENT_ON_STACK)
			return;
	}
}

int clr_find_awaited_lock(struct clr_objects *objects, unsigned major,
			  const struct waiting_thread *thread, struct awaited_lock *out)
{
	if (thread->blocking_record)
		return read_record(major, thread, out);
	if (!waits_for_slim(thread->stack))
		return -ENOENT;
	search_slim(objects, thread, out);
	return 0;
}
