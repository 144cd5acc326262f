#include "proto/universal.h"

#include "base/array.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/text.h"

#define UNIVERSAL_EVENTS UNIVERSAL_PREFIX "Events"
#define UNIVERSAL_SYSTEM UNIVERSAL_PREFIX "System"
#define JIT_MAPPING "/memfd:doublemapper"
#define KERNEL_MAPPING "vmlinux"
/* How many symbols that start before an address are tried, as one may lie inside another. */
#define NESTED_SYMBOLS_MAX 16

struct symbol {
	uint64_t start, last; /* the last address is part of it */
	char *name;
};

/* Kept apart from the mappings, because a forked process repeats its parent's mapping ids. */
struct symbol_table {
	struct symbol *symbols;
	size_t count, capacity;
	bool sorted;
};

struct mapping {
	uint64_t id, start, end, time;
	char *path;
};

struct process_name {
	uint64_t time;
	char *text;
};

/* Everything that has had one pid, in the order of the stream. */
struct process {
	struct mapping *mappings;
	size_t n_mappings, mappings_capacity;
	struct process_name *names;
	size_t n_names, names_capacity;
	uint32_t generation;
};

struct universal {
	struct map processes;	  /* by pid */
	struct map symbol_tables; /* by mapping id */
	size_t n_bytes;
	bool lacks_jit_names;
	struct buffer text;
};

