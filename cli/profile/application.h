/*
 * Tells the application's own code from that of the framework and of packages. docs/usage.md
 * states the rule.
 *
 * Only some frames of a module may say whose it is, so every frame of a trace is first shown to
 * application_learn().
 */
#pragma once

#include "base/map.h"
#include "proto/frame.h"

/* Zeroed but for `names`. */
struct application {
	const char *names;  /* the user's list, which replaces the rule; or NULL */
	struct map origins; /* by the hash of a module's name */
};

void application_deinit(struct application *application);
int application_learn(struct application *application, const struct frame *frame);
bool application_owns(const struct application *application, const struct frame *frame);
