#include "daemon/runtime/coreclr/names/modules.h"

#include "base/text.h"

#include <strings.h>

#define LOADED_IS_LAID_OUT 1
#define NET8_IMAGE_PATH 16
#define NET8_BUFFER_BYTES 16 /* the runtime's SBuffer, which starts with its size */
#define EXTENSION_LENGTH 4

static void forget_all(struct modules *modules)
{
	MAP_FOREACH(entry, &modules->by_address)
		free(entry->pointer);
	map_deinit(&modules->by_address);
}

void modules_deinit(struct modules *modules)
{
	forget_all(modules);
	block_cache_deinit(&modules->metadata_cache);
}

/* The runtime writes out such a module's metadata for debuggers whenever it loads a type of it. */
static struct memory_span find_emitted_metadata(struct reader *reader,
						const struct names_layout *layout, uint64_t module)
{
	uint64_t copy = reader_u64(reader, module + layout->module_dynamic_metadata);
	if (!copy)
		return (struct memory_span){ 0 };
	uint32_t size = reader_u32(reader, copy);
	if (layout->predates_descriptor)
		return (struct memory_span){ reader_u64(reader, copy + NET8_BUFFER_BYTES), size };
	return (struct memory_span){ copy + sizeof(size), size };
}

static void open_emitted_metadata(struct reader *reader, const struct names_layout *layout,
				  uint64_t address, struct module *module)
{
	struct memory_span span = find_emitted_metadata(reader, layout, address);
	module->metadata = (struct metadata){ 0 };
	if (span.size > 0)
		metadata_open(reader, span, &module->metadata);
}

static struct memory_span find_image_metadata(struct reader *reader,
					      const struct names_layout *layout, uint64_t image)
{
	uint64_t loaded = reader_u64(reader, image + layout->image_loaded);
	struct pe_image pe = {
		.span.address = reader_u64(reader, loaded + layout->loaded_base),
		.span.size = reader_u32(reader, loaded + layout->loaded_size),
		.laid_out = reader_u32(reader, loaded + layout->loaded_flags) & LOADED_IS_LAID_OUT,
	};
	return pe_find_metadata(reader, &pe);
}

/* As in the runtime's module events: the file if there is one, else the assembly. */
static void read_name(struct reader *reader, const struct names_layout *layout, uint64_t module,
		      uint64_t image, char name[MODULE_NAME_MAX])
{
	_cleanup_(buffer_deinit) struct buffer units = { 0 }, text = { 0 };
	uint64_t path = 0;
	if (image)
		path = reader_u64(reader, layout->predates_descriptor
						  ? image + NET8_IMAGE_PATH
						  : module + layout->module_path);
	if (path)
		reader_string(reader, path, sizeof(uint16_t), MODULE_PATH_MAX_BYTES, &units);
	text_from_utf16(&text, units.bytes, units.size / sizeof(uint16_t));
	bool has_file = text.size > 0;
	if (!has_file)
		reader_string(reader, reader_u64(reader, module + layout->module_name), 1,
			      MODULE_NAME_MAX, &text);

	const char *start = has_file ? basename(buffer_string(&text)) : buffer_string(&text);
	size_t length = strlen(start);
	if (has_file && length > EXTENSION_LENGTH &&
	    (!strcasecmp(start + length - EXTENSION_LENGTH, ".dll") ||
	     !strcasecmp(start + length - EXTENSION_LENGTH, ".exe")))
		length -= EXTENSION_LENGTH;
	snprintf(name, MODULE_NAME_MAX, "%.*s", (int)length, start);
	if (units.failed || text.failed)
		reader_fail(reader, -ENOMEM);
}

static void keep(struct modules *modules, uint64_t address, const struct module *module)
{
	if (modules->by_address.count >= MODULES_MAX_KEPT)
		forget_all(modules);
	struct module *copy = malloc(sizeof(*copy));
	if (copy && map_put_pointer(&modules->by_address, address, copy) == 0)
		*copy = *module;
	else
		free(copy);
}

void modules_read(struct modules *modules, struct reader *reader, const struct names_layout *layout,
		  uint64_t address, struct module *out)
{
	const struct module *known = map_get_pointer(&modules->by_address, address);
	if (known) {
		*out = *known;
		if (out->emitted)
			open_emitted_metadata(reader, layout, address, out);
		return;
	}

	uint64_t assembly = reader_u64(reader, address + layout->module_assembly);
	uint8_t collectible = reader_u8(reader, assembly + layout->assembly_is_collectible);
	if (reader_u64(reader, assembly + layout->assembly_module) != address || collectible > 1)
		reader_fail(reader, -EBADMSG);
	uint64_t file = reader_u64(reader, address + layout->module_file);
	uint64_t image = reader_u64(reader, file + layout->file_image);

	*out = (struct module){ .collectible = collectible, .emitted = !image };
	read_name(reader, layout, address, image, out->name);
	if (image)
		metadata_open(reader, find_image_metadata(reader, layout, image), &out->metadata);
	else
		open_emitted_metadata(reader, layout, address, out);

	if (!reader->error && !out->collectible) {
		out->metadata.cache = out->emitted ? NULL : &modules->metadata_cache;
		keep(modules, address, out);
	}
}
