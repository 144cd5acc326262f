/*
 * The two ways to write a function's name. docs/reference/formats.md gives examples of both.
 *
 * The source spelling undoes what the C# and F# compilers do to a name, by the name alone. It
 * therefore works for every kind of trace, and a name that fits no pattern stays as it is.
 *
 * Neither spelling holds an address, so a method has the same name in every run.
 */
#pragma once

#include "base/buffer.h"
#include "proto/frame.h"

enum spelling {
	SPELLING_UNSET,	  /* the output's own default applies */
	SPELLING_RUNTIME, /* Shop!Shop.Cart+<TotalAsync>d__4.MoveNext() */
	SPELLING_SOURCE,  /* Shop.Cart.TotalAsync */
};

void spelling_append(struct buffer *out, const struct function *function, enum spelling spelling);
/* The source spelling with no type arguments, which all instantiations of a method share. */
void spelling_append_definition(struct buffer *out, const struct function *function);
