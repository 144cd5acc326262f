/* Reads the runtime's MethodTables, and spells their names as Type.ToString() does. */
#pragma once

#include "daemon/runtime/coreclr/names/modules.h"
#include "daemon/runtime/metadata/type_name.h"

#define TYPE_MAX_FIELDS 256 /* that are searched for a name */

/* One attempt at a name. Failures go to its reader. */
struct lookup {
	struct reader reader;
	const struct names_layout *layout;
	struct modules *modules;
	bool may_change;	   /* it met something that can change while it is read */
	bool dynamic, collectible; /* these two are as in struct clr_method */
};

struct type {
	uint64_t address;
	uint32_t flags;
	uint32_t row; /* in the TypeDef table */
	struct module module;
};

void type_read(struct lookup *lookup, uint64_t method_table, struct type *out);
/* For a generic type. */
void type_read_last_argument(struct lookup *lookup, const struct type *type, struct type *out);
bool type_is_value(const struct type *type);
/* Appends "System.Collections.Generic.List`1+Enumerator[System.Int32]". */
void type_print(struct lookup *lookup, const struct type *type, struct buffer *out);
/* A `struct handle_printer` for a lookup. A type that it cannot read does not fail the lookup. */
void type_print_handle(void *userdata, uint64_t handle, struct buffer *out);

/*
 * The offset of a field after the object's header, or among the type's statics; -1 if there is no
 * such field. A field that is not static may be a base class's.
 */
int64_t type_find_field(struct lookup *lookup, uint64_t method_table, const char *name,
			bool is_static);

/* These two take a managed object. A collection may move it meanwhile, which fails the reader. */
void object_read_type(struct lookup *lookup, uint64_t object, struct type *out);
/* The word in a field that the object's own type declares. */
uint64_t object_read_field(struct lookup *lookup, uint64_t object, const char *name);
