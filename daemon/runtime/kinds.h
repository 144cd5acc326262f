/*
 * The table of runtime kinds. A runtime is recognised by the symbols and sections of its ELF
 * module, whatever the file is called.
 */
#pragma once

#include "daemon/runtime/runtime.h"

/* The names to search a process's modules for, by enum runtime_export. */
extern const char *const runtime_export_names[N_RUNTIME_EXPORTS];

/* The kind of runtime in a module that was found by those names, or NULL. */
const struct runtime_kind *runtime_kind_of(const struct native_exporter *module);
