/*
 * A profile whose frames may still lack their names. The daemon names a frame before using it, but
 * the runtime names its code at the end of the stream; until then such a frame is an address.
 */
#pragma once

#include "cli/profile/profile.h"
#include "proto/trace_reader.h"

struct unnamed_frame {
	uint64_t address; /* 0 for a frame that has its name */
	uint64_t first_seen;
};

struct draft {
	struct profile *profile;
	struct trace_reader *names;    /* borrowed */
	struct unnamed_frame *unnamed; /* by frame */
	size_t unnamed_capacity;
	struct map frame_by_code, state_by_stack; /* each holds the index plus one */
	struct map unloads_by_page; /* an address may be another method's after an unload */
	struct buffer name;
};

/* Results are as in profile.h. */
int draft_init(struct draft *draft, struct trace_reader *names, size_t max_items,
	       bool with_timeline);
void draft_deinit(struct draft *draft);

/* The state for an event's stack. */
int draft_add_stack(struct draft *draft, const struct nettrace_item *item, enum sample_type type,
		    enum activity activity);
/* The same state as one in another draft, whose frames all have names. */
int draft_copy_state(struct draft *draft, const struct draft *source, uint32_t index);
/* Call it at a sequence point, after which stack ids are used again. */
void draft_forget_stack_ids(struct draft *draft);
int draft_note_unload(struct draft *draft, const struct nettrace_event *unload);

/* Copies the draft into an empty profile, under the names known by now. */
int draft_name(struct draft *draft, bool managed_only, struct profile *profile);
