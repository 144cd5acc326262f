#include "daemon/runtime/nativeaot/layout.h"

#include "daemon/runtime/descriptor.h"
#include "daemon/runtime/nativeaot/debug_header.h"
#include "daemon/runtime/version.h"

#include <string.h>

/* The header gives only a Thread's link. The state and three frame pointers come just before. */
#define STATE_BEFORE_LINK 32
#define FRAME_BEFORE_LINK 24

#define OLDEST_MAJOR 7
#define STRINGS_AROUND_BYTES (64 << 10)
#define SEARCH_CHUNK_BYTES 4096
#define SEARCH_BYTES (1 << 20)
#define MAX_DESCRIPTORS_TRIED 8

#define MEMBER(name) __builtin_offsetof(struct aot_layout, name)

static const struct field {
	const char *type, *name;
	size_t member;
} fields[] = {
	{ "ThreadStore", "FirstThreadLink", MEMBER(store_first_thread) },
	{ "Thread", "LinkNext", MEMBER(thread_next) },
	{ "Thread", "State", MEMBER(thread_state) },
	{ "Thread", "TransitionFrame", MEMBER(thread_frame) },
	{ "Thread", "ExceptionTracker", MEMBER(thread_exceptions) },
};

#define TABLED_MAJOR 11
static const struct aot_layout tabled_layout = {
	.thread_state = 64,
	.thread_frame = 72,
	.thread_next = 96,
	.thread_exceptions = 120,
	.thread_os_id = 176,
};

/* Takes a whole C string such as "10.0.12", with the zero before it. */
static bool parse_version(const char *text, struct runtime_info *info)
{
	unsigned numbers[4];
	if (text[0] || !text[1] || version_parse_numbers(text + 1, numbers, &text) != 3 || *text ||
	    numbers[0] < OLDEST_MAJOR || numbers[1] != 0)
		return false;
	version_set(info, numbers[0], numbers[1], numbers[2]);
	return true;
}

/* The runtime's strings lie together, so any one of them leads to its version. */
static void find_version(const struct target_memory *memory, uint64_t string,
			 struct runtime_info *info)
{
	if (!info->major)
		version_search(memory, string - STRINGS_AROUND_BYTES, string + STRINGS_AROUND_BYTES,
			       parse_version, info);
}

/* The collector and the managed types have descriptors too, which say nothing of threads. */
static bool is_main_descriptor(const struct target_memory *memory, uint64_t address,
			       struct runtime_info *info)
{
	_cleanup_(descriptor_freep) struct descriptor *descriptor = NULL;
	if (descriptor_read(&descriptor, memory, address, &(struct runtime_info){ 0 }) < 0)
		return false;
	if (descriptor_global(descriptor, "ThreadStore", &(uint64_t){ 0 }))
		return true;
	if (descriptor_text(descriptor, "GCIdentifiers"))
		find_version(memory, descriptor_text_address(descriptor), info);
	return false;
}

struct aot_description aot_description_search(const struct target_memory *memory, uint64_t end,
					      struct runtime_info *info)
{
	uint64_t words[SEARCH_CHUNK_BYTES / sizeof(uint64_t)];
	uint64_t chunk = end - end % sizeof(words);
	unsigned n_tried = 0;

	for (; end - chunk < SEARCH_BYTES && memory_read(memory, chunk, words, sizeof(words)) == 0;
	     chunk -= sizeof(words))
		for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
			uint64_t address = chunk + i * sizeof(*words);
			if (memcmp(&words[i], DEBUG_HEADER_COOKIE, strlen(DEBUG_HEADER_COOKIE)) ==
			    0)
				return (struct aot_description){ .debug_header = address };
			if (memcmp(&words[i], DESCRIPTOR_MAGIC, sizeof(*words)) == 0 &&
			    n_tried++ < MAX_DESCRIPTORS_TRIED &&
			    is_main_descriptor(memory, address, info))
				return (struct aot_description){ .descriptor = address };
		}
	return (struct aot_description){ 0 };
}

static int read_debug_header(struct aot_layout *layout, const struct target_memory *memory,
			     uint64_t address, struct runtime_info *info)
{
	struct debug_header header = { 0 };

	int r = debug_header_read(&header, memory, address);
	if (r == -EAGAIN)
		return runtime_explain(info, r, RUNTIME_NOT_STARTED);
	if (r == -EPROTONOSUPPORT || r == -EBADMSG ||
	    (r == 0 && header.thread_next < STATE_BEFORE_LINK))
		return runtime_explain(
			info, -EPROTONOSUPPORT,
			"its debug header (version %u) is in an unknown format" RUNTIME_TOO_NEW,
			header.major);
	if (r < 0)
		return r;

	/* Nothing depends on the version, so it may stay unknown. */
	find_version(memory, header.strings, info);
	*layout = (struct aot_layout){
		.thread_store = header.instance + header.instance_store,
		.store_first_thread = header.store_first_thread,
		.thread_next = header.thread_next,
		.thread_state = header.thread_next - STATE_BEFORE_LINK,
		.thread_frame = header.thread_next - FRAME_BEFORE_LINK,
		.thread_exceptions = header.thread_exceptions,
	};
	return 0;
}

static int read_descriptor(struct aot_layout *layout, const struct target_memory *memory,
			   uint64_t address, struct runtime_info *info)
{
	_cleanup_(descriptor_freep) struct descriptor *descriptor = NULL;
	unsigned numbers[4];

	int r = descriptor_read(&descriptor, memory, address, info);
	if (r < 0)
		return r;
	const char *version = descriptor_text(descriptor, "RuntimeProductVersionString");
	if (version && version_parse_numbers(version, numbers, &version) == 3)
		version_set(info, numbers[0], numbers[1], numbers[2]);

	r = descriptor_contract(descriptor, "Thread", (const char *[]){ "n1", NULL }, info);
	if (r < 0)
		return r == -ENOENT ? descriptor_lacks(descriptor, "contracts", "Thread", info) : r;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!descriptor_offset(descriptor, fields[i].type, fields[i].name,
				       (uint32_t *)((char *)layout + fields[i].member)))
			return descriptor_lacks(descriptor, fields[i].type, fields[i].name, info);
	if (!descriptor_global(descriptor, "ThreadStore", &layout->thread_store))
		return descriptor_lacks(descriptor, "globals", "ThreadStore", info);
	return 0;
}

int aot_layout_read(struct aot_layout *layout, const struct target_memory *memory,
		    const struct aot_description *description, struct runtime_info *info)
{
	if (description->debug_header)
		return read_debug_header(layout, memory, description->debug_header, info);
	if (description->descriptor)
		return read_descriptor(layout, memory, description->descriptor, info);
	if (info->major != TABLED_MAJOR)
		return runtime_explain(
			info, -EPROTONOSUPPORT,
			"it does not describe its threads; publish it with .NET 8 or "
			"later and DebuggerSupport=true");
	*layout = tabled_layout;
	return 0;
}
