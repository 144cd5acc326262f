#include "base/text.h"
#include "base/units.h"
#include "cli/format/render.h"
#include "cli/profile/modes.h"
#include "proto/trace.h"

#define HEADING "   SELF    TOTAL  MANAGED  EXTERNAL  METHOD\n"
#define HEADING_OF_CAUSES "   SELF    TOTAL             AMOUNT  METHOD OR TYPE\n"
#define COLUMNS_BEFORE_NAME 37
#define MIN_NAME_COLUMNS 12

struct row {
	struct profile_frame frame;
	uint64_t self, total;
	uint64_t by_type[N_SAMPLE_TYPES]; /* they add up to total */
	size_t last_state;		  /* plus one; so that a recursive method counts once */
};

static void charge(struct row *row, size_t state, enum sample_type type, uint64_t amount)
{
	if (row->last_state == state + 1)
		return;
	row->last_state = state + 1;
	row->total += amount;
	row->by_type[type] += amount;
}

/* There is a row for each frame, and after those a row for each activity. */
static void charge_state(struct row *rows, const struct profile *profile, size_t index,
			 uint64_t amount)
{
	const struct profile_state *state = &profile->states[index];
	struct row *activity = &rows[profile->n_frames + state->activity];
	if (state->activity != ACTIVITY_RUNNING || state->node == PROFILE_ROOT)
		charge(activity, index, state->type, amount);
	if (state->node == PROFILE_ROOT)
		activity->self += amount;
	else
		rows[profile->nodes[state->node].frame].self += amount;
	/* A subject is no call, so what is allocated, thrown or awaited is its caller's own too. */
	const struct profile_node *leaf = &profile->nodes[state->node];
	if (leaf->depth > 1 && profile_is_subject(&profile->frames[leaf->frame]))
		rows[profile->nodes[leaf->parent].frame].self += amount;
	for (uint32_t node = state->node; node != PROFILE_ROOT; node = profile->nodes[node].parent)
		charge(&rows[profile->nodes[node].frame], index, state->type, amount);
}

