#include "daemon/recorder/encoder.h"

#include "base/hash.h"

#define THREAD_KNOWN (UINT64_C(1) << 40) /* a map cannot hold 0 */
#define THREAD_STATE_SHIFT 32

void encoder_deinit(struct encoder *encoder)
{
	map_deinit(&encoder->threads);
	tree_deinit(&encoder->tree);
	map_deinit(&encoder->function_ids);
	map_deinit(&encoder->node_ids);
	buffer_deinit(&encoder->samples);
	*encoder = (struct encoder){ 0 };
}

static uint32_t function_id(struct encoder *encoder, const struct function *function)
{
	uint32_t id = map_get(&encoder->function_ids, function->hash);
	if (!id) {
		id = tree_add_function(&encoder->tree, function);
		encoder->samples.failed |= map_put(&encoder->function_ids, function->hash, id) < 0;
	}
	return id;
}

/* Writes the longest known path from the root, then the frames below it. Returns the leaf. */
static uint32_t write_stack(struct encoder *encoder, const struct function *const *frames,
			    size_t n_frames)
{
	uint64_t path_hashes[TREE_MAX_DEPTH], hash = 0;
	for (size_t i = n_frames; i-- > 0;)
		path_hashes[i] = hash = hash_mix(hash, frames[i]->hash);

	size_t n_new = 0;
	uint32_t node = 0;
	while (n_new < n_frames && !(node = map_get(&encoder->node_ids, path_hashes[n_new])))
		n_new++;
	buffer_varint(&encoder->samples, node);
	buffer_varint(&encoder->samples, n_new);
	for (size_t i = n_new; i-- > 0 && !encoder->samples.failed;) {
		uint32_t function = function_id(encoder, frames[i]);
		node = tree_add_node(&encoder->tree, node, function);
		encoder->samples.failed |= map_put(&encoder->node_ids, path_hashes[i], node) < 0;
		buffer_varint(&encoder->samples, function);
	}
	return node;
}

/* Returns the thread's entry in `threads`. */
static uint64_t write_sample(struct encoder *encoder, uint32_t tid, uint8_t state,
			     const struct function *const *frames, size_t n_frames)
{
	buffer_varint(&encoder->samples, encoder->until_ns - encoder->last_sample_ns);
	buffer_varint(&encoder->samples, tid);
	buffer_u8(&encoder->samples, state);
	encoder->last_sample_ns = encoder->until_ns;
	return THREAD_KNOWN | (uint64_t)state << THREAD_STATE_SHIFT |
	       write_stack(encoder, frames, n_frames);
}

static void remember(struct encoder *encoder, uint32_t tid, uint64_t thread)
{
	if (map_put(&encoder->threads, tid, thread) < 0) {
		/* The thread's old entry may name a node of an earlier segment, so it must go. */
		map_remove(&encoder->threads, tid);
		encoder->samples.failed = true;
	}
}

void encoder_add(struct encoder *encoder, const struct sample *sample)
{
	const struct stack *stack = sample->stack;
	uint8_t state = sample->type | sample->activity << STATE_ACTIVITY_SHIFT;
	if (encoder->threads.count == TREE_MAX_THREADS &&
	    !map_get(&encoder->threads, sample->tid)) {
		encoder->n_lost++;
		return;
	}
	encoder->until_ns = MAX(encoder->until_ns, sample->time_ns);
	encoder->n_samples++;
	uint64_t thread = write_sample(encoder, sample->tid, state, stack ? stack->frames : NULL,
				       stack ? MIN(stack->n_frames, TREE_MAX_DEPTH) : 0);
	if (sample->activity == ACTIVITY_ENDED)
		map_remove(&encoder->threads, sample->tid);
	else
		remember(encoder, sample->tid, thread);
}

void encoder_start_chunk(struct encoder *encoder)
{
	encoder->from_ns = encoder->last_sample_ns = encoder->until_ns;
	encoder->n_earlier_functions = encoder->tree.n_functions;
	encoder->n_earlier_nodes = encoder->tree.n_nodes;
	encoder->n_samples = encoder->n_lost = 0;
	buffer_deinit(&encoder->samples);
}

static int compare_tids(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
	return (left > right) - (left < right);
}

void encoder_start_segment(struct encoder *encoder)
{
	_cleanup_(tree_deinit) struct tree old = TAKE(encoder->tree, (struct tree){ 0 });
	map_deinit(&encoder->function_ids);
	map_deinit(&encoder->node_ids);
	encoder_start_chunk(encoder);

	/* Sorted thread ids compress better. */
	_cleanup_free_ uint32_t *tids = calloc(encoder->threads.count + 1, sizeof(*tids));
	size_t n_threads = 0;
	if (!tids) {
		encoder->samples.failed = true;
		map_clear(&encoder->threads);
		return;
	}
	MAP_FOREACH(thread, &encoder->threads)
		tids[n_threads++] = thread->key;
	qsort(tids, n_threads, sizeof(*tids), compare_tids);
	for (size_t i = 0; i < n_threads; i++) {
		const struct function *frames[TREE_MAX_DEPTH];
		uint64_t thread = map_get(&encoder->threads, tids[i]);
		size_t n_frames = tree_read_frames(&old, (uint32_t)thread, frames);
		uint8_t state = (uint8_t)(thread >> THREAD_STATE_SHIFT) | STATE_RESTATED;
		remember(encoder, tids[i], write_sample(encoder, tids[i], state, frames, n_frames));
	}
}

static void write_text(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text) + 1);
}

struct chunk encoder_write_chunk(const struct encoder *encoder, struct buffer *out)
{
	const struct tree *tree = &encoder->tree;
	size_t start = out->size;
	buffer_varint(out, encoder->n_lost);
	buffer_varint(out, encoder->n_earlier_functions);
	buffer_varint(out, encoder->n_earlier_nodes);
	buffer_varint(out, tree->n_functions - encoder->n_earlier_functions);
	for (size_t i = encoder->n_earlier_functions; i < tree->n_functions; i++) {
		buffer_u8(out, tree->functions[i]->kind);
		write_text(out, tree->functions[i]->module);
		write_text(out, tree->functions[i]->scope);
		write_text(out, tree->functions[i]->name);
		write_text(out, tree->functions[i]->signature);
	}
	buffer_append(out, encoder->samples.bytes, encoder->samples.size);
	out->failed |= encoder->samples.failed;
	return (struct chunk){ .kind = CHUNK_SAMPLES,
			       .from_ns = encoder->from_ns,
			       .until_ns = encoder->until_ns,
			       .size = out->size - start };
}
