#include "daemon/runtime/nativeaot/thread_name.h"

#include "daemon/runtime/managed_string.h"

#define MAX_SEARCHES 16
#define MAX_TLS_BYTES 4096
#define MAX_STATICS_BYTES 8192
#define MAX_THREAD_BYTES 256
#define MAX_REFERENCES_FOLLOWED 20000 /* in one search */
#define TYPE_SIZE_OFFSET 4
#define OBJECT_HEADER_BYTES 8
#define GC_MARK_BITS 7
#define WORD_BYTES 8

struct search {
	const struct target_memory *memory;
	const char *comm;
	unsigned n_followed;
	struct aot_name_path path; /* what is being tried */
};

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

static bool follow(struct search *search, uint64_t field, uint32_t max_size, struct object *object)
{
	return search->n_followed++ < MAX_REFERENCES_FOLLOWED &&
	       read_object(search->memory, field, object) && object->size <= max_size;
}

/* A Thread's wait state points back at it. That tells it from the program's own objects. */
static bool is_pointed_back_at(struct search *search, const struct object *thread)
{
	struct object part, other;
	for (uint32_t at = WORD_BYTES; at < thread->size; at += WORD_BYTES) {
		if (!follow(search, thread->address + at, MAX_THREAD_BYTES, &part))
			continue;
		for (uint32_t inner = WORD_BYTES; inner < part.size; inner += WORD_BYTES)
			if (follow(search, part.address + inner, MAX_THREAD_BYTES, &other) &&
			    other.address == thread->address)
				return true;
	}
	return false;
}

static bool search_thread(struct search *search, const struct object *thread)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	struct aot_name_path *path = &search->path;
	path->thread_type = thread->type;
	for (path->name = WORD_BYTES; path->name < thread->size; path->name += WORD_BYTES) {
		search->n_followed++;
		buffer_clear(&text);
		if (managed_string_read(search->memory, thread->address + path->name, &text) == 0 &&
		    is_comm_of(search->comm, buffer_string(&text)))
			return is_pointed_back_at(search, thread);
	}
	return false;
}

static bool search_block(struct search *search, uint64_t block, uint64_t size)
{
	struct aot_name_path *path = &search->path;
	struct object statics, thread;
	for (path->statics = 0; path->statics < size; path->statics += WORD_BYTES) {
		if (!follow(search, block + path->statics, MAX_STATICS_BYTES, &statics))
			continue;
		for (path->thread = WORD_BYTES; path->thread < statics.size;
		     path->thread += WORD_BYTES)
			if (follow(search, statics.address + path->thread, MAX_THREAD_BYTES,
				   &thread) &&
			    search_thread(search, &thread))
				return true;
	}
	return false;
}

int aot_thread_name_read(struct aot_name_path *path, const struct runtime_context *context,
			 const struct tls_module *module, const struct runtime_probe *probe,
			 const struct named_thread *thread, struct buffer *name)
{
	const struct target_memory *memory = context->memory;
	uint64_t block = tls_find_block(memory, probe, thread->thread_pointer);
	struct object statics, object;
	if (!block)
		return -ENOENT;

	/* A shorter comm is the whole name. */
	if (!path->is_known && strlen(thread->comm) == COMM_MAX_LENGTH &&
	    path->n_searches++ < MAX_SEARCHES) {
		struct search search = { .memory = context->cached_memory, .comm = thread->comm };
		search.path.is_known = true;
		if (search_block(&search, block, MIN(module->size, MAX_TLS_BYTES)))
			*path = search.path;
	}
	if (!path->is_known || !read_object(memory, block + path->statics, &statics) ||
	    !read_object(memory, statics.address + path->thread, &object) ||
	    object.type != path->thread_type)
		return -ENOENT;
	int r = managed_string_read(memory, object.address + path->name, name);
	/* The block may be a later thread's by now, and only the comm can tell. */
	return r == 0 && !is_comm_of(thread->comm, buffer_string(name)) ? -ESTALE : r;
}
