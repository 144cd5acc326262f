/* The kernel's function names, read when the first is wanted. Safe on any thread. */
#pragma once

#include "daemon/model/frame_table.h"

#include <stdbool.h>

#define KERNEL_SYMBOLS_PATH "/proc/kallsyms"

struct kernel_symbols;

/* The unit has systemd open that file as standard input, which spares the daemon CAP_SYSLOG. */
bool kernel_symbols_are_on_stdin(void);
/*
 * The paths, in the forms of /proc/kallsyms and /proc/modules, must outlive it. A `symbols_path` of
 * NULL means standard input.
 */
int kernel_symbols_new(struct kernel_symbols **out, const char *symbols_path,
		       const char *modules_path);
void kernel_symbols_free(struct kernel_symbols *kernel);
/* Reads them ahead of their first use. */
void kernel_symbols_load(struct kernel_symbols *kernel);
/* NULL if it has no name. `lasting` tells that the answer can never change. */
const struct function *kernel_symbols_find(struct kernel_symbols *kernel, uint64_t address,
					   struct frame_table *functions, bool *lasting);
/* The frame for code without a name. */
const struct function *kernel_unnamed_function(struct frame_table *functions);
