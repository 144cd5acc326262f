#include "daemon/runtime/coreclr/lines/lines.h"

#include "base/array.h"
#include "base/hash.h"
#include "daemon/runtime/coreclr/lines/handlers.h"

#define METHOD_IS_FINAL 0x20
#define METHOD_IS_VIRTUAL 0x40

/* A module, while one question about its methods is being answered. */
struct source {
	struct lookup lookup;
	struct module module;
	const struct assembly *assembly; /* NULL if it cannot be read */
};

void clr_lines_init(struct clr_lines *lines, const struct runtime_context *context)
{
	*lines = (struct clr_lines){ 0 };
	assemblies_init(&lines->assemblies, context);
}

void clr_lines_deinit(struct clr_lines *lines)
{
	assemblies_deinit(&lines->assemblies);
	map_deinit(&lines->handlers);
	mentions_deinit(&lines->mentions);
	clr_names_free(TAKE_PTR(lines->names));
}

static void open_source(struct clr_lines *lines, uint64_t module, struct source *out)
{
	struct lookup *lookup = &out->lookup;
	*lookup = clr_names_start_lookup(lines->names);
	modules_read(lookup->modules, &lookup->reader, lookup->layout, module, &out->module);
	out->assembly = module_find_assembly(&lines->assemblies, lookup, &out->module);
}

static uint32_t method_cell(struct source *source, uint32_t row, unsigned column)
{
	return metadata_cell(&source->lookup.reader, &source->module.metadata, METADATA_METHOD_DEF,
			     row, column);
}

static int read_il(struct source *source, uint32_t row, struct il_body *out)
{
	il_body_read(&source->lookup.reader, &source->module.image,
		     method_cell(source, row, METHOD_COLUMN_RVA), out);
	return source->lookup.reader.error;
}

static uint64_t location_offset(uint32_t il_offset, bool is_in_handler)
{
	if (il_offset == BOUND_NO_IL)
		return PDB_ANYWHERE;
	return il_offset | (is_in_handler ? PDB_IN_HANDLER : 0);
}

/*
 * The frame that a call would have had if it was inlined. Only a method of the same assembly that
 * is not generic can be named from its token, and only one that cannot be overridden is certain.
 */
static const struct frame *find_callee(struct clr_lines *lines, struct source *source,
				       struct statement caller, unsigned depth)
{
	_cleanup_(il_body_deinit) struct il_body body = { 0 };
	uint32_t row = token_row(caller.callee, METADATA_METHOD_DEF), offset = 0;
	const struct function *function;

	if (!row || depth == LINES_MAX_INLINED || !source->assembly)
		return NULL;
	uint32_t flags = method_cell(source, row, METHOD_COLUMN_FLAGS);
	if ((caller.is_virtual && flags & METHOD_IS_VIRTUAL && !(flags & METHOD_IS_FINAL)) ||
	    method_cell(source, row, METHOD_COLUMN_IMPLEMENTATION) &
		    IMPLEMENTATION_IS_NEVER_INLINED ||
	    read_il(source, row, &body) < 0 ||
	    clr_names_definition(lines->names, &source->module, row, &function) < 0)
		return NULL;

	struct statement whole = statement_of_method(&body, &offset);
	struct location location = {
		.token = caller.callee,
		.offset =
			whole.callee ? location_offset(offset, whole.is_in_handler) : PDB_ANYWHERE,
		.callee = find_callee(lines, source, whole, depth + 1),
	};
	return assembly_intern_frame(source->assembly, lines->assemblies.frames, function,
				     location);
}

/* The frame keeps its own signature, which tells it from the handler where that is not inlined. */
static const struct frame *name_after_handler(struct clr_lines *lines, const struct function *own,
					      const struct clr_method *handler)
{
	struct function wanted = *handler->function;
	struct source source;

	wanted.signature = own->signature;
	const struct function *function = function_intern(lines->assemblies.frames, &wanted);
	open_source(lines, handler->module, &source);
	if (!source.assembly)
		return &function->frame;
	struct location location = { .token = token_of(METADATA_METHOD_DEF, handler->row),
				     .offset = PDB_ANYWHERE /* a dynamic method has no bounds */ };
	const struct frame *frame = assembly_intern_frame(source.assembly, lines->assemblies.frames,
							  function, location);
	_cleanup_(il_body_deinit) struct il_body body = { 0 };
	if (frame->location && !frame->location->line && assembly_wants_offsets(source.assembly) &&
	    read_il(&source, handler->row, &body) == 0)
		mentions_add(&lines->mentions, &source.lookup.reader, lines->assemblies.frames,
			     &(struct inlined_handler){ frame, source.assembly,
							&source.module.metadata,
							&source.module.image, &body });
	return frame;
}

static const struct frame *find_dynamic_frame(struct clr_lines *lines,
					      const struct clr_method *method)
{
	uint64_t key = hash_mix(hash_mix(method->function->hash, method->serial), method->address);
	const struct frame *frame = map_get_pointer(&lines->handlers, key);
	struct clr_method handler;

	if (frame || !method->serial || !handler_may_be_called_by(method))
		return frame ?: &method->function->frame;
	int r = handler_find(lines->names, &lines->assemblies, method, &handler);
	frame = r == 0 ? name_after_handler(lines, method->function, &handler)
		       : &method->function->frame;
	if (lines->handlers.count >= LINES_MAX_HANDLERS)
		map_deinit(&lines->handlers);
	if (r == 0 || r == -ENOENT)
		(void)map_put_pointer(&lines->handlers, key, frame);
	return frame;
}

size_t compiled_method_size(const struct compiled_method *method)
{
	return sizeof(*method) + method->n_ranges * sizeof(*method->ranges);
}

