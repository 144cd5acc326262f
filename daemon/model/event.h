/* An event, as sessions and the recorder receive it. proto/event.h explains the kinds. */
#pragma once

#include "base/clock.h"
#include "daemon/model/stack.h"
#include "proto/event.h"

/*
 * Events are given out as soon as they are known, while samples are held back until they are in
 * order. So the samples around an event may be this much older or newer than it is.
 */
#define EVENT_DISORDER_NS (4 * NS_PER_SECOND)

struct event {
	enum event_kind kind;
	uint64_t from_ns, until_ns; /* only an event with totals has a length */
	uint32_t tid;		    /* as the target sees it; or 0 */
	const char *thread_name;    /* lives as long as the frames; or NULL */
	struct stack *stack;	    /* or NULL */
	struct values values;
};

struct event_sink {
	void (*add)(void *userdata, const struct event *event); /* borrows the stack; may be NULL */
	void *userdata;
};

/* Cuts the event to a range, and its totals in proportion. False if it lies outside. */
bool event_clip(struct event *event, uint64_t from_ns, uint64_t until_ns);

/* Empty when zeroed. Each event holds a reference to its stack. */
struct event_list {
	struct event *items;
	size_t count, capacity;
};

void event_list_deinit(struct event_list *list);
/* The stack is borrowed. When memory runs out, the event is left out. */
void event_list_add(struct event_list *list, const struct event *event);
