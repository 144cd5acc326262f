#include "cli/analysis/explanation.h"

#include "base/array.h"
#include "base/text.h"
#include "cli/analysis/findings.h"
#include "cli/analysis/method_times.h"
#include "cli/io/json.h"
#include "cli/profile/modes.h"

#include <time.h>

#define MAX_LISTED 5 /* methods and endpoints, for each process */
#define MIN_NEIGHBOUR_CPUS 0.5
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:+-"

struct cpu_usage {
	uint64_t start_unix_ns, step_ns;
	float ns[CHART_MAX_STEPS];
};

void explanation_deinit(struct explanation *explanation)
{
	json_decref(explanation->findings);
	json_decref(explanation->processes);
	free(explanation->usages);
	*explanation = (struct explanation){ 0 };
}

static void append_shell_word(struct buffer *out, const char *word)
{
	bool is_plain = !word[strspn(word, PLAIN_CHARACTERS)];
	buffer_puts(out, is_plain ? " " : " '");
	buffer_puts(out, *word == '-' ? "./" : "");
	for (; *word; word++)
		buffer_printf(out, *word == '\'' ? "'\\%c'" : "%c", *word);
	buffer_puts(out, is_plain ? "" : "'");
}

/* With its zone, so that the command means the same for a colleague elsewhere. */
static void append_time_option(struct buffer *out, const char *option, uint64_t seconds)
{
	char text[64];
	struct tm local;
	localtime_r(&(time_t){ (time_t)seconds }, &local);
	strftime(text, sizeof(text), "%FT%T%z", &local);
	buffer_printf(out, " %s %s", option, text);
}

static json_t *command_json(const struct chart *chart, const struct finding *finding,
			    const struct evidence *evidence)
{
	const struct rule *rule = finding_rule(finding->kind);
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	if (finding->lacks_evidence || (evidence->file && !strcmp(evidence->file, "-")))
		return json_null();
	buffer_puts(&text, "nettracectl");
	if (evidence->file) {
		buffer_puts(&text, " report");
		append_shell_word(&text, evidence->file);
	} else {
		if (evidence->runtime_dir) {
			buffer_puts(&text, " --runtime-dir");
			append_shell_word(&text, evidence->runtime_dir);
		}
		buffer_printf(&text, " dump -p %u", chart->profile->facts.source.pid);
		append_time_option(&text, "--since",
				   chart_moment(chart, finding->stretch.first) / NS_PER_SECOND);
		append_time_option(&text, "--until",
				   chart_moment(chart, finding->stretch.end) / NS_PER_SECOND + 1);
	}
	if (evidence->app) {
		buffer_puts(&text, " --app");
		append_shell_word(&text, evidence->app);
	}
	for (size_t i = 0; i < evidence->n_symbols; i++) {
		buffer_puts(&text, " --symbols");
		append_shell_word(&text, evidence->symbols[i]);
	}
	buffer_printf(&text, " --mode %s --lines -o %s.html", mode_entry(rule->evidence)->name,
		      rule->name);
	return json_text_or_null(buffer_string(&text));
}

static json_t *marker_json(const struct profile_frame *marker, const char *prefix)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	if (marker && !strncmp(marker->name, prefix, strlen(prefix)))
		profile_append_subject(&text, marker);
	return json_text_or_null(strcmp(buffer_string(&text), "unknown") ? buffer_string(&text)
									 : "");
}

static void set_place(json_t *object, const struct profile_frame *frame)
{
	json_object_set_new(object, "method", json_text_or_null(frame ? frame->name : ""));
	json_object_set_new(object, "file",
			    json_text_or_null(frame && frame->line ? frame->file : ""));
	json_object_set_new(object, "line", json_count_or_null(frame ? frame->line : 0));
}

static json_t *finding_json(const struct chart *chart, struct finding *finding,
			    const struct evidence *evidence)
{
	const struct profile_facts *facts = &chart->profile->facts;
	const struct culprit *culprit = &finding->culprit;
	uint64_t exit_ns =
		finding->kind == FINDING_EXIT ? facts->start_unix_ns + facts->exit_ns : 0;
	json_t *json = json_pack(
		"{ss so so so so so so so so so so sf}", "kind", finding_rule(finding->kind)->name,
		"name", json_text_or_null(facts->source.name), "pid",
		json_count_or_null(facts->source.pid), "from_time",
		json_moment(exit_ns ?: chart_moment(chart, finding->stretch.first)), "until_time",
		json_moment(exit_ns ?: chart_moment(chart, finding->stretch.end)), "summary",
		json_text_or_null(buffer_string(&finding->summary)), "cost_ns",
		json_count_or_null(whole_amount(finding->cost_ns)), "samples",
		json_count_or_null(culprit->n_samples), "endpoint",
		marker_json(culprit->endpoint, ""), "type",
		marker_json(culprit->subject, TYPE_FRAME_PREFIX), "command",
		command_json(chart, finding, evidence), "harm", finding_harm(finding));
	set_place(json, culprit->frame);
	return json;
}

