/* The text of explanation.h. */
#include "base/text.h"
#include "cli/analysis/explanation.h"
#include "cli/analysis/findings.h"
#include "cli/io/json.h"
#include "cli/io/moment.h"
#include "cli/profile/endpoints.h"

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

static void print_finding(struct buffer *out, size_t index, const json_t *finding)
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
		profile_append_frame(
			out, &(struct profile_frame){ .name = field_text(method, "method"),
						      .file = field_text(method, "file"),
						      .line = field_count(method, "line") });
		buffer_u8(out, '\n');
	}
	if (json_array_size(field(process, "endpoints")) > 0)
		endpoints_print(out, field(process, "endpoints"), strlen(INDENT));
}

void explanation_print(struct buffer *out, const json_t *json)
{
	const json_t *findings = field(json, "findings"), *processes = field(json, "processes");
	size_t n_findings = json_array_size(findings), n_processes = json_array_size(processes);
	if (n_findings == 0)
		buffer_puts(out, "Nothing stands out.\n\n");
	for (size_t i = 0; i < MIN(n_findings, MAX_FINDINGS); i++)
		print_finding(out, i, json_array_get(findings, i));
	if (n_findings > MAX_FINDINGS)
		buffer_printf(out, "--json has %zu more findings.\n\n", n_findings - MAX_FINDINGS);
	for (size_t i = 0; i < MIN(n_processes, MAX_PROCESSES); i++)
		print_process(out, json_array_get(processes, i));
	if (n_processes > MAX_PROCESSES)
		buffer_printf(out, "--json has %zu more processes, which used less CPU.\n",
			      n_processes - MAX_PROCESSES);
}
