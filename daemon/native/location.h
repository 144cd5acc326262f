/*
 * Gives the frames of a module their locations: a line from DWARF, or else an offset from which a
 * debug file can give one later.
 *
 * The framework's native code gets neither, because no user can change it, and each line or offset
 * takes room in history. Its name, "FILE+0xSTART", is enough for a debug file to give the true one.
 *
 * Invariant: all of a process's lines together hold up its unwinding for PROCESS_MAX_LINE_WAIT_NS
 * at most. Frames have offsets until the lines are there.
 */
#pragma once

#include "base/clock.h"
#include "daemon/native/module.h"

#define PROCESS_MAX_LINE_WAIT_NS (250 * NS_PER_MS)

/* Asks for the module's lines, or sees whether they have come. Returns whether answers change. */
bool location_load_lines(struct module_context *context, struct module *module);
bool location_awaits_lines(const struct module *module);
/* `function` is that of `code`, or the managed function that a runtime has made of it. */
const struct frame *location_find(struct module_context *context, struct module *module,
				  uint64_t address, const struct native_code *code,
				  const struct function *function);
