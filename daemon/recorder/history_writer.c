#include "daemon/recorder/history_writer.h"

#include "base/log.h"

/*
 * A segment repeats the names and stacks that it needs, so long ones are cheaper. Short ones are
 * quicker to seek in, take less memory, and lose less to a corrupt chunk.
 */
#define BUSY_SEGMENT_NS (120 * NS_PER_SECOND)
#define BUSY_SEGMENT_BYTES (32 << 10)
#define QUIET_SEGMENT_NS (900 * NS_PER_SECOND)
#define SEGMENTS_PER_MAX_AGE 8
/* Both limits are on top of what the segment opens with. That many nodes fit in a map of 1 MB. */
#define SEGMENT_UNPACKED_BYTES (2 << 20)
#define SEGMENT_NODES 44000
#define DIGEST_MIN_RATIO                                                                           \
	4 /* of a segment's bytes to its digest's, for that to be worth keeping                    \
	   */
#define OFFSET_TRIES 4

/* Preemption between reading the two clocks would look like a clock step, so try again then. */
static int64_t read_unix_offset(void)
{
	for (int n_tries = 1;; n_tries++) {
		uint64_t before = clock_now(), unix_ns = clock_read(CLOCK_REALTIME);
		if (clock_now() - before < NS_PER_MS || n_tries == OFFSET_TRIES)
			return (int64_t)(unix_ns - before);
	}
}

static struct segment *open_segment(const struct history_writer *writer)
{
	struct segment *segment =
		writer->open ? catalog_find(&writer->store->catalog, writer->key) : NULL;
	return segment && !segment->sealed ? segment : NULL;
}

static int queue(struct history_writer *writer, const struct chunk *chunk,
		 const struct buffer *contents, uint64_t n_samples)
{
	int r = contents->failed ? -ENOMEM
				 : store_add_chunk(writer->store, writer->key, chunk,
						   contents->bytes, n_samples);
	if (r < 0)
		log_warning("history of process %d has a gap: %s", writer->description.process.pid,
			    r == -ENOBUFS ? "the disk is not keeping up; use a faster one, or "
					    "raise record-interval"
					  : strerror(-r));
	return r;
}

/* The chunk that was being filled is dropped, and its samples are counted as lost. */
static void start_segment(struct history_writer *writer)
{
	struct catalog *catalog = &writer->store->catalog;
	struct encoder *encoder = &writer->encoder;
	writer->store->counters.n_dropped += encoder->n_samples;
	digest_settle(&writer->digest, encoder);
	encoder_start_segment(&writer->digest.encoder);
	encoder_start_segment(encoder);
	writer->key.start_ns = encoder->until_ns;
	writer->n_bytes = 0;
	writer->byte_limit = encoder->samples.size + SEGMENT_UNPACKED_BYTES;
	writer->node_limit = encoder->tree.n_nodes + SEGMENT_NODES;
	writer->description.unix_offset_ns = read_unix_offset();

	_cleanup_(buffer_deinit) struct buffer description = { 0 };
	format_append_description(&description, &writer->description);
	uint64_t start = writer->key.start_ns;
	struct segment segment = { .start_ns = start,
				   .end_ns = start,
				   .saved_until_ns = start,
				   .unix_offset_ns = writer->description.unix_offset_ns,
				   .interval_ns = writer->description.interval_ns };
	struct chunk chunk = { CHUNK_DESCRIPTION, start, start, .size = description.size };
	writer->open = catalog_add(catalog, writer->key.history_id, &segment, &description) == 0;
	if (writer->open && queue(writer, &chunk, &description, 0) < 0) {
		catalog_remove(catalog, writer->key);
		writer->open = false;
	}
	if (writer->open)
		catalog_find_history(catalog, writer->key.history_id)->target_id =
			writer->target_id;
}

static bool has_unqueued_samples(const struct history_writer *writer)
{
	const struct encoder *encoder = &writer->encoder;
	return encoder->samples.size > 0 || encoder->samples.failed || encoder->n_lost > 0;
}

