/* The page at /: a form for a range, and each service with its runs and links to their history. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

#define INDEX_FIRST_RUNS 5	/* of each service, when all services are listed */
#define INDEX_RUNS_PER_PAGE 100 /* when one is */

/* The URL's parameters as they came. Those that are absent are empty. */
struct index_query {
	const char *name, *since, *until, *page;
};

/* Sorts `targets`. False if the range cannot be read, which the page then says. */
bool index_page_write(struct buffer *out, json_t *targets, const struct index_query *query);
