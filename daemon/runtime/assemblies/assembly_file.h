/*
 * Notices an assembly's file that was overwritten in place, as by `cp`, after it was loaded.
 *
 * The runtime maps the file, so its memory then shows the new contents while the old code still
 * runs. The new file can have the very same layout, and only the file's times tell. A file that was
 * replaced by a rename or deleted stays mapped as it was, and needs no care.
 *
 * Invariant: a file that has been found overwritten stays so.
 */
#pragma once

#include "daemon/process/process.h"

/* For how long a check holds. Naming a large program takes thousands of readings in a row. */
#define ASSEMBLY_FILE_RECHECK_NS (20 * NS_PER_MS)

struct assembly_file;

/* What is known of when a file was written, in nanoseconds of real time. */
struct file_times {
	int64_t created; /* 0 if the file system does not say */
	int64_t modified, accessed, changed;
};

/* `address` lies in the mapping of the file. NULL when out of memory; free() frees the result. */
struct assembly_file *assembly_file_new(const char *path, uint64_t address);
size_t assembly_file_size(const struct assembly_file *file);
/* Logs a warning when it first finds that it is. A file that cannot be opened counts as intact. */
bool assembly_file_is_overwritten(struct assembly_file *file, const struct process *process);

/* Whether a file that is seen for the first time may have been written after it was loaded. */
bool file_times_suggest_overwriting(const struct file_times *times, int64_t process_start);