/* After a failure the segment has a hole at its end, so the caller must start another. */
static bool queue_samples(struct history_writer *writer, struct segment *segment)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	struct chunk chunk = encoder_write_chunk(&writer->encoder, &contents);
	if (queue(writer, &chunk, &contents, writer->encoder.n_samples) < 0) {
		segment->end_ns = chunk.from_ns;
		return false;
	}
	writer->n_bytes += chunk.size;
	segment->end_ns = chunk.until_ns;
	encoder_start_chunk(&writer->encoder);
	return true;
}

/* A segment is whole without its digest, so a failure here loses nothing. */
static void queue_digest(struct history_writer *writer)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	digest_settle(&writer->digest, &writer->encoder);
	struct chunk chunk = encoder_write_chunk(&writer->digest.encoder, &contents);
	chunk.kind = CHUNK_DIGEST;
	if (!contents.failed && contents.size * DIGEST_MIN_RATIO <= writer->n_bytes)
		store_add_chunk(writer->store, writer->key, &chunk, contents.bytes, 0);
}

/* The event among the samples says the same, but a scan reads only a segment's last bytes. */
static void queue_ending(struct history_writer *writer, struct segment *segment)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	uint64_t time_ns = writer->encoder.from_ns;
	values_write(&contents, &writer->ending);
	queue(writer, &(struct chunk){ CHUNK_ENDING, time_ns, time_ns, .size = contents.size },
	      &contents, 0);
	segment->has_ending = true;
	segment->ending = ending_of_values(&writer->ending);
}

static void close_segment(struct history_writer *writer, uint64_t end_ns)
{
	struct chunk closing = { CHUNK_CLOSING, writer->encoder.from_ns, .until_ns = end_ns };
	struct segment *segment = open_segment(writer);
	if (segment && writer->ending.known)
		queue_ending(writer, segment);
	if (segment)
		segment->end_ns = queue(writer, &closing, &(struct buffer){ 0 }, 0) == 0
					  ? end_ns
					  : closing.from_ns;
	writer->open = false;
}

static void end_segment(struct history_writer *writer)
{
	struct encoder *encoder = &writer->encoder;
	struct segment *segment = open_segment(writer);
	/* A file is named after its segment's start, so the next one must start later. */
	encoder->until_ns = MAX(encoder->until_ns, writer->key.start_ns + 1);
	if (segment && (!has_unqueued_samples(writer) || queue_samples(writer, segment))) {
		queue_digest(writer);
		close_segment(writer, encoder->until_ns);
	}
	writer->open = false;
}

static void enter_history(struct history_writer *writer)
{
	writer->key.history_id =
		format_history_id(writer->description.boot_id, &writer->description.process);
	start_segment(writer);
}

static void leave_history(struct history_writer *writer)
{
	struct history *history =
		catalog_find_history(&writer->store->catalog, writer->key.history_id);
	if (history && history->target_id == writer->target_id)
		history->target_id = 0;
}

void history_writer_init(struct history_writer *writer, struct store *store, uint64_t target_id,
			 const struct description *description, uint64_t start_ns)
{
	*writer = (struct history_writer){ .store = store,
					   .target_id = target_id,
					   .description = *description,
					   .encoder.until_ns = start_ns };
	enter_history(writer);
}

void history_writer_deinit(struct history_writer *writer)
{
	struct encoder *encoder = &writer->encoder;
	/* A history ends with its last thread, however much later the exit was noticed. */
	if (encoder->threads.count == 0 && encoder->n_samples > 0)
		encoder->until_ns = encoder->last_sample_ns;
	end_segment(writer);
	writer->store->counters.n_dropped += encoder->n_samples;
	leave_history(writer);
	encoder_deinit(encoder);
	digest_deinit(&writer->digest);
	map_deinit(&writer->lost_since_by_tid);
}

static void count_capture_loss(struct history_writer *writer, uint64_t by_time, uint64_t by_count)
{
	uint64_t reported = MAX(writer->n_lost_by_time, writer->n_lost_by_count);
	writer->n_lost_by_time += by_time;
	writer->n_lost_by_count += by_count;
	writer->store->counters.n_dropped +=
		MAX(writer->n_lost_by_time, writer->n_lost_by_count) - reported;
}

