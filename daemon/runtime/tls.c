#define PROBE_READER
#include "base/memory.h"

static int probe_read(const void *source, uint64_t address, void *out, uint32_t size)
{
	return memory_read(source, address, out, size);
}

#include "daemon/runtime/tls.h"

#define MAX_TLS_MODULES 65536
#define MAX_THREADS_ASKED 16

int tls_prepare_probe(const struct target_memory *memory, const struct tls_module *module,
		      const struct thread_address *threads, size_t n_threads,
		      struct runtime_probe *probe, struct runtime_info *info)
{
	size_t n_glibc = 0, n_musl = 0;
	for (size_t i = 0; i < n_threads && n_glibc + n_musl < MAX_THREADS_ASKED; i++) {
		enum c_library library = c_library_of_thread(memory, threads[i].thread_pointer);
		n_glibc += library == C_LIBRARY_GLIBC;
		n_musl += library == C_LIBRARY_MUSL;
	}
	struct tls_binding binding = { .module = 1 };
	if (n_glibc + n_musl < 2 ||
	    (module->index_address &&
	     tls_read_binding(memory, module->index_address, module->variable, &binding) < 0) ||
	    (!binding.module && !binding.static_offset) || binding.module > MAX_TLS_MODULES)
		return runtime_explain(info, -EAGAIN, RUNTIME_NOT_STARTED);

	bool musl = n_musl > n_glibc;
	probe->tls_module = (uint32_t)binding.module;
	probe->static_offset = binding.static_offset;
	/* NOLINTNEXTLINE(bugprone-branch-clone): they differ on some CPUs. */
	probe->dtv_pointer_offset = musl ? MUSL_DTV_POINTER_OFFSET : GLIBC_DTV_POINTER_OFFSET;
	probe->dtv_stride = musl ? MUSL_DTV_STRIDE : GLIBC_DTV_STRIDE;
	probe->dtv_length_offset = musl ? 0 : -16;
	snprintf(info->identifier, sizeof(info->identifier), "linux-%s" ARCH_DOTNET_NAME,
		 musl ? "musl-" : "");
	return 0;
}

uint64_t tls_find_block(const struct target_memory *memory, const struct runtime_probe *probe,
			uint64_t thread_pointer)
{
	__u64 block;
	return runtime_probe_find_block(probe, memory, thread_pointer, &block) ? 0 : block;
}
