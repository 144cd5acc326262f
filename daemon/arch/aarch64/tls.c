/*
 * On arm64 a thread's control block lies under the thread pointer, and static TLS above it. Modules
 * find their variables through TLS descriptors.
 */
#include "base/cleanup.h"
#include "daemon/arch/arch.h"

#include <errno.h>

#define MAX_VECTOR_LENGTH 65536
#define MAX_STATIC_OFFSET (1 << 24)
#define GLIBC_LENGTH_BELOW_VECTOR 16
/* musl's control block starts with its own address. Its size has varied a little. */
#define MUSL_MIN_BLOCK_WORDS 16
#define MUSL_MAX_BLOCK_WORDS 40

static bool is_vector_length(const struct target_memory *memory, uint64_t address)
{
	uint64_t length;
	return memory_read_u64(memory, address, &length) == 0 && length <= MAX_VECTOR_LENGTH;
}

static bool is_musl_thread(const struct target_memory *memory, uint64_t thread_pointer)
{
	uint64_t words[MUSL_MAX_BLOCK_WORDS], start = thread_pointer - sizeof(words);
	if (memory_read(memory, start, words, sizeof(words)) < 0)
		return false;
	for (size_t i = 0; i <= MUSL_MAX_BLOCK_WORDS - MUSL_MIN_BLOCK_WORDS; i++)
		if (words[i] == start + i * sizeof(*words))
			return is_vector_length(memory, words[ARRAY_SIZE(words) - 1]);
	return false;
}

enum c_library c_library_of_thread(const struct target_memory *memory, uint64_t thread_pointer)
{
	uint64_t vector;
	if (is_musl_thread(memory, thread_pointer))
		return C_LIBRARY_MUSL;
	return memory_read_u64(memory, thread_pointer + GLIBC_DTV_POINTER_OFFSET, &vector) == 0 &&
			       is_vector_length(memory, vector - GLIBC_LENGTH_BELOW_VECTOR)
		       ? C_LIBRARY_GLIBC
		       : C_LIBRARY_UNKNOWN;
}

/*
 * A descriptor is a function and its argument. Where the loader found room in static TLS, the
 * argument is the variable's distance from the thread pointer, and the threads' vectors may never
 * learn of the module. Otherwise it points at the module's index, in glibc and musl alike.
 */
int tls_read_binding(const struct target_memory *memory, uint64_t relocation, uint64_t variable,
		     struct tls_binding *out)
{
	uint64_t argument;
	*out = (struct tls_binding){ 0 };
	int r = memory_read_u64(memory, relocation + sizeof(argument), &argument);
	if (r < 0)
		return r;
	if (argument >= MAX_STATIC_OFFSET)
		return memory_read_u64(memory, argument, &out->module);
	if (argument <= variable)
		return -EAGAIN;
	out->static_offset = (uint32_t)(argument - variable);
	return 0;
}
