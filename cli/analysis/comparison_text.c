/* The text of comparison.h. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/analysis/comparison.h"
#include "cli/io/json.h"
#include "cli/io/moment.h"
#include "cli/profile/modes.h"
#include "cli/profile/places.h"

#define MAX_ENDPOINTS 8
#define MIN_LISTED_SHARE 0.005 /* of a method whose change is not significant */

static struct units_text amount_at(const json_t *object, const char *path, enum mode mode)
{
	struct units_text text = { "-" };
	double amount = MIN(field_number(object, path), EVENT_VALUE_MAX);
	if (json_is_number(field(object, path)) && mode_entry(mode)->unit == UNIT_COUNT)
		snprintf(text.text, sizeof(text.text), "%.4g", amount);
	else if (json_is_number(field(object, path)))
		text = mode_amount(mode, (uint64_t)amount);
	return text;
}

static void print_side(struct buffer *out, const char *heading, const json_t *side, enum mode mode)
{
	buffer_printf(out, "%-7s %s from %s, %ju samples: %s a second", heading,
		      units_duration(field_count(side, "recorded_ns")).text,
		      moment_format(field_time(side, "from_time")).text,
		      (uintmax_t)field_count(side, "samples"),
		      amount_at(side, "per_second", mode).text);
	if (field_number(side, "requests") > 0)
		buffer_printf(out, ", %s a request", amount_at(side, "per_request", mode).text);
	buffer_printf(out, ", %.0f%% of it outside the application",
		      100 * field_number(side, "outside_share"));
	if (field_count(side, "warm_up_ns") > 0)
		buffer_printf(out, " (after %s of warm-up)",
			      units_duration(field_count(side, "warm_up_ns")).text);
	buffer_u8(out, '\n');
}

static void print_method(struct buffer *out, const json_t *method, enum mode mode, bool per_request)
{
	double before = field_number(method, "before_share"),
	       after = field_number(method, "after_share");
	buffer_printf(
		out, "%-6s %5.1f%% %5.1f%% %9s %9s  ",
		!json_is_true(field(method, "significant")) ? "noise"
		: after > before			    ? "MORE"
							    : "LESS",
		100 * before, 100 * after,
		amount_at(method, per_request ? "before_per_request" : "before_per_second", mode)
			.text,
		amount_at(method, per_request ? "after_per_request" : "after_per_second", mode)
			.text);
	place_append(out, method);
	buffer_u8(out, '\n');
}

static void print_methods(struct buffer *out, const json_t *json, enum mode mode, size_t max_rows)
{
	bool per_request = field_number(json, "before.requests") > 0 &&
			   field_number(json, "after.requests") > 0;
	size_t i, n_significant = 0, n_rows = 0;
	json_t *method;
	json_array_foreach(field(json, "methods"), i, method)
		n_significant += json_is_true(field(method, "significant"));
	buffer_printf(out, "\n%s%20s %19s\n%-6s %6s %6s %9s %9s  METHOD\n",
		      n_significant ? "" : "No method's share has changed beyond the noise.\n\n",
		      "SHARE", per_request ? "FOR EACH REQUEST" : "EACH SECOND", "CHANGE", "BEFORE",
		      "AFTER", "BEFORE", "AFTER");
	size_t room_for_noise = max_rows - MIN(n_significant, max_rows);
	json_array_foreach(field(json, "methods"), i, method) {
		bool is_noise = !json_is_true(field(method, "significant"));
		double share = MAX(field_number(method, "before_share"),
				   field_number(method, "after_share"));
		if (n_rows == max_rows ||
		    (is_noise && (share < MIN_LISTED_SHARE || room_for_noise == 0)))
			continue;
		room_for_noise -= is_noise;
		n_rows++;
		print_method(out, method, mode, per_request);
	}
	if (n_significant > max_rows)
		buffer_printf(out, "and %zu more changes, which --rows shows\n",
			      n_significant - max_rows);
}

static void print_endpoints(struct buffer *out, const json_t *endpoints)
{
	if (json_array_size(endpoints) > 0)
		buffer_printf(out, "\n%20s %19s\n%10s %9s %9s %9s  ENDPOINT\n", "REQUESTS A SECOND",
			      "LATENCY", "BEFORE", "AFTER", "BEFORE", "AFTER");
	for (size_t i = 0; i < MIN(json_array_size(endpoints), MAX_ENDPOINTS); i++) {
		const json_t *endpoint = json_array_get(endpoints, i);
		buffer_printf(out, "%10.1f %9.1f %9s %9s  ", field_number(endpoint, "before_rate"),
			      field_number(endpoint, "after_rate"),
			      amount_at(endpoint, "before_mean_latency_ns", MODE_WALL).text,
			      amount_at(endpoint, "after_mean_latency_ns", MODE_WALL).text);
		text_append_printable(out, field_text(endpoint, "endpoint"));
		bool is_rough = json_is_true(field(endpoint, "before_rough")) ||
				json_is_true(field(endpoint, "after_rough"));
		buffer_puts(out, is_rough ? " (rough)\n" : "\n");
	}
}

void comparison_print(struct buffer *out, const json_t *json, enum mode mode, size_t max_rows)
{
	print_side(out, "Before:", field(json, "before"), mode);
	print_side(out, "After:", field(json, "after"), mode);
	print_methods(out, json, mode, max_rows);
	print_endpoints(out, field(json, "endpoints"));
}
