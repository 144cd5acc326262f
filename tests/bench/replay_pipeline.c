#include "tests/bench/replay_pipeline.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/workers.h"
#include "daemon/export/stream.h"
#include "daemon/profiler/pace.h"
#include "daemon/profiler/resampler.h"
#include "daemon/recorder/encoder.h"

#include <poll.h>
#include <sys/socket.h>

#define PERIOD_NS grid_period(NS_PER_MS)
/* A cycle gives out only what is older than a margin, which this is beyond. */
#define FLUSH_NS (50 * NS_PER_MS)
/* The batches of a worker that is never idle grow, until records are lost at twice this size. */
#define BACKLOG_BYTES (INBOX_MAX_BYTES / 2)

struct rig {
	const struct replay_records *records;
	struct unwinder *unwinder;
	struct pipeline pipeline;
	struct sample_counters counters;
	struct cause_status causes;
	struct pipeline_totals totals;
	struct job job;
	bool has_job;

	struct subscription *session, *recording;
	struct stream *stream;
	struct encoder encoder;
	struct buffer output;
	int sockets[2];
	pthread_t client;

	uint64_t first_tick_ns; /* of the pass */
	size_t n_ticks;		/* that it has sent */
	struct replay_result *result;
};

static void *read_stream(void *userdata)
{
	static char bytes[64 << 10];
	while (read(*(int *)userdata, bytes, sizeof(bytes)) > 0)
		;
	return NULL;
}

static void write_sample(void *userdata, const struct sample *sample)
{
	struct rig *rig = userdata;
	stream_add_sample(rig->stream, sample, NULL);
	if (sample->activity != ACTIVITY_RUNNING)
		return;
	uint64_t place = hash_mix(sample->time_ns - rig->first_tick_ns, sample->tid);
	rig->result->digest += hash_mix(hash_mix(place, 0), sample->stack->hash);
	rig->result->n_samples++;
}

static void send_stream(void *userdata, uint64_t time_ns, uint64_t n_lost)
{
	struct rig *rig = userdata;
	nettrace_writer_flush(stream_nettrace(rig->stream));
	if (write(rig->sockets[0], rig->output.bytes, rig->output.size) !=
	    (ssize_t)rig->output.size)
		abort();
	buffer_clear(&rig->output);
}

static void record_sample(void *userdata, const struct sample *sample)
{
	encoder_add(&((struct rig *)userdata)->encoder, sample);
}

static void ignore_progress(void *userdata, uint64_t time_ns, uint64_t n_lost)
{
}

static void ignore(struct publisher *publisher)
{
}

static void ignore_wish(struct publisher *publisher, uint64_t delay_ns)
{
}

static int subscribe(struct rig *rig)
{
	static const struct subscription_options session = { MODE_WALL, .interval_ns = NS_PER_MS };
	static const struct subscription_options recording = { MODE_WALL, 10 * NS_PER_MS,
							       .background = true };
	static const struct sample_sink stream = { write_sample, .progress = send_stream };
	static const struct sample_sink history = { record_sample, .progress = ignore_progress };
	struct publisher *publisher = &rig->pipeline.publisher;

	encoder_start_segment(&rig->encoder);
	int r = stream_new(&rig->stream, &rig->output,
			   &(struct stream_options){ .command_line = "", .with_causes = true });
	r = r ?: publisher_subscribe(publisher, &rig->session, &session, &stream, rig);
	r = r ?: publisher_subscribe(publisher, &rig->recording, &recording, &history, rig);
	rig->pipeline.period_ns = PERIOD_NS;
	timeline_set_period(&publisher->timeline, PERIOD_NS, clock_now());
	return r;
}

static void rig_deinit(struct rig *rig)
{
	if (rig->session)
		subscription_free(rig->session);
	if (rig->recording)
		subscription_free(rig->recording);
	stream_freep(&rig->stream);
	encoder_deinit(&rig->encoder);
	pipeline_deinit(&rig->pipeline);
	unwinder_free(rig->unwinder);
	buffer_deinit(&rig->output);
	close(rig->sockets[0]);
	pthread_join(rig->client, NULL);
	close(rig->sockets[1]);
}

static int rig_init(struct rig *rig, const struct replay_source *source)
{
	static const struct publisher_hooks hooks = { ignore, ignore_wish, ignore, ignore };
	rig->records = source->records;
	pipeline_init(&rig->pipeline, &hooks, (struct payer){ 0 }, &rig->counters, &rig->causes,
		      &rig->totals);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, rig->sockets) < 0 ||
	    pthread_create(&rig->client, NULL, read_stream, &rig->sockets[1]) != 0)
		abort();
	int r = unwinder_new(&rig->unwinder, source->process, source->natives,
			     &(struct runtime_info){ 0 });
	rig->pipeline.batch.observer.unwinder = rig->unwinder;
	return r ?: subscribe(rig);
}

static uint64_t next_tick(const struct rig *rig)
{
	return rig->first_tick_ns + rig->n_ticks * PERIOD_NS;
}

/* How many ticks bring that many bytes, unless the next cycle comes first. */
static size_t count_ticks(const struct rig *rig, size_t bytes)
{
	const struct replay_records *records = rig->records;
	size_t tick_bytes = records->bytes.size / records->n_ticks;
	return MIN(bytes / tick_bytes + 1, pace_of(&rig->pipeline) / PERIOD_NS);
}

