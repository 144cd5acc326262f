/*
 * A profile's timeline as a page holds it: in order of time, and as coarse as its size demands.
 * Merging buckets changes no total. It only makes the shortest range that can be picked longer.
 */
#pragma once

#include "cli/profile/profile.h"

#define PAGE_MIN_BUCKETS 240 /* no timeline is made coarser, whatever its size */

/* One state of one thread. */
struct page_series {
	uint32_t state, thread;
};

struct page_cell {
	uint32_t series, bucket;
	uint64_t amount;
};

struct page_timeline {
	struct page_series *series;
	size_t n_series, series_capacity;
	struct page_cell *cells;
	size_t n_cells;
	uint64_t bucket_ns;
};

/* The timeline starts zeroed. 0 or -ENOMEM. */
int page_timeline_init(struct page_timeline *timeline, const struct profile *profile,
		       size_t max_cells);
void page_timeline_deinit(struct page_timeline *timeline);
