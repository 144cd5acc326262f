#include "tests/bench/replay_samples.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "base/folders.h"
#include "base/log.h"

#ifdef TRACED_CPU_aarch64
#include "tests/bench/arch/aarch64.h"
#else
#include "tests/bench/arch/x86_64.h"
#endif

#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define PERIOD_NS (250 * NS_PER_US)
#define DRAIN_PAUSE_US 1000
#define PATIENCE_NS (120 * NS_PER_SECOND)
#define RING_BYTES (512 << 10) /* what a user may lock for each CPU */
#define STACK_BYTES 65000

struct ring {
	int fd;
	struct perf_event_mmap_page *page;
};

struct sampler {
	struct ring rings[CPU_SETSIZE];
	int *fds;
	size_t n_fds, capacity;
};

static size_t mapped_bytes(void)
{
	return (size_t)getpagesize() + RING_BYTES;
}

static void sampler_deinit(struct sampler *sampler)
{
	for (size_t i = 0; i < ARRAY_SIZE(sampler->rings); i++)
		if (sampler->rings[i].page)
			munmap(sampler->rings[i].page, mapped_bytes());
	for (size_t i = 0; i < sampler->n_fds; i++)
		close(sampler->fds[i]);
	free(sampler->fds);
}

/* All threads on one CPU share a ring. */
static int follow_thread(struct sampler *sampler, pid_t tid, int cpu)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = PERIOD_NS,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = PERF_REGISTERS,
		.sample_stack_user = STACK_BYTES,
		.inherit = 1,
		.exclude_kernel = 1,
	};
	if (ARRAY_RESERVE(sampler->fds, sampler->capacity, sampler->n_fds + 1) < 0)
		return -ENOMEM;
	int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return errno == ESRCH ? 0 : -errno;
	sampler->fds[sampler->n_fds++] = fd;

	struct ring *ring = &sampler->rings[cpu];
	if (ring->page)
		return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? -errno : 0;
	void *page = mmap(NULL, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return -errno;
	*ring = (struct ring){ fd, page };
	return 0;
}

static int follow_process(struct sampler *sampler, pid_t pid)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	_cleanup_(closedirp) DIR *tasks = opendir(path);
	if (!tasks)
		return -errno;

	int r = 0, n_cpus = (int)MIN(sysconf(_SC_NPROCESSORS_ONLN), CPU_SETSIZE);
	for (const struct dirent *task; r == 0 && (task = readdir(tasks));)
		for (int cpu = 0; r == 0 && cpu < n_cpus && atoi(task->d_name) > 0; cpu++)
			r = follow_thread(sampler, atoi(task->d_name), cpu);
	return r;
}

static bool keep_sample(struct cursor event, struct buffer *samples)
{
	struct raw_sample sample = { .tid = (uint32_t)(cursor_u64(&event) >> 32) };
	if (cursor_u64(&event) != PERF_SAMPLE_REGS_ABI_64)
		return false;
	for (size_t i = 0; i < N_REGISTERS; i++)
		sample.registers.values[REGISTER_AT(i)] = cursor_u64(&event);
	const uint8_t *stack = cursor_take(&event, cursor_u64(&event));
	uint64_t n_copied = cursor_u64(&event) & ~UINT64_C(7);
	if (event.failed)
		return false;
	sample.size = sizeof(sample) + n_copied;
	buffer_append(samples, &sample, sizeof(sample));
	buffer_append(samples, stack, n_copied);
	return true;
}

static size_t drain(struct perf_event_mmap_page *page, struct buffer *samples)
{
	static uint8_t event[UINT16_MAX];
	const uint8_t *data = (const uint8_t *)page + page->data_offset;
	size_t count = 0;

	while (page->data_tail < __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE)) {
		size_t at = page->data_tail % RING_BYTES;
		struct perf_event_header header;
		memcpy(&header, data + at, sizeof(header));
		size_t first = MIN(header.size, RING_BYTES - at);
		memcpy(mempcpy(event, data + at, first), data, header.size - first);
		if (header.type == PERF_RECORD_SAMPLE)
			count += keep_sample(
				cursor_over(event + sizeof(header), header.size - sizeof(header)),
				samples);
		__atomic_store_n(&page->data_tail, page->data_tail + header.size, __ATOMIC_RELEASE);
	}
	return count;
}

int take_samples(pid_t pid, size_t count, struct buffer *samples)
{
	_cleanup_(sampler_deinit) struct sampler sampler = { 0 };
	int r = follow_process(&sampler, pid);
	if (r < 0)
		return log_failure(r, "cannot sample pid %d: %s", pid, strerror(-r));

	uint64_t deadline = clock_now() + PATIENCE_NS;
	for (size_t n_taken = 0; n_taken < count; usleep(DRAIN_PAUSE_US)) {
		if (samples->failed || clock_now() > deadline)
			return log_failure(-ETIME, "pid %d gave only %zu samples", pid, n_taken);
		for (size_t i = 0; i < ARRAY_SIZE(sampler.rings); i++)
			if (sampler.rings[i].page)
				n_taken += drain(sampler.rings[i].page, samples);
	}
	return 0;
}
