#include "daemon/runtime/thread_names.h"

#include "base/clock.h"
#include "daemon/runtime/managed_string.h"

#include <string.h>

#define REREAD_NS (2 * NS_PER_SECOND)

static bool has_comm(const struct thread_name *entry, const struct named_thread *thread)
{
	return !strcmp(entry->thread.comm, thread->comm);
}

static bool is_named_after_comm(const struct thread_name *entry)
{
	return entry->is_from_runtime && is_comm_of(entry->thread.comm, entry->name);
}

/* A new thread starts with its creator's comm, which is no name of its own. */
static bool has_inherited_comm(const struct thread_names *names, const struct named_thread *thread)
{
	for (size_t i = 0; i < ARRAY_SIZE(names->by_tid); i++) {
		const struct thread_name *other = &names->by_tid[i];
		if (other->thread.tid != thread->tid && has_comm(other, thread) &&
		    is_named_after_comm(other))
			return true;
	}
	return false;
}

/* The kernel cuts a name after 15 bytes, even within a character. */
static void append_comm(struct buffer *out, const char *comm)
{
	size_t length = strlen(comm);
	while (strlen(comm) == COMM_MAX_LENGTH && length > 0 && comm[length - 1] & 0x80)
		length--;
	buffer_append(out, comm, length);
}

const char *thread_names_find(struct thread_names *names, struct runtime_set *runtimes,
			      const struct named_thread *thread, uint64_t now_ns)
{
	struct thread_name *entry = &names->by_tid[thread->tid % ARRAY_SIZE(names->by_tid)];
	bool is_known = entry->name && entry->thread.tid == thread->tid &&
			entry->thread.thread_pointer == thread->thread_pointer;
	bool has_same_comm = is_known && has_comm(entry, thread);
	if (has_same_comm && now_ns - entry->read_ns < REREAD_NS)
		return entry->name;

	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	int r = runtime_set_read_thread_name(runtimes, thread, &name);
	/* The sample is older than this reading, so the thread may have been renamed in between. */
	if (r == 0 && is_known && !is_comm_of(thread->comm, buffer_string(&name)) &&
	    (!has_same_comm || is_named_after_comm(entry)))
		r = -ESTALE;
	if (r < 0 && has_same_comm) {
		entry->read_ns = now_ns;
		return entry->name;
	}
	if (r < 0)
		buffer_clear(&name);
	if (r < 0 && (r != -ENODATA || !has_inherited_comm(names, thread)))
		append_comm(&name, thread->comm);
	*entry = (struct thread_name){
		.thread = *thread,
		.name = text_intern(runtimes->context.functions, buffer_string(&name)) ?: "",
		.read_ns = now_ns,
		.is_from_runtime = r == 0,
	};
	return entry->name;
}
