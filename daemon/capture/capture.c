#include "daemon/capture/capture.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/capture/timers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/stat.h>

#include <nettraced.skel.h>

#define RING_BYTES_PER_CPU (4 << 20)
#define RING_BYTES_MAX (64 << 20)
#define WAIT_BUFFERS_PER_CPU 64
/* A program cannot time the interrupt around it. This is what one takes in a virtual machine. */
#define TICK_COST_NS (10 * NS_PER_US)
#define SNAPSHOTS_MAX_BYTES (4 * MAX_THREADS * sizeof(struct thread_snapshot))

struct capture {
	struct nettraced_bpf *bpf;
	struct ring_buffer *ring;
	struct timers *timers;
	enum wait_capture wait_capture;
	unsigned n_cpus;
	size_t ring_bytes;
	uint32_t n_tickets;

	/* During a drain. */
	void (*handle)(void *userdata, const struct record *record, size_t size);
	void *userdata;
	size_t n_drained;
};

_printf_(2, 0) static int log_libbpf(enum libbpf_print_level level, const char *format,
				     va_list arguments)
{
	_cleanup_free_ char *text = NULL;
	if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
		return 0;
	/* A verifier's log is long, and says what is wrong at its end. */
	char *rest = text + strlen(text) - MIN(strlen(text), 4096);
	for (char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			log_debug("%s", line);
	return 0;
}

/* BPF stamps records with the host's clock. */
static int check_clock(void)
{
	_cleanup_(fclosep) FILE *offsets = fopen("/proc/self/timens_offsets", "re");
	char line[64];
	if (offsets && fgets(line, sizeof(line), offsets) && strpbrk(line, "123456789"))
		return log_failure(-EOPNOTSUPP,
				   "the daemon's monotonic clock is shifted; run it in "
				   "the host's time namespace");
	return 0;
}

static int choose_wait_capture(enum wait_capture wanted)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return log_failure(
			-EOPNOTSUPP,
			"the kernel offers no BTF in /sys/kernel/btf/vmlinux; run Linux 6.1 "
			"or later built with CONFIG_DEBUG_INFO_BTF=y, with /sys mounted");
	if (wanted == WAIT_CAPTURE_SWITCH_OUT)
		return wanted;
	if (libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) > 0)
		return WAIT_CAPTURE_RESUME;
	if (wanted == WAIT_CAPTURE_RESUME)
		return log_failure(-EOPNOTSUPP, "this kernel has no sched_exit_tp tracepoint; set "
						"wait-capture to auto or switch-out");
	return WAIT_CAPTURE_SWITCH_OUT;
}

static int load(struct capture *capture)
{
	struct stat pid_namespace;
	if (stat("/proc/self/ns/pid", &pid_namespace) < 0)
		return log_failure(-errno, "cannot read /proc/self/ns/pid: %m; mount /proc");
	struct nettraced_bpf *bpf = capture->bpf = nettraced_bpf__open();
	if (!bpf)
		return log_failure(-errno, "cannot open the BPF programs: %m");

	capture->ring_bytes = RING_BYTES_PER_CPU;
	while (capture->ring_bytes <
	       MIN((size_t)capture->n_cpus * RING_BYTES_PER_CPU, RING_BYTES_MAX))
		capture->ring_bytes *= 2;
	bpf->rodata->ring_bytes = capture->ring_bytes;
	bpf->rodata->daemon_pid_namespace = pid_namespace.st_ino;
	bpf_map__set_max_entries(bpf->maps.ring, capture->ring_bytes);
	bpf_map__set_max_entries(bpf->maps.scratches, 2 * capture->n_cpus);
	if (capture->wait_capture == WAIT_CAPTURE_SWITCH_OUT) {
		bpf->rodata->n_wait_buffers =
			MIN((capture->n_cpus + 2) * WAIT_BUFFERS_PER_CPU, MAX_WAIT_BUFFERS);
		bpf_map__set_max_entries(bpf->maps.wait_buffers, bpf->rodata->n_wait_buffers);
		bpf_program__set_autoload(bpf->progs.on_resume, false);
	}
	/* These are attached when they are needed. */
	bpf_program__set_autoattach(bpf->progs.on_switch, false);
	bpf_program__set_autoattach(bpf->progs.on_resume, false);
	bpf_program__set_autoattach(bpf->progs.list_threads, false);
	bpf_program__set_autoattach(bpf->progs.enrol_threads, false);
	bpf_program__set_autoattach(bpf->progs.snapshot_waits, false);

	int r = nettraced_bpf__load(bpf);
	if (r >= 0)
		r = nettraced_bpf__attach(bpf);
	if (r == -EPERM)
		return log_failure(r, "the kernel does not permit loading BPF programs; run with "
				      "CAP_BPF and CAP_PERFMON, outside any user namespace, and "
				      "allow the bpf system call");
	if (r < 0)
		return log_failure(r,
				   "the kernel refused the BPF programs: %s; Linux 6.1 or later is "
				   "needed, and --log-level debug shows its reason",
				   strerror(-r));
	return 0;
}

