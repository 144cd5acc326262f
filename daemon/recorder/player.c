#include "daemon/recorder/player.h"

#include "base/array.h"
#include "base/clock.h"

/*
 * A recording that stops ends every thread, and one that starts gives every thread a sample. Both
 * happen within one interval and this much more, which tells them from a thread's own exit.
 */
#define SLACK_NS (100 * NS_PER_MS)

struct thread {
	struct stored_sample state;
	bool absent;		      /* it has had no sample since a gap */
	bool shown;		      /* it has been in the output */
	enum activity shown_activity; /* most recently */
};

/* A pass gives every thread a sample at one instant. It yields one thread for each call. */
enum pass {
	PASS_NONE,
	PASS_OPEN,   /* at the start of the range: each thread's state */
	PASS_GAP,    /* at the start of a gap: ACTIVITY_LOST */
	PASS_ABSENT, /* early in a segment: ends the threads that did not outlive a gap */
	PASS_CLOSE,  /* at the end of the range: each thread's last sample */
};

struct player {
	struct player_options options;
	struct history_summary *summary;
	struct decoder decoder;
	struct charge memory;
	struct stack *stack; /* lent to the caller */

	struct thread *threads;
	size_t n_threads, threads_capacity;
	struct map positions; /* by tid, from 1 */

	struct cursor chunks;
	bool new_segment;  /* none of its chunks has been started */
	bool last_segment; /* none follows */
	bool in_chunk;
	bool is_past_end; /* what is left may hold events of the range, but no samples */
	uint64_t known_until_ns;
	bool holding; /* `held` is decoded, and waits for a pass */
	struct stored_sample held;

	enum pass pass;
	size_t pass_position;
	uint64_t absent_until_ns; /* when PASS_ABSENT is due, or 0 */
	bool opened, closed;
	bool in_gap; /* a gap starts at `known_until_ns`, and its pass is done */
};

int player_new(struct player **out, const struct player_options *options,
	       struct history_summary *summary)
{
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return -ENOMEM;
	(*out)->options = *options;
	(*out)->summary = summary;
	(*out)->memory = (*out)->decoder.functions.memory =
		(struct charge){ .payer = options->payer, .resource = RESOURCE_MEMORY };
	return 0;
}

void player_free(struct player *player)
{
	if (!player)
		return;
	stack_unref(player->stack);
	decoder_deinit(&player->decoder);
	map_deinit(&player->positions);
	charge_release(&player->memory);
	free(player->threads);
	free(player);
}

void player_give_segment(struct player *player, const struct buffer *chunks)
{
	player->chunks = cursor_over(chunks->bytes, chunks->size);
	player->new_segment = true;
}

void player_give_end(struct player *player)
{
	player->last_segment = true;
}

static bool is_waiting(enum activity activity)
{
	return activity == ACTIVITY_BLOCKED || activity == ACTIVITY_RUNNABLE;
}

static struct stack *read_stack(const struct player *player, uint32_t node)
{
	const struct frame *frames[TREE_MAX_DEPTH];
	size_t n_frames = tree_read_frames(&player->decoder.tree, node, frames);
	if (n_frames == 0 && node != 0)
		frames[n_frames++] = frame_marker(MARKER_UNKNOWN);
	return stack_new(frames, n_frames);
}

static int show_event(struct player *player, const struct stored_sample *stored)
{
	const struct player_options *options = &player->options;
	struct event event = *stored->event;
	if (!options->events.add || event.kind >= N_EVENT_KINDS ||
	    !event_clip(&event, options->events_from_ns, options->events_until_ns))
		return 0;
	_cleanup_(stack_unrefp) struct stack *stack = NULL;
	if (stored->node && !(stack = read_stack(player, stored->node)))
		return -ENOMEM;
	size_t position = map_get(&player->positions, stored->tid);
	event.tid = stored->tid;
	event.stack = stack;
	event.thread_name = stored->thread_name;
	/* In CPU mode, a thread that never ran at a tick has no name in the output. */
	if (!event.thread_name && position && !player->threads[position - 1].shown)
		event.thread_name = player->threads[position - 1].state.thread_name;
	options->events.add(options->events.userdata, &event);
	return 0;
}

/* Makes a sample of the thread's state. 1, 0 if the sample would say nothing new, or -ENOMEM. */
static int show(struct player *player, struct thread *thread, uint64_t time_ns,
		struct sample *sample)
{
	const struct stored_sample *state = &thread->state;
	*sample = (struct sample){ time_ns,	    state->tid, state->type,
				   state->activity, NULL,	state->thread_name };
	if (player->options.mode == MODE_CPU && is_waiting(state->activity))
		sample->activity = ACTIVITY_OFF_CPU;
	if (sample->activity == ACTIVITY_RUNNING || is_waiting(sample->activity)) {
		sample->stack = player->stack = read_stack(player, state->node);
		if (!sample->stack)
			return -ENOMEM;
	} else {
		bool repeats = thread->shown && thread->shown_activity == sample->activity;
		bool needless = !thread->shown && (sample->activity == ACTIVITY_ENDED ||
						   player->options.mode == MODE_CPU);
		/* The closing sample is kept, as it gives the one before it its weight. */
		if (needless || (repeats && player->pass != PASS_CLOSE))
			return 0;
		if (sample->activity == ACTIVITY_OFF_CPU)
			sample->type = SAMPLE_TYPE_EXTERNAL;
	}
	thread->shown = true;
	thread->shown_activity = sample->activity;
	return 1;
}

