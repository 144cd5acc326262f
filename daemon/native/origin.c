#include "daemon/native/origin.h"

#include <fnmatch.h>
#include <limits.h>

static const char *const dotnet_names[] = {
	"dotnet",
	"libclr*.so*",
	"libcoreclr*.so*",
	"libhostfxr.so*",
	"libhostpolicy.so*",
	"libSystem.*.Native*.so*",
	"libSystem.Native.so*",
	NULL,
};
/* A star stays within one folder's name. */
static const char *const system_paths[] = {
	"/lib/*", "/lib64/*", "/lib/*-linux-*/*", "/lib/*-linux-*/*/*", NULL,
};

static bool matches(const char *const *patterns, const char *text)
{
	while (*patterns && fnmatch(*patterns, text, FNM_PATHNAME) != 0)
		patterns++;
	return *patterns;
}

/* The SDK names its host after the assembly that it starts. */
static bool is_app_host(const struct process *process, const char *path)
{
	char assembly[PATH_MAX];
	if (strstr(basename(path), ".so") ||
	    (size_t)snprintf(assembly, sizeof(assembly), "%s.dll", path) >= sizeof(assembly))
		return false;
	_cleanup_close_ int fd = process_open_file(process, assembly);
	return fd >= 0;
}

enum origin elf_origin(const struct process *process, const struct mapping *mapping,
		       const struct tables_header *header)
{
	if (header->runtime == HOLDS_NATIVE_AOT)
		return ORIGIN_APPLICATION;
	if (!mapping->inode || header->runtime == HOLDS_CORECLR)
		return ORIGIN_FRAMEWORK;

	const char *path = process_inner_path(process, mapping->path);
	const char *in_usr = strncmp(path, "/usr/", strlen("/usr/")) ? path : path + strlen("/usr");
	if (matches(dotnet_names, basename(path)) ||
	    (matches(system_paths, in_usr) && !header->has_lines) || is_app_host(process, path))
		return ORIGIN_FRAMEWORK;
	if (!fnmatch("*/runtimes/*/native/*", path, 0) || strstr(path, "/.nuget/packages/"))
		return ORIGIN_PACKAGE;
	return ORIGIN_APPLICATION;
}
