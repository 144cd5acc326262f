#include "daemon/runtime/coreclr/names/names.h"

#include "daemon/runtime/coreclr/names/ready_to_run.h"
#include "daemon/runtime/metadata/method_text.h"
#include "daemon/runtime/metadata/signature.h"

#define METHOD_KIND_MASK 7
#define METHOD_KIND_DYNAMIC 7 /* DynamicMethod and IL stubs */
#define METHOD_KIND_GENERIC 5
#define METHOD_HAS_FIRST_PART 0x08 /* each further part has the next bit */
#define METHOD_HAS_ASYNC_PART 0x40
#define ASYNC_IS_THUNK 0x10

struct clr_names {
	const struct target_memory *memory;
	struct frame_table *functions;
	struct names_layout layout;
	struct modules modules;
	struct method_text text, second_text;
	struct buffer signature_bytes;
};

int clr_names_new(struct clr_names **out, const struct target_memory *memory,
		  const struct names_layout *layout, const struct process *process,
		  struct frame_table *functions)
{
	struct clr_names *names = calloc(1, sizeof(*names));
	if (!names)
		return -ENOMEM;
	names->memory = memory;
	names->functions = functions;
	names->layout = *layout;
	modules_init(&names->modules, process);
	*out = names;
	return 0;
}

void clr_names_free(struct clr_names *names)
{
	if (!names)
		return;
	modules_deinit(&names->modules);
	method_text_deinit(&names->text);
	method_text_deinit(&names->second_text);
	buffer_deinit(&names->signature_bytes);
	free(names);
}

void clr_names_trim(struct clr_names *names)
{
	block_cache_trim(&names->modules.metadata_cache);
}

static uint64_t remove_serial(struct buffer *name)
{
	const size_t length = strlen(COMPILED_EXPRESSION_NAME);
	const char *text = buffer_string(name);
	if (strncmp(text, COMPILED_EXPRESSION_NAME, length) != 0 ||
	    text[length + strspn(text + length, "0123456789")])
		return 0;
	uint64_t serial = strtoull(text + length, NULL, 10);
	name->size = length;
	return serial;
}

static void read_dynamic_method(struct lookup *lookup, uint64_t method, struct method_text *text,
				struct buffer *signature)
{
	const struct names_layout *layout = lookup->layout;
	struct reader *reader = &lookup->reader;
	lookup->dynamic = lookup->may_change = true;
	buffer_puts(&text->scope, DYNAMIC_SCOPE);
	reader_string(reader, reader_u64(reader, method + layout->dynamic_method_name), 1,
		      FUNCTION_TEXT_MAX, &text->name);

	uint32_t size = reader_u32(reader, method + layout->stored_signature_size);
	reader_append(reader, reader_u64(reader, method + layout->stored_signature),
		      MIN(size, METADATA_MAX_BLOB_BYTES), signature);
}

/* A method holds the low bits of its token, and its chunk the rest. */
static uint32_t read_method_row(struct lookup *lookup, uint64_t method, uint64_t chunk)
{
	const struct names_layout *layout = lookup->layout;
	uint32_t low = reader_u16(&lookup->reader, method + layout->method_token);
	uint32_t high = reader_u16(&lookup->reader, chunk + layout->chunk_token_range);
	low &= (1u << layout->method_token_bits) - 1;
	return (high << layout->method_token_bits | low) & ((1u << TOKEN_ROW_BITS) - 1);
}

/* The runtime's own async methods come in pairs, of which one only calls the other. */
static bool is_async_thunk(struct lookup *lookup, uint64_t method, uint16_t flags)
{
	const struct names_layout *layout = lookup->layout;
	if (layout->async_flags == LAYOUT_ABSENT || !(flags & METHOD_HAS_ASYNC_PART))
		return false;
	uint64_t part = method + ((flags & METHOD_KIND_MASK) == METHOD_KIND_GENERIC
					  ? layout->generic_method_size
					  : layout->plain_method_size);
	for (unsigned i = 0; i < N_METHOD_PARTS; i++)
		if (flags & METHOD_HAS_FIRST_PART << i)
			part += layout->method_part_sizes[i];
	return reader_u32(&lookup->reader, part + layout->async_flags) & ASYNC_IS_THUNK;
}

static void read_definition(struct reader *reader, const struct metadata *metadata, uint32_t row,
			    struct method_text *text, struct buffer *signature)
{
	uint32_t name =
		metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, METHOD_COLUMN_NAME);
	uint32_t blob =
		metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, METHOD_COLUMN_SIGNATURE);
	metadata_string(reader, metadata, name, &text->name);
	metadata_blob(reader, metadata, blob, signature);
}

