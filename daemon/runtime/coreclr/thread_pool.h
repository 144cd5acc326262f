/* Reads the state of the managed thread pool, as ThreadPool's own properties would give it. */
#pragma once

#include "daemon/runtime/coreclr/objects.h"

/* As runtime_kind.read_pool. */
int clr_thread_pool_read(struct clr_objects *objects, struct values *levels);
