#include "cli/profile/places.h"

#include "base/array.h"
#include "base/hash.h"
#include "cli/io/json.h"

void places_deinit(struct places *places)
{
	free(places->items);
	*places = (struct places){ 0 };
}

/* The application's own code comes first, then any managed code, then any code, then a marker. */
static int rank(const struct profile_frame *frame)
{
	return !frame			      ? 0
	       : frame->is_own		      ? 4
	       : frame->kind == FRAME_MANAGED ? 3
	       : frame->kind != FRAME_MARKER  ? 2
					      : 1;
}

/* False if the stack has no frame that is needed. */
static bool describe(const struct profile *profile, frame_test *is_needed, struct place *place)
{
	for (uint32_t node = profile->states[place->state].node; node != PROFILE_ROOT;
	     node = profile->nodes[node].parent) {
		const struct profile_frame *frame = &profile->frames[profile->nodes[node].frame];
		if (is_needed && is_needed(frame))
			is_needed = NULL;
		if (profile_is_subject(frame))
			place->subject = frame;
		else if (rank(frame) > rank(place->frame))
			place->frame = frame;
	}
	return !is_needed;
}

static uint64_t key_of(const struct place *place, unsigned by)
{
	const struct profile_thread *thread = place->thread;
	uint64_t key = hash_mix(0, by & PLACE_BY_FRAME ? (uintptr_t)place->frame : 0);
	key = hash_mix(key, by & PLACE_BY_SUBJECT ? (uintptr_t)place->subject : 0);
	if (by & PLACE_BY_TID || (by & PLACE_BY_THREAD && !*thread->name))
		return hash_mix(key, thread->tid);
	return by & PLACE_BY_THREAD ? hash_string(key, thread->name) : key;
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;
	return (a->amount < b->amount) - (a->amount > b->amount)
		       ?: (a->thread->tid > b->thread->tid) - (a->thread->tid < b->thread->tid);
}

int places_find(struct places *places, const struct profile *profile, enum mode mode, unsigned by,
		frame_test *is_needed)
{
	_cleanup_(map_deinit) struct map positions = { 0 };
	for (size_t i = 0; i < profile->tallies.count; i++) {
		const struct profile_weight *tally = &profile->tallies.items[i];
		struct place place = { .thread = &profile->threads[tally->thread],
				       .state = tally->state,
				       .heaviest = tally->amount };
		if (!profile_in_mode(&profile->states[tally->state], mode) ||
		    !describe(profile, is_needed, &place))
			continue;
		uint64_t key = key_of(&place, by), position = map_get(&positions, key);
		if (!position) {
			position = places->count + 1;
			if (ARRAY_RESERVE(places->items, places->capacity, position) < 0 ||
			    map_put(&positions, key, position) < 0)
				return -ENOMEM;
			places->items[places->count++] = (struct place){ 0 };
		}
		struct place *known = &places->items[position - 1];
		place.amount = known->amount += tally->amount;
		if (place.heaviest > known->heaviest || !known->thread)
			*known = place;
		places->total += tally->amount;
	}
	if (places->count > 1)
		qsort(places->items, places->count, sizeof(*places->items), compare_places);
	return 0;
}

void place_set(json_t *object, const struct profile_frame *frame)
{
	json_object_set_new(object, "method", json_text_or_null(frame ? frame->name : ""));
	json_object_set_new(object, "file",
			    json_text_or_null(frame && frame->line ? frame->file : ""));
	json_object_set_new(object, "line", json_count_or_null(frame ? frame->line : 0));
}

void place_append(struct buffer *out, const json_t *object)
{
	profile_append_frame(out, &(struct profile_frame){ .name = field_text(object, "method"),
							   .file = field_text(object, "file"),
							   .line = field_count(object, "line") });
}
