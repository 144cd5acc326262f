/*
 * Where threads spent their time. Every output but nettrace itself is made from a profile.
 *
 * Frames are names, and nodes form a tree of calls over them. A state is a node together with the
 * sample's type and activity. Time is added up for each state twice: by thread, in tallies, and by
 * stretch of the timeline, in cells.
 *
 * Invariants:
 * - A frame, a node or a state exists once, and is known by its index.
 * - With a timeline, the cells add up to the same time as the tallies.
 * - The size follows the variety of stacks, and not the length of the trace.
 */
#pragma once

#include "base/cleanup.h"
#include "base/map.h"
#include "proto/sample.h"

#include <stdbool.h>

#define PROFILE_MAX_ITEMS 4000000	   /* of frames, nodes, states and tallies, each */
#define PROFILE_MAX_NAME_BYTES (256 << 20) /* of all frames together */
#define PROFILE_MAX_DEPTH 8200		   /* more than nettrace can carry */
#define PROFILE_MAX_BUCKETS 600
#define PROFILE_NO_FRAME UINT32_MAX
#define PROFILE_ROOT 0 /* the node of the empty stack */

struct profile_frame {
	char *name; /* "App!Shop.Cart.Total(int32)"; valid UTF-8, but untrusted */
	enum frame_kind kind;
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
};

/* Time in one state, for one thread (a tally) or one stretch of the timeline (a cell). */
struct profile_weight {
	uint32_t state;
	union {
		uint32_t tid, bucket;
	};
	uint64_t ns;
};

struct profile_weights {
	struct profile_weight *items; /* in order of first appearance */
	size_t count, capacity;
	struct map index;
};

/* What is known of the trace as a whole. */
struct profile_facts {
	uint64_t start_unix_ns, duration_ns, interval_ns;
	uint64_t n_lost_events;
	bool is_system_trace; /* its waits have stacks, though they are all ACTIVITY_OFF_CPU */
	bool knows_scheduler; /* if not, CPU time cannot be told from waiting */
};

struct profile {
	struct profile_facts facts;
	char *title;
	char *notices; /* what is missing from the trace, in printable lines; or NULL */
	size_t max_items;

	struct profile_frame *frames;
	size_t n_frames, frames_capacity, n_name_bytes;
	struct profile_node *nodes;
	size_t n_nodes, nodes_capacity;
	struct profile_state *states;
	size_t n_states, states_capacity;
	struct map frame_index, node_index, state_index;

	struct profile_weights tallies;
	struct profile_weights cells;
	uint64_t bucket_ns; /* 0 without a timeline; doubles as the trace grows */
};

/* Functions that add return an index or 0, else -ENOMEM, or -E2BIG past a limit. */
int profile_new(struct profile **out, size_t max_items, bool with_timeline);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)

int profile_add_frame(struct profile *profile, const char *name, enum frame_kind kind);
int profile_add_node(struct profile *profile, uint32_t parent, uint32_t frame);
int profile_add_state(struct profile *profile, struct profile_state state);
/* Charges [from_ns, until_ns), counted from the start of the trace. */
int profile_add_time(struct profile *profile, uint32_t state, uint32_t tid, uint64_t from_ns,
		     uint64_t until_ns);
/* Gives an empty profile the facts and times of `source`, whose node N becomes node_map[N]. */
int profile_take_times(struct profile *profile, const struct profile *source,
		       const uint32_t *node_map);
/*
 * The same, and copies the tree too: frame N of `source` becomes frame_map[N]. PROFILE_NO_FRAME
 * leaves a frame out, as `managed_only` does native and kernel ones.
 */
int profile_take_calls(struct profile *profile, const struct profile *source,
		       const uint32_t *frame_map, bool managed_only);
/* Adds up the tallies of all threads under thread id 0. */
int profile_merge_threads(struct profile *profile);
void profile_forget_times(struct profile *profile);

uint64_t profile_activity_ns(const struct profile *profile, enum activity activity);
uint64_t profile_mode_ns(const struct profile *profile, enum mode mode);
/* Whether any wait has a stack, as in a trace made in wall mode. */
bool profile_has_waits(const struct profile *profile);

static inline bool profile_in_mode(const struct profile_state *state, enum mode mode)
{
	return mode == MODE_WALL || state->activity == ACTIVITY_RUNNING;
}

/* "Managed", "External" or "Error". */
const char *profile_type_name(enum sample_type type);
