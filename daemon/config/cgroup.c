/* Turns a cgroup's folder, or a line of /proc/PID/cgroup, into its path in the hierarchy.
 */
#include "daemon/config/options.h"

#include <limits.h>

#define USUAL_MOUNT "/sys/fs/cgroup"
#define PROC_PREFIX "0::"

/* Without a trailing slash, so the root is "". */
struct cgroup_mount {
	char root[1024];
	char point[1024];
};

/* What is left of `path` below `folder`: "", "/more" or NULL. */
static const char *below(const char *path, const char *folder)
{
	size_t length = strlen(folder);
	bool inside = strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
	return inside ? path + length : NULL;
}

static bool next_mount(FILE *mountinfo, struct cgroup_mount *mount)
{
	char line[PATH_MAX];
	while (mountinfo && fgets(line, sizeof(line), mountinfo)) {
		if (!strstr(line, " - cgroup2 ") ||
		    sscanf(line, "%*s %*s %*s %1023s %1023s", mount->root, mount->point) != 2)
			continue;
		if (strcmp(mount->root, "/") == 0)
			mount->root[0] = 0;
		return true;
	}
	return false;
}

/* One slash before each part, and none at the end. */
static void tidy(struct buffer *out, const char *text)
{
	while (*(text += strspn(text, "/"))) {
		size_t length = strcspn(text, "/");
		if (length > 1 || *text != '.')
			buffer_printf(out, "/%.*s", (int)length, text);
		text += length;
	}
}

static bool exists_in(const struct cgroup_mount *mount, const char *path)
{
	const char *rest = below(path, mount->root);
	_cleanup_(buffer_deinit) struct buffer members = { 0 };
	buffer_printf(&members, "%s%s/cgroup.procs", mount->point, rest ?: "");
	return rest && access(buffer_string(&members), F_OK) == 0;
}

int option_resolve_cgroup(const struct assignment *assignment, const char *text, char **path)
{
	if (strpbrk(text, "*?"))
		return assignment_refuse(assignment,
					 "\"%s\" is a pattern; give one cgroup, which covers all "
					 "below it",
					 text);

	char real[PATH_MAX];
	const char *folder = assignment->from_flag || text[0] == '/' ? realpath(text, real) : NULL;
	_cleanup_(buffer_deinit) struct buffer typed = { 0 }, found = { 0 };
	bool from_proc = strncmp(text, PROC_PREFIX, strlen(PROC_PREFIX)) == 0;
	tidy(&typed, from_proc ? text + strlen(PROC_PREFIX) : text);

	_cleanup_(fclosep) FILE *mountinfo = fopen("/proc/self/mountinfo", "re");
	struct cgroup_mount mount;
	bool is_folder = false, exists = false, can_tell = false;
	while (!is_folder && next_mount(mountinfo, &mount)) {
		const char *rest = below(folder ?: buffer_string(&typed), mount.point);
		is_folder = rest;
		buffer_clear(&found);
		buffer_printf(&found, "%s%s", rest ? mount.root : "",
			      rest ?: buffer_string(&typed));
		exists = (exists && !is_folder) || exists_in(&mount, buffer_string(&found));
		can_tell = true;
	}
	if (!is_folder && below(buffer_string(&typed), USUAL_MOUNT))
		return assignment_refuse(assignment,
					 "%s is not in the unified hierarchy; give the path that "
					 "follows \"0::\" in /proc/PID/cgroup",
					 text);
	if (can_tell && !exists) {
		/* A service's cgroup comes and goes, so only --cgroup insists on it. */
		if (assignment->option->flag_only)
			return assignment_refuse(assignment,
						 "there is no cgroup %s; give its folder, or the "
						 "path that follows \"0::\" in /proc/PID/cgroup",
						 text);
		if (assignment->caution->size == 0)
			buffer_printf(assignment->caution,
				      "there is no cgroup %s at present; `systemd-cgls` lists them",
				      text);
	}

	struct buffer *result = is_folder ? &found : &typed;
	*path = strdup(result->size ? buffer_string(result) : "/");
	return *path && !typed.failed && !found.failed ? 0 : -ENOMEM;
}
