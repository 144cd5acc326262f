#include "daemon/process/process.h"

#include "daemon/process/procfs.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/uio.h>

enum {
	MEMORY_UNOPENED = -1,
	MEMORY_REFUSED = -2,
};

struct process {
	pid_t pid;
	int folder_fd;
	struct payer payer;
	atomic_int memory_fd; /* opened at the first read, since that can block */
	struct target_memory memory;
};

pid_t procfs_pid(const struct process *process)
{
	return process->pid;
}

bool procfs_exists(const struct process *process)
{
	/* Without AT_EACCESS our capabilities would not count, and hidepid= would hide it. */
	return faccessat(process->folder_fd, "stat", F_OK, AT_EACCESS) == 0;
}

static int last_error(const struct process *process)
{
	int error = errno;
	return error == ENOENT && !procfs_exists(process) ? -ESRCH : -error;
}

int procfs_open(const struct process *process, const char *name, int flags)
{
	int fd = openat(process->folder_fd, name, flags | O_CLOEXEC);
	return fd < 0 ? last_error(process) : fd;
}

int procfs_read(const struct process *process, const char *name, struct buffer *out)
{
	_cleanup_close_ int fd = procfs_open(process, name, O_RDONLY);
	if (fd < 0)
		return fd;
	buffer_clear(out);
	int r = buffer_read_fd(out, fd, PROCFS_MAX_BYTES);
	buffer_string(out);
	return out->failed ? -ENOMEM : r;
}

int procfs_read_link(const struct process *process, const char *name, char *target, size_t size)
{
	ssize_t length = readlinkat(process->folder_fd, name, target, size);
	if (length < 0)
		return last_error(process);
	if ((size_t)length == size)
		return -ENAMETOOLONG;
	target[length] = 0;
	return 0;
}

/* Returns a descriptor, MEMORY_REFUSED, or -1 with *error set. */
static int open_memory(struct process *process, int *error)
{
	int known = atomic_load(&process->memory_fd);
	if (known != MEMORY_UNOPENED)
		return known;

	int fd = procfs_open(process, "mem", O_RDONLY);
	if (fd == -EACCES || fd == -EPERM) {
		fd = MEMORY_REFUSED;
	} else if (fd < 0) {
		*error = fd;
		return MEMORY_UNOPENED;
	}
	if (atomic_compare_exchange_strong(&process->memory_fd, &known, fd))
		return fd;
	closep(&fd);
	return known;
}

/* Needs no right to the /proc file, but names a pid, whose owner must be checked afterwards. */
static int read_by_pid(const struct process *process, uint64_t address, void *out, size_t size)
{
	struct iovec local = { out, size }, remote = { (void *)address, size };
	ssize_t n = process_vm_readv(process->pid, &local, 1, &remote, 1, 0);
	if (n < 0)
		return -errno;
	if (!procfs_exists(process))
		return -ESRCH;
	return (size_t)n == size ? 0 : -EFAULT;
}

static int read_memory(void *source, uint64_t address, void *out, size_t size)
{
	struct process *process = source;
	if (size == 0)
		return 0;
	if (size > INT64_MAX || address > INT64_MAX - size)
		return -EFAULT;

	int error = 0, fd = open_memory(process, &error);
	if (fd == MEMORY_REFUSED)
		return read_by_pid(process, address, out, size);
	if (fd < 0)
		return error;
	/* The file is bound to one address space: it reads as empty after exit or exec. */
	ssize_t n = pread(fd, out, size, (off_t)address);
	if (n < 0)
		return errno == EIO ? -EFAULT : -errno;
	if (n == 0)
		return -ESRCH;
	return (size_t)n == size ? 0 : -EFAULT;
}

int process_open(struct process **out, pid_t pid, struct ledger *ledger)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	_cleanup_close_ int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? -ESRCH : -errno;

	struct process *process = malloc(sizeof(*process));
	if (!process)
		return -ENOMEM;
	process->pid = pid;
	process->folder_fd = TAKE_FD(fd);
	atomic_init(&process->memory_fd, MEMORY_UNOPENED);
	process->memory = (struct target_memory){ read_memory, process };
	process->payer = (struct payer){ ledger, procfs_paying_user(process) };
	*out = process;
	return 0;
}

struct payer process_payer(const struct process *process)
{
	return process->payer;
}

void process_free(struct process *process)
{
	if (!process)
		return;
	int memory_fd = atomic_load(&process->memory_fd);
	closep(&memory_fd);
	close(process->folder_fd);
	free(process);
}

const struct target_memory *process_memory(const struct process *process)
{
	return &process->memory;
}

int process_getenv(const struct process *process, const char *name, char *value, size_t size)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	int r = procfs_read(process, "environ", &text);
	if (r < 0)
		return r;

	size_t length = strlen(name);
	const char *entry = (const char *)text.bytes, *end = entry + text.size;
	for (; entry < end; entry += strlen(entry) + 1)
		if (!strncmp(entry, name, length) && entry[length] == '=') {
			const char *found = entry + length + 1;
			if (strlen(found) >= size)
				return -ENAMETOOLONG;
			memcpy(value, found, strlen(found) + 1);
			return 0;
		}
	return -ENOENT;
}
