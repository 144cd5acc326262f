#include "daemon/runtime/coreclr/names/layout.h"

#define OLDEST_MAJOR 8
#define N_MAJORS 3
#define UNPUBLISHED_CLASS_FIELDS 24 /* up to .NET 9 */

#define NONE LAYOUT_ABSENT
#define FIELD(member) offsetof(struct names_layout, member)

/*
 * An offset in the descriptor takes precedence. Those here were found in live processes, and the
 * readers check them at each use, by pointers that must lead back and by magic numbers.
 */
static const struct field {
	size_t member;
	const char *type, *name;
	uint32_t known[N_MAJORS];
} fields[] = {
	{ FIELD(method_token), "MethodDesc", "Flags3AndTokenRemainder", { 0, 0, 0 } },
	{ FIELD(method_chunk_index), "MethodDesc", "ChunkIndex", { 2, 2, 2 } },
	{ FIELD(method_flags), "MethodDesc", "Flags", { 6, 6, 6 } },
	{ FIELD(stored_signature), "StoredSigMethodDesc", "Sig", { 8, 16, 16 } },
	{ FIELD(stored_signature_size), "StoredSigMethodDesc", "cSig", { 16, 24, 24 } },
	{ FIELD(dynamic_method_name), "DynamicMethodDesc", "MethodName", { 24, 32, 32 } },
	{ FIELD(chunk_size), "MethodDescChunk", "!", { 24, 24, 24 } },
	{ FIELD(chunk_type), "MethodDescChunk", "MethodTable", { 0, 0, 0 } },
	{ FIELD(chunk_token_range), "MethodDescChunk", "FlagsAndTokenRange", { 18, 18, 18 } },

	{ FIELD(type_flags), "MethodTable", "MTFlags", { 0, 0, 0 } },
	{ FIELD(type_base_size), "MethodTable", "BaseSize", { 4, 4, 4 } },
	{ FIELD(type_flags2), "MethodTable", "MTFlags2", { 8, 8, 8 } },
	{ FIELD(type_n_virtuals), "MethodTable", "NumVirtuals", { 12, 12, 12 } },
	{ FIELD(type_module), "MethodTable", "Module", { 24, 24, 24 } },
	{ FIELD(type_class_or_canonical), "MethodTable", "EEClassOrCanonMT", { 40, 40, 40 } },
	{ FIELD(type_dictionaries), "MethodTable", "PerInstInfo", { 48, 48, 48 } },
	{ FIELD(class_type), "EEClass", "MethodTable", { 16, 16, 16 } },

	{ FIELD(module_name),
	  "Module",
	  "SimpleName",
	  { AFTER_LOCKS(1, 264), AFTER_LOCKS(1, 264), 192 } },
	{ FIELD(module_path), "Module", "Path", { NONE, AFTER_LOCKS(1, 272), 200 } },
	{ FIELD(module_assembly),
	  "Module",
	  "Assembly",
	  { AFTER_LOCKS(1, 296), AFTER_LOCKS(1, 312), 248 } },
	{ FIELD(module_file),
	  "Module",
	  "PEAssembly",
	  { AFTER_LOCKS(1, 272), AFTER_LOCKS(1, 280), 216 } },
	{ FIELD(module_ready_to_run),
	  "Module",
	  "ReadyToRunInfo",
	  { AFTER_LOCKS(5, 1152), AFTER_LOCKS(4, 984), 704 } },
	{ FIELD(module_dynamic_metadata),
	  "Module",
	  "DynamicMetadata",
	  { AFTER_LOCKS(7, 1688), AFTER_LOCKS(4, 1120), 840 } },
	{ FIELD(assembly_module), "Assembly", "Module", { 24, 16, 16 } },
	{ FIELD(assembly_is_collectible), "Assembly", "IsCollectible", { 52, 44, 48 } },
	{ FIELD(file_image), "PEAssembly", "PEImage", { 8, 8, 8 } },
	{ FIELD(image_loaded), "PEImage", "LoadedImageLayout", { 120, 120, 128 } },
	{ FIELD(loaded_base), "PEImageLayout", "Base", { 8, 8, 8 } },
	{ FIELD(loaded_size), "PEImageLayout", "Size", { 16, 16, 16 } },
	{ FIELD(loaded_flags), "PEImageLayout", "Flags", { 20, 20, 20 } },

	{ FIELD(ready_to_run_header), "ReadyToRunInfo", "ReadyToRunHeader", { 16, 16, 16 } },
	{ FIELD(ready_to_run_composite), "ReadyToRunInfo", "CompositeInfo", { 40, 40, 40 } },
	{ FIELD(ready_to_run_entry_points),
	  "ReadyToRunInfo",
	  "EntryPointToMethodDescMap",
	  { AFTER_LOCKS(1, 432), AFTER_LOCKS(1, 432), 360 } },
	{ FIELD(hash_map_buckets), "HashMap", "Buckets", { 16, 16, 16 } },
};

