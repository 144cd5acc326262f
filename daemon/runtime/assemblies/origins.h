/*
 * Decides whose code an assembly holds. The first of these that applies gives the answer:
 *
 * 1. A file in `shared/NAME/VERSION/`, where NAME starts with "Microsoft.", is the framework's.
 *    So is a library in Mono's `lib/mono/`.
 * 2. The program's deps.json says whether it came from a runtime pack, a package or a project.
 * 3. An assembly called "System" or "mscorlib", or whose name starts with "System.", is the
 * framework's.
 * 4. Any other is the application's, unless there is a deps.json that cannot be read.
 */
#pragma once

#include "base/map.h"
#include "daemon/runtime/assemblies/program.h"
#include "proto/frame.h"

#define ORIGINS_MAX_ASSEMBLIES 16384 /* later ones of a deps.json count as not listed */

/* Empty when zeroed. deps.json is read when the first assembly needs it. */
struct origins {
	bool has_read, is_unreadable;
	struct map by_name;
	struct charge memory; /* the owner may set its payer */
};

void origins_deinit(struct origins *origins);
/* `name` has no extension, and `path` is empty for an assembly without a file. */
enum origin origins_find(struct origins *origins, struct program *program, const char *name,
			 const char *path);
/* Takes the list from this text and not from the program. */
int origins_parse(struct origins *origins, const void *json, size_t size);
