#include "cli/analysis/comparison.h"

#include "base/hash.h"
#include "cli/analysis/method_times.h"
#include "cli/io/json.h"
#include "cli/profile/modes.h"

#include <math.h>

#define WARM_COMPILING_SHARE 0.05 /* of the CPU time, in a step of warm-up */
#define WARM_COMPILING_CPUS 0.01
/* A change is significant if it passes all three. */
#define MAX_CHANCE 0.01 /* that noise alone would mark any of the methods */
#define MIN_ODDS_RATIO 1.15
#define MIN_SHARE_CHANGE 0.002

static const char *const side_names[N_SIDES] = { "before", "after" };

struct summary {
	struct chart *chart;
	struct stretch stretch;
	struct method_times methods;
	struct map positions; /* by the hash of a method's name: its index plus one */
	double ns, n_requests, n_samples;
};

static void summary_deinit(struct summary *summary)
{
	chart_freep(&summary->chart);
	method_times_deinit(&summary->methods);
	map_deinit(&summary->positions);
}

/* Warm-up lasts until the JIT is last busy, but takes no more than the first half. */
static struct stretch leave_out_warm_up(const struct chart *chart)
{
	struct stretch stretch = chart_whole(chart);
	for (size_t i = 0; i < chart->n_steps / 2; i++) {
		struct stretch step = stretch_of_step(i);
		double compiling = chart_rate(chart, SERIES_COMPILING, step);
		if (compiling >= WARM_COMPILING_CPUS &&
		    compiling >= WARM_COMPILING_SHARE * chart_rate(chart, SERIES_RUNNING, step))
			stretch.first = step.end;
	}
	return stretch;
}

static int summarise(struct summary *summary, const struct profile *profile, enum mode mode)
{
	if (chart_new(&summary->chart, profile) < 0)
		return -ENOMEM;
	const struct chart *chart = summary->chart;
	summary->stretch = leave_out_warm_up(chart);
	int r = method_times_find(&summary->methods, chart, mode, summary->stretch);
	for (size_t i = 0; i < summary->methods.count && r == 0; i++)
		r = map_put(&summary->positions,
			    hash_string(0, summary->methods.items[i].frame->name), i + 1);
	double amount = summary->methods.own.amount;
	summary->ns = chart_recorded_ns(chart, summary->stretch);
	summary->n_requests = chart_metric(chart, METRIC_REQUESTS, summary->stretch);
	summary->n_samples = mode <= MODE_WALL
				     ? amount / (double)MAX(profile->facts.interval_ns, 1)
				     : (double)profile->facts.n_samples[mode] * amount /
					       (double)MAX(profile_mode_total(profile, mode), 1);
	return MIN(r, 0);
}

static const struct method_time *find_method(const struct summary *summary, const char *name)
{
	static const struct method_time absent;
	uint64_t position = map_get(&summary->positions, hash_string(0, name));
	return position ? &summary->methods.items[position - 1] : &absent;
}

/* What runs outside the application, such as idle spinning, changes with load, so it is left out.
 */
static double share_of(const struct summary *summary, const struct method_time *method)
{
	return method->amount / fmax(summary->methods.own.amount, 1);
}

/* That of a ratio, from the scatter of the blocks; but no less than sampling alone would give. */
static double variance_of(const struct summary *summary, const struct method_time *method,
			  double pooled_share)
{
	const struct method_time *total = &summary->methods.own;
	double squares = 0, share = share_of(summary, method);
	for (size_t i = 0; i < METHOD_TIMES_BLOCKS; i++)
		squares += pow(
			(method->blocks[i] - share * total->blocks[i]) / fmax(total->amount, 1), 2);
	return fmax(squares * METHOD_TIMES_BLOCKS / (METHOD_TIMES_BLOCKS - 1),
		    pooled_share * (1 - pooled_share) / fmax(summary->n_samples, 1));
}

/* A method that takes 30% longer has 30% higher odds, whatever its share was. */
static bool is_significant(const struct summary *sides, const struct method_time *const *methods)
{
	double a = share_of(&sides[SIDE_BEFORE], methods[SIDE_BEFORE]);
	double b = share_of(&sides[SIDE_AFTER], methods[SIDE_AFTER]);
	double low = fmin(a, b), high = fmax(a, b), variance = 0;
	for (enum side side = 0; side < N_SIDES; side++)
		variance += variance_of(&sides[side], methods[side], (a + b) / 2);
	/* Noise is over z standard errors with a chance of less than exp(-z * z / 2). */
	double n_methods =
		(double)MAX(sides[SIDE_BEFORE].methods.count, sides[SIDE_AFTER].methods.count);
	double least = sqrt(2 * log1p(n_methods / MAX_CHANCE) * variance);
	return high - low >= fmax(MIN_SHARE_CHANGE, least) &&
	       high * (1 - low) >= MIN_ODDS_RATIO * low * (1 - high);
}

static void set_for_side(json_t *object, enum side side, const char *name, json_t *value)
{
	char key[64];
	snprintf(key, sizeof(key), "%s_%s", side_names[side], name);
	json_object_set_new(object, key, value);
}

static json_t *ratio_or_null(double amount, double count)
{
	return count > 0 ? json_real(amount / count) : json_null();
}

