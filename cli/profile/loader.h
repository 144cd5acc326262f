/*
 * Builds a profile from nettrace bytes, fed as they come. It knows three kinds of trace:
 *
 * - In the daemon's, a sample lasts until its thread's next one. Samples are never counted, because
 *   the daemon repeats some and leaves out those that would say nothing new.
 * - The runtime's are weighed in the same way, but as in TraceEvent some other events count as
 *   samples too, and names come only at the end. See draft.h.
 * - In those of `dotnet-trace collect-linux`, each sample has a weight. See system_trace.h.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "cli/profile/slice.h"
#include "cli/profile/view.h"

#define LOADER_MAX_NOTICES 20

struct loader_options {
	size_t max_items; /* 0: only check the stream and keep its summary */
	bool with_timeline;
	struct slice slice;
	/* MODE_AWAITS then counts what was in flight at the end, not its time. */
	bool lists_requests;
};

struct loader_summary {
	uint64_t n_samples, n_other_events, n_lost_events;
	uint64_t duration_ns;
	uint64_t event_ns;	  /* thread time that an event other than a sample began or ended */
	uint64_t whole_bytes;	  /* the stream may be cut here */
	struct cursor end_marker; /* the bytes that would end a stream cut there */
	bool has_lost_time;	  /* some sample is ACTIVITY_LOST */
	bool has_secrets;	  /* its command line has some that are not masked */
	bool ended;		  /* the stream's last byte was read */
	char cut_short[256];	  /* why the daemon ended the stream early; empty if it did not */
	unsigned n_notices;
	struct buffer notices; /* the daemon's first LOADER_MAX_NOTICES, as C strings in a row */
};

struct loader;

int loader_new(struct loader **out, const struct loader_options *options);
void loader_free(struct loader *loader);
DEFINE_CLEANUP(struct loader *, loader_free)

/* -EBADMSG if the stream is damaged from here on. What came before stays in the loader. */
int loader_feed(struct loader *loader, const void *bytes, size_t size, struct problem *problem);
/* Whether the notice says that frames have no names, which --symbols may have made untrue. */
bool loader_is_notice_of_offsets(const char *notice);
const struct loader_summary *loader_summary(const struct loader *loader);
/* For a stream of the daemon's that has closed. -ECONNRESET if it holds less than was asked for. */
int loader_check_whole(const struct loader *loader, struct problem *problem);

/* A profile of all that was fed, under the names known by now. */
int loader_make_profile(struct loader *loader, const struct view *view, struct profile **out,
			struct problem *problem);
/* How long a time that profile would cover. */
uint64_t loader_span_ns(const struct loader *loader);
/* Forgets everything but each thread's present state. For live streams of the daemon. */
int loader_restart(struct loader *loader, struct problem *problem);
