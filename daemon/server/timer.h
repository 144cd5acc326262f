/* One-shot timers on the event loop. */
#pragma once

#include "base/clock.h"

#include <systemd/sd-event.h>

/*
 * Makes `*timer` if it is NULL, and sets it to fire once after `delay_ns`. Only making it can fail.
 * Release it with sd_event_source_disable_unref().
 */
static inline int timer_start(sd_event *event, sd_event_source **timer, uint64_t delay_ns,
			      sd_event_time_handler_t handler, void *userdata)
{
	uint64_t due_us = (clock_now() + delay_ns) / NS_PER_US;
	if (!*timer)
		return sd_event_add_time(event, timer, CLOCK_MONOTONIC, due_us,
					 NS_PER_MS / NS_PER_US, handler, userdata);
	sd_event_source_set_time(*timer, due_us);
	return sd_event_source_set_enabled(*timer, SD_EVENT_ONESHOT);
}

static inline void timer_stop(sd_event_source *timer)
{
	if (timer)
		sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}
