#include "daemon/process/process.h"

#include "daemon/process/procfs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* A list of groups can take 256 KB. The usual few are too small to be worth a charge. */
#define UNCHARGED_GROUPS 256

enum {
	MEMORY_UNOPENED = -1,
	MEMORY_REFUSED = -2,
};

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

/* This needs no right to /proc/PID/mem. A reused pid is detected after the read. */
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

	struct process *process = calloc(1, sizeof(*process));
	if (!process)
		return -ENOMEM;
	process->pid = pid;
	process->folder_fd = TAKE_FD(fd);
	atomic_init(&process->memory_fd, MEMORY_UNOPENED);
	process->memory = (struct target_memory){ read_memory, process };
	process->payer.ledger = ledger;
	int r = procfs_read_credentials(process, &process->credentials, &process->payer.uid);
	process->groups_memory = (struct charge){ process->payer, RESOURCE_MEMORY, 0 };
	if (r >= 0 && process->credentials.n_groups > UNCHARGED_GROUPS)
		r = charge_set(&process->groups_memory,
			       process->credentials.n_groups * sizeof(gid_t));
	if (r < 0)
		process_free(process);
	else
		*out = process;
	return r;
}

uid_t process_client_payer(pid_t pid, uid_t uid)
{
	/* A client outside the daemon's pid namespace has no pid here. */
	if (uid == 0 || pid == 0)
		return uid;
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	_cleanup_close_ int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	uid_t maker;
	if (fd < 0 || procfs_find_user_namespace_owner(
			      &(struct process){ .pid = pid, .folder_fd = fd }, &maker) < 0)
		return NO_USER;
	return maker == NO_USER || maker == 0 ? uid : maker;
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
	credentials_deinit(&process->credentials);
	charge_release(&process->groups_memory);
	free(process);
}

const struct target_memory *process_memory(const struct process *process)
{
	return &process->memory;
}

/* Reads up to and including the next NUL, and keeps what fits. Returns the whole length. */
static size_t read_string(FILE *file, char *text, size_t size)
{
	size_t length = 0;
	for (int c; (c = getc_unlocked(file)) > 0; length++)
		if (length < size - 1)
			text[length] = (char)c;
	text[MIN(length, size - 1)] = 0;
	return length;
}

/* An environment can take megabytes, so it is never held whole. */
int process_getenv(const struct process *process, const char *name, char *value, size_t size)
{
	_cleanup_(fclosep) FILE *file = NULL;
	int r = procfs_open_stream(process, "environ", &file);
	if (r < 0)
		return r;
	size_t name_length = strlen(name), entry_size = name_length + 1 + size;
	_cleanup_free_ char *entry = malloc(entry_size);
	if (!entry)
		return -ENOMEM;

	while (!feof(file) && !ferror(file)) {
		size_t length = read_string(file, entry, entry_size);
		if (strncmp(entry, name, name_length) != 0 || entry[name_length] != '=')
			continue;
		if (length >= entry_size)
			return -ENAMETOOLONG;
		memcpy(value, entry + name_length + 1, length - name_length);
		return 0;
	}
	return ferror(file) ? -errno : -ENOENT;
}

bool process_runs_as(const struct process *process, uid_t uid)
{
	struct stat folder;
	return fstat(process->folder_fd, &folder) == 0 && folder.st_uid == uid;
}
