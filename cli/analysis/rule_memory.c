/* Memory grows steadily, and does not come back. */
#include "cli/analysis/rule.h"

#define MIN_LENGTH_NS (20 * NS_PER_SECOND)
#define MIN_MANAGED_BYTES (16 << 20)
#define MIN_NATIVE_BYTES (64 << 20)
#define MIN_TYPE_SHARE 0.33
#define MIN_DIFFUSE_NS (600 * NS_PER_SECOND)
#define MAX_SLOW_SHARE 0.6 /* of the rise's mean slope */
#define MAX_STARTS 256	   /* that are tried for a rise */
#define N_PARTS 4
#define MIN_PART_SHARE 0.1 /* of the gain, in each part of the stretch */
#define FLAT_SHARE 0.03	   /* of the gain. A change of less is not where it starts or ends. */

static double level_at(const struct chart *chart, enum metric metric, size_t step)
{
	return chart_metric(chart, metric, stretch_of_step(step));
}

static double gain_in(const struct chart *chart, enum metric metric, struct stretch stretch)
{
	return level_at(chart, metric, stretch.end - 1) - level_at(chart, metric, stretch.first);
}

static struct stretch trim_flat_ends(const struct chart *chart, struct stretch rise)
{
	double flat = FLAT_SHARE * gain_in(chart, METRIC_RESIDENT_BYTES, rise);
	double low = level_at(chart, METRIC_RESIDENT_BYTES, rise.first) + flat;
	double high = level_at(chart, METRIC_RESIDENT_BYTES, rise.end - 1) - flat;
	while (rise.end > rise.first + 1 &&
	       level_at(chart, METRIC_RESIDENT_BYTES, rise.end - 2) >= high)
		rise.end--;
	while (rise.end > rise.first + 1 &&
	       level_at(chart, METRIC_RESIDENT_BYTES, rise.first + 1) <= low)
		rise.first++;
	return rise;
}

/* Start-up adds memory too, but more slowly. The rise begins where it is furthest below a line. */
static struct stretch trim_slow_start(const struct chart *chart, struct stretch rise)
{
	double gain = gain_in(chart, METRIC_RESIDENT_BYTES, rise), deepest = FLAT_SHARE * gain;
	size_t length = rise.end - 1 - rise.first, knee = rise.first;
	for (size_t step = rise.first + 1; step <= rise.first + length / 3; step++) {
		double line = gain * (double)(step - rise.first) / (double)length;
		double reached = gain_in(chart, METRIC_RESIDENT_BYTES,
					 (struct stretch){ rise.first, step + 1 });
		if (line - reached > deepest && reached < MAX_SLOW_SHARE * line) {
			deepest = line - reached;
			knee = step;
		}
	}
	return (struct stretch){ knee, rise.end };
}

static bool is_steady(const struct chart *chart, struct stretch rise)
{
	double gain = gain_in(chart, METRIC_RESIDENT_BYTES, rise);
	size_t length = rise.end - 1 - rise.first;
	for (size_t i = 0; i < N_PARTS; i++) {
		struct stretch part = { rise.first + length * i / N_PARTS,
					rise.first + length * (i + 1) / N_PARTS + 1 };
		if (gain_in(chart, METRIC_RESIDENT_BYTES, part) < MIN_PART_SHARE * gain)
			return false;
	}
	return gain >= MIN_MANAGED_BYTES && chart_recorded_ns(chart, rise) >= MIN_LENGTH_NS;
}

/* The longest steady rise to the final level. That leaves out the jump at start-up. */
static bool find_rise(const struct chart *chart, struct stretch *rise)
{
	for (size_t first = 0; first < chart->n_steps; first += chart->n_steps / MAX_STARTS + 1) {
		*rise = trim_flat_ends(chart, (struct stretch){ first, chart->n_steps });
		if (level_at(chart, METRIC_RESIDENT_BYTES, rise->first) > 0 &&
		    is_steady(chart, *rise))
			return true;
	}
	return false;
}

/* The growth's own stack is only a type, so the place is what allocates the most of that type. */
static int examine_managed(const struct chart *chart, struct finding *finding, double bytes)
{
	struct culprit growth, *culprit = &finding->culprit;
	if (culprit_find(&growth, chart, SERIES_GROWTH, chart_whole(chart), BLAME_ALL) < 0)
		return -ENOMEM;
	/* A census that meets too many types leaves the rest unnamed, and those are not one type.
	 */
	if (growth.subject &&
	    !strcmp(growth.subject->name, TYPE_FRAME_PREFIX UNKNOWN_TYPE_NAME "]"))
		growth = (struct culprit){ .n_samples = growth.n_samples };
	if (culprit_find_allocator(culprit, chart, growth.subject, finding->stretch) < 0)
		return -ENOMEM;
	/* A batch job, such as a compiler, builds up data of many types until it is done. */
	if (growth.subject_share < MIN_TYPE_SHARE &&
	    chart_metric(chart, METRIC_REQUESTS, finding->stretch) == 0 &&
	    chart_recorded_ns(chart, finding->stretch) < MIN_DIFFUSE_NS)
		return 0;
	finding->grown_bytes = bytes;
	culprit->subject = growth.subject;
	culprit->n_samples = growth.n_samples;
	buffer_printf(&finding->summary, "The managed heap grew by about %s, which %s.",
		      size_text(bytes).text,
		      chart->profile->facts.is_growth_untested
			      ? "no full collection has yet had a chance to free"
			      : "a full collection did not free");
	if (!growth.subject)
		return 1;
	buffer_printf(&finding->summary, " About %.0f%% of that is ", 100 * growth.subject_share);
	marker_append(&finding->summary, growth.subject);
	if (culprit->frame) {
		buffer_printf(&finding->summary, ", of which about %.0f%% is allocated in ",
			      100 * culprit->share);
		culprit_append(&finding->summary,
			       &(struct culprit){ culprit->frame, .endpoint = culprit->endpoint });
	}
	buffer_u8(&finding->summary, '.');
	return 1;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	const struct profile_facts *facts = &chart->profile->facts;
	struct stretch whole = finding->stretch, rise = whole;
	bool is_rising = find_rise(chart, &rise);
	double managed = chart_sum(chart, SERIES_GROWTH, whole);
	double resident = gain_in(chart, METRIC_RESIDENT_BYTES, rise);
	finding->stretch = is_rising ? trim_slow_start(chart, rise) : whole;
	if (managed >= MIN_MANAGED_BYTES && chart_recorded_ns(chart, whole) >= MIN_LENGTH_NS &&
	    (is_rising || !facts->is_growth_untested))
		return examine_managed(chart, finding, managed);
	if (!is_rising || resident < MIN_NATIVE_BYTES ||
	    !values_have(&facts->metrics.whole, METRIC_HEAP_BYTES))
		return 0;
	/* Garbage that no collection has been run for is resident too. */
	double allocated = chart_metric(chart, METRIC_SMALL_BYTES, rise) +
			   chart_metric(chart, METRIC_LARGE_BYTES, rise);
	double heap = MIN(chart_metric(chart, METRIC_HEAP_BYTES, rise), allocated);
	if (resident - heap < MIN_NATIVE_BYTES)
		return 0;
	buffer_printf(&finding->summary,
		      "Resident memory grew by %s, and at least %s of that is native.",
		      size_text(resident).text, size_text(resident - heap).text);
	finding->grown_bytes = resident - heap;
	finding->lacks_evidence = true;
	return 1;
}

const struct rule rule_memory = { "memory", "Memory", MODE_GROWTH, .examine = examine };
