#include "cli/analysis/explanation.h"

#include "base/array.h"
#include "base/text.h"
#include "cli/analysis/findings.h"
#include "cli/io/json.h"

#define MIN_NEIGHBOUR_CPUS 0.5

void explanation_deinit(struct explanation *explanation)
{
	for (size_t i = 0; i < explanation->count; i++)
		verdict_deinit(&explanation->verdicts[i]);
	free(explanation->verdicts);
	json_decref(explanation->json);
	free(explanation->profiles);
	*explanation = (struct explanation){ 0 };
}

bool findings_are_alike(const json_t *a, const json_t *b)
{
	static const char *const keys[] = { "name", "kind", "method", "file", "line" };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!json_equal(json_object_get(a, keys[i]), json_object_get(b, keys[i])))
			return false;
	return true;
}

static int compare_harms(const json_t *a, const json_t *b)
{
	double first = field_number(a, "harm"), second = field_number(b, "harm");
	return (first < second) - (first > second)
		       ?: (field_time(a, "from_time") < field_time(b, "from_time")) -
				  (field_time(a, "from_time") > field_time(b, "from_time"));
}

static int compare_cpu_times(const void *left, const void *right)
{
	const struct verdict *a = left, *b = right;
	uint64_t first = field_count(a->process, "cpu_ns"),
		 second = field_count(b->process, "cpu_ns");
	return (first < second) - (first > second);
}

static bool matters_less(const struct verdict *a, const struct verdict *b)
{
	return (compare_harms(json_array_get(a->findings, 0), json_array_get(b->findings, 0))
			?: compare_cpu_times(a, b)) > 0;
}

int explanation_add(struct explanation *explanation, struct verdict *verdict)
{
	if (ARRAY_RESERVE(explanation->verdicts, explanation->capacity, explanation->count + 1) <
		    0 ||
	    json_sort(verdict->findings, compare_harms) < 0)
		return -ENOMEM;
	explanation->verdicts[explanation->count++] = TAKE(*verdict, (struct verdict){ 0 });
	struct verdict *least = NULL;
	size_t n_profiles = 0;
	for (size_t i = 0; i < explanation->count; i++) {
		struct verdict *other = &explanation->verdicts[i];
		n_profiles += other->profile != NULL;
		if (other->profile && (!least || matters_less(other, least)))
			least = other;
	}
	if (least && n_profiles > EXPLANATION_MAX_PROFILES)
		profile_free(TAKE_PTR(least->profile));
	return 0;
}

static double count_cpus(const struct verdict *verdict, uint64_t from_ns, uint64_t until_ns)
{
	double ns = 0;
	size_t first = (from_ns - MIN(verdict->start_unix_ns, from_ns)) / verdict->step_ns;
	for (size_t step = first; step < verdict->n_steps; step++) {
		uint64_t start_ns = verdict->start_unix_ns + step * verdict->step_ns;
		uint64_t first_ns = MAX(start_ns, from_ns),
			 end_ns = MIN(start_ns + verdict->step_ns, until_ns);
		if (end_ns <= first_ns)
			break;
		ns += (double)verdict->cpu_ns[step] * (double)(end_ns - first_ns) /
		      (double)verdict->step_ns;
	}
	return ns / (double)MAX(until_ns - from_ns, 1);
}

static void name_neighbour(const struct explanation *explanation, size_t own, json_t *finding)
{
	uint64_t from_ns = field_time(finding, "from_time"),
		 until_ns = field_time(finding, "until_time");
	double most = MIN_NEIGHBOUR_CPUS;
	const json_t *busiest = NULL;
	for (size_t i = 0; i < explanation->count; i++) {
		double cpus = count_cpus(&explanation->verdicts[i], from_ns, until_ns);
		if (cpus >= most && i != own) {
			most = cpus;
			busiest = explanation->verdicts[i].process;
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

int explanation_finish(struct explanation *explanation)
{
	json_auto_t *findings = json_array(), *processes = json_array();
	explanation->profiles = calloc(explanation->count + 1, sizeof(struct profile *));
	if (!explanation->profiles)
		return -ENOMEM;
	if (explanation->count > 1)
		qsort(explanation->verdicts, explanation->count, sizeof(*explanation->verdicts),
		      compare_cpu_times);
	size_t k;
	json_t *finding;
	for (size_t i = 0; i < explanation->count; i++) {
		const struct verdict *verdict = &explanation->verdicts[i];
		explanation->profiles[i] = verdict->profile;
		json_array_foreach(verdict->findings, k, finding) {
			json_object_set_new(finding, "process", json_integer((json_int_t)i));
			if (!strcmp(field_text(finding, "kind"), finding_rule(FINDING_HOST)->name))
				name_neighbour(explanation, i, finding);
		}
		if (json_array_extend(findings, verdict->findings) < 0 ||
		    json_array_append(processes, verdict->process) < 0)
			return -ENOMEM;
	}
	if (json_sort(findings, compare_harms) < 0)
		return -ENOMEM;
	json_array_foreach(findings, k, finding) {
		json_object_del(finding, "harm");
		json_object_del(finding, "times");
	}
	explanation->json = json_pack("{sO sO}", "findings", findings, "processes", processes);
	return explanation->json ? 0 : -ENOMEM;
}
