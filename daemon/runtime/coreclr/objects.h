/*
 * Reads managed objects by the names of their fields, starting from the static fields of types.
 *
 * Names are looked up in the runtime's own type data, so nothing here depends on a version's
 * offsets. A collection may move an object between two reads. Each read of a field therefore checks
 * the object's type again, and fails the reader if that has no such field.
 */
#pragma once

#include "daemon/runtime/coreclr/names/names.h"

#define OBJECTS_MAX_REMEMBERED 8192 /* fields and types; past it they are all forgotten */
#define ARRAY_LENGTH_OFFSET 8
#define ARRAY_ITEMS_OFFSET 16

/* Set the first group of fields, and zero the rest. */
struct clr_objects {
	struct clr_names *names;
	const struct target_memory *memory;
	uint64_t object_type_variable; /* holds System.Object's MethodTable; 0 if not published */
	uint64_t dac_table;

	uint64_t core_library;	  /* its Module */
	uint32_t type_map_offset; /* within a Module */
	struct map remembered;	  /* the offsets of fields, and the rows of types, by hash */
};

void clr_objects_deinit(struct clr_objects *objects);
/* Starts an attempt. The functions below leave their failures in its reader, and then return 0. */
struct lookup objects_start_lookup(const struct clr_objects *objects);

/* The Module of System.Private.CoreLib. */
uint64_t objects_core_library(struct clr_objects *objects, struct lookup *lookup);
/*
 * The MethodTable of a type that is not generic; 0 until it is loaded. For a nested type, give the
 * name of the one around it in place of a namespace.
 */
uint64_t objects_find_type(struct clr_objects *objects, struct lookup *lookup, uint64_t module,
			   const char *namespace, const char *name);
/* The object that a static field refers to, or 0 if there is none yet. */
uint64_t objects_read_static(struct clr_objects *objects, struct lookup *lookup, uint64_t type,
			     const char *name);
/* Of a field within an object of the type, or 0 without a failure if there is no such field. */
uint32_t objects_offset(struct clr_objects *objects, struct lookup *lookup, uint64_t type,
			const char *name);
/* The address of a field of the object, which a base class may declare. */
uint64_t objects_field(struct clr_objects *objects, struct lookup *lookup, uint64_t object,
		       const char *name);
/* The same, but 0 without a failure if the object's type has no such field. */
uint64_t objects_optional_field(struct clr_objects *objects, struct lookup *lookup, uint64_t object,
				const char *name);

static inline uint64_t objects_read_reference(struct clr_objects *objects, struct lookup *lookup,
					      uint64_t object, const char *name)
{
	return reader_u64(&lookup->reader, objects_field(objects, lookup, object, name));
}

static inline uint32_t objects_read_u32(struct clr_objects *objects, struct lookup *lookup,
					uint64_t object, const char *name)
{
	return reader_u32(&lookup->reader, objects_field(objects, lookup, object, name));
}