static void set_stackless(struct thread *thread, enum activity activity)
{
	thread->state.activity = activity;
	thread->state.type = SAMPLE_TYPE_EXTERNAL;
	thread->state.node = 0;
}

static int visit_thread(struct player *player, struct thread *thread, struct sample *sample)
{
	const struct player_options *options = &player->options;
	bool ended = thread->state.activity == ACTIVITY_ENDED;
	switch (player->pass) {
	case PASS_GAP:
		if (ended && player->known_until_ns - thread->state.time_ns >
				     options->interval_ns + SLACK_NS)
			return 0;
		set_stackless(thread, ACTIVITY_LOST);
		thread->absent = true;
		return player->opened ? show(player, thread, player->known_until_ns, sample) : 0;
	case PASS_ABSENT:
		if (!TAKE(thread->absent, false))
			return 0;
		set_stackless(thread, ACTIVITY_ENDED);
		thread->state.time_ns = 0;
		return player->opened ? show(player, thread, player->absent_until_ns, sample) : 0;
	case PASS_CLOSE:
		if (ended)
			return 0;
		if (!options->continues || player->in_gap)
			set_stackless(thread, ACTIVITY_ENDED);
		else if (options->mode == MODE_CPU)
			set_stackless(thread, ACTIVITY_OFF_CPU);
		return show(player, thread, options->end_ns, sample);
	default:
		return show(player, thread, options->start_ns, sample);
	}
}

static int continue_pass(struct player *player, struct sample *sample)
{
	if (player->pass_position < player->n_threads)
		return visit_thread(player, &player->threads[player->pass_position++], sample);
	player->opened |= player->pass == PASS_OPEN;
	player->in_gap |= player->pass == PASS_GAP;
	player->closed |= player->pass == PASS_CLOSE;
	if (player->pass == PASS_ABSENT || player->pass == PASS_GAP)
		player->absent_until_ns = 0;
	player->pass = PASS_NONE;
	player->pass_position = 0;
	return 0;
}

static int start_segment(struct player *player)
{
	size_t n_kept = 0;
	decoder_start_segment(&player->decoder);
	player->absent_until_ns = player->known_until_ns + player->options.interval_ns + SLACK_NS;
	map_clear(&player->positions);
	for (size_t i = 0; i < player->n_threads; i++) {
		struct thread thread = player->threads[i];
		if (thread.state.activity == ACTIVITY_ENDED)
			continue;
		player->threads[n_kept++] = thread;
		if (map_put(&player->positions, thread.state.tid, n_kept) < 0)
			return -ENOMEM;
	}
	player->n_threads = n_kept;
	return 0;
}

static int apply_held(struct player *player, struct sample *sample)
{
	const struct stored_sample *state = &player->held;
	size_t position = map_get(&player->positions, state->tid);
	player->holding = false;
	player->known_until_ns = state->time_ns;
	bool known = position > 0;
	if (!known) {
		if (player->n_threads >= 2 * TREE_MAX_THREADS)
			return -EFBIG;
		position = player->n_threads + 1;
		if (ARRAY_RESERVE(player->threads, player->threads_capacity, position) < 0 ||
		    map_put(&player->positions, state->tid, position) < 0)
			return -ENOMEM;
		player->threads[player->n_threads++] = (struct thread){ 0 };
	}
	struct thread *thread = &player->threads[position - 1];
	bool same = known && state->restated && thread->state.activity == state->activity;
	const char *name = state->thread_name;
	if (!name && thread->state.activity != ACTIVITY_ENDED)
		name = thread->state.thread_name;
	thread->state = *state;
	thread->state.thread_name = name;
	thread->absent = false;
	return player->opened && !same ? show(player, thread, state->time_ns, sample) : 0;
}

/* Whether the passes that are due before `time_ns` are done. If not, begins the first. */
static bool passes_done_before(struct player *player, uint64_t time_ns)
{
	uint64_t open_at = player->opened ? UINT64_MAX : player->options.start_ns;
	uint64_t absent_at = player->absent_until_ns ?: UINT64_MAX;
	if (MIN(open_at, absent_at) >= time_ns)
		return true;
	player->pass = open_at < absent_at ? PASS_OPEN : PASS_ABSENT;
	return false;
}

