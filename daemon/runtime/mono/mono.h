/*
 * Mono 6.8 to 6.12, as a program of its own or embedded in another.
 *
 * Mono publishes nothing about itself. globals.h finds its variables from the code of exported
 * functions, and layout.h has the offsets of its structures. Before a process is traced, those are
 * checked against its threads (threads.h) and its table of code (code.h).
 */
#pragma once

#include "daemon/runtime/runtime.h"

extern const struct runtime_kind mono_kind;
