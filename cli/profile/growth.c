#include "cli/profile/growth.h"

#include "base/array.h"

#include <math.h>

#define N_PARTS 3
/* In standard deviations of the sampling. Even steps do better than chance, so these are strict. */
#define GAIN_DEVIATIONS 1.5
#define FALL_DEVIATIONS 4.0

void growth_deinit(struct growth *growth)
{
	free(growth->censuses);
	free(growth->points);
	*growth = (struct growth){ 0 };
}

int growth_add_census(struct growth *growth, uint64_t time_ns, const struct values *values)
{
	if (growth->n_points + growth->n_censuses >= GROWTH_MAX_POINTS)
		return 0;
	if (ARRAY_RESERVE(growth->censuses, growth->censuses_capacity, growth->n_censuses + 1) < 0)
		return -ENOMEM;
	growth->censuses[growth->n_censuses++] = (struct census_summary){
		time_ns, values->at[CENSUS_BYTES] / MAX(values->at[CENSUS_SAMPLES], 1),
		values->at[CENSUS_FULL_COLLECTIONS], MAX(values->at[CENSUS_BYTES], 1),
		values->at[CENSUS_FALL_BYTES]
	};
	growth->n_samples += values->at[CENSUS_SAMPLES];
	return 0;
}

int growth_add_type(struct growth *growth, uint32_t state, const struct values *values)
{
	if (growth->n_censuses == 0 || growth->n_points + growth->n_censuses >= GROWTH_MAX_POINTS)
		return 0;
	if (ARRAY_RESERVE(growth->points, growth->points_capacity, growth->n_points + 1) < 0)
		return -ENOMEM;
	growth->points[growth->n_points++] =
		(struct census_point){ state, growth->n_censuses - 1, values->at[CENSUS_BYTES] };
	return 0;
}

static double deviation(const struct growth *growth, size_t census, double bytes)
{
	double step = (double)growth->censuses[census].step_bytes;
	return sqrt((bytes + step) * step);
}

/* hypot() would need a newer glibc than the oldest that is supported. */
static double combine(double a, double b)
{
	return sqrt(a * a + b * b);
}

/* The largest fall that sampling cannot explain, or 0. */
static double largest_fall(const struct growth *growth, const double *bytes)
{
	double largest = 0;
	for (size_t i = 0, peak = 0; i < growth->n_censuses; i++) {
		double noise = combine(deviation(growth, peak, bytes[peak]),
				       deviation(growth, i, bytes[i]));
		if (bytes[i] >= bytes[peak])
			peak = i;
		else if (bytes[peak] - bytes[i] > FALL_DEVIATIONS * noise)
			largest = fmax(largest, bytes[peak] - bytes[i]);
	}
	return largest;
}

/* A type that is much smaller than a fall cannot have caused it, and is charged less. */
static double largest_share_of_falls(const struct growth *growth, const double *bytes)
{
	double largest = 0;
	for (size_t i = 0; i < growth->n_censuses; i++) {
		const struct census_summary *census = &growth->censuses[i];
		double share = bytes[i] / (double)census->bytes;
		largest = fmax(largest, share * fmin((double)census->fall_bytes, bytes[i]));
	}
	return largest;
}

/* How many censuses there are up to the first one after the last full collection. */
static size_t count_tested(const struct growth *growth)
{
	size_t count = growth->n_censuses;
	while (count > 1 && growth->censuses[count - 1].n_full_collections ==
				    growth->censuses[count - 2].n_full_collections)
		count--;
	return count;
}

static bool is_untested(const struct growth *growth)
{
	return count_tested(growth) <= growth->n_censuses / N_PARTS;
}

/* The bytes that a type gained over the whole series, or 0. */
static double measure_gain(const struct growth *growth, const double *bytes)
{
	double fall = largest_fall(growth, bytes), level[N_PARTS], noise[N_PARTS];
	size_t count = fall > 0 && !is_untested(growth) ? count_tested(growth) : growth->n_censuses;
	if (count < GROWTH_MIN_CENSUSES)
		return 0;
	/* Any census may have caught this much garbage, so each step must be larger. */
	double garbage = fmax(fall, largest_share_of_falls(growth, bytes));
	for (size_t part = 0; part < N_PARTS; part++) {
		size_t first = count * part / N_PARTS, end = count * (part + 1) / N_PARTS;
		double sum = 0, least = INFINITY, n = (double)(end - first);
		for (size_t i = first; i < end; i++) {
			sum += bytes[i];
			least = fmin(least, bytes[i]);
		}
		level[part] = fall > 0 ? least : sum / n;
		noise[part] = deviation(growth, end - 1, level[part]) / sqrt(fall > 0 ? 1 : n);
		if (part > 0 &&
		    level[part] - level[part - 1] <
			    fmax(GAIN_DEVIATIONS * combine(noise[part], noise[part - 1]), garbage))
			return 0;
	}
	/* The middles of the first part and of the last are two thirds of the series apart. */
	double rise = level[N_PARTS - 1] - level[0];
	double gain =
		fmin(rise * N_PARTS / (N_PARTS - 1), fmax(bytes[count - 1], level[N_PARTS - 1]));
	return gain >= GROWTH_MIN_BYTES ? gain : 0;
}

static int compare_points(const void *left, const void *right)
{
	const struct census_point *a = left, *b = right;
	return (a->state > b->state) - (a->state < b->state);
}

static int judge_types(struct growth *growth, struct profile *profile, double *bytes)
{
	const struct census_summary *first = growth->censuses,
				    *last = first + growth->n_censuses - 1;
	const struct census_point *point = growth->points, *end = point + growth->n_points;
	qsort(growth->points, growth->n_points, sizeof(*growth->points), compare_points);
	for (unsigned n_types = 0; point < end && n_types < GROWTH_MAX_TYPES; n_types++) {
		uint32_t state = point->state;
		memset(bytes, 0, growth->n_censuses * sizeof(*bytes));
		for (; point < end && point->state == state; point++)
			bytes[point->census] += (double)point->bytes;
		uint64_t gain = (uint64_t)fmin(measure_gain(growth, bytes), EVENT_VALUE_MAX);
		int r = profile_add_amount(profile, state, PROFILE_NO_THREAD, first->time_ns,
					   last->time_ns, gain);
		if (r < 0)
			return r;
		profile->facts.is_growth_untested |= gain > 0 && is_untested(growth);
	}
	return 0;
}

/* Whether the heap rose from each census to the next, but they are too few to judge its types. */
static bool is_too_short(const struct growth *growth)
{
	const struct census_summary *censuses = growth->censuses;
	size_t count = growth->n_censuses;
	if (count == 0 || count >= GROWTH_MIN_CENSUSES)
		return false;
	for (size_t i = 1; i < count; i++)
		if (censuses[i].bytes <= censuses[i - 1].bytes)
			return false;
	return censuses[count - 1].bytes - censuses[0].bytes >= GROWTH_MIN_BYTES;
}

int growth_finish(struct growth *growth, struct profile *profile)
{
	_cleanup_free_ double *bytes = calloc(growth->n_censuses + 1, sizeof(*bytes));
	profile->facts.n_samples[MODE_GROWTH] += growth->n_samples;
	profile->facts.is_too_short_for_growth |= is_too_short(growth);
	int r = !bytes ? -ENOMEM : growth->n_points > 0 ? judge_types(growth, profile, bytes) : 0;
	growth_deinit(growth);
	return r;
}
