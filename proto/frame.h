/*
 * What a stack is made of. A frame is a function and, where it is known, a location in it.
 *
 * The daemon, the history files, the wire and nettracectl all use these types. Each object is
 * immutable, and its `hash` is its identity everywhere. No text is NULL, and all of it is
 * untrusted.
 *
 * The numbers of the enums are stored in history files and in traces. A new value therefore goes at
 * the end, and no value ever changes.
 */
#pragma once

#include "proto/sample.h"

#include <stdbool.h>
#include <stdint.h>

#define FUNCTION_TEXT_MAX 4096 /* bytes in each text; more is cut */
#define LOCATION_NO_OFFSET UINT64_MAX
#define LOCATION_MAX_CALLEES 16 /* in one chain */

struct frame {
	uint64_t hash;
	const struct function *function;
	const struct location *location; /* NULL if nothing but the function is known */
};

/* The parts are those of the runtime's method events. A marker has only a name. */
struct function {
	uint64_t hash;
	enum frame_kind kind;
	const char *module;    /* "System.Private.CoreLib", "libc.so.6" */
	const char *scope;     /* "Shop.Cart"; empty for native code */
	const char *name;      /* "Total", "[blocked]" */
	const char *signature; /* "instance int64  (int32)"; empty for native code */
	struct frame frame;    /* of this function with no location; it has the same hash */
};

/* Both initialise the function `self`, whose hash is `id`. */
#define FUNCTION_INIT(self, id, kind, module, scope, name, signature)                              \
	{                                                                                          \
		(id), (kind), (module), (scope), (name), (signature),                              \
		{                                                                                  \
			(id), &(self), NULL                                                        \
		}                                                                                  \
	}
#define MARKER_FUNCTION(self, id, text) FUNCTION_INIT(self, id, FRAME_MARKER, "", "", text, "")

enum binary_kind {
	BINARY_ASSEMBLY, /* its lines are in a portable PDB */
	BINARY_ELF,	 /* its lines and names are in DWARF and in symbol tables */
};
#define N_BINARY_KINDS (BINARY_ELF + 1)

/* Whose code a binary holds. */
enum origin {
	ORIGIN_UNKNOWN,
	ORIGIN_APPLICATION,
	ORIGIN_PACKAGE,
	ORIGIN_FRAMEWORK,
};
#define N_ORIGINS (ORIGIN_FRAMEWORK + 1)

/* One build of an assembly or of an ELF file, with all that it takes to find its symbols later. */
struct binary {
	uint64_t hash;
	enum binary_kind kind;
	enum origin origin;
	const char *name;    /* with no folder: of the PDB, "Shop.pdb", or of the ELF file */
	const char *id;	     /* the PDB's id or the build id, in lower-case hex; or empty */
	const char *problem; /* why symbols that were found were not used; or empty */
};

/* A location has a line, or else the offset from which the binary's symbols will give one. */
struct location {
	const struct binary *binary; /* may be NULL */
	uint32_t token;		     /* of the method in its assembly; or 0 */
	uint32_t line;		     /* 0 if it is not known */
	const char *file;	     /* as the compiler recorded it; empty without a line */
	/* An IL offset, an address as in the ELF file's own tables, or LOCATION_NO_OFFSET. */
	uint64_t offset;

	/*
	 * A method that this line calls, or NULL. If `is_inlined`, the code here is that method's.
	 * Otherwise the line calls no other method, which proves that it was inlined in a stack
	 * whose next frame is a different managed method.
	 */
	const struct frame *callee;
	bool is_inlined;
};
