#include "daemon/runtime/assemblies/assembly_file.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "daemon/process/mappings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* File times and a process's start time are each only as exact as a scheduler tick. */
#define CLOCK_SLACK_NS ((int64_t)(20 * NS_PER_MS))

enum file_state {
	FILE_UNSEEN,
	FILE_INTACT,
	FILE_OVERWRITTEN,
	FILE_UNRELATED, /* the path leads to another file than the one that is mapped */
};

struct assembly_file {
	uint64_t address;
	enum file_state state;
	uint64_t checked_ns;
	uint64_t inode, size; /* these three are as first seen */
	int64_t modified;
	char path[];
};

struct assembly_file *assembly_file_new(const char *path, uint64_t address)
{
	size_t size = strlen(path) + 1;
	struct assembly_file *file = calloc(1, sizeof(*file) + size);
	if (!file)
		return NULL;
	file->address = address;
	memcpy(file->path, path, size);
	return file;
}

size_t assembly_file_size(const struct assembly_file *file)
{
	return sizeof(*file) + strlen(file->path) + 1;
}

static int64_t to_ns(struct statx_timestamp time)
{
	return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec);
}

/* An archive can give a file any modification time, but no write is later than the last change. */
static int64_t last_write(const struct file_times *times)
{
	return MIN(times->modified, times->changed);
}

static bool was_written_after_creation(const struct file_times *times)
{
	return times->created && last_write(times) - CLOCK_SLACK_NS > times->created;
}

bool file_times_suggest_overwriting(const struct file_times *times, int64_t process_start)
{
	if (!was_written_after_creation(times) ||
	    last_write(times) <= process_start + CLOCK_SLACK_NS)
		return false;
	/*
	 * A program may write an assembly slowly and then load it. Mapping a file sets its access
	 * time, so that case shows an access after the last write.
	 */
	return times->created <= process_start + CLOCK_SLACK_NS ||
	       times->accessed < last_write(times);
}

static bool seems_overwritten_at_first_sight(const struct statx *status,
					     const struct process *process)
{
	const struct file_times times = {
		.created = status->stx_mask & STATX_BTIME ? to_ns(status->stx_btime) : 0,
		.modified = MAX(to_ns(status->stx_mtime), 0),
		.accessed = to_ns(status->stx_atime),
		.changed = MAX(to_ns(status->stx_ctime), 0),
	};
	struct process_info info;

	/* The first test spares nearly every file the cost of describing the process. */
	if (!was_written_after_creation(&times) || process_describe(process, &info) < 0)
		return false;
	uint64_t age_ns = clock_read(CLOCK_BOOTTIME) -
			  info.start_ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	return file_times_suggest_overwriting(&times,
					      (int64_t)(clock_read(CLOCK_REALTIME) - age_ns));
}

/* Ends at the mapping that holds the address: with 1 if that maps the file, and else with 2. */
static int compare_mapping(void *userdata, const struct mapping *mapping)
{
	const struct assembly_file *file = userdata;
	if (mapping->end <= file->address)
		return 0;
	return mapping->start <= file->address && mapping->inode == file->inode ? 1 : 2;
}

static enum file_state examine(struct assembly_file *file, const struct process *process)
{
	_cleanup_close_ int fd = process_open_file(process, file->path);
	struct statx status;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
		return file->state;
	bool suspect = status.stx_size != file->size || to_ns(status.stx_mtime) != file->modified;
	if (file->state == FILE_UNSEEN || status.stx_ino != file->inode) {
		file->inode = status.stx_ino;
		file->size = status.stx_size;
		file->modified = to_ns(status.stx_mtime);
		suspect = seems_overwritten_at_first_sight(&status, process);
	}
	if (!suspect)
		return FILE_INTACT;
	if (process_visit_mappings(process, compare_mapping, file) == 2)
		return FILE_UNRELATED;
	log_warning(
		"%s was overwritten while a process had it loaded, so its methods show as "
		"[unknown] until that restarts; replace such a file by renaming a new one over it",
		file->path);
	return FILE_OVERWRITTEN;
}

bool assembly_file_is_overwritten(struct assembly_file *file, const struct process *process)
{
	if (file->state <= FILE_INTACT &&
	    clock_now() - file->checked_ns > ASSEMBLY_FILE_RECHECK_NS) {
		file->checked_ns = clock_now();
		file->state = examine(file, process);
	}
	return file->state == FILE_OVERWRITTEN;
}
