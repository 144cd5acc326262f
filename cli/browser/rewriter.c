#include "cli/browser/rewriter.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/browser/origins.h"
#include "proto/provider_sampler.h"
#include "proto/trace_reader.h"
#include "proto/trace_writer.h"

/* The runtime has one thread, whose id means nothing outside the page. */
#define THREAD_ID 1
#define TIME_MAX_NS (UINT64_C(366) * 24 * 3600 * NS_PER_SECOND)
#define FLUSH_NS (100 * NS_PER_MS)
/* No more samples than this are kept in one interval. */
#define THINNED_PER_INTERVAL 4
/* The sampler is running away if this many are dropped between two that are kept. */
#define RUNAWAY_SAMPLES 50
#define RUNAWAY_TOLERATED_NS (100 * NS_PER_MS)
#define RUNAWAY_CURE                                                                               \
	"give the page a finer clock, by serving it with the headers "                             \
	"'Cross-Origin-Opener-Policy: same-origin' and "                                           \
	"'Cross-Origin-Embedder-Policy: require-corp'"
/*
 * When a session stops, the runtime drops the events of its clock's present tick, which lasts up
 * to 0.1 ms in a browser. The last four of a rundown name nothing that we need.
 */
#define RUNDOWN_SPARE_EVENTS 4
#define EVENTS_PER_TICK_MAX 1000

struct rewriter {
	struct buffer *output;
	struct nettrace_reader *rundown, *samples;
	struct trace_reader *names;
	struct trace_writer *writer; /* NULL until the samples' header */
	char origin[ORIGIN_MAX_BYTES + 1];
	char program[FUNCTION_TEXT_MAX];
	uint64_t n_rundown_lost;
	bool has_all_names;

	uint64_t interval_ns;
	uint64_t tid;
	uint64_t last_ns;     /* of the last sample that was kept; 0 while there is none */
	uint64_t last_gap_ns; /* the latest time between two samples that was believed */
	uint64_t next_flush_ns;
	uint64_t sampled_ns, runaway_ns;
	uint64_t n_samples, n_unnamed;
	uint64_t n_dropped; /* since the last sample that was kept */
	uint64_t n_lost;    /* since the last event */
};

int rewriter_new(struct rewriter **out, struct buffer *output, const char *origin)
{
	_cleanup_(rewriter_freep) struct rewriter *rewriter = calloc(1, sizeof(*rewriter));
	if (!rewriter || nettrace_reader_new(&rewriter->samples) < 0 ||
	    trace_reader_new(&rewriter->names) < 0)
		return -ENOMEM;
	rewriter->output = output;
	snprintf(rewriter->origin, sizeof(rewriter->origin), "%s", origin);
	*out = TAKE_PTR(rewriter);
	return 0;
}

void rewriter_free(struct rewriter *rewriter)
{
	nettrace_reader_freep(&rewriter->rundown);
	nettrace_reader_freep(&rewriter->samples);
	trace_reader_freep(&rewriter->names);
	trace_writer_freep(&rewriter->writer);
	free(rewriter);
}

bool rewriter_has_all_names(const struct rewriter *rewriter)
{
	return rewriter->has_all_names;
}

static void write_stack(struct rewriter *rewriter, uint64_t time_ns, enum sample_type type,
			const uint64_t *addresses, size_t n_addresses)
{
	struct nettrace_writer *nettrace = trace_writer_nettrace(rewriter->writer);
	uint64_t hash = hash_bytes(0, addresses, n_addresses * sizeof(*addresses));
	uint32_t id = nettrace_writer_find_stack(nettrace, hash)
			      ?: nettrace_writer_add_stack(nettrace, hash, addresses, n_addresses);
	trace_writer_add_sample(rewriter->writer, time_ns, THREAD_ID, type, id);
}

static void write_gap(struct rewriter *rewriter, uint64_t time_ns, enum activity activity)
{
	uint64_t leaf = trace_writer_activity_address(rewriter->writer, activity);
	write_stack(rewriter, time_ns, SAMPLE_TYPE_EXTERNAL, &leaf, 1);
}

/*
 * Ends the last sample's time, if `until_ns` is too far for it to reach. The sampler counts calls
 * and loop turns, so the app then most likely ran for as long as between the two samples before.
 */
static void close_last_sample(struct rewriter *rewriter, uint64_t until_ns, enum activity gap)
{
	uint64_t length_ns = until_ns - rewriter->last_ns;
	if (rewriter->n_samples == 0)
		return;
	if (length_ns > REWRITER_GAP_INTERVALS * rewriter->interval_ns) {
		length_ns = MIN(rewriter->last_gap_ns, rewriter->interval_ns);
		write_gap(rewriter, rewriter->last_ns + length_ns, gap);
	} else {
		rewriter->last_gap_ns = length_ns;
	}
	rewriter->sampled_ns += length_ns;
	if (TAKE(rewriter->n_dropped, 0) < RUNAWAY_SAMPLES)
		return;
	bool was_tolerated = rewriter->runaway_ns <= RUNAWAY_TOLERATED_NS;
	rewriter->runaway_ns += length_ns;
	if (was_tolerated && rewriter->runaway_ns > RUNAWAY_TOLERATED_NS)
		log_warning("the app's sampler is running away, which slows the app until we stop");
}

