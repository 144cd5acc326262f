/*
 * Finds a thread's name in NativeAOT, which publishes no way to it.
 *
 * A word of the thread's TLS block leads to the object that holds all thread statics, one of those
 * is the managed Thread, and one of its fields is the name. The compiler decides all three offsets,
 * so they are searched for, on a thread whose comm shows how its name begins.
 */
#pragma once

#include "daemon/runtime/tls.h"

/* Empty when zeroed. */
struct aot_name_path {
	bool is_known;
	unsigned n_searches;
	uint32_t statics, thread, name; /* each is an offset in what the one before leads to */
	uint64_t thread_type;
};

/* As read_thread_name() of a runtime_kind. */
int aot_thread_name_read(struct aot_name_path *path, const struct runtime_context *context,
			 const struct tls_module *module, const struct runtime_probe *probe,
			 const struct named_thread *thread, struct buffer *name);
