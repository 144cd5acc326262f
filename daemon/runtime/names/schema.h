/*
 * The shapes of metadata tables. They lie end to end, and a column's width depends on the sizes of
 * the tables that it can point to, so finding one table takes the shapes of all before it.
 */
#pragma once

#include "daemon/runtime/names/metadata.h"

#define SCHEMA_MAX_TABLES 64

struct schema_sizes {
	uint8_t heap_flags;
	uint32_t n_rows[SCHEMA_MAX_TABLES];
};

/* Places the tables that names need, given where the first starts. Returns where the last ends. */
uint64_t schema_place(const struct schema_sizes *sizes, uint64_t start,
		      struct metadata_rows tables[N_METADATA_TABLES]);
/* A table's number in the format. */
unsigned schema_number(enum metadata_table table);
