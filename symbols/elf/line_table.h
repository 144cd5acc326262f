/*
 * An ELF file's lines as flat, sorted arrays, which dwarf_lines.h writes. Addresses are offsets
 * from the file's base. The daemon gets these bytes from a reader process, and so checks them.
 */
#pragma once

#include "proto/frame.h"

#include <stddef.h>

#define LINE_MAX_NESTING 128 /* of inlined calls; code that lies deeper has no line */
#define LINE_MAX_FRAMES (1 + LOCATION_MAX_CALLEES)

/* Followed by the rows, the scopes and the texts. */
struct line_table_header {
	uint32_t n_rows, n_scopes, texts_size;
};

/* A row holds up to the next one's address. */
struct line_row {
	uint32_t address, line;
	uint32_t scope; /* numbered from 1; 0 for code without a line */
};

/* The file that a line is in and, for inlined code, the call that it was inlined for. */
struct line_scope {
	uint32_t file, inlined_name; /* offsets in the texts */
	uint32_t caller;	     /* an earlier scope, or 0 if the code is not inlined */
	uint32_t call_line;	     /* in the caller's file */
};

/* Points into the bytes that it was made from. Empty when zeroed. */
struct line_table {
	struct line_table_header counts;
	const struct line_row *rows;
	const struct line_scope *scopes;
	const char *texts;
};

struct source_line {
	const char *inlined_name; /* empty for the function that the code is in */
	const char *file;
	uint32_t line; /* 0 if it is not known */
};

/* `bytes` must be aligned for 32 bits. After this check no lookup can leave them. */
int line_table_parse(struct line_table *out, const void *bytes, size_t size);
/* Gives the function's own line, and then the line in each inlined callee. Returns how many. */
size_t line_table_find(const struct line_table *table, uint32_t address,
		       struct source_line lines[LINE_MAX_FRAMES]);
