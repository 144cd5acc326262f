/* Fills in a process_info: the identity, the owner and the labels of a process. */
#include "base/clock.h"
#include "base/folders.h"
#include "daemon/process/labels.h"
#include "daemon/process/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#define KUBELET_POD_LOGS "/var/log/pods"
#define SERVICE_ACCOUNT_NAMESPACE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

/* `key` starts with a newline, which the kernel escapes in the one field that is free text. */
static const char *status_field(struct buffer *status, const char *key)
{
	const char *found = strstr(buffer_string(status), key);
	return found ? found + strlen(key) : "";
}

/* Reads the real, effective and saved ids; the effective one is the process's. */
static int parse_ids(const char *text, unsigned *id, bool *all_equal)
{
	unsigned real, saved;
	if (sscanf(text, "%u %u %u", &real, id, &saved) != 3)
		return -EBADMSG;
	*all_equal = real == *id && saved == *id;
	return 0;
}

/* The files of a process that is not dumpable, or is exiting, belong to root. */
static int read_status(const struct process *process, struct buffer *status, uid_t *file_owner)
{
	struct stat file;
	_cleanup_close_ int fd = procfs_open(process, "status", O_RDONLY);
	if (fd < 0)
		return fd;
	*file_owner = fstat(fd, &file) == 0 ? file.st_uid : 0;
	return buffer_read_fd(status, fd, PROCFS_MAX_BYTES);
}

static int read_owner(const struct process *process, struct buffer *status,
		      struct process_info *info)
{
	info->owner_may_trace = false;
	uid_t file_owner = 0;
	bool one_user, one_group;
	uint64_t capabilities;
	int r = read_status(process, status, &file_owner);
	if (r < 0)
		return r;
	if (!*status_field(status, "\nVmSize:"))
		return -ESRCH;
	if (parse_ids(status_field(status, "\nUid:"), &info->uid, &one_user) < 0 ||
	    parse_ids(status_field(status, "\nGid:"), &info->gid, &one_group) < 0 ||
	    sscanf(status_field(status, "\nCapPrm:"), "%" SCNx64, &capabilities) != 1)
		return -EBADMSG;

	info->owner_may_trace =
		info->uid == 0 ||
		(one_user && one_group && file_owner == info->uid &&
		 (capabilities == 0 || procfs_user_namespace_owner(process) == info->uid));
	return 0;
}

int process_read_owner(const struct process *process, struct process_info *info)
{
	_cleanup_(buffer_deinit) struct buffer status = { 0 };
	return read_owner(process, &status, info);
}

static int parse_unified_cgroup(const char *text, char *path, size_t size)
{
	const char *line = strncmp(text, "0::", 3) ? strstr(text, "\n0::") : text;
	if (!line)
		return -ENOENT;
	const char *found = strchr(line, ':') + 2;
	int length = snprintf(path, size, "%.*s", (int)strcspn(found, "\n"), found);
	return (size_t)length < size ? 0 : -ENAMETOOLONG;
}

int process_read_cgroup(const struct process *process, char *path, size_t size)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	int r = procfs_read(process, "cgroup", &text);
	return r < 0 ? r : parse_unified_cgroup(buffer_string(&text), path, size);
}

/* A process has a pid in each namespace from ours inwards. This returns the innermost. */
static pid_t parse_inner_pid(const char *pids, pid_t pid)
{
	for (char *end; *pids == '\t'; pids = end)
		pid = (pid_t)strtol(pids, &end, 10);
	return pid;
}

static int parse_start_ticks(const char *stat, uint64_t *ticks)
{
	const char *at = strrchr(stat, ')');
	for (int field = 2; at && field < 22; field++)
		at = strchr(at + 1, ' ');
	return at && sscanf(at, "%" SCNu64, ticks) == 1 ? 0 : -EBADMSG;
}

