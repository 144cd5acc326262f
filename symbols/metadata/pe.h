/* A PE image in a target's memory or in a file. Failures go to the reader. */
#pragma once

#include "symbols/metadata/reader.h"

#define PE_MAX_SECTIONS 96
#define PE_MAX_DEBUG_ENTRIES 16

struct memory_span {
	uint64_t address;
	uint32_t size;
};

struct pe_image {
	struct memory_span span;
	bool laid_out; /* sections lie at their addresses; else the bytes are as in the file */
};

/* Finds an assembly's ECMA-335 metadata, which lies wholly inside the image. */
struct memory_span pe_find_metadata(struct reader *reader, const struct pe_image *image);
/* Where `size` bytes at a relative virtual address are. */
uint64_t pe_resolve(struct reader *reader, const struct pe_image *image, uint32_t rva,
		    uint32_t size);

struct pe_debug_entry {
	uint32_t stamp;
	uint16_t minor_version;
	struct memory_span data; /* empty if there is no such entry */
};

/* Finds an entry of the debug directory. Of several, one with `preferred_minor_version` wins. */
struct pe_debug_entry pe_find_debug_entry(struct reader *reader, const struct pe_image *image,
					  uint32_t type, uint16_t preferred_minor_version);
