/*
 * The providers Universal.Events and Universal.System, with which `dotnet-trace collect-linux`
 * describes a whole machine. We call such a trace a system trace.
 *
 * Its samples carry their own weight, where ours last until their thread's next one. Its stacks
 * hold real addresses, which other events name: a process has mappings, and a mapping has symbols.
 *
 * Invariants:
 * - Those events may come in any order, so names are asked for after the stream has been read.
 * - An address is named by the mapping that held it at the time of the sample.
 */
#pragma once

#include "proto/trace.h"

#define UNIVERSAL_PREFIX "Universal."
#define UNIVERSAL_MAX_BYTES (512 << 20) /* of processes, mappings and symbols */
#define UNIVERSAL_MAX_MAPPINGS                                                                     \
	(1 << 16) /* of one process; the kernel's usual limit is about that */

struct universal_sample {
	enum activity activity; /* ACTIVITY_RUNNING, or ACTIVITY_OFF_CPU for a context switch */
	uint64_t weight;	/* sampling intervals if it is running, and else clock ticks */
	/* Changes whenever the process's addresses may have come to mean something else. */
	uint32_t generation;
};

struct universal;

int universal_new(struct universal **out);
void universal_free(struct universal *universal);
DEFINE_CLEANUP(struct universal *, universal_free)

/* Give it every event. 1 for a sample, 0 for anything else, -EFBIG past a limit, or -ENOMEM. */
int universal_add(struct universal *universal, const struct nettrace_item *item,
		  struct universal_sample *sample);

/* The name that the process had at that time, or "". It is untrusted. */
const char *universal_process_name(const struct universal *universal, uint32_t pid, uint64_t time);
/*
 * False if nothing was mapped at the address. Code without a symbol is named "?" in its module.
 * The text is untrusted, and valid until the next call.
 */
bool universal_find_function(struct universal *universal, uint32_t pid, uint64_t address,
			     uint64_t time, struct function *out);
/* Whether some code of the JIT compiler's was asked for, and had no symbol. */
bool universal_lacks_jit_names(const struct universal *universal);
