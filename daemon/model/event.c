#include "daemon/model/event.h"

#include "base/array.h"

bool event_clip(struct event *event, uint64_t from_ns, uint64_t until_ns)
{
	return event_clip_span(event->kind, &event->values, &event->from_ns, &event->until_ns,
			       from_ns, until_ns);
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
