#include "daemon/capture/capture.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/capture/breakpoints.h"
#include "daemon/capture/timers.h"

#include <nettraced.skel.h>

struct capture {
	struct nettraced_bpf *bpf;
	struct ring_buffer *ring;
	struct timers *timers;
	struct breakpoint *breakpoints[N_BREAKPOINTS]; /* NULL unless they are enabled */
	struct target_table *targets;
	struct thread_reader *threads;
	enum wait_capture wait_capture;
	unsigned n_possible_cpus;
	struct map_sizes sizes;
	uint64_t n_dropped_urgent_seen;
	bool warned_of_scratch;

	/* Ticks on idle CPUs run no program but cost an interrupt, so ticks are calculated. */
	uint64_t timer_period_ns, ticks_counted_ns;
	double ticks_cost_ns; /* up to that time */

	/* During a drain. */
	void (*handle)(void *userdata, const struct record *record, size_t size);
	void *userdata;
	size_t n_drained;
};

static int take_record(void *context, void *data, size_t size)
{
	struct capture *capture = context;
	capture->handle(capture->userdata, data, size);
	/* libbpf goes on for as long as records arrive; an error is the only way to end a batch. */
	capture->n_drained += size;
	return capture->n_drained < capture->sizes.ring_bytes ? 0 : -EAGAIN;
}

static int count_possible_cpus(void)
{
	int r = libbpf_num_possible_cpus();
	if (r < 0)
		return log_failure(r, "cannot count the CPUs: %s; mount /sys", strerror(-r));
	if (r > MAX_CPUS)
		return log_failure(-E2BIG,
				   "this machine may have %d CPUs, and the limit is %d; "
				   "boot with nr_cpus=%d",
				   r, MAX_CPUS, MAX_CPUS);
	return r;
}