static int descending(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

static int compare_rows(const void *left, const void *right, void *by_total)
{
	const struct row *a = left, *b = right;
	int self = descending(a->self, b->self), total = descending(a->total, b->total);
	return (*(bool *)by_total ? total ?: self : self ?: total) ?: strcmp(a->frame.name, b->frame.name) ?: descending(b->frame.line, a->frame.line);
}

static double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* A name that is too long is cut, and keeps its place if there is room for that. */
static void append_name(struct buffer *out, const struct profile_frame *frame, size_t max_columns)
{
	_cleanup_(buffer_deinit) struct buffer place = { 0 };
	profile_append_place(&place, frame);
	size_t start = out->size, n_columns;
	text_fit_columns(buffer_string(&place), SIZE_MAX, &n_columns);
	bool keeps_place = n_columns + MIN_NAME_COLUMNS <= max_columns;
	text_append_printable(out, frame->name);
	if (keeps_place)
		max_columns -= n_columns;
	else
		buffer_puts(out, buffer_string(&place));

	const char *all = buffer_string(out), *printed = out->failed ? "" : all + start;
	if (max_columns && printed[text_fit_columns(printed, max_columns, &n_columns)]) {
		out->size = start + text_fit_columns(printed, max_columns - 1, &n_columns);
		buffer_puts(out, "\u2026");
	}
	buffer_puts(out, keeps_place ? buffer_string(&place) : "");
	out->failed |= place.failed;
}

void format_estimate(struct buffer *out, const struct profile *profile, enum mode mode)
{
	const struct profile_facts *facts = &profile->facts;
	buffer_printf(out, "%s %s in %s; shares from %ju sample%s",
		      mode_amount(mode, profile_mode_total(profile, mode)).text,
		      mode_entry(mode)->phrase, units_duration(facts->duration_ns).text,
		      (uintmax_t)facts->n_samples[mode], facts->n_samples[mode] == 1 ? "" : "s");
	if (facts->is_by_ticks[mode])
		buffer_puts(out, ", by timer ticks, which are rough: the daemon had no hardware "
				 "breakpoint");
}

static void append_totals(struct buffer *out, const struct profile *profile, enum mode mode,
			  const struct row *all)
{
	bool is_cpu = mode == MODE_CPU && profile->facts.knows_scheduler;
	buffer_printf(out, "%s of %s time in %s: %.1f%% Managed, %.1f%% External",
		      units_duration(all->total).text, is_cpu ? "CPU" : "thread",
		      units_duration(profile->facts.duration_ns).text,
		      percent(all->by_type[SAMPLE_TYPE_MANAGED], all->total),
		      percent(all->by_type[SAMPLE_TYPE_EXTERNAL], all->total));
	if (all->by_type[SAMPLE_TYPE_ERROR])
		buffer_printf(out, ", %.1f%% unreadable",
			      percent(all->by_type[SAMPLE_TYPE_ERROR], all->total));
	uint64_t lost_ns = profile_activity_ns(profile, ACTIVITY_LOST);
	if (lost_ns)
		buffer_printf(out, "; %s lost", units_duration(lost_ns).text);
}

int format_ranking(struct buffer *out, const struct profile *profile,
		   const struct ranking_options *options)
{
	size_t n_rows = profile->n_frames + N_ACTIVITIES;
	_cleanup_free_ struct row *rows = calloc(n_rows, sizeof(*rows));
	_cleanup_free_ uint64_t *amounts = calloc(profile->n_states + 1, sizeof(*amounts));
	if (!rows || !amounts)
		return -ENOMEM;
	for (size_t i = 0; i < profile->n_frames; i++)
		rows[i].frame = profile->frames[i];
	for (int activity = 0; activity < N_ACTIVITIES; activity++)
		rows[profile->n_frames + activity].frame.name =
			trace_activity_frame(activity) ?: TRACE_NO_STACK;
	for (size_t i = 0; i < profile->tallies.count; i++)
		amounts[profile->tallies.items[i].state] += profile->tallies.items[i].amount;

	struct row all = { 0 };
	for (size_t i = 0; i < profile->n_states; i++)
		if (amounts[i] && profile_in_mode(&profile->states[i], options->mode)) {
			charge(&all, i, profile->states[i].type, amounts[i]);
			charge_state(rows, profile, i, amounts[i]);
		}
	bool by_total = options->by_total;
	qsort_r(rows, n_rows, sizeof(*rows), compare_rows, &by_total);

	bool is_thread_time = options->mode <= MODE_WALL;
	if (is_thread_time)
		append_totals(out, profile, options->mode, &all);
	else
		format_estimate(out, profile, options->mode);
	buffer_puts(out, is_thread_time ? "\n\n" HEADING : "\n\n" HEADING_OF_CAUSES);
	size_t name_columns = 0;
	if (options->max_columns)
		name_columns =
			MAX(options->max_columns, COLUMNS_BEFORE_NAME + 2) - COLUMNS_BEFORE_NAME;
	for (struct row *row = rows; row < rows + MIN(n_rows, options->max_rows) && row->total;
	     row++) {
		buffer_printf(out, "%6.2f%%  %6.2f%%  ", percent(row->self, all.total),
			      percent(row->total, all.total));
		if (is_thread_time)
			buffer_printf(out, "%6.2f%%   %6.2f%%  ",
				      percent(row->by_type[SAMPLE_TYPE_MANAGED], all.total),
				      percent(row->by_type[SAMPLE_TYPE_EXTERNAL], all.total));
		else
			buffer_printf(out, "%17s  ", mode_amount(options->mode, row->total).text);
		append_name(out, &row->frame, name_columns);
		buffer_u8(out, '\n');
	}
	return out->failed ? -ENOMEM : 0;
}
