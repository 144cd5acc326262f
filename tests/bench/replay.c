/*
 * replay PID COUNT [LANES SECONDS]: samples a process, and then unwinds, names and encodes the
 * samples three times, each from empty caches but for the ELF tables that all targets share. The
 * first pass saves the memory that it reads, the second has only that copy, and the third is timed
 * against the live process, system calls and all.
 *
 * With LANES, it then stops the process, and sends the samples through the daemon's pipeline as if
 * from 64 CPUs: at full speed in one lane and in that many, and then for SECONDS in real time.
 * It prints one line of JSON.
 */
#include "base/clock.h"
#include "base/log.h"
#include "daemon/export/stream.h"
#include "daemon/profiler/lanes.h"
#include "tests/bench/replay_memory.h"
#include "tests/bench/replay_pipeline.h"
#include "tests/bench/replay_samples.h"

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>

#define BATCH_SAMPLES 1000 /* 16 ms of 64 cores */
#define STOP_PAUSE_US 100000

DEFINE_CLEANUP(struct process *, process_free)

struct pass {
	struct unwinder *unwinder;
	uint64_t *hashes; /* of each sample's stack */
	size_t n_samples, n_frames, n_complete;
	uint64_t cpu_ns;
};

static void pass_deinit(struct pass *pass)
{
	unwinder_free(pass->unwinder);
	free(pass->hashes);
}

static int replay_sample(struct pass *pass, const struct raw_sample *recorded, const uint8_t *end,
			 uint64_t start_ns, struct stream *stream)
{
	const uint8_t *next = (const uint8_t *)recorded + recorded->size;
	struct unwind_input input = {
		.time_ns = start_ns,
		.tid = recorded->tid,
		.registers = &recorded->registers,
		.windows = { { recorded->registers.values[REGISTER_SP],
			       recorded->size - sizeof(*recorded),
			       (const uint8_t *)(recorded + 1) } },
		.next_bytes = next,
		.next_size = end - next,
	};
	enum unwind_stop stop;
	_cleanup_(stack_unrefp) struct stack *stack =
		unwinder_unwind(pass->unwinder, &input, &stop);
	if (!stack)
		return -ENOMEM;
	pass->hashes[pass->n_samples++] = stack->hash;
	pass->n_frames += stack->n_frames;
	pass->n_complete += stop == UNWIND_COMPLETE;

	struct sample sample = { start_ns + pass->n_samples * NS_PER_MS,
				 recorded->tid,
				 SAMPLE_TYPE_MANAGED,
				 ACTIVITY_RUNNING,
				 stack,
				 NULL };
	stream_add_sample(stream, &sample, NULL);
	return 0;
}

static int run_pass(struct pass *pass, const struct process *process,
		    const struct target_memory *memory, struct native_cache *natives,
		    const struct buffer *samples, size_t count)
{
	_cleanup_(buffer_deinit) struct buffer output = { 0 };
	_cleanup_(stream_freep) struct stream *stream = NULL;
	struct runtime_info info;

	pass->hashes = calloc(count, sizeof(*pass->hashes));
	int r = unwinder_new_with_memory(&pass->unwinder, process, memory, natives, &info);
	r = r ?: stream_new(&stream, &output, &(struct stream_options){ .command_line = "" });
	if (r < 0 || !pass->hashes)
		return log_failure(r ?: -ENOMEM, "cannot unwind: %s %s", strerror(-r), info.reason);

	uint64_t start_ns = clock_now(), cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	for (const uint8_t *at = samples->bytes; r == 0 && pass->n_samples < count;) {
		const struct raw_sample *recorded = (const struct raw_sample *)at;
		if (pass->n_samples % BATCH_SAMPLES == 0) {
			unwinder_refresh(pass->unwinder);
			buffer_clear(&output);
		}
		r = replay_sample(pass, recorded, samples->bytes + samples->size, start_ns, stream);
		at += recorded->size;
	}
	stream_finish(stream);
	pass->cpu_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
	return r;
}

