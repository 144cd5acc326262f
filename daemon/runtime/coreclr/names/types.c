#include "daemon/runtime/coreclr/names/types.h"

#include "daemon/model/frame_table.h"
#include "daemon/runtime/managed_string.h"
#include "daemon/runtime/metadata/signature.h"

#define FLAG_HAS_COMPONENT_SIZE 0x80000000 /* the size then replaces the low flags */
#define FLAG_GENERIC_MASK 0x30
#define FLAG_CATEGORY_MASK 0xc0000
#define FLAG_CATEGORY_ARRAY 0x80000
#define FLAG_CATEGORY_VALUE 0x40000
#define FLAG_IS_VECTOR 0x20000
#define TYPE_PARENT 16
#define POINTS_TO_CANONICAL 1
#define IS_TYPE_DESC 2 /* a pointer, a reference or a type variable */
#define ARRAY_BASE_SIZE 24
#define ARRAY_BYTES_PER_RANK 8
#define ARRAY_MAX_RANK 32
#define DICTIONARY_COUNTS_BEFORE 4 /* two u16 just before the list of dictionaries */

#define FIELD_ROW_MASK 0x1ffff /* .NET 8 may keep a hash above it */
#define FIELD_IS_STATIC (1 << 24)
#define FIELD_OFFSET_MASK 0x7ffffff

#define NET8_ROW_IS_ELSEWHERE 0xffff
#define NET8_HAS_INTERFACES 0x02
#define NET8_EARLIER_FIELDS 0x0f
#define NET8_HAS_MODULE_FIELD 0x10
#define NET8_FIXED_FIELDS 2
#define NET8_VIRTUALS_PER_CHUNK 8

/* The runtime's FieldDesc. A class has an array of them, with its instance fields first. */
struct field {
	uint64_t owner;
	uint32_t row_and_flags, offset_and_type;
};

/*
 * On .NET 8 the Module field names the module whose heap holds the type. If another module defines
 * the type, that is in the next free optional field: two are in the MethodTable, and the rest
 * follow its vtable.
 */
static uint64_t find_net8_module(struct lookup *lookup, uint64_t canonical)
{
	const struct names_layout *layout = lookup->layout;
	uint16_t flags = reader_u16(&lookup->reader, canonical + layout->type_flags2);
	if (!(flags & NET8_HAS_MODULE_FIELD))
		return canonical + layout->type_module;

	unsigned field = __builtin_popcount(flags & NET8_EARLIER_FIELDS);
	if ((flags & NET8_EARLIER_FIELDS) == NET8_HAS_INTERFACES)
		field = 0; /* interfaces always take the second */
	if (field >= NET8_FIXED_FIELDS)
		field += howmany(reader_u16(&lookup->reader, canonical + layout->type_n_virtuals),
				 NET8_VIRTUALS_PER_CHUNK);
	return canonical + layout->type_dictionaries + field * sizeof(uint64_t);
}

/* Instantiations that share code share a class, which points back at the canonical one. */
static uint64_t find_canonical(struct lookup *lookup, uint64_t method_table)
{
	const struct names_layout *layout = lookup->layout;
	struct reader *reader = &lookup->reader;
	uint64_t class = reader_u64(reader, method_table + layout->type_class_or_canonical);
	if (class & POINTS_TO_CANONICAL) {
		method_table = class & ~(uint64_t)POINTS_TO_CANONICAL;
		class = reader_u64(reader, method_table + layout->type_class_or_canonical);
	}
	if (reader_u64(reader, class + layout->class_type) != method_table)
		reader_fail(reader, -EBADMSG);
	return method_table;
}

void type_read(struct lookup *lookup, uint64_t method_table, struct type *out)
{
	const struct names_layout *layout = lookup->layout;
	struct reader *reader = &lookup->reader;
	uint64_t canonical = find_canonical(lookup, method_table);
	uint64_t module = canonical + layout->type_module;
	uint32_t flags2 = reader_u32(reader, method_table + layout->type_flags2);

	out->address = method_table;
	out->flags = reader_u32(reader, method_table + layout->type_flags);
	out->row = flags2 >> 8;
	if (layout->predates_descriptor) {
		module = find_net8_module(lookup, canonical);
		out->row = flags2 >> 16;
		if (out->row == NET8_ROW_IS_ELSEWHERE)
			reader_fail(reader, -E2BIG);
	}
	modules_read(lookup->modules, reader, layout, reader_u64(reader, module), &out->module);
	lookup->collectible |= out->module.collectible;
	lookup->may_change |= out->module.collectible || out->module.emitted;
}

