/*
 * ECMA-335 metadata (partition II, chapters 22 to 24), read in place. Opening it only works out
 * where the tables are. Rows count from 1, and failures go to the reader.
 */
#pragma once

#include "daemon/runtime/names/pe.h"

#define METADATA_MAX_STREAMS 16
#define METADATA_MAX_BLOB_BYTES 4096
#define METADATA_MAX_COLUMNS 9

/* The tables that names come from. */
enum metadata_table {
	METADATA_TYPE_REF,
	METADATA_TYPE_DEF,
	METADATA_METHOD_POINTER,
	METADATA_METHOD_DEF,
	METADATA_TYPE_SPEC,
	METADATA_NESTED_CLASS,
	N_METADATA_TABLES,
};

/* The first two are also a TypeRef's. */
enum {
	TYPE_COLUMN_NAME = 1,
	TYPE_COLUMN_NAMESPACE = 2,
	TYPE_COLUMN_FLAGS = 0,
	TYPE_COLUMN_FIRST_METHOD = 5,
	METHOD_COLUMN_NAME = 3,
	METHOD_COLUMN_SIGNATURE = 4,
	TYPE_SPEC_COLUMN_SIGNATURE = 0,
};

struct metadata_rows {
	uint64_t address;
	uint32_t count;
	uint8_t size;
	uint8_t offsets[METADATA_MAX_COLUMNS + 1];
};

/* A plain value. When zeroed it has no rows. */
struct metadata {
	struct block_cache *cache; /* NULL if the bytes may change or go */
	struct memory_span strings;
	struct memory_span blobs;
	struct metadata_rows tables[N_METADATA_TABLES];
	bool nesting_is_sorted;
};

void metadata_open(struct reader *reader, struct memory_span span, struct metadata *out);

uint32_t metadata_cell(struct reader *reader, const struct metadata *metadata,
		       enum metadata_table table, uint32_t row, unsigned column);
/* Appends the string that a cell points to. */
void metadata_string(struct reader *reader, const struct metadata *metadata, uint32_t index,
		     struct buffer *out);
/* Appends the blob that a cell points to, cut at METADATA_MAX_BLOB_BYTES. */
void metadata_blob(struct reader *reader, const struct metadata *metadata, uint32_t index,
		   struct buffer *out);

/* 0 unless the type is nested. */
uint32_t metadata_enclosing_type(struct reader *reader, const struct metadata *metadata,
				 uint32_t type);
/* False only if the tables show that the method is another type's. */
bool metadata_type_may_own(struct reader *reader, const struct metadata *metadata, uint32_t type,
			   uint32_t method);
