#include "daemon/runtime/assemblies/origins.h"

#include "base/hash.h"
#include "base/log.h"

#include <fnmatch.h>
#include <jansson.h>

#define PARSED_BYTES_PER_BYTE 100 /* of memory, for the most wasteful JSON */
#define EXTENSION_LENGTH 4

void origins_deinit(struct origins *origins)
{
	map_deinit(&origins->by_name);
	charge_release(&origins->memory);
}

static void add_assemblies(struct origins *origins, json_t *files, enum origin origin)
{
	const char *path;
	json_t *unused;

	json_object_foreach(files, path, unused) {
		const char *name = basename(path);
		size_t length = strlen(name);
		if (length > EXTENSION_LENGTH && origins->by_name.count < ORIGINS_MAX_ASSEMBLIES)
			(void)map_put(&origins->by_name,
				      hash_bytes(0, name, length - EXTENSION_LENGTH), origin);
	}
}

static enum origin origin_of_library(const json_t *library)
{
	const char *type = json_string_value(json_object_get(library, "type")) ?: "";
	return !strcmp(type, "runtimepack") ? ORIGIN_FRAMEWORK
	       : !strcmp(type, "package")   ? ORIGIN_PACKAGE
					    : ORIGIN_APPLICATION;
}

int origins_parse(struct origins *origins, const void *json, size_t size)
{
	origins->has_read = true;
	if (charge_set(&origins->memory, size * PARSED_BYTES_PER_BYTE) < 0)
		return -EDQUOT;
	json_auto_t *root = json_loadb(json, size, 0, NULL);
	const json_t *libraries = json_object_get(root, "libraries");
	const char *target_name, *name;
	json_t *target, *files;

	json_object_foreach(json_object_get(root, "targets"), target_name, target) {
		json_object_foreach(target, name, files) {
			enum origin origin = origin_of_library(json_object_get(libraries, name));
			add_assemblies(origins, json_object_get(files, "runtime"), origin);
			add_assemblies(origins, json_object_get(files, "runtimeTargets"), origin);
		}
	}
	(void)charge_set(&origins->memory, origins->by_name.capacity * sizeof(struct map_entry));
	return libraries ? 0 : -EBADMSG;
}

static bool is_in_shared_framework(const char *path)
{
	const char *last = NULL;
	for (const char *next = path; (next = strstr(next, "/shared/")); next++)
		last = next;
	return last && fnmatch("/shared/Microsoft.*/*/*", last, FNM_PATHNAME) == 0;
}

static void read_list(struct origins *origins, struct program *program)
{
	_cleanup_(buffer_deinit) struct buffer json = { 0 };
	int r = program_read_dependencies(program, &json);
	if (r >= 0)
		r = origins_parse(origins, json.bytes, json.size);
	origins->is_unreadable = r < 0 && r != -ENOENT;
	if (origins->is_unreadable && r != -ESRCH)
		log_warning("the deps.json of %s cannot be used (%s), so its own code is not told "
			    "from its packages; name that code to nettracectl instead",
			    buffer_string(&program->stem), strerror(-r));
}

enum origin origins_find(struct origins *origins, struct program *program, const char *name,
			 const char *path)
{
	if (is_in_shared_framework(path) || fnmatch("*/lib/mono/*.dll", path, 0) == 0)
		return ORIGIN_FRAMEWORK;
	if (!TAKE(origins->has_read, true))
		read_list(origins, program);
	enum origin listed = map_get(&origins->by_name, hash_string(0, name));
	if (listed)
		return listed;
	if (fnmatch("System.*", name, 0) == 0 || !strcmp(name, "System") ||
	    !strcmp(name, "mscorlib"))
		return ORIGIN_FRAMEWORK;
	return origins->is_unreadable ? ORIGIN_UNKNOWN : ORIGIN_APPLICATION;
}