/* Treats the time up to `time_ns` as a gap. False while a pass must run first: call it again. */
static bool skip_to(struct player *player, uint64_t time_ns)
{
	uint64_t gap_end = MIN(time_ns, player->options.end_ns);
	if (gap_end <= player->known_until_ns)
		return true;
	if (!passes_done_before(player, player->known_until_ns))
		return false;
	if (!player->in_gap) {
		player->pass = PASS_GAP;
		return false;
	}
	if (!passes_done_before(player, gap_end))
		return false;
	uint64_t gap_start = MAX(player->known_until_ns, player->options.start_ns);
	player->summary->unrecorded_ns += gap_end - MIN(gap_start, gap_end);
	player->known_until_ns = gap_end;
	return true;
}

static void stop_reading(struct player *player)
{
	player->holding = false;
	player->is_past_end = true;
}

static int start_chunk(struct player *player)
{
	struct cursor ahead = player->chunks;
	struct chunk chunk;
	const void *contents;
	if (!chunk_list_take(&ahead, &chunk, &contents)) {
		player->chunks.left = 0;
		return 0;
	}
	if (!decoder_knows(chunk.kind) || chunk.until_ns < player->known_until_ns) {
		player->chunks = ahead;
		return 0;
	}
	if (chunk.from_ns >= player->options.end_ns) {
		stop_reading(player);
		return 0;
	}
	/* Pending passes come first, as they may use the tree that a new segment replaces. */
	if (!skip_to(player, chunk.from_ns) || !passes_done_before(player, chunk.from_ns))
		return 0;
	player->chunks = ahead;
	if (TAKE(player->new_segment, false) && start_segment(player) < 0)
		return -ENOMEM;
	player->in_chunk = decoder_start_chunk(&player->decoder, &chunk, contents) == 0;
	player->in_gap &= !player->in_chunk;
	if (!player->in_chunk)
		player->summary->n_damaged++;
	else if (chunk.until_ns > player->options.start_ns)
		player->summary->n_lost += player->decoder.n_lost;
	return 0;
}

static int read_sample(struct player *player)
{
	int r = decoder_next(&player->decoder, &player->held);
	if (r > 0 && player->held.event)
		return show_event(player, &player->held);
	uint64_t time_ns = r > 0 ? player->held.time_ns : player->decoder.until_ns;
	player->holding = player->in_chunk = r > 0;
	time_ns = player->held.time_ns = MAX(time_ns, player->known_until_ns);
	if (r < 0)
		player->summary->n_damaged++;
	else if (r == 0 || time_ns > player->options.end_ns)
		player->known_until_ns = time_ns;
	if (r > 0 && time_ns > player->options.end_ns)
		stop_reading(player);
	return 0;
}

/* 1 with a sample, 0 without. */
static int step(struct player *player, struct sample *sample)
{
	if (player->pass != PASS_NONE)
		return continue_pass(player, sample);
	if (player->holding)
		return passes_done_before(player, player->held.time_ns) ? apply_held(player, sample)
									: 0;
	if (!player->is_past_end) {
		if (player->in_chunk)
			return read_sample(player);
		if (player->chunks.left > 0)
			return start_chunk(player);
		if (!player->last_segment)
			return -EAGAIN;
	}
	if (skip_to(player, player->options.end_ns) &&
	    passes_done_before(player, player->options.end_ns))
		player->pass = PASS_CLOSE;
	return 0;
}

/* Reads on after the last sample, because an event can be stored later than it happened. */
static int show_late_events(struct player *player)
{
	struct decoder *decoder = &player->decoder;
	struct chunk chunk;
	const void *contents;
	int r = 0;
	while (r == 0 && player->options.events.add &&
	       decoder->time_ns <= player->options.end_ns + EVENT_DISORDER_NS) {
		if (player->in_chunk) {
			player->in_chunk = decoder_next(decoder, &player->held) > 0;
			if (player->in_chunk && player->held.event)
				r = show_event(player, &player->held);
		} else if (!chunk_list_take(&player->chunks, &chunk, &contents)) {
			return player->last_segment ? 0 : -EAGAIN;
		} else if (decoder_knows(chunk.kind)) {
			if (TAKE(player->new_segment, false))
				decoder_start_segment(decoder);
			player->in_chunk = decoder_start_chunk(decoder, &chunk, contents) == 0;
		}
	}
	return r;
}

int player_next(struct player *player, struct sample *sample)
{
	int r = 0;
	stack_unref(TAKE_PTR(player->stack));
	while (r == 0 && !player->closed)
		r = step(player, sample);
	r = r ?: show_late_events(player);
	size_t held = tree_held_bytes(&player->decoder.tree) +
		      player->threads_capacity * sizeof(*player->threads) +
		      player->positions.capacity * sizeof(struct map_entry);
	return held > player->memory.amount ? charge_set(&player->memory, held) ?: r : r;
}
