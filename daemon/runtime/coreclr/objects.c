#include "daemon/runtime/coreclr/objects.h"

#include "base/hash.h"
#include "daemon/runtime/managed_string.h"

#define CORE_LIBRARY_NAME "System.Private.CoreLib"
#define DAC_TABLE_ENTRIES 96
#define MODULE_SEARCH_BYTES 2048
#define TYPE_MAP_FLAGS 7
#define TYPE_MAP_MAX_PARTS 64
#define NOT_FOUND UINT64_MAX /* in `remembered`, whose other values are one more than they mean */

/* A type's reference statics, from .NET 9 on: just before the data that this field points to. */
#define TYPE_AUXILIARY_DATA 32
#define STATICS_BEFORE_AUXILIARY_DATA 24
#define STATICS_ARE_UNINITIALIZED 1
/* On .NET 8 the whole module shares them. */
#define NET8_MODULE_LOCALS AFTER_LOCKS(5, 1224)
#define NET8_LOCALS_STATICS 32

/* One part of the runtime's LookupMap. */
struct type_map {
	uint64_t next, entries;
	uint32_t count;
};

void clr_objects_deinit(struct clr_objects *objects)
{
	map_deinit(&objects->remembered);
}

struct lookup objects_start_lookup(const struct clr_objects *objects)
{
	struct lookup lookup = clr_names_start_lookup(objects->names);
	lookup.reader.memory = objects->memory;
	return lookup;
}

static uint64_t read_type_map(struct reader *reader, uint64_t address, uint32_t row)
{
	struct type_map part;
	for (unsigned i = 0; address && i < TYPE_MAP_MAX_PARTS; i++, address = part.next) {
		reader_bytes(reader, address, &part, sizeof(part));
		if (row < part.count)
			return reader_u64(reader, part.entries + row * sizeof(uint64_t)) &
			       ~(uint64_t)TYPE_MAP_FLAGS;
		row -= part.count;
	}
	return 0;
}

/* A module's map of types is the one that leads back to a type which is known to be in it. */
static bool learn_from_type(struct clr_objects *objects, uint64_t variable)
{
	struct lookup lookup = objects_start_lookup(objects);
	struct type type;
	type_read(&lookup, reader_u64(&lookup.reader, variable), &type);
	if (lookup.reader.error || strcmp(type.module.name, CORE_LIBRARY_NAME) != 0)
		return false;
	uint64_t words[MODULE_SEARCH_BYTES / sizeof(uint64_t)];
	reader_bytes(&lookup.reader, type.module.address, words, sizeof(words));
	uint32_t n_rows = type.module.metadata.tables[METADATA_TYPE_DEF].count;
	for (uint32_t i = 0; i + 2 < ARRAY_SIZE(words) && !lookup.reader.error; i++) {
		struct reader reader = { .memory = objects->memory };
		if ((uint32_t)words[i + 2] != n_rows + 1 ||
		    read_type_map(&reader, type.module.address + i * sizeof(*words), type.row) !=
			    type.address)
			continue;
		objects->core_library = type.module.address;
		objects->type_map_offset = i * sizeof(*words);
		return true;
	}
	return false;
}

uint64_t objects_core_library(struct clr_objects *objects, struct lookup *lookup)
{
	uint64_t variables[DAC_TABLE_ENTRIES] = { objects->object_type_variable };
	if (objects->core_library)
		return objects->core_library;
	if (!variables[0])
		reader_bytes(&lookup->reader, objects->dac_table, variables, sizeof(variables));
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (variables[i] && learn_from_type(objects, variables[i]))
			return objects->core_library;
	reader_fail(&lookup->reader, -ENOENT);
	return 0;
}

static void remember(struct clr_objects *objects, const struct lookup *lookup, uint64_t key,
		     uint64_t value)
{
	if (objects->remembered.count >= OBJECTS_MAX_REMEMBERED)
		map_clear(&objects->remembered);
	if (!lookup->reader.error && !lookup->may_change)
		map_put(&objects->remembered, key, value);
}

static bool has_name(struct reader *reader, const struct metadata *metadata, uint32_t row,
		     unsigned column, const char *name)
{
	return metadata_string_is(reader, metadata,
				  metadata_cell(reader, metadata, METADATA_TYPE_DEF, row, column),
				  name);
}