static void write_sample(struct rewriter *rewriter, const struct nettrace_item *item,
			 uint64_t time_ns, enum sample_type type)
{
	static const struct function unknown = MARKER_FUNCTION(unknown, 1, "[unknown]");
	static const struct function truncated = MARKER_FUNCTION(truncated, 2, "[truncated]");
	uint64_t addresses[REWRITER_MAX_FRAMES + 1];
	size_t n_frames = MIN(item->n_frames, REWRITER_MAX_FRAMES);
	bool is_named = true;
	for (size_t i = 0; i < n_frames; i++) {
		struct function function;
		bool is_known = item->stack[i] < TRACE_ADDRESS_BASE &&
				trace_reader_find_function(rewriter->names, item->stack[i],
							   item->event.time, &function);
		is_named &= is_known;
		const struct frame frame =
			is_known ? (struct frame){ function.hash, &function, NULL } : unknown.frame;
		addresses[i] = trace_writer_address(rewriter->writer, &frame);
	}
	if (n_frames == REWRITER_MAX_FRAMES)
		addresses[n_frames++] = trace_writer_address(rewriter->writer, &truncated.frame);
	write_stack(rewriter, time_ns, type, addresses, n_frames);
	rewriter->n_samples++;
	rewriter->n_unnamed += !is_named;
	rewriter->last_ns = time_ns;
}

static int add_sample(struct rewriter *rewriter, const struct nettrace_item *item,
		      enum sample_type type)
{
	const struct nettrace_header *header = nettrace_reader_header(rewriter->samples);
	uint64_t ticks = item->event.time - MIN(header->sync_ticks, item->event.time);
	uint64_t time_ns =
		MIN((unsigned __int128)ticks * NS_PER_SECOND / MAX(header->ticks_per_second, 1),
		    TIME_MAX_NS);
	/* The runtime starts every session with one sample that has no stack. */
	if (item->n_frames == 0)
		return 0;
	if (rewriter->n_samples > 0 && item->event.tid != rewriter->tid)
		return -EOPNOTSUPP;
	rewriter->tid = item->event.tid;
	if (rewriter->n_samples > 0 &&
	    time_ns < rewriter->last_ns + rewriter->interval_ns / THINNED_PER_INTERVAL) {
		rewriter->n_dropped++;
		return 0;
	}
	close_last_sample(rewriter, time_ns, rewriter->n_lost ? ACTIVITY_LOST : ACTIVITY_OFF_CPU);
	nettrace_writer_add_loss(trace_writer_nettrace(rewriter->writer),
				 TAKE(rewriter->n_lost, 0));
	write_sample(rewriter, item, time_ns, type);
	return 0;
}

static int start_trace(struct rewriter *rewriter, const struct nettrace_header *given)
{
	rewriter->interval_ns = rewriter->last_gap_ns =
		MIN(MAX(given->sampling_rate_ns, SAMPLER_INTERVAL_MIN_NS), SAMPLER_INTERVAL_MAX_NS);
	const struct nettrace_header header = { .sync_unix_ns = given->sync_unix_ns,
						.pid = given->pid,
						.n_cpus = 1,
						.sampling_rate_ns = rewriter->interval_ns };
	const char *name = *rewriter->program ? rewriter->program : "browser";
	char pid[sizeof("4294967295")];
	snprintf(pid, sizeof(pid), "%u", given->pid);
	int r = trace_writer_new(&rewriter->writer, rewriter->output, &header,
				 &(struct trace_process){ name, "Browser", "wasm32" });
	if (r < 0)
		return r;
	trace_writer_add_source(
		rewriter->writer,
		&(struct trace_source){ name, pid, rewriter->origin, "", "browser-wasm", "" });
	write_gap(rewriter, 0, ACTIVITY_OFF_CPU);
	return 0;
}

static int take_rundown_item(struct rewriter *rewriter, const struct nettrace_item *item,
			     const struct trace_item *meaning)
{
	rewriter->n_rundown_lost += item->n_lost;
	if (meaning->kind != TRACE_PROCESS)
		return 0;
	/* The command line is "/managed", the entry assembly, and the arguments. */
	const char *name = strchrnul(meaning->text, ' ');
	name += *name == ' ';
	snprintf(rewriter->program, sizeof(rewriter->program), "%.*s", (int)strcspn(name, " "),
		 name);
	return 0;
}

static int take_sampler_item(struct rewriter *rewriter, const struct nettrace_item *item,
			     const struct trace_item *meaning)
{
	rewriter->n_lost += item->n_lost;
	if (item->kind == NETTRACE_HEADER)
		return start_trace(rewriter, nettrace_reader_header(rewriter->samples));
	return meaning->kind == TRACE_SAMPLE ? add_sample(rewriter, item, meaning->sample_type) : 0;
}

