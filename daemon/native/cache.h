/*
 * What is known of ELF files and of the kernel, shared by all targets and safe on any thread.
 * Tables that no process's view uses are freed, but for the latest few.
 */
#pragma once

#include "base/cleanup.h"

struct native_cache;

int native_cache_new(struct native_cache **out);
/* After every view of it. */
void native_cache_free(struct native_cache *cache);
DEFINE_CLEANUP(struct native_cache *, native_cache_free)

/* Takes a tenth of a second, which the first kernel frame would otherwise wait for. */
void native_cache_load_kernel(struct native_cache *cache);
