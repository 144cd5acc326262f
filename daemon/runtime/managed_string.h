/* Reads a System.String, which every runtime lays out alike, for the name of a thread. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#define MANAGED_STRING_MAX_LENGTH 256 /* UTF-16 units; the rest is left out */
#define COMM_MAX_LENGTH 15
#define GC_MARK_BITS 7 /* the collector borrows them from an object's pointer to its type */

/*
 * Appends, as UTF-8, the string that the reference at `field` leads to. -ENODATA if that is null.
 * -EBADMSG if it is no string, or if the collector has moved it meanwhile.
 */
int managed_string_read(const struct target_memory *memory, uint64_t field, struct buffer *out);

/* Whether the kernel would call a thread `comm` if the program called it `name`. */
static inline bool is_comm_of(const char *comm, const char *name)
{
	return !strncmp(comm, name, COMM_MAX_LENGTH);
}