static struct compiled_method *copy_head(const struct compiled_method *head, size_t n_ranges)
{
	struct compiled_method *method =
		malloc(sizeof(*method) + n_ranges * sizeof(*method->ranges));
	if (!method)
		return NULL;
	*method = *head;
	method->n_ranges = n_ranges;
	return method;
}

/* NULL if the method's code cannot be matched with its IL. */
static struct compiled_method *read_ranges(struct source *source,
					   const struct code_location *location,
					   struct compiled_method *head)
{
	_cleanup_(buffer_deinit) struct buffer list = { 0 };
	_cleanup_(il_body_deinit) struct il_body body = { 0 };

	head->start = bounds_read(&source->lookup.reader, source->lookup.layout, location, &list);
	const struct bound *bounds = (const struct bound *)list.bytes;
	size_t count = list.size / sizeof(*bounds);
	if (count == 0 || read_il(source, token_row(head->token, METADATA_METHOD_DEF), &body) < 0)
		return NULL;
	_cleanup_free_ struct statement *statements = calloc(count, sizeof(*statements));
	if (!statements || statements_find(&body, bounds, count, statements) < 0)
		return NULL;

	struct compiled_method *method = copy_head(head, count);
	for (size_t i = 0; method && i < count; i++)
		method->ranges[i] =
			(struct code_range){ .bound = bounds[i], .statement = statements[i] };
	return method;
}

struct compiled_method *clr_lines_read_method(struct clr_lines *lines,
					      const struct code_location *location,
					      const struct clr_method *method)
{
	struct compiled_method head = { .definition = *method, .frame = &method->function->frame };
	struct source source;

	if (method->dynamic) {
		head.frame = find_dynamic_frame(lines, method);
		return copy_head(&head, 0);
	}
	open_source(lines, method->module, &source);
	if (!source.assembly)
		return copy_head(&head, 0);
	head.assembly = source.assembly;
	head.token = token_of(METADATA_METHOD_DEF, method->row);
	head.frame = assembly_intern_frame(
		head.assembly, lines->assemblies.frames, method->function,
		(struct location){ .token = head.token, .offset = LOCATION_NO_OFFSET });
	bool has_offsets = !method->is_thunk && assembly_wants_offsets(head.assembly);
	return (has_offsets ? read_ranges(&source, location, &head) : NULL) ?: copy_head(&head, 0);
}

/* The row of a type's MoveNext(), or 0. */
static uint32_t find_move_next(struct source *source, uint32_t type)
{
	const struct metadata *metadata = &source->module.metadata;
	struct reader *reader = &source->lookup.reader;
	uint32_t row =
		metadata_cell(reader, metadata, METADATA_TYPE_DEF, type, TYPE_COLUMN_FIRST_METHOD);
	for (; !reader->error && metadata_type_may_own(reader, metadata, type, row); row++)
		if (metadata_string_is(reader, metadata,
				       method_cell(source, row, METHOD_COLUMN_NAME), "MoveNext"))
			return row;
	return 0;
}

const struct frame *clr_lines_find_await(struct clr_lines *lines, const struct type *machine,
					 int32_t state)
{
	_cleanup_(il_body_deinit) struct il_body body = { 0 };
	const struct function *function;
	struct source source;

	open_source(lines, machine->module.address, &source);
	uint32_t row = find_move_next(&source, machine->row);
	if (!row || clr_names_definition(lines->names, &source.module, row, &function) < 0)
		return NULL;
	if (!source.assembly)
		return &function->frame;
	bool has_offset = state >= 0 && assembly_wants_offsets(source.assembly) &&
			  read_il(&source, row, &body) == 0;
	int64_t offset = has_offset ? il_find_suspension(&body, state) : -1;
	struct location location = { .token = token_of(METADATA_METHOD_DEF, row),
				     .offset = offset < 0 ? LOCATION_NO_OFFSET : (uint64_t)offset };
	return assembly_intern_frame(source.assembly, lines->assemblies.frames, function, location);
}

/* Many lines call the same few methods, and each tier of a caller asks again. */
static const struct frame *recall_callee(struct clr_lines *lines,
					 const struct compiled_method *method,
					 struct statement caller)
{
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)method->assembly),
				(uint64_t)caller.callee << 1 | caller.is_virtual);
	struct recent_callee *recent = &lines->recent_callees[key % LINES_RECENT_CALLEES];
	struct source source;

	if (recent->key == key)
		return recent->frame;
	open_source(lines, method->definition.module, &source);
	if (source.assembly != method->assembly)
		return NULL;
	const struct frame *frame = find_callee(lines, &source, caller, 0);
	if (!source.lookup.reader.error)
		*recent = (struct recent_callee){ key, frame };
	return frame;
}

static const struct frame *make_frame(struct clr_lines *lines, const struct compiled_method *method,
				      const struct code_range *range, bool is_return)
{
	struct location location = {
		.token = method->token,
		.offset = location_offset(range->bound.il_offset, range->statement.is_in_handler),
	};
	if (is_return && token_row(range->statement.callee, METADATA_METHOD_DEF))
		location.callee = recall_callee(lines, method, range->statement);
	return assembly_intern_frame(method->assembly, lines->assemblies.frames,
				     method->frame->function, location);
}

const struct frame *clr_lines_find_frame(struct clr_lines *lines, struct compiled_method *method,
					 struct code_address address)
{
	uint64_t offset = code_address_inside(address) - method->start;
	size_t count = ARRAY_COUNT_LEADING(method->n_ranges, i,
					   method->ranges[i].bound.native_offset <= offset);
	if (count == 0)
		return method->frame;
	struct code_range *range = &method->ranges[count - 1];
	const struct frame **frame = &range->frames[address.is_return];
	return *frame = *frame ?: make_frame(lines, method, range, address.is_return);
}
