#include "daemon/recorder/history_reader.h"

#include "base/array.h"
#include "base/log.h"
#include "daemon/recorder/player.h"
#include "daemon/recorder/recording.h"

/* A segment as it was when the reader was made. */
struct source {
	struct segment_key key;
	uint32_t saved_size;
	struct buffer unsaved; /* a list of chunks */
};

struct history_reader {
	struct store *store;
	struct history_reader_options options;
	struct history_summary summary;
	uint64_t time_offset_ns; /* from the segments' times to the caller's */
	struct player *player;
	struct source *sources;
	size_t n_sources, sources_capacity, next_source;
	struct charge sources_memory;
	int error;

	struct job job;
	bool loading, abandoned;
	/* The job's results. */
	struct buffer chunks;
	struct charge segment_memory;
	unsigned n_damaged;
	int load_error;
};

/* A buffer grows by half at a time, so it may hold that much more than its contents. */
static int charge_for_segment(struct history_reader *reader, size_t n_bytes)
{
	return charge_set(&reader->segment_memory, n_bytes + n_bytes / 2);
}

/* Moves `in` to the segment's digest, if it has one. */
static bool seek_digest(struct cursor *in)
{
	struct cursor ahead = *in;
	struct chunk chunk;
	while (format_read_chunk(&ahead, &chunk)) {
		if (chunk.kind != CHUNK_DIGEST)
			continue;
		cursor_take(in, (size_t)(chunk.packed - FORMAT_CHUNK_HEADER_SIZE - in->at));
		return true;
	}
	return false;
}

static int unpack(struct history_reader *reader, const struct buffer *file)
{
	struct buffer *chunks = &reader->chunks;
	struct cursor in = cursor_over(file->bytes, file->size);
	struct chunk chunk;
	if (format_read_file_header(&in) < 0) {
		reader->n_damaged++;
		return 0;
	}
	bool takes_digest = reader->options.takes_digests && seek_digest(&in);
	while (format_find_chunk(&in, &chunk, &reader->n_damaged)) {
		if (chunk.kind == CHUNK_DIGEST && !takes_digest)
			continue;
		chunk.kind = chunk.kind == CHUNK_DIGEST ? CHUNK_SAMPLES : chunk.kind;
		size_t size = chunks->size;
		int r = charge_for_segment(
			reader,
			file->size + MIN(size + sizeof(chunk) + chunk.size, FORMAT_SEGMENT_MAX));
		if (r < 0)
			return r;
		buffer_append(chunks, &chunk, sizeof(chunk));
		r = format_unpack_chunk(&chunk, chunks, FORMAT_SEGMENT_MAX);
		if (r == -ENOMEM || chunks->failed)
			return -ENOMEM;
		if (r < 0) {
			chunks->size = size;
			reader->n_damaged++;
		}
	}
	return 0;
}

static void load(struct job *job)
{
	struct history_reader *reader = CONTAINER_OF(job, struct history_reader, job);
	const struct source *source = &reader->sources[reader->next_source];
	struct segment_name name = format_segment_name(source->key);
	_cleanup_(buffer_deinit) struct buffer file = { 0 };
	buffer_deinit(&reader->chunks);
	reader->n_damaged = 0;
	int r = 0;
	if (source->saved_size > 0) {
		r = charge_for_segment(reader, source->saved_size);
		r = r ?: folder_read(reader->store->folder, name.text, source->saved_size, &file);
		r = r ?: unpack(reader, &file);
	}
	/* A file that has been removed since, or that the disk cannot read, is just a gap. */
	reader->n_damaged += r == -EIO;
	if (r == -ENOENT || r == -EIO)
		r = 0;
	if (reader->n_damaged > 0)
		log_warning("history file %s has a torn or corrupt chunk, which is skipped",
			    name.text);
	buffer_append(&reader->chunks, source->unsaved.bytes, source->unsaved.size);
	r = r ?: charge_set(&reader->segment_memory, reader->chunks.capacity);
	reader->load_error = reader->chunks.failed ? -ENOMEM : r;
}

static void loaded(struct job *job)
{
	struct history_reader *reader = CONTAINER_OF(job, struct history_reader, job);
	reader->loading = false;
	if (reader->abandoned) {
		history_reader_free(reader);
		return;
	}
	reader->error = reader->load_error;
	reader->summary.n_damaged += reader->n_damaged;
	reader->store->counters.n_damaged += reader->n_damaged;
	reader->next_source++;
	player_give_segment(reader->player, &reader->chunks);
	reader->options.ready(reader->options.userdata);
}

