/*
 * Where threads spent their time. Every output but nettrace itself is made from a profile.
 *
 * A frame is a name and perhaps a line, and nodes form a tree of calls over frames. A state is a
 * node together with the sample's type and activity. Time is added up for each state twice: by
 * thread, in tallies, and by stretch of the timeline, in cells. A state of another mode, such as
 * MODE_ALLOCATIONS, has amounts in that mode's unit instead.
 *
 * Invariants:
 * - A frame, a node, a state or a thread exists once, and is known by its index.
 * - With a timeline, the cells add up to the same time as the tallies.
 * - The size follows the variety of stacks, and not the length of the trace.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "cli/profile/metrics.h"
#include "proto/sample.h"

#include <jansson.h>

#define PROFILE_MAX_ITEMS 4000000	   /* of each kind of item */
#define PROFILE_MAX_NAME_BYTES (256 << 20) /* of all frames and threads together */
#define PROFILE_MAX_DEPTH 8200		   /* more than nettrace can carry */
#define PROFILE_MAX_BUCKETS 600
#define PROFILE_MAX_FINE_BUCKETS METRICS_MAX_INTERVALS
#define PROFILE_MAX_MAIN_SPANS 30000 /* later ones are left out */
#define PROFILE_MAX_DEADLOCK_LINKS 64
#define PROFILE_OF_WHOLE_FILE "in the whole file, "
#define PROFILE_NO_THREAD 0 /* the thread that stands for all, once they are merged */
#define PROFILE_ROOT 0	    /* the node of the empty stack */

enum timeline {
	TIMELINE_NONE,
	TIMELINE_COARSE, /* at most PROFILE_MAX_BUCKETS */
	TIMELINE_FINE,	 /* at most PROFILE_MAX_FINE_BUCKETS, none of which spans two metrics'
			    intervals */
};

/* All text in a profile is untrusted, and that from symbol files may not be UTF-8. */
struct profile_frame {
	const char *name; /* "Shop.Cart.Total" */
	const char *module;
	const char *file; /* with its folders; empty without a line */
	uint32_t line;	  /* or 0 */
	enum frame_kind kind;
	bool is_own; /* it is the application's code */
	/* Some of its samples are in a compiled expression that was named after this handler. */
	bool is_inferred;
};

/*
 * A thread that is renamed is a new one from then on, and it is another for each endpoint that it
 * works for. What an endpoint's requests do on no thread belongs to one whose id is 0.
 */
struct profile_thread {
	uint32_t tid;
	const char *name;		     /* or empty */
	const char *endpoint;		     /* or NULL */
	uint64_t requests[N_REQUEST_VALUES]; /* the sums of its EVENT_REQUESTS */
	uint32_t group; /* the thread that its cells have; 0 until it has any */
};

/* A parent's index is always lower than its children's. */
struct profile_node {
	uint32_t parent, frame, depth;
};

/* All that a sample says about its thread. */
struct profile_state {
	uint32_t node;
	enum sample_type type;
	enum activity activity;
	enum mode mode; /* MODE_NONE for a thread's time */
};

/*
 * The amount in one state for one thread (a tally), and also in one stretch of the timeline (a
 * cell). In cells, the threads of one name and endpoint count as one, whose id is 0.
 */
struct profile_weight {
	uint32_t state, thread, bucket;
	uint64_t amount;
};

struct profile_weights {
	struct profile_weight *items; /* in order of first appearance */
	size_t count, capacity;
	struct map index;
};

/* The main thread was in one state for this time. */
struct profile_span {
	uint32_t state;
	uint64_t from_ns, until_ns;
};

struct deadlock_link {
	uint64_t waiter, holder; /* thread ids */
	uint64_t since_ns;
};

/* The first process of a trace. */
struct profile_source {
	char name[256];
	uint32_t pid;
	uint64_t build; /* a hash; or 0 */
};

/* What is known of the trace as a whole. */
struct profile_facts {
	struct profile_source source;
	uint32_t n_processes, n_cpus;
	uint64_t start_unix_ns, duration_ns, interval_ns;
	uint64_t process_start_unix_ns; /* 0 unless the profile is of one process, from its start */
	uint64_t n_lost_events;
	bool is_part;	      /* of a file, whose notices and losses may be of other parts */
	bool is_system_trace; /* its waits have stacks, though they are all ACTIVITY_OFF_CPU */
	bool has_waits;	      /* in the whole trace, even if a slice has none */
	bool knows_scheduler; /* if not, CPU time cannot be told from waiting */

	struct metrics metrics;
	uint64_t n_samples[N_MODES];  /* that a mode of causes rests on */
	bool is_by_ticks[N_MODES];    /* the daemon had no breakpoint for some of them */
	bool is_too_short_for_growth; /* though a heap grew */
	bool is_growth_untested;      /* by a full collection */
	struct deadlock_link deadlock_links[PROFILE_MAX_DEADLOCK_LINKS];
	size_t n_deadlock_links;
	uint64_t request_starts, unseen_starts; /* of all endpoints, as in enum request_value */
	uint64_t n_exits, n_abnormal_exits;
	struct ending ending; /* the last abnormal one, or else the last */
	uint64_t exit_ns;
};

