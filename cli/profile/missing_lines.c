#include "cli/profile/missing_lines.h"

#include "base/array.h"
#include "base/hash.h"
#include "symbols/elf.h"

#include <limits.h>

#define MAX_MODULES 4096 /* further ones get no advice */

struct module_lines {
	char name[NAME_MAX + 1], symbol_file[NAME_MAX + 1], id[2 * ELF_MAX_BUILD_ID + 1];
	bool is_elf, has_lines, has_offsets;
};

void missing_lines_deinit(struct missing_lines *missing)
{
	free(missing->modules);
	map_deinit(&missing->index);
}

int missing_lines_add(struct missing_lines *missing, const struct frame *frame, bool is_own)
{
	const struct location *location = frame->location;
	const struct binary *binary = location ? location->binary : NULL;
	/* In a stripped NativeAOT program, it is not known whose code a frame is. */
	if (!binary ||
	    !(is_own || (binary->kind == BINARY_ELF && binary->origin == ORIGIN_UNKNOWN)))
		return 0;
	/* A dump may span several builds of one module. */
	bool is_elf = binary->kind == BINARY_ELF;
	const char *name = is_elf ? binary->name : frame->function->module;
	uint64_t key = hash_string(hash_string(0, name), binary->id);
	uint64_t known = map_get(&missing->index, key);
	if (!known && missing->n_modules == MAX_MODULES)
		return 0;
	if (!known) {
		known = missing->n_modules + 1;
		if (ARRAY_RESERVE(missing->modules, missing->capacity, known) < 0 ||
		    map_put(&missing->index, key, known) < 0)
			return -ENOMEM;
		struct module_lines *module = &missing->modules[missing->n_modules++];
		*module = (struct module_lines){ .is_elf = is_elf };
		snprintf(module->name, sizeof(module->name), "%s", name);
		snprintf(module->symbol_file, sizeof(module->symbol_file), "%s",
			 is_elf ? "debug file" : binary->name);
		snprintf(module->id, sizeof(module->id), "%s", binary->id);
	}
	missing->modules[known - 1].has_lines |= location->line > 0;
	missing->modules[known - 1].has_offsets |= location->offset != LOCATION_NO_OFFSET;
	return 0;
}

static int explain(const struct module_lines *module, bool has_symbol_folders,
		   struct profile *profile)
{
	if (!*module->id)
		return profile_add_text(profile, PROFILE_LINE_ADVICE,
					"%s has no lines: it was built without %s", module->name,
					module->is_elf
						? "a build id; link it with --build-id"
						: "a portable PDB; set DebugType to portable");
	if (!module->has_offsets)
		return 0;
	if (has_symbol_folders)
		return profile_add_text(
			profile, PROFILE_LINE_ADVICE,
			"%s has no lines: --symbols found no usable %s with the id %s; "
			"add the one of that build",
			module->name, module->symbol_file, module->id);
	return profile_add_text(profile, PROFILE_LINE_ADVICE,
				"%s has no lines: nettraced had no usable %s; put the one of that "
				"build in a folder, and add --symbols DIR",
				module->name, module->symbol_file);
}

int missing_lines_explain(const struct missing_lines *missing, bool has_symbol_folders,
			  struct profile *profile)
{
	size_t n_missing = 0;
	int r = 0;
	for (size_t i = 0; i < missing->n_modules && r == 0; i++)
		if (!missing->modules[i].has_lines && n_missing++ < MISSING_LINES_MAX_LISTED)
			r = explain(&missing->modules[i], has_symbol_folders, profile);
	if (r == 0 && n_missing > MISSING_LINES_MAX_LISTED)
		r = profile_add_text(profile, PROFILE_LINE_ADVICE,
				     "%zu more of the application's modules have no lines",
				     n_missing - MISSING_LINES_MAX_LISTED);
	return r;
}

int missing_lines_explain_none(struct profile *profile, bool is_from_daemon, bool has_locations)
{
	for (size_t i = 0; i < profile->n_frames; i++)
		if (profile->frames[i].line)
			return 0;
	if (profile->texts[PROFILE_LINE_ADVICE])
		return 0;
	const char *advice = "the application's code is in no sample, and the framework ships "
			     "without PDBs";
	if (!is_from_daemon && profile->n_nodes > 1)
		advice = "nettraced did not make this trace; take one with 'nettracectl record'";
	else if (profile_has_own_code(profile) && !has_locations)
		advice = "the trace has no locations, which a browser never gives; if it is "
			 "history of nettraced 0.1.0, take a new one";
	else if (profile_has_own_code(profile))
		advice = "the runtime kept no offsets for the code in these samples";
	return profile_add_text(profile, PROFILE_LINE_ADVICE, "no frame has a line: %s", advice);
}
