#include "daemon/export/history.h"

#include "base/hash.h"
#include "daemon/export/history_notices.h"

#define TID_BITS 22 /* no real thread id needs more */
#define OWNERS_MAX (1 << 20)

_Static_assert(HISTORY_EXPORT_MAX_SOURCES < 1 << (31 - TID_BITS),
	       "readers keep a thread id in an int32");

/* One process. Its reader is open only from its first sample to its last. */
struct part {
	struct history_export *export;
	struct history_reader *reader;
	struct sample next;
	bool has_next;
	struct function root;
	char root_name[PROCESS_NAME_MAX + 48];
};

struct history_export {
	struct history_export_options options;
	struct buffer *sink;
	struct stream *stream;
	bool mixes_users;
	struct map owners; /* by thread id: the first part that used it, from 1 */
	struct history_summary gaps;
	size_t n_opened, first_open;
	struct part parts[];
};

void history_export_free(struct history_export *export)
{
	stream_freep(&export->stream);
	for (size_t i = 0; i < export->n_opened; i++)
		history_reader_freep(&export->parts[i].reader);
	map_deinit(&export->owners);
	free(export);
}

static void name_root(const struct history_export *export, const struct history_source *source,
		      struct part *part)
{
	char user[24] = "";
	if (export->mixes_users)
		snprintf(user, sizeof(user), ", uid %u", source->uid);
	snprintf(part->root_name, sizeof(part->root_name), "[%s, pid %d%s]",
		 export->options.root_name, source->pid, user);
	uint64_t hash = hash_string(FRAME_MARKER, part->root_name);
	part->root = (struct function)MARKER_FUNCTION(part->root, hash, part->root_name);
}

static const struct function *root_of(const struct part *part)
{
	return part->export->options.root_name ? &part->root : NULL;
}

/* Restarts and containers repeat thread ids, and readers would join their threads into one. */
static uint32_t unique_tid(const struct part *part, uint32_t tid)
{
	struct history_export *export = part->export;
	if (export->options.n_sources == 1 || tid == 0)
		return tid;
	uint32_t number = (uint32_t)(part - export->parts) + 1;
	uint64_t owner = map_get(&export->owners, tid);
	if (owner == number || (owner == 0 && export->owners.count < OWNERS_MAX &&
				map_put(&export->owners, tid, number) == 0))
		return tid;
	return tid | number << TID_BITS;
}

static void write_event(void *userdata, const struct event *event)
{
	struct part *part = userdata;
	struct event unique = *event;
	unique.tid = unique_tid(part, event->tid);
	stream_add_event(part->export->stream, &unique, (uint32_t)(part - part->export->parts),
			 root_of(part));
}

static int open_next_part(struct history_export *export)
{
	const struct history_export_options *options = &export->options;
	const struct history_source *source = &options->sources[export->n_opened];
	struct part *part = &export->parts[export->n_opened++];
	struct history_reader_options reader = options->reader;
	reader.events = (struct event_sink){ write_event, part };
	part->export = export;
	if (options->root_name)
		name_root(export, source, part);
	return history_reader_new(&part->reader, options->recorder, source->history_id,
				  options->since_unix_ns, options->until_unix_ns, &reader);
}

static void close_part(struct history_export *export, struct part *part)
{
	const struct history_summary *summary = history_reader_summary(part->reader);
	export->gaps.unrecorded_ns += summary->unrecorded_ns;
	export->gaps.n_lost += summary->n_lost;
	export->gaps.n_damaged += summary->n_damaged;
	/* Every process on the machine saw the same steps, so one process's count is enough. */
	if (summary->n_clock_steps > export->gaps.n_clock_steps) {
		export->gaps.n_clock_steps = summary->n_clock_steps;
		export->gaps.clock_step_ns = summary->clock_step_ns;
		export->gaps.clock_step_after_ns = summary->clock_step_after_ns;
	}
	history_reader_free(TAKE_PTR(part->reader));
	while (export->first_open < export->n_opened && !export->parts[export->first_open].reader)
		export->first_open++;
}

/* Finds the open part whose next sample is the earliest, or NULL if they have all ended. */
static int find_earliest(struct history_export *export, struct part **earliest)
{
	*earliest = NULL;
	for (struct part *part = export->parts + export->first_open;
	     part < export->parts + export->n_opened; part++) {
		if (!part->reader)
			continue;
		int r = part->has_next ? 1 : history_reader_next(part->reader, &part->next);
		if (r < 0)
			return r;
		part->has_next = r > 0;
		if (!part->has_next)
			close_part(export, part);
		else if (!*earliest || part->next.time_ns < (*earliest)->next.time_ns)
			*earliest = part;
	}
	return 0;
}

