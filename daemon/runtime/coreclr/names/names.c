#include "daemon/runtime/coreclr/names/names.h"

#include "daemon/runtime/coreclr/names/ready_to_run.h"
#include "daemon/runtime/coreclr/names/types.h"
#include "daemon/runtime/metadata/signature.h"

#define METHOD_KIND_MASK 7
#define METHOD_KIND_DYNAMIC 7 /* DynamicMethod and IL stubs */
#define DYNAMIC_SCOPE "dynamicClass"

struct method_text {
	struct buffer module, scope, name, signature;
};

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

static void for_each_part(struct method_text *text, void (*action)(struct buffer *part))
{
	action(&text->module);
	action(&text->scope);
	action(&text->name);
	action(&text->signature);
}

void clr_names_free(struct clr_names *names)
{
	if (!names)
		return;
	modules_deinit(&names->modules);
	for_each_part(&names->text, buffer_deinit);
	for_each_part(&names->second_text, buffer_deinit);
	buffer_deinit(&names->signature_bytes);
	free(names);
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
	size = MIN(size, METADATA_MAX_BLOB_BYTES);
	if (size == 0 || !buffer_reserve(signature, size))
		return;
	reader_bytes(reader, reader_u64(reader, method + layout->stored_signature),
		     signature->bytes, size);
	signature->size = size;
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

static void read_defined_method(struct lookup *lookup, const struct type *type, uint32_t row,
				struct method_text *text, struct buffer *signature)
{
	struct reader *reader = &lookup->reader;
	const struct metadata *metadata = &type->module.metadata;
	if (!metadata_type_may_own(reader, metadata, type->row, row))
		reader_fail(reader, -EBADMSG);
	type_print(lookup, type, &text->scope);
	uint32_t name =
		metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, METHOD_COLUMN_NAME);
	uint32_t blob =
		metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, METHOD_COLUMN_SIGNATURE);
	metadata_string(reader, metadata, name, &text->name);
	metadata_blob(reader, metadata, blob, signature);
}

static int read_method(struct clr_names *names, struct lookup *lookup, uint64_t method,
		       struct method_text *text, struct function *out)
{
	const struct names_layout *layout = &names->layout;
	struct reader *reader = &lookup->reader;
	struct buffer *signature = &names->signature_bytes;
	for_each_part(text, buffer_clear);
	buffer_clear(signature);

	uint64_t index = reader_u8(reader, method + layout->method_chunk_index);
	uint64_t chunk = method - index * layout->method_alignment - layout->chunk_size;
	uint16_t flags = reader_u16(reader, method + layout->method_flags);
	struct type type;
	type_read(lookup, reader_u64(reader, chunk + layout->chunk_type), &type);
	buffer_puts(&text->module, type.module.name);
	if ((flags & METHOD_KIND_MASK) == METHOD_KIND_DYNAMIC)
		read_dynamic_method(lookup, method, text, signature);
	else
		read_defined_method(lookup, &type, read_method_row(lookup, method, chunk), text,
				    signature);
	signature_print(reader, &type.module.metadata, signature->bytes, signature->size,
			&text->signature);

	*out = (struct function){
		.kind = FRAME_MANAGED,
		.module = buffer_string(&text->module),
		.scope = buffer_string(&text->scope),
		.name = buffer_string(&text->name),
		.signature = buffer_string(&text->signature),
	};
	if (text->module.failed || text->scope.failed || text->name.failed ||
	    text->signature.failed)
		reader_fail(reader, -ENOMEM);
	return reader->error;
}

static bool same_text(const struct function *a, const struct function *b)
{
	return !strcmp(a->module, b->module) && !strcmp(a->scope, b->scope) &&
	       !strcmp(a->name, b->name) && !strcmp(a->signature, b->signature);
}

int clr_names_method(struct clr_names *names, uint64_t method_desc, struct clr_method *out)
{
	struct lookup lookup = {
		.reader.memory = names->memory,
		.layout = &names->layout,
		.modules = &names->modules,
	};
	struct function found, again;
	int r = read_method(names, &lookup, method_desc, &names->text, &found);
	if (r < 0)
		return r;

	/* If memory is reused during a read, two names mix. So a second read must agree. */
	if (lookup.may_change) {
		lookup.reader = (struct reader){ .memory = names->memory };
		r = read_method(names, &lookup, method_desc, &names->second_text, &again);
		if (r < 0)
			return r;
		if (!same_text(&found, &again))
			return -ESTALE;
	}
	*out = (struct clr_method){
		.function = function_intern(names->functions, &found),
		.dynamic = lookup.dynamic,
		.collectible = lookup.collectible,
	};
	return 0;
}

int clr_names_ready_to_run(struct clr_names *names, const struct ready_to_run_location *location,
			   struct clr_method *out)
{
	struct reader reader = { .memory = names->memory };
	uint64_t method = ready_to_run_find_method(&reader, &names->layout, location);
	return reader.error ?: clr_names_method(names, method, out);
}
