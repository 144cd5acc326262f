/*
 * The table of runtime kinds. A runtime is recognised by the symbols and sections of its ELF
 * module, whatever the file is called.
 */
#pragma once

#include "daemon/runtime/runtime.h"

/* What all kinds together search a process's modules for. */
struct runtime_exports {
	const char *names[NATIVE_MAX_EXPORTS];
	size_t count;
};

struct runtime_exports runtime_list_exports(void);
/*
 * Returns the kind of runtime in a module that was found by those names, or NULL. It puts the
 * module's addresses into the order of that kind's own exports.
 */
const struct runtime_kind *runtime_identify(struct native_exporter *module);
