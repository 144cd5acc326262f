#pragma once

#include "daemon/native/exports.h"

static inline int copy_exporter(void *out, const struct native_exporter *exporter)
{
	*(struct native_exporter *)out = *exporter;
	return 1;
}

/* Finds the lowest module that exports one of `names`. -ENOENT if there is none. */
static inline int native_find_exporter(struct native_cache *cache, const struct process *process,
				       const char *const *names, size_t n_names,
				       struct native_exporter *out)
{
	struct exporter_visitor visitor = { .visit = copy_exporter, .userdata = out };
	int r = native_visit_exporters(cache, process, names, n_names, &visitor);
	return r == 0 ? -ENOENT : r < 0 ? r : 0;
}
