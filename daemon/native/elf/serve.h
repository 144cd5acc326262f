/* The worker's side of its socket, which is its only descriptor. */
#pragma once

#include <stdint.h>

/* A program that is started under this name becomes the worker. */
#define WORKER_NAME "nettraced-elf"
#define WORKER_SOCKET 0
#define WORKER_MAX_MEMORY (512 << 20)
#define WORKER_MAX_CPU_SECONDS 10
#define WORKER_MAX_SECONDS 30

/* A request is a struct elf_request with a descriptor; this is the reply, before the answer. */
struct worker_reply {
	uint32_t error; /* an errno, or 0 */
	uint32_t size;
};

/* Gives up, for good, every right but to compute and to use descriptors that it is given. */
int worker_confine(void);
_Noreturn void worker_serve(void);
