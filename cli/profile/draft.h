/*
 * A profile whose frames are still addresses. The runtime names its code only at the end of the
 * stream, and each output may want the names in its own way.
 */
#pragma once

#include "cli/profile/view.h"
#include "proto/trace_reader.h"

struct unnamed_frame {
	uint64_t address, first_seen;
};

struct draft {
	struct profile *profile;
	struct trace_reader *names;    /* borrowed */
	struct unnamed_frame *unnamed; /* by frame; a marker has its name, and no entry */
	size_t unnamed_capacity;
	struct map frame_by_code, state_by_stack; /* each holds the index plus one */
	struct map unloads_by_page; /* an address may be another method's after an unload */
	bool merges_processes;	    /* see struct slice */
	struct function found;	    /* what was last looked up */
};

/* Results are as in profile.h. */
int draft_init(struct draft *draft, struct trace_reader *names, size_t max_items,
	       enum timeline timeline);
void draft_deinit(struct draft *draft);

/* The state for an event's stack, which goes under the node `root`. */
int draft_add_stack(struct draft *draft, uint32_t root, const struct nettrace_item *item,
		    enum sample_type type, enum activity activity);
/* The same state as one in another draft of the same stream. */
int draft_copy_state(struct draft *draft, const struct draft *source, uint32_t index);
/* Call it at a sequence point, after which stack ids are used again. */
void draft_forget_stack_ids(struct draft *draft);
int draft_note_unload(struct draft *draft, const struct nettrace_event *unload);

/* Copies the draft into an empty profile, under the names known by now. */
int draft_name(struct draft *draft, const struct view *view, struct profile *profile);
