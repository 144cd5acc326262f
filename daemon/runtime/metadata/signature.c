#include "daemon/runtime/metadata/signature.h"

#include "daemon/model/frame_table.h"
#include "symbols/metadata/compressed.h"

enum token_tag {
	TAG_TYPE_DEF,
	TAG_TYPE_REF,
	TAG_TYPE_SPEC,
};

static const char *const primitives[] = {
	[0x01] = "void",
	[0x02] = "bool",
	[0x03] = "wchar",
	[0x04] = "int8",
	[0x05] = "unsigned int8",
	[0x06] = "int16",
	[0x07] = "unsigned int16",
	[0x08] = "int32",
	[0x09] = "unsigned int32",
	[0x0a] = "int64",
	[0x0b] = "unsigned int64",
	[0x0c] = "float32",
	[0x0d] = "float64",
	[0x0e] = "class System.String",
	[0x16] = "refany",
	[0x18] = "int",
	[0x19] = "unsigned int",
	[0x1c] = "class System.Object",
	[0x3e] = "class System.__Canon",
};

static const char *const conventions[CONVENTION_MASK + 1] = {
	[1] = "unmanaged cdecl ",
	[2] = "unmanaged stdcall ",
	[3] = "unmanaged thiscall ",
	[4] = "unmanaged fastcall ",
	[5] = "vararg ",
	[11] = "native vararg ",
};

struct printer {
	struct reader *reader;
	const struct metadata *metadata;
	const struct handle_printer *handles;
	struct buffer *out;
	unsigned depth;
};

static void print_type(struct printer *printer, struct cursor *cursor);

static bool is_full(const struct printer *printer)
{
	return printer->out->size >= FUNCTION_TEXT_MAX;
}

static bool may_go_on(const struct printer *printer, const struct cursor *cursor)
{
	return !cursor->failed && !printer->reader->error && !printer->out->failed &&
	       !is_full(printer);
}

static void print_type_spec(struct printer *printer, struct cursor *outer, uint32_t row)
{
	_cleanup_(buffer_deinit) struct buffer blob = { 0 };
	uint32_t index = metadata_cell(printer->reader, printer->metadata, METADATA_TYPE_SPEC, row,
				       TYPE_SPEC_COLUMN_SIGNATURE);
	metadata_blob(printer->reader, printer->metadata, index, &blob);
	struct cursor cursor = cursor_over(blob.bytes, blob.size);
	print_type(printer, &cursor);
	if (cursor.failed)
		cursor_fail(outer);
}

/* A nested type goes by its own name alone. */
static void print_token(struct printer *printer, struct cursor *cursor, const char *prefix)
{
	struct reader *reader = printer->reader;
	const struct metadata *metadata = printer->metadata;
	struct buffer *out = printer->out;
	uint32_t token = cursor_compressed(cursor), row = token >> 2, tag = token & 3;

	buffer_puts(out, prefix);
	if (tag == TAG_TYPE_SPEC) {
		print_type_spec(printer, cursor, row);
	} else if (tag == TAG_TYPE_DEF || tag == TAG_TYPE_REF) {
		enum metadata_table table =
			tag == TAG_TYPE_DEF ? METADATA_TYPE_DEF : METADATA_TYPE_REF;
		size_t start = out->size;
		metadata_string(reader, metadata,
				metadata_cell(reader, metadata, table, row, TYPE_COLUMN_NAMESPACE),
				out);
		if (out->size > start)
			buffer_u8(out, '.');
		metadata_string(reader, metadata,
				metadata_cell(reader, metadata, table, row, TYPE_COLUMN_NAME), out);
	} else {
		cursor_fail(cursor);
	}
}

static void print_list(struct printer *printer, struct cursor *cursor, uint32_t count,
		       const char brackets[2])
{
	buffer_u8(printer->out, brackets[0]);
	for (uint32_t i = 0; i < count && may_go_on(printer, cursor); i++) {
		if (i > 0)
			buffer_u8(printer->out, ',');
		if (cursor->left > 0 && *cursor->at == ELEMENT_SENTINEL) {
			cursor_u8(cursor);
			buffer_puts(printer->out, "...,");
		}
		print_type(printer, cursor);
	}
	buffer_u8(printer->out, brackets[1]);
}

static void print_method(struct printer *printer, struct cursor *cursor, const char *gap)
{
	uint8_t convention = cursor_u8(cursor);
	if (convention & CONVENTION_HAS_THIS)
		buffer_puts(printer->out, "instance ");
	if (convention & CONVENTION_GENERIC) {
		buffer_puts(printer->out, "generic ");
		cursor_compressed(cursor);
	}
	buffer_puts(printer->out, conventions[convention & CONVENTION_MASK] ?: "");
	uint32_t n_parameters = cursor_compressed(cursor);
	print_type(printer, cursor);
	buffer_puts(printer->out, gap);
	print_list(printer, cursor, n_parameters, "()");
}

