/* Runs every rule over one process's chart, and keeps the causes but not their symptoms. */
#pragma once

#include "cli/analysis/rule.h"

/* Empty when zeroed. It points into the chart's profile. */
struct findings {
	struct finding *items;
	size_t count, capacity;
};

void findings_deinit(struct findings *findings);
/* 0 or -ENOMEM. */
int findings_find(struct findings *findings, struct chart *chart);
const struct rule *finding_rule(enum finding_kind kind);
/* A greater number is more harmful. */
double finding_harm(const struct finding *finding);