/* One sample of ACTIVITY_LOST stands for every slot until its thread's next sample. */
static void measure_lost_time(struct history_writer *writer, const struct sample *sample)
{
	uint64_t since_ns = map_get(&writer->lost_since_by_tid, sample->tid);
	if (since_ns) {
		uint64_t span_ns = sample->time_ns - MIN(since_ns, sample->time_ns);
		count_capture_loss(writer, span_ns / MAX(writer->description.interval_ns, 1), 0);
		map_remove(&writer->lost_since_by_tid, sample->tid);
	}
	if (sample->activity == ACTIVITY_LOST)
		map_put(&writer->lost_since_by_tid, sample->tid, sample->time_ns);
}

static void make_room(struct history_writer *writer)
{
	const struct encoder *encoder = &writer->encoder;
	if (encoder->tree.n_nodes > writer->node_limit ||
	    writer->n_bytes + encoder->samples.size > writer->byte_limit) {
		end_segment(writer);
		start_segment(writer);
	}
}

void history_writer_add(struct history_writer *writer, const struct sample *sample)
{
	make_room(writer);
	measure_lost_time(writer, sample);
	digest_add(&writer->digest, &writer->encoder, sample);
	encoder_add(&writer->encoder, sample);
}

void history_writer_add_event(struct history_writer *writer, const struct event *event)
{
	make_room(writer);
	encoder_add_event(&writer->encoder, event);
	digest_add_event(&writer->digest, event);
	if (event->kind == EVENT_EXIT)
		writer->ending = event->values;
}

void history_writer_advance(struct history_writer *writer, uint64_t time_ns, uint64_t n_lost)
{
	struct encoder *encoder = &writer->encoder;
	if (writer->open && is_clock_step(read_unix_offset(), writer->description.unix_offset_ns)) {
		end_segment(writer);
		start_segment(writer);
	}
	encoder->until_ns = MAX(encoder->until_ns, time_ns);
	struct segment *segment = open_segment(writer);
	if (segment)
		segment->end_ns = encoder->until_ns;
	else if (writer->open)
		start_segment(writer);
	encoder->n_lost += n_lost;
	writer->digest.encoder.n_lost += n_lost;
	count_capture_loss(writer, 0, n_lost);
}

static bool is_complete(const struct history_writer *writer, const struct segment *segment,
			uint64_t segment_bytes)
{
	uint64_t length = segment->end_ns - segment->start_ns;
	uint64_t longest = writer->store->max_age_ns / SEGMENTS_PER_MAX_AGE ?: QUIET_SEGMENT_NS;
	return segment->size >= segment_bytes || length >= MIN(longest, QUIET_SEGMENT_NS) ||
	       (length >= BUSY_SEGMENT_NS && segment->size >= BUSY_SEGMENT_BYTES);
}

void history_writer_flush(struct history_writer *writer, uint64_t segment_bytes)
{
	struct encoder *encoder = &writer->encoder;
	struct segment *segment = open_segment(writer);
	if (!segment || is_complete(writer, segment, segment_bytes)) {
		end_segment(writer);
		start_segment(writer);
	} else if (!has_unqueued_samples(writer)) {
		store_add_idle_span(
			writer->store,
			&(struct idle_span){ writer->key, encoder->from_ns, encoder->until_ns });
	} else if (!queue_samples(writer, segment)) {
		start_segment(writer);
	}
}

void history_writer_change_owner(struct history_writer *writer, const struct process_info *process)
{
	const struct process_info *old = &writer->description.process;
	if (old->uid == 0 || !old->owner_may_trace)
		end_segment(writer);
	else
		close_segment(writer, writer->encoder.from_ns);
	leave_history(writer);
	writer->description.process = *process;
	enter_history(writer);
}

void history_writer_copy_unsaved(const struct history_writer *writer, struct segment_key key,
				 struct buffer *list)
{
	if (!open_segment(writer) || memcmp(&key, &writer->key, sizeof(key)) != 0)
		return;
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	struct chunk chunk = encoder_write_chunk(&writer->encoder, &contents);
	if (!contents.failed)
		chunk_list_append(list, &chunk, contents.bytes);
}

size_t history_writer_held_bytes(const struct history_writer *writer)
{
	const struct digest *digest = &writer->digest;
	size_t n_entries = writer->lost_since_by_tid.capacity + digest->changed_tids.capacity;
	return encoder_held_bytes(&writer->encoder) + encoder_held_bytes(&digest->encoder) +
	       digest->sums.capacity * sizeof(struct event) + n_entries * sizeof(struct map_entry);
}
