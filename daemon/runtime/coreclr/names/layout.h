/* Where the runtime keeps what names are made from. Values are byte offsets in 64-bit processes. */
#pragma once

#include "daemon/arch/arch.h"
#include "daemon/runtime/descriptor.h"

#define LAYOUT_ABSENT UINT32_MAX
#define N_METHOD_PARTS 3
/* Up to .NET 9, each lock that comes before a field is one word longer on arm64. */
#define AFTER_LOCKS(count, offset) ((offset) + (count)*BY_CPU(0, 8))

/* How the runtime stores which IL each piece of machine code came from. See lines/bounds.h. */
enum bounds_format {
	BOUNDS_UNKNOWN,
	BOUNDS_OF_NET8, /* and 9 */
	BOUNDS_OF_NET10,
	BOUNDS_OF_NET11,
};

struct names_layout {
	bool predates_descriptor; /* .NET 8, where a few structures have other fields */

	uint32_t method_token, method_chunk_index, method_flags;
	uint32_t method_token_bits, method_alignment;
	uint32_t stored_signature, stored_signature_size, dynamic_method_name;
	uint32_t chunk_size, chunk_type, chunk_token_range;

	uint32_t type_flags, type_base_size, type_flags2, type_n_virtuals;
	uint32_t type_module, type_class_or_canonical, type_dictionaries;
	uint32_t class_type;

	uint32_t module_name, module_path, module_assembly, module_file;
	uint32_t module_ready_to_run, module_dynamic_metadata;
	uint32_t assembly_module, assembly_is_collectible;
	uint32_t file_image, image_loaded;
	uint32_t loaded_base, loaded_size, loaded_flags;

	uint32_t ready_to_run_header, ready_to_run_composite, ready_to_run_entry_points;
	uint32_t hash_map_buckets;

	/* A runtime that lacks these is still traced, with fewer details. */
	enum bounds_format bounds_format;
	uint32_t header_debug_info, class_fields;
	/* From .NET 11 on. Sizes of a MethodDesc, and of the optional parts that follow it. */
	uint32_t plain_method_size, generic_method_size, method_part_sizes[N_METHOD_PARTS];
	uint32_t async_flags; /* in the part after those; LAYOUT_ABSENT if there is none */
};

/* Fails as descriptor_lacks() if a field is in neither the descriptor nor a table. */
int names_layout_read(struct names_layout *layout, const struct descriptor *descriptor,
		      struct runtime_info *info);
