#include "daemon/runtime/coreclr/lines/module_assembly.h"

const struct assembly *module_find_assembly(struct assemblies *assemblies, struct lookup *lookup,
					    const struct module *module)
{
	_cleanup_(buffer_deinit) struct buffer path = { 0 };

	if (module->emitted || lookup->reader.error)
		return NULL;
	const struct assembly *assembly = map_get_pointer(&assemblies->by_address, module->address);
	if (assembly)
		return assembly;
	module_read_path(&lookup->reader, lookup->layout, module->address, &path);
	assembly = assemblies_find(assemblies, &lookup->reader, &module->image, module->name,
				   buffer_string(&path));
	if (assembly && !module->collectible && assemblies->by_address.count < ASSEMBLIES_MAX)
		(void)map_put_pointer(&assemblies->by_address, module->address, assembly);
	return assembly;
}
