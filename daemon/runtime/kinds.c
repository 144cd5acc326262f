#include "daemon/runtime/kinds.h"

#include "daemon/runtime/coreclr/coreclr.h"
#include "daemon/runtime/mono/mono.h"
#include "daemon/runtime/nativeaot/native_aot.h"

#include <assert.h>
#include <string.h>

/* The first kind that matches counts. Mono can be built with the hosting functions of CoreCLR. */
static const struct runtime_kind *const kinds[] = { &mono_kind, &coreclr_kind, &native_aot_kind };

static size_t index_of(const struct runtime_exports *exports, const char *name)
{
	size_t i = 0;
	while (i < exports->count && strcmp(exports->names[i], name) != 0)
		i++;
	return i;
}

struct runtime_exports runtime_list_exports(void)
{
	struct runtime_exports exports = { 0 };
	for (size_t k = 0; k < ARRAY_SIZE(kinds); k++)
		for (size_t i = 0; i < RUNTIME_MAX_EXPORTS && kinds[k]->exports[i]; i++) {
			if (index_of(&exports, kinds[k]->exports[i]) < exports.count)
				continue;
			assert(exports.count < NATIVE_MAX_EXPORTS);
			exports.names[exports.count++] = kinds[k]->exports[i];
		}
	return exports;
}

const struct runtime_kind *runtime_identify(struct native_exporter *module)
{
	const struct runtime_exports exports = runtime_list_exports();
	uint64_t found[NATIVE_MAX_EXPORTS];

	memcpy(found, module->addresses, sizeof(found));
	for (size_t k = 0; k < ARRAY_SIZE(kinds); k++) {
		bool has_any = false;
		for (size_t i = 0; i < RUNTIME_MAX_EXPORTS; i++) {
			const char *name = kinds[k]->exports[i];
			module->addresses[i] = name ? found[index_of(&exports, name)] : 0;
			has_any |= module->addresses[i] != 0;
		}
		if (has_any && (!kinds[k]->detect || kinds[k]->detect(module)))
			return kinds[k];
	}
	return NULL;
}
