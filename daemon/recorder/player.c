#include "daemon/recorder/player.h"

#include "base/array.h"

/*
 * When a recording stops it ends every thread, and when it starts it names every thread, each
 * within an interval and this much.
 */
#define SLACK_NS (100 * NS_PER_MS)

struct thread {
	struct stored_sample state;
	bool absent;		      /* it has not been seen since a gap */
	bool shown;		      /* it has been in the output */
	enum activity shown_activity; /* most recently */
};

/* Something that happens to every thread at one time. */
enum sweep {
	SWEEP_NONE,
	SWEEP_OPEN,
	SWEEP_GAP,
	SWEEP_ABSENT, /* early in a segment: ends the threads that did not outlive a gap */
	SWEEP_CLOSE,
};

struct player {
	struct player_options options;
	struct history_summary *summary;
	struct decoder decoder;
	struct stack *stack; /* lent to the caller */

	struct thread *threads;
	size_t n_threads, threads_capacity;
	struct map positions; /* by tid, from 1 */

	struct cursor pieces;
	bool new_segment;  /* none of its pieces has been started */
	bool last_segment; /* none follows */
	bool in_piece;
	uint64_t known_until_ns;
	bool holding; /* `held` is decoded, and waits for a sweep */
	struct stored_sample held;

	enum sweep sweep;
	size_t sweep_position;
	uint64_t absent_until_ns; /* when SWEEP_ABSENT is due, or 0 */
	bool opened, closed;
	bool in_gap; /* it starts at `known_until_ns`, and every thread has been told */
};

int player_new(struct player **out, const struct player_options *options,
	       struct history_summary *summary)
{
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return -ENOMEM;
	(*out)->options = *options;
	(*out)->summary = summary;
	return 0;
}

void player_free(struct player *player)
{
	if (!player)
		return;
	stack_unref(player->stack);
	decoder_deinit(&player->decoder);
	map_deinit(&player->positions);
	free(player->threads);
	free(player);
}