static int take_record(void *context, void *data, size_t size)
{
	struct capture *capture = context;
	capture->handle(capture->userdata, data, size);
	/* libbpf goes on for as long as records arrive; an error is the only way to end a batch. */
	capture->n_drained += size;
	return capture->n_drained < capture->ring_bytes ? 0 : -EAGAIN;
}

DEFINE_CLEANUP(struct capture *, capture_free)

int capture_new(struct capture **out, enum wait_capture wait_capture)
{
	_cleanup_(capture_freep) struct capture *capture = calloc(1, sizeof(*capture));
	if (!capture)
		return -ENOMEM;
	libbpf_set_print(log_libbpf);
	int r = check_clock();
	if (r >= 0)
		r = choose_wait_capture(wait_capture);
	if (r < 0)
		return r;
	capture->wait_capture = r;
	r = libbpf_num_possible_cpus();
	if (r < 0)
		return log_failure(r, "cannot count the CPUs: %s; mount /sys", strerror(-r));
	if (r > MAX_CPUS)
		return log_failure(-E2BIG,
				   "this machine may have %d CPUs, and the limit is %d; "
				   "boot with nr_cpus=%d",
				   r, MAX_CPUS, MAX_CPUS);
	capture->n_cpus = r;
	r = load(capture);
	if (r < 0)
		return r;

	capture->ring =
		ring_buffer__new(bpf_map__fd(capture->bpf->maps.ring), take_record, capture, NULL);
	if (!capture->ring)
		return log_failure(-errno, "cannot map the BPF ring: %m; raise the memory limit");
	r = timers_new(&capture->timers, capture->n_cpus,
		       bpf_program__fd(capture->bpf->progs.on_tick));
	if (r == -EACCES || r == -EPERM)
		return log_failure(r,
				   "the kernel does not permit perf events; run with CAP_PERFMON, "
				   "and with CAP_SYS_ADMIN too where kernel.perf_event_paranoid "
				   "is above 2");
	if (r < 0)
		return log_failure(r,
				   "cannot open a perf timer: %s; the kernel needs "
				   "CONFIG_PERF_EVENTS, and the daemon a descriptor for each CPU",
				   strerror(-r));
	*out = TAKE_PTR(capture);
	return 0;
}

void capture_free(struct capture *capture)
{
	if (capture->timers)
		timers_free(capture->timers);
	ring_buffer__free(capture->ring);
	nettraced_bpf__destroy(capture->bpf);
	free(capture);
}

struct shared_tables *capture_tables(const struct capture *capture)
{
	return &capture->bpf->bss->shared;
}

void capture_read_status(const struct capture *capture, struct capture_status *status)
{
	*status = (struct capture_status){ .wait_capture = capture->wait_capture };
	timers_count_cpus(capture->timers, &status->n_cpus_sampled, &status->n_cpus_unsampled);

	const struct cpu_state *cpus = capture_tables(capture)->cpus;
	for (unsigned i = 0; i < capture->n_cpus; i++)
		status->cost_ns += cpus[i].capture_ns + cpus[i].n_ticks * TICK_COST_NS;

	const size_t hash_entry_overhead = 64;
	for (struct bpf_map *map = NULL; (map = bpf_object__next_map(capture->bpf->obj, map));) {
		enum bpf_map_type type = bpf_map__type(map);
		bool hashed = type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_LRU_HASH;
		size_t entry = bpf_map__value_size(map) + (hashed ? hash_entry_overhead : 0);
		status->map_bytes += (uint64_t)bpf_map__max_entries(map) * MAX(entry, 1);
	}
}

static int set_attached(struct bpf_program *program, struct bpf_link **link, bool attached)
{
	if (!attached)
		return bpf_link__destroy(TAKE_PTR(*link));
	if (!*link)
		*link = bpf_program__attach(program);
	return *link ? 0 : -errno;
}

int capture_run(struct capture *capture, uint64_t timer_period_ns, bool waits)
{
	struct nettraced_bpf *bpf = capture->bpf;
	timers_set_period(capture->timers, timer_period_ns);
	/* In this order, no wait begins whose end would be missed. */
	int r = set_attached(bpf->progs.on_resume, &bpf->links.on_resume,
			     waits && capture->wait_capture == WAIT_CAPTURE_RESUME);
	return r < 0 ? r : set_attached(bpf->progs.on_switch, &bpf->links.on_switch, waits);
}

