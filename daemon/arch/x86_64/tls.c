#include "daemon/arch/arch.h"

/* The thread pointer points at the thread's control block, which starts like this. */
struct control_block {
	uint64_t self, dtv;
	uint64_t self_again; /* in glibc; musl keeps the previous thread here */
};

enum c_library c_library_of_thread(const struct target_memory *memory, uint64_t thread_pointer)
{
	struct control_block block;
	if (memory_read(memory, thread_pointer, &block, sizeof(block)) < 0 ||
	    block.self != thread_pointer)
		return C_LIBRARY_UNKNOWN;
	return block.self_again == block.self ? C_LIBRARY_GLIBC : C_LIBRARY_MUSL;
}

/* The relocation holds the module's index, whichever variable it was made for. */
int tls_read_binding(const struct target_memory *memory, uint64_t relocation, uint64_t variable,
		     struct tls_binding *out)
{
	*out = (struct tls_binding){ 0 };
	return memory_read_u64(memory, relocation, &out->module);
}
