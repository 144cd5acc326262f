#include "symbols/metadata/schema.h"

#include "base/cleanup.h"

#include <stdbool.h>

#define WIDE_STRINGS 1
#define WIDE_GUIDS 2
#define WIDE_BLOBS 4

/* What a column holds. A reference to a row of one table is that table's number plus one. */
enum column {
	END,
	MODULE,
	TYPE_REF,
	TYPE_DEF,
	FIELD_POINTER,
	FIELD,
	METHOD_POINTER,
	METHOD_DEF,
	PARAM_POINTER,
	PARAM,
	INTERFACE_IMPL,
	MEMBER_REF,
	CONSTANT,
	CUSTOM_ATTRIBUTE,
	FIELD_MARSHAL,
	DECL_SECURITY,
	CLASS_LAYOUT,
	FIELD_LAYOUT,
	STANDALONE_SIG,
	EVENT_MAP,
	EVENT_POINTER,
	EVENT,
	PROPERTY_MAP,
	PROPERTY_POINTER,
	PROPERTY,
	METHOD_SEMANTICS,
	METHOD_IMPL,
	MODULE_REF,
	TYPE_SPEC,
	IMPL_MAP,
	FIELD_RVA,
	ENC_LOG,
	ENC_MAP,
	ASSEMBLY,
	ASSEMBLY_PROCESSOR,
	ASSEMBLY_OS,
	ASSEMBLY_REF,
	ASSEMBLY_REF_PROCESSOR,
	ASSEMBLY_REF_OS,
	FILE_ENTRY,
	EXPORTED_TYPE,
	MANIFEST_RESOURCE,
	NESTED_CLASS,
	GENERIC_PARAM,
	METHOD_SPEC,
	GENERIC_PARAM_CONSTRAINT,
	DOCUMENT = MODULE + 0x30,
	METHOD_DEBUG_INFO,

	U16,
	U32,
	STRING,
	GUID,
	BLOB,

	/* A row of one of several tables, with a tag in the low bits. */
	TYPE_DEF_OR_REF,
	HAS_CONSTANT,
	HAS_ATTRIBUTE,
	HAS_MARSHAL,
	HAS_SECURITY,
	MEMBER_PARENT,
	HAS_SEMANTICS,
	METHOD_DEF_OR_REF,
	MEMBER_FORWARDED,
	IMPLEMENTATION,
	ATTRIBUTE_TYPE,
	RESOLUTION_SCOPE,
	TYPE_OR_METHOD_DEF,
};

static const struct {
	uint8_t tag_bits;
	uint8_t tables[23];
} choices[] = {
	[TYPE_DEF_OR_REF] = { 2, { TYPE_DEF, TYPE_REF, TYPE_SPEC } },
	[HAS_CONSTANT] = { 2, { FIELD, PARAM, PROPERTY } },
	/* clang-format off */
	[HAS_ATTRIBUTE] = { 5, { METHOD_DEF, FIELD, TYPE_REF, TYPE_DEF, PARAM, INTERFACE_IMPL,
				 MEMBER_REF, MODULE, DECL_SECURITY, PROPERTY, EVENT, STANDALONE_SIG,
				 MODULE_REF, TYPE_SPEC, ASSEMBLY, ASSEMBLY_REF, FILE_ENTRY,
				 EXPORTED_TYPE, MANIFEST_RESOURCE, GENERIC_PARAM,
				 GENERIC_PARAM_CONSTRAINT, METHOD_SPEC } },
	/* clang-format on */
	[HAS_MARSHAL] = { 1, { FIELD, PARAM } },
	[HAS_SECURITY] = { 2, { TYPE_DEF, METHOD_DEF, ASSEMBLY } },
	[MEMBER_PARENT] = { 3, { TYPE_DEF, TYPE_REF, MODULE_REF, METHOD_DEF, TYPE_SPEC } },
	[HAS_SEMANTICS] = { 1, { EVENT, PROPERTY } },
	[METHOD_DEF_OR_REF] = { 1, { METHOD_DEF, MEMBER_REF } },
	[MEMBER_FORWARDED] = { 1, { FIELD, METHOD_DEF } },
	[IMPLEMENTATION] = { 2, { FILE_ENTRY, ASSEMBLY_REF, EXPORTED_TYPE } },
	[ATTRIBUTE_TYPE] = { 3, { METHOD_DEF, MEMBER_REF } },
	[RESOLUTION_SCOPE] = { 2, { MODULE, MODULE_REF, ASSEMBLY_REF, TYPE_REF } },
	[TYPE_OR_METHOD_DEF] = { 1, { TYPE_DEF, METHOD_DEF } },
};

