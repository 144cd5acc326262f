#include "daemon/model/function.h"

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/log.h"

/* A function's share of the hash map, and the allocator's header. */
#define ENTRY_OVERHEAD_BYTES 64

#define MARKER(id, text) [id] = { (id) + 1, FRAME_MARKER, "", "", text, "" }

static const struct function markers[] = {
	MARKER(MARKER_TRUNCATED, "[truncated]"),
	MARKER(MARKER_UNKNOWN, "[unknown]"),
};

const struct function *function_marker(enum marker marker)
{
	return &markers[marker];
}

void function_table_deinit(struct function_table *table)
{
	MAP_FOREACH(entry, &table->by_hash)
		free(entry->pointer);
	map_deinit(&table->by_hash);
	table->n_bytes = 0;
	charge_release(&table->memory);
}

const struct function *function_intern(struct function_table *table, const struct function *wanted)
{
	if (wanted->kind == FRAME_MARKER)
		for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
			if (!strcmp(markers[i].name, wanted->name ?: ""))
				return &markers[i];

	const char *parts[] = { wanted->module ?: "", wanted->scope ?: "", wanted->name ?: "",
				wanted->signature ?: "" };
	size_t lengths[ARRAY_SIZE(parts)], size = sizeof(struct function);
	uint64_t hash = wanted->kind;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		lengths[i] = strnlen(parts[i], FUNCTION_TEXT_MAX);
		hash = hash_bytes(hash, parts[i], lengths[i]);
		size += lengths[i] + 1;
	}
	const struct function *known = map_get_pointer(&table->by_hash, hash);
	if (known)
		return known;
	if (table->n_bytes + size > FUNCTION_TABLE_MAX_BYTES) {
		log_warning(
			"a process has over %d MB of function names; new ones show as [unknown]",
			FUNCTION_TABLE_MAX_BYTES >> 20);
		return function_marker(MARKER_UNKNOWN);
	}
	size_t overhead = table->by_hash.count * ENTRY_OVERHEAD_BYTES;
	if (charge_cover(&table->memory, table->n_bytes + size + overhead) < 0) {
		log_warning("user %u has used up their share of max-memory, so new function names "
			    "show as [unknown]; raise it, or exclude some of their processes",
			    table->memory.payer.uid);
		return function_marker(MARKER_UNKNOWN);
	}

	_cleanup_free_ struct function *function = calloc(1, size);
	if (!function || map_put_pointer(&table->by_hash, hash, function) < 0)
		return function_marker(MARKER_UNKNOWN);
	char *text = (char *)(function + 1);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		parts[i] = memcpy(text, parts[i], lengths[i]);
		text += lengths[i] + 1;
	}
	*function = (struct function){ hash, wanted->kind, parts[0], parts[1], parts[2], parts[3] };
	table->n_bytes += size;
	return TAKE_PTR(function);
}
