/*
 * The conversation with a .NET app in a browser, in Diagnostics IPC.
 *
 * The runtime dials a socket, advertises itself, and waits for one command. When it has carried
 * that out, it dials the next socket. It does all this only between the page's tasks, so any step
 * may take long. The first app to advertise is recorded, and others are turned away.
 *
 * The sampler's session starts first. Then a second session is started and stopped at once, for
 * its rundown, which names the methods that ran before. The samples are held until that is read.
 */
#pragma once

#include "base/buffer.h"
#include "cli/browser/origins.h"
#include "cli/io/problem.h"

#define APP_MAX_SOCKETS 16 /* past it, the oldest one that has not advertised is closed */
#define APP_HELD_BYTES (64 << 20)
#define APP_BUFFER_MB 64 /* in the app's own memory, taken only as it is needed */
/* A rundown may lack its end (see rewriter.c), so it is repeated within both of these limits. */
#define APP_MAX_RUNDOWNS 32
#define APP_RUNDOWN_SECONDS 3
#define APP_FAILED_NOTICE "the recording failed here"

struct app;

/* Takes over `listener`, also on failure. The trace will be appended to `output`. */
int app_new(struct app **out, int listener, struct origins origins, struct buffer *output,
	    struct problem *problem);
/* The runtime ends its sessions when it finds their sockets closed. */
void app_free(struct app *app);
DEFINE_CLEANUP(struct app *, app_free)

/* Call app_run() when this is readable, and at least once a second. */
int app_fd(const struct app *app);
/* Never blocks. Returns 1 if there may be more, and 0 when the samples have ended. */
int app_run(struct app *app, struct problem *problem);
/* The Origin of the page once it is being sampled, and NULL before. */
const char *app_origin(const struct app *app);
/* Asks for the end of the samples. Go on calling app_run(). */
void app_stop(struct app *app);
/* Ends the trace with what has come, and with this notice unless it is NULL. */
int app_finish(struct app *app, const char *notice, struct problem *problem);