static const uint8_t shapes[][METADATA_MAX_COLUMNS + 1] = {
	[MODULE] = { U16, STRING, GUID, GUID, GUID },
	[TYPE_REF] = { RESOLUTION_SCOPE, STRING, STRING },
	[TYPE_DEF] = { U32, STRING, STRING, TYPE_DEF_OR_REF, FIELD, METHOD_DEF },
	[FIELD_POINTER] = { FIELD },
	[FIELD] = { U16, STRING, BLOB },
	[METHOD_POINTER] = { METHOD_DEF },
	[METHOD_DEF] = { U32, U16, U16, STRING, BLOB, PARAM },
	[PARAM_POINTER] = { PARAM },
	[PARAM] = { U16, U16, STRING },
	[INTERFACE_IMPL] = { TYPE_DEF, TYPE_DEF_OR_REF },
	[MEMBER_REF] = { MEMBER_PARENT, STRING, BLOB },
	[CONSTANT] = { U16, HAS_CONSTANT, BLOB },
	[CUSTOM_ATTRIBUTE] = { HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB },
	[FIELD_MARSHAL] = { HAS_MARSHAL, BLOB },
	[DECL_SECURITY] = { U16, HAS_SECURITY, BLOB },
	[CLASS_LAYOUT] = { U16, U32, TYPE_DEF },
	[FIELD_LAYOUT] = { U32, FIELD },
	[STANDALONE_SIG] = { BLOB },
	[EVENT_MAP] = { TYPE_DEF, EVENT },
	[EVENT_POINTER] = { EVENT },
	[EVENT] = { U16, STRING, TYPE_DEF_OR_REF },
	[PROPERTY_MAP] = { TYPE_DEF, PROPERTY },
	[PROPERTY_POINTER] = { PROPERTY },
	[PROPERTY] = { U16, STRING, BLOB },
	[METHOD_SEMANTICS] = { U16, METHOD_DEF, HAS_SEMANTICS },
	[METHOD_IMPL] = { TYPE_DEF, METHOD_DEF_OR_REF, METHOD_DEF_OR_REF },
	[MODULE_REF] = { STRING },
	[TYPE_SPEC] = { BLOB },
	[IMPL_MAP] = { U16, MEMBER_FORWARDED, STRING, MODULE_REF },
	[FIELD_RVA] = { U32, FIELD },
	[ENC_LOG] = { U32, U32 },
	[ENC_MAP] = { U32 },
	[ASSEMBLY] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING },
	[ASSEMBLY_PROCESSOR] = { U32 },
	[ASSEMBLY_OS] = { U32, U32, U32 },
	[ASSEMBLY_REF] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB },
	[ASSEMBLY_REF_PROCESSOR] = { U32, ASSEMBLY_REF },
	[ASSEMBLY_REF_OS] = { U32, U32, U32, ASSEMBLY_REF },
	[FILE_ENTRY] = { U32, STRING, BLOB },
	[EXPORTED_TYPE] = { U32, U32, STRING, STRING, IMPLEMENTATION },
	[MANIFEST_RESOURCE] = { U32, U32, STRING, IMPLEMENTATION },
	[NESTED_CLASS] = { TYPE_DEF, TYPE_DEF },
	[GENERIC_PARAM] = { U16, U16, TYPE_OR_METHOD_DEF, STRING },
	[METHOD_SPEC] = { METHOD_DEF_OR_REF, BLOB },
	[GENERIC_PARAM_CONSTRAINT] = { GENERIC_PARAM, TYPE_DEF_OR_REF },
	[DOCUMENT] = { BLOB, GUID, BLOB, GUID },
	[METHOD_DEBUG_INFO] = { DOCUMENT, BLOB },
};

static const uint8_t needed[N_METADATA_TABLES] = {
	[METADATA_MODULE] = MODULE,
	[METADATA_TYPE_REF] = TYPE_REF,
	[METADATA_TYPE_DEF] = TYPE_DEF,
	[METADATA_FIELD] = FIELD,
	[METADATA_METHOD_POINTER] = METHOD_POINTER,
	[METADATA_METHOD_DEF] = METHOD_DEF,
	[METADATA_MEMBER_REF] = MEMBER_REF,
	[METADATA_CUSTOM_ATTRIBUTE] = CUSTOM_ATTRIBUTE,
	[METADATA_TYPE_SPEC] = TYPE_SPEC,
	[METADATA_NESTED_CLASS] = NESTED_CLASS,
	[METADATA_METHOD_SPEC] = METHOD_SPEC,
	[METADATA_DOCUMENT] = DOCUMENT,
	[METADATA_METHOD_DEBUG_INFO] = METHOD_DEBUG_INFO,
};

unsigned schema_number(enum metadata_table table)
{
	return needed[table] - MODULE;
}

static bool is_wide(const struct schema_sizes *sizes, enum column column)
{
	switch (column) {
	case U16:
		return false;
	case U32:
		return true;
	case STRING:
		return sizes->heap_flags & WIDE_STRINGS;
	case GUID:
		return sizes->heap_flags & WIDE_GUIDS;
	case BLOB:
		return sizes->heap_flags & WIDE_BLOBS;
	case MODULE ... METHOD_DEBUG_INFO:
		return sizes->n_rows[column - MODULE] > UINT16_MAX;
	default:
		for (const uint8_t *table = choices[column].tables; *table != END; table++)
			if (sizes->n_rows[*table - MODULE] >> (16 - choices[column].tag_bits))
				return true;
		return false;
	}
}

uint64_t schema_place(const struct schema_sizes *sizes, uint64_t start,
		      struct metadata_rows tables[N_METADATA_TABLES])
{
	for (unsigned table = MODULE; table < ARRAY_SIZE(shapes); table++) {
		struct metadata_rows rows = { start, .count = sizes->n_rows[table - MODULE] };
		for (unsigned i = 0; shapes[table][i] != END; i++) {
			rows.size += is_wide(sizes, shapes[table][i]) ? 4 : 2;
			rows.offsets[i + 1] = rows.size;
		}
		for (unsigned i = 0; i < N_METADATA_TABLES; i++)
			if (needed[i] == table)
				tables[i] = rows;
		start += (uint64_t)rows.count * rows.size;
	}
	return start;
}
