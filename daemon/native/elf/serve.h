/* The main loop of a reader process. A socket to the daemon is its only descriptor. */
#pragma once

#include <stdint.h>

/* A program that is started under this name becomes the reader. */
#define ELF_READER_NAME "nettraced-elf"
#define ELF_READER_SOCKET 0
#define ELF_READER_MAX_MEMORY (UINT64_C(512) << 20)
#define ELF_READER_MAX_LINES_MEMORY (UINT64_C(128) << 20) /* to leave room for other readers */
#define ELF_READER_MAX_CPU_SECONDS 10
#define ELF_READER_MAX_SECONDS 30

/* A sanitizer's shadow memory is far beyond any limit, so such builds set none. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SHADOW_MEMORY 1
#elif defined(__has_feature)
#define HAS_SHADOW_MEMORY (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define HAS_SHADOW_MEMORY 0
#endif

/* A request is a struct elf_request with a descriptor; this is the reply, before the answer. */
struct elf_reader_reply {
	uint32_t error; /* an errno, or 0 */
	uint32_t size;
};

/* Gives up, for good, every right but to compute and to use descriptors that it is given. */
int elf_reader_confine(uint64_t memory_limit);
/* Below ELF_READER_MAX_MEMORY, any failed allocation makes the reply ENOMEM. */
_Noreturn void elf_reader_serve(uint64_t memory_limit);
