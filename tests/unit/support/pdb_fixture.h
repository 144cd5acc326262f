/* Portable PDBs with one method and two source files, for tests and fuzzers. */
#pragma once

#include "base/buffer.h"

#define PDB_FIXTURE_TOKEN 0x06000001
#define PDB_FIXTURE_ID "000102030405060708090a0b0c0d0e0f10111213"

/*
 * Fills an empty buffer with a PDB whose method has these sequence points. They start with the
 * number of a document: 1 is "/src/a.cs", and 2 is "/src/b.cs".
 */
void pdb_fixture_write(struct buffer *out, const uint8_t *points, size_t size);
/* Appends a PDB in the form in which an assembly holds it. */
void pdb_fixture_compress(struct buffer *out, const struct buffer *pdb);