int universal_new(struct universal **out)
{
	*out = calloc(1, sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

static void process_free(struct process *process)
{
	for (size_t i = 0; i < process->n_mappings; i++)
		free(process->mappings[i].path);
	for (size_t i = 0; i < process->n_names; i++)
		free(process->names[i].text);
	free(process->mappings);
	free(process->names);
	free(process);
}

static void symbol_table_free(struct symbol_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		free(table->symbols[i].name);
	free(table->symbols);
	free(table);
}

void universal_free(struct universal *universal)
{
	MAP_FOREACH(entry, &universal->processes)
		process_free(entry->pointer);
	MAP_FOREACH(entry, &universal->symbol_tables)
		symbol_table_free(entry->pointer);
	map_deinit(&universal->processes);
	map_deinit(&universal->symbol_tables);
	buffer_deinit(&universal->text);
	free(universal);
}

/* NULL when out of memory. */
static void *find_or_add(struct universal *universal, struct map *map, uint64_t key, size_t size)
{
	void *known = map_get_pointer(map, key);
	if (known)
		return known;
	_cleanup_free_ void *added = calloc(1, size);
	universal->n_bytes += size + sizeof(struct map_entry);
	return added && map_put_pointer(map, key, added) == 0 ? TAKE_PTR(added) : NULL;
}

/* Reads a string that has a 16-bit length, as valid UTF-8. NULL when out of memory. */
static char *read_text(struct universal *universal, struct cursor *in)
{
	uint16_t size = cursor_u16(in);
	const uint8_t *bytes = cursor_take(in, size);
	_cleanup_free_ char *raw = bytes ? strndup((const char *)bytes, size) : strdup("");
	buffer_clear(&universal->text);
	text_append_valid(&universal->text, raw ?: "");
	universal->n_bytes += universal->text.size + 1;
	const char *valid = buffer_string(&universal->text);
	return raw && !universal->text.failed ? strdup(valid) : NULL;
}

static int add_name(struct universal *universal, struct process *process, struct cursor *in,
		    uint64_t time)
{
	cursor_varint(in); /* its pid within its namespace */
	_cleanup_free_ char *name = read_text(universal, in);
	if (!name ||
	    ARRAY_RESERVE(process->names, process->names_capacity, process->n_names + 1) < 0)
		return -ENOMEM;
	if (process->n_names == UNIVERSAL_MAX_MAPPINGS)
		return -EFBIG;
	universal->n_bytes += sizeof(*process->names);
	process->generation++;
	process->names[process->n_names++] = (struct process_name){ time, TAKE_PTR(name) };
	return 0;
}

static int add_mapping(struct universal *universal, struct process *process, struct cursor *in,
		       uint64_t time)
{
	struct mapping mapping = { .id = cursor_varint(in), .time = time };
	mapping.start = cursor_varint(in);
	mapping.end = cursor_varint(in);
	cursor_varint(in); /* its offset in the file */
	_cleanup_free_ char *path = read_text(universal, in);
	if (!path || ARRAY_RESERVE(process->mappings, process->mappings_capacity,
				   process->n_mappings + 1) < 0)
		return -ENOMEM;
	if (in->failed)
		return 0;
	if (process->n_mappings == UNIVERSAL_MAX_MAPPINGS)
		return -EFBIG;
	for (size_t i = process->n_mappings; i-- > 0;)
		if (process->mappings[i].start < mapping.end &&
		    mapping.start < process->mappings[i].end) {
			process->generation++;
			break;
		}
	universal->n_bytes += sizeof(mapping);
	mapping.path = TAKE_PTR(path);
	process->mappings[process->n_mappings++] = mapping;
	return 0;
}

static int add_symbol(struct universal *universal, struct cursor *in)
{
	cursor_varint(in); /* its id */
	uint64_t mapping_id = cursor_varint(in), start = cursor_varint(in),
		 last = cursor_varint(in);
	_cleanup_free_ char *name = read_text(universal, in);
	/* Without privileges, every kernel symbol is read as covering all of memory. */
	if (in->failed || last - start >= INT64_MAX)
		return 0;
	struct symbol_table *table =
		find_or_add(universal, &universal->symbol_tables, mapping_id, sizeof(*table));
	if (!name || !table || ARRAY_RESERVE(table->symbols, table->capacity, table->count + 1) < 0)
		return -ENOMEM;
	universal->n_bytes += sizeof(*table->symbols);
	table->symbols[table->count++] = (struct symbol){ start, last, TAKE_PTR(name) };
	table->sorted = false;
	return 0;
}

static int add_system_event(struct universal *universal, const struct nettrace_item *item,
			    struct cursor *in)
{
	const char *name = item->metadata->name;
	if (!strcmp(name, "ProcessSymbol"))
		return add_symbol(universal, in);
	struct process *process =
		find_or_add(universal, &universal->processes, item->event.pid, sizeof(*process));
	if (!process)
		return -ENOMEM;
	if (!strcmp(name, "ProcessMapping"))
		return add_mapping(universal, process, in, item->event.time);
	if (!strcmp(name, "ExistingProcess") || !strcmp(name, "ProcessCreate"))
		return add_name(universal, process, in, item->event.time);
	return 0;
}

int universal_add(struct universal *universal, const struct nettrace_item *item,
		  struct universal_sample *sample)
{
	const struct nettrace_metadata *metadata = item->metadata;
	struct cursor in = cursor_over(item->event.payload, item->event.payload_size);
	if (!strcmp(metadata->provider, UNIVERSAL_SYSTEM))
		return add_system_event(universal, item, &in)
			       ?: (universal->n_bytes > UNIVERSAL_MAX_BYTES ? -EFBIG : 0);
	bool runs = !strcmp(metadata->name, "cpu");
	if (strcmp(metadata->provider, UNIVERSAL_EVENTS) != 0 ||
	    (!runs && strcmp(metadata->name, "cswitch") != 0))
		return 0;
	const struct process *process = map_get_pointer(&universal->processes, item->event.pid);
	*sample = (struct universal_sample){ .activity = runs ? ACTIVITY_RUNNING : ACTIVITY_OFF_CPU,
					     .weight = cursor_varint(&in),
					     .generation = process ? process->generation : 0 };
	return !in.failed;
}

const char *universal_process_name(const struct universal *universal, uint32_t pid, uint64_t time)
{
	const struct process *process = map_get_pointer(&universal->processes, pid);
	if (!process || process->n_names == 0)
		return "";
	size_t n_earlier = ARRAY_COUNT_LEADING(process->n_names, i, process->names[i].time <= time);
	return process->names[MAX(n_earlier, 1) - 1].text;
}

/* The last mapping of the address up to `time`. Failing that, the first one that was seen later. */
static const struct mapping *find_mapping(const struct process *process, uint64_t address,
					  uint64_t time)
{
	const struct mapping *later = NULL;
	for (size_t i = process ? process->n_mappings : 0; i-- > 0;) {
		const struct mapping *mapping = &process->mappings[i];
		if (address < mapping->start || address >= mapping->end)
			continue;
		if (mapping->time <= time)
			return mapping;
		later = mapping;
	}
	return later;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start) ?: strcmp(b->name, a->name);
}

static const char *find_symbol(struct symbol_table *table, uint64_t address)
{
	if (!table || table->count == 0)
		return NULL;
	if (!TAKE(table->sorted, true))
		qsort(table->symbols, table->count, sizeof(*table->symbols), compare_symbols);
	size_t n_before = ARRAY_COUNT_LEADING(table->count, i, table->symbols[i].start <= address);
	for (size_t n = 1; n <= MIN(n_before, NESTED_SYMBOLS_MAX); n++)
		if (address <= table->symbols[n_before - n].last)
			return table->symbols[n_before - n].name;
	return NULL;
}

/*
 * Splits the runtime's "int64 [Shop] Shop.Cart::Total(int32)[OptimizedTier1]" in place. A return
 * type may name an assembly in brackets too, but no space follows that one.
 */
static bool split_managed_name(char *text, struct function *out)
{
	char *module = strstr(text, " ["), *module_end;
	for (; module && (module_end = strchr(module, ']')); module = strstr(module_end, " [")) {
		char *name = module_end[1] == ' ' ? strstr(module_end, "::") : NULL;
		if (!name)
			continue;
		char *arguments_end = strrchr(name, ')');
		if (arguments_end)
			arguments_end[1] = 0; /* all tiers of a method are one function */
		*module_end = *name = 0;
		out->kind = FRAME_MANAGED;
		out->module = module + strlen(" [");
		out->scope = module_end + strlen("] ");
		/* The name moves onto the second colon, which leaves a byte to end it with. */
		char *signature = strchrnul(name + strlen("::"), '(');
		out->name = memmove(name + 1, name + strlen("::"), signature - name - strlen("::"));
		signature[-1] = 0;
		out->signature = signature;
		return true;
	}
	return false;
}

bool universal_find_function(struct universal *universal, uint32_t pid, uint64_t address,
			     uint64_t time, struct function *out)
{
	const struct mapping *mapping =
		find_mapping(map_get_pointer(&universal->processes, pid), address, time);
	if (!mapping)
		return false;
	const char *symbol =
		find_symbol(map_get_pointer(&universal->symbol_tables, mapping->id), address);
	struct buffer *text = &universal->text;
	buffer_clear(text);
	buffer_printf(text, "%s%c%s%c", symbol ?: "?", 0, basename(mapping->path), 0);
	if (text->failed || (!symbol && !*mapping->path))
		return false;
	char *name = (char *)text->bytes, *module = name + strlen(name) + 1;
	char *extension = strrchr(module, '.');
	*out = (struct function){
		.kind = FRAME_NATIVE, .module = module, .scope = "", .name = name, .signature = ""
	};
	if (split_managed_name(name, out))
		return true;
	if (!strncmp(mapping->path, JIT_MAPPING, strlen(JIT_MAPPING))) {
		out->kind = symbol ? FRAME_NATIVE : FRAME_MANAGED;
		out->module = symbol ? "stubs" : "managed";
		universal->lacks_jit_names |= !symbol;
	} else if (!strcmp(mapping->path, KERNEL_MAPPING)) {
		out->kind = FRAME_KERNEL;
		out->module = "kernel";
	} else if (extension && !strcasecmp(extension, ".dll")) {
		out->kind = FRAME_MANAGED;
		*extension = 0;
	}
	return true;
}

bool universal_lacks_jit_names(const struct universal *universal)
{
	return universal->lacks_jit_names;
}
