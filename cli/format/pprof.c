/*
 * profile.proto, of which a writer needs only varints and nested messages.
 *
 * Each frame is a location and a function, which share one id; readers merge functions by name.
 * Ids count up from 1 in the order in which they are written, because Parca refuses any other
 * numbering. CPU and wall time never share a file, because Pyroscope takes a profile that has any
 * wall column for wall time.
 */
#include "base/hash.h"
#include "base/text.h"
#include "cli/format/render.h"
#include "cli/profile/causes.h"
#include "cli/profile/modes.h"
#include "proto/trace.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

enum {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2
};
enum {
	FIELD_SAMPLE_TYPE = 1,
	FIELD_SAMPLE,
	FIELD_MAPPING,
	FIELD_LOCATION,
	FIELD_FUNCTION,
	FIELD_STRING,
	FIELD_TIME = 9,
	FIELD_DURATION,
	FIELD_PERIOD_TYPE,
	FIELD_PERIOD,
	FIELD_COMMENT,
};
enum {
	VALUE_TYPE_TYPE = 1,
	VALUE_TYPE_UNIT
};
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES,
	SAMPLE_LABEL
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT
};
enum {
	MAPPING_ID = 1,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_FILES,
	MAPPING_HAS_LINES
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_LINE = 4
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_FILE = 4
};
#define ONLY_MAPPING 1

struct encoder {
	const struct profile *profile;
	struct buffer out, message, part, valid;
	uint64_t n_strings;
	struct map strings; /* their indexes, by hash */
	uint32_t n_functions;
	uint32_t *ids; /* of each frame's function, then each activity's; 0 until it is written */
};

static void encoder_deinit(struct encoder *encoder)
{
	buffer_deinit(&encoder->out);
	buffer_deinit(&encoder->message);
	buffer_deinit(&encoder->part);
	buffer_deinit(&encoder->valid);
	map_deinit(&encoder->strings);
	free(encoder->ids);
}

static void put_number(struct buffer *out, unsigned field, uint64_t value)
{
	buffer_varint(out, field << 3 | WIRE_VARINT);
	buffer_varint(out, value);
}

static void put_bytes(struct buffer *out, unsigned field, const void *bytes, size_t size)
{
	buffer_varint(out, field << 3 | WIRE_BYTES);
	buffer_varint(out, size);
	buffer_append(out, bytes, size);
}

/* Moves `message` into a field of `out`. */
static void put_message(struct buffer *out, unsigned field, struct buffer *message)
{
	put_bytes(out, field, message->bytes, message->size);
	out->failed |= message->failed;
	buffer_clear(message);
}

/* Each string is written once. A name from a symbol file may not be UTF-8, which readers demand. */
static uint64_t add_string(struct encoder *encoder, const char *text)
{
	uint64_t key = hash_string(0, text), known = map_get(&encoder->strings, key);
	if (known)
		return known - 1;
	text_append_valid(&encoder->valid, text);
	put_message(&encoder->out, FIELD_STRING, &encoder->valid);
	encoder->out.failed |= map_put(&encoder->strings, key, ++encoder->n_strings) < 0;
	return encoder->n_strings - 1;
}

static void put_value_type(struct encoder *encoder, unsigned field, const char *type,
			   const char *unit)
{
	put_number(&encoder->message, VALUE_TYPE_TYPE, add_string(encoder, type));
	put_number(&encoder->message, VALUE_TYPE_UNIT, add_string(encoder, unit));
	put_message(&encoder->out, field, &encoder->message);
}

/* A function has no system name, or pprof would strip from it all that looks like C++ syntax. */
static uint64_t add_function(struct encoder *encoder, size_t index,
			     const struct profile_frame *frame)
{
	if (encoder->ids[index])
		return encoder->ids[index];
	uint64_t id = encoder->ids[index] = ++encoder->n_functions;
	_cleanup_(buffer_deinit) struct buffer message = { 0 }, line = { 0 };
	put_number(&message, FUNCTION_ID, id);
	put_number(&message, FUNCTION_NAME, add_string(encoder, frame->name));
	if (frame->line)
		put_number(&message, FUNCTION_FILE, add_string(encoder, frame->file));
	put_message(&encoder->out, FIELD_FUNCTION, &message);
	put_number(&message, LOCATION_ID, id);
	put_number(&message, LOCATION_MAPPING, ONLY_MAPPING);
	put_number(&line, LINE_FUNCTION, id);
	if (frame->line)
		put_number(&line, LINE_NUMBER, frame->line);
	put_message(&message, LOCATION_LINE, &line);
	put_message(&encoder->out, FIELD_LOCATION, &message);
	return id;
}

static void put_label(struct encoder *encoder, const char *key, const char *text)
{
	put_number(&encoder->part, LABEL_KEY, add_string(encoder, key));
	put_number(&encoder->part, LABEL_TEXT, add_string(encoder, text));
	put_message(&encoder->message, SAMPLE_LABEL, &encoder->part);
}

