/*
 * Makes a trace like the daemon's out of what a browser's runtime sends. The runtime's own stream
 * would mislead in three ways:
 *
 * - Its names come last, in a rundown, which a closed tab never sends. Here the names come from an
 *   earlier rundown and from load events, and each is written before its first use.
 * - It has no samples while the app is idle, so every reader would give that time to whichever
 *   method ran last. Here a long gap becomes [off-cpu].
 * - Under a coarse clock its sampler may fire a million times a second. Here the samples are
 *   thinned, and a notice says so.
 *
 * All input is untrusted. Errors are final.
 */
#pragma once

#include "base/buffer.h"
#include "cli/io/problem.h"

/* A gap of more intervals than this is taken for time outside managed code. */
#define REWRITER_GAP_INTERVALS 3
/* The runtime cuts a deeper stack off at its root. */
#define REWRITER_MAX_FRAMES 100

struct rewriter;

/* The trace is appended to `output`, from which the owner takes bytes whenever it likes. */
int rewriter_new(struct rewriter **out, struct buffer *output, const char *origin);
void rewriter_free(struct rewriter *rewriter);
DEFINE_CLEANUP(struct rewriter *, rewriter_free)

/* Takes a part of a rundown's stream. Returns 1 at its end, after which another may begin. */
int rewriter_feed_names(struct rewriter *rewriter, const void *bytes, size_t size,
			struct problem *problem);
/* Whether some rundown has named every method and module. */
bool rewriter_has_all_names(const struct rewriter *rewriter);
/* Takes a part of the sampler's stream. Returns 1 at its end. */
int rewriter_feed_samples(struct rewriter *rewriter, const void *bytes, size_t size,
			  struct problem *problem);
/* Ends the trace no sooner than `length_ns` after its start. False if it has not even begun. */
bool rewriter_finish(struct rewriter *rewriter, uint64_t length_ns, const char *notice);
