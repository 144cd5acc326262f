/* One-shot timers on the event loop. Release one with sd_event_source_disable_unref(). */
#pragma once

#include "base/clock.h"

#include <systemd/sd-event.h>

/* The timer is not set yet. It may fire up to `slack_ns` late. Setting it later cannot fail. */
static inline int timer_new(sd_event *event, sd_event_source **out, uint64_t slack_ns,
			    sd_event_time_handler_t handler, void *userdata)
{
	const uint64_t never = UINT64_MAX;
	return sd_event_add_time(event, out, CLOCK_MONOTONIC, never, slack_ns / NS_PER_US, handler,
				 userdata);
}

static inline void timer_set(sd_event_source *timer, uint64_t delay_ns)
{
	sd_event_source_set_time(timer, (clock_now() + delay_ns) / NS_PER_US);
	sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

/* Sets the timer, unless it is already due sooner. */
static inline void timer_set_at_most(sd_event_source *timer, uint64_t delay_ns)
{
	uint64_t due_us;
	if (sd_event_source_get_enabled(timer, NULL) <= 0 ||
	    sd_event_source_get_time(timer, &due_us) < 0 ||
	    due_us > (clock_now() + delay_ns) / NS_PER_US)
		timer_set(timer, delay_ns);
}

/* Makes `*timer` if it is NULL, and sets it. */
static inline int timer_start(sd_event *event, sd_event_source **timer, uint64_t delay_ns,
			      sd_event_time_handler_t handler, void *userdata)
{
	int r = *timer ? 0 : timer_new(event, timer, NS_PER_MS, handler, userdata);
	if (r >= 0)
		timer_set(*timer, delay_ns);
	return r;
}

static inline void timer_stop(sd_event_source *timer)
{
	if (timer)
		sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}
