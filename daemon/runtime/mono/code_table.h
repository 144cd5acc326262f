/*
 * A domain's table of code: chunks of entries, all sorted by where their code ends. An entry is a
 * method, a trampoline or, in a table of its own, an AOT image. A method that has been freed leaves
 * a tombstone, which stays until a chunk overflows and Mono replaces the whole table.
 *
 * Mono changes a table while it is read. A search may then miss, but what it finds does cover the
 * address. Failures go to the reader.
 */
#pragma once

#include "daemon/runtime/mono/body.h"
#include "daemon/runtime/runtime.h"

#define MONO_TABLE_MAX_CHUNKS (1 << 20)

/* The start of a MonoJitInfo. */
struct mono_entry {
	uint64_t owner; /* the method, the trampoline or the image; 0 in a tombstone */
	uint64_t next, start;
	uint32_t unwind_index, size;
	uint32_t bits, padding;
	uint64_t gc_info, points;
};

#define MONO_ENTRY_N_CLAUSES 0x7fff
#define MONO_ENTRY_HAS_GENERIC_PART (1 << 16)
#define MONO_ENTRY_HAS_HOLES (1 << 17)
#define MONO_ENTRY_HAS_EH_PART (1 << 18)
#define MONO_ENTRY_IS_AOT (1 << 21)
#define MONO_ENTRY_IS_TRAMPOLINE (1 << 28)

/* A position in a table. With only `table` set, it is before the first entry. */
struct mono_table_walk {
	uint64_t table;
	uint32_t chunk, index;
	uint64_t address; /* of the entry that was read last */
};

/* Goes on to the next entry. False at the end. */
bool mono_table_next(struct reader *reader, struct mono_table_walk *walk, struct mono_entry *out);
/* Finds the live entry that covers `address`. `walk` needs only its table, and ends at the entry.
 */
bool mono_table_find(struct reader *reader, struct mono_table_walk *walk, uint64_t address,
		     struct mono_entry *out);
/* A number that changes when any method is freed in the chunk at which `walk` has ended. */
uint64_t mono_table_stamp(struct reader *reader, const struct mono_table_walk *walk);
/* Whether the table shows that code at `address` has been freed. */
bool mono_table_has_tombstone(struct reader *reader, uint64_t table, uint64_t address);

/*
 * An entry has only the index of its unwind operations, in a list that all share. A trampoline also
 * has them itself, by which this finds the variable that points to the list. 0 if there is none.
 */
uint64_t mono_find_unwind_list(const struct target_memory *memory, const struct runtime *runtime,
			       uint64_t table);
/* For an entry that is not from an AOT image, at which `walk` has ended. */
struct mono_body mono_entry_body(struct reader *reader, const struct mono_table_walk *walk,
				 const struct mono_entry *entry, uint64_t unwind_list);
