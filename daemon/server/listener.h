/* Accepts the clients of a listening socket. While descriptors are short, the clients wait. */
#pragma once

#include <systemd/sd-event.h>

struct listener;

/* Takes `fd`, which is non-blocking. */
typedef void listener_accept(void *userdata, int fd);

/* Takes `fd`, also on failure. */
int listener_new(struct listener **out, sd_event *event, int fd, listener_accept *on_accept,
		 void *userdata);
/* Accepts NULL. */
void listener_free(struct listener *listener);
