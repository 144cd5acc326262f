#include "cli/profile/endpoints.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/io/json.h"

#define MAX_PRINTED 8
#define MAX_ROUGH_SHARE 0.05
#define MIN_AWAITING_SHARE 0.25
#define MIN_SAMPLES 100
#define MAX_RATIO 1.25

enum part {
	PART_RUNNING,
	PART_RUNNABLE,
	PART_GC,
	PART_LOCKS,
	PART_BLOCKED,
	PART_AWAITING,
	N_PARTS,
};

static const struct {
	const char *field, *heading;
} parts[N_PARTS] = {
	{ "running_ns", "RUNNING" }, { "runnable_ns", "NO CPU" }, { "gc_ns", "GC" },
	{ "locks_ns", "LOCKS" },     { "blocked_ns", "BLOCKED" }, { "awaiting_ns", "AWAITING" },
};

struct endpoint {
	const char *name;
	uint64_t requests[N_REQUEST_VALUES];
	uint64_t ns[N_PARTS];
	uint64_t unexplained_ns; /* in flight with no await found, and so perhaps on a thread */
	uint64_t total_ns;
};

struct endpoints {
	struct endpoint *items;
	size_t count, capacity;
	uint32_t *positions; /* by the profile's thread: its endpoint's index plus one, or 0 */
};

static void endpoints_deinit(struct endpoints *endpoints)
{
	free(endpoints->items);
	free(endpoints->positions);
}

static int list_endpoints(struct endpoints *endpoints, const struct profile *profile)
{
	_cleanup_(map_deinit) struct map by_name = { 0 };
	if (!(endpoints->positions = calloc(profile->n_threads, sizeof(*endpoints->positions))))
		return -ENOMEM;
	for (size_t i = 0; i < profile->n_threads; i++) {
		const struct profile_thread *thread = &profile->threads[i];
		if (!thread->endpoint)
			continue;
		uint64_t key = hash_string(0, thread->endpoint), position = map_get(&by_name, key);
		if (!position) {
			position = endpoints->count + 1;
			if (ARRAY_RESERVE(endpoints->items, endpoints->capacity, position) < 0 ||
			    map_put(&by_name, key, position) < 0)
				return -ENOMEM;
			endpoints->items[endpoints->count++] =
				(struct endpoint){ .name = thread->endpoint };
		}
		endpoints->positions[i] = position;
		for (size_t k = 0; k < N_REQUEST_VALUES; k++)
			endpoints->items[position - 1].requests[k] += thread->requests[k];
	}
	return 0;
}

/* Returns, for each node, whether a collection holds its thread up. */
static bool *find_pauses(const struct profile *profile)
{
	bool *is_paused = calloc(profile->n_nodes, sizeof(*is_paused));
	for (size_t i = PROFILE_ROOT + 1; is_paused && i < profile->n_nodes; i++)
		is_paused[i] = is_paused[profile->nodes[i].parent] ||
			       profile_is_pause(&profile->frames[profile->nodes[i].frame]);
	return is_paused;
}

static void add_tally(struct endpoint *endpoint, const struct profile *profile,
		      const struct profile_weight *tally, const bool *is_paused)
{
	const struct profile_state *state = &profile->states[tally->state];
	if (state->mode == MODE_AWAITS) {
		bool is_found = state->node != PROFILE_ROOT &&
				strcmp(profile->frames[profile->nodes[state->node].frame].name,
				       AWAIT_NOT_FOUND) != 0;
		*(is_found ? &endpoint->ns[PART_AWAITING] : &endpoint->unexplained_ns) +=
			tally->amount;
	} else if (state->mode == MODE_LOCKS) {
		endpoint->ns[PART_LOCKS] += tally->amount;
	} else if (state->mode == MODE_NONE) {
		endpoint->ns[is_paused[state->node]		    ? PART_GC
			     : state->activity == ACTIVITY_RUNNING  ? PART_RUNNING
			     : state->activity == ACTIVITY_RUNNABLE ? PART_RUNNABLE
								    : PART_BLOCKED] +=
			tally->amount;
	}
}

static void settle(struct endpoint *endpoint, bool has_waits)
{
	uint64_t *ns = endpoint->ns, in_flight_ns = endpoint->requests[REQUEST_NS];
	ns[PART_LOCKS] = MIN(ns[PART_LOCKS], ns[PART_BLOCKED]);
	ns[PART_BLOCKED] -= ns[PART_LOCKS];
	for (enum part part = 0; part < N_PARTS; part++)
		endpoint->total_ns += ns[part];
	/* What the threads' samples do not account for was spent awaiting, or in waits they lack.
	 */
	uint64_t rest_ns = in_flight_ns - MIN(endpoint->total_ns, in_flight_ns);
	rest_ns = has_waits ? MIN(rest_ns, endpoint->unexplained_ns) : rest_ns;
	ns[has_waits ? PART_AWAITING : PART_BLOCKED] += rest_ns;
	endpoint->total_ns += rest_ns;
}

/*
 * Threads are sampled far more often than requests in flight, so the parts usually give the better
 * figure. They give too much if a request keeps several threads busy at once, and too little if its
 * awaits are so short that they end before their chains are read.
 */
