/*
 * take PID COUNT: writes COUNT samples of a process to the file `samples`. It then stops the
 * process, writes the same of each of its threads to `threads`, and leaves it stopped. Only for
 * arm64.
 */
#include "base/folders.h"
#include "base/log.h"
#include "tests/bench/replay_samples.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define MAX_STACK_BYTES (64 << 10)
#define CHUNK_BYTES 16 /* sp is aligned to this */

DEFINE_CLEANUP(struct process *, process_free)

static int read_registers(pid_t tid, struct registers *out)
{
	struct iovec values = { out->values, sizeof(out->values) };
	struct iovec thread_pointer = { &out->thread_pointer, sizeof(out->thread_pointer) };
	if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0 || waitpid(tid, NULL, __WALL) < 0 ||
	    ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &values) < 0 ||
	    ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &thread_pointer) < 0 ||
	    ptrace(PTRACE_DETACH, tid, 0, 0) < 0)
		return -errno;
	return 0;
}

static int take_thread(const struct process *process, pid_t tid, struct buffer *threads)
{
	static uint8_t stack[MAX_STACK_BYTES];
	struct raw_sample sample = { .tid = (uint32_t)tid };
	size_t size = 0;

	int r = read_registers(tid, &sample.registers);
	if (r < 0)
		return log_failure(r, "cannot read thread %d: %s", tid, strerror(-r));
	uint64_t sp = sample.registers.values[REGISTER_SP];
	while (size < sizeof(stack) && sp + size != sample.registers.thread_pointer &&
	       memory_read(process_memory(process), sp + size, stack + size, CHUNK_BYTES) == 0)
		size += CHUNK_BYTES;
	sample.size = sizeof(sample) + size;
	buffer_append(threads, &sample, sizeof(sample));
	buffer_append(threads, stack, size);
	return 0;
}

static int take_threads(pid_t pid, struct buffer *threads)
{
	_cleanup_(process_freep) struct process *process = NULL;
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	_cleanup_(closedirp) DIR *tasks = opendir(path);

	int r = !tasks || kill(pid, SIGSTOP) < 0 ? -errno : process_open(&process, pid, NULL);
	for (const struct dirent *task; r == 0 && tasks && (task = readdir(tasks));)
		if (atoi(task->d_name) > 0)
			r = take_thread(process, atoi(task->d_name), threads);
	return r;
}

static int save(const struct buffer *buffer, const char *path)
{
	_cleanup_close_ int fd = creat(path, 0644);
	return fd < 0 ? -errno : buffer_write_at(buffer, fd, 0);
}

int main(int argc, char **argv)
{
	_cleanup_(buffer_deinit) struct buffer samples = { 0 }, threads = { 0 };

	if (argc != 3 || atoi(argv[1]) <= 0 || atoi(argv[2]) <= 0)
		return log_failure(2, "usage: take PID COUNT");
	int r = take_samples(atoi(argv[1]), (size_t)atoi(argv[2]), &samples);
	r = r ?: take_threads(atoi(argv[1]), &threads);
	r = r ?: save(&samples, "samples");
	r = r ?: save(&threads, "threads");
	return r < 0 ? log_failure(1, "cannot take the samples: %s", strerror(-r)) : 0;
}
