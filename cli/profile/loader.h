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
#include "cli/profile/provenance.h"
#include "cli/profile/slice.h"
#include "cli/profile/view.h"

#define LOADER_MAX_NOTICES 20

struct loader_options {
	size_t max_items; /* 0: only check the stream and keep its summary */
	enum timeline with_timeline;
	struct slice slice;
	/* MODE_AWAITS then counts what was in flight at the end, not its time. */
	bool lists_requests;
	/* Only these parts of the trace are taken. Each may be left at 0. */
	uint64_t since_unix_ns, until_unix_ns;
	struct control_processes processes;
	bool keeps_processes_apart; /* for loader_take_profile() */
};

struct loader_summary {
	uint64_t n_samples, n_causes, n_other_events, n_lost_events;
	uint64_t n_taken_samples; /* in the range and of the processes of the options */
	uint64_t start_unix_ns, duration_ns;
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
const struct provenance *loader_provenance(const struct loader *loader);
/* For a stream of the daemon's that has closed. -ECONNRESET if it holds less than was asked for. */
int loader_check_whole(const struct loader *loader, struct problem *problem);

/* A profile of all that was fed, under the names known by now. */
int loader_make_profile(struct loader *loader, const struct view *view, struct profile **out,
			struct problem *problem);
/* The same for one of the provenance's sources, only once. -ENODATA if it has no samples. */
int loader_take_profile(struct loader *loader, uint32_t source, const struct view *view,
			struct profile **out, struct problem *problem);
/* How long a time the profile of all would cover. */
uint64_t loader_span_ns(const struct loader *loader);
/* How far it has come in a trace that reaches to that time, which is 0 for now. */
double loader_share_read(const struct loader *loader, uint64_t until_unix_ns);
/* Forgets everything but each thread's present state. For live streams of the daemon. */
int loader_restart(struct loader *loader, struct problem *problem);
