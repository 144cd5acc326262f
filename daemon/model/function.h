/*
 * The names that frames carry. A function never changes and lives as long as its table, so any
 * thread may read one that was handed to it; only the table's owner adds to it.
 */
#pragma once

#include "base/charge.h"
#include "base/map.h"
#include "proto/sample.h"

#define FUNCTION_TEXT_MAX 4096		    /* bytes in each part of a name; more is cut */
#define FUNCTION_TABLE_MAX_BYTES (64 << 20) /* past it, new functions are [unknown] */

/* The parts are those of the runtime's method events. None is NULL. */
struct function {
	uint64_t hash; /* of all below: the function's identity across tables */
	enum frame_kind kind;
	const char *module;    /* "System.Private.CoreLib", "libc.so.6" */
	const char *scope;     /* "Shop.Cart"; empty for native code */
	const char *name;      /* "Total" */
	const char *signature; /* "instance int64  (int32)"; empty for native code */
};

enum marker {
	MARKER_TRUNCATED,
	MARKER_UNKNOWN,
};

const struct function *function_marker(enum marker marker);

/* Empty when zeroed. */
struct function_table {
	struct map by_hash;
	size_t n_bytes;
	struct charge memory; /* the owner may set its payer while the table is empty */
};

void function_table_deinit(struct function_table *table);
/* Copies the text of `wanted`, whose hash is ignored and whose NULL parts count as empty. */
const struct function *function_intern(struct function_table *table, const struct function *wanted);
