/* The findings of several processes, as the JSON of `why` and as text. See docs/why.md. */
#pragma once

#include "cli/analysis/verdict.h"

#define EXPLANATION_MAX_PROFILES 8

/* Empty when zeroed. */
struct explanation {
	struct verdict *verdicts;
	size_t count, capacity;
	/* These are set when it is finished. */
	json_t *json;
	const struct profile *
		*profiles; /* one for each of its "processes"; NULL for most of many */
};

void explanation_deinit(struct explanation *explanation);
/* Takes the verdict over. Only the profiles that matter most are kept. 0 or -ENOMEM. */
int explanation_add(struct explanation *explanation, struct verdict *verdict);
/* Takes the processes together. 0 or -ENOMEM. */
int explanation_finish(struct explanation *explanation);

/* Whether two findings are of one kind, at one place, in processes of one name. */
bool findings_are_alike(const json_t *a, const json_t *b);
void explanation_print(struct buffer *out, const json_t *json, bool with_start_up);