int capture_fd(const struct capture *capture)
{
	return bpf_map__fd(capture->bpf->maps.ring);
}

size_t capture_drain(struct capture *capture,
		     void (*handle)(void *userdata, const struct record *record, size_t size),
		     void *userdata)
{
	capture->handle = handle;
	capture->userdata = userdata;
	capture->n_drained = 0;
	ring_buffer__consume(capture->ring);
	return capture->n_drained;
}

static uint32_t new_ticket(struct capture *capture, const struct target_entry *entry)
{
	capture->n_tickets = capture->n_tickets % (UINT32_MAX / MAX_TARGETS) + 1;
	return capture->n_tickets * MAX_TARGETS +
	       (uint32_t)(entry - capture_tables(capture)->targets);
}

int capture_add_target(struct capture *capture, const struct process_identity *identity,
		       struct target_entry **out)
{
	struct target_entry *entries = capture_tables(capture)->targets;
	uint32_t index = 0;
	while (entries[index].ticket)
		if (++index == MAX_TARGETS)
			return -ENOSPC;
	struct target_entry *entry = &entries[index];
	*entry = (struct target_entry){ .identity = *identity };
	int r = bpf_map_update_elem(bpf_map__fd(capture->bpf->maps.target_of_pid),
				    &identity->kernel_pid, &index, BPF_ANY);
	if (r < 0)
		return r;
	entry->ticket = new_ticket(capture, entry);
	*out = entry;
	return 0;
}

/* A wait that outlasts our interest in it would keep its buffer for ever. */
static void release_wait_buffers(struct capture *capture)
{
	struct shared_tables *tables = capture_tables(capture);
	for (uint32_t i = 0; i < capture->bpf->rodata->n_wait_buffers; i++) {
		__u64 owner = tables->wait_buffer_owners[i];
		if (owner == WAIT_BUFFER_FREE || owner > MAX_THREADS)
			continue;
		uint32_t ticket = tables->threads[owner - 1].wall_ticket;
		if (!ticket || ticket != tables->targets[ticket % MAX_TARGETS].wall_ticket)
			__sync_bool_compare_and_swap(&tables->wait_buffer_owners[i], owner,
						     WAIT_BUFFER_FREE);
	}
}

void capture_remove_target(struct capture *capture, struct target_entry *entry)
{
	int map = bpf_map__fd(capture->bpf->maps.target_of_pid);
	uint32_t index;
	/* The pid may already be another target's. */
	if (bpf_map_lookup_elem(map, &entry->identity.kernel_pid, &index) == 0 &&
	    index == entry->ticket % MAX_TARGETS)
		bpf_map_delete_elem(map, &entry->identity.kernel_pid);
	entry->period_ns = 0;
	entry->ticket = 0;
	capture_ignore_waits(capture, entry);
}

void capture_ignore_waits(struct capture *capture, struct target_entry *entry)
{
	if (TAKE(entry->wall_ticket, 0))
		release_wait_buffers(capture);
}

void capture_follow_waits(struct capture *capture, struct target_entry *entry, uint64_t since_ns)
{
	entry->wall_since_ns = since_ns;
	__atomic_store_n(&entry->wall_ticket, new_ticket(capture, entry), __ATOMIC_RELEASE);
}

int capture_visit_threads(const struct capture *capture, enum thread_pass pass, pid_t pid,
			  pid_t tid, struct buffer *snapshots)
{
	const struct bpf_program *programs[] = {
		[THREADS_LIST] = capture->bpf->progs.list_threads,
		[THREADS_ENROL] = capture->bpf->progs.enrol_threads,
		[THREADS_SNAPSHOT] = capture->bpf->progs.snapshot_waits,
	};
	/* With neither, the kernel would visit every task on the host. */
	if (pid <= 0 || tid < 0)
		return -EINVAL;
	union bpf_iter_link_info filter = { .task = { .tid = tid, .pid = tid ? 0 : pid } };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &filter,
		    .iter_info_len = sizeof(filter));
	_cleanup_close_ int link =
		bpf_link_create(bpf_program__fd(programs[pass]), 0, BPF_TRACE_ITER, &options);
	if (link < 0)
		return link;
	_cleanup_close_ int iterator = bpf_iter_create(link);
	if (iterator < 0)
		return iterator;
	return buffer_read_fd(snapshots, iterator, SNAPSHOTS_MAX_BYTES);
}