static void read_details(struct names_layout *layout, const struct descriptor *descriptor,
			 unsigned major)
{
	static const enum bounds_format tabled[N_MAJORS] = { BOUNDS_OF_NET8, BOUNDS_OF_NET8,
							     BOUNDS_OF_NET10 };
	static const char *const known[] = { "c1", NULL };
	static const char *const parts[N_METHOD_PARTS] = { "NonVtableSlot", "MethodImpl",
							   "NativeCodeSlot" };
	struct runtime_info unused = { 0 };

	if (major < OLDEST_MAJOR + N_MAJORS)
		layout->bounds_format = tabled[major - OLDEST_MAJOR];
	else if (descriptor_contract(descriptor, "DebugInfo", known, &unused) == 0 &&
		 descriptor_offset(descriptor, "RealCodeHeader", "DebugInfo",
				   &layout->header_debug_info))
		layout->bounds_format = BOUNDS_OF_NET11;
	layout->class_fields = UNPUBLISHED_CLASS_FIELDS;
	descriptor_offset(descriptor, "EEClass", "FieldDescList", &layout->class_fields);

	descriptor_offset(descriptor, "MethodDesc", "!", &layout->plain_method_size);
	descriptor_offset(descriptor, "InstantiatedMethodDesc", "!", &layout->generic_method_size);
	for (size_t i = 0; i < N_METHOD_PARTS; i++)
		descriptor_offset(descriptor, parts[i], "!", &layout->method_part_sizes[i]);
	layout->async_flags = LAYOUT_ABSENT;
	descriptor_offset(descriptor, "AsyncMethodData", "Flags", &layout->async_flags);
}

int names_layout_read(struct names_layout *layout, const struct descriptor *descriptor,
		      struct runtime_info *info)
{
	unsigned major = info->major;
	uint64_t token_bits = 12, alignment = 8;
	descriptor_global(descriptor, "MethodDescTokenRemainderBitCount", &token_bits);
	descriptor_global(descriptor, "MethodDescAlignment", &alignment);
	if (major < OLDEST_MAJOR || token_bits < 8 || token_bits > 16 || alignment > 64)
		return runtime_explain(info, -EPROTONOSUPPORT,
				       "its methods have an unknown layout" RUNTIME_TOO_NEW);
	*layout = (struct names_layout){
		.predates_descriptor = major == OLDEST_MAJOR,
		.method_token_bits = token_bits,
		.method_alignment = alignment,
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		uint32_t *offset = (uint32_t *)((char *)layout + fields[i].member);
		if (descriptor_offset(descriptor, fields[i].type, fields[i].name, offset))
			continue;
		if (major >= OLDEST_MAJOR + N_MAJORS)
			return descriptor_lacks(descriptor, fields[i].type, fields[i].name, info);
		*offset = fields[i].known[major - OLDEST_MAJOR];
	}
	read_details(layout, descriptor, major);
	return 0;
}
