/*
 * The runtime's own account of its structures (DotNetRuntimeContractDescriptor), by name. .NET 8
 * has none and gets an empty one, so a reader keeps a table for what a version does not publish.
 */
#pragma once

#include "base/cleanup.h"
#include "daemon/process/memory.h"

#include <stdbool.h>

#define DESCRIPTOR_MAX_JSON_BYTES (256 << 10)
#define DESCRIPTOR_MAX_POINTERS 1024
#define DESCRIPTOR_MAX_OFFSET 65535

struct clr_descriptor;

/* -EPROTONOSUPPORT: a format that we do not know. -EBADMSG: it is not a descriptor. */
int clr_descriptor_read(struct clr_descriptor **out, const struct target_memory *memory,
			uint64_t address);
void clr_descriptor_free(struct clr_descriptor *descriptor);
DEFINE_CLEANUP(struct clr_descriptor *, clr_descriptor_free)

/*
 * Each lookup takes NULL as the empty descriptor, and leaves its result alone when it returns
 * false. The field "!" is the type's size.
 */
bool clr_descriptor_offset(const struct clr_descriptor *descriptor, const char *type,
			   const char *field, uint32_t *offset);
/* A constant's value, or a variable's address. */
bool clr_descriptor_global(const struct clr_descriptor *descriptor, const char *name,
			   uint64_t *value);
/* The version of a contract such as "RuntimeTypeSystem", or 0 if it is absent. */
unsigned clr_descriptor_contract(const struct clr_descriptor *descriptor, const char *name);
