/* Remembers a target's last throw and its fatal signal, and tells from them how it ended. */
#pragma once

#include "bpf/records.h"
#include "daemon/model/event.h"

/* Empty when zeroed. Each event holds a reference to its stack. */
struct crash {
	struct event last_throw, signal;
	enum exit_cause cause; /* of `signal` */
};

void crash_deinit(struct crash *crash);
void crash_note_throw(struct crash *crash, const struct event *throw);
/* `type` is the frame of the exception that was in flight, or NULL. */
void crash_note_signal(struct crash *crash, const struct event *signal, bool is_overflow,
		       const struct frame *type);
/* The EVENT_EXIT. Its stack is borrowed from `crash`. */
struct event crash_describe_exit(const struct crash *crash, const struct exit_note *note);