int history_reader_next(struct history_reader *reader, struct sample *sample)
{
	if (reader->error || reader->loading)
		return reader->error ?: -EAGAIN;
	int r = player_next(reader->player, sample);
	if (r == -EAGAIN && reader->next_source == reader->n_sources) {
		player_give_end(reader->player);
		r = player_next(reader->player, sample);
	}
	if (r > 0) {
		sample->time_ns += reader->time_offset_ns;
	} else if (r == -EAGAIN) {
		reader->loading = true;
		reader->job = (struct job){ .run = load,
					    .done = loaded,
					    .uid = reader->options.payer.uid };
		workers_submit(reader->store->workers, &reader->job);
	} else {
		reader->error = r;
	}
	return r;
}

static int add_source(struct history_reader *reader, const struct recording *recording,
		      uint64_t history_id, const struct segment *segment)
{
	if (ARRAY_RESERVE(reader->sources, reader->sources_capacity, reader->n_sources + 1) < 0)
		return -ENOMEM;
	struct source *source = &reader->sources[reader->n_sources++];
	*source = (struct source){ .key = { history_id, segment->start_ns },
				   .saved_size = segment->saved_size };
	if (!segment->sealed)
		store_copy_unsaved(reader->store, source->key, &source->unsaved);
	if (recording)
		history_writer_copy_unsaved(&recording->writer, source->key, &source->unsaved);
	if (source->unsaved.failed)
		return -ENOMEM;
	return charge_set(&reader->sources_memory, reader->sources_memory.amount + sizeof(*source) +
							   source->unsaved.capacity);
}

/* What a reader is asked for: in clock time, or in the segments' own monotonic time. */
struct range {
	const struct history *history; /* may be NULL */
	uint64_t since_ns, until_ns;
	bool clock_time;
};

/*
 * The last segment that starts before the end of the range, or NULL. If the clock has stepped, it
 * is this segment's clock by which the whole range is measured and labelled.
 */
static const struct segment *last_segment_in(const struct range *range)
{
	for (size_t i = range->history ? range->history->n_segments : 0; i-- > 0;) {
		const struct segment *segment = &range->history->segments[i];
		uint64_t start = range->clock_time ? segment_unix_time(segment, segment->start_ns)
						   : segment->start_ns;
		if (segment->interval_ns > 0 && start < range->until_ns)
			return segment;
	}
	return NULL;
}

static void note_clock_step(struct history_summary *summary, const struct segment *before,
			    const struct segment *after, uint64_t range_start_ns)
{
	if (!is_clock_step(before->unix_offset_ns, after->unix_offset_ns))
		return;
	summary->n_clock_steps++;
	summary->clock_step_ns =
		(int64_t)(segment_unix_time(after, 0) - segment_unix_time(before, 0));
	summary->clock_step_after_ns = after->start_ns - MIN(range_start_ns, after->start_ns);
}

/* The segments just before and just after the range may hold events that belong in it. */
static int add_neighbour(struct history_reader *reader, const struct recording *recording,
			 const struct history *history, const struct segment *inside, int side,
			 uint64_t edge_ns)
{
	size_t index = (size_t)(inside - history->segments + side);
	if (!reader->options.events.add || index >= history->n_segments)
		return 0;
	const struct segment *outside = &history->segments[index];
	bool is_near = side < 0 ? outside->end_ns == inside->start_ns &&
					  outside->end_ns + EVENT_DISORDER_NS > edge_ns
				: outside->start_ns < edge_ns + EVENT_DISORDER_NS;
	return is_near ? add_source(reader, recording, history->id, outside) : 0;
}