static void start_text(struct clr_names *names, struct method_text *text)
{
	method_text_clear(text);
	buffer_clear(&names->signature_bytes);
}

static int finish_text(struct clr_names *names, struct lookup *lookup, const struct module *module,
		       struct method_text *text, struct function *out)
{
	const struct buffer *signature = &names->signature_bytes;
	buffer_puts(&text->module, module->name);
	signature_print(&lookup->reader, &module->metadata, signature->bytes, signature->size,
			&(struct handle_printer){ type_print_handle, lookup }, &text->signature);
	*out = method_text_function(text, &lookup->reader);
	return lookup->reader.error;
}

/* Fills in all of `method` that its address leads to, but for its function. */
static int read_method(struct clr_names *names, struct lookup *lookup, struct clr_method *method,
		       struct method_text *text, struct function *out)
{
	const struct names_layout *layout = &names->layout;
	struct reader *reader = &lookup->reader;
	start_text(names, text);

	uint64_t index = reader_u8(reader, method->address + layout->method_chunk_index);
	uint64_t chunk = method->address - index * layout->method_alignment - layout->chunk_size;
	uint16_t flags = reader_u16(reader, method->address + layout->method_flags);
	struct type type;
	type_read(lookup, reader_u64(reader, chunk + layout->chunk_type), &type);
	if ((flags & METHOD_KIND_MASK) == METHOD_KIND_DYNAMIC) {
		read_dynamic_method(lookup, method->address, text, &names->signature_bytes);
		method->serial = remove_serial(&text->name);
	} else {
		method->row = read_method_row(lookup, method->address, chunk);
		if (!metadata_type_may_own(reader, &type.module.metadata, type.row, method->row))
			reader_fail(reader, -EBADMSG);
		method->is_thunk = is_async_thunk(lookup, method->address, flags);
		type_print(lookup, &type, &text->scope);
		read_definition(reader, &type.module.metadata, method->row, text,
				&names->signature_bytes);
	}
	method->module = type.module.address;
	method->dynamic = lookup->dynamic;
	method->collectible = lookup->collectible;
	return finish_text(names, lookup, &type.module, text, out);
}

static bool same_text(const struct function *a, const struct function *b)
{
	return !strcmp(a->module, b->module) && !strcmp(a->scope, b->scope) &&
	       !strcmp(a->name, b->name) && !strcmp(a->signature, b->signature);
}

struct lookup clr_names_start_lookup(struct clr_names *names)
{
	return (struct lookup){
		.reader.memory = names->memory,
		.layout = &names->layout,
		.modules = &names->modules,
	};
}

int clr_names_method(struct clr_names *names, uint64_t method_desc, struct clr_method *out)
{
	struct lookup lookup = clr_names_start_lookup(names);
	struct clr_method method = { .address = method_desc }, second = method;
	struct function found, again;
	int r = read_method(names, &lookup, &method, &names->text, &found);
	if (r < 0)
		return r;

	/* If memory is reused during a read, two names mix. So a second read must agree. */
	if (lookup.may_change) {
		lookup.reader = (struct reader){ .memory = names->memory };
		r = read_method(names, &lookup, &second, &names->second_text, &again);
		if (r < 0)
			return r;
		if (!same_text(&found, &again) || method.serial != second.serial)
			return -ESTALE;
	}
	method.function = function_intern(names->functions, &found);
	*out = method;
	return 0;
}

int clr_names_definition(struct clr_names *names, const struct module *module, uint32_t row,
			 const struct function **out)
{
	struct lookup lookup = clr_names_start_lookup(names);
	const struct metadata *metadata = &module->metadata;
	struct function found;

	start_text(names, &names->text);
	type_name_print(&lookup.reader, metadata,
			metadata_method_owner(&lookup.reader, metadata, row), &names->text.scope);
	read_definition(&lookup.reader, metadata, row, &names->text, &names->signature_bytes);
	int r = finish_text(names, &lookup, module, &names->text, &found);
	if (r == 0)
		*out = function_intern(names->functions, &found);
	return r;
}

int clr_names_ready_to_run(struct clr_names *names, const struct ready_to_run_location *location,
			   struct clr_method *out)
{
	struct reader reader = { .memory = names->memory };
	uint64_t method = ready_to_run_find_method(&reader, &names->layout, location);
	return reader.error ?: clr_names_method(names, method, out);
}