static void read_dimensions(struct cursor *cursor, uint32_t rank, uint32_t *values)
{
	uint32_t count = cursor_compressed(cursor);
	if (count > rank)
		cursor_fail(cursor);
	for (uint32_t i = 0; i < count && !cursor->failed; i++)
		values[i] = cursor_compressed(cursor);
}

static void print_array_shape(struct printer *printer, struct cursor *cursor)
{
	uint32_t rank = cursor_compressed(cursor);
	uint32_t sizes[SIGNATURE_MAX_RANK] = { 0 }, starts[SIGNATURE_MAX_RANK] = { 0 };
	if (rank == 0 || rank > SIGNATURE_MAX_RANK) {
		cursor_fail(cursor);
		return;
	}
	read_dimensions(cursor, rank, sizes);
	read_dimensions(cursor, rank, starts);
	for (uint32_t i = 0; i < rank; i++) {
		buffer_u8(printer->out, i == 0 ? '[' : ',');
		/* As in the runtime's own names, the sign is not decoded and the end is wrong. */
		if (sizes[i] && starts[i])
			buffer_printf(printer->out, "%u...%u", starts[i], starts[i] + sizes[i] + 1);
	}
	buffer_u8(printer->out, ']');
}

static void print_around(struct printer *printer, struct cursor *cursor, const char *before,
			 const char *after)
{
	buffer_puts(printer->out, before);
	print_type(printer, cursor);
	buffer_puts(printer->out, after);
}

static void print_handle(struct printer *printer, struct cursor *cursor)
{
	uint64_t handle = cursor_u64(cursor);
	if (printer->handles)
		printer->handles->print(printer->handles->userdata, handle, printer->out);
	else
		buffer_puts(printer->out, SIGNATURE_UNKNOWN_TYPE);
}

static void print_element(struct printer *printer, struct cursor *cursor, uint8_t element)
{
	switch (element) {
	case ELEMENT_POINTER:
		print_around(printer, cursor, "", "*");
		break;
	case ELEMENT_BY_REFERENCE:
		print_around(printer, cursor, "", "&");
		break;
	case ELEMENT_VECTOR:
		print_around(printer, cursor, "", "[]");
		break;
	case ELEMENT_PINNED:
		print_around(printer, cursor, "", " pinned");
		break;
	case ELEMENT_NATIVE_VALUE_TYPE:
		print_around(printer, cursor, "native ", "");
		break;
	case ELEMENT_VALUE_TYPE:
		print_token(printer, cursor, "value class ");
		break;
	case ELEMENT_CLASS:
		print_token(printer, cursor, "class ");
		break;
	case ELEMENT_TYPE_PARAMETER:
		buffer_printf(printer->out, "!%u", cursor_compressed(cursor));
		break;
	case ELEMENT_METHOD_PARAMETER:
		buffer_printf(printer->out, "!!%u", cursor_compressed(cursor));
		break;
	case ELEMENT_ARRAY:
		print_type(printer, cursor);
		print_array_shape(printer, cursor);
		break;
	case ELEMENT_INSTANTIATION:
		print_type(printer, cursor);
		print_list(printer, cursor, cursor_compressed(cursor), "<>");
		break;
	case ELEMENT_FUNCTION_POINTER:
		buffer_puts(printer->out, "fnptr ");
		print_method(printer, cursor, "");
		break;
	case ELEMENT_REQUIRED_MODIFIER:
		print_token(printer, cursor, "required_modifier ");
		print_around(printer, cursor, " ", "");
		break;
	case ELEMENT_OPTIONAL_MODIFIER:
		print_token(printer, cursor, "optional_modifier ");
		print_around(printer, cursor, " ", "");
		break;
	case ELEMENT_TYPE_HANDLE:
		print_handle(printer, cursor);
		break;
	case ELEMENT_MODIFIER_HANDLE:
		buffer_puts(printer->out,
			    cursor_u8(cursor) ? "required_modifier " : "optional_modifier ");
		print_handle(printer, cursor);
		print_around(printer, cursor, " ", "");
		break;
	default:
		if (element < ARRAY_SIZE(primitives) && primitives[element])
			buffer_puts(printer->out, primitives[element]);
		else
			cursor_fail(cursor);
	}
}

static void print_type(struct printer *printer, struct cursor *cursor)
{
	if (printer->depth == SIGNATURE_MAX_DEPTH)
		reader_fail(printer->reader, -E2BIG);
	if (!may_go_on(printer, cursor))
		return;
	printer->depth++;
	print_element(printer, cursor, cursor_u8(cursor));
	printer->depth--;
}

void signature_print(struct reader *reader, const struct metadata *metadata, const void *bytes,
		     size_t size, const struct handle_printer *handles, struct buffer *out)
{
	struct printer printer = { reader, metadata, handles, out, .depth = 0 };
	struct cursor cursor = cursor_over(bytes, size);
	print_method(&printer, &cursor, "  ");
	if (cursor.failed && !is_full(&printer))
		reader_fail(reader, -EBADMSG);
}