static bool may_go_on(struct lookup *lookup, unsigned depth, const struct buffer *out)
{
	if (depth == TYPE_MAX_DEPTH)
		reader_fail(&lookup->reader, -E2BIG);
	return !lookup->reader.error && out->size < FUNCTION_TEXT_MAX;
}

static void print_type(struct lookup *lookup, const struct type *type, unsigned depth,
		       struct buffer *out);

static void print_handle(struct lookup *lookup, uint64_t handle, unsigned depth, struct buffer *out)
{
	if (handle & IS_TYPE_DESC)
		reader_fail(&lookup->reader, -EBADMSG);
	if (!may_go_on(lookup, depth, out))
		return;
	struct type type;
	type_read(lookup, handle, &type);
	print_type(lookup, &type, depth, out);
}

static void print_array(struct lookup *lookup, const struct type *type, unsigned depth,
			struct buffer *out)
{
	struct reader *reader = &lookup->reader;
	uint64_t element = reader_u64(reader, type->address + lookup->layout->type_dictionaries);
	uint32_t size = reader_u32(reader, type->address + lookup->layout->type_base_size);
	uint32_t rank = MIN((size - ARRAY_BASE_SIZE) / ARRAY_BYTES_PER_RANK, ARRAY_MAX_RANK);

	print_handle(lookup, element, depth + 1, out);
	buffer_puts(out, !(type->flags & FLAG_IS_VECTOR) && rank == 1 ? "[*" : "[");
	for (uint32_t i = 1; i < rank; i++)
		buffer_u8(out, ',');
	buffer_u8(out, ']');
}

/* A type has a dictionary for each generic base, then its own, which starts with its arguments. */
static uint64_t find_arguments(struct lookup *lookup, const struct type *type, unsigned *count)
{
	struct reader *reader = &lookup->reader;
	uint64_t list = reader_u64(reader, type->address + lookup->layout->type_dictionaries);
	struct {
		uint16_t dictionaries, arguments;
	} n;
	reader_bytes(reader, list - DICTIONARY_COUNTS_BEFORE, &n, sizeof(n));
	if (n.dictionaries == 0 || n.arguments == 0)
		reader_fail(reader, -EBADMSG);
	*count = n.arguments;
	return reader_u64(reader, list + (n.dictionaries - 1) * sizeof(uint64_t));
}

void type_read_last_argument(struct lookup *lookup, const struct type *type, struct type *out)
{
	unsigned count;
	uint64_t own = find_arguments(lookup, type, &count);
	type_read(lookup, reader_u64(&lookup->reader, own + (count - 1) * sizeof(uint64_t)), out);
}

bool type_is_value(const struct type *type)
{
	return (type->flags & FLAG_CATEGORY_MASK) == FLAG_CATEGORY_VALUE;
}

static void print_arguments(struct lookup *lookup, const struct type *type, unsigned depth,
			    struct buffer *out)
{
	struct reader *reader = &lookup->reader;
	unsigned count;
	uint64_t own = find_arguments(lookup, type, &count);
	for (unsigned i = 0; i < count && may_go_on(lookup, depth, out); i++) {
		buffer_u8(out, i == 0 ? '[' : ',');
		print_handle(lookup, reader_u64(reader, own + i * sizeof(uint64_t)), depth + 1,
			     out);
	}
	buffer_u8(out, ']');
}

static void print_type(struct lookup *lookup, const struct type *type, unsigned depth,
		       struct buffer *out)
{
	if ((type->flags & FLAG_CATEGORY_MASK) == FLAG_CATEGORY_ARRAY) {
		print_array(lookup, type, depth, out);
		return;
	}
	type_name_print(&lookup->reader, &type->module.metadata, type->row, out);
	if (!(type->flags & FLAG_HAS_COMPONENT_SIZE) && (type->flags & FLAG_GENERIC_MASK))
		print_arguments(lookup, type, depth, out);
}

void type_print(struct lookup *lookup, const struct type *type, struct buffer *out)
{
	print_type(lookup, type, 0, out);
}

