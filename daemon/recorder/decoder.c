#include "daemon/recorder/decoder.h"

void decoder_deinit(struct decoder *decoder)
{
	function_table_deinit(&decoder->functions);
	tree_deinit(&decoder->tree);
}

void decoder_start_segment(struct decoder *decoder)
{
	decoder->tree.n_functions = decoder->tree.n_nodes = 0;
	decoder->in = (struct cursor){ 0 };
}

static int reject(struct decoder *decoder)
{
	cursor_fail(&decoder->in);
	return -EBADMSG;
}

static const char *read_text(struct cursor *in)
{
	size_t length = in->left > 0 ? strnlen((const char *)in->at, in->left) : 0;
	return (const char *)cursor_take(in, length + 1);
}

static bool read_function(struct decoder *decoder)
{
	struct function function = { .kind = cursor_u8(&decoder->in) };
	function.module = read_text(&decoder->in);
	function.scope = read_text(&decoder->in);
	function.name = read_text(&decoder->in);
	function.signature = read_text(&decoder->in);
	return !decoder->in.failed && function.kind <= FRAME_MARKER &&
	       tree_add_function(&decoder->tree, function_intern(&decoder->functions, &function));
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
	uint64_t n_earlier_functions = cursor_varint(in), n_earlier_nodes = cursor_varint(in);
	uint64_t n_functions = cursor_varint(in);
	if (in->failed || !tree_pad(&decoder->tree, n_earlier_functions, n_earlier_nodes))
		return reject(decoder);
	for (uint64_t i = 0; i < n_functions; i++)
		if (!read_function(decoder))
			return reject(decoder);
	return 0;
}

int decoder_next(struct decoder *decoder, struct stored_sample *sample)
{
	struct cursor *in = &decoder->in;
	struct tree *tree = &decoder->tree;
	if (in->left == 0)
		return 0;
	uint64_t delay = cursor_varint(in), tid = cursor_varint(in);
	uint8_t state = cursor_u8(in);
	uint64_t node = cursor_varint(in), n_new = cursor_varint(in);
	unsigned type = state & STATE_TYPE_MASK;
	unsigned activity = state >> STATE_ACTIVITY_SHIFT & STATE_ACTIVITY_MASK;
	if (in->failed || delay > decoder->until_ns - decoder->time_ns || tid > UINT32_MAX ||
	    type > SAMPLE_TYPE_MANAGED || activity > ACTIVITY_ENDED || node > tree->n_nodes)
		return reject(decoder);
	for (; n_new > 0; n_new--) {
		uint64_t function = cursor_varint(in);
		if (function == 0 || function > tree->n_functions)
			return reject(decoder);
		node = tree_add_node(tree, node, function);
		if (!node)
			return reject(decoder);
	}
	decoder->time_ns += delay;
	*sample = (struct stored_sample){ .time_ns = decoder->time_ns,
					  .tid = tid,
					  .node = node,
					  .type = type,
					  .activity = activity,
					  .restated = state & STATE_RESTATED };
	return 1;
}
