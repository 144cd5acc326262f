/*
 * play [PID]: attaches to the process that the current folder describes, and unwinds its samples
 * and threads. The folder stands in for /proc/PID, and also holds what `take` wrote. With a PID,
 * memory is that process's, and the pages that were read are saved in `pages`. Without, they are
 * all there is.
 *
 * Each line of the output has "sample" or "thread", the thread's id, its sample type, and its
 * frames from the leaf on, with tabs between them.
 */
#include "base/memory.h"

/* bpf/thread_probe.h reads a thread's state through this, so it comes before the other headers. */
static int probe_read(const void *source, uint64_t address, void *out, uint32_t size)
{
	return memory_read(source, address, out, size);
}
#define PROBE_READER
#include "base/clock.h"
#include "base/log.h"
#include "daemon/process/procfs.h"
#include "tests/bench/replay_memory.h"
#include "tests/bench/replay_samples.h"

#include <fcntl.h>

#define MAX_FILE_BYTES (256 << 20)
#define MAX_RECORDED_THREADS 64

#define FOREACH_SAMPLE(sample, buffer)                                                             \
	for (const struct raw_sample *(sample) = (const void *)(buffer)->bytes;                    \
	     (const uint8_t *)(sample) < (buffer)->bytes + (buffer)->size;                         \
	     (sample) = (const void *)((const uint8_t *)(sample) + (sample)->size))

DEFINE_CLEANUP(struct process *, process_free)

static int load(const char *path, struct buffer *out)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	int r = fd < 0 ? -errno : buffer_read_fd(out, fd, MAX_FILE_BYTES);
	return r < 0 ? log_failure(r, "cannot read %s: %s", path, strerror(-r)) : 0;
}

/* In the file, each page follows its address. */
static int load_pages(struct saved_memory *saved)
{
	_cleanup_(buffer_deinit) struct buffer file = { 0 };
	uint64_t address;

	int r = load("pages", &file);
	for (size_t at = 0; r == 0 && at + sizeof(address) + SAVED_PAGE_BYTES <= file.size;
	     at += sizeof(address) + SAVED_PAGE_BYTES) {
		_cleanup_free_ uint8_t *page = malloc(SAVED_PAGE_BYTES);
		if (!page)
			return -ENOMEM;
		memcpy(&address, file.bytes + at, sizeof(address));
		memcpy(page, file.bytes + at + sizeof(address), SAVED_PAGE_BYTES);
		r = map_put_pointer(&saved->pages, address, page);
		if (r == 0)
			TAKE_PTR(page);
	}
	return r;
}

static int save_pages(struct saved_memory *saved)
{
	_cleanup_(buffer_deinit) struct buffer file = { 0 };
	MAP_FOREACH(entry, &saved->pages) {
		buffer_u64(&file, entry->key);
		buffer_append(&file, entry->pointer, SAVED_PAGE_BYTES);
	}
	_cleanup_close_ int fd = creat("pages", 0644);
	return fd < 0 ? -errno : buffer_write_at(&file, fd, 0);
}

static int attach(struct unwinder *unwinder, const struct buffer *threads,
		  struct thread_probe *probe, struct runtime_info *info)
{
	struct thread_address addresses[MAX_RECORDED_THREADS];
	size_t count = 0;

	FOREACH_SAMPLE(thread, threads)
	if (count < ARRAY_SIZE(addresses))
		addresses[count++] =
			(struct thread_address){ thread->tid, thread->registers.thread_pointer };
	return unwinder_attach(unwinder, addresses, count, probe, info);
}

static int print_stack(struct unwinder *unwinder, const char *kind, const struct raw_sample *sample,
		       struct thread_reading reading)
{
	const struct unwind_input input = {
		.time_ns = clock_now(),
		.tid = sample->tid,
		.registers = &sample->registers,
		.reading = reading,
		.windows = { { sample->registers.values[REGISTER_SP],
			       sample->size - sizeof(*sample), (const uint8_t *)(sample + 1) } },
	};
	enum unwind_stop stop;
	_cleanup_(stack_unrefp) struct stack *stack = unwinder_unwind(unwinder, &input, &stop);
	if (!stack)
		return -ENOMEM;

	printf("%s\t%u\t%u", kind, sample->tid, reading.type);
	for (uint32_t i = 0; i < stack->n_frames; i++) {
		const struct frame *frame = stack->frames[i];
		const struct function *function = frame->function;
		printf("\t%s!%s%s%s", function->module, function->scope,
		       function->scope[0] ? "." : "", function->name);
	}
	putchar('\n');
	return 0;
}

static int play(const struct process *process)
{
	_cleanup_(buffer_deinit) struct buffer samples = { 0 }, threads = { 0 };
	_cleanup_(native_cache_freep) struct native_cache *natives = NULL;
	_cleanup_(unwinder_freep) struct unwinder *unwinder = NULL;
	struct runtime_info info = { 0 };
	struct thread_probe probe;
	struct thread_reading reading = { 0 };

	int r = load("samples", &samples) ?: load("threads", &threads) ?: native_cache_new(&natives);
	r = r ?: unwinder_new(&unwinder, process, natives, &info);
	r = r ?: attach(unwinder, &threads, &probe, &info);
	if (r != 0)
		return log_failure(-EINVAL, "cannot attach: %s", info.reason);

	FOREACH_SAMPLE(sample, &samples)
	r = r ?: print_stack(unwinder, "sample", sample, reading);
	FOREACH_SAMPLE(thread, &threads)
	{
		thread_probe_read(&probe, process_memory(process), thread->registers.thread_pointer,
				  thread->tid, NULL, &reading);
		r = r ?: print_stack(unwinder, "thread", thread, reading);
	}
	return r;
}

int main(int argc, char **argv)
{
	_cleanup_(process_freep) struct process *live = NULL;
	_cleanup_(saved_memory_deinit) struct saved_memory saved = { 0 };
	_cleanup_close_ int folder = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	const struct process process = { .folder_fd = folder,
					 .memory = { saved_memory_read, &saved } };

	int r = argc > 1 ? process_open(&live, atoi(argv[1]), NULL) : load_pages(&saved);
	saved.live = live ? process_memory(live) : NULL;
	r = r ?: play(&process);
	if (r == 0 && live)
		r = save_pages(&saved);
	return r < 0 ? log_failure(1, "the replay failed: %s", strerror(-r)) : 0;
}
