#include "daemon/runtime/mono/emitted.h"

#include "daemon/runtime/metadata/signature.h"
#include "daemon/runtime/metadata/type_name.h"
#include "daemon/runtime/mono/layout.h"
#include "proto/frame.h"

static void print_class(struct reader *reader, uint64_t class, unsigned depth, struct buffer *out)
{
	uint64_t outer = reader_u64(reader, class + MONO_CLASS_OUTER);
	if (depth == TYPE_MAX_DEPTH)
		reader_fail(reader, -E2BIG);
	if (outer && !reader->error) {
		print_class(reader, outer, depth + 1, out);
		buffer_u8(out, '+');
	}
	if (out->size >= FUNCTION_TEXT_MAX)
		return;
	size_t start = out->size;
	reader_string(reader, reader_u64(reader, class + MONO_CLASS_NAMESPACE), 1,
		      FUNCTION_TEXT_MAX, out);
	if (out->size > start)
		buffer_u8(out, '.');
	reader_string(reader, reader_u64(reader, class + MONO_CLASS_NAME), 1, FUNCTION_TEXT_MAX,
		      out);
}

void mono_class_print(struct reader *reader, uint64_t class, struct buffer *out)
{
	print_class(reader, class, 0, out);
}

static void print_handle(void *reader, uint64_t class, struct buffer *out)
{
	bool is_value = reader_u8(reader, class + MONO_CLASS_BITS) & MONO_CLASS_IS_VALUE_TYPE;
	buffer_puts(out, is_value ? "value class " : "class ");
	mono_class_print(reader, class, out);
}

/* The rest turns a signature back into the form that it has in metadata, with classes as handles.
 */

static void encode_type(struct reader *reader, uint64_t type, unsigned depth, struct buffer *blob);

static void encode_class(uint64_t class, struct buffer *blob)
{
	buffer_u8(blob, ELEMENT_TYPE_HANDLE);
	buffer_u64(blob, class);
}

/* Returns the number as it was written. */
static uint8_t encode_number(uint16_t number, struct buffer *blob)
{
	buffer_u8(blob, MIN(number, MONO_MAX_PARAMETERS));
	return MIN(number, MONO_MAX_PARAMETERS);
}

static void encode_types(struct reader *reader, uint64_t list, size_t count, unsigned depth,
			 struct buffer *blob)
{
	for (size_t i = 0; i < count && !reader->error; i++)
		encode_type(reader, reader_u64(reader, list + i * sizeof(uint64_t)), depth, blob);
}

static void encode_instance(struct reader *reader, uint64_t instance, unsigned depth,
			    struct buffer *blob)
{
	uint64_t arguments = reader_u64(reader, instance + MONO_INSTANCE_ARGUMENTS);
	encode_class(reader_u64(reader, instance + MONO_INSTANCE_CLASS), blob);
	size_t count = encode_number(reader_u16(reader, arguments + MONO_ARGUMENTS_COUNT), blob);
	encode_types(reader, arguments + MONO_ARGUMENTS_TYPES, count, depth, blob);
}

static void encode_type(struct reader *reader, uint64_t type, unsigned depth, struct buffer *blob)
{
	uint64_t data = reader_u64(reader, type + MONO_TYPE_DATA);
	uint8_t element = reader_u8(reader, type + MONO_TYPE_ELEMENT);

	if (depth++ == SIGNATURE_MAX_DEPTH)
		reader_fail(reader, -E2BIG);
	if (reader_u8(reader, type + MONO_TYPE_BITS) & MONO_TYPE_IS_REFERENCE)
		buffer_u8(blob, ELEMENT_BY_REFERENCE);
	if (reader->error)
		return;
	if (element == ELEMENT_CLASS || element == ELEMENT_VALUE_TYPE)
		return encode_class(data, blob);

	buffer_u8(blob, element == ELEMENT_FUNCTION_POINTER ? ELEMENT_NATIVE_INTEGER : element);
	if (element == ELEMENT_POINTER) {
		encode_type(reader, data, depth, blob);
	} else if (element == ELEMENT_VECTOR) {
		encode_type(reader, data + MONO_CLASS_TYPE, depth, blob);
	} else if (element == ELEMENT_ARRAY) {
		encode_type(reader, reader_u64(reader, data + MONO_ARRAY_CLASS) + MONO_CLASS_TYPE,
			    depth, blob);
		encode_number(reader_u8(reader, data + MONO_ARRAY_RANK), blob);
		buffer_u16(blob, 0); /* no sizes and no lower bounds */
	} else if (element == ELEMENT_INSTANTIATION) {
		encode_instance(reader, data, depth, blob);
	} else if (element == ELEMENT_TYPE_PARAMETER || element == ELEMENT_METHOD_PARAMETER) {
		encode_number(reader_u16(reader, data + MONO_PARAMETER_NUMBER), blob);
	}
}

void mono_signature_print(struct reader *reader, uint64_t signature, struct buffer *out)
{
	_cleanup_(buffer_deinit) struct buffer blob = { 0 };
	bool has_this =
		reader_u8(reader, signature + MONO_SIGNATURE_BITS) & MONO_SIGNATURE_HAS_THIS;

	buffer_u8(&blob, has_this ? CONVENTION_HAS_THIS : 0);
	size_t count =
		encode_number(reader_u16(reader, signature + MONO_SIGNATURE_N_PARAMETERS), &blob);
	encode_types(reader, signature + MONO_SIGNATURE_RESULT, 1, 0, &blob);
	encode_types(reader, signature + MONO_SIGNATURE_PARAMETERS, count, 0, &blob);
	if (blob.failed)
		reader_fail(reader, -ENOMEM);
	if (!reader->error)
		signature_print(reader, &(struct metadata){ 0 }, blob.bytes, blob.size,
				&(struct handle_printer){ print_handle, reader }, out);
}
