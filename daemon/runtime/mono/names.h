/*
 * Names Mono's methods, spelled as CoreCLR's are. JIT and AOT code alike lead to a row in an
 * assembly's metadata, so a method has one name however it was compiled. That name has no type
 * arguments: all instantiations of a generic method count as one.
 *
 * Mono wraps a P/Invoke or an internal call in a method of its own making, which is a native frame
 * with the name of what it wraps. Its other wrappers, and its trampolines, are stubs.
 *
 * Invariant: nothing is remembered about an address, as a domain that is unloaded frees its images.
 */
#pragma once

#include "daemon/runtime/assemblies/assemblies.h"

#define MONO_MAX_WATCHED_FILES 1024 /* past it they are all forgotten, and watched anew */

struct mono_names {
	const struct process *process;
	struct assemblies assemblies;
	struct map files; /* struct assembly_file */
	size_t n_file_bytes;
	struct charge memory;
};

struct mono_name {
	const struct function *function;
	enum runtime_work work;
	bool is_dynamic; /* it is freed once nothing refers to it */

	/* The rest is for a method that is in an assembly's file. */
	const struct assembly *assembly; /* NULL for any other */
	struct pe_image image;
	uint32_t token;
	uint32_t il_address; /* relative to the image */
};

void mono_names_init(struct mono_names *names, const struct runtime_context *context);
void mono_names_deinit(struct mono_names *names);

/* Each takes the address of Mono's structure. Failures go to the reader. */
void mono_name_method(struct mono_names *names, struct reader *reader, uint64_t method,
		      struct mono_name *out);
void mono_name_trampoline(struct mono_names *names, struct reader *reader, uint64_t trampoline,
			  struct mono_name *out);
/* False, with no failure, if the image has no such row. */
bool mono_name_row(struct mono_names *names, struct reader *reader, uint64_t image, uint32_t row,
		   struct mono_name *out);

/* Whether a method leads to an image that its own assembly points back to. */
bool mono_method_is_plausible(const struct target_memory *memory, uint64_t method);
