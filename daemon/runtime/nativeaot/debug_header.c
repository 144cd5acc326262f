#include "daemon/runtime/nativeaot/debug_header.h"

#include "base/cleanup.h"

#include <stdbool.h>
#include <string.h>

#define OLDEST_MAJOR 3
#define NEWEST_MAJOR 5
#define NAME_MAX_BYTES 32

struct raw_header {
	char cookie[4];
	uint16_t major, minor;
	uint32_t flags, padding;
	uint64_t fields, globals;
};

struct raw_field {
	uint64_t type, name;
	uint32_t offset, padding;
};

struct raw_global {
	uint64_t name, value;
};

static bool text_is(const struct target_memory *memory, uint64_t address, const char *expected)
{
	char text[NAME_MAX_BYTES];
	size_t size = strlen(expected) + 1;
	return memory_read(memory, address, text, size) == 0 && memcmp(text, expected, size) == 0;
}

/* Each of these names is used by one type only, though that type has been renamed over time. */
static int find_field(const struct target_memory *memory, uint64_t table, const char *name,
		      uint32_t *offset)
{
	for (size_t i = 0; i < DEBUG_HEADER_MAX_ENTRIES; i++) {
		struct raw_field field;
		if (memory_read(memory, table + i * sizeof(field), &field, sizeof(field)) < 0 ||
		    !field.type)
			break;
		if (text_is(memory, field.name, name) && field.offset <= UINT16_MAX) {
			*offset = field.offset;
			return 0;
		}
	}
	return -EPROTONOSUPPORT;
}

static int find_global(const struct target_memory *memory, uint64_t table, const char *name,
		       struct raw_global *global)
{
	for (size_t i = 0; i < DEBUG_HEADER_MAX_ENTRIES; i++) {
		if (memory_read(memory, table + i * sizeof(*global), global, sizeof(*global)) < 0 ||
		    !global->name)
			break;
		if (text_is(memory, global->name, name))
			return 0;
	}
	return -EPROTONOSUPPORT;
}

int debug_header_read(struct debug_header *header, const struct target_memory *memory,
		      uint64_t address)
{
	struct raw_header raw;
	struct raw_global instance = { 0 };

	int r = memory_read(memory, address, &raw, sizeof(raw));
	if (r < 0)
		return r;
	if (memcmp(raw.cookie, DEBUG_HEADER_COOKIE, sizeof(raw.cookie)) != 0)
		return -EBADMSG;
	header->major = raw.major;
	if (raw.major < OLDEST_MAJOR || raw.major > NEWEST_MAJOR)
		return -EPROTONOSUPPORT;
	if (!raw.fields || !raw.globals)
		return -EAGAIN;

	r = find_global(memory, raw.globals, "g_pTheRuntimeInstance", &instance);
	header->instance = instance.value;
	header->strings = instance.name;
	r = r ?: find_field(memory, raw.fields, "m_pThreadStore", &header->instance_store);
	r = r ?: find_field(memory, raw.fields, "m_ThreadList", &header->store_first_thread);
	r = r ?: find_field(memory, raw.fields, "m_pNext", &header->thread_next);
	return r
		       ?: find_field(memory, raw.fields, "m_pExInfoStackHead",
				     &header->thread_exceptions);
}
