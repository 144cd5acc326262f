#include "daemon/runtime/coreclr/thread_name.h"

#include "daemon/runtime/managed_string.h"
#include "daemon/runtime/tls.h"

/* System.Threading.Thread begins with its type, two contexts and the name, from .NET 8 to 11. */
#define OBJECT_NAME_OFFSET 24
#define OBJECT_WORDS 9 /* no version's is smaller */

/* The managed Thread points back at the runtime's, which proves that the right field was read. */
static bool belongs_to(const struct target_memory *memory, uint64_t object, uint64_t thread)
{
	uint64_t words[OBJECT_WORDS];
	if (memory_read(memory, object, words, sizeof(words)) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (words[i] == thread)
			return true;
	return false;
}

int clr_thread_name_read(const struct target_memory *memory, const struct clr_layout *layout,
			 const struct runtime_probe *probe, const struct named_thread *thread,
			 struct buffer *name)
{
	uint64_t block = tls_find_block(memory, probe, thread->thread_pointer);
	uint64_t native, handle, object, object_after;
	uint32_t os_id;

	if (!layout->thread_object_handle || !block ||
	    memory_read_u64(memory, block + probe->tls_offset, &native) < 0 || !native ||
	    memory_read_u32(memory, native + layout->thread_os_id, &os_id) < 0 ||
	    os_id != thread->tid ||
	    memory_read_u64(memory, native + layout->thread_object_handle, &handle) < 0 ||
	    memory_read_u64(memory, handle, &object) < 0 || !object ||
	    !belongs_to(memory, object, native))
		return -ENOENT;
	int r = managed_string_read(memory, object + OBJECT_NAME_OFFSET, name);
	return memory_read_u64(memory, handle, &object_after) == 0 && object_after == object
		       ? r
		       : -EBADMSG;
}