static void put_sample(struct encoder *encoder, const struct profile_weight *tally)
{
	const struct profile *profile = encoder->profile;
	const struct profile_state *state = &profile->states[tally->state];
	const char *leaf = trace_activity_frame(state->activity);
	if (leaf || state->node == PROFILE_ROOT)
		buffer_varint(&encoder->part,
			      add_function(encoder, profile->n_frames + state->activity,
					   &(struct profile_frame){ .name = leaf ?: "[unknown]" }));
	for (uint32_t node = state->node; node != PROFILE_ROOT;
	     node = profile->nodes[node].parent) {
		uint32_t frame = profile->nodes[node].frame;
		buffer_varint(&encoder->part,
			      add_function(encoder, frame, &profile->frames[frame]));
	}
	put_message(&encoder->message, SAMPLE_LOCATIONS, &encoder->part);

	uint64_t interval_ns = MAX(profile->facts.interval_ns, 1);
	if (state->mode == MODE_NONE)
		buffer_varint(&encoder->part,
			      MAX((tally->amount + interval_ns / 2) / interval_ns, 1));
	buffer_varint(&encoder->part, tally->amount);
	put_message(&encoder->message, SAMPLE_VALUES, &encoder->part);

	const struct profile_thread *thread = &profile->threads[tally->thread];
	char tid[16];
	snprintf(tid, sizeof(tid), "%u", thread->tid);
	if (thread->tid)
		put_label(encoder, "thread", tid);
	if (*thread->name)
		put_label(encoder, "thread_name", thread->name);
	if (thread->endpoint)
		put_label(encoder, "endpoint", thread->endpoint);
	if (state->mode == MODE_NONE)
		put_label(encoder, "mode", profile_type_name(state->type));
	put_message(&encoder->out, FIELD_SAMPLE, &encoder->message);
}

static void put_header(struct encoder *encoder, enum mode mode)
{
	const struct profile *profile = encoder->profile;
	const struct mode_entry *entry =
		mode_entry(mode == MODE_CPU && !profile->facts.knows_scheduler ? MODE_WALL : mode);
	bool is_thread_time = mode <= MODE_WALL;
	_cleanup_(buffer_deinit) struct buffer causes = { 0 };
	if (!is_thread_time) {
		format_estimate(&causes, profile, mode);
		buffer_u8(&causes, '\n');
	}
	causes_print(&causes, profile->causes);
	encoder->out.failed |= causes.failed;

	add_string(encoder, "");
	if (is_thread_time)
		put_value_type(encoder, FIELD_SAMPLE_TYPE, "samples", "count");
	put_value_type(encoder, FIELD_SAMPLE_TYPE, entry->pprof_type, entry->pprof_unit);
	put_value_type(encoder, FIELD_PERIOD_TYPE, entry->pprof_type, entry->pprof_unit);
	put_number(&encoder->out, FIELD_PERIOD, is_thread_time ? profile->facts.interval_ns : 1);
	put_number(&encoder->out, FIELD_TIME, profile->facts.start_unix_ns);
	put_number(&encoder->out, FIELD_DURATION, profile->facts.duration_ns);
	const char *comments[] = { profile->texts[PROFILE_NOTICES], profile->texts[PROFILE_SOURCES],
				   causes.size ? buffer_string(&causes) : NULL };
	for (size_t i = 0; i < ARRAY_SIZE(comments); i++)
		if (comments[i])
			put_number(&encoder->out, FIELD_COMMENT, add_string(encoder, comments[i]));

	/* This mapping tells readers that there is nothing left to symbolize. */
	put_number(&encoder->message, MAPPING_ID, ONLY_MAPPING);
	put_number(&encoder->message, MAPPING_HAS_FUNCTIONS, true);
	put_number(&encoder->message, MAPPING_HAS_FILES, true);
	put_number(&encoder->message, MAPPING_HAS_LINES, true);
	put_message(&encoder->out, FIELD_MAPPING, &encoder->message);
}

static int append_gzipped(struct buffer *out, const struct buffer *plain)
{
	z_stream stream = { .next_in = plain->bytes, .avail_in = plain->size };
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	stream.avail_out = deflateBound(&stream, plain->size);
	bool done = buffer_reserve(out, stream.avail_out);
	if (done) {
		stream.next_out = out->bytes + out->size;
		done = deflate(&stream, Z_FINISH) == Z_STREAM_END;
		out->size += stream.total_out;
	}
	deflateEnd(&stream);
	return done ? 0 : -ENOMEM;
}

int format_pprof(struct buffer *out, const struct profile *profile, enum mode mode)
{
	_cleanup_(encoder_deinit) struct encoder encoder = {
		.profile = profile,
		.ids = calloc(profile->n_frames + N_ACTIVITIES, sizeof(*encoder.ids)),
	};
	if (!encoder.ids)
		return -ENOMEM;
	put_header(&encoder, mode);
	for (size_t i = 0; i < profile->tallies.count; i++) {
		const struct profile_weight *tally = &profile->tallies.items[i];
		if (profile_in_mode(&profile->states[tally->state], mode))
			put_sample(&encoder, tally);
		if (encoder.out.size > FORMAT_MAX_BYTES)
			return -EFBIG;
	}
	return encoder.out.failed ? -ENOMEM : append_gzipped(out, &encoder.out);
}
