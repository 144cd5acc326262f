/*
 * The runtime's Modules. One that can neither be unloaded nor grow is read once. Any other is read
 * afresh each time, as its address may be another module's by then.
 */
#pragma once

#include "base/map.h"
#include "daemon/runtime/coreclr/names/layout.h"
#include "daemon/runtime/metadata/metadata.h"

#define MODULES_MAX_KEPT 1024 /* past it they are all forgotten, and read again when needed */
#define MODULE_NAME_MAX 256
#define MODULE_PATH_MAX_BYTES 8192

struct module {
	struct metadata metadata;
	bool collectible;
	bool emitted; /* made by Reflection.Emit, so it has no image and may still grow */
	char name[MODULE_NAME_MAX];
};

/* Empty when zeroed. */
struct modules {
	struct map by_address; /* of an emitted module, all but the metadata */
	struct block_cache metadata_cache;
};

void modules_deinit(struct modules *modules);
/* Failures go to the reader. */
void modules_read(struct modules *modules, struct reader *reader, const struct names_layout *layout,
		  uint64_t address, struct module *out);