void player_give_segment(struct player *player, const struct buffer *pieces)
{
	player->pieces = cursor_over(pieces->bytes, pieces->size);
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

/* 1, 0 if it would say nothing new, or -ENOMEM. */
static int show(struct player *player, struct thread *thread, uint64_t time_ns,
		struct sample *sample)
{
	const struct stored_sample *state = &thread->state;
	*sample = (struct sample){ time_ns, state->tid, state->type, state->activity, NULL };
	if (player->options.mode == MODE_CPU && is_waiting(state->activity))
		sample->activity = ACTIVITY_OFF_CPU;
	if (sample->activity == ACTIVITY_RUNNING || is_waiting(sample->activity)) {
		const struct function *frames[TREE_MAX_DEPTH];
		size_t n_frames = tree_read_frames(&player->decoder.tree, state->node, frames);
		if (n_frames == 0 && state->node != 0)
			frames[n_frames++] = function_marker(MARKER_UNKNOWN);
		sample->stack = player->stack = stack_new(frames, n_frames);
		if (!sample->stack)
			return -ENOMEM;
	} else {
		bool repeats = thread->shown && thread->shown_activity == sample->activity;
		bool needless = !thread->shown && (sample->activity == ACTIVITY_ENDED ||
						   player->options.mode == MODE_CPU);
		/* Ahead of a live stream, a last sample is what gives the one before it weight. */
		if (needless || (repeats && player->sweep != SWEEP_CLOSE))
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

static int sweep_thread(struct player *player, struct thread *thread, struct sample *sample)
{
	const struct player_options *options = &player->options;
	bool ended = thread->state.activity == ACTIVITY_ENDED;
	switch (player->sweep) {
	case SWEEP_GAP:
		if (ended && player->known_until_ns - thread->state.time_ns >
				     options->interval_ns + SLACK_NS)
			return 0;
		set_stackless(thread, ACTIVITY_LOST);
		thread->absent = true;
		return player->opened ? show(player, thread, player->known_until_ns, sample) : 0;
	case SWEEP_ABSENT:
		if (!TAKE(thread->absent, false))
			return 0;
		set_stackless(thread, ACTIVITY_ENDED);
		thread->state.time_ns = 0;
		return player->opened ? show(player, thread, player->absent_until_ns, sample) : 0;
	case SWEEP_CLOSE:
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

static int continue_sweep(struct player *player, struct sample *sample)
{
	if (player->sweep_position < player->n_threads)
		return sweep_thread(player, &player->threads[player->sweep_position++], sample);
	player->opened |= player->sweep == SWEEP_OPEN;
	player->in_gap |= player->sweep == SWEEP_GAP;
	player->closed |= player->sweep == SWEEP_CLOSE;
	if (player->sweep == SWEEP_ABSENT || player->sweep == SWEEP_GAP)
		player->absent_until_ns = 0;
	player->sweep = SWEEP_NONE;
	player->sweep_position = 0;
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
	thread->state = *state;
	thread->absent = false;
	return player->opened && !same ? show(player, thread, state->time_ns, sample) : 0;
}

/* Whether the sweeps that are due before `time_ns` are done. If not, begins the first. */
static bool swept_before(struct player *player, uint64_t time_ns)
{
	uint64_t open_at = player->opened ? UINT64_MAX : player->options.start_ns;
	uint64_t absent_at = player->absent_until_ns ?: UINT64_MAX;
	if (MIN(open_at, absent_at) >= time_ns)
		return true;
	player->sweep = open_at < absent_at ? SWEEP_OPEN : SWEEP_ABSENT;
	return false;
}

/* Whether all is done for the time up to `time_ns`, which no piece covers. If not, goes on. */
static bool skip_to(struct player *player, uint64_t time_ns)
{
	uint64_t gap_end = MIN(time_ns, player->options.end_ns);
	if (gap_end <= player->known_until_ns)
		return true;
	if (!swept_before(player, player->known_until_ns))
		return false;
	if (!player->in_gap) {
		player->sweep = SWEEP_GAP;
		return false;
	}
	if (!swept_before(player, gap_end))
		return false;
	uint64_t gap_start = MAX(player->known_until_ns, player->options.start_ns);
	player->summary->unrecorded_ns += gap_end - MIN(gap_start, gap_end);
	player->known_until_ns = gap_end;
	return true;
}

static void stop_reading(struct player *player)
{
	player->in_piece = player->holding = false;
	player->pieces.left = 0;
	player->last_segment = true;
}

static int start_piece(struct player *player)
{
	struct cursor ahead = player->pieces;
	struct piece piece;
	const void *contents;
	if (!piece_list_take(&ahead, &piece, &contents)) {
		player->pieces.left = 0;
		return 0;
	}
	if ((piece.kind != PIECE_SAMPLES && piece.kind != PIECE_CLOSING) ||
	    piece.until_ns < player->known_until_ns) {
		player->pieces = ahead;
		return 0;
	}
	if (piece.from_ns >= player->options.end_ns) {
		stop_reading(player);
		return 0;
	}
	/* The states that the range opens with may refer to a tree that is about to go. */
	if (!skip_to(player, piece.from_ns) || !swept_before(player, piece.from_ns))
		return 0;
	player->pieces = ahead;
	if (TAKE(player->new_segment, false) && start_segment(player) < 0)
		return -ENOMEM;
	player->in_piece = decoder_start_piece(&player->decoder, &piece, contents) == 0;
	player->in_gap &= !player->in_piece;
	if (!player->in_piece)
		player->summary->n_damaged++;
	else if (piece.until_ns > player->options.start_ns)
		player->summary->n_lost += player->decoder.n_lost;
	return 0;
}

static void read_sample(struct player *player)
{
	int r = decoder_next(&player->decoder, &player->held);
	uint64_t time_ns = r > 0 ? player->held.time_ns : player->decoder.until_ns;
	player->holding = player->in_piece = r > 0;
	time_ns = player->held.time_ns = MAX(time_ns, player->known_until_ns);
	if (r < 0)
		player->summary->n_damaged++;
	else if (r == 0 || time_ns > player->options.end_ns)
		player->known_until_ns = time_ns;
	if (r > 0 && time_ns > player->options.end_ns)
		stop_reading(player);
}

/* 1 with a sample, 0 without. */
static int step(struct player *player, struct sample *sample)
{
	if (player->sweep != SWEEP_NONE)
		return continue_sweep(player, sample);
	if (player->holding)
		return swept_before(player, player->held.time_ns) ? apply_held(player, sample) : 0;
	if (player->in_piece) {
		read_sample(player);
		return 0;
	}
	if (player->pieces.left > 0)
		return start_piece(player);
	if (!player->last_segment)
		return -EAGAIN;
	if (skip_to(player, player->options.end_ns) && swept_before(player, player->options.end_ns))
		player->sweep = SWEEP_CLOSE;
	return 0;
}

int player_next(struct player *player, struct sample *sample)
{
	int r = 0;
	stack_unref(TAKE_PTR(player->stack));
	while (r == 0 && !player->closed)
		r = step(player, sample);
	return r;
}
