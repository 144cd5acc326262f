/*
 * The runtime's own description of its structures, DotNetRuntimeContractDescriptor.
 *
 * A descriptor gives, by name, the offsets of fields, the values of globals, and the version of
 * each contract. A contract is the runtime's promise of what a group of fields means, so a reader
 * may use the offsets only if it knows that version. From .NET 11 on, a descriptor can point to
 * sub-descriptors, which parts of the runtime register as they start. Lookups search them too.
 *
 * .NET 8 has no descriptor. NULL stands for an empty one, and readers keep tables for what an old
 * version does not publish.
 */
#pragma once

#include "daemon/runtime/runtime.h"

#define DESCRIPTOR_MAGIC "DNCCDAC"
#define DESCRIPTOR_MAX_JSON_BYTES (256 << 10) /* with all of its sub-descriptors */
#define DESCRIPTOR_MAX_PARTS 16		      /* the descriptor and its sub-descriptors */
#define DESCRIPTOR_MAX_POINTERS 1024
#define DESCRIPTOR_MAX_OFFSET 65535

struct descriptor;

/*
 * -EAGAIN: the dynamic linker has yet to fill in its pointers. -EPROTONOSUPPORT: its format is not
 * known. In both cases `info` has the reason.
 */
int descriptor_read(struct descriptor **out, const struct target_memory *memory, uint64_t address,
		    struct runtime_info *info);
void descriptor_free(struct descriptor *descriptor);
DEFINE_CLEANUP(struct descriptor *, descriptor_free)
/* Where its JSON text lies in the target. */
uint64_t descriptor_text_address(const struct descriptor *descriptor);

/* Each lookup leaves its result alone when it returns false. The field "!" is the type's size. */
bool descriptor_offset(const struct descriptor *descriptor, const char *type, const char *field,
		       uint32_t *offset);
/* Gives a constant's value, or a variable's address. */
bool descriptor_global(const struct descriptor *descriptor, const char *name, uint64_t *value);
/* NULL unless the global is text. */
const char *descriptor_text(const struct descriptor *descriptor, const char *name);

/*
 * Returns the place of the contract's version in `known`, which ends with NULL. Versions are
 * written as the runtime writes them: "1" up to .NET 10, and "c1" or "n1" afterwards. -ENOENT if
 * the contract is absent. -EPROTONOSUPPORT, with the reason in `info`, for any other version.
 */
int descriptor_contract(const struct descriptor *descriptor, const char *name,
			const char *const *known, struct runtime_info *info);

/*
 * Says in `info` that something is missing. Returns -EAGAIN if a sub-descriptor that is not yet
 * registered may bring it, and -EPROTONOSUPPORT otherwise.
 */
int descriptor_lacks(const struct descriptor *descriptor, const char *group, const char *name,
		     struct runtime_info *info);
