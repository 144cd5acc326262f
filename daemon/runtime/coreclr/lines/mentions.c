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

/* These three return where a name is among the module's strings, or 0 for the empty one. */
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

static uint32_t find_method_name(struct reader *reader, const struct metadata *metadata,
				 uint32_t token)
{
	uint32_t row = token_row(token, METADATA_METHOD_SPEC);
	if (row) {
		uint32_t generic = metadata_cell(reader, metadata, METADATA_METHOD_SPEC, row,
						 METHOD_SPEC_COLUMN_METHOD);
		token = token_of(generic % 2 ? METADATA_MEMBER_REF : METADATA_METHOD_DEF,
				 generic >> SPEC_TAG_BITS);
	}
	row = token_row(token, METADATA_METHOD_DEF);
	return row ? metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, METHOD_COLUMN_NAME)
		   : metadata_cell(reader, metadata, METADATA_MEMBER_REF,
				   token_row(token, METADATA_MEMBER_REF), MEMBER_COLUMN_NAME);
}

/* A type's name ends in "]", as in the frame that names it, so that it equals no method's. */
static void append_mention(struct buffer *out, struct reader *reader,
			   const struct metadata *metadata, struct il_instruction instruction)
{
	bool is_call = instruction.kind == IL_CALL || instruction.kind == IL_VIRTUAL_CALL;
	uint32_t name = is_call ? find_method_name(reader, metadata, instruction.token)
			: instruction.kind == IL_NEW_OBJECT
				? find_owner_name(reader, metadata, instruction.token)
				: find_type_name(reader, metadata, instruction.token);
	metadata_string(reader, metadata, name, out);
	buffer_puts(out, is_call ? "" : instruction.kind == IL_NEW_OBJECT ? "]" : "[]]");
}

void mentions_add(struct mentions *mentions, struct reader *reader, struct frame_table *frames,
		  const struct inlined_handler *handler)
{
	const struct frame *plain = handler->frame;
	struct cursor code = cursor_over(handler->body->code.bytes, handler->body->code.size);
	if (code.left > MENTIONS_MAX_IL_BYTES || map_get(&mentions->handlers, plain->hash) ||
	    mentions->lines.count + mentions->handlers.count >= MENTIONS_MAX)
		return;
	while (code.left > 0 && !code.failed && !reader->error) {
		_cleanup_(buffer_deinit) struct buffer name = { 0 };
		const struct location location = { .token = plain->location->token,
						   .offset = handler->body->code.size - code.left };
		struct il_instruction instruction = il_next(&code);
		if (!instruction.token)
			continue;
		append_mention(&name, reader, handler->metadata, instruction);
		uint64_t key = hash_string(plain->hash, buffer_string(&name));
		const struct frame *earlier = map_get_pointer(&mentions->lines, key);
		const struct frame *frame =
			assembly_intern_frame(handler->assembly, frames, plain->function, location);
		if (map_put_pointer(&mentions->lines, key,
				    earlier && earlier != frame ? plain : frame) < 0)
			return;
	}
	if (!code.failed && !reader->error)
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
