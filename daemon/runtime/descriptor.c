#include "daemon/runtime/descriptor.h"

#include <jansson.h>
#include <string.h>

#define DESCRIPTOR_MAGIC UINT64_C(0x0043414443434e44) /* "DNCCDAC" */
#define FLAG_32_BIT_POINTERS 2
#define NEWEST_FORMAT 2

struct header {
	uint64_t magic;
	uint32_t flags;
	uint32_t json_size;
	uint64_t json;
	uint32_t n_pointers;
	uint32_t padding;
	uint64_t pointers;
};

struct clr_descriptor {
	json_t *root;
	size_t n_pointers;
	uint64_t pointers[];
};

void clr_descriptor_free(struct clr_descriptor *descriptor)
{
	if (!descriptor)
		return;
	json_decref(descriptor->root);
	free(descriptor);
}

int clr_descriptor_read(struct clr_descriptor **out, const struct target_memory *memory,
			uint64_t address)
{
	struct header header;
	int r = memory_read(memory, address, &header, sizeof(header));
	if (r < 0)
		return r;
	if (header.magic != DESCRIPTOR_MAGIC || header.json_size == 0 ||
	    header.json_size > DESCRIPTOR_MAX_JSON_BYTES ||
	    header.n_pointers > DESCRIPTOR_MAX_POINTERS)
		return -EBADMSG;
	if (header.flags & FLAG_32_BIT_POINTERS)
		return -EPROTONOSUPPORT;

	size_t pointers_size = header.n_pointers * sizeof(uint64_t);
	_cleanup_free_ char *text = malloc(header.json_size);
	_cleanup_(clr_descriptor_freep) struct clr_descriptor *descriptor =
		calloc(1, sizeof(*descriptor) + pointers_size);
	if (!text || !descriptor)
		return -ENOMEM;
	descriptor->n_pointers = header.n_pointers;
	r = memory_read(memory, header.json, text, header.json_size);
	if (r == 0 && pointers_size > 0)
		r = memory_read(memory, header.pointers, descriptor->pointers, pointers_size);
	if (r < 0)
		return r;

	descriptor->root =
		json_loadb(text, strnlen(text, header.json_size), JSON_REJECT_DUPLICATES, NULL);
	const json_t *format = json_object_get(descriptor->root, "version");
	if (!format)
		return -EBADMSG;
	/* Any baseline but the empty one holds offsets that the text leaves out. */
	const char *baseline = json_string_value(json_object_get(descriptor->root, "baseline"));
	if (!json_is_integer(format) || (uint64_t)json_integer_value(format) > NEWEST_FORMAT ||
	    (baseline && strcmp(baseline, "empty") != 0))
		return -EPROTONOSUPPORT;
	*out = TAKE_PTR(descriptor);
	return 0;
}

static const json_t *entry(const struct clr_descriptor *descriptor, const char *section,
			   const char *name)
{
	return descriptor ? json_object_get(json_object_get(descriptor->root, section), name)
			  : NULL;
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

bool clr_descriptor_offset(const struct clr_descriptor *descriptor, const char *type,
			   const char *field, uint32_t *offset)
{
	uint64_t value;
	if (!number(untyped(json_object_get(entry(descriptor, "types", type), field)), &value) ||
	    value > DESCRIPTOR_MAX_OFFSET)
		return false;
	*offset = (uint32_t)value;
	return true;
}

bool clr_descriptor_global(const struct clr_descriptor *descriptor, const char *name,
			   uint64_t *value)
{
	const json_t *global = untyped(entry(descriptor, "globals", name));
	if (!json_is_array(global))
		return number(global, value);

	uint64_t index;
	if (!number(json_array_get(global, 0), &index) || index >= descriptor->n_pointers)
		return false;
	*value = descriptor->pointers[index];
	return true;
}

unsigned clr_descriptor_contract(const struct clr_descriptor *descriptor, const char *name)
{
	const json_t *version = entry(descriptor, "contracts", name);
	const char *text = json_string_value(version);
	if (text)
		return text[0] == 'c' ? (unsigned)strtoul(text + 1, NULL, 10) : 0;
	return (unsigned)json_integer_value(version);
}
