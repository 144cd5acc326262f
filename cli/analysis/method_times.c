#include "cli/analysis/method_times.h"

#include "base/array.h"
#include "base/hash.h"

void method_times_deinit(struct method_times *times)
{
	free(times->items);
	*times = (struct method_times){ 0 };
}

static int find_method(struct method_times *times, struct map *positions,
		       const struct profile_frame *frame)
{
	uint64_t key = hash_string(0, frame->name), position = map_get(positions, key);
	if (position)
		return (int)position - 1;
	if (ARRAY_RESERVE(times->items, times->capacity, times->count + 1) < 0 ||
	    map_put(positions, key, times->count + 1) < 0)
		return -ENOMEM;
	times->items[times->count] = (struct method_time){ .frame = frame };
	return (int)times->count++;
}

static size_t block_of(const struct chart *chart, const struct profile_weight *cell,
		       struct stretch stretch)
{
	uint64_t from_ns = chart_moment(chart, stretch.first);
	uint64_t length_ns = MAX(chart_moment(chart, stretch.end) - from_ns, 1);
	uint64_t at_ns = chart_moment(chart, 0) + cell->bucket * chart->profile->bucket_ns;
	double position = (double)(at_ns - MIN(from_ns, at_ns)) / (double)length_ns;
	return (size_t)MIN(position * METHOD_TIMES_BLOCKS, METHOD_TIMES_BLOCKS - 1);
}

static void add(struct method_time *time, size_t block, double amount)
{
	time->amount += amount;
	time->blocks[block] += amount;
}

static int compare_times(const void *left, const void *right)
{
	const struct method_time *a = left, *b = right;
	return (a->amount < b->amount) - (a->amount > b->amount)
		       ?: strcmp(a->frame->name, b->frame->name);
}

int method_times_find(struct method_times *times, const struct chart *chart, enum mode mode,
		      struct stretch stretch)
{
	const struct profile *profile = chart->profile;
	_cleanup_(map_deinit) struct map positions = { 0 };
	_cleanup_free_ double *by_frame = calloc(profile->n_frames + 1, sizeof(*by_frame));
	if (!by_frame)
		return -ENOMEM;
	for (size_t i = 0; i < profile->cells.count; i++) {
		const struct profile_weight *cell = &profile->cells.items[i];
		const struct profile_frame *frame = chart_traits(chart, cell->state)->own;
		double amount = chart_part(chart, cell, stretch);
		if (amount == 0 || !profile_in_mode(&profile->states[cell->state], mode))
			continue;
		size_t block = block_of(chart, cell, stretch);
		times->total += amount;
		if (!frame)
			continue;
		add(&times->own, block, amount);
		int index = find_method(times, &positions, frame);
		if (index < 0)
			return index;
		struct method_time *method = &times->items[index];
		double of_line = by_frame[frame - profile->frames] += amount;
		add(method, block, amount);
		if (of_line > method->heaviest) {
			method->heaviest = of_line;
			method->frame = frame;
		}
	}
	if (times->count > 1)
		qsort(times->items, times->count, sizeof(*times->items), compare_times);
	return 0;
}
