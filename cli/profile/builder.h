/*
 * Follows the threads of one process, or of several, and adds their time and their events up in a
 * draft. A sample lasts until its thread's next one.
 *
 * All times count from the start of the trace. Results are as in profile.h.
 */
#pragma once

#include "cli/profile/draft.h"
#include "cli/profile/sample_labels.h"
#include "cli/profile/slice.h"

/* What the builders of one trace share. It must outlive them. */
struct builder_context {
	struct nettrace_reader *nettrace;
	struct trace_reader *trace;
	struct label_texts label_texts;
	struct slice slice;
	size_t max_items;
	enum timeline timeline;
	bool lists_requests; /* see struct loader_options */
	bool from_daemon, has_several_processes;
	uint64_t from_ns, until_ns; /* what lies outside is left out */
	uint64_t event_ns;	    /* see struct loader_summary */
};

struct builder;

/* Its profile starts at `start_ns`. */
int builder_new(struct builder **out, struct builder_context *context, uint64_t start_ns);
void builder_free(struct builder *builder);
DEFINE_CLEANUP(struct builder *, builder_free)

/* The item is a sample; or with `is_sample` false, an event of the runtime's that counts as one. */
int builder_add_sample(struct builder *builder, const struct nettrace_item *item, uint64_t time_ns,
		       struct profile_state kind, bool is_sample);
int builder_add_cause(struct builder *builder, const struct nettrace_item *item,
		      const struct trace_item *meaning, uint64_t from_ns, uint64_t until_ns);
int builder_name_thread(struct builder *builder, uint64_t tid, const char *name);
int builder_label_thread(struct builder *builder, uint64_t tid, const struct labels *labels);
/* Keeps the course of that thread, which is the main one of a process that has just started. */
void builder_follow_start(struct builder *builder, uint64_t tid, uint64_t start_unix_ns);
/* Call it at each sequence point of the trace. */
int builder_pass_sequence_point(struct builder *builder);
/* Forgets all time so far, which was weighed as if the runtime had written the trace. */
void builder_forget_times(struct builder *builder);
/* Starts afresh at that time, and keeps only each thread's present state. */
int builder_restart(struct builder *builder, uint64_t start_ns);

struct draft *builder_draft(struct builder *builder);
uint64_t builder_start_ns(const struct builder *builder);
/* How long a time it covers, from its start to its latest sample. */
uint64_t builder_span_ns(const struct builder *builder);
/* Adds to the draft what has been held back. More may follow. */
int builder_settle(struct builder *builder);