static json_t *method_json(const struct summary *sides, const struct profile_frame *frame)
{
	const struct method_time *const methods[N_SIDES] = {
		find_method(&sides[SIDE_BEFORE], frame->name),
		find_method(&sides[SIDE_AFTER], frame->name),
	};
	json_t *json = json_pack("{so so so sb}", "method", json_text_or_null(frame->name), "file",
				 json_text_or_null(frame->line ? frame->file : ""), "line",
				 json_count_or_null(frame->line), "significant",
				 is_significant(sides, methods));
	for (enum side side = 0; side < N_SIDES; side++) {
		double amount = methods[side]->amount;
		set_for_side(json, side, "share", json_real(share_of(&sides[side], methods[side])));
		set_for_side(json, side, "per_second",
			     ratio_or_null(amount, sides[side].ns / NS_PER_SECOND));
		set_for_side(json, side, "per_request",
			     ratio_or_null(amount, sides[side].n_requests));
	}
	return json;
}

static double growth_of(const json_t *method)
{
	return field_number(method, "after_share") - field_number(method, "before_share");
}

/* A significant growth comes before a larger one that may be noise. */
static int compare_methods(const json_t *a, const json_t *b)
{
	bool a_grew = json_is_true(field(a, "significant")) && growth_of(a) > 0;
	bool b_grew = json_is_true(field(b, "significant")) && growth_of(b) > 0;
	return (b_grew - a_grew) ?: (growth_of(a) < growth_of(b)) - (growth_of(a) > growth_of(b))
		       ?: strcmp(field_text(a, "method"), field_text(b, "method"));
}

static json_t *methods_json(const struct summary *sides)
{
	json_auto_t *list = json_array();
	for (enum side side = 0; side < N_SIDES; side++)
		for (size_t i = 0; i < sides[side].methods.count; i++) {
			/* The line to open is that of the newer build. */
			const struct profile_frame *frame = sides[side].methods.items[i].frame;
			if ((side == SIDE_AFTER ||
			     !find_method(&sides[SIDE_AFTER], frame->name)->frame) &&
			    json_array_append_new(list, method_json(sides, frame)) < 0)
				return NULL;
		}
	return json_sort(list, compare_methods) < 0 ? NULL : TAKE_PTR(list);
}

static json_t *endpoints_json(const struct summary *sides)
{
	static const char *const copied[] = { "rate", "mean_latency_ns", "rough" };
	json_auto_t *by_name = json_object(), *list = json_array();
	for (enum side side = N_SIDES; side-- > 0;) {
		size_t i;
		json_t *endpoint;
		json_array_foreach(field(sides[side].chart->profile->causes, "endpoints"), i,
				   endpoint) {
			const char *name = field_text(endpoint, "endpoint");
			json_t *row = json_object_get(by_name, name);
			if (!row) {
				row = json_pack("{ss sn sn sn sn sn sn}", "endpoint", name,
						"before_rate", "after_rate",
						"before_mean_latency_ns", "after_mean_latency_ns",
						"before_rough", "after_rough");
				if (json_array_append_new(list, row) < 0 ||
				    json_object_set(by_name, name, row) < 0)
					return NULL;
			}
			for (size_t k = 0; k < ARRAY_SIZE(copied); k++)
				set_for_side(row, side, copied[k],
					     json_incref(json_object_get(endpoint, copied[k])));
		}
	}
	return TAKE_PTR(list);
}

static json_t *side_json(const struct summary *summary)
{
	const struct chart *chart = summary->chart;
	double amount = summary->methods.total;
	uint64_t from_ns = chart_moment(chart, summary->stretch.first);
	double outside_share = (amount - summary->methods.own.amount) / fmax(amount, 1);
	return json_pack("{sf so so sI sI sI so so so}", "outside_share", outside_share,
			 "from_time", json_moment(from_ns), "until_time",
			 json_moment(chart_moment(chart, summary->stretch.end)), "recorded_ns",
			 (json_int_t)whole_amount(summary->ns), "warm_up_ns",
			 (json_int_t)(from_ns - chart_moment(chart, 0)), "samples",
			 (json_int_t)whole_amount(summary->n_samples), "requests",
			 summary->n_requests > 0 ? json_real(summary->n_requests) : json_null(),
			 "per_second", ratio_or_null(amount, summary->ns / NS_PER_SECOND),
			 "per_request", ratio_or_null(amount, summary->n_requests));
}

json_t *comparison_make(const struct profile *before, const struct profile *after, enum mode mode)
{
	struct summary sides[N_SIDES] = { 0 };
	json_t *json = NULL;
	if (summarise(&sides[SIDE_BEFORE], before, mode) == 0 &&
	    summarise(&sides[SIDE_AFTER], after, mode) == 0)
		json = json_pack("{ss so so so so}", "mode", mode_entry(mode)->name, "before",
				 side_json(&sides[SIDE_BEFORE]), "after",
				 side_json(&sides[SIDE_AFTER]), "methods", methods_json(sides),
				 "endpoints", endpoints_json(sides));
	for (enum side side = 0; side < N_SIDES; side++)
		summary_deinit(&sides[side]);
	return json;
}
