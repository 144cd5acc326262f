/* Reads the runtime's MethodTables, and spells their names as Type.ToString() does. */
#pragma once

#include "daemon/runtime/coreclr/names/modules.h"

#define TYPE_MAX_DEPTH 64 /* of type arguments, and of nesting */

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
/* Appends "System.Collections.Generic.List`1+Enumerator[System.Int32]". */
void type_print(struct lookup *lookup, const struct type *type, struct buffer *out);