static json_t *process_json(const struct chart *chart)
{
	const struct profile *profile = chart->profile;
	struct stretch whole = chart_whole(chart);
	_cleanup_(method_times_deinit) struct method_times times = { 0 };
	json_auto_t *methods = json_array(), *endpoints = json_array();
	if (method_times_find(&times, chart, MODE_CPU, whole) < 0)
		return NULL;
	for (size_t i = 0; i < MIN(times.count, MAX_LISTED); i++) {
		json_t *method = json_pack("{sf}", "share", times.items[i].amount / times.total);
		set_place(method, times.items[i].frame);
		json_array_append_new(methods, method);
	}
	for (size_t i = 0; i < MAX_LISTED; i++)
		json_array_append(endpoints,
				  json_array_get(field(profile->causes, "endpoints"), i));
	return json_pack("{so so so so sI sI sO sO sO}", "name",
			 json_text_or_null(profile->facts.source.name), "pid",
			 json_count_or_null(profile->facts.source.pid), "from_time",
			 json_moment(chart_moment(chart, 0)), "until_time",
			 json_moment(chart_moment(chart, whole.end)), "recorded_ns",
			 (json_int_t)whole_amount(chart_recorded_ns(chart, whole)), "cpu_ns",
			 (json_int_t)profile_mode_total(profile, MODE_CPU), "exit",
			 json_object_get(profile->causes, "exit"), "endpoints", endpoints,
			 "methods", methods);
}

static int add_process(struct explanation *explanation, const struct chart *chart)
{
	size_t index = json_array_size(explanation->processes);
	if (ARRAY_RESERVE(explanation->usages, explanation->usages_capacity, index + 1) < 0)
		return -ENOMEM;
	struct cpu_usage *usage = &explanation->usages[index];
	usage->start_unix_ns = chart_moment(chart, 0);
	usage->step_ns = chart->step_ns;
	for (size_t step = 0; step < CHART_MAX_STEPS; step++)
		usage->ns[step] = (float)chart->amounts[SERIES_RUNNING][step];
	return json_array_append_new(explanation->processes, process_json(chart)) < 0 ? -ENOMEM : 0;
}

int explanation_add(struct explanation *explanation, const struct profile *profile,
		    const struct evidence *evidence)
{
	_cleanup_(chart_freep) struct chart *chart = NULL;
	_cleanup_(findings_deinit) struct findings findings = { 0 };
	explanation->findings = explanation->findings ?: json_array();
	explanation->processes = explanation->processes ?: json_array();
	if (chart_new(&chart, profile) < 0 || findings_find(&findings, chart) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < findings.count; i++)
		if (json_array_append_new(explanation->findings,
					  finding_json(chart, &findings.items[i], evidence)) < 0)
			return -ENOMEM;
	return add_process(explanation, chart);
}

static double count_cpus(const struct cpu_usage *usage, uint64_t from_ns, uint64_t until_ns)
{
	double ns = 0;
	for (size_t step = 0; step < CHART_MAX_STEPS; step++) {
		uint64_t start_ns = usage->start_unix_ns + step * usage->step_ns;
		uint64_t first_ns = MAX(start_ns, from_ns),
			 end_ns = MIN(start_ns + usage->step_ns, until_ns);
		if (end_ns > first_ns)
			ns += (double)usage->ns[step] * (double)(end_ns - first_ns) /
			      (double)usage->step_ns;
	}
	return ns / (double)MAX(until_ns - from_ns, 1);
}

static void name_neighbour(const struct explanation *explanation, json_t *finding)
{
	double most = MIN_NEIGHBOUR_CPUS;
	size_t i;
	json_t *process, *busiest = NULL;
	json_array_foreach(explanation->processes, i, process) {
		double cpus = count_cpus(&explanation->usages[i], field_time(finding, "from_time"),
					 field_time(finding, "until_time"));
		if (cpus >= most && field_count(process, "pid") != field_count(finding, "pid")) {
			most = cpus;
			busiest = process;
		}
	}
	if (!busiest)
		return;
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	buffer_printf(&text, "%s ", field_text(finding, "summary"));
	text_append_printable(&text, field_text(busiest, "name"));
	buffer_printf(&text, " (%ju) used %.2f CPUs meanwhile.",
		      (uintmax_t)field_count(busiest, "pid"), most);
	json_object_set_new(finding, "summary", json_text_or_null(buffer_string(&text)));
}

static int compare_harms(const json_t *a, const json_t *b)
{
	double first = field_number(a, "harm"), second = field_number(b, "harm");
	return (first < second) - (first > second)
		       ?: (field_time(a, "from_time") < field_time(b, "from_time")) -
				  (field_time(a, "from_time") > field_time(b, "from_time"));
}

static int compare_cpu_times(const json_t *a, const json_t *b)
{
	uint64_t first = field_count(a, "cpu_ns"), second = field_count(b, "cpu_ns");
	return (first < second) - (first > second);
}

json_t *explanation_finish(struct explanation *explanation)
{
	if (json_sort(explanation->findings, compare_harms) < 0)
		return NULL;
	size_t i;
	json_t *finding;
	json_array_foreach(explanation->findings, i, finding) {
		json_object_del(finding, "harm");
		if (!strcmp(field_text(finding, "kind"), finding_rule(FINDING_HOST)->name))
			name_neighbour(explanation, finding);
	}
	return json_sort(explanation->processes, compare_cpu_times) < 0
		       ? NULL
		       : json_pack("{sO sO}", "findings", explanation->findings, "processes",
				   explanation->processes);
}
