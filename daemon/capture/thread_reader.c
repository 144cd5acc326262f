#include "daemon/capture/thread_reader.h"

#include "base/log.h"

#include <bpf/bpf.h>
#include <pthread.h>

#include <nettraced.skel.h>

#define SNAPSHOTS_MAX_BYTES (4 * MAX_THREADS * sizeof(struct thread_snapshot))
/* Starting an iterator costs about as much as passing this many threads with one. */
#define THREADS_PER_ITERATOR 100

/* The task member of union bpf_iter_link_info, which the headers of Linux 5.15 lack. */
struct task_filter {
	uint32_t tid, pid, pid_fd;
};

struct thread_reader {
	const struct nettraced_bpf *bpf;
	struct target_table *table;
	bool scans_host;
	pthread_mutex_t iterator_pid_lock;
	bool has_warned;
};

static int create_link(const struct bpf_program *program, struct task_filter *filter)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = (void *)filter,
		    .iter_info_len = filter ? sizeof(*filter) : 0);
	return bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
}

int thread_reader_new(struct thread_reader **out, const struct nettraced_bpf *bpf,
		      struct target_table *table)
{
	_cleanup_close_ int link =
		create_link(bpf->progs.list_threads, &(struct task_filter){ .pid = getpid() });
	if (link < 0 && link != -E2BIG)
		return link;
	struct thread_reader *reader = malloc(sizeof(*reader));
	if (!reader)
		return -ENOMEM;
	*reader = (struct thread_reader){ bpf, table, link == -E2BIG,
					  .iterator_pid_lock = PTHREAD_MUTEX_INITIALIZER };
	if (reader->scans_host)
		log_debug("this kernel's task iterators visit every task, so long waits cost more "
			  "to read");
	*out = reader;
	return 0;
}

void thread_reader_free(struct thread_reader *reader)
{
	free(reader);
}

bool thread_reader_scans_host(const struct thread_reader *reader)
{
	return reader->scans_host;
}

static int iterate(const struct bpf_program *program, struct task_filter *filter,
		   struct buffer *snapshots)
{
	_cleanup_close_ int link = create_link(program, filter);
	if (link < 0)
		return link;
	_cleanup_close_ int iterator = bpf_iter_create(link);
	if (iterator < 0)
		return iterator;
	int r;
	/* The kernel says EAGAIN after each million tasks that wrote nothing. */
	while ((r = buffer_read_fd(snapshots, iterator, SNAPSHOTS_MAX_BYTES)) == -EAGAIN)
		;
	return r;
}

static int visit_process(struct thread_reader *reader, const struct bpf_program *program, pid_t pid,
			 struct buffer *snapshots)
{
	/* A pid of 0 would mean every task on the host. */
	if (pid <= 0)
		return -EINVAL;
	if (!reader->scans_host)
		return iterate(program, &(struct task_filter){ .pid = pid }, snapshots);
	pthread_mutex_lock(&reader->iterator_pid_lock);
	reader->bpf->bss->shared.iterator_pid = pid;
	int r = iterate(program, NULL, snapshots);
	pthread_mutex_unlock(&reader->iterator_pid_lock);
	return r;
}

/*
 * Returns whether the thread was reported. If not, the caller must visit the whole process: until a
 * fix of October 2024, the kernel's filter by tid found only a process's first thread.
 */
static bool visit_thread(struct thread_reader *reader, const struct bpf_program *program,
			 uint32_t tid, struct buffer *snapshots)
{
	size_t size_before = snapshots->size;
	if (!reader->scans_host && tid > 0)
		iterate(program, &(struct task_filter){ .tid = tid }, snapshots);
	return snapshots->size > size_before;
}

int thread_reader_list(struct thread_reader *reader, pid_t pid, struct buffer *snapshots)
{
	int r = visit_process(reader, reader->bpf->progs.list_threads, pid, snapshots);
	return r < 0 ? r : (int)(snapshots->size / sizeof(struct thread_snapshot)) ?: -ESRCH;
}

int thread_reader_identify(struct thread_reader *reader, pid_t pid,
			   struct process_identity *identity)
{
	_cleanup_(buffer_deinit) struct buffer threads = { 0 };
	/* The first thread may have exited, while the process lives on. */
	if (!visit_thread(reader, reader->bpf->progs.list_threads, pid, &threads)) {
		int r = thread_reader_list(reader, pid, &threads);
		if (r < 0)
			return r;
	}
	*identity = ((const struct thread_snapshot *)threads.bytes)->identity;
	return 0;
}

int thread_reader_follow(struct thread_reader *reader, pid_t pid)
{
	_cleanup_(buffer_deinit) struct buffer nothing = { 0 };
	return visit_process(reader, reader->bpf->progs.follow_threads, pid, &nothing);
}

void thread_reader_snapshot_waits(struct thread_reader *reader, pid_t pid, size_t n_threads,
				  const struct open_wait *waits, size_t n_waits,
				  struct buffer *snapshots)
{
	const struct bpf_program *program = reader->bpf->progs.snapshot_waits;
	bool one_by_one = (n_waits - 1) * THREADS_PER_ITERATOR < n_threads, any_left = false;
	for (const struct open_wait *wait = waits; wait < waits + n_waits; wait++) {
		open_wait_want_snapshot(reader->table, wait, true);
		if (one_by_one && visit_thread(reader, program, wait->daemon_tid, snapshots))
			open_wait_want_snapshot(reader->table, wait, false);
		else
			any_left |= open_wait_goes_on(reader->table, wait);
	}
	if (any_left)
		visit_process(reader, program, pid, snapshots);
	for (const struct open_wait *wait = waits; wait < waits + n_waits; wait++)
		open_wait_want_snapshot(reader->table, wait, false);
}

void thread_reader_find_wakeups(struct thread_reader *reader, const struct open_wait *waits,
				size_t n_waits,
				void (*handle)(void *userdata, uint32_t tid, uint64_t woken_ns),
				void *userdata)
{
	__u64 *queries = reader->bpf->bss->shared.wakeup_queries;
	for (uint64_t count; (count = MIN(n_waits, MAX_WAKEUP_QUERIES)); n_waits -= count) {
		for (size_t i = 0; i < count; i++)
			queries[i] = waits[i].thread_index;
		LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &count,
			    .ctx_size_in = sizeof(count));
		int r = bpf_prog_test_run_opts(bpf_program__fd(reader->bpf->progs.find_wakeups),
					       &options);
		if (r < 0 && !TAKE(reader->has_warned, true))
			log_warning(
				"cannot ask the kernel which threads were woken: %s; one that is "
				"starved after a long wait shows as [blocked] until it runs",
				strerror(-r));
		if (r < 0)
			return;
		for (size_t i = 0; i < count; i++, waits++)
			if (queries[i] && open_wait_goes_on(reader->table, waits))
				handle(userdata, waits->tid, queries[i]);
	}
}
