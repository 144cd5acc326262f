#include "daemon/export/merge.h"

#include "base/array.h"

#include <sys/queue.h>

struct held_event {
	struct forwarded_event event;
	uint64_t arrival;
	size_t size;
	bool unnamed;
	STAILQ_ENTRY(held_event) link; /* while it is unnamed */
	struct event_frame frames[];   /* and then the payload */
};

struct merge {
	const struct merge_sink *sink;
	void *userdata;
	size_t held_bytes;

	struct sample *samples; /* those before `first_sample` have been released */
	size_t first_sample, n_samples, samples_capacity;
	struct held_event **heap; /* the earliest on top */
	size_t n_events, heap_capacity;
	uint64_t n_arrivals;

	STAILQ_HEAD(, held_event) unnamed;
	size_t n_in_batch; /* so many from the head of `unnamed` */
	uint64_t *addresses;
	size_t addresses_capacity;
	struct map positions; /* in `addresses`, from 1 */
};

int merge_new(struct merge **out, const struct merge_sink *sink, void *userdata)
{
	struct merge *merge = calloc(1, sizeof(*merge));
	if (!merge)
		return -ENOMEM;
	merge->sink = sink;
	merge->userdata = userdata;
	STAILQ_INIT(&merge->unnamed);
	*out = merge;
	return 0;
}

void merge_free(struct merge *merge)
{
	for (size_t i = merge->first_sample; i < merge->n_samples; i++)
		stack_unref(merge->samples[i].stack);
	for (size_t i = 0; i < merge->n_events; i++)
		free(merge->heap[i]);
	free(merge->samples);
	free(merge->heap);
	free(merge->addresses);
	map_deinit(&merge->positions);
	free(merge);
}

/* An upper bound: a stack that samples share is counted for each. */
static size_t sample_size(const struct sample *sample)
{
	return sizeof(*sample) + (sample->stack ? sample->stack->n_frames * sizeof(void *) : 0);
}

int merge_add_sample(struct merge *merge, const struct sample *sample)
{
	if (merge->first_sample > merge->n_samples / 2) {
		merge->n_samples -= merge->first_sample;
		memmove(merge->samples, merge->samples + TAKE(merge->first_sample, 0),
			merge->n_samples * sizeof(*sample));
	}
	if (ARRAY_RESERVE(merge->samples, merge->samples_capacity, merge->n_samples + 1) < 0)
		return -ENOMEM;
	merge->samples[merge->n_samples++] = *sample;
	stack_ref(sample->stack);
	merge->held_bytes += sample_size(sample);
	return 0;
}

static bool precedes(const struct held_event *a, const struct held_event *b)
{
	uint64_t a_time = a->event.event.time, b_time = b->event.event.time;
	return a_time != b_time ? a_time < b_time : a->arrival < b->arrival;
}

static void heap_push(struct merge *merge, struct held_event *held)
{
	size_t i = merge->n_events++;
	for (; i > 0 && precedes(held, merge->heap[(i - 1) / 2]); i = (i - 1) / 2)
		merge->heap[i] = merge->heap[(i - 1) / 2];
	merge->heap[i] = held;
}

static void heap_pop(struct merge *merge)
{
	struct held_event **heap = merge->heap, *last = heap[--merge->n_events];
	size_t i = 0;
	for (size_t child; (child = 2 * i + 1) < merge->n_events; i = child) {
		if (child + 1 < merge->n_events && precedes(heap[child + 1], heap[child]))
			child++;
		if (!precedes(heap[child], last))
			break;
		heap[i] = heap[child];
	}
	heap[i] = last;
}

