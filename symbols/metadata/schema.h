/*
 * The shapes of metadata tables. They lie end to end, and a column's width depends on the sizes of
 * the tables that it can point to, so finding one table takes the shapes of all before it.
 */
#pragma once

#include <stdint.h>

#define SCHEMA_MAX_TABLES 64
#define METADATA_MAX_COLUMNS 9

/* The tables that are read. The last two are those of a portable PDB. */
enum metadata_table {
	METADATA_MODULE,
	METADATA_TYPE_REF,
	METADATA_TYPE_DEF,
	METADATA_FIELD,
	METADATA_METHOD_POINTER,
	METADATA_METHOD_DEF,
	METADATA_MEMBER_REF,
	METADATA_CUSTOM_ATTRIBUTE,
	METADATA_TYPE_SPEC,
	METADATA_NESTED_CLASS,
	METADATA_METHOD_SPEC,
	METADATA_DOCUMENT,
	METADATA_METHOD_DEBUG_INFO,
	N_METADATA_TABLES,
};

/* A TypeRef has its name and namespace in the same columns as a TypeDef. */
enum {
	TYPE_COLUMN_NAME = 1,
	TYPE_COLUMN_NAMESPACE = 2,
	TYPE_COLUMN_FLAGS = 0,
	TYPE_COLUMN_FIRST_FIELD = 4,
	TYPE_COLUMN_FIRST_METHOD = 5,
	FIELD_COLUMN_NAME = 1,
	METHOD_COLUMN_RVA = 0,
	METHOD_COLUMN_IMPLEMENTATION = 1,
	METHOD_COLUMN_FLAGS = 2,
	METHOD_COLUMN_NAME = 3,
	METHOD_COLUMN_SIGNATURE = 4,
	MEMBER_COLUMN_PARENT = 0,
	MEMBER_COLUMN_NAME = 1,
	METHOD_SPEC_COLUMN_METHOD = 0,
	TYPE_SPEC_COLUMN_SIGNATURE = 0,
};

#define IMPLEMENTATION_IS_NEVER_INLINED 0x08

struct metadata_rows {
	uint64_t address;
	uint32_t count;
	uint8_t size;
	uint8_t offsets[METADATA_MAX_COLUMNS + 1];
};

struct schema_sizes {
	uint8_t heap_flags;
	uint32_t n_rows[SCHEMA_MAX_TABLES];
};

/* Places the tables that are read, given where the first starts. Returns where the last ends. */
uint64_t schema_place(const struct schema_sizes *sizes, uint64_t start,
		      struct metadata_rows tables[N_METADATA_TABLES]);
/* A table's number in the format. */
unsigned schema_number(enum metadata_table table);

/* A token is a table's number and a row. */
#define TOKEN_ROW_BITS 24

static inline uint32_t token_of(enum metadata_table table, uint32_t row)
{
	return schema_number(table) << TOKEN_ROW_BITS | row;
}

/* 0 if the token is of another table. */
static inline uint32_t token_row(uint32_t token, enum metadata_table table)
{
	return token >> TOKEN_ROW_BITS == schema_number(table) ? token - token_of(table, 0) : 0;
}
