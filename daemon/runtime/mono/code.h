/*
 * Says what managed code is at an address, and for how long that holds.
 *
 * - AOT code and the root domain's code stay for ever. But Mono reuses the memory of an unloaded
 *   domain, so a JIT method holds only since the last unloading before it was first read.
 * - Another domain's code holds since a domain was last found to be unloaded.
 * - A dynamic method is freed on its own, and another may take its place before a sample is named.
 *   So it holds from when it was first read, or else for as long as its domain has had the same
 *   table of code, if that has no tombstone there.
 *   It is read again in each batch that needs it, and where it has had a predecessor, it must also
 *   have had no neighbour freed since.
 */
#pragma once

#include "daemon/runtime/mono/aot.h"
#include "daemon/runtime/mono/domains.h"
#include "daemon/runtime/mono/method.h"

/* Past either limit all methods are forgotten, and read again when needed. */
#define MONO_CODE_MAX_METHODS 65536
#define MONO_CODE_MAX_BYTES (32 << 20)
/* A search for one address tries no further domain after this many. Each usually takes about 50. */
#define MONO_CODE_MAX_SEARCH_READS 32768

struct mono_code {
	const struct runtime_context *context;
	struct mono_globals globals;
	uint64_t unwind_list; /* the address of that variable; 0 until mono_code_start() succeeds */
	int32_t fault_gap;
	struct mono_domains domains;
	struct mono_aot aot;
	struct mono_names names;
	struct mono_method **methods; /* sorted; no two overlap */
	size_t count, capacity, n_bytes;
	struct charge memory;
	uint64_t batch_ns;
};

/* `context` must outlive it. `minor` is the 8 of Mono 6.8. */
void mono_code_init(struct mono_code *managed, const struct runtime_context *context, int minor);
void mono_code_deinit(struct mono_code *managed);
/* Checks the layout against the root domain's code. -EAGAIN, with the reason, if that fails. */
int mono_code_start(struct mono_code *managed, const struct runtime *runtime,
		    const struct mono_globals *globals, struct runtime_info *info);

/* These two are as refresh() and find_code() of a runtime kind. */
void mono_code_refresh(struct mono_code *managed, uint64_t now_ns);
int mono_code_find(struct mono_code *managed, struct code_address address, uint64_t time_ns,
		   struct code *code);
