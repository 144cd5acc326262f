/* Turns a C++ or Rust symbol into the name that its source has. */
#pragma once

#include "base/buffer.h"

#define SYMBOL_NAME_MAX 2048 /* bytes; more is cut */

/* Appends the name and a NUL, without a symbol version, a C++ argument list or a Rust hash. */
void demangle_append(struct buffer *out, const char *name);
