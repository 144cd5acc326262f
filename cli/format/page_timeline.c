#include "cli/format/page_timeline.h"

#include "base/array.h"

void page_timeline_deinit(struct page_timeline *timeline)
{
	free(timeline->series);
	free(timeline->cells);
	*timeline = (struct page_timeline){ 0 };
}

static int find_series(struct page_timeline *timeline, struct map *positions,
		       struct page_series series)
{
	uint64_t key = (uint64_t)series.state << 32 | series.thread;
	uint64_t position = map_get(positions, key);
	if (position)
		return (int)position - 1;
	if (ARRAY_RESERVE(timeline->series, timeline->series_capacity, timeline->n_series + 1) <
		    0 ||
	    map_put(positions, key, timeline->n_series + 1) < 0)
		return -ENOMEM;
	timeline->series[timeline->n_series] = series;
	return (int)timeline->n_series++;
}

/* A counting sort, since a day of history has many cells and few buckets. */
static int sort_cells(struct page_timeline *timeline, const struct profile_weights *cells)
{
	size_t n_buckets = 0;
	for (size_t i = 0; i < cells->count; i++)
		n_buckets = MAX(n_buckets, (size_t)cells->items[i].bucket + 1);
	_cleanup_(map_deinit) struct map positions = { 0 };
	_cleanup_free_ size_t *starts = calloc(n_buckets + 1, sizeof(*starts));
	timeline->cells = calloc(cells->count + 1, sizeof(*timeline->cells));
	if (!starts || !timeline->cells)
		return -ENOMEM;
	for (size_t i = 0; i < cells->count; i++)
		starts[cells->items[i].bucket + 1]++;
	for (size_t bucket = 1; bucket < n_buckets; bucket++)
		starts[bucket] += starts[bucket - 1];
	for (size_t i = 0; i < cells->count; i++) {
		const struct profile_weight *cell = &cells->items[i];
		int series = find_series(timeline, &positions,
					 (struct page_series){ cell->state, cell->thread });
		if (series < 0)
			return series;
		timeline->cells[starts[cell->bucket]++] =
			(struct page_cell){ series, cell->bucket, cell->amount };
	}
	timeline->n_cells = cells->count;
	return 0;
}

static int halve_resolution(struct page_timeline *timeline)
{
	_cleanup_free_ size_t *latest = calloc(timeline->n_series + 1, sizeof(*latest));
	if (!latest)
		return -ENOMEM;
	size_t n_kept = 0;
	for (size_t i = 0; i < timeline->n_cells; i++) {
		struct page_cell cell = timeline->cells[i];
		size_t position = latest[cell.series];
		cell.bucket /= 2;
		if (position && timeline->cells[position - 1].bucket == cell.bucket) {
			timeline->cells[position - 1].amount += cell.amount;
		} else {
			timeline->cells[n_kept++] = cell;
			latest[cell.series] = n_kept;
		}
	}
	timeline->n_cells = n_kept;
	timeline->bucket_ns *= 2;
	return 0;
}

int page_timeline_init(struct page_timeline *timeline, const struct profile *profile,
		       size_t max_cells)
{
	timeline->bucket_ns = profile->bucket_ns;
	int r = sort_cells(timeline, &profile->cells);
	while (r == 0 && timeline->n_cells > max_cells &&
	       profile->facts.duration_ns / timeline->bucket_ns / 2 >= PAGE_MIN_BUCKETS)
		r = halve_resolution(timeline);
	return r;
}
