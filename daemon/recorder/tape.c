#include "daemon/recorder/tape.h"

#include "base/log.h"

/*
 * A segment repeats the names and stacks that it needs, so long ones are cheaper. Short ones are
 * quicker to seek in, take less memory, and lose less to a corrupt piece.
 */
#define BUSY_SEGMENT_NS (120 * NS_PER_SECOND)
#define BUSY_SEGMENT_BYTES (32 << 10)
#define QUIET_SEGMENT_NS (900 * NS_PER_SECOND)
#define SEGMENTS_PER_MAX_AGE 8
/* Beyond what the segment opens with. The nodes fit in a map of 1 MB. */
#define SEGMENT_UNPACKED_BYTES (2 << 20)
#define SEGMENT_NODES 44000
/* The clock was set, or the machine slept. */
#define CLOCK_STEP_NS (100 * NS_PER_MS)

static int64_t read_unix_offset(void)
{
	return (int64_t)(clock_read(CLOCK_REALTIME) - clock_now());
}

static struct segment *open_segment(const struct tape *tape)
{
	struct segment *segment =
		tape->open ? catalog_find(&tape->store->catalog, tape->key) : NULL;
	return segment && !segment->broken ? segment : NULL;
}

static int queue(struct tape *tape, const struct piece *piece, const struct buffer *contents,
		 uint64_t n_samples)
{
	int r = contents->failed ? -ENOMEM
				 : store_add_piece(tape->store, tape->key, piece, contents->bytes,
						   n_samples);
	if (r < 0)
		log_warning("history of process %d has a gap: %s", tape->description.process.pid,
			    r == -ENOBUFS ? "the disk is not keeping up; use a faster one, or "
					    "raise record-interval"
					  : strerror(-r));
	return r;
}

/* Drops the piece that was being filled. */
static void start_segment(struct tape *tape)
{
	struct catalog *catalog = &tape->store->catalog;
	struct encoder *encoder = &tape->encoder;
	tape->store->counters.n_dropped += encoder->n_samples;
	encoder_start_segment(encoder);
	tape->key.start_ns = encoder->until_ns;
	tape->n_bytes = 0;
	tape->byte_limit = encoder->samples.size + SEGMENT_UNPACKED_BYTES;
	tape->node_limit = encoder->tree.n_nodes + SEGMENT_NODES;
	tape->description.unix_offset_ns = read_unix_offset();

	_cleanup_(buffer_deinit) struct buffer description = { 0 };
	format_append_description(&description, &tape->description);
	uint64_t start = tape->key.start_ns;
	struct segment segment = { .start_ns = start,
				   .end_ns = start,
				   .saved_until_ns = start,
				   .unix_offset_ns = tape->description.unix_offset_ns,
				   .interval_ns = tape->description.interval_ns };
	struct piece piece = { PIECE_DESCRIPTION, start, start, .size = description.size };
	tape->open = catalog_add(catalog, tape->key.history_id, &segment, &description) == 0;
	if (tape->open && queue(tape, &piece, &description, 0) < 0) {
		catalog_remove(catalog, tape->key);
		tape->open = false;
	}
	if (tape->open)
		catalog_find_history(catalog, tape->key.history_id)->target_id = tape->target_id;
}

static bool has_news(const struct tape *tape)
{
	const struct encoder *encoder = &tape->encoder;
	return encoder->samples.size > 0 || encoder->samples.failed || encoder->n_lost > 0;
}

/* The segment can take no more if this fails. */
static bool hand_over_piece(struct tape *tape, struct segment *segment)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	struct piece piece = encoder_write_piece(&tape->encoder, &contents);
	if (queue(tape, &piece, &contents, tape->encoder.n_samples) < 0) {
		segment->end_ns = piece.from_ns;
		return false;
	}
	tape->n_bytes += piece.size;
	segment->end_ns = piece.until_ns;
	encoder_start_piece(&tape->encoder);
	return true;
}

static void close_segment(struct tape *tape, uint64_t end_ns)
{
	struct piece closing = { PIECE_CLOSING, tape->encoder.from_ns, .until_ns = end_ns };
	struct segment *segment = open_segment(tape);
	if (segment)
		segment->end_ns = queue(tape, &closing, &(struct buffer){ 0 }, 0) == 0
					  ? end_ns
					  : closing.from_ns;
	tape->open = false;
}

