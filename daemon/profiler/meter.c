#include "daemon/profiler/meter.h"

#include <math.h>

#define SMOOTHING_NS (2.0 * NS_PER_SECOND)
/* A level that only drifts is reported again after this long, or after a change of one part. */
#define RESTATE_NS (30 * NS_PER_SECOND)
#define LEVEL_CHANGE_PARTS 100

void meter_note_idle(struct meter *meter, uint64_t now_ns)
{
	meter->idle_ns = now_ns;
}

bool meter_wants_levels(const struct meter *meter, uint64_t now_ns)
{
	return now_ns >= meter->closed_ns + METER_SPAN_NS;
}

bool meter_is_overdue(const struct meter *meter, uint64_t now_ns)
{
	return meter->from_ns && meter_wants_levels(meter, now_ns);
}

void meter_add(struct meter *meter, const struct values *reading, uint64_t time_ns,
	       struct values *sum)
{
	time_ns = MAX(time_ns, meter->read_ns);
	uint64_t busy_since_ns = MIN(MAX(meter->read_ns, meter->idle_ns) ?: time_ns, time_ns);
	double kept = exp(-(double)(time_ns - meter->read_ns) / SMOOTHING_NS);
	struct values news = { 0 };
	for (enum metric metric = 0; metric < N_METRICS; metric++) {
		if (!values_have(reading, metric))
			continue;
		uint64_t value = reading->at[metric], *highest = &meter->highest.at[metric];
		if (!metric_is_total(metric)) {
			values_set(&news, metric, value);
			values_set(&meter->highest, metric, value);
			continue;
		}
		if (!values_have(&meter->highest, metric))
			values_set(&meter->highest, metric, value);
		values_set(&news, metric, value - MIN(value, *highest));
		*highest = MAX(*highest, value);

		/* A surge counts at once, because a rate that is too low makes sampling dear. */
		double growth = (double)news.at[metric] * NS_PER_SECOND;
		double recent = growth / (double)MAX(time_ns - busy_since_ns, 100 * NS_PER_MS);
		meter->rates[metric] =
			fmax(meter->rates[metric] * kept + growth / SMOOTHING_NS, recent / 2);
	}
	metrics_add(&meter->span, &news);
	metrics_add(sum, &news);
	meter->from_ns = meter->from_ns ?: busy_since_ns;
	meter->read_ns = time_ns;
}

static bool has_news(const struct meter *meter, const struct values *values)
{
	for (enum metric metric = 0; metric < N_METRICS; metric++) {
		uint64_t now = values->at[metric];
		uint64_t before = metric_is_total(metric) ? 0 : meter->reported.at[metric];
		/* The periods of a quota pass whenever a process runs at all. */
		if (metric != METRIC_QUOTA_PERIODS &&
		    MAX(now, before) - MIN(now, before) > before / LEVEL_CHANGE_PARTS)
			return true;
	}
	return values->known != meter->reported.known ||
	       meter->read_ns >= meter->reported_ns + RESTATE_NS;
}

void meter_close(struct meter *meter, bool is_forced, const struct event_sink *sink)
{
	struct event event = { EVENT_METRICS, meter->from_ns, meter->read_ns,
			       .values = meter->span };
	for (enum metric metric = 0; metric < N_METRICS; metric++)
		if (values_have(&meter->highest, metric))
			values_set(&event.values, metric,
				   (metric_is_total(metric) ? &meter->span : &meter->highest)
					   ->at[metric]);
	meter->closed_ns = meter->read_ns;
	meter->span = (struct values){ 0 };
	if (!TAKE(meter->from_ns, 0) || !(is_forced || has_news(meter, &event.values)))
		return;
	meter->reported = event.values;
	meter->reported_ns = meter->read_ns;

	/* A pause is counted when it ends, so a long one began before the span did. */
	uint64_t pause_ns = event.values.at[METRIC_GC_PAUSE_NS];
	if (pause_ns > event.until_ns - event.from_ns && pause_ns < event.until_ns) {
		struct event pause = { EVENT_METRICS, event.until_ns - pause_ns,
				       .until_ns = event.until_ns };
		values_set(&pause.values, METRIC_GC_PAUSE_NS,
			   TAKE(event.values.at[METRIC_GC_PAUSE_NS], 0));
		sink->add(sink->userdata, &pause);
	}
	sink->add(sink->userdata, &event);
}
