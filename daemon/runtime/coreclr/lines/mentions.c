#include "daemon/runtime/coreclr/lines/mentions.h"

#include "base/hash.h"
#include "proto/event.h"

/* A coded index has the number of its table in its lowest bits. */
#define SPEC_TAG_BITS 1
#define PARENT_TAG_BITS 3
#define PARENT_IS_TYPE_REF 1

void mentions_deinit(struct mentions *mentions)
{
	map_deinit(&mentions->handlers);
	map_deinit(&mentions->lines);
}

/* The find_*_name() functions return where a name is among the module's strings, or 0. */
static uint32_t find_type_name(struct reader *reader, const struct metadata *metadata,
			       uint32_t token)
{
	enum metadata_table table =
		token_row(token, METADATA_TYPE_REF) ? METADATA_TYPE_REF : METADATA_TYPE_DEF;
	uint32_t row = token_row(token, table);
	return row ? metadata_cell(reader, metadata, table, row, TYPE_COLUMN_NAME) : 0;
}

static uint32_t find_owner_name(struct reader *reader, const struct metadata *metadata,
				uint32_t token)
{
	uint32_t row = token_row(token, METADATA_METHOD_DEF);
	if (row)
		return find_type_name(
			reader, metadata,
			token_of(METADATA_TYPE_DEF, metadata_method_owner(reader, metadata, row)));
	uint32_t parent =
		metadata_cell(reader, metadata, METADATA_MEMBER_REF,
			      token_row(token, METADATA_MEMBER_REF), MEMBER_COLUMN_PARENT);
	return parent % (1 << PARENT_TAG_BITS) == PARENT_IS_TYPE_REF
		       ? find_type_name(reader, metadata,
					token_of(METADATA_TYPE_REF, parent >> PARENT_TAG_BITS))
		       : 0;
}

/* The token of a generic method itself, for that of one of its instances. */
static uint32_t find_definition(struct reader *reader, const struct metadata *metadata,
				uint32_t token)
{
	uint32_t row = token_row(token, METADATA_METHOD_SPEC);
	if (!row)
		return token;
	uint32_t generic = metadata_cell(reader, metadata, METADATA_METHOD_SPEC, row,
					 METHOD_SPEC_COLUMN_METHOD);
	return token_of(generic % 2 ? METADATA_MEMBER_REF : METADATA_METHOD_DEF,
			generic >> SPEC_TAG_BITS);
}

static uint32_t find_method_name(struct reader *reader, const struct metadata *metadata,
				 uint32_t token)
{
	uint32_t row = token_row(token, METADATA_METHOD_DEF);
	return row ? metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, METHOD_COLUMN_NAME)
		   : metadata_cell(reader, metadata, METADATA_MEMBER_REF,
				   token_row(token, METADATA_MEMBER_REF), MEMBER_COLUMN_NAME);
}

/* One handler, while its instructions are read. */
struct scan {
	struct mentions *mentions;
	struct reader *reader;
	const struct inlined_handler *handler;
	const struct frame *line; /* of the handler's present instruction */
	bool follows_calls; /* in the second pass, when the handler's own mentions are known */
	/* The methods that the JIT may have inlined for that instruction. */
	uint32_t callees[MENTIONS_MAX_CALLEES];
	size_t n_callees;
	size_t n_callee_bytes; /* for all instructions */
};

/* A callee may not have been inlined, so what it mentions only takes other lines' claims away. */
static void mention(struct scan *scan, uint32_t name, const char *suffix)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	const struct frame *plain = scan->handler->frame;
	metadata_string(scan->reader, scan->handler->metadata, name, &text);
	buffer_puts(&text, suffix);
	uint64_t key = hash_string(plain->hash, buffer_string(&text));
	const struct frame *earlier = map_get_pointer(&scan->mentions->lines, key);
	if ((earlier || !scan->follows_calls) &&
	    map_put_pointer(&scan->mentions->lines, key,
			    earlier && earlier != scan->line ? plain : scan->line) < 0)
		reader_fail(scan->reader, -ENOMEM);
}

static void note_callee(struct scan *scan, uint32_t row)
{
	for (size_t i = 0; i < scan->n_callees; i++)
		if (scan->callees[i] == row)
			return;
	if (scan->n_callees == MENTIONS_MAX_CALLEES)
		reader_fail(scan->reader, -E2BIG);
	else
		scan->callees[scan->n_callees++] = row;
}

