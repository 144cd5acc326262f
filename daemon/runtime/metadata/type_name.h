/* The names of types that an assembly defines, spelled as Type.ToString() does. */
#pragma once

#include "symbols/metadata/metadata.h"

#define TYPE_MAX_DEPTH 64 /* of type arguments, and of nesting */

/* Appends "System.Collections.Generic.List`1+Enumerator" for a row of the TypeDef table. */
void type_name_print(struct reader *reader, const struct metadata *metadata, uint32_t row,
		     struct buffer *out);
