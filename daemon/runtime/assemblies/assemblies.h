/*
 * What is known of each assembly that samples have been in: its origin, and its PDB.
 *
 * The PDB is the embedded one, or else the file beside the assembly that the assembly names. It is
 * looked for once, with the target's rights, and is used only if its id is the expected one.
 *
 * Invariant: an assembly lives as long as the set, even if the runtime has unloaded it.
 */
#pragma once

#include "daemon/model/frame_table.h"
#include "daemon/runtime/assemblies/origins.h"
#include "daemon/runtime/runtime.h"
#include "symbols/pdb.h"

#define ASSEMBLIES_MAX 4096		     /* frames in later ones have no location */
#define ASSEMBLIES_MAX_PDB_BYTES (128 << 20) /* past it, no further PDB is read */

struct assembly {
	const struct binary *binary;
	struct pdb *pdb; /* may be NULL */
};

struct assemblies {
	struct frame_table *frames;
	struct program program;
	struct origins origins;
	struct map by_build;   /* owns the assemblies */
	struct map by_address; /* the runtime may note here which of its modules has which */
	size_t n_pdb_bytes;
	struct charge memory;
};

void assemblies_init(struct assemblies *assemblies, const struct runtime_context *context);
void assemblies_deinit(struct assemblies *assemblies);
/*
 * `name` has no extension, and `path` is empty for an assembly without a file. NULL past the limit,
 * or if the reader fails.
 */
const struct assembly *assemblies_find(struct assemblies *assemblies, struct reader *reader,
				       const struct pe_image *image, const char *name,
				       const char *path);

/*
 * Whether IL offsets are worth their room in history. They are not without a PDB's id, nor for the
 * framework unless its PDBs are installed: it has most of a stack's frames, and few people read it.
 */
bool assembly_wants_offsets(const struct assembly *assembly);
/* Gives the location its binary, and its line if the PDB has one for its token and offset. */
const struct frame *assembly_intern_frame(const struct assembly *assembly,
					  struct frame_table *frames,
					  const struct function *function,
					  struct location location);
