/* A rule recognises one kind of trouble. Each has a file in this folder, and a row in docs/why.md.
 */
#pragma once

#include "base/units.h"
#include "cli/analysis/culprit.h"

enum finding_kind {
	FINDING_EXIT,
	FINDING_DEADLOCK,
	FINDING_THROTTLING,
	FINDING_HOST,
	FINDING_STARVATION,
	FINDING_LOCK,
	FINDING_GC,
	FINDING_EXCEPTIONS,
	FINDING_BLOCKED,
	FINDING_AWAIT,
	FINDING_CPU,
	FINDING_MEMORY,
	N_FINDING_KINDS,
};

#define KIND(name) (1u << FINDING_##name)

struct finding {
	enum finding_kind kind;
	struct stretch stretch;
	double cost_ns; /* of threads or requests; or 0 */
	double grown_bytes;
	size_t n_times; /* that it stands for */
	struct culprit culprit;
	struct buffer summary;
	bool lacks_evidence; /* no mode shows it */
};

struct rule {
	const char *name, *heading;
	enum mode evidence;
	unsigned explains;  /* the kinds that are its symptoms when they come at the same time */
	unsigned outweighs; /* those that are so only if they cost less */
	/* Whether the trouble shows in one step. If NULL, `examine` gets the whole chart. */
	bool (*shows)(const struct chart *chart, struct stretch step);
	/* Completes a finding that has its stretch. 1 if it stands, 0 if not, or -ENOMEM. */
	int (*examine)(const struct chart *chart, struct finding *finding);
};

extern const struct rule rule_exit, rule_deadlock, rule_throttling, rule_host, rule_starvation,
	rule_lock, rule_gc, rule_exceptions, rule_blocked, rule_await, rule_cpu, rule_memory;

/*
 * Finds the culprit, and ends the summary with a sentence such as "About 72% of WHAT is in
 * Shop.Export.Rows at Export.cs:41, chiefly Shop.Row, for GET /export". Returns 1 or -ENOMEM.
 */
int finding_blame(struct finding *finding, const struct chart *chart, enum series series,
		  enum blame blame, const char *what);
/* Appends "Shop.Row" for [type Shop.Row], as printable text. */
void marker_append(struct buffer *out, const struct profile_frame *marker);
/* Appends the place, the type and the endpoint as above, as far as they are known. */
void culprit_append(struct buffer *out, const struct culprit *culprit);
/* Appends the thread's name in quotes, or else "thread 123". */
void thread_append(struct buffer *out, const char *name, uint64_t tid);

static inline struct units_text duration_text(double ns)
{
	return units_duration(whole_amount(ns));
}

static inline struct units_text size_text(double bytes)
{
	return units_size(whole_amount(bytes));
}
