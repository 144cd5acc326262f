#include "daemon/runtime/coreclr/names/modules.h"

#include "base/hash.h"
#include "base/text.h"
#include "daemon/runtime/assemblies/assembly_file.h"

#include <strings.h>

#define LOADED_IS_LAID_OUT 1
#define NET8_IMAGE_PATH 16
#define NET8_BUFFER_BYTES 16 /* the runtime's SBuffer, which starts with its size */
#define EXTENSION_LENGTH 4

void modules_init(struct modules *modules, const struct process *process)
{
	*modules = (struct modules){ .process = process, .charge.resource = RESOURCE_MEMORY };
	if (process)
		modules->charge.payer = process_payer(process);
}

static void free_entries(struct map *map)
{
	MAP_FOREACH(entry, map)
		free(entry->pointer);
	map_deinit(map);
}

static void forget_all(struct modules *modules)
{
	free_entries(&modules->by_address);
	free_entries(&modules->files);
	free_entries(&modules->type_names);
	modules->n_bytes = 0;
	charge_release(&modules->charge);
}

void modules_deinit(struct modules *modules)
{
	forget_all(modules);
	block_cache_deinit(&modules->metadata_cache);
}

/* Makes room for one more item in each map. */
static void make_room(struct modules *modules)
{
	if (modules->by_address.count >= MODULES_MAX_KEPT ||
	    modules->files.count >= MODULES_MAX_KEPT ||
	    modules->type_names.count >= MODULES_MAX_TYPE_NAMES ||
	    charge_cover(&modules->charge, modules->n_bytes) < 0)
		forget_all(modules);
}

/* Takes over `item`. */
static bool keep(struct modules *modules, struct map *map, uint64_t key, void *item, size_t size)
{
	if (map_put_pointer(map, key, item) < 0) {
		free(item);
		return false;
	}
	modules->n_bytes += size;
	return true;
}

void modules_keep_type_name(struct modules *modules, uint64_t method_table, const char *name)
{
	make_room(modules);
	char *copy = strdup(name);
	if (copy)
		keep(modules, &modules->type_names, method_table, copy, strlen(name) + 1);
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

static struct pe_image read_image(struct reader *reader, const struct names_layout *layout,
				  uint64_t image)
{
	uint64_t loaded = reader_u64(reader, image + layout->image_loaded);
	return (struct pe_image){
		.span.address = reader_u64(reader, loaded + layout->loaded_base),
		.span.size = reader_u32(reader, loaded + layout->loaded_size),
		.laid_out = reader_u32(reader, loaded + layout->loaded_flags) & LOADED_IS_LAID_OUT,
	};
}

static void check_file(struct modules *modules, struct reader *reader, const struct module *module)
{
	struct assembly_file *file = map_get_pointer(&modules->files, module->file_key);
	if (file && assembly_file_is_overwritten(file, modules->process))
		reader_fail(reader, -ESTALE);
}

static uint64_t find_image(struct reader *reader, const struct names_layout *layout,
			   uint64_t module)
{
	return reader_u64(reader,
			  reader_u64(reader, module + layout->module_file) + layout->file_image);
}

void module_read_path(struct reader *reader, const struct names_layout *layout, uint64_t address,
		      struct buffer *path)
{
	_cleanup_(buffer_deinit) struct buffer units = { 0 };
	uint64_t text =
		reader_u64(reader, layout->predates_descriptor
					   ? find_image(reader, layout, address) + NET8_IMAGE_PATH
					   : address + layout->module_path);
	if (text)
		reader_string(reader, text, sizeof(uint16_t), MODULE_PATH_MAX_BYTES, &units);
	text_from_utf16(path, units.bytes, units.size / sizeof(uint16_t));
	if (units.failed || path->failed)
		reader_fail(reader, -ENOMEM);
}

/* As in the runtime's module events, this is the file's name, or else the assembly's. */
static void read_name(struct reader *reader, const struct names_layout *layout, uint64_t module,
		      const char *path, char name[MODULE_NAME_MAX])
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	if (!path[0])
		reader_string(reader, reader_u64(reader, module + layout->module_name), 1,
			      MODULE_NAME_MAX, &text);

	const char *start = path[0] ? basename(path) : buffer_string(&text);
	size_t length = strlen(start);
	if (path[0] && length > EXTENSION_LENGTH &&
	    (!strcasecmp(start + length - EXTENSION_LENGTH, ".dll") ||
	     !strcasecmp(start + length - EXTENSION_LENGTH, ".exe")))
		length -= EXTENSION_LENGTH;
	snprintf(name, MODULE_NAME_MAX, "%.*s", (int)length, start);
	if (text.failed)
		reader_fail(reader, -ENOMEM);
}

/* Returns the key of the file, which is mapped at `address`. */
static uint64_t watch_file(struct modules *modules, const char *path, uint64_t address)
{
	uint64_t key = hash_string(address, path) | 1;
	if (map_get(&modules->files, key))
		return key;
	struct assembly_file *file = assembly_file_new(path, address);
	return file && keep(modules, &modules->files, key, file, assembly_file_size(file)) ? key
											   : 0;
}

static void read_afresh(struct modules *modules, struct reader *reader,
			const struct names_layout *layout, uint64_t address, struct module *out)
{
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	uint64_t assembly = reader_u64(reader, address + layout->module_assembly);
	uint8_t collectible = reader_u8(reader, assembly + layout->assembly_is_collectible);
	if (reader_u64(reader, assembly + layout->assembly_module) != address || collectible > 1)
		reader_fail(reader, -EBADMSG);
	uint64_t image = find_image(reader, layout, address);

	*out = (struct module){ .address = address, .collectible = collectible, .emitted = !image };
	if (image)
		module_read_path(reader, layout, address, &path);
	read_name(reader, layout, address, buffer_string(&path), out->name);
	if (!image) {
		open_emitted_metadata(reader, layout, address, out);
		return;
	}
	out->image = read_image(reader, layout, image);
	if (path.size > 0 && modules->process && !reader->error)
		out->file_key = watch_file(modules, buffer_string(&path), out->image.span.address);
	check_file(modules, reader, out);
	metadata_open(reader, pe_find_metadata(reader, &out->image), &out->metadata);
}

void modules_read(struct modules *modules, struct reader *reader, const struct names_layout *layout,
		  uint64_t address, struct module *out)
{
	const struct module *known = map_get_pointer(&modules->by_address, address);
	if (known) {
		*out = *known;
		check_file(modules, reader, out);
		if (out->emitted)
			open_emitted_metadata(reader, layout, address, out);
		return;
	}

	make_room(modules);
	read_afresh(modules, reader, layout, address, out);
	if (reader->error || out->collectible)
		return;
	out->metadata.cache = out->emitted ? NULL : &modules->metadata_cache;
	struct module *copy = malloc(sizeof(*copy));
	if (copy)
		keep(modules, &modules->by_address, address, memcpy(copy, out, sizeof(*copy)),
		     sizeof(*copy));
}
