#include "cli/analysis/verdict.h"

#include "cli/analysis/findings.h"
#include "cli/analysis/method_times.h"
#include "cli/analysis/start_up.h"
#include "cli/io/json.h"
#include "cli/profile/modes.h"
#include "cli/profile/places.h"

#include <time.h>

#define MAX_LISTED 5 /* methods and endpoints */
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:+-"

void verdict_deinit(struct verdict *verdict)
{
	json_decref(verdict->process);
	json_decref(verdict->findings);
	free(verdict->cpu_ns);
	profile_freep(&verdict->profile);
	*verdict = (struct verdict){ 0 };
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
	} else if (evidence->runtime_dir) {
		buffer_puts(&text, " --runtime-dir");
		append_shell_word(&text, evidence->runtime_dir);
	}
	buffer_printf(&text, "%s -p %u", evidence->file ? "" : " dump",
		      chart->profile->facts.source.pid);
	append_time_option(&text, "--since",
			   chart_moment(chart, finding->stretch.first) / NS_PER_SECOND);
	append_time_option(&text, "--until",
			   chart_moment(chart, finding->stretch.end) / NS_PER_SECOND + 1);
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

/* Says how the line is known, unless the runtime noted it. Returns whether it was inferred. */
static bool qualify_line(struct buffer *summary, const struct culprit *culprit)
{
	const struct profile_frame *frame = culprit->frame;
	if (!frame)
		return false;
	if (!frame->line)
		buffer_puts(summary, " Its line is not known: the symbols are missing, "
				     "or the JIT did not note it.");
	else if (culprit->is_line_inferred)
		buffer_puts(summary, " The line is inferred: the JIT noted none for most of that, "
				     "and this one made the same call at other times.");
	else if (frame->is_inferred)
		buffer_puts(summary,
			    " The line is inferred from the handler's code, as ASP.NET Core "
			    "ran that in a compiled expression, which has no lines.");
	return frame->line && (culprit->is_line_inferred || frame->is_inferred);
}

static json_t *finding_json(const struct chart *chart, struct finding *finding,
			    const struct evidence *evidence)
{
	const struct profile_facts *facts = &chart->profile->facts;
	const struct culprit *culprit = &finding->culprit;
	uint64_t exit_ns =
		finding->kind == FINDING_EXIT ? facts->start_unix_ns + facts->exit_ns : 0;
	bool is_line_inferred = qualify_line(&finding->summary, culprit);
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
	const char *mode = mode_entry(finding_rule(finding->kind)->evidence)->name;
	json_object_set_new(json, "mode", json_text_or_null(finding->lacks_evidence ? "" : mode));
	json_object_set_new(json, "times", json_count_or_null(finding->n_times));
	place_set(json, culprit->frame);
	json_object_set_new(json, "line_inferred", json_boolean(is_line_inferred));
	return json;
}

static json_t *process_json(const struct chart *chart)
{
	const struct profile *profile = chart->profile;
	struct stretch whole = chart_whole(chart);
	uint64_t start_ns = profile->facts.process_start_unix_ns;
	_cleanup_(method_times_deinit) struct method_times times = { 0 };
	json_auto_t *methods = json_array(), *endpoints = json_array();
	if (method_times_find(&times, chart, MODE_CPU, whole) < 0)
		return NULL;
	for (size_t i = 0; i < MIN(times.count, MAX_LISTED); i++) {
		json_t *method = json_pack("{sf}", "share", times.items[i].amount / times.total);
		place_set(method, times.items[i].frame);
		json_array_append_new(methods, method);
	}
	for (size_t i = 0; i < MAX_LISTED; i++)
		json_array_append(endpoints,
				  json_array_get(field(profile->causes, "endpoints"), i));
	return json_pack("{so so so so sI sI sO sO sO so so s[]}", "name",
			 json_text_or_null(profile->facts.source.name), "pid",
			 json_count_or_null(profile->facts.source.pid), "from_time",
			 json_moment(chart_moment(chart, 0)), "until_time",
			 json_moment(chart_moment(chart, whole.end)), "recorded_ns",
			 (json_int_t)whole_amount(chart_recorded_ns(chart, whole)), "cpu_ns",
			 (json_int_t)profile_mode_total(profile, MODE_CPU), "exit",
			 json_object_get(profile->causes, "exit"), "endpoints", endpoints,
			 "methods", methods, "start_time",
			 start_ns ? json_moment(start_ns) : json_null(), "start_up",
			 start_up_describe(chart), "notices");
}

int verdict_add_notices(struct verdict *verdict, const char *lines)
{
	for (; lines && *lines; lines += strspn(lines, "\n")) {
		_cleanup_free_ char *line = strndup(lines, strcspn(lines, "\n"));
		if (!line || json_array_append_new(field(verdict->process, "notices"),
						   json_text_or_null(line)) < 0)
			return -ENOMEM;
		lines += strlen(line);
	}
	return 0;
}

static int add_notices(struct verdict *verdict, const struct profile *profile)
{
	char lost[96] = "";
	if (profile->facts.n_lost_events)
		snprintf(lost, sizeof(lost), "%s%ju samples or events were lost",
			 profile->facts.is_part ? PROFILE_OF_WHOLE_FILE : "",
			 (uintmax_t)profile->facts.n_lost_events);
	const char *const texts[] = {
		profile->facts.metrics.whole.known
			? NULL
			: "no causes were recorded, so most rules cannot apply",
		profile->texts[PROFILE_NOTICES],
		profile->texts[PROFILE_LINE_ADVICE],
		lost,
	};
	int r = 0;
	for (size_t i = 0; i < ARRAY_SIZE(texts) && r == 0; i++)
		r = verdict_add_notices(verdict, texts[i]);
	return r;
}

int verdict_make(struct verdict *verdict, const struct profile *profile,
		 const struct evidence *evidence)
{
	_cleanup_(chart_freep) struct chart *chart = NULL;
	_cleanup_(findings_deinit) struct findings findings = { 0 };
	if (chart_new(&chart, profile) < 0 || findings_find(&findings, chart) < 0)
		return -ENOMEM;
	*verdict = (struct verdict){ .process = process_json(chart),
				     .findings = json_array(),
				     .start_unix_ns = chart_moment(chart, 0),
				     .step_ns = chart->step_ns,
				     .cpu_ns = calloc(chart->n_steps, sizeof(*verdict->cpu_ns)),
				     .n_steps = chart->n_steps };
	if (!verdict->process || !verdict->findings || !verdict->cpu_ns)
		return -ENOMEM;
	for (size_t step = 0; step < chart->n_steps; step++)
		verdict->cpu_ns[step] = (float)chart->amounts[SERIES_RUNNING][step];
	for (size_t i = 0; i < findings.count; i++)
		if (json_array_append_new(verdict->findings,
					  finding_json(chart, &findings.items[i], evidence)) < 0)
			return -ENOMEM;
	return add_notices(verdict, profile);
}
