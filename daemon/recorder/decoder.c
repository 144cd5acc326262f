#include "daemon/recorder/decoder.h"

#include "daemon/recorder/stored_frames.h"

void decoder_deinit(struct decoder *decoder)
{
	frame_table_deinit(&decoder->functions);
	tree_deinit(&decoder->tree);
}

void decoder_start_segment(struct decoder *decoder)
{
	decoder->tree.n_frames = decoder->tree.n_nodes = 0;
	decoder->in = (struct cursor){ 0 };
}

static int reject(struct decoder *decoder)
{
	cursor_fail(&decoder->in);
	return -EBADMSG;
}

bool decoder_knows(enum chunk_kind kind)
{
	return kind == CHUNK_SAMPLES || kind == CHUNK_SAMPLES_1 || kind == CHUNK_CLOSING;
}

int decoder_start_chunk(struct decoder *decoder, const struct chunk *chunk, const void *contents)
{
	struct cursor *in = &decoder->in;
	*in = cursor_over(contents, chunk->size);
	decoder->time_ns = chunk->from_ns;
	decoder->until_ns = chunk->until_ns;
	decoder->n_lost = 0;
	if (chunk->kind == CHUNK_CLOSING && chunk->size == 0)
		return 0;

	decoder->n_lost = cursor_varint(in);
	uint64_t n_earlier_frames = cursor_varint(in), n_earlier_nodes = cursor_varint(in);
	uint64_t n_frames = cursor_varint(in);
	decoder->is_format_1 = chunk->kind == CHUNK_SAMPLES_1;
	decoder->newest_frame = n_earlier_frames;
	if (in->failed || !tree_pad(&decoder->tree, n_earlier_frames, n_earlier_nodes) ||
	    !(decoder->is_format_1 ? frames_read_1 : frames_read)(in, n_frames, &decoder->functions,
								  &decoder->tree))
		return reject(decoder);
	return 0;
}

/* Format 2 writes 0 for the frame after the highest that the chunk's samples have used. */
static uint64_t read_frame_number(struct decoder *decoder)
{
	uint64_t number = cursor_varint(&decoder->in);
	if (number == 0 && !decoder->is_format_1 && !decoder->in.failed)
		number = decoder->newest_frame + 1;
	decoder->newest_frame = MAX(decoder->newest_frame, number);
	return number;
}

static bool read_event(struct decoder *decoder)
{
	struct cursor *in = &decoder->in;
	struct event *event = &decoder->event;
	uint64_t now = decoder->time_ns / STORED_EVENT_UNIT_NS;
	event->kind = cursor_u8(in);
	uint64_t shift = cursor_varint(in), length = cursor_varint(in);
	uint64_t until = shift % 2 ? now - (shift + 1) / 2 : now + shift / 2;
	values_read(in, &event->values);
	event->from_ns = (until - length) * STORED_EVENT_UNIT_NS;
	event->until_ns = until * STORED_EVENT_UNIT_NS;
	return !in->failed && length <= until && until < FORMAT_TIME_MAX / STORED_EVENT_UNIT_NS;
}

int decoder_next(struct decoder *decoder, struct stored_sample *sample)
{
	struct cursor *in = &decoder->in;
	struct tree *tree = &decoder->tree;
	if (in->left == 0)
		return 0;
	uint64_t delay = cursor_varint(in), tid = cursor_varint(in);
	uint8_t state = cursor_u8(in);
	const char *name = state & STATE_NAMED ? stored_text_read(in) : NULL;
	uint64_t node = cursor_varint(in), n_new = cursor_varint(in);
	unsigned type = state & STATE_TYPE_MASK;
	unsigned activity = state >> STATE_ACTIVITY_SHIFT & STATE_ACTIVITY_MASK;
	if (in->failed || delay > decoder->until_ns - decoder->time_ns || tid > UINT32_MAX ||
	    type > SAMPLE_TYPE_MANAGED || activity > ACTIVITY_ENDED || node > tree->n_nodes)
		return reject(decoder);
	for (; n_new > 0; n_new--) {
		uint64_t frame = read_frame_number(decoder);
		if (frame == 0 || frame > tree->n_frames)
			return reject(decoder);
		node = tree_add_node(tree, node, frame);
		if (!node)
			return reject(decoder);
	}
	decoder->time_ns += delay;
	bool is_event = (state & STATE_EVENT) && !decoder->is_format_1;
	if (is_event && !read_event(decoder))
		return reject(decoder);
	*sample =
		(struct stored_sample){ .time_ns = decoder->time_ns,
					.tid = tid,
					.node = node,
					.type = type,
					.activity = activity,
					.event = is_event ? &decoder->event : NULL,
					.restated = state & STATE_RESTATED,
					.thread_name = name ? text_intern(&decoder->functions, name)
							    : NULL };
	return 1;
}
