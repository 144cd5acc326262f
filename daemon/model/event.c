#include "daemon/model/event.h"

#include "base/array.h"

bool event_clip(struct event *event, uint64_t from_ns, uint64_t until_ns)
{
	uint64_t length_ns = event->until_ns - event->from_ns;
	from_ns = MAX(from_ns, event->from_ns);
	until_ns = MIN(until_ns, event->until_ns);
	if (from_ns > until_ns || (from_ns == until_ns && length_ns > 0))
		return false;
	event->from_ns = from_ns;
	event->until_ns = until_ns;
	if (until_ns - from_ns == length_ns)
		return true;
	for (unsigned i = 0; i < EVENT_MAX_VALUES; i++) {
		unsigned __int128 total = event->values.at[i];
		if (event_value_is_total(event->kind, i))
			event->values.at[i] =
				(total * (until_ns - from_ns) + length_ns / 2) / length_ns;
	}
	return true;
}

void event_list_deinit(struct event_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		stack_unref(list->items[i].stack);
	free(list->items);
	*list = (struct event_list){ 0 };
}

void event_list_add(struct event_list *list, const struct event *event)
{
	if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0)
		return;
	list->items[list->count++] = *event;
	stack_ref(event->stack);
}
