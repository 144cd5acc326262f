/*
 * The table of runtime kinds. A runtime is recognised by the symbols and sections of its ELF
 * module, whatever the file is called.
 */
#pragma once

#include "daemon/runtime/runtime.h"

/* Finds the module of a process that holds a runtime. -ENOENT if there is none. */
int runtime_find(struct native_cache *cache, const struct process *process,
		 struct native_exporter *module, struct runtime_info *info);
/* For a module that runtime_find() gave. -EPROTONOSUPPORT: `info` says why it cannot be traced. */
int runtime_new(struct runtime **out, const struct runtime_context *context,
		const struct native_exporter *module, struct runtime_info *info);
