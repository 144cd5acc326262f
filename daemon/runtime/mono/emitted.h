/*
 * Describes methods that the program made as it ran: a DynamicMethod, or one of Reflection.Emit.
 * They have no metadata, so their types are read from Mono's own structures. Failures go to the
 * reader.
 */
#pragma once

#include "symbols/metadata/reader.h"

#define MONO_MAX_PARAMETERS 127 /* a signature with more is cut, as are type arguments */

/* Appends "Shop.Cart+Line" for a MonoClass. */
void mono_class_print(struct reader *reader, uint64_t class, struct buffer *out);
/* Appends a MonoMethodSignature, as signature_print() does. */
void mono_signature_print(struct reader *reader, uint64_t signature, struct buffer *out);
