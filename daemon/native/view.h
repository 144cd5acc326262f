/*
 * One process's native code: from an address to a name and a call-frame rule. A module's tables
 * are built when an address first falls in it, so calls may block. One thread at a time.
 */
#pragma once

#include "daemon/model/frame_table.h"
#include "daemon/native/cache.h"
#include "daemon/native/code.h"
#include "daemon/process/process.h"

#define NATIVE_MAX_MODULES 4096

struct native_view;

/* Reads nothing yet. The cache, the process and the function table must outlive the view. */
int native_view_new(struct native_view **out, struct native_cache *cache,
		    const struct process *process, struct frame_table *functions);
void native_view_free(struct native_view *view);
DEFINE_CLEANUP(struct native_view *, native_view_free)

/* Starts a batch of samples. It checks the watched modules, and each other one at its next use. */
void native_view_refresh(struct native_view *view);
/* It goes up whenever an answer about a watched module may no longer hold. */
unsigned native_view_count_changes(const struct native_view *view);
/*
 * What was at `address` at `time_ns`; for a return address, pass one less. False if it is in no
 * known ELF module. Answers are cached here, and a miss is cheap.
 */
bool native_view_find(struct native_view *view, uint64_t address, uint64_t time_ns,
		      struct native_code *code);
/* The frame of `function` there, which may be a runtime's name for the one that was found. */
const struct frame *native_view_locate(struct native_view *view, uint64_t address, uint64_t time_ns,
				       const struct function *function);
/* Those of the file that has code at `address`, and its base. False if it cannot be read now. */
bool native_view_find_landmarks(struct native_view *view, uint64_t address, struct landmarks *out,
				uint64_t *base);
/*
 * Scans for newly loaded modules, unless the last scan was too recent. Call it for an address in no
 * known code. True if it found some, so that native_view_find() is worth another try.
 */
bool native_view_rescan(struct native_view *view);
/* Whether the process has lately unloaded code that was sampled. */
bool native_view_saw_unloading(const struct native_view *view);

/*
 * Names a kernel stack, leaf first, and returns how many frames it wrote: at most `n_addresses`.
 * A run of frames without names, as all are without CAP_SYSLOG, becomes one "[kernel]".
 */
size_t native_view_name_kernel(struct native_view *view, const uint64_t *addresses,
			       size_t n_addresses, const struct frame **frames);