/* Takes the segments that overlap the range, and cuts the range to them. */
static int plan(struct history_reader *reader, const struct recording *recording,
		const struct range *range, struct player_options *play)
{
	const struct segment *last = last_segment_in(range), *previous = NULL;
	uint64_t offset = last && range->clock_time ? segment_unix_time(last, 0) : 0;
	for (const struct segment *segment = last ? range->history->segments : NULL;
	     last && segment <= last; segment++) {
		uint64_t start = MAX(segment->start_ns + offset, range->since_ns);
		uint64_t end = MIN(segment->end_ns + offset, range->until_ns);
		if (start >= end)
			continue;
		int r = 0;
		if (previous) {
			note_clock_step(&reader->summary, previous, segment, play->start_ns);
		} else {
			reader->time_offset_ns = offset;
			play->start_ns = start - offset;
			play->interval_ns = segment->interval_ns;
			r = add_neighbour(reader, recording, range->history, segment, -1,
					  play->start_ns);
		}
		previous = segment;
		play->end_ns = MAX(play->end_ns, end - offset);
		r = r ?: add_source(reader, recording, range->history->id, segment);
		if (r < 0)
			return r;
	}
	if (!previous) {
		play->start_ns = play->end_ns =
			range->clock_time ? range->since_ns : range->until_ns;
		return 0;
	}
	/* A segment that has only just begun has no samples yet, but its clock counts. */
	note_clock_step(&reader->summary, previous, last, play->start_ns);
	if (play->continues)
		play->end_ns = range->until_ns;
	/* A process's last events come after its last sample, and a live stream repeats none. */
	play->events_from_ns = play->start_ns;
	play->events_until_ns = play->continues ? UINT64_MAX : range->until_ns - offset;
	return add_neighbour(reader, recording, range->history, previous, 1, play->end_ns);
}

static void pass_event(void *userdata, const struct event *event)
{
	const struct history_reader *reader = userdata;
	struct event shifted = *event;
	shifted.from_ns += reader->time_offset_ns;
	shifted.until_ns += reader->time_offset_ns;
	reader->options.events.add(reader->options.events.userdata, &shifted);
}

static int reader_new(struct history_reader **out, struct recorder *recorder,
		      const struct recording *recording, const struct range *range,
		      const struct history_reader_options *options)
{
	_cleanup_(history_reader_freep) struct history_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return -ENOMEM;
	reader->store = recorder_recordings(recorder)->store;
	reader->options = *options;
	reader->sources_memory = reader->segment_memory =
		(struct charge){ .payer = options->payer, .resource = RESOURCE_MEMORY };
	struct player_options play = { .mode = options->mode,
				       .continues = !range->clock_time,
				       .payer = options->payer,
				       .events = { options->events.add ? pass_event : NULL,
						   reader } };
	int r = plan(reader, recording, range, &play);
	r = r ?: player_new(&reader->player, &play, &reader->summary);
	if (r < 0)
		return r;
	reader->summary.start_ns = play.start_ns + reader->time_offset_ns;
	reader->summary.end_ns = play.end_ns + reader->time_offset_ns;
	reader->summary.interval_ns = play.interval_ns;
	reader->summary.still_loading = !recorder_loaded(recorder);
	*out = TAKE_PTR(reader);
	return 0;
}

int history_reader_new(struct history_reader **out, struct recorder *recorder, uint64_t history_id,
		       uint64_t since_unix_ns, uint64_t until_unix_ns,
		       const struct history_reader_options *options)
{
	struct recordings *recordings = recorder_recordings(recorder);
	const struct catalog *catalog = &recordings->store->catalog;
	const struct history *history = catalog_find_history(catalog, history_id);
	if (!history)
		return -ENOENT;
	const struct recording *recording = recordings_refresh(recordings, history->target_id);
	/* The refresh may notice a new owner and end the history, so look it up again. */
	struct range range = { .history = catalog_find_history(catalog, history_id),
			       .since_ns = since_unix_ns,
			       .until_ns = until_unix_ns,
			       .clock_time = true };
	return reader_new(out, recorder, recording, &range, options);
}

int history_reader_new_recent(struct history_reader **out, struct recorder *recorder,
			      struct target *target, uint64_t since_ns,
			      const struct history_reader_options *options)
{
	struct recordings *recordings = recorder_recordings(recorder);
	const struct recording *recording =
		recordings_refresh(recordings, target_status(target)->id);
	struct process_info process = target_status(target)->process;
	recording_read_owner(target_process(target), &process);
	uint64_t id = recording ? recording->writer.key.history_id
				: format_history_id(recordings->boot_id, &process);
	struct range range = { .history = catalog_find_history(&recordings->store->catalog, id),
			       .since_ns = since_ns,
			       .until_ns = target_settled_until(target) };
	return reader_new(out, recorder, recording, &range, options);
}

void history_reader_free(struct history_reader *reader)
{
	if (!reader)
		return;
	reader->abandoned = true;
	if (reader->loading)
		return;
	for (size_t i = 0; i < reader->n_sources; i++)
		buffer_deinit(&reader->sources[i].unsaved);
	free(reader->sources);
	player_free(reader->player);
	buffer_deinit(&reader->chunks);
	charge_release(&reader->sources_memory);
	charge_release(&reader->segment_memory);
	free(reader);
}

const struct history_summary *history_reader_summary(const struct history_reader *reader)
{
	return &reader->summary;
}