static double estimate_latency_sum(const struct endpoint *endpoint)
{
	double total = (double)endpoint->total_ns,
	       in_flight = (double)endpoint->requests[REQUEST_NS];
	bool is_far_off = endpoint->requests[REQUEST_SAMPLES] >= MIN_SAMPLES &&
			  (total > MAX_RATIO * in_flight || in_flight > MAX_RATIO * total);
	bool misses_awaits = (double)endpoint->ns[PART_AWAITING] > MIN_AWAITING_SHARE * total &&
			     total < in_flight;
	return is_far_off || misses_awaits ? in_flight : total;
}

static int compare_endpoints(const void *left, const void *right)
{
	const struct endpoint *a = left, *b = right;
	return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns)
		       ?: strcmp(a->name, b->name);
}

static json_t *endpoint_json(const struct profile_facts *facts, const struct endpoint *endpoint)
{
	const uint64_t *requests = endpoint->requests;
	double count = (double)requests[REQUEST_STARTS] / WEIGHT_PER_REQUEST;
	bool is_rough = (double)requests[REQUEST_ROUGH_STARTS] >
			MAX_ROUGH_SHARE * (double)requests[REQUEST_STARTS];
	/* Connections that came and went unseen are taken to be like those that were seen. */
	double unseen = (double)facts->unseen_starts / (double)MAX(facts->request_starts, 1);
	if (unseen > MAX_ROUGH_SHARE && unseen < 1) {
		count /= 1 - unseen;
		is_rough = true;
	}
	double seconds = (double)MAX(facts->duration_ns, 1) / NS_PER_SECOND;
	json_t *json = json_pack(
		"{so sf sf sb so sI sI}", "endpoint", json_text_or_null(endpoint->name), "requests",
		count, "rate", count / seconds, "rough", is_rough, "mean_latency_ns",
		count < 1 ? json_null()
			  : json_count_or_null((uint64_t)(estimate_latency_sum(endpoint) / count)),
		"in_flight_ns", (json_int_t)requests[REQUEST_NS], "samples",
		(json_int_t)requests[REQUEST_SAMPLES]);
	for (enum part part = 0; part < N_PARTS; part++)
		json_object_set_new(json, parts[part].field, json_integer(endpoint->ns[part]));
	return json;
}

json_t *endpoints_describe(const struct profile *profile)
{
	_cleanup_(endpoints_deinit) struct endpoints endpoints = { 0 };
	_cleanup_free_ bool *is_paused = find_pauses(profile);
	json_auto_t *list = json_array();
	if (!is_paused || list_endpoints(&endpoints, profile) < 0)
		return NULL;
	if (endpoints.count == 0)
		return TAKE_PTR(list);
	for (size_t i = 0; i < profile->tallies.count; i++) {
		const struct profile_weight *tally = &profile->tallies.items[i];
		uint32_t position = endpoints.positions[tally->thread];
		if (position)
			add_tally(&endpoints.items[position - 1], profile, tally, is_paused);
	}
	bool has_waits = profile->facts.has_waits;
	for (size_t i = 0; i < endpoints.count; i++)
		settle(&endpoints.items[i], has_waits);
	qsort(endpoints.items, endpoints.count, sizeof(*endpoints.items), compare_endpoints);
	for (size_t i = 0; i < MIN(endpoints.count, ENDPOINTS_MAX_DESCRIBED); i++) {
		const struct endpoint *endpoint = &endpoints.items[i];
		if ((endpoint->total_ns > 0 || endpoint->requests[REQUEST_STARTS] > 0) &&
		    json_array_append_new(list, endpoint_json(&profile->facts, endpoint)) < 0)
			return NULL;
	}
	return TAKE_PTR(list);
}

static void print_row(struct buffer *out, const json_t *endpoint)
{
	const char *mark = json_is_true(field(endpoint, "rough")) ? "~" : "";
	char rate[32], latency[sizeof(struct units_text) + 1] = "-";
	double per_second = field_number(endpoint, "rate"), total = 0;
	snprintf(rate, sizeof(rate), "%s%.*f", mark, per_second < 10, per_second);
	if (field(endpoint, "mean_latency_ns"))
		snprintf(latency, sizeof(latency), "%s%s", mark,
			 units_duration(field_count(endpoint, "mean_latency_ns")).text);
	buffer_printf(out, "%8s %9s", rate, latency);
	for (enum part part = 0; part < N_PARTS; part++)
		total += field_number(endpoint, parts[part].field);
	for (enum part part = 0; part < N_PARTS; part++)
		buffer_printf(out, " %*.0f%%", MAX((int)strlen(parts[part].heading), 4),
			      100 * field_number(endpoint, parts[part].field) / MAX(total, 1));
	buffer_puts(out, "  ");
	text_append_printable(out, field_text(endpoint, "endpoint"));
	buffer_u8(out, '\n');
}

void endpoints_print(struct buffer *out, const json_t *endpoints, int indent)
{
	buffer_printf(out, "%*s%8s %9s", indent, "", "A SECOND", "LATENCY");
	for (enum part part = 0; part < N_PARTS; part++)
		buffer_printf(out, "  %4s", parts[part].heading);
	buffer_puts(out, "  ENDPOINT\n");
	for (size_t i = 0; i < MIN(json_array_size(endpoints), MAX_PRINTED); i++) {
		buffer_printf(out, "%*s", indent, "");
		print_row(out, json_array_get(endpoints, i));
	}
	if (json_array_size(endpoints) > MAX_PRINTED)
		buffer_printf(out, "%*sand %zu more, which 'report --json' has\n", indent, "",
			      json_array_size(endpoints) - MAX_PRINTED);
}
