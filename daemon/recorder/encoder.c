#include "daemon/recorder/encoder.h"

#include "base/hash.h"

#define THREAD_KNOWN (UINT64_C(1) << 40) /* a map cannot hold 0 */
#define THREAD_STATE_SHIFT 32

void encoder_deinit(struct encoder *encoder)
{
	map_deinit(&encoder->threads);
	map_deinit(&encoder->thread_names);
	tree_deinit(&encoder->tree);
	frame_writer_deinit(&encoder->frames);
	map_deinit(&encoder->node_ids);
	buffer_deinit(&encoder->samples);
	*encoder = (struct encoder){ 0 };
}

/* Writes the longest known path from the root, then the frames below it. Returns the leaf. */
static uint32_t write_stack(struct encoder *encoder, const struct frame *const *frames,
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
		uint32_t frame = frame_writer_add(&encoder->frames, &encoder->tree, frames[i]);
		node = tree_add_node(&encoder->tree, node, frame);
		encoder->samples.failed |=
			!frame || map_put(&encoder->node_ids, path_hashes[i], node) < 0;
		/* New frames come in the order of their numbers, and zeros compress better. */
		buffer_varint(&encoder->samples, frame == encoder->newest_frame + 1 ? 0 : frame);
		encoder->newest_frame = MAX(encoder->newest_frame, frame);
	}
	return node;
}

/* Returns the thread's entry in `threads`. `name` is NULL unless the segment lacks it. */
static uint64_t write_sample(struct encoder *encoder, uint32_t tid, uint8_t state, const char *name,
			     const struct frame *const *frames, size_t n_frames)
{
	/* An event has times of its own, so it goes with the last sample. */
	uint64_t time_ns = state & STATE_EVENT ? encoder->last_sample_ns : encoder->until_ns;
	buffer_varint(&encoder->samples, time_ns - TAKE(encoder->last_sample_ns, time_ns));
	buffer_varint(&encoder->samples, tid);
	buffer_u8(&encoder->samples, state | (name ? STATE_NAMED : 0));
	if (name)
		stored_text_write(&encoder->samples, name);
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

/* Returns the sample's thread name if it is news, and otherwise NULL. */
static const char *update_name(struct encoder *encoder, const struct sample *sample)
{
	const char *name = sample->thread_name;
	if (sample->activity == ACTIVITY_ENDED) {
		map_remove(&encoder->thread_names, sample->tid);
		return NULL;
	}
	if (!name || name == map_get_pointer(&encoder->thread_names, sample->tid))
		return NULL;
	encoder->samples.failed |= map_put_pointer(&encoder->thread_names, sample->tid, name) < 0;
	return name;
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
	uint64_t thread = write_sample(encoder, sample->tid, state, update_name(encoder, sample),
				       stack ? stack->frames : NULL,
				       stack ? MIN(stack->n_frames, TREE_MAX_DEPTH) : 0);
	if (sample->activity == ACTIVITY_ENDED)
		map_remove(&encoder->threads, sample->tid);
	else
		remember(encoder, sample->tid, thread);
}

void encoder_add_event(struct encoder *encoder, const struct event *event)
{
	const struct stack *stack = event->stack;
	const char *name = event->thread_name;
	if (name == map_get_pointer(&encoder->thread_names, event->tid))
		name = NULL;
	write_sample(encoder, event->tid, STATE_EVENT, name, stack ? stack->frames : NULL,
		     stack ? MIN(stack->n_frames, TREE_MAX_DEPTH) : 0);

	/* Both ends are rounded alike, so spans that met still meet. */
	uint64_t from = event->from_ns / STORED_EVENT_UNIT_NS;
	uint64_t until = event->until_ns / STORED_EVENT_UNIT_NS;
	uint64_t now = encoder->last_sample_ns / STORED_EVENT_UNIT_NS;
	buffer_u8(&encoder->samples, event->kind);
	buffer_varint(&encoder->samples, until >= now ? 2 * (until - now) : 2 * (now - until) - 1);
	buffer_varint(&encoder->samples, until - from);
	values_write(&encoder->samples, &event->values);
}

int encoder_read_thread(const struct encoder *encoder, struct sample *sample)
{
	const struct frame *frames[TREE_MAX_DEPTH];
	uint64_t thread = map_get(&encoder->threads, sample->tid);
	uint8_t state = (uint8_t)(thread >> THREAD_STATE_SHIFT);
	size_t n_frames = tree_read_frames(&encoder->tree, (uint32_t)thread, frames);
	sample->type = state & STATE_TYPE_MASK;
	sample->activity =
		thread ? state >> STATE_ACTIVITY_SHIFT & STATE_ACTIVITY_MASK : ACTIVITY_ENDED;
	sample->thread_name = map_get_pointer(&encoder->thread_names, sample->tid);
	sample->stack = n_frames ? stack_new(frames, n_frames) : NULL;
	return n_frames && !sample->stack ? -ENOMEM : 0;
}

size_t encoder_held_bytes(const struct encoder *encoder)
{
	size_t n_entries = encoder->threads.capacity + encoder->thread_names.capacity +
			   encoder->node_ids.capacity;
	return tree_held_bytes(&encoder->tree) + encoder->samples.capacity +
	       frame_writer_held_bytes(&encoder->frames) + n_entries * sizeof(struct map_entry);
}

void encoder_start_chunk(struct encoder *encoder)
{
	encoder->from_ns = encoder->last_sample_ns = encoder->until_ns;
	encoder->n_earlier_frames = encoder->newest_frame = encoder->tree.n_frames;
	encoder->n_earlier_nodes = encoder->tree.n_nodes;
	encoder->n_samples = encoder->n_lost = 0;
	frame_writer_start_chunk(&encoder->frames);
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
	frame_writer_deinit(&encoder->frames);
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
		const struct frame *frames[TREE_MAX_DEPTH];
		uint64_t thread = map_get(&encoder->threads, tids[i]);
		size_t n_frames = tree_read_frames(&old, (uint32_t)thread, frames);
		uint8_t state = (uint8_t)(thread >> THREAD_STATE_SHIFT) | STATE_RESTATED;
		const char *name = map_get_pointer(&encoder->thread_names, tids[i]);
		remember(encoder, tids[i],
			 write_sample(encoder, tids[i], state, name, frames, n_frames));
	}
}

struct chunk encoder_write_chunk(const struct encoder *encoder, struct buffer *out)
{
	const struct tree *tree = &encoder->tree;
	size_t start = out->size;
	buffer_varint(out, encoder->n_lost);
	buffer_varint(out, encoder->n_earlier_frames);
	buffer_varint(out, encoder->n_earlier_nodes);
	buffer_varint(out, tree->n_frames - encoder->n_earlier_frames);
	frame_writer_write(&encoder->frames, out);
	buffer_append(out, encoder->samples.bytes, encoder->samples.size);
	out->failed |= encoder->samples.failed;
	return (struct chunk){ .kind = CHUNK_SAMPLES,
			       .from_ns = encoder->from_ns,
			       .until_ns = encoder->until_ns,
			       .size = out->size - start };
}