enum profile_text {
	PROFILE_TITLE,	     /* the command line, with its secrets masked */
	PROFILE_SOURCES,     /* for each process: its host, pod, runtime and build */
	PROFILE_NOTICES,     /* what is missing from the trace */
	PROFILE_LINE_ADVICE, /* why frames have no lines, and what to do */
	N_PROFILE_TEXTS,
};

struct profile {
	struct profile_facts facts;
	char *texts[N_PROFILE_TEXTS]; /* each is printable lines, or NULL */
	json_t *causes;		      /* see causes.h; or NULL */
	bool shows_lines;	      /* the user asked for frames to be apart by line */
	size_t max_items;

	struct profile_frame *frames;
	size_t n_frames, frames_capacity, n_name_bytes;
	struct profile_node *nodes;
	size_t n_nodes, nodes_capacity;
	struct profile_state *states;
	size_t n_states, states_capacity;
	struct profile_thread *threads; /* also those that a slice left out */
	size_t n_threads, threads_capacity;
	struct map frame_index, node_index, state_index, thread_index;

	struct profile_weights tallies;
	struct profile_weights cells;
	uint64_t bucket_ns; /* 0 without a timeline; doubles as the trace grows */
	size_t max_buckets;
	struct profile_span
		*main_spans; /* in time order; only with `facts.process_start_unix_ns` */
	size_t n_main_spans, main_spans_capacity;
};

/* Functions that add return an index or 0, else -ENOMEM, or -E2BIG past a limit. */
int profile_new(struct profile **out, size_t max_items, enum timeline timeline);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)

/* The name, file and line tell frames apart. The text is copied, and may be NULL but for the name.
 */
int profile_add_frame(struct profile *profile, const struct profile_frame *frame);
int profile_add_node(struct profile *profile, uint32_t parent, uint32_t frame);
/* Adds a marker such as [small calls], and returns its node. */
int profile_add_marker(struct profile *profile, uint32_t parent, const char *name);
int profile_add_thread(struct profile *profile, const struct profile_thread *thread);
/* Adds the thread that stands for all of the endpoint's. For NULL that is PROFILE_NO_THREAD. */
int profile_add_endpoint(struct profile *profile, const char *endpoint);
/* Adds one line to a text. */
int profile_add_text(struct profile *profile, enum profile_text text, const char *format, ...)
	_printf_(3, 4);
/* The same for each of the C strings that `lines` holds in a row. */
int profile_add_lines(struct profile *profile, enum profile_text text, const struct buffer *lines);
int profile_add_state(struct profile *profile, struct profile_state state);
/* Charges [from_ns, until_ns), counted from the start of the trace. */
int profile_add_time(struct profile *profile, uint32_t state, uint32_t thread, uint64_t from_ns,
		     uint64_t until_ns);
/* The same for any amount, which is spread evenly over that time. */
int profile_add_amount(struct profile *profile, uint32_t state, uint32_t thread, uint64_t from_ns,
		       uint64_t until_ns, uint64_t amount);
int profile_add_main_span(struct profile *profile, uint32_t state, uint64_t from_ns,
			  uint64_t until_ns);
/* Adds the tallies of one mode of `source`, with their endpoints but not their threads. */
int profile_add_mode(struct profile *profile, const struct profile *source, enum mode mode);
/* Gives a profile that has only calls the rest of `source`, whose node N becomes node_map[N]. */
int profile_take_times(struct profile *profile, const struct profile *source,
		       const uint32_t *node_map);
/* Adds up the tallies of all threads, and keeps only endpoints apart. */
int profile_merge_threads(struct profile *profile);
void profile_forget_times(struct profile *profile);

uint64_t profile_activity_ns(const struct profile *profile, enum activity activity);
uint64_t profile_mode_total(const struct profile *profile, enum mode mode);
/* Whether any wait has a stack, as in a trace made in wall mode. */
bool profile_has_waits(const struct profile *profile);
bool profile_has_own_code(const struct profile *profile);

/*
 * Whether the frame is a marker for the runtime's own work, such as [garbage collection]. Every
 * other marker but [unknown] is at the root of its stack. `caller` is NULL for the first frame.
 */
bool profile_is_work(const struct profile_frame *frame, const struct profile_frame *caller);

/* Whether the frame is a marker under which a collection holds its thread up. */
bool profile_is_pause(const struct profile_frame *frame);
/* Whether the frame is a leaf such as [type Shop.Row] or [awaits delay]. */
bool profile_is_subject(const struct profile_frame *frame);

static inline bool profile_in_mode(const struct profile_state *state, enum mode mode)
{
	if (state->mode != MODE_NONE)
		return state->mode == mode;
	return mode == MODE_WALL || (mode == MODE_CPU && state->activity == ACTIVITY_RUNNING);
}

/* "Managed", "External" or "Error". */
const char *profile_type_name(enum sample_type type);
/* "running", "blocked", "runnable" and so on. */
const char *profile_activity_name(enum activity activity);
/* Appends "Shop.Row" for [type Shop.Row], and "delay" for [awaits delay]. */
void profile_append_subject(struct buffer *out, const struct profile_frame *frame);
/* Appends " at Cart.cs:41", or nothing for a frame that has no line. */
void profile_append_place(struct buffer *out, const struct profile_frame *frame);
/* Appends the frame's name and its place, as printable text. */
void profile_append_frame(struct buffer *out, const struct profile_frame *frame);