static void end_segment(struct tape *tape)
{
	struct encoder *encoder = &tape->encoder;
	struct segment *segment = open_segment(tape);
	/* The next segment's name must differ. */
	encoder->until_ns = MAX(encoder->until_ns, tape->key.start_ns + 1);
	if (segment && (!has_news(tape) || hand_over_piece(tape, segment)))
		close_segment(tape, encoder->until_ns);
	tape->open = false;
}

static void enter_history(struct tape *tape)
{
	tape->key.history_id = catalog_history_id(&tape->store->catalog, tape->description.boot_id,
						  &tape->description.process);
	start_segment(tape);
}

static void leave_history(struct tape *tape)
{
	struct history *history = catalog_find_history(&tape->store->catalog, tape->key.history_id);
	if (history && history->target_id == tape->target_id)
		history->target_id = 0;
}

void tape_init(struct tape *tape, struct store *store, uint64_t target_id,
	       const struct description *description, uint64_t start_ns)
{
	*tape = (struct tape){ .store = store,
			       .target_id = target_id,
			       .description = *description,
			       .encoder.until_ns = start_ns };
	enter_history(tape);
}

void tape_deinit(struct tape *tape)
{
	struct encoder *encoder = &tape->encoder;
	/* History ends with its last thread, however long the news of that took. */
	if (encoder->threads.count == 0 && encoder->n_samples > 0)
		encoder->until_ns = encoder->last_sample_ns;
	end_segment(tape);
	tape->store->counters.n_dropped += encoder->n_samples;
	leave_history(tape);
	encoder_deinit(encoder);
}

void tape_add(struct tape *tape, const struct sample *sample)
{
	struct encoder *encoder = &tape->encoder;
	if (encoder->tree.n_nodes > tape->node_limit ||
	    tape->n_bytes + encoder->samples.size > tape->byte_limit) {
		end_segment(tape);
		start_segment(tape);
	}
	encoder_add(encoder, sample);
}

void tape_advance(struct tape *tape, uint64_t time_ns, uint64_t n_lost)
{
	struct encoder *encoder = &tape->encoder;
	encoder->until_ns = MAX(encoder->until_ns, time_ns);
	struct segment *segment = open_segment(tape);
	if (segment)
		segment->end_ns = encoder->until_ns;
	else if (tape->open)
		start_segment(tape);
	encoder->n_lost += n_lost;
}

static bool is_complete(const struct tape *tape, const struct segment *segment,
			uint64_t segment_bytes)
{
	uint64_t length = segment->end_ns - segment->start_ns;
	uint64_t longest = tape->store->max_age_ns / SEGMENTS_PER_MAX_AGE ?: QUIET_SEGMENT_NS;
	return segment->size >= segment_bytes || length >= MIN(longest, QUIET_SEGMENT_NS) ||
	       (length >= BUSY_SEGMENT_NS && segment->size >= BUSY_SEGMENT_BYTES) ||
	       (uint64_t)llabs(read_unix_offset() - segment->unix_offset_ns) > CLOCK_STEP_NS;
}

void tape_flush(struct tape *tape, uint64_t segment_bytes)
{
	struct encoder *encoder = &tape->encoder;
	struct segment *segment = open_segment(tape);
	if (!segment || is_complete(tape, segment, segment_bytes)) {
		end_segment(tape);
		start_segment(tape);
	} else if (!has_news(tape)) {
		store_add_idle_span(tape->store, &(struct idle_span){ tape->key, encoder->from_ns,
								      encoder->until_ns });
	} else if (!hand_over_piece(tape, segment)) {
		start_segment(tape);
	}
}

void tape_change_owner(struct tape *tape, const struct process_info *process)
{
	const struct process_info *old = &tape->description.process;
	if (old->uid == 0 || !old->owner_may_trace)
		end_segment(tape);
	else
		close_segment(tape, tape->encoder.from_ns);
	leave_history(tape);
	tape->description.process = *process;
	enter_history(tape);
}

void tape_copy_unsaved(const struct tape *tape, struct segment_key key, struct buffer *list)
{
	if (!open_segment(tape) || memcmp(&key, &tape->key, sizeof(key)) != 0)
		return;
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	struct piece piece = encoder_write_piece(&tape->encoder, &contents);
	if (!contents.failed)
		piece_list_append(list, &piece, contents.bytes);
}
