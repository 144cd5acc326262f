/*
 * Finds a thread's name in NativeAOT, which publishes no way to it.
 *
 * A word of the thread's TLS block leads to the object that holds all thread statics, one of those
 * is the managed Thread, and one of its fields is the name. The compiler decides all three offsets,
 * so they are searched for. The comm is no help: .NET 8 and 9 do not set it.
 */
#pragma once

#include "daemon/runtime/tls.h"

/* Each is an offset in what the one before leads to. `thread` and `name` are 0 until found. */
struct aot_name_path {
	uint32_t statics, thread, name;
};

/* As read_thread_name() of a runtime_kind. */
int aot_thread_name_read(struct aot_name_path *path, const struct runtime_context *context,
			 const struct tls_module *module, const struct runtime_probe *probe,
			 const struct named_thread *thread, struct buffer *name);
