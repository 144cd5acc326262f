/* A PE image in the target's memory. Failures go to the reader. */
#pragma once

#include "daemon/runtime/metadata/reader.h"

#define PE_MAX_SECTIONS 96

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