/* A type's name ends in "]", as in the frame that names it, so that it equals no method's. */
static void scan_instruction(struct scan *scan, struct cursor *code)
{
	const struct metadata *metadata = scan->handler->metadata;
	struct reader *reader = scan->reader;
	struct il_instruction instruction = il_next(code);
	if (code->failed)
		reader_fail(reader, -EBADMSG);
	if (!instruction.token || reader->error)
		return;
	if (instruction.kind == IL_NEW_ARRAY)
		return mention(scan, find_type_name(reader, metadata, instruction.token), "[]]");
	uint32_t method = find_definition(reader, metadata, instruction.token);
	mention(scan, find_method_name(reader, metadata, method), "");
	if (instruction.kind == IL_NEW_OBJECT)
		mention(scan, find_owner_name(reader, metadata, method), "]");
	if (scan->follows_calls && token_row(method, METADATA_METHOD_DEF))
		note_callee(scan, token_row(method, METADATA_METHOD_DEF));
}

static void scan_callee(struct scan *scan, uint32_t row)
{
	_cleanup_(il_body_deinit) struct il_body body = { 0 };
	const struct metadata *metadata = scan->handler->metadata;
	struct reader *reader = scan->reader;
	uint32_t rva = metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, METHOD_COLUMN_RVA);
	if (!rva || metadata_cell(reader, metadata, METADATA_METHOD_DEF, row,
				  METHOD_COLUMN_IMPLEMENTATION) &
			    IMPLEMENTATION_IS_NEVER_INLINED)
		return;
	il_body_read(reader, scan->handler->image, rva, &body);
	scan->n_callee_bytes += body.code.size;
	if (scan->n_callee_bytes > MENTIONS_MAX_CALLEE_BYTES)
		reader_fail(reader, -E2BIG);
	struct cursor code = cursor_over(body.code.bytes, body.code.size);
	while (body.code.size <= MENTIONS_MAX_IL_BYTES && code.left > 0 && !reader->error)
		scan_instruction(scan, &code);
}

static void scan_handler(struct scan *scan, struct frame_table *frames)
{
	const struct inlined_handler *handler = scan->handler;
	const struct frame *plain = handler->frame;
	struct cursor code = cursor_over(handler->body->code.bytes, handler->body->code.size);
	while (code.left > 0 && !scan->reader->error) {
		const struct location location = { .token = plain->location->token,
						   .offset = handler->body->code.size - code.left };
		struct cursor ahead = code;
		if (il_next(&ahead).token)
			scan->line = assembly_intern_frame(handler->assembly, frames,
							   plain->function, location);
		scan->n_callees = 0;
		scan_instruction(scan, &code);
		for (size_t i = 0; i < scan->n_callees && !scan->reader->error; i++)
			scan_callee(scan, scan->callees[i]);
	}
}

void mentions_add(struct mentions *mentions, struct reader *reader, struct frame_table *frames,
		  const struct inlined_handler *handler)
{
	const struct frame *plain = handler->frame;
	struct scan scan = { mentions, reader, .handler = handler };
	if (handler->body->code.size > MENTIONS_MAX_IL_BYTES ||
	    map_get(&mentions->handlers, plain->hash) ||
	    mentions->lines.count + mentions->handlers.count >= MENTIONS_MAX)
		return;
	scan_handler(&scan, frames);
	scan.follows_calls = true;
	scan_handler(&scan, frames);
	if (!reader->error)
		(void)map_put_pointer(&mentions->handlers, plain->hash, plain);
}

/* "Sort" for a method, and "Byte[]]" for [type System.Byte[]]. */
static const char *name_of_callee(const struct function *callee)
{
	const char *name = callee->name;
	if (strncmp(name, TYPE_FRAME_PREFIX, strlen(TYPE_FRAME_PREFIX)) != 0)
		return name;
	/* The arguments of a generic type have dots of their own. */
	for (const char *at = name; *at && *at != '`'; at++)
		name = strchr(" .+", *at) ? at + 1 : name;
	return name;
}

void mentions_add_line(const struct mentions *mentions, struct stack **stack)
{
	const struct frame **frames = (*stack)->frames;
	uint32_t n_frames = mentions->handlers.count ? (*stack)->n_frames : 0;
	for (uint32_t i = 1; i < n_frames; i++) {
		if (!map_get(&mentions->handlers, frames[i]->hash))
			continue;
		const struct function *handler = frames[i]->function,
				      *callee = frames[i - 1]->function;
		if (!strcmp(callee->name, handler->name) && !strcmp(callee->scope, handler->scope))
			return; /* it was not inlined after all */
		const struct frame *all[STACK_MAX_FRAMES];
		memcpy(all, frames, n_frames * sizeof(const struct frame *));
		all[i] = map_get_pointer(&mentions->lines,
					 hash_string(frames[i]->hash, name_of_callee(callee)));
		struct stack *with_line = all[i] ? stack_new(all, n_frames) : NULL;
		if (with_line)
			stack_unref(TAKE(*stack, with_line));
		return;
	}
}
