#include "cli/analysis/findings.h"

#include "base/array.h"

#include <float.h>

#define MIN_LENGTH_NS (3 * NS_PER_SECOND) /* for which a trouble must show */
#define MAX_OF_ONE_KIND 24  /* the longest stretches, as each takes a pass over the profile */
#define HARM_NS_PER_BYTE 60 /* memory costs no time, so 16 MB of it ranks as a second */
#define MAX_GAP_STEPS 2	    /* in which it does not, within one stretch */

/* While one of these lasts, fewer requests may get as far as their awaits. */
#define STALLING_KINDS (KIND(DEADLOCK) | KIND(STARVATION) | KIND(LOCK) | KIND(GC))

const struct rule *finding_rule(enum finding_kind kind)
{
	static const struct rule *const rules[N_FINDING_KINDS] = {
		[FINDING_EXIT] = &rule_exit,
		[FINDING_DEADLOCK] = &rule_deadlock,
		[FINDING_THROTTLING] = &rule_throttling,
		[FINDING_HOST] = &rule_host,
		[FINDING_STARVATION] = &rule_starvation,
		[FINDING_LOCK] = &rule_lock,
		[FINDING_GC] = &rule_gc,
		[FINDING_EXCEPTIONS] = &rule_exceptions,
		[FINDING_BLOCKED] = &rule_blocked,
		[FINDING_AWAIT] = &rule_await,
		[FINDING_CPU] = &rule_cpu,
		[FINDING_MEMORY] = &rule_memory,
	};
	return rules[kind];
}

double finding_harm(const struct finding *finding)
{
	return finding->kind == FINDING_EXIT ? DBL_MAX
	       : finding->kind == FINDING_DEADLOCK
		       ? DBL_MAX / 2
		       : finding->cost_ns + finding->grown_bytes * HARM_NS_PER_BYTE;
}

void findings_deinit(struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++)
		buffer_deinit(&findings->items[i].summary);
	free(findings->items);
	*findings = (struct findings){ 0 };
}

static int examine(struct findings *findings, const struct chart *chart, enum finding_kind kind,
		   struct stretch stretch)
{
	if (ARRAY_RESERVE(findings->items, findings->capacity, findings->count + 1) < 0)
		return -ENOMEM;
	struct finding *finding = &findings->items[findings->count];
	*finding = (struct finding){ .kind = kind, .stretch = stretch };
	int r = finding_rule(kind)->examine(chart, finding);
	r = finding->summary.failed ? -ENOMEM : r;
	if (r > 0)
		findings->count++;
	else
		buffer_deinit(&finding->summary);
	return MIN(r, 0);
}

/* Returns how many there are. */
static size_t find_stretches(const struct chart *chart, const struct rule *rule,
			     struct stretch *stretches)
{
	size_t count = 0;
	for (size_t first = 0; first < chart->n_steps; first++) {
		struct stretch stretch = { first, first };
		double shown_ns = 0;
		for (size_t step = first; step < chart->n_steps; step++) {
			if (rule->shows(chart, stretch_of_step(step))) {
				shown_ns += chart_recorded_ns(chart, stretch_of_step(step));
				stretch.end = step + 1;
			} else if (step == first || step >= stretch.end + MAX_GAP_STEPS) {
				break;
			}
		}
		if (shown_ns >= MIN_LENGTH_NS)
			stretches[count++] = stretch;
		first = stretch.end;
	}
	return count;
}

static int compare_lengths(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;
	size_t first = a->end - a->first, second = b->end - b->first;
	return (first < second) - (first > second) ?: (a->first < b->first) - (a->first > b->first);
}

static int apply_rule(struct findings *findings, const struct chart *chart, enum finding_kind kind)
{
	const struct rule *rule = finding_rule(kind);
	if (!rule->shows)
		return examine(findings, chart, kind, chart_whole(chart));
	struct stretch stretches[CHART_MAX_STEPS];
	size_t count = find_stretches(chart, rule, stretches), n_earlier = findings->count;
	qsort(stretches, count, sizeof(*stretches), compare_lengths);
	int r = 0;
	for (size_t i = 0; i < count && findings->count < n_earlier + MAX_OF_ONE_KIND && r == 0;
	     i++)
		r = examine(findings, chart, kind, stretches[i]);
	return r;
}

static bool is_symptom_of(const struct finding *finding, const struct finding *cause)
{
	const struct rule *rule = finding_rule(cause->kind);
	unsigned kinds =
		rule->explains | (cause->cost_ns >= finding->cost_ns ? rule->outweighs : 0);
	size_t first = MAX(finding->stretch.first, cause->stretch.first);
	size_t end = MIN(finding->stretch.end, cause->stretch.end);
	return (kinds & (1u << finding->kind)) && end > first &&
	       2 * (end - first) >= finding->stretch.end - finding->stretch.first;
}

static void drop(struct findings *findings, size_t index)
{
	buffer_deinit(&findings->items[index].summary);
	memmove(&findings->items[index], &findings->items[index + 1],
		(--findings->count - index) * sizeof(*findings->items));
}

/* A kind's causes come before it in `enum finding_kind`, so a symptom still explains its own. */
static void drop_symptoms(struct findings *findings)
{
	for (size_t i = findings->count; i-- > 0;)
		for (size_t k = 0; k < findings->count; k++)
			if (k != i && is_symptom_of(&findings->items[i], &findings->items[k])) {
				drop(findings, i);
				break;
			}
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	return (finding_harm(a) < finding_harm(b)) - (finding_harm(a) > finding_harm(b));
}

/* Trouble that comes back at the same place is one finding, with the worst of its stretches. */
static void merge_repeats(struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++) {
		struct finding *worst = &findings->items[i];
		size_t count = 1;
		for (size_t k = findings->count - 1; k > i; k--)
			if (findings->items[k].kind == worst->kind &&
			    findings->items[k].culprit.frame == worst->culprit.frame) {
				drop(findings, k);
				count++;
			}
		worst->n_times = count;
		if (count > 1)
			buffer_printf(&worst->summary,
				      " This was the worst of %zu or more such times.", count);
	}
}

int findings_find(struct findings *findings, struct chart *chart)
{
	for (enum finding_kind kind = 0; kind < N_FINDING_KINDS; kind++) {
		size_t first_new = findings->count;
		if (apply_rule(findings, chart, kind) < 0)
			return -ENOMEM;
		for (size_t i = first_new; i < findings->count && (STALLING_KINDS >> kind & 1); i++)
			chart_mark_stalled(chart, findings->items[i].stretch);
	}
	drop_symptoms(findings);
	if (findings->count > 1)
		qsort(findings->items, findings->count, sizeof(*findings->items), compare_findings);
	merge_repeats(findings);
	return 0;
}
