/* Text in columns, for people to read. */
#pragma once

#include "base/buffer.h"
#include "cli/io/problem.h"

#define TABLE_MAX_COLUMNS 8

/* Zeroed but for n_columns. Cells fill rows from the left, and may hold anyone's text. */
struct table {
	size_t n_columns, n_cells;
	size_t widths[TABLE_MAX_COLUMNS];
	struct buffer cells; /* C strings in a row */
};

void table_deinit(struct table *table);
void table_add(struct table *table, const char *format, ...) _printf_(2, 3);
int table_print(const struct table *table, struct problem *problem);
