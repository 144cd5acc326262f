#include "daemon/model/frame_table.h"

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/log.h"

/* An object's share of the hash map, and the allocator's header. */
#define ENTRY_OVERHEAD_BYTES 64
#define MAX_TEXTS 4

/* The first value of each kind of hash. A function's is its frame kind. */
enum hash_seed {
	SEED_BINARY = 0x100,
	SEED_FRAME = 0x200,
	SEED_TEXT = 0x300,
};

#define MARKER(id, text) [id] = MARKER_FUNCTION(markers[id], (id) + 1, text)

static const struct function markers[] = {
	MARKER(MARKER_TRUNCATED, "[truncated]"),
	MARKER(MARKER_UNKNOWN, "[unknown]"),
	MARKER(MARKER_CONTEXT_SWITCH, "[context switch]"),
};

/* The texts of an object, which are stored behind it. */
struct texts {
	size_t count;
	const char *parts[MAX_TEXTS];
	size_t lengths[MAX_TEXTS];
	size_t size;
};

struct located_frame {
	struct frame frame;
	struct location location;
};

const struct function *function_marker(enum marker marker)
{
	return &markers[marker];
}

void frame_table_deinit(struct frame_table *table)
{
	MAP_FOREACH(entry, &table->by_hash)
		free(entry->pointer);
	map_deinit(&table->by_hash);
	table->n_bytes = 0;
	charge_release(&table->memory);
}

/* Also measures the texts. */
static uint64_t hash_texts(uint64_t hash, struct texts *texts)
{
	for (size_t i = 0; i < texts->count; i++) {
		texts->parts[i] = texts->parts[i] ?: "";
		texts->lengths[i] = strnlen(texts->parts[i], FUNCTION_TEXT_MAX);
		texts->size += texts->lengths[i] + 1;
		hash = hash_bytes(hash, texts->parts[i], texts->lengths[i]);
	}
	return hash;
}

/* Adds a zeroed object, and points `texts` at their copies. `loss` says what a refusal costs. */
static void *add_object(struct frame_table *table, uint64_t hash, size_t head_size,
			struct texts *texts, size_t limit, const char *loss)
{
	size_t size = head_size + texts->size;
	if (table->n_bytes + size > limit) {
		log_warning("a process has over %zu MB of function names and lines; %s",
			    limit >> 20, loss);
		return NULL;
	}
	size_t overhead = table->by_hash.count * ENTRY_OVERHEAD_BYTES;
	if (charge_cover(&table->memory, table->n_bytes + size + overhead) < 0) {
		log_warning("user %u has used up their share of max-memory, so %s; raise it, or "
			    "exclude some of their processes",
			    table->memory.payer.uid, loss);
		return NULL;
	}

	_cleanup_free_ char *object = calloc(1, size);
	if (!object || map_put_pointer(&table->by_hash, hash, object) < 0)
		return NULL;
	char *text = object + head_size;
	for (size_t i = 0; i < texts->count; i++) {
		texts->parts[i] = memcpy(text, texts->parts[i], texts->lengths[i]);
		text += texts->lengths[i] + 1;
	}
	table->n_bytes += size;
	return TAKE_PTR(object);
}

static void *add_detail(struct frame_table *table, uint64_t hash, size_t head_size,
			struct texts *texts)
{
	return add_object(table, hash, head_size, texts, FRAME_TABLE_LOCATION_BYTES,
			  "new lines and thread names are left out");
}

const struct function *function_intern(struct frame_table *table, const struct function *wanted)
{
	if (wanted->kind == FRAME_MARKER)
		for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
			if (!strcmp(markers[i].name, wanted->name ?: ""))
				return &markers[i];

	struct texts texts = {
		.count = 4,
		.parts = { wanted->module, wanted->scope, wanted->name, wanted->signature },
	};
	uint64_t hash = hash_texts(wanted->kind, &texts);
	struct function *function = map_get_pointer(&table->by_hash, hash);
	if (function)
		return function;
	function = add_object(table, hash, sizeof(*function), &texts, FRAME_TABLE_MAX_BYTES,
			      "new function names show as [unknown]");
	if (!function)
		return function_marker(MARKER_UNKNOWN);
	table->n_managed_functions += wanted->kind == FRAME_MANAGED;
	*function = (struct function){ .hash = hash,
				       .kind = wanted->kind,
				       .module = texts.parts[0],
				       .scope = texts.parts[1],
				       .name = texts.parts[2],
				       .signature = texts.parts[3],
				       .frame = { hash, function, NULL } };
	return function;
}

const struct binary *binary_intern(struct frame_table *table, const struct binary *wanted)
{
	struct texts texts = { .count = 3, .parts = { wanted->name, wanted->id, wanted->problem } };
	uint64_t hash = hash_texts(hash_mix(SEED_BINARY + wanted->kind, wanted->origin), &texts);
	struct binary *binary = map_get_pointer(&table->by_hash, hash);
	if (!binary && (binary = add_detail(table, hash, sizeof(*binary), &texts)))
		*binary = (struct binary){ hash,	   wanted->kind,   wanted->origin,
					   texts.parts[0], texts.parts[1], texts.parts[2] };
	return binary;
}

const char *text_intern(struct frame_table *table, const char *text)
{
	struct texts texts = { .count = 1, .parts = { text } };
	uint64_t hash = hash_texts(SEED_TEXT, &texts);
	return map_get_pointer(&table->by_hash, hash) ?: add_detail(table, hash, 0, &texts);
}

static size_t count_callees(const struct location *location)
{
	size_t count = 0;
	for (; location && location->callee; location = location->callee->location)
		count++;
	return count;
}

const struct frame *frame_intern(struct frame_table *table, const struct function *function,
				 const struct location *wanted)
{
	struct location location = *wanted;
	if (function->kind == FRAME_MARKER)
		return &function->frame;
	if (count_callees(&location) > LOCATION_MAX_CALLEES)
		location.callee = NULL;
	location.is_inlined &= location.callee != NULL;
	location.file = location.line && location.file ? location.file : "";
	if (location.line)
		location.offset = LOCATION_NO_OFFSET;

	uint64_t hash = hash_mix(SEED_FRAME + location.is_inlined, function->hash);
	hash = hash_mix(hash, location.binary ? location.binary->hash : 0);
	hash = hash_mix(hash, (uint64_t)location.token << 32 | location.line);
	hash = hash_mix(hash, location.offset);
	hash = hash_mix(hash, location.callee ? location.callee->hash : 0);
	if (location.line)
		hash = hash_bytes(hash, location.file, strnlen(location.file, FUNCTION_TEXT_MAX));
	struct located_frame *frame = map_get_pointer(&table->by_hash, hash);
	if (frame)
		return &frame->frame;

	if (location.line && !(location.file = text_intern(table, location.file)))
		return &function->frame;
	frame = add_detail(table, hash, sizeof(*frame), &(struct texts){ 0 });
	if (!frame)
		return &function->frame;
	*frame = (struct located_frame){ { hash, function, &frame->location }, location };
	return &frame->frame;
}
