/*
 * Portable PDBs, which lead from a method's token and an IL offset to a file and a line.
 *
 * An assembly names its PDB and gives that PDB's id, and it may hold a compressed copy. The caller
 * compares the ids: the lines of another build's PDB look just as plausible.
 *
 * Invariants:
 * - A PDB is copied into memory whole, so nothing that happens to its file later can change it.
 * - Its bytes are untrusted, and the time that a lookup takes is bounded.
 * - It never changes, so any thread may use it.
 */
#pragma once

#include "base/charge.h"
#include "symbols/metadata/pe.h"

#define PDB_MAX_BYTES (64 << 20)
#define PDB_MAX_METHOD_BYTES (256 << 10) /* of one method's lines; later ones are not found */
#define PDB_ID_MAX 41			 /* 20 bytes in lower-case hex, as in `struct binary` */
#define PDB_NAME_MAX 256
#define PDB_FILE_MAX 1024 /* a source file with a longer path has no lines */

struct pdb;

/* What an assembly says of its PDB. The texts are empty if it was built without one. */
struct pdb_reference {
	char name[PDB_NAME_MAX]; /* with no folder */
	char id[PDB_ID_MAX];
	struct memory_span embedded; /* empty unless the assembly holds the PDB */
};

struct pdb_line {
	uint32_t line;
	char file[PDB_FILE_MAX]; /* as the compiler recorded it */
};

/* Failures go to the reader. */
void pdb_find_reference(struct reader *reader, const struct pe_image *image,
			struct pdb_reference *out);

/*
 * These three charge the PDB's memory to `payer`, which may be zeroed. pdb_problem() explains their
 * errors. The file may be a PDB or an assembly; -ENODATA if it is an assembly that holds no PDB.
 */
int pdb_read_file(struct pdb **out, int fd, struct payer payer);
int pdb_read_bytes(struct pdb **out, const void *bytes, size_t size, struct payer payer);
int pdb_read_embedded(struct pdb **out, const struct target_memory *memory,
		      struct memory_span embedded, struct payer payer);
void pdb_free(struct pdb *pdb);
DEFINE_CLEANUP(struct pdb *, pdb_free)

/* The cause and the cure, to follow the PDB's name and a space: "is damaged; deploy it again". */
const char *pdb_problem(int error);
#define PDB_MISMATCH (-EKEYREJECTED) /* for pdb_problem(), when the caller finds another id */

const char *pdb_id(const struct pdb *pdb);
size_t pdb_size(const struct pdb *pdb);

/* In place of an IL offset that is not known. Only a method of one line, braces aside, has one. */
#define PDB_ANYWHERE UINT32_MAX
/* Added to an IL offset that lies in a catch, finally, fault or filter block. */
#define PDB_IN_HANDLER (UINT64_C(1) << 32)

/*
 * `offset` is that of a `struct location`. False if the code there has no line.
 *
 * The compiler marks code of its own as hidden. Such code usually completes the statement before
 * it, as the rest of an `await` or the step of a `foreach` does, and then has that line. In a
 * handler it does not: the Dispose() of a `using` is not part of the block's last statement.
 */
bool pdb_find_line(const struct pdb *pdb, uint32_t token, uint64_t offset, struct pdb_line *out);
