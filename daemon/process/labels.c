#include "daemon/process/labels.h"

#include "base/secrets.h"

#include <fnmatch.h>
#include <string.h>

#define CONTAINER_ID_LENGTH 64
#define POD_ID_LENGTH 36
#define STATIC_POD_ID_LENGTH 32
#define POD_NAME_MAX 253
#define POD_NAMESPACE_MAX 63
#define HEX_DIGITS "0123456789abcdef"
#define DNS_LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

#define SET_LABEL(label, text, length) snprintf(label, sizeof(label), "%.*s", (int)(length), text)

static bool ends_with(const char *text, size_t length, const char *suffix)
{
	size_t n = strlen(suffix);
	return length > n && !strncasecmp(text + length - n, suffix, n);
}

static const char *last_component(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static bool is_dynamic_loader(const char *name)
{
	return fnmatch("ld.so*", name, 0) == 0 || fnmatch("ld-*.so*", name, 0) == 0;
}

/* In `ld.so [OPTION]... ./App`, returns the program. For any other command, the command. */
static const char *skip_dynamic_loader(const char *arguments, const char *end)
{
	static const char *const with_value[] = {
		"--library-path",
		"--preload",
		"--audit",
		"--argv0",
		"--inhibit-rpath",
		"--glibc-hwcaps-mask",
		"--glibc-hwcaps-prepend",
	};
	if (!is_dynamic_loader(last_component(arguments)))
		return arguments;
	bool is_value = false;
	for (const char *next = arguments; (next += strlen(next) + 1) < end;) {
		if (TAKE(is_value, false))
			continue;
		if (strncmp(next, "--", 2) != 0)
			return next;
		for (size_t i = 0; i < ARRAY_SIZE(with_value); i++)
			is_value |= strcmp(next, with_value[i]) == 0;
	}
	return arguments;
}

static bool runs_assemblies(const char *name)
{
	static const char *const hosts[] = { "dotnet", "mono", "mono64", "mono-sgen",
					     "mono-boehm" };
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
		if (!strcmp(name, hosts[i]))
			return true;
	return false;
}

const char *labels_find_assembly(const char *arguments, const char *end)
{
	arguments = skip_dynamic_loader(arguments, end);
	if (!runs_assemblies(last_component(arguments)))
		return NULL;
	for (const char *next = arguments; next < end; next += strlen(next) + 1) {
		const char *file = last_component(next);
		size_t length = strlen(file);
		if (ends_with(file, length, ".dll") || ends_with(file, length, ".exe"))
			return next;
	}
	return NULL;
}

static void set_name(struct process_info *info, const char *arguments, const char *end)
{
	const char *assembly = labels_find_assembly(arguments, end);
	const char *file = last_component(assembly ?: skip_dynamic_loader(arguments, end));
	SET_LABEL(info->name, file, strlen(file) - (assembly ? strlen(".dll") : 0));
}

void labels_from_arguments(struct process_info *info, const char *arguments, size_t size)
{
	set_name(info, arguments, arguments + size);

	while (size > 0 && arguments[size - 1] == 0)
		size--;
	_cleanup_(buffer_deinit) struct buffer masked = { 0 };
	secrets_mask_arguments(&masked, arguments, size);
	snprintf(info->masked_command_line, sizeof(info->masked_command_line), "%s",
		 buffer_string(&masked));

	size = MIN(size, sizeof(info->command_line) - 1);
	for (size_t i = 0; i < size; i++)
		info->command_line[i] = arguments[i] ?: ' ';
	info->command_line[size] = 0;
}

/* "ID" from cgroupfs drivers; "docker-ID.scope", "cri-containerd-ID.scope" from systemd's. */
static void find_container(struct process_info *info, const char *name, size_t length)
{
	if (ends_with(name, length, ".scope"))
		length -= strlen(".scope");
	if (length < CONTAINER_ID_LENGTH)
		return;
	const char *id = name + length - CONTAINER_ID_LENGTH;
	if ((id == name || id[-1] == '-' || id[-1] == ':') &&
	    strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH)
		SET_LABEL(info->container_id, id, CONTAINER_ID_LENGTH);
}

/* "podID", or "kubepods-burstable-podID.slice" with underscores for the id's hyphens. */
static void find_pod(struct process_info *info, const char *name, size_t length)
{
	const char *marker = memmem(name, length, "-pod", 4);
	if (!marker && strncmp(name, "pod", 3) != 0)
		return;
	const char *id = marker ? marker + 4 : name + 3;
	size_t id_length = strspn(id, HEX_DIGITS "-_");
	if (id_length != POD_ID_LENGTH && id_length != STATIC_POD_ID_LENGTH)
		return;
	SET_LABEL(info->pod_id, id, id_length);
	for (char *at = info->pod_id; (at = strchr(at, '_'));)
		*at = '-';
}

static bool is_unit_name(const char *name, size_t length)
{
	return (ends_with(name, length, ".service") || ends_with(name, length, ".scope")) &&
	       strspn(name, DNS_LABEL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ:_.@\\") == length;
}

static bool has_labels(const struct process_info *info)
{
	return info->unit[0] || info->container_id[0] || info->pod_id[0];
}

/* The innermost of each kind wins. The path ends at a newline or a NUL. */
static void labels_from_path(struct process_info *info, const char *path)
{
	while (*path == '/') {
		size_t length = strcspn(++path, "/\n");
		if (is_unit_name(path, length))
			SET_LABEL(info->unit, path, length);
		find_container(info, path, length);
		find_pod(info, path, length);
		path += length;
	}
}

void labels_from_cgroups(struct process_info *info, const char *text)
{
	/* A host that still has version 1 hierarchies may use only those. */
	static const char *const hierarchies[] = { "0::/", ":name=systemd:/", ":pids:/" };

	info->unit[0] = info->container_id[0] = info->pod_id[0] = 0;
	for (size_t i = 0; i < ARRAY_SIZE(hierarchies) && !has_labels(info); i++) {
		const char *found = strstr(text, hierarchies[i]);
		if (found)
			labels_from_path(info, found + strlen(hierarchies[i]) - 1);
	}
}

/* Kubernetes takes only names of RFC 1123, which begin and end with a letter or a digit. */
static bool is_dns_name(const char *text, size_t max_length, const char *characters)
{
	size_t length = strlen(text);
	return length > 0 && length <= max_length && strspn(text, characters) == length &&
	       !strchr("-.", text[0]) && !strchr("-.", text[length - 1]);
}

void labels_from_pod(struct process_info *info, const char *pod_namespace, const char *name)
{
	if (is_dns_name(pod_namespace, POD_NAMESPACE_MAX, DNS_LABEL_CHARACTERS))
		SET_LABEL(info->pod_namespace, pod_namespace, POD_NAMESPACE_MAX);
	if (is_dns_name(name, POD_NAME_MAX, DNS_LABEL_CHARACTERS "."))
		SET_LABEL(info->pod_name, name, POD_NAME_MAX);
}

bool labels_from_pod_folder(struct process_info *info, const char *folder)
{
	const char *first = strchr(folder, '_'), *last = strrchr(folder, '_');
	if (first == last || strcmp(last + 1, info->pod_id) != 0)
		return false;
	char pod_namespace[PROCESS_LABEL_MAX], name[PROCESS_LABEL_MAX];
	SET_LABEL(pod_namespace, folder, first - folder);
	SET_LABEL(name, first + 1, last - first - 1);
	labels_from_pod(info, pod_namespace, name);
	return true;
}
