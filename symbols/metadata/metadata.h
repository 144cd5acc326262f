/*
 * ECMA-335 metadata (partition II, chapters 22 to 24), read in place. Opening it only works out
 * where the tables are. Rows count from 1, and failures go to the reader.
 */
#pragma once

#include "symbols/metadata/pe.h"
#include "symbols/metadata/schema.h"

#define METADATA_MAX_STREAMS 16
#define METADATA_MAX_BLOB_BYTES 4096

/* A plain value. When zeroed it has no rows. */
struct metadata {
	struct block_cache *cache; /* NULL if the bytes may change or go */
	struct memory_span strings;
	struct memory_span blobs;
	struct memory_span guids;
	struct memory_span pdb; /* only a portable PDB has this stream */
	struct metadata_rows tables[N_METADATA_TABLES];
	bool nesting_is_sorted;
};

void metadata_open(struct reader *reader, struct memory_span span, struct metadata *out);

uint32_t metadata_cell(struct reader *reader, const struct metadata *metadata,
		       enum metadata_table table, uint32_t row, unsigned column);
/* Appends the string that a cell points to. */
void metadata_string(struct reader *reader, const struct metadata *metadata, uint32_t index,
		     struct buffer *out);
/* Where the blob that a cell points to is. It may be empty. */
struct memory_span metadata_find_blob(struct reader *reader, const struct metadata *metadata,
				      uint32_t index);
/* Appends the blob that a cell points to, cut at METADATA_MAX_BLOB_BYTES. */
void metadata_blob(struct reader *reader, const struct metadata *metadata, uint32_t index,
		   struct buffer *out);

/* 0 unless the type is nested. */
uint32_t metadata_enclosing_type(struct reader *reader, const struct metadata *metadata,
				 uint32_t type);
/* Whether the string that a cell points to is `text`. */
bool metadata_string_is(struct reader *reader, const struct metadata *metadata, uint32_t index,
			const char *text);
/* The type that defines a method. */
uint32_t metadata_method_owner(struct reader *reader, const struct metadata *metadata,
			       uint32_t method);
/* False only if the tables show that the method is another type's. */
bool metadata_type_may_own(struct reader *reader, const struct metadata *metadata, uint32_t type,
			   uint32_t method);
