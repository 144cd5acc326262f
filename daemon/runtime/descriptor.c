#include "daemon/runtime/descriptor.h"

#include <jansson.h>
#include <string.h>

#define FLAG_32_BIT_POINTERS 2
#define NEWEST_FORMAT 2

struct header {
	char magic[sizeof(DESCRIPTOR_MAGIC)];
	uint32_t flags;
	uint32_t json_size;
	uint64_t json;
	uint32_t n_pointers;
	uint32_t padding;
	uint64_t pointers;
};

/* The descriptor itself, or one of its sub-descriptors. */
struct part {
	uint64_t address, text_address;
	json_t *root;
	uint64_t *pointers; /* the values that the text refers to by index */
	size_t n_pointers;
};

struct descriptor {
	struct part parts[DESCRIPTOR_MAX_PARTS];
	size_t n_parts, n_json_bytes;
	bool incomplete; /* a sub-descriptor has yet to be registered */
};

static void part_deinit(struct part *part)
{
	json_decref(part->root);
	free(part->pointers);
}

void descriptor_free(struct descriptor *descriptor)
{
	if (!descriptor)
		return;
	for (size_t i = 0; i < descriptor->n_parts; i++)
		part_deinit(&descriptor->parts[i]);
	free(descriptor);
}

static bool has_known_format(const json_t *root)
{
	const json_t *format = json_object_get(root, "version");
	/* Any baseline but the empty one holds offsets that the text leaves out. */
	const char *baseline = json_string_value(json_object_get(root, "baseline"));
	return json_is_integer(format) && (uint64_t)json_integer_value(format) <= NEWEST_FORMAT &&
	       (!baseline || strcmp(baseline, "empty") == 0);
}

static int add_part(struct descriptor *descriptor, const struct target_memory *memory,
		    uint64_t address)
{
	struct header header;
	int r = memory_read(memory, address, &header, sizeof(header));
	if (r < 0)
		return r;
	if (memcmp(header.magic, DESCRIPTOR_MAGIC, sizeof(header.magic)) != 0 ||
	    header.flags & FLAG_32_BIT_POINTERS || header.json_size == 0 ||
	    header.json_size > DESCRIPTOR_MAX_JSON_BYTES - descriptor->n_json_bytes ||
	    header.n_pointers > DESCRIPTOR_MAX_POINTERS)
		return -EPROTONOSUPPORT;
	descriptor->n_json_bytes += header.json_size;

	_cleanup_free_ char *text = malloc(header.json_size);
	_cleanup_(part_deinit) struct part part = {
		.address = address,
		.text_address = header.json,
		.pointers = calloc(header.n_pointers + 1, sizeof(uint64_t)),
		.n_pointers = header.n_pointers,
	};
	if (!text || !part.pointers)
		return -ENOMEM;
	r = memory_read(memory, header.json, text, header.json_size);
	if (r == 0 && part.n_pointers > 0)
		r = memory_read(memory, header.pointers, part.pointers,
				part.n_pointers * sizeof(uint64_t));
	if (r < 0)
		return r;

	part.root = json_loadb(text, strnlen(text, header.json_size), JSON_REJECT_DUPLICATES, NULL);
	if (!has_known_format(part.root))
		return -EPROTONOSUPPORT;
	descriptor->parts[descriptor->n_parts++] = TAKE(part, (struct part){ 0 });
	return 0;
}

/* A value may come with its type, as [value, "type"]. */
static const json_t *untyped(const json_t *value)
{
	return json_array_size(value) == 2 ? json_array_get(value, 0) : value;
}

/* Numbers are written either as such, or as decimal or hexadecimal strings. */
static bool number(const json_t *value, uint64_t *out)
{
	if (json_is_integer(value)) {
		*out = (uint64_t)json_integer_value(value);
		return true;
	}
	const char *text = json_string_value(value);
	if (!text)
		return false;
	char *end;
	uint64_t parsed = strtoull(text, &end, 0);
	if (end == text || *end)
		return false;
	*out = parsed;
	return true;
}

/* A global is a number, or [index] for one of the part's pointers. */
static bool global_value(const struct part *part, const json_t *global, uint64_t *value)
{
	uint64_t index;

	global = untyped(global);
	if (!json_is_array(global))
		return number(global, value);
	if (!number(json_array_get(global, 0), &index) || index >= part->n_pointers)
		return false;
	*value = part->pointers[index];
	return true;
}