void type_print_handle(void *userdata, uint64_t handle, struct buffer *out)
{
	struct lookup *lookup = userdata, attempt = *lookup;
	size_t start = out->size;
	struct type type;

	/* A dynamic method's signature is read again in every batch, and is full of these. */
	const char *known = map_get_pointer(&lookup->modules->type_names, handle);
	if (known) {
		buffer_puts(out, known);
		return;
	}
	attempt.may_change = false;
	if (handle & IS_TYPE_DESC)
		reader_fail(&attempt.reader, -EBADMSG);
	type_read(&attempt, handle, &type);
	uint32_t category = type.flags & FLAG_CATEGORY_MASK;
	buffer_puts(out, category == FLAG_CATEGORY_VALUE ? "value class " : "class ");
	/* The arguments of a generic type follow it in the signature. */
	if (category == FLAG_CATEGORY_ARRAY)
		print_array(&attempt, &type, 0, out);
	else
		type_name_print(&attempt.reader, &type.module.metadata, type.row, out);
	lookup->reader.n_reads = attempt.reader.n_reads;
	if (attempt.reader.error == -ESRCH)
		reader_fail(&lookup->reader, -ESRCH);
	if (attempt.reader.error) {
		out->size = start;
		buffer_puts(out, SIGNATURE_UNKNOWN_TYPE);
	} else if (!attempt.may_change && !out->failed && out->size < FUNCTION_TEXT_MAX) {
		modules_keep_type_name(lookup->modules, handle, buffer_string(out) + start);
	}
}

void object_read_type(struct lookup *lookup, uint64_t object, struct type *out)
{
	type_read(lookup, reader_u64(&lookup->reader, object) & ~(uint64_t)GC_MARK_BITS, out);
}

static int64_t find_own_field(struct lookup *lookup, uint64_t method_table, const char *name,
			      bool is_static)
{
	const struct names_layout *layout = lookup->layout;
	struct reader *reader = &lookup->reader;
	struct type type;

	type_read(lookup, method_table, &type);
	if (type.row == 0) /* an array */
		return -1;
	const struct metadata *metadata = &type.module.metadata;
	uint64_t canonical = find_canonical(lookup, method_table);
	uint64_t class = reader_u64(reader, canonical + layout->type_class_or_canonical);
	uint64_t fields = reader_u64(reader, class + layout->class_fields);

	/* What follows the last field may start with the type too, but has no row of the type's. */
	uint32_t first = metadata_cell(reader, metadata, METADATA_TYPE_DEF, type.row,
				       TYPE_COLUMN_FIRST_FIELD);
	uint32_t end = type.row < metadata->tables[METADATA_TYPE_DEF].count
			       ? metadata_cell(reader, metadata, METADATA_TYPE_DEF, type.row + 1,
					       TYPE_COLUMN_FIRST_FIELD)
			       : metadata->tables[METADATA_FIELD].count + 1;
	for (unsigned i = 0; fields && i < MIN(end - first, TYPE_MAX_FIELDS); i++) {
		struct field field;
		reader_bytes(reader, fields + i * sizeof(field), &field, sizeof(field));
		uint32_t row = field.row_and_flags & FIELD_ROW_MASK;
		if (reader->error || field.owner != canonical || row < first || row >= end)
			break;
		uint32_t text =
			metadata_cell(reader, metadata, METADATA_FIELD, row, FIELD_COLUMN_NAME);
		if (!!(field.row_and_flags & FIELD_IS_STATIC) == is_static &&
		    metadata_string_is(reader, metadata, text, name))
			return field.offset_and_type & FIELD_OFFSET_MASK;
	}
	return -1;
}

int64_t type_find_field(struct lookup *lookup, uint64_t method_table, const char *name,
			bool is_static)
{
	int64_t offset = find_own_field(lookup, method_table, name, is_static);
	for (unsigned depth = 0; offset < 0 && !is_static && depth < TYPE_MAX_DEPTH; depth++) {
		method_table = reader_u64(&lookup->reader, method_table + TYPE_PARENT);
		if (!method_table)
			break;
		offset = find_own_field(lookup, method_table, name, false);
	}
	return offset;
}

uint64_t object_read_field(struct lookup *lookup, uint64_t object, const char *name)
{
	struct reader *reader = &lookup->reader;
	uint64_t type = reader_u64(reader, object) & ~(uint64_t)GC_MARK_BITS;
	int64_t offset = find_own_field(lookup, type, name, false);
	if (offset < 0)
		reader_fail(reader, -ENOENT);
	return reader_u64(reader, object + sizeof(type) + offset);
}
