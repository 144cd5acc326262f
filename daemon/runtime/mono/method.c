#include "daemon/runtime/mono/method.h"

#include "base/array.h"
#include "symbols/metadata/il.h"

static bool has_lines(const struct mono_body *body, const struct mono_name *name)
{
	return name->assembly && name->il_address && assembly_wants_offsets(name->assembly) &&
	       body->points.size > 0 && body->points.size <= MONO_MAX_POINT_BYTES;
}

/* Returns how many there are. A method can do without them, so they have a reader of their own. */
static size_t read_points(struct reader reader, const struct mono_body *body,
			  const struct mono_name *name, struct il_body *il, struct buffer *points)
{
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };

	reader_append(&reader, body->points.address, body->points.size, &bytes);
	il_body_read(&reader, &name->image, name->il_address, il);
	if (reader.error || mono_points_decode(bytes.bytes, bytes.size, body, points) < 0)
		return 0;
	size_t count = points->size / sizeof(struct mono_point);
	for (size_t i = 0; i < count; i++)
		if (((const struct mono_point *)points->bytes)[i].il_offset > il->code.size)
			return 0;
	return count;
}

static const struct frame *locate(struct frame_table *frames, const struct mono_name *name,
				  uint64_t offset)
{
	return assembly_intern_frame(name->assembly, frames, name->function,
				     (struct location){ .token = name->token, .offset = offset });
}

struct mono_method *mono_method_new(struct reader *reader, struct frame_table *frames,
				    const struct mono_body *body, const struct mono_name *name)
{
	_cleanup_(il_body_deinit) struct il_body il = { 0 };
	_cleanup_(buffer_deinit) struct buffer points = { 0 };

	if (body->unwind_ops.size > MONO_MAX_UNWIND_BYTES)
		reader_fail(reader, -EBADMSG);
	if (reader->error)
		return NULL;
	const struct mono_method head = {
		.body = *body,
		.name = *name,
		.frame = name->assembly ? locate(frames, name, LOCATION_NO_OFFSET)
					: &name->function->frame,
		.n_statements =
			has_lines(body, name) ? read_points(*reader, body, name, &il, &points) : 0,
	};
	_cleanup_free_ struct mono_method *method = malloc(mono_method_size(&head));
	if (!method) {
		reader_fail(reader, -ENOMEM);
		return NULL;
	}
	*method = head;
	for (size_t i = 0; i < head.n_statements; i++) {
		struct mono_point point = ((const struct mono_point *)points.bytes)[i];
		method->statements[i] =
			(struct mono_statement){ point, il_is_in_handler(&il, point.il_offset),
						 NULL };
	}
	method->unwind_ops = (uint8_t *)(method->statements + head.n_statements);
	if (body->unwind_ops.size > 0)
		reader_bytes(reader, body->unwind_ops.address, method->unwind_ops,
			     body->unwind_ops.size);
	return reader->error ? NULL : TAKE_PTR(method);
}

size_t mono_method_size(const struct mono_method *method)
{
	return sizeof(*method) + method->n_statements * sizeof(*method->statements) +
	       method->body.unwind_ops.size;
}

/* The prolog counts as the first statement. The epilog and the throws after it belong to none. */
static const struct frame *find_frame(struct mono_method *method, struct frame_table *frames,
				      uint32_t offset)
{
	if (method->n_statements == 0)
		return method->frame;
	if (offset >= method->body.epilog)
		return locate(frames, &method->name, PDB_ANYWHERE);
	struct mono_statement *statement = &method->statements[ARRAY_COUNT_LEADING(
		method->n_statements - 1, i,
		method->statements[i + 1].point.native_offset <= offset)];
	if (!statement->frame)
		statement->frame = locate(frames, &method->name,
					  statement->point.il_offset |
						  (statement->is_in_handler ? PDB_IN_HANDLER : 0));
	return statement->frame;
}

void mono_method_describe(struct mono_method *method, struct frame_table *frames,
			  struct code_address address, struct code *code)
{
	uint32_t offset = (uint32_t)(code_address_inside(address) - method->body.start);

	code->function = method->name.function;
	code->frame = find_frame(method, frames, offset);
	code->work = method->name.work;
	code->rule = mono_unwind_rule(method->unwind_ops, method->body.unwind_ops.size, offset,
				      method->body.epilog);
	/* Trampolines are written by hand, and some describe only the places where they call. */
	if (method->is_trampoline && code->rule.kind == RULE_EXACT)
		code->rule.kind = RULE_INFERRED;
}