static int explain(int r, struct problem *problem)
{
	if (r == -EOPNOTSUPP)
		return problem_fail(
			problem, r,
			"the app samples several threads, and only a runtime with one is "
			"supported; build it without WasmEnableThreads");
	if (r == -EFBIG)
		return problem_fail(problem, r, "the app sent over %d MB of names",
				    TRACE_READER_NAME_BYTES >> 20);
	return problem_no_memory(problem);
}

static int feed(struct rewriter *rewriter, struct nettrace_reader *reader, const void *bytes,
		size_t size, struct problem *problem)
{
	struct nettrace_item item;
	int r = nettrace_reader_feed(reader, bytes, size);
	while (r >= 0 && (r = nettrace_reader_next(reader, &item)) > 0) {
		struct trace_item meaning;
		r = trace_reader_add(rewriter->names, &item, &meaning);
		if (r == 0)
			r = reader == rewriter->samples
				    ? take_sampler_item(rewriter, &item, &meaning)
				    : take_rundown_item(rewriter, &item, &meaning);
		if (r < 0)
			return explain(r, problem);
	}
	if (r == -ENOMEM || rewriter->output->failed)
		return problem_no_memory(problem);
	if (r < 0)
		return problem_fail(problem, -EBADMSG, "cannot read the app's trace: %s",
				    nettrace_reader_error(reader));
	return nettrace_reader_ended(reader);
}

int rewriter_feed_names(struct rewriter *rewriter, const void *bytes, size_t size,
			struct problem *problem)
{
	if (!rewriter->rundown && nettrace_reader_new(&rewriter->rundown) < 0)
		return problem_no_memory(problem);
	int r = feed(rewriter, rewriter->rundown, bytes, size, problem);
	if (r > 0) {
		rewriter->has_all_names |=
			TAKE(rewriter->n_rundown_lost, 0) <= RUNDOWN_SPARE_EVENTS;
		nettrace_reader_free(TAKE_PTR(rewriter->rundown));
	}
	return r;
}

int rewriter_feed_samples(struct rewriter *rewriter, const void *bytes, size_t size,
			  struct problem *problem)
{
	int r = feed(rewriter, rewriter->samples, bytes, size, problem);
	/* A block for each sample would be wasteful, and the runtime may send them singly. */
	if (r >= 0 && rewriter->writer && rewriter->last_ns >= rewriter->next_flush_ns) {
		nettrace_writer_flush(trace_writer_nettrace(rewriter->writer));
		rewriter->next_flush_ns = rewriter->last_ns + FLUSH_NS;
	}
	return r;
}

static void add_notices(struct rewriter *rewriter, uint64_t length_ns)
{
	struct trace_writer *writer = rewriter->writer;
	if (rewriter->n_samples == 0)
		trace_writer_add_notice(
			writer, "the app sent no samples: it ran no .NET code, or was built "
				"without WasmPerformanceInstrumentation");
	else
		trace_writer_add_notice(
			writer,
			"times are estimates, since a browser's sampler favours code with many "
			"calls "
			"and loop turns; %.0f%% of the trace is idle or unseen, and is left out",
			100 - 100 * (double)rewriter->sampled_ns / (double)MAX(length_ns, 1));
	if (rewriter->runaway_ns > RUNAWAY_TOLERATED_NS)
		trace_writer_add_notice(
			writer,
			"the app's sampler ran away for %s, which made managed code "
			"far slower and distorts its shares; " RUNAWAY_CURE,
			units_duration(rewriter->runaway_ns).text);
	if (rewriter->n_unnamed > 0)
		trace_writer_add_notice(
			writer, "%ju of %ju samples have a method that the app did not name",
			(uintmax_t)rewriter->n_unnamed, (uintmax_t)rewriter->n_samples);
}

bool rewriter_finish(struct rewriter *rewriter, uint64_t length_ns, const char *notice)
{
	if (!rewriter->writer)
		return false;
	struct nettrace_writer *nettrace = trace_writer_nettrace(rewriter->writer);
	bool has_lost = rewriter->n_lost > EVENTS_PER_TICK_MAX;
	length_ns = MAX(length_ns, rewriter->last_ns);
	close_last_sample(rewriter, length_ns, has_lost ? ACTIVITY_LOST : ACTIVITY_OFF_CPU);
	nettrace_writer_add_loss(nettrace, has_lost ? rewriter->n_lost : 0);
	trace_writer_add_sample(rewriter->writer, length_ns, THREAD_ID, SAMPLE_TYPE_EXTERNAL, 0);
	add_notices(rewriter, length_ns);
	if (notice)
		trace_writer_add_notice(rewriter->writer, "%s", notice);
	nettrace_writer_finish(nettrace);
	return true;
}