static bool is_within(struct reader *reader, const struct metadata *metadata, uint32_t row,
		      const char *namespace)
{
	uint32_t outer = metadata_enclosing_type(reader, metadata, row);
	return has_name(reader, metadata, outer ?: row,
			outer ? TYPE_COLUMN_NAME : TYPE_COLUMN_NAMESPACE, namespace);
}

static uint64_t search_types(struct lookup *lookup, uint64_t address, const char *namespace,
			     const char *name)
{
	struct reader *reader = &lookup->reader;
	struct module module;
	modules_read(lookup->modules, reader, lookup->layout, address, &module);
	/* The search passes over most of the metadata once, which would fill the lasting cache. */
	_cleanup_(block_cache_deinit) struct block_cache passing = { 0 };
	if (module.metadata.cache)
		module.metadata.cache = &passing;
	uint32_t n_rows = MIN(module.metadata.tables[METADATA_TYPE_DEF].count, READER_MAX_READS);
	for (uint32_t row = 1; row <= n_rows && !reader->error; row++) {
		unsigned n_reads = reader->n_reads;
		bool matches = has_name(reader, &module.metadata, row, TYPE_COLUMN_NAME, name) &&
			       is_within(reader, &module.metadata, row, namespace);
		/* The search has a limit of its own. */
		reader->n_reads = n_reads;
		if (matches)
			return row + 1;
	}
	return NOT_FOUND;
}

uint64_t objects_find_type(struct clr_objects *objects, struct lookup *lookup, uint64_t module,
			   const char *namespace, const char *name)
{
	uint64_t key = hash_string(hash_string(module, namespace), name);
	uint64_t row = map_get(&objects->remembered, key);
	if (!row) {
		row = search_types(lookup, module, namespace, name);
		remember(objects, lookup, key, row);
	}
	if (row == NOT_FOUND)
		reader_fail(&lookup->reader, -ENOENT);
	return read_type_map(&lookup->reader, module + objects->type_map_offset, row - 1);
}

static uint64_t find_field(struct clr_objects *objects, struct lookup *lookup, uint64_t type,
			   const char *name, bool is_static)
{
	uint64_t key = hash_string(hash_mix(type, is_static), name);
	uint64_t offset = map_get(&objects->remembered, key);
	if (!offset) {
		offset = (uint64_t)type_find_field(lookup, type, name, is_static) + 1 ?: NOT_FOUND;
		remember(objects, lookup, key, offset);
	}
	return offset == NOT_FOUND || lookup->reader.error ? NOT_FOUND : offset - 1;
}

uint64_t objects_read_static(struct clr_objects *objects, struct lookup *lookup, uint64_t type,
			     const char *name)
{
	struct reader *reader = &lookup->reader;
	if (!type)
		return 0;
	uint64_t offset = find_field(objects, lookup, type, name, true), statics;
	if (offset == NOT_FOUND)
		reader_fail(reader, -ENOENT);
	if (lookup->layout->predates_descriptor) {
		uint64_t module = reader_u64(reader, type + lookup->layout->type_module);
		statics = reader_u64(reader, reader_u64(reader, module + NET8_MODULE_LOCALS) +
						     NET8_LOCALS_STATICS);
	} else {
		statics = reader_u64(reader, reader_u64(reader, type + TYPE_AUXILIARY_DATA) -
						     STATICS_BEFORE_AUXILIARY_DATA) &
			  ~(uint64_t)STATICS_ARE_UNINITIALIZED;
	}
	return statics ? reader_u64(reader, statics + offset) : 0;
}

uint32_t objects_offset(struct clr_objects *objects, struct lookup *lookup, uint64_t type,
			const char *name)
{
	uint64_t offset = find_field(objects, lookup, type, name, false);
	return offset == NOT_FOUND ? 0 : sizeof(type) + offset;
}

uint64_t objects_optional_field(struct clr_objects *objects, struct lookup *lookup, uint64_t object,
				const char *name)
{
	uint64_t type = reader_u64(&lookup->reader, object) & ~(uint64_t)GC_MARK_BITS;
	uint32_t offset = objects_offset(objects, lookup, type, name);
	return offset ? object + offset : 0;
}

uint64_t objects_field(struct clr_objects *objects, struct lookup *lookup, uint64_t object,
		       const char *name)
{
	uint64_t address = objects_optional_field(objects, lookup, object, name);
	if (!address)
		reader_fail(&lookup->reader, -ENOENT);
	return address;
}
