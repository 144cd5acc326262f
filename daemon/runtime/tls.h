/* Finds threads' TLS blocks for the runtime's module, whichever C library made them. */
#pragma once

#include "daemon/runtime/runtime.h"

#define TLS_MAX_BLOCK_BYTES (64 << 10)

struct tls_module {
	uint64_t index_address; /* of its relocation; 0 for the program itself */
	uint64_t size;
	uint64_t variable; /* the offset in the block that the relocation is for */
};

/*
 * Fills in how `probe` finds a block, and the identifier in `info`, which follows from the C
 * library. -EAGAIN if that cannot be told yet.
 */
int tls_prepare_probe(const struct target_memory *memory, const struct tls_module *module,
		      const struct thread_address *threads, size_t n_threads,
		      struct runtime_probe *probe, struct runtime_info *info);
/* 0 for a thread that has none. */
uint64_t tls_find_block(const struct target_memory *memory, const struct runtime_probe *probe,
			uint64_t thread_pointer);
