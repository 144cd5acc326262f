#include "daemon/export/history.h"

#include "base/hash.h"
#include "base/units.h"
#include "daemon/export/history_notices.h"
#include "daemon/recorder/digest.h"

#define TID_BITS 22			     /* no real thread id needs more */
#define N_SLOTS ((1 << (31 - TID_BITS)) - 1) /* readers keep a thread id in an int32 */
#define OWNERS_MAX (1 << 20)

_Static_assert(HISTORY_EXPORT_MAX_AT_ONCE <= N_SLOTS, "each open part has a slot");

/* One process, from its first sample to its last. */
struct part {
	struct history_export *export;
	uint32_t index; /* among the sources */
	uint32_t slot;	/* no other open part has it */
	struct history_info info;
	struct history_reader *reader;
	struct sample next;
	bool has_next;
	struct map announced_tids; /* of its live threads, as the trace has them */
	struct function root;
	char root_name[PROCESS_NAME_MAX + 48];
};

struct history_export {
	struct history_export_options options;
	struct buffer *sink;
	struct stream *stream;
	bool mixes_users;
	struct map owners; /* by thread id: the first source that used it, from 1 */
	struct history_summary gaps;
	size_t n_opened, n_open;
	struct part *open[N_SLOTS];
	bool is_slot_taken[N_SLOTS];
};

static void part_free(struct part *part)
{
	history_reader_freep(&part->reader);
	map_deinit(&part->announced_tids);
	free(part);
}
DEFINE_CLEANUP(struct part *, part_free)

void history_export_free(struct history_export *export)
{
	stream_freep(&export->stream);
	for (size_t i = 0; i < export->n_open; i++)
		part_free(export->open[i]);
	map_deinit(&export->owners);
	free(export);
}

static void name_root(struct part *part)
{
	const struct process_info *process = &part->info.process;
	char user[24] = "";
	if (part->export->mixes_users)
		snprintf(user, sizeof(user), ", uid %u", process->uid);
	snprintf(part->root_name, sizeof(part->root_name), "[%s" TRACE_ROOT_PID "%d%s]",
		 process->name, process->pid, user);
	uint64_t hash = hash_string(FRAME_MARKER, part->root_name);
	part->root = (struct function)MARKER_FUNCTION(part->root, hash, part->root_name);
}

static const struct function *root_of(const struct part *part)
{
	return part->export->options.has_roots ? &part->root : NULL;
}

/* Restarts and containers repeat thread ids, and readers would join their threads into one. */
static uint32_t unique_tid(const struct part *part, uint32_t tid)
{
	struct history_export *export = part->export;
	if (export->options.n_sources == 1 || tid == 0)
		return tid;
	uint64_t owner = map_get(&export->owners, tid);
	if (owner == part->index + 1 || (owner == 0 && export->owners.count < OWNERS_MAX &&
					 map_put(&export->owners, tid, part->index + 1) == 0))
		return tid;
	return tid | (part->slot + 1) << TID_BITS;
}

static void write_event(void *userdata, const struct event *event)
{
	struct part *part = userdata;
	struct event unique = *event;
	unique.tid = unique_tid(part, event->tid);
	stream_add_event(part->export->stream, &unique, part->index, root_of(part));
}

static int write_sample(struct part *part)
{
	struct stream *stream = part->export->stream;
	struct sample *sample = &part->next;
	sample->tid = unique_tid(part, sample->tid);
	if (part->export->options.n_sources > 1 && !map_get(&part->announced_tids, sample->tid)) {
		if (map_put(&part->announced_tids, sample->tid, true) < 0)
			return -ENOMEM;
		stream_add_thread(stream, sample->time_ns, sample->tid, part->index, NULL);
	}
	if (sample->activity == ACTIVITY_ENDED)
		map_remove(&part->announced_tids, sample->tid);
	stream_add_sample(stream, sample, root_of(part));
	part->has_next = false;
	return 0;
}

/* Readers take the time of this for the beginning of the process's part of the trace. */
static void announce_main_thread(const struct part *part)
{
	const struct process_info *process = &part->info.process;
	stream_add_thread(part->export->stream, history_reader_summary(part->reader)->start_ns,
			  unique_tid(part, (uint32_t)process->inner_pid), part->index,
			  part->info.this_boot ? process : NULL);
}

