/* Keeps each page that is read of a live process, and later answers from those alone. */
#pragma once

#include "base/map.h"
#include "base/memory.h"

#define SAVED_PAGE_BYTES 4096

struct saved_memory {
	const struct target_memory *live; /* NULL while it is played back */
	struct map pages;		  /* by address */
	uint64_t n_reads;
};

void saved_memory_deinit(struct saved_memory *saved);
/* The `read` of a target_memory whose source is a saved_memory. */
int saved_memory_read(void *source, uint64_t address, void *out, size_t size);
