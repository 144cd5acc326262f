/*
 * Reads the runtime's Modules: the name of each, and where its metadata is.
 *
 * A module that can neither be unloaded nor grow is read once. Any other is read afresh each time,
 * because its address may be another module's by then. A module whose file has been overwritten
 * cannot be read at all.
 */
#pragma once

#include "base/map.h"
#include "daemon/runtime/coreclr/names/layout.h"
#include "symbols/metadata/metadata.h"

#define MODULES_MAX_KEPT 1024	    /* past it they are all forgotten, and read again when needed */
#define MODULES_MAX_TYPE_NAMES 4096 /* likewise */
#define MODULE_NAME_MAX 256
#define MODULE_PATH_MAX_BYTES 8192

struct module {
	uint64_t address;
	struct pe_image image; /* empty if it is emitted */
	struct metadata metadata;
	uint64_t file_key; /* in `files`, or 0 if it was not loaded from a file */
	bool collectible;
	bool emitted; /* made by Reflection.Emit, so it has no image and may still grow */
	char name[MODULE_NAME_MAX];
};

struct modules {
	const struct process *process;
	struct map by_address; /* for an emitted module, all but the metadata */
	struct map files;      /* struct assembly_file */
	struct map type_names; /* strings, by MethodTable, of types whose modules are read once */
	size_t n_bytes;	       /* of what the maps point to */
	struct charge charge;
	struct block_cache metadata_cache;
};

/* Without a `process`, nothing is charged and no file is checked. */
void modules_init(struct modules *modules, const struct process *process);
void modules_deinit(struct modules *modules);
/* Failures go to the reader. */
void modules_read(struct modules *modules, struct reader *reader, const struct names_layout *layout,
		  uint64_t address, struct module *out);
/* Adds a copy of `name` to `type_names`. */
void modules_keep_type_name(struct modules *modules, uint64_t method_table, const char *name);
/* Appends nothing for a module that has no file of its own. */
void module_read_path(struct reader *reader, const struct names_layout *layout, uint64_t address,
		      struct buffer *path);