static int open_next_part(struct history_export *export)
{
	const struct history_export_options *options = &export->options;
	uint32_t index = export->n_opened++;
	_cleanup_(part_freep) struct part *part = calloc(1, sizeof(*part));
	if (!part || export->n_open == N_SLOTS)
		return part ? -EMFILE : -ENOMEM;
	*part = (struct part){ .export = export, .index = index, .slot = index % N_SLOTS };
	if (!recorder_find_history(options->recorder, options->sources[index].history_id,
				   &part->info))
		return -ENOENT;
	name_root(part);
	struct history_reader_options reader = options->reader;
	reader.events = (struct event_sink){ write_event, part };
	int r = history_reader_new(&part->reader, options->recorder, part->info.id,
				   options->since_unix_ns, options->until_unix_ns, &reader);
	if (r < 0)
		return r;
	while (TAKE(export->is_slot_taken[part->slot], true))
		part->slot = (part->slot + 1) % N_SLOTS;
	export->open[export->n_open++] = TAKE_PTR(part);
	return 0;
}

static void close_part(struct history_export *export, size_t position)
{
	struct part *part = export->open[position];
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
	export->is_slot_taken[part->slot] = false;
	part_free(part);
	memmove(&export->open[position], &export->open[position + 1],
		(--export->n_open - position) * sizeof(struct part *));
}

/* Finds the open part whose next sample is the earliest, or NULL if they have all ended. */
static int find_earliest(struct history_export *export, struct part **earliest)
{
	*earliest = NULL;
	for (size_t i = 0; i < export->n_open;) {
		struct part *part = export->open[i];
		int r = part->has_next ? 1 : history_reader_next(part->reader, &part->next);
		if (r < 0)
			return r;
		part->has_next = r > 0;
		if (!part->has_next) {
			close_part(export, i);
			continue;
		}
		if (!*earliest || part->next.time_ns < (*earliest)->next.time_ns)
			*earliest = part;
		i++;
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
		if (r == 0)
			announce_main_thread(export->open[export->n_open - 1]);
		if (r == -ENOENT)
			trace_writer_add_notice(
				stream_trace(export->stream),
				"a process's history was removed while it was dumped");
		return r < 0 && r != -ENOENT ? r : 1;
	}
	return part ? write_sample(part) ?: 1 : 0;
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
	const struct history_info *info = &export->open[0]->info;
	uint64_t interval_ns =
		export->options.reader.takes_digests
			? DIGEST_INTERVAL_NS
			: history_reader_summary(export->open[0]->reader)->interval_ns;
	uint64_t start_ns = MAX(first->first_unix_ns, export->options.since_unix_ns);
	start_ns -= start_ns % NS_PER_MS;
	const struct stream_options options = {
		.header = {
			.sync_unix_ns = start_ns,
			.sync_ticks = start_ns,
			.pid = (uint32_t)info->process.inner_pid,
			.n_cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
			.sampling_rate_ns = (uint32_t)(interval_ns ?: info->interval_ns),
		},
		.command_line = info->process.masked_command_line,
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

static int find_mixed_users(struct history_export *export)
{
	_cleanup_(map_deinit) struct map uids = { 0 }; /* by name, each plus one */
	for (size_t i = 0; i < export->options.n_sources && export->options.has_roots; i++) {
		const struct history_source *source = &export->options.sources[i];
		uint64_t uid = (uint64_t)source->uid + 1;
		export->mixes_users |= (map_get(&uids, source->name_hash) ?: uid) != uid;
		if (map_put(&uids, source->name_hash, uid) < 0)
			return -ENOMEM;
	}
	return 0;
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
	_cleanup_(history_export_freep) struct history_export *export = calloc(1, sizeof(*export));
	if (!export)
		return -ENOMEM;
	export->options = *options;
	export->sink = sink;
	int r = find_mixed_users(export) ?: open_next_part(export);
	if (r >= 0)
		r = open_stream(export);
	if (r < 0)
		return r;
	add_sources(export);
	announce_main_thread(export->open[0]);
	if (export->mixes_users)
		note_users(export);
	if (options->reader.takes_digests)
		trace_writer_add_notice(
			stream_trace(export->stream),
			"this range is long, so its busy parts have one sample in %s; "
			"a range of %s or less has them all",
			units_duration(DIGEST_INTERVAL_NS).text,
			units_duration(HISTORY_DIGESTS_AFTER_NS).text);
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
	return stream_held_bytes(export->stream) + sizeof(*export) +
	       export->n_open * sizeof(struct part) +
	       export->options.n_sources * sizeof(struct history_source) +
	       export->owners.capacity * sizeof(struct map_entry);
}

const char *history_export_strerror(int error)
{
	if (error == -ENOENT)
		return "the history has just been removed";
	if (error == -EMFILE)
		return "too many of the processes ran at once; name fewer";
	if (error == -EDQUOT)
		return "this user has used up their share of the daemon's memory; ask for less at "
		       "once, or raise max-memory";
	return strerror(-error);
}
