#include "daemon/recorder/history_reader.h"

#include "base/array.h"
#include "base/log.h"
#include "base/units.h"
#include "daemon/recorder/player.h"
#include "daemon/recorder/recording.h"

/* A segment as it was when the reader was made. */
struct source {
	struct segment_key key;
	uint32_t saved_size;
	struct buffer unsaved; /* a list of pieces */
};

struct history_reader {
	struct store *store;
	struct history_reader_options options;
	struct history_summary summary;
	uint64_t time_offset_ns; /* from the segments' times to the caller's */
	struct player *player;
	struct source *sources;
	size_t n_sources, sources_capacity, next_source;
	int error;

	struct job job;
	bool loading, abandoned;
	/* The job's results. */
	struct buffer pieces;
	unsigned n_damaged;
	int load_error;
};

static int unpack(const struct buffer *file, struct buffer *pieces, unsigned *n_damaged)
{
	struct cursor in = cursor_over(file->bytes, file->size);
	struct piece piece;
	if (format_read_file_header(&in) < 0) {
		++*n_damaged;
		return 0;
	}
	while (format_find_piece(&in, &piece, n_damaged)) {
		size_t size = pieces->size;
		buffer_append(pieces, &piece, sizeof(piece));
		int r = format_unpack_piece(&piece, pieces, FORMAT_SEGMENT_MAX);
		if (r == -ENOMEM || pieces->failed)
			return -ENOMEM;
		if (r < 0) {
			pieces->size = size;
			++*n_damaged;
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
	buffer_clear(&reader->pieces);
	reader->n_damaged = 0;
	int r = 0;
	if (source->saved_size > 0) {
		r = folder_read(reader->store->folder, name.text, source->saved_size, &file);
		r = r ?: unpack(&file, &reader->pieces, &reader->n_damaged);
	}
	/* A file that has been removed since, or that the disk cannot read, is just a gap. */
	reader->n_damaged += r == -EIO;
	if (r == -ENOENT || r == -EIO)
		r = 0;
	if (reader->n_damaged > 0)
		log_warning("history file %s has a torn or corrupt piece, which is skipped",
			    name.text);
	buffer_append(&reader->pieces, source->unsaved.bytes, source->unsaved.size);
	reader->load_error = reader->pieces.failed ? -ENOMEM : r;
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
	player_give_segment(reader->player, &reader->pieces);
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
		reader->job = (struct job){ .run = load, .done = loaded };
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
	if (!segment->broken)
		store_copy_unsaved(reader->store, source->key, &source->unsaved);
	if (recording)
		tape_copy_unsaved(&recording->tape, source->key, &source->unsaved);
	return source->unsaved.failed ? -ENOMEM : 0;
}

/* What a reader is asked for: in clock time, or on the segments' own clock. */
struct range {
	const struct history *earlier, *history; /* either may be NULL */
	uint64_t since_ns, until_ns;
	bool clock_time;
};

static int take_segments(struct history_reader *reader, const struct history *history,
			 const struct recording *recording, const struct range *range,
			 struct player_options *play)
{
	for (size_t i = 0; history && i < history->n_segments; i++) {
		const struct segment *segment = &history->segments[i];
		uint64_t offset = range->clock_time ? segment_unix_time(segment, 0) : 0;
		uint64_t start = MAX(segment->start_ns + offset, range->since_ns);
		uint64_t end = MIN(segment->end_ns + offset, range->until_ns);
		if (start >= end)
			continue;
		if (reader->n_sources == 0) {
			reader->time_offset_ns = offset;
			play->start_ns = start - offset;
			play->interval_ns = segment->interval_ns;
		}
		play->end_ns = MAX(play->end_ns, end - offset);
		int r = add_source(reader, recording, history->id, segment);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Takes the segments that overlap the range, and cuts the range to them. */
static int plan(struct history_reader *reader, const struct recording *recording,
		const struct range *range, struct player_options *play)
{
	int r = take_segments(reader, range->earlier, NULL, range, play);
	r = r ?: take_segments(reader, range->history, recording, range, play);
	if (reader->n_sources == 0)
		play->start_ns = play->end_ns =
			range->clock_time ? range->since_ns : range->until_ns;
	else if (play->continues)
		play->end_ns = range->until_ns;
	return r;
}

static int reader_new(struct history_reader **out, struct recorder *recorder,
		      const struct recording *recording, const struct range *range,
		      const struct history_reader_options *options)
{
	_cleanup_(history_reader_freep) struct history_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return -ENOMEM;
	reader->store = &recorder->store;
	reader->options = *options;
	struct player_options play = { .mode = options->mode, .continues = !range->clock_time };
	int r = plan(reader, recording, range, &play);
	r = r ?: player_new(&reader->player, &play, &reader->summary);
	if (r < 0)
		return r;
	reader->summary = (struct history_summary){
		.start_ns = play.start_ns + reader->time_offset_ns,
		.end_ns = play.end_ns + reader->time_offset_ns,
		.interval_ns = play.interval_ns,
		.still_loading = !recorder_loaded(recorder),
	};
	*out = TAKE_PTR(reader);
	return 0;
}

/* The target's recording, brought up to the present, or NULL. */
static const struct recording *catch_up(struct recorder *recorder, uint64_t target_id)
{
	struct recording *recording = map_get_pointer(&recorder->recordings, target_id);
	if (!recording || !recording->subscription)
		return NULL;
	recording_check_owner(recording);
	tape_advance(&recording->tape, target_settled_until(recording->target), 0);
	return recording;
}

int history_reader_new(struct history_reader **out, struct recorder *recorder, uint64_t history_id,
		       uint64_t since_unix_ns, uint64_t until_unix_ns,
		       const struct history_reader_options *options)
{
	const struct catalog *catalog = &recorder->store.catalog;
	const struct history *history = catalog_find_history(catalog, history_id);
	if (!history)
		return -ENOENT;
	const struct recording *recording = catch_up(recorder, history->target_id);
	/* Catching up can end the history. */
	struct range range = { .history = catalog_find_history(catalog, history_id),
			       .since_ns = since_unix_ns,
			       .until_ns = until_unix_ns,
			       .clock_time = true };
	return reader_new(out, recorder, recording, &range, options);
}

static struct process_info describe_now(const struct target *target)
{
	struct process_info process = target_status(target)->process;
	recording_read_owner(target, &process);
	return process;
}

int history_reader_new_recent(struct history_reader **out, struct recorder *recorder,
			      struct target *target, uint64_t since_ns,
			      const struct history_reader_options *options)
{
	const struct recording *recording = catch_up(recorder, target_status(target)->id);
	struct process_info process =
		recording ? recording->tape.description.process : describe_now(target);
	const struct catalog *catalog = &recorder->store.catalog;
	uint64_t id = recording ? recording->tape.key.history_id
				: catalog_history_id(catalog, recorder->boot_id, &process);
	/* Recording that began before the folder was read could not carry this one on. */
	const struct history *ungrouped =
		catalog_find_ungrouped(catalog, recorder->boot_id, &process);
	struct range range = { .earlier = ungrouped && ungrouped->id != id ? ungrouped : NULL,
			       .history = catalog_find_history(catalog, id),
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
	buffer_deinit(&reader->pieces);
	free(reader);
}

const struct history_summary *history_reader_summary(const struct history_reader *reader)
{
	return &reader->summary;
}

void history_summary_describe_clock_step(const struct history_summary *summary, struct buffer *out)
{
	if (summary->clock_step_ns == 0)
		return;
	struct units_text step = units_duration((uint64_t)llabs(summary->clock_step_ns));
	bool forward = summary->clock_step_ns > 0;
	buffer_printf(out,
		      "the system clock jumped %s by %s about %s into this history; durations are "
		      "right, but %s %s %s the times of day shown after that",
		      forward ? "forward" : "back", step.text,
		      units_duration(summary->clock_step_after_ns).text,
		      forward ? "add" : "subtract", step.text, forward ? "to" : "from");
}