int merge_add_event(struct merge *merge, const struct nettrace_event *event, bool takes_weight,
		    const uint64_t *stack, size_t n_frames)
{
	n_frames = MIN(n_frames, NETTRACE_STACK_MAX_FRAMES);
	if (ARRAY_RESERVE(merge->heap, merge->heap_capacity, merge->n_events + 1) < 0)
		return -ENOMEM;
	size_t size = sizeof(struct held_event) + n_frames * sizeof(struct event_frame) +
		      event->payload_size;
	struct held_event *held = malloc(size);
	if (!held)
		return -ENOMEM;
	*held = (struct held_event){
		.event = { *event, takes_weight, n_frames, held->frames },
		.arrival = merge->n_arrivals++,
		.size = size,
		.unnamed = n_frames > 0,
	};
	for (size_t i = 0; i < n_frames; i++)
		held->frames[i] = (struct event_frame){ .address = stack[i] };
	if (event->payload_size > 0)
		held->event.event.payload =
			memcpy(held->frames + n_frames, event->payload, event->payload_size);
	if (held->unnamed)
		STAILQ_INSERT_TAIL(&merge->unnamed, held, link);
	heap_push(merge, held);
	merge->held_bytes += size;
	return 0;
}

size_t merge_held_bytes(const struct merge *merge)
{
	return merge->held_bytes;
}

/* If memory runs out, the address just stays unnamed. */
static void add_to_batch(struct merge *merge, uint64_t address)
{
	size_t count = merge->positions.count;
	if (!map_get(&merge->positions, address) &&
	    ARRAY_RESERVE(merge->addresses, merge->addresses_capacity, count + 1) == 0 &&
	    map_put(&merge->positions, address, count + 1) == 0)
		merge->addresses[count] = address;
}

/* Names are not kept from one batch to the next, because code is freed and its address reused. */
size_t merge_open_batch(struct merge *merge, const uint64_t **addresses)
{
	if (STAILQ_EMPTY(&merge->unnamed))
		return 0;
	map_clear(&merge->positions);
	merge->n_in_batch = 0;
	for (struct held_event *held = STAILQ_FIRST(&merge->unnamed);
	     held && merge->positions.count < MERGE_NAMES_PER_BATCH;
	     held = STAILQ_NEXT(held, link)) {
		for (size_t i = 0; i < held->event.n_frames; i++)
			add_to_batch(merge, held->frames[i].address);
		merge->n_in_batch++;
	}
	if (merge->positions.count == 0)
		merge_forgo_names(merge);
	*addresses = merge->addresses;
	return merge->positions.count;
}

static struct held_event *take_unnamed(struct merge *merge)
{
	struct held_event *held = STAILQ_FIRST(&merge->unnamed);
	STAILQ_REMOVE_HEAD(&merge->unnamed, link);
	held->unnamed = false;
	return held;
}

void merge_close_batch(struct merge *merge, const struct function *const *functions, size_t count)
{
	uint64_t unknown = function_marker(MARKER_UNKNOWN)->hash;
	for (; merge->n_in_batch > 0; merge->n_in_batch--) {
		struct held_event *held = take_unnamed(merge);
		for (size_t i = 0; i < held->event.n_frames; i++) {
			size_t index = map_get(&merge->positions, held->frames[i].address) - 1;
			if (index < count && functions[index] && functions[index]->hash != unknown)
				held->frames[i].function = functions[index];
		}
	}
}

void merge_forgo_names(struct merge *merge)
{
	merge->n_in_batch = 0;
	while (!STAILQ_EMPTY(&merge->unnamed))
		take_unnamed(merge);
}

static void release_samples(struct merge *merge, uint64_t time_ns)
{
	while (merge->first_sample < merge->n_samples &&
	       merge->samples[merge->first_sample].time_ns <= time_ns) {
		const struct sample *sample = &merge->samples[merge->first_sample++];
		merge->sink->sample(merge->userdata, sample);
		merge->held_bytes -= sample_size(sample);
		stack_unref(sample->stack);
	}
}

void merge_release(struct merge *merge, uint64_t time_ns)
{
	while (merge->n_events > 0 && merge->heap[0]->event.event.time <= time_ns) {
		struct held_event *held = merge->heap[0];
		release_samples(merge, held->event.event.time);
		if (held->unnamed)
			return;
		heap_pop(merge);
		merge->sink->event(merge->userdata, &held->event);
		merge->held_bytes -= held->size;
		free(held);
	}
	release_samples(merge, time_ns);
}
