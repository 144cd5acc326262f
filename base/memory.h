/* The one way to a target's memory: a live process, a recording and a fuzzer all run behind it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct target_memory {
	/* Fills all of `out`, or returns a negative errno. The bytes are untrusted. */
	int (*read)(void *source, uint64_t address, void *out, size_t size);
	void *source;
};

static inline int memory_read(const struct target_memory *memory, uint64_t address, void *out,
			      size_t size)
{
	return memory->read(memory->source, address, out, size);
}

static inline int memory_read_u32(const struct target_memory *memory, uint64_t address,
				  uint32_t *out)
{
	return memory_read(memory, address, out, sizeof(*out));
}

static inline int memory_read_u64(const struct target_memory *memory, uint64_t address,
				  uint64_t *out)
{
	return memory_read(memory, address, out, sizeof(*out));
}
