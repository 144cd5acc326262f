#include "daemon/capture/programs.h"

#include "base/log.h"
#include "bpf/records.h"
#include "daemon/arch/arch.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <nettraced.skel.h>

#define RING_BYTES_PER_CPU (4 << 20)
#define RING_BYTES_MAX (64 << 20)
#define WAIT_BUFFERS_PER_CPU 64
/* This many CPUs can be brought online while the daemon runs. */
#define SPARE_CPUS 16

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

static int check_kernel(void)
{
	struct utsname system;
	if (uname(&system) == 0 && strverscmp(system.release, ARCH_OLDEST_KERNEL) < 0)
		return log_failure(-EOPNOTSUPP,
				   "Linux %s is too old; run " ARCH_OLDEST_KERNEL " or later",
				   system.release);
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return log_failure(-EOPNOTSUPP,
				   "the kernel offers no BTF in /sys/kernel/btf/vmlinux; run one "
				   "built with CONFIG_DEBUG_INFO_BTF=y, with /sys mounted");
	return 0;
}

static int choose_wait_capture(enum wait_capture wanted)
{
	if (wanted == WAIT_CAPTURE_SWITCH_OUT)
		return wanted;
	if (libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) > 0)
		return WAIT_CAPTURE_RESUME;
	if (wanted == WAIT_CAPTURE_RESUME)
		return log_failure(-EOPNOTSUPP, "this kernel has no sched_exit_tp tracepoint; set "
						"wait-capture to auto or switch-out");
	return WAIT_CAPTURE_SWITCH_OUT;
}

struct map_sizes programs_size_maps(unsigned n_online_cpus, unsigned n_possible_cpus)
{
	size_t ring_bytes = RING_BYTES_PER_CPU;
	while (ring_bytes < MIN((size_t)n_online_cpus * RING_BYTES_PER_CPU, RING_BYTES_MAX))
		ring_bytes *= 2;
	return (struct map_sizes){
		.ring_bytes = ring_bytes,
		.ring_wakeup_bytes = MIN(ring_bytes / 4, RING_WAKEUP_BYTES_MAX),
		.n_scratch_cpus = MIN(n_online_cpus + SPARE_CPUS, n_possible_cpus),
		.n_wait_buffers = MIN((n_online_cpus + 2) * WAIT_BUFFERS_PER_CPU, MAX_WAIT_BUFFERS),
	};
}

/* Every supported kernel accepts this program, which reads no bytes, unless it is locked down. */
static bool is_locked_down(void)
{
	const struct bpf_insn program[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X,
		  .dst_reg = BPF_REG_1,
		  .src_reg = BPF_REG_10 },
		/* NOLINTNEXTLINE(misc-redundant-expression): the kernel defines both as 0. */
		{ .code = BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = BPF_REG_1, .imm = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	_cleanup_close_ int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", program,
					       ARRAY_SIZE(program), NULL);
	return fd == -EINVAL;
}

static int explain_refusal(int error)
{
	if (error == -EPERM)
		return log_failure(error,
				   "the kernel does not permit loading BPF programs; run with "
				   "CAP_BPF and CAP_PERFMON, outside any user namespace, and "
				   "allow the bpf system call");
	if (is_locked_down())
		return log_failure(error,
				   "kernel lockdown forbids BPF programs to read the kernel's "
				   "memory; boot with lockdown=integrity instead of "
				   "lockdown=confidentiality");
	return log_failure(
		error,
		"the kernel refused the BPF programs: %s; --log-level debug shows its reason",
		strerror(-error));
}

static void configure(struct nettraced_bpf *bpf, const struct map_sizes *sizes,
		      enum wait_capture wait_capture)
{
	bpf->rodata->ring_bytes = sizes->ring_bytes;
	bpf->rodata->ring_wakeup_bytes = sizes->ring_wakeup_bytes;
	bpf_map__set_max_entries(bpf->maps.ring, sizes->ring_bytes);
	bpf_map__set_max_entries(bpf->maps.scratches, 2 * sizes->n_scratch_cpus);
	if (wait_capture == WAIT_CAPTURE_SWITCH_OUT) {
		bpf->rodata->n_wait_buffers = sizes->n_wait_buffers;
		bpf_map__set_max_entries(bpf->maps.wait_buffers, sizes->n_wait_buffers);
	}
	bpf_program__set_autoload(bpf->progs.on_switch, wait_capture == WAIT_CAPTURE_SWITCH_OUT);
	bpf_program__set_autoload(bpf->progs.on_resume, wait_capture == WAIT_CAPTURE_RESUME);
	bpf_program__set_autoattach(bpf->progs.on_switch, false);
	bpf_program__set_autoattach(bpf->progs.on_resume, false);
	bpf_program__set_autoattach(bpf->progs.find_wakeups, false);
	bpf_program__set_autoattach(bpf->progs.list_threads, false);
	bpf_program__set_autoattach(bpf->progs.follow_threads, false);
	bpf_program__set_autoattach(bpf->progs.snapshot_waits, false);
}

DEFINE_CLEANUP(struct nettraced_bpf *, nettraced_bpf__destroy)

int programs_load(struct nettraced_bpf **out, const struct map_sizes *sizes,
		  enum wait_capture *wait_capture)
{
	libbpf_set_print(log_libbpf);
	int r;
	if ((r = check_clock()) < 0 || (r = check_kernel()) < 0 ||
	    (r = choose_wait_capture(*wait_capture)) < 0)
		return r;
	*wait_capture = r;

	struct stat pid_namespace;
	if (stat("/proc/self/ns/pid", &pid_namespace) < 0)
		return log_failure(-errno, "cannot read /proc/self/ns/pid: %m; mount /proc");
	_cleanup_(nettraced_bpf__destroyp) struct nettraced_bpf *bpf = nettraced_bpf__open();
	if (!bpf)
		return log_failure(-errno, "cannot open the BPF programs: %m");
	bpf->rodata->daemon_pid_namespace = pid_namespace.st_ino;
	configure(bpf, sizes, *wait_capture);
	if ((r = nettraced_bpf__load(bpf)) < 0 || (r = nettraced_bpf__attach(bpf)) < 0)
		return explain_refusal(r);
	*out = TAKE_PTR(bpf);
	return 0;
}