static int64_t read_monotonic_offset(const struct process *process)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	int64_t seconds, nanoseconds;
	if (procfs_read(process, "timens_offsets", &text) < 0 ||
	    sscanf(buffer_string(&text), "monotonic %" SCNd64 " %" SCNd64, &seconds,
		   &nanoseconds) != 2)
		return 0;
	return seconds * (int64_t)NS_PER_SECOND + nanoseconds;
}

static bool read_pod_from_kubelet(struct process_info *info)
{
	/* Any user can give a cgroup below their own session the name of somebody's pod. */
	if (strstr(info->cgroup, "/user@"))
		return false;
	_cleanup_(closedirp) DIR *folder = opendir(KUBELET_POD_LOGS);
	for (struct dirent *entry; folder && (entry = readdir(folder));)
		if (labels_from_pod_folder(info, entry->d_name))
			return true;
	return false;
}

/* A fallback, and less sure: a pod may set another host name, or have no service account. */
static void read_pod_from_inside(const struct process *process, struct process_info *info)
{
	char name[PROCESS_LABEL_MAX] = "", text[PROCESS_LABEL_MAX] = "";
	process_getenv(process, "HOSTNAME", name, sizeof(name));
	_cleanup_close_ int fd = process_open_file(process, SERVICE_ACCOUNT_NAMESPACE);
	ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);
	if (length > 0 && text[length - 1] == '\n')
		text[length - 1] = 0;
	labels_from_pod(info, text, name);
}

int process_find_program(const struct process *process, struct buffer *path)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	char link[PATH_MAX];

	int r = procfs_read(process, "cmdline", &text);
	if (r < 0 && r != -EFBIG)
		return r;
	const char *arguments = buffer_string(&text);
	const char *assembly = labels_find_assembly(arguments, arguments + text.size);
	if (!assembly || assembly[0] != '/') {
		r = procfs_read_link(process, assembly ? "cwd" : "exe", link, sizeof(link));
		if (r < 0)
			return r;
		*(strstr(link, DELETED_SUFFIX) ?: strchr(link, 0)) = 0;
		buffer_printf(path, "%s%s", process_inner_path(process, link), assembly ? "/" : "");
	}
	buffer_printf(path, "%.*s", PATH_MAX, assembly ?: "");
	return path->failed ? -ENOMEM : assembly != NULL;
}

int process_describe(const struct process *process, struct process_info *info)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	*info = (struct process_info){ .pid = procfs_pid(process) };

	int r = read_owner(process, &text, info);
	if (r < 0)
		return r;
	gethostname(info->host, sizeof(info->host) - 1);
	info->inner_pid = parse_inner_pid(status_field(&text, "\nNStgid:"), info->pid);
	info->monotonic_offset_ns = read_monotonic_offset(process);

	r = procfs_read_main_thread(process, "stat", &text);
	if (r == 0)
		r = parse_start_ticks(buffer_string(&text), &info->start_ticks);
	if (r < 0)
		return r;

	r = procfs_read(process, "cmdline", &text);
	if (r < 0 && r != -EFBIG)
		return r;
	labels_from_arguments(info, buffer_string(&text), text.size);
	if (!info->name[0] && procfs_read_main_thread(process, "comm", &text) == 0)
		sscanf(buffer_string(&text), "%16[^\n]", info->name);

	r = procfs_read(process, "cgroup", &text);
	if (r < 0)
		return r;
	parse_unified_cgroup(buffer_string(&text), info->cgroup, sizeof(info->cgroup));
	labels_from_cgroups(info, buffer_string(&text));
	if (info->pod_id[0] && !read_pod_from_kubelet(info))
		read_pod_from_inside(process, info);
	return 0;
}

static uint64_t parse_resident(struct buffer *statm)
{
	return strtoull(strchrnul(buffer_string(statm), ' '), NULL, 10) * getpagesize();
}

uint64_t process_resident_bytes(const struct process *process)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	/* This is read often, so another thread is sought only if the main one shows no memory. */
	uint64_t bytes =
		procfs_read_main_thread(process, "statm", &text) < 0 ? 0 : parse_resident(&text);
	return bytes || procfs_read(process, "statm", &text) < 0 ? bytes : parse_resident(&text);
}
