#include "daemon/runtime/nativeaot/thread_name.h"

#include "daemon/runtime/managed_string.h"

#define MAX_TLS_BYTES 4096
#define MAX_STATICS_BYTES 8192
#define MAX_THREAD_BYTES 256
#define MAX_REFERENCES_FOLLOWED 4096 /* in one search */
#define TYPE_SIZE_OFFSET 4
#define TYPE_HASH_OFFSET 20
#define OBJECT_HEADER_BYTES 8
#define WORD_BYTES 8

/* A type holds a hash of its name. These are for System.Threading.Thread. */
#define THREAD_HASH_BEFORE_11 0xcde9092e
#define THREAD_HASH 0x0dc5bc1c

struct object {
	uint64_t address, type;
	uint32_t size; /* with its pointer to its type */
};

static bool read_object(const struct target_memory *memory, uint64_t field, struct object *object)
{
	if (memory_read_u64(memory, field, &object->address) < 0 || !object->address ||
	    object->address % WORD_BYTES != 0 ||
	    memory_read_u64(memory, object->address, &object->type) < 0)
		return false;
	object->type &= ~(uint64_t)GC_MARK_BITS;
	if (memory_read_u32(memory, object->type + TYPE_SIZE_OFFSET, &object->size) < 0)
		return false;
	object->size -= OBJECT_HEADER_BYTES;
	return true;
}

static bool read_thread(const struct target_memory *memory, uint64_t field, struct object *thread)
{
	uint32_t hash;
	return read_object(memory, field, thread) && thread->size <= MAX_THREAD_BYTES &&
	       memory_read_u32(memory, thread->type + TYPE_HASH_OFFSET, &hash) == 0 &&
	       (hash == THREAD_HASH || hash == THREAD_HASH_BEFORE_11);
}

/* The runtime keeps the thread's id in the block. A later thread may have taken the block over. */
static bool belongs_to(const struct target_memory *memory, uint64_t block, size_t size,
		       uint32_t tid)
{
	uint64_t words[MAX_TLS_BYTES / WORD_BYTES];
	if (memory_read(memory, block, words, size) < 0)
		return false;
	for (size_t i = 0; i < size / WORD_BYTES; i++)
		if (words[i] == tid)
			return true;
	return false;
}

static bool search_for_thread(const struct target_memory *memory, uint64_t block, size_t size,
			      struct aot_name_path *path)
{
	struct object statics, thread;
	unsigned n_followed = 0;
	for (uint32_t outer = 0; outer < size; outer += WORD_BYTES) {
		if (!read_object(memory, block + outer, &statics) ||
		    statics.size > MAX_STATICS_BYTES)
			continue;
		for (uint32_t inner = WORD_BYTES; inner < statics.size; inner += WORD_BYTES) {
			if (n_followed++ == MAX_REFERENCES_FOLLOWED)
				return false;
			if (read_thread(memory, statics.address + inner, &thread)) {
				*path = (struct aot_name_path){ .statics = outer, .thread = inner };
				return true;
			}
		}
	}
	return false;
}

/* The name is a Thread's only string, so it can be found once any thread has one. */
static int search_for_name(const struct target_memory *memory, const struct object *thread,
			   struct aot_name_path *path, struct buffer *name)
{
	for (uint32_t at = WORD_BYTES; at < thread->size; at += WORD_BYTES) {
		if (managed_string_read(memory, thread->address + at, name) == 0) {
			path->name = at;
			return 0;
		}
	}
	return -ENOENT;
}

int aot_thread_name_read(struct aot_name_path *path, const struct runtime_context *context,
			 const struct tls_module *module, const struct runtime_probe *probe,
			 const struct named_thread *thread, struct buffer *name)
{
	const struct target_memory *memory = context->memory;
	uint64_t block = tls_find_block(memory, probe, thread->thread_pointer);
	size_t size = MIN(module->size, MAX_TLS_BYTES);
	struct object statics, object;

	if (!block || !belongs_to(memory, block, size, thread->tid) ||
	    (!path->thread && !search_for_thread(context->cached_memory, block, size, path)) ||
	    !read_object(memory, block + path->statics, &statics) ||
	    !read_thread(memory, statics.address + path->thread, &object))
		return -ENOENT;
	return path->name ? managed_string_read(memory, object.address + path->name, name)
			  : search_for_name(memory, &object, path, name);
}