static bool has_part_at(const struct descriptor *descriptor, uint64_t address)
{
	for (size_t i = 0; i < descriptor->n_parts; i++)
		if (descriptor->parts[i].address == address)
			return true;
	return false;
}

/* One that cannot be used is left out, which matters only if something in it is needed. */
static void add_sub_descriptors(struct descriptor *descriptor, const struct target_memory *memory,
				const struct part *parent)
{
	const char *name;
	json_t *global;
	unsigned n_tried = 0;

	json_object_foreach(json_object_get(parent->root, "subDescriptors"), name, global) {
		uint64_t variable, address;
		if (descriptor->n_parts == DESCRIPTOR_MAX_PARTS || ++n_tried > DESCRIPTOR_MAX_PARTS)
			return;
		if (!global_value(parent, global, &variable) ||
		    memory_read_u64(memory, variable, &address) < 0)
			continue;
		if (!address)
			descriptor->incomplete = true;
		else if (!has_part_at(descriptor, address))
			add_part(descriptor, memory, address);
	}
}

int descriptor_read(struct descriptor **out, const struct target_memory *memory, uint64_t address,
		    struct runtime_info *info)
{
	_cleanup_(descriptor_freep) struct descriptor *descriptor = calloc(1, sizeof(*descriptor));
	if (!descriptor)
		return -ENOMEM;
	int r = add_part(descriptor, memory, address);
	if (r == -EFAULT)
		return runtime_explain(info, -EAGAIN, "its contract descriptor cannot be read");
	if (r == -EPROTONOSUPPORT)
		return runtime_explain(
			info, r, "its contract descriptor is in an unknown format" RUNTIME_TOO_NEW);
	if (r < 0)
		return r;
	for (size_t i = 0; i < descriptor->n_parts; i++)
		add_sub_descriptors(descriptor, memory, &descriptor->parts[i]);
	*out = TAKE_PTR(descriptor);
	return 0;
}

/* Finds a name in the first part that has it. `holder` may be NULL. */
static const json_t *find(const struct descriptor *descriptor, const char *section,
			  const char *name, const struct part **holder)
{
	for (size_t i = 0; descriptor && i < descriptor->n_parts; i++) {
		const struct part *part = &descriptor->parts[i];
		const json_t *found = json_object_get(json_object_get(part->root, section), name);
		if (holder)
			*holder = part;
		if (found)
			return found;
	}
	return NULL;
}

bool descriptor_offset(const struct descriptor *descriptor, const char *type, const char *field,
		       uint32_t *offset)
{
	const json_t *found = json_object_get(find(descriptor, "types", type, NULL), field);
	uint64_t value;
	if (!number(untyped(found), &value) || value > DESCRIPTOR_MAX_OFFSET)
		return false;
	*offset = (uint32_t)value;
	return true;
}

bool descriptor_global(const struct descriptor *descriptor, const char *name, uint64_t *value)
{
	const struct part *holder = NULL;
	const json_t *global = find(descriptor, "globals", name, &holder);
	return global && global_value(holder, global, value);
}

const char *descriptor_text(const struct descriptor *descriptor, const char *name)
{
	return json_string_value(untyped(find(descriptor, "globals", name, NULL)));
}

uint64_t descriptor_text_address(const struct descriptor *descriptor)
{
	return descriptor->parts[0].text_address;
}

int descriptor_contract(const struct descriptor *descriptor, const char *name,
			const char *const *known, struct runtime_info *info)
{
	const json_t *found = find(descriptor, "contracts", name, NULL);
	char version[24];

	if (!found)
		return -ENOENT;
	if (json_is_integer(found))
		snprintf(version, sizeof(version), "%lld", json_integer_value(found));
	else
		snprintf(version, sizeof(version), "%s", json_string_value(found) ?: "?");
	for (int i = 0; known[i]; i++)
		if (strcmp(version, known[i]) == 0)
			return i;
	return runtime_explain(
		info, -EPROTONOSUPPORT,
		"its runtime has version %s of the %s contract, which is unknown" RUNTIME_TOO_NEW,
		version, name);
}

int descriptor_lacks(const struct descriptor *descriptor, const char *group, const char *name,
		     struct runtime_info *info)
{
	return runtime_explain(info,
			       descriptor && descriptor->incomplete ? -EAGAIN : -EPROTONOSUPPORT,
			       "its contract descriptor lacks %s.%s" RUNTIME_TOO_NEW, group, name);
}