static int open_timers(struct capture *capture)
{
	int r = timers_new(&capture->timers, capture->n_possible_cpus,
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
	return 0;
}

DEFINE_CLEANUP(struct capture *, capture_free)

int capture_new(struct capture **out, enum wait_capture wait_capture)
{
	_cleanup_(capture_freep) struct capture *capture = calloc(1, sizeof(*capture));
	int r = capture ? count_possible_cpus() : -ENOMEM;
	if (r < 0)
		return r;
	capture->n_possible_cpus = r;
	capture->sizes =
		programs_size_maps(sysconf(_SC_NPROCESSORS_ONLN), capture->n_possible_cpus);
	capture->wait_capture = wait_capture;
	if ((r = programs_load(&capture->bpf, &capture->sizes, &capture->wait_capture)) < 0 ||
	    (r = open_timers(capture)) < 0)
		return r;

	struct nettraced_bpf *bpf = capture->bpf;
	capture->ring = ring_buffer__new(bpf_map__fd(bpf->maps.ring), take_record, capture, NULL);
	if (!capture->ring)
		return log_failure(-errno, "cannot map the BPF ring: %m; raise the memory limit");
	if ((r = target_table_new(&capture->targets, &bpf->bss->shared,
				  bpf_map__fd(bpf->maps.target_of_pid),
				  bpf->rodata->n_wait_buffers)) < 0 ||
	    (r = thread_reader_new(&capture->threads, bpf, capture->targets)) < 0)
		return log_failure(r, "cannot set up the BPF task iterators: %s", strerror(-r));
	*out = TAKE_PTR(capture);
	return 0;
}

void capture_free(struct capture *capture)
{
	for (size_t i = 0; i < N_BREAKPOINTS; i++)
		breakpoint_free(capture->breakpoints[i]);
	if (capture->timers)
		timers_free(capture->timers);
	thread_reader_free(capture->threads);
	target_table_free(capture->targets);
	ring_buffer__free(capture->ring);
	nettraced_bpf__destroy(capture->bpf);
	free(capture);
}

int capture_enable_breakpoints(struct capture *capture, bool opens_once)
{
	const struct bpf_program *programs[N_BREAKPOINTS] = {
		[BREAKPOINT_FOR_ALLOCATIONS] = capture->bpf->progs.on_allocation,
		[BREAKPOINT_FOR_THROWS] = capture->bpf->progs.on_throw,
	};
	for (enum breakpoint_use use = 0; use < N_BREAKPOINTS; use++) {
		const struct breakpoint_options options = { use, &capture->bpf->bss->shared,
							    bpf_program__fd(programs[use]),
							    capture->n_possible_cpus, opens_once };
		if (breakpoint_new(&capture->breakpoints[use], &options) < 0)
			return log_failure(-ENOMEM, "cannot set up the breakpoints: out of memory");
	}
	return 0;
}

bool capture_has_breakpoint(const struct capture *capture, enum breakpoint_use use)
{
	return capture->breakpoints[use] && !breakpoint_error(capture->breakpoints[use]);
}

void capture_claim(struct capture *capture, enum breakpoint_use use, const struct claim *claim)
{
	if (capture->breakpoints[use])
		breakpoint_claim(capture->breakpoints[use], claim);
}

void capture_withdraw_claims(struct capture *capture, uint32_t target_id)
{
	for (size_t i = 0; i < N_BREAKPOINTS && capture->breakpoints[i]; i++)
		breakpoint_withdraw(capture->breakpoints[i], target_id);
}

void capture_slow_breakpoints(struct capture *capture, unsigned slowdown)
{
	for (size_t i = 0; i < N_BREAKPOINTS && capture->breakpoints[i]; i++)
		breakpoint_set_slowdown(capture->breakpoints[i], slowdown);
}

struct target_table *capture_target_table(const struct capture *capture)
{
	return capture->targets;
}

struct thread_reader *capture_thread_reader(const struct capture *capture)
{
	return capture->threads;
}

struct shared_tables *capture_shared_tables(const struct capture *capture)
{
	return &capture->bpf->bss->shared;
}

/* A new period, or a new measure of an interrupt, must not change what earlier ticks have cost. */
static void count_ticks(struct capture *capture)
{
	unsigned n_sampled = timers_count_sampled(capture->timers);
	uint64_t now = clock_now(), elapsed_ns = now - TAKE(capture->ticks_counted_ns, now);
	if (capture->timer_period_ns)
		capture->ticks_cost_ns += n_sampled * (double)elapsed_ns /
					  (double)capture->timer_period_ns *
					  (double)timers_interrupt_ns(capture->timers);
}

unsigned capture_count_cpus(const struct capture *capture)
{
	return MAX(timers_count_sampled(capture->timers) + timers_count_unsampled(capture->timers),
		   1);
}

void capture_read_status(struct capture *capture, struct capture_status *status)
{
	count_ticks(capture);
	*status = (struct capture_status){ .wait_capture = capture->wait_capture,
					   .n_cpus_sampled = timers_count_sampled(capture->timers),
					   .n_cpus_unsampled =
						   timers_count_unsampled(capture->timers) };

	status->cost_ns = (uint64_t)capture->ticks_cost_ns;
	for (unsigned i = 0; i < capture->n_possible_cpus; i++)
		status->cost_ns += capture->bpf->bss->shared.cpus[i].capture_ns;
	for (size_t i = 0; i < N_BREAKPOINTS && capture->breakpoints[i]; i++)
		status->cost_ns += breakpoint_cost_ns(capture->breakpoints[i]);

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
	count_ticks(capture);
	capture->timer_period_ns = timer_period_ns;
	timers_set_period(capture->timers, timer_period_ns);
	return capture->wait_capture == WAIT_CAPTURE_RESUME
		       ? set_attached(bpf->progs.on_resume, &bpf->links.on_resume, waits)
		       : set_attached(bpf->progs.on_switch, &bpf->links.on_switch, waits);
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
	if (capture->bpf->bss->shared.n_scratch_cpus > capture->sizes.n_scratch_cpus &&
	    !TAKE(capture->warned_of_scratch, true))
		log_warning("more CPUs have come online than the daemon kept room for, and samples "
			    "on them are [lost]; restart nettraced");
	return capture->n_drained;
}

bool capture_take_missed_processes(struct capture *capture)
{
	uint64_t n_dropped = capture->bpf->bss->shared.n_dropped_urgent;
	return TAKE(capture->n_dropped_urgent_seen, n_dropped) != n_dropped;
}
