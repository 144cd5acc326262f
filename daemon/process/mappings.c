#include "daemon/process/mappings.h"

#include "daemon/process/procfs.h"
#include "daemon/process/root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Reads a number that `terminator` follows. A failure leaves *at NULL. */
static uint64_t take_number(char **at, int base, char terminator)
{
	if (!*at)
		return 0;
	char *end;
	uint64_t value = strtoull(*at, &end, base);
	*at = end > *at && *end == terminator ? end + 1 : NULL;
	return value;
}

int mapping_parse(char *line, struct mapping *mapping)
{
	char *at = line;
	mapping->start = take_number(&at, 16, '-');
	mapping->end = take_number(&at, 16, ' ');
	if (!at || strnlen(at, 5) < 5 || mapping->end <= mapping->start)
		return -EBADMSG;
	mapping->executable = at[2] == 'x';
	mapping->shared = at[3] == 's';
	at += 5;
	mapping->offset = take_number(&at, 16, ' ');
	unsigned device_major = (unsigned)take_number(&at, 16, ':');
	unsigned device_minor = (unsigned)take_number(&at, 16, ' ');
	mapping->device = makedev(device_major, device_minor);
	mapping->inode = take_number(&at, 10, ' ');
	if (!at)
		return -EBADMSG;

	at += strspn(at, " ");
	size_t length = strcspn(at, "\n"), suffix = strlen(DELETED_SUFFIX);
	mapping->deleted = length > suffix && !memcmp(at + length - suffix, DELETED_SUFFIX, suffix);
	at[mapping->deleted ? length - suffix : length] = 0;
	mapping->path = at;
	return 0;
}

int process_visit_mappings(const struct process *process, mapping_visitor *visit, void *userdata)
{
	_cleanup_(fclosep) FILE *file = NULL;
	int r = procfs_open_stream(process, "maps", &file);
	if (r < 0)
		return r;

	_cleanup_free_ char *line = NULL;
	size_t capacity = 0, count = 0;
	uint64_t reached = 0;
	while (getline(&line, &capacity, file) > 0) {
		struct mapping mapping;
		if (++count > PROCESS_MAX_MAPPINGS)
			return -E2BIG;
		r = mapping_parse(line, &mapping);
		if (r < 0)
			return r;
		/* A mapping that changes between two reads of the file can appear in both. */
		if (mapping.start < reached)
			continue;
		reached = mapping.end;
		r = visit(userdata, &mapping);
		if (r != 0)
			return r;
	}
	if (ferror(file))
		return -errno;
	return count > 0 ? 0 : -ESRCH;
}

uint64_t process_code_size(const struct process *process)
{
	_cleanup_(buffer_deinit) struct buffer status = { 0 };
	uint64_t program_kb, libraries_kb;
	if (procfs_read(process, "status", &status) < 0 ||
	    sscanf(strstr(buffer_string(&status), "\nVmExe:") ?: "",
		   " VmExe: %" SCNu64 " kB VmLib: %" SCNu64, &program_kb, &libraries_kb) != 2)
		return 0;
	return (program_kb + libraries_kb) << 10;
}

/*
 * Takes over `path_fd`. Devices are not compared: on overlayfs and btrfs, stat() and the list of
 * mappings give different ones for the same file.
 */
static int open_if_mapped(int path_fd, const struct mapping *mapping)
{
	_cleanup_close_ int fd = path_fd;
	struct stat file;
	if (fd < 0)
		return fd;
	if (fstat(fd, &file) < 0)
		return -errno;
	return file.st_ino == mapping->inode ? root_open_regular(fd) : -ESTALE;
}

static bool is_program(const struct process *process, const struct mapping *mapping)
{
	char path[PATH_MAX];
	size_t length = strlen(mapping->path);
	return procfs_read_link(process, "exe", path, sizeof(path)) == 0 &&
	       !strncmp(path, mapping->path, length) &&
	       !strcmp(path + length, mapping->deleted ? DELETED_SUFFIX : "");
}

int process_open_mapping(const struct process *process, const struct mapping *mapping)
{
	if (mapping->inode == 0)
		return -ENOENT;

	char name[64];
	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);
	int fd = open_if_mapped(procfs_open(process, name, O_PATH), mapping);
	if (fd >= 0 || fd == -ESRCH || fd == -EMEDIUMTYPE || fd == -EMFILE)
		return fd;
	if (is_program(process, mapping))
		return open_if_mapped(procfs_open(process, "exe", O_PATH), mapping);
	if (mapping->deleted)
		return -ESTALE;
	/* The process can put another file with this inode number there, so use its rights. */
	_cleanup_(credentials_return) struct borrowed_credentials borrowed = { 0 };
	const char *path = process_inner_path(process, mapping->path);
	return open_if_mapped(root_resolve(process, path, &borrowed), mapping);
}
