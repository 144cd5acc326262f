/* From a thread's TLS, through the runtime's Thread and its managed twin, to the thread's name. */
#pragma once

#include "daemon/runtime/coreclr/layout.h"

/* As read_thread_name() of a runtime_kind. */
int clr_thread_name_read(const struct target_memory *memory, const struct clr_layout *layout,
			 const struct runtime_probe *probe, const struct named_thread *thread,
			 struct buffer *name);
