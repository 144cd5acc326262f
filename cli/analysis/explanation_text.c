/* The text of explanation.h. */
#include "base/text.h"
#include "cli/analysis/explanation.h"
#include "cli/analysis/findings.h"
#include "cli/io/json.h"
#include "cli/io/moment.h"
#include "cli/profile/endpoints.h"
#include "cli/profile/places.h"

#define MAX_FINDINGS 10
#define MAX_PROCESSES 8
#define MIN_METHOD_SHARE 0.02
#define INDENT "   "
#define DATE_LENGTH (sizeof("2026-03-14 ") - 1)

static void append_process_name(struct buffer *out, const json_t *object)
{
	text_append_printable(out, field_text(object, "name"));
	buffer_printf(out, " (%ju)", (uintmax_t)field_count(object, "pid"));
}

static void append_range(struct buffer *out, const json_t *object)
{
	struct moment_text from = moment_format(field_time(object, "from_time"));
	struct moment_text until = moment_format(field_time(object, "until_time"));
	buffer_puts(out, from.text);
	if (strcmp(from.text, until.text) != 0)
		buffer_printf(out, " to %s",
			      until.text + (strncmp(from.text, until.text, DATE_LENGTH)
						    ? 0
						    : DATE_LENGTH));
}

static const char *heading_of(const json_t *finding)
{
	for (enum finding_kind kind = 0; kind < N_FINDING_KINDS; kind++)
		if (!strcmp(finding_rule(kind)->name, field_text(finding, "kind")))
			return finding_rule(kind)->heading;
	return "";
}

static void print_finding(struct buffer *out, size_t index, const json_t *finding, size_t n_alike)
{
	buffer_printf(out, "%zu. %s in ", index + 1, heading_of(finding));
	append_process_name(out, finding);
	buffer_puts(out, ", ");
	append_range(out, finding);
	/* A summary is printable already. Each of its sentences gets a line. */
	for (const char *sentence = field_text(finding, "summary"); *sentence;) {
		const char *stop = strstr(sentence, ". ");
		int length = (int)(stop ? (size_t)(stop + 1 - sentence) : strlen(sentence));
		buffer_printf(out, "\n" INDENT "%.*s", length, sentence);
		sentence += length + !!stop;
	}
	if (n_alike > 0)
		buffer_printf(out, "\n" INDENT "The same is found in %zu more of that name.",
			      n_alike);
	if (*field_text(finding, "command"))
		buffer_puts(out, "\n" INDENT "See: ");
	text_append_printable(out, field_text(finding, "command"));
	buffer_puts(out, "\n\n");
}

static void print_process(struct buffer *out, const json_t *process)
{
	append_process_name(out, process);
	buffer_puts(out, ", ");
	append_range(out, process);
	buffer_printf(out, ": %s recorded, %.2f CPUs on average",
		      units_duration(field_count(process, "recorded_ns")).text,
		      field_number(process, "cpu_ns") /
			      MAX(field_number(process, "recorded_ns"), 1));
	if (field(process, "exit.summary"))
		buffer_printf(out, "; it %s", field_text(process, "exit.summary"));
	buffer_u8(out, '\n');
	size_t i;
	json_t *method;
	json_array_foreach(field(process, "methods"), i, method) {
		if (field_number(method, "share") < MIN_METHOD_SHARE)
			break;
		buffer_printf(out, INDENT "%3.0f%% of the CPU time in ",
			      100 * field_number(method, "share"));
		place_append(out, method);
		buffer_u8(out, '\n');
	}
	if (json_array_size(field(process, "endpoints")) > 0)
		endpoints_print(out, field(process, "endpoints"), strlen(INDENT));
}

static void print_start_up(struct buffer *out, const json_t *process)
{
	uint64_t start_ns = field_time(process, "start_time");
	buffer_printf(out,
		      INDENT "Its main thread, from the start:\n" INDENT "%8s %9s %8s %4s  %s\n",
		      "AT", "FOR", "RUNNING", "JIT", "IN");
	size_t i;
	json_t *step;
	json_array_foreach(field(process, "start_up"), i, step) {
		uint64_t from_ns = field_time(step, "from_time");
		buffer_printf(out, INDENT "%6.2f s %9s %7.0f%% %3.0f%%  ",
			      (double)(from_ns - MIN(start_ns, from_ns)) / NS_PER_SECOND,
			      units_duration(field_time(step, "until_time") - from_ns).text,
			      100 * field_number(step, "running_share"),
			      100 * field_number(step, "compiling_share"));
		if (field(step, "method"))
			place_append(out, step);
		else
			buffer_puts(out, "the runtime, outside the application");
		buffer_puts(out, field(step, "call") ? ", calling " : "");
		text_append_printable(out, field_text(step, "call"));
		buffer_u8(out, '\n');
	}
}

typedef bool json_likeness(const json_t *a, const json_t *b);

/* Returns the first item, and those that are like it, which all leave `items`. */
static json_t *take_group(json_t *items, json_likeness *are_alike)
{
	json_auto_t *rest = json_array();
	json_t *group = json_array(), *item;
	size_t i;
	json_array_foreach(items, i, item)
		json_array_append(are_alike(json_array_get(items, 0), item) ? group : rest, item);
	json_array_clear(items);
	json_array_extend(items, rest);
	return group;
}

static bool have_one_name(const json_t *a, const json_t *b)
{
	return !strcmp(field_text(a, "name"), field_text(b, "name"));
}

/* Replicas and restarts are one entry, with the details of the busiest. */
static void print_service(struct buffer *out, const json_t *processes, bool with_start_up)
{
	const json_t *busiest = json_array_get(processes, 0);
	uint64_t cpu_ns = 0;
	for (size_t i = 0; i < json_array_size(processes); i++)
		cpu_ns += field_count(json_array_get(processes, i), "cpu_ns");
	if (json_array_size(processes) > 1) {
		text_append_printable(out, field_text(busiest, "name"));
		buffer_printf(out,
			      " had %zu processes, with %s of CPU time in all. The busiest was\n",
			      json_array_size(processes), units_duration(cpu_ns).text);
	}
	print_process(out, busiest);
	if (with_start_up && json_array_size(field(busiest, "start_up")) > 0)
		print_start_up(out, busiest);
}

void explanation_print(struct buffer *out, const json_t *json, bool with_start_up)
{
	json_auto_t *findings = json_copy(field(json, "findings"));
	json_auto_t *processes = json_copy(field(json, "processes"));
	out->failed |= !findings || !processes;
	if (json_array_size(findings) == 0)
		buffer_puts(out, "Nothing stands out.\n\n");
	for (size_t i = 0; i < MAX_FINDINGS && json_array_size(findings) > 0; i++) {
		json_auto_t *group = take_group(findings, findings_are_alike);
		print_finding(out, i, json_array_get(group, 0), json_array_size(group) - 1);
	}
	if (json_array_size(findings) > 0)
		buffer_printf(out, "--json has %zu more findings.\n\n", json_array_size(findings));
	for (size_t i = 0; i < MAX_PROCESSES && json_array_size(processes) > 0; i++) {
		json_auto_t *group = take_group(processes, have_one_name);
		print_service(out, group, with_start_up);
	}
	if (json_array_size(processes) > 0)
		buffer_printf(out, "--json has %zu more processes, which used less CPU.\n",
			      json_array_size(processes));
}