static void print_result(const char *name, const struct replay_result *result)
{
	printf(", \"%s\": {\"samples\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"digest\": %" PRIu64
	       ", \"elapsed_ns\": %" PRIu64 ", \"batches_ns\": %" PRIu64
	       ", \"loop_cpu_ns\": %" PRIu64 ", \"cpu_ns\": %" PRIu64 ", \"lanes\": %u}",
	       name, result->n_samples, result->n_lost, result->digest, result->elapsed_ns,
	       result->batches_ns, result->loop_cpu_ns, result->cpu_ns, result->n_lanes);
}

/* The process is stopped, so that it leaves its CPU to a lane, and its code stays as it is. */
static int replay_pipeline(pid_t pid, const struct replay_source *source, unsigned n_lanes,
			   uint64_t duration_ns)
{
	struct replay_result alone[2], shared[2], paced;
	kill(pid, SIGSTOP);
	usleep(STOP_PAUSE_US);
	int r = replay_at_full_speed(source, 1, alone);
	r = r ?: replay_at_full_speed(source, n_lanes, shared);
	r = r ?: replay_in_real_time(source, duration_ns, &paced);
	kill(pid, SIGCONT);
	if (r < 0)
		return log_failure(r, "cannot replay the records: %s", strerror(-r));
	printf(", \"record_bytes\": %zu", source->records->bytes.size);
	print_result("alone", &alone[0]);
	print_result("alone_again", &alone[1]);
	print_result("shared", &shared[0]);
	print_result("shared_again", &shared[1]);
	print_result("paced", &paced);
	return 0;
}

static int replay(pid_t pid, size_t count, unsigned n_lanes, uint64_t duration_ns)
{
	_cleanup_(process_freep) struct process *process = NULL;
	_cleanup_(native_cache_freep) struct native_cache *natives = NULL;
	_cleanup_(buffer_deinit) struct buffer samples = { 0 };
	_cleanup_(saved_memory_deinit) struct saved_memory saved = { 0 };
	_cleanup_(pass_deinit) struct pass first = { 0 }, second = { 0 }, timed = { 0 };
	_cleanup_(replay_records_deinit) struct replay_records records = { 0 };
	const struct target_memory recorded = { saved_memory_read, &saved };

	int r = process_open(&process, pid, NULL) ?: native_cache_new(&natives);
	if (r < 0)
		return log_failure(r, "cannot open pid %d: %s", pid, strerror(-r));
	saved.live = process_memory(process);
	r = take_samples(pid, count, &samples);
	r = r ?: run_pass(&first, process, &recorded, natives, &samples, count);
	uint64_t n_reads = saved.n_reads;
	saved.live = NULL;
	r = r ?: run_pass(&second, process, &recorded, natives, &samples, count);
	r = r ?: run_pass(&timed, process, process_memory(process), natives, &samples, count);
	if (r < 0)
		return r;

	size_t n_same = 0;
	for (size_t i = 0; i < count; i++)
		n_same += first.hashes[i] == second.hashes[i];
	printf("{\"samples\": %zu, \"frames\": %zu, \"complete\": %zu, \"same_from_recording\": "
	       "%zu, "
	       "\"reads\": %" PRIu64 ", \"recorded_cpu_ns\": %" PRIu64
	       ", \"live_cpu_ns\": %" PRIu64,
	       count, second.n_frames, second.n_complete, n_same, n_reads, second.cpu_ns,
	       timed.cpu_ns);
	if (n_lanes > 0)
		r = replay_records_make(&records, &samples, count)
			    ?: replay_pipeline(
				       pid, &(struct replay_source){ process, natives, &records },
				       n_lanes, duration_ns);
	puts("}");
	return r;
}

int main(int argc, char **argv)
{
	int count = argc == 3 || argc == 5 ? atoi(argv[2]) : 0;
	int n_lanes = argc == 5 ? atoi(argv[3]) : 0, seconds = argc == 5 ? atoi(argv[4]) : 0;
	if (count < REPLAY_CPUS || atoi(argv[1]) <= 0 || n_lanes < 0 || n_lanes > LANES_MAX)
		return log_failure(2, "usage: replay PID COUNT [LANES SECONDS]");
	/* The daemon's main() does the same. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
	return replay(atoi(argv[1]), (size_t)count, (unsigned)n_lanes, seconds * NS_PER_SECOND) < 0;
}