/* The times are written as the records are sent, which a real event loop has no need to do. */
static void send_tick(struct rig *rig, uint64_t taken_ns)
{
	const struct replay_records *records = rig->records;
	size_t first = rig->n_ticks % records->n_ticks * REPLAY_CPUS;
	for (size_t i = first; i < first + REPLAY_CPUS; i++) {
		struct stack_record *record = replay_record(records, i);
		record->time_ns = taken_ns;
		record->record.period_ns = PERIOD_NS;
		record->record.from_ns = next_tick(rig);
		record->record.to_ns = next_tick(rig) + PERIOD_NS;
		pipeline_add_record(&rig->pipeline, &record->record,
				    records->offsets[i + 1] - records->offsets[i]);
	}
	rig->n_ticks++;
}

static void run_batch(struct job *job)
{
	struct rig *rig = CONTAINER_OF(job, struct rig, job);
	uint64_t started_ns = clock_now();
	rig->result->n_lanes = MAX(rig->result->n_lanes, MAX(rig->pipeline.batch.lanes.count, 1));
	batch_run(&rig->pipeline.batch);
	rig->result->batches_ns += clock_now() - started_ns;
}

static void finish_batch(struct job *job)
{
	struct rig *rig = CONTAINER_OF(job, struct rig, job);
	pipeline_finish_batch(&rig->pipeline);
	rig->has_job = false;
}

/* Without `workers`, the caller runs the batch. */
static void run_cycle(struct rig *rig, uint64_t now_ns, struct workers *workers)
{
	pipeline_begin_cycle(&rig->pipeline, now_ns);
	if (!pipeline_end_cycle(&rig->pipeline))
		return;
	rig->job = (struct job){ .run = run_batch, .done = finish_batch };
	rig->has_job = true;
	if (workers)
		return workers_submit(workers, &rig->job);
	run_batch(&rig->job);
	finish_batch(&rig->job);
}

static void start_pass(struct rig *rig, struct replay_result *result)
{
	uint64_t now = MAX(clock_now(), rig->pipeline.cycle_ns);
	rig->first_tick_ns = tick_after(now + PERIOD_NS, PERIOD_NS);
	rig->n_ticks = 0;
	rig->result = result;
	*result = (struct replay_result){ .elapsed_ns = clock_now(),
					  .loop_cpu_ns = clock_read(CLOCK_THREAD_CPUTIME_ID),
					  .cpu_ns = clock_read(CLOCK_PROCESS_CPUTIME_ID) };
}

static void end_pass(struct rig *rig)
{
	struct replay_result *result = rig->result;
	run_cycle(rig, next_tick(rig) + FLUSH_NS, NULL);
	result->elapsed_ns = clock_now() - result->elapsed_ns;
	result->loop_cpu_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - result->loop_cpu_ns;
	result->cpu_ns = clock_read(CLOCK_PROCESS_CPUTIME_ID) - result->cpu_ns;
	for (enum loss loss = 0; loss < N_LOSSES; loss++)
		result->n_lost += TAKE(rig->counters.n_lost[loss], 0);
}

int replay_at_full_speed(const struct replay_source *source, unsigned n_lanes,
			 struct replay_result results[2])
{
	_cleanup_(rig_deinit) struct rig rig = { 0 };
	struct batch *batch = &rig.pipeline.batch;
	size_t n_ticks = source->records->n_ticks;
	int r = rig_init(&rig, source);

	batch->lanes.limit = n_lanes;
	for (size_t pass = 0; r == 0 && pass < 2; pass++) {
		/* The ticks run ahead of the clock, but no sample is newer than what names it. */
		uint64_t taken_ns = clock_now();
		start_pass(&rig, &results[pass]);
		while (rig.n_ticks < n_ticks) {
			for (size_t n = count_ticks(&rig, BACKLOG_BYTES);
			     n > 0 && rig.n_ticks < n_ticks; n--)
				send_tick(&rig, taken_ns);
			lanes_resize(&batch->lanes, &batch->observer, n_lanes);
			batch->stack_copies.swept_ns = next_tick(&rig); /* or they would seem old */
			run_cycle(&rig, next_tick(&rig), NULL);
		}
		end_pass(&rig);
	}
	return r;
}

static void wait_for_job(struct workers *workers, uint64_t timeout_ns)
{
	struct timespec timeout = { (time_t)(timeout_ns / NS_PER_SECOND),
				    (long)(timeout_ns % NS_PER_SECOND) };
	if (ppoll(&(struct pollfd){ workers_fd(workers), .events = POLLIN }, 1, &timeout, NULL) > 0)
		workers_dispatch(workers);
}

DEFINE_CLEANUP(struct workers *, workers_free)

int replay_in_real_time(const struct replay_source *source, uint64_t duration_ns,
			struct replay_result *result)
{
	_cleanup_(rig_deinit) struct rig rig = { 0 };
	_cleanup_(workers_freep) struct workers *workers = NULL;
	int r = rig_init(&rig, source) ?: workers_new(&workers, 2);
	if (r < 0)
		return r;

	start_pass(&rig, result);
	while (rig.n_ticks * PERIOD_NS < duration_ns) {
		size_t n_ticks = count_ticks(&rig, INBOX_URGENT_BYTES);
		uint64_t due_ns = next_tick(&rig) + n_ticks * PERIOD_NS;
		for (uint64_t now; (now = clock_now()) < due_ns;)
			wait_for_job(workers, due_ns - now);
		while (n_ticks-- > 0)
			send_tick(&rig, next_tick(&rig));
		if (!rig.has_job)
			run_cycle(&rig, due_ns, workers);
	}
	while (rig.has_job)
		wait_for_job(workers, NS_PER_SECOND);
	end_pass(&rig);
	return 0;
}
