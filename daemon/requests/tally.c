#include "daemon/requests/tally.h"

#include "base/hash.h"

#include <math.h>

void tally_deinit(struct tally *tally)
{
	event_list_deinit(&tally->events);
	map_deinit(&tally->positions);
}

void tally_add(struct tally *tally, enum event_kind kind, struct stack *stack, uint64_t from_ns,
	       const struct request_amounts *amounts)
{
	struct event_list *events = &tally->events;
	uint64_t key = hash_mix(stack ? stack->hash : 0, kind),
		 position = map_get(&tally->positions, key);
	if (!position) {
		position = events->count + 1;
		if (position <= TALLY_MAX_CHAINS || kind != EVENT_AWAIT)
			event_list_add(events, &(struct event){ kind, from_ns, .stack = stack });
		if (events->count < position || map_put(&tally->positions, key, position) < 0)
			return;
	}
	struct event *event = &events->items[position - 1];
	event->from_ns = MIN(event->from_ns, from_ns);
	for (size_t i = 0; i < ARRAY_SIZE(amounts->at); i++)
		if (amounts->at[i] > 0)
			values_set(&event->values, i,
				   event->values.at[i] +
					   (uint64_t)fmin(amounts->at[i] + 0.5, EVENT_VALUE_MAX));
}

void tally_add_requests(struct tally *tally, const struct frame *label, uint64_t from_ns,
			const struct request_amounts *amounts)
{
	_cleanup_(stack_unrefp) struct stack *stack = label ? stack_new(&label, 1) : NULL;
	tally_add(tally, EVENT_REQUESTS, stack, from_ns, amounts);
}

void tally_close(struct tally *tally, uint64_t until_ns, struct event_list *out)
{
	for (size_t i = 0; i < tally->events.count; i++) {
		tally->events.items[i].until_ns = until_ns;
		event_list_add(out, &tally->events.items[i]);
	}
	tally_deinit(tally);
}