/* 1: there may be more. 0: the end. */
static int step(struct history_export *export)
{
	struct part *part;
	int r = find_earliest(export, &part);
	if (r < 0)
		return r;
	if (export->n_opened < export->options.n_sources &&
	    (!part ||
	     export->options.sources[export->n_opened].first_unix_ns <= part->next.time_ns)) {
		r = open_next_part(export);
		if (r == -ENOENT)
			trace_writer_add_notice(
				stream_trace(export->stream),
				"a process's history was removed while it was dumped");
		return r < 0 && r != -ENOENT ? r : 1;
	}
	if (!part)
		return 0;
	part->next.tid = unique_tid(part, part->next.tid);
	stream_add_sample(export->stream, &part->next, root_of(part));
	part->has_next = false;
	return 1;
}

int history_export_write(struct history_export *export)
{
	int r = 1;
	for (unsigned n = 0;
	     r > 0 && n < HISTORY_SAMPLES_PER_TURN && export->sink->size < HISTORY_BYTES_PER_TURN;
	     n++)
		r = step(export);
	return r;
}

static int open_stream(struct history_export *export)
{
	const struct history_source *first = &export->options.sources[0];
	struct history_info info;
	if (!recorder_find_history(export->options.recorder, first->history_id, &info))
		return -ENOENT;
	const struct history_summary *summary = history_reader_summary(export->parts[0].reader);
	uint64_t start_ns = MAX(first->first_unix_ns, export->options.since_unix_ns);
	start_ns -= start_ns % NS_PER_MS;
	const struct stream_options options = {
		.header = {
			.sync_unix_ns = start_ns,
			.sync_ticks = start_ns,
			.pid = (uint32_t)info.process.inner_pid,
			.n_cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
			.sampling_rate_ns = (uint32_t)(summary->interval_ns ?: info.interval_ns),
		},
		.command_line = info.process.masked_command_line,
		.managed_only = export->options.managed_only,
		.with_causes = true,
	};
	return stream_new(&export->stream, export->sink, &options);
}

/* Any user can start a program of any name, so another's samples could pass for the service's. */
static void note_users(struct history_export *export)
{
	const struct history_source *sources = export->options.sources;
	_cleanup_(buffer_deinit) struct buffer uids = { 0 };
	for (size_t i = 0; i < export->options.n_sources; i++) {
		size_t first = 0;
		while (sources[first].uid != sources[i].uid)
			first++;
		if (first == i)
			buffer_printf(&uids, "%suid %u", i > 0 ? ", " : "", sources[i].uid);
	}
	trace_writer_add_notice(stream_trace(export->stream),
				"these processes belong to different users (%s) and may be "
				"unrelated programs; each root frame gives the user, and -p PID "
				"dumps just one",
				buffer_string(&uids));
}

static void add_sources(struct history_export *export)
{
	for (size_t i = 0; i < export->options.n_sources; i++) {
		/* Events count the sources, so even one that has just been removed is written. */
		struct history_info info = { 0 };
		recorder_find_history(export->options.recorder,
				      export->options.sources[i].history_id, &info);
		stream_add_source(export->stream, &info.process, &info.runtime);
	}
}

int history_export_new(struct history_export **out, struct buffer *sink,
		       const struct history_export_options *options)
{
	_cleanup_(history_export_freep) struct history_export *export =
		calloc(1, sizeof(*export) + options->n_sources * sizeof(struct part));
	if (!export)
		return -ENOMEM;
	export->options = *options;
	export->sink = sink;
	for (size_t i = 1; options->root_name && i < options->n_sources; i++)
		export->mixes_users |= options->sources[i].uid != options->sources[0].uid;
	int r = open_next_part(export);
	if (r >= 0)
		r = open_stream(export);
	if (r < 0)
		return r;
	add_sources(export);
	if (export->mixes_users)
		note_users(export);
	*out = TAKE_PTR(export);
	return 0;
}

void history_export_finish(struct history_export *export, const char *problem)
{
	history_note_gaps(export->stream, &export->gaps);
	if (problem) {
		trace_writer_add_notice(stream_trace(export->stream),
					"the rest of the history is missing: %s", problem);
		trace_writer_mark_cut_short(stream_trace(export->stream), problem);
	}
	stream_finish(export->stream);
}

struct trace_writer *history_export_trace(const struct history_export *export)
{
	return stream_trace(export->stream);
}

size_t history_export_held_bytes(const struct history_export *export)
{
	return stream_held_bytes(export->stream) + export->options.n_sources * sizeof(struct part) +
	       export->owners.capacity * sizeof(struct map_entry);
}

const char *history_export_strerror(int error)
{
	if (error == -ENOENT)
		return "the history has just been removed";
	if (error == -EDQUOT)
		return "this user has used up their share of the daemon's memory; ask for less at "
		       "once, or raise max-memory";
	return strerror(-error);
}
