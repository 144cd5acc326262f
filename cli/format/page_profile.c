#include "cli/format/page_profile.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/format/page_timeline.h"
#include "cli/format/pruning.h"
#include "cli/profile/causes.h"
#include "cli/profile/modes.h"

void page_append_json(struct buffer *out, const json_t *json)
{
	_cleanup_free_ char *text = json_dumps(json, JSON_ENCODE_ANY | JSON_COMPACT);
	out->failed |= !text;
	for (const char *at = text ?: ""; *at; at++)
		if (*at == '<')
			buffer_puts(out, "\\u003c");
		else
			buffer_u8(out, *at);
}

static void append_string(struct buffer *out, const char *text)
{
	_cleanup_(buffer_deinit) struct buffer valid = { 0 };
	text_append_valid(&valid, text);
	json_auto_t *string = json_string(buffer_string(&valid));
	page_append_json(out, string);
	out->failed |= valid.failed;
}

static const char *comma(size_t index)
{
	return index ? "," : "";
}

/* The page counts time in microseconds. */
static uintmax_t page_amount(enum mode mode, uint64_t amount)
{
	return mode_entry(mode)->unit == UNIT_NANOSECONDS ? (amount + NS_PER_US / 2) / NS_PER_US
							  : amount;
}

static void append_causes(struct buffer *out, const struct profile *profile)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	causes_print(&text, profile->causes);
	buffer_puts(out, ",\n\"causes\":");
	append_string(out, buffer_string(&text));
	buffer_puts(out, ",\"modes\":[null");
	for (enum mode mode = MODE_CPU; mode < N_MODES; mode++) {
		const struct mode_entry *entry = mode_entry(mode);
		buffer_printf(out,
			      ",{\"name\":\"%s\",\"unit\":%d,\"phrase\":\"%s\",\"samples\":%ju,"
			      "\"byTicks\":%d}",
			      entry->name, entry->unit, entry->phrase,
			      (uintmax_t)profile->facts.n_samples[mode],
			      profile->facts.is_by_ticks[mode]);
	}
	buffer_puts(out, "],\n\"intervals\":");
	page_append_json(out, json_object_get(profile->causes, "intervals") ?: json_null());
	out->failed |= text.failed;
}

static void append_facts(struct buffer *out, const struct profile *profile, enum mode mode)
{
	const struct profile_facts *facts = &profile->facts;
	static const char *const text_names[N_PROFILE_TEXTS] = {
		[PROFILE_TITLE] = "title",
		[PROFILE_SOURCES] = "sources",
		[PROFILE_NOTICES] = "notices",
		[PROFILE_LINE_ADVICE] = "lineAdvice",
	};
	buffer_printf(
		out,
		"\"showsLines\":%d,\"mode\":\"%s\",\"knowsScheduler\":%d,\"startUs\":%ju,"
		"\"durationUs\":%ju,\"intervalUs\":%ju,\"lostEvents\":%ju,\"processCount\":%u",
		profile->shows_lines, mode_entry(mode)->name, facts->knows_scheduler,
		(uintmax_t)(facts->start_unix_ns / NS_PER_US),
		(uintmax_t)(facts->duration_ns / NS_PER_US),
		(uintmax_t)(facts->interval_ns / NS_PER_US), (uintmax_t)facts->n_lost_events,
		facts->n_processes);
	for (size_t i = 0; i < N_PROFILE_TEXTS; i++) {
		buffer_printf(out, ",\"%s\":", text_names[i]);
		append_string(out, profile->texts[i] ?: "");
	}
}

static void append_calls(struct buffer *out, const struct profile *profile)
{
	buffer_puts(out, ",\n\"frames\":[");
	for (size_t i = 0; i < profile->n_frames; i++) {
		buffer_printf(out, "%s%d,", comma(i), profile->frames[i].kind);
		append_string(out, profile->frames[i].name);
	}
	buffer_puts(out, "],\n\"details\":[");
	for (size_t i = 0; i < profile->n_frames; i++) {
		const struct profile_frame *frame = &profile->frames[i];
		buffer_printf(out, "%s%d,%u,", comma(i), frame->is_own, frame->line);
		append_string(out, frame->file);
		buffer_u8(out, ',');
		append_string(out, frame->module);
	}
	buffer_puts(out, "],\n\"nodes\":[");
	for (size_t i = 0; i < profile->n_nodes; i++)
		buffer_printf(out, "%s%zu,%u", comma(i), i - profile->nodes[i].parent,
			      profile->nodes[i].frame);
	buffer_puts(out, "],\n\"states\":[");
	for (size_t i = 0; i < profile->n_states; i++)
		buffer_printf(out, "%s%u,%d,%d", comma(i), profile->states[i].node,
			      profile->states[i].type, profile->states[i].activity);
	buffer_puts(out, "],\n\"stateModes\":[");
	for (size_t i = 0; i < profile->n_states; i++)
		buffer_printf(out, "%s%d", comma(i), profile->states[i].mode);
	buffer_u8(out, ']');
}

static void append_threads(struct buffer *out, const struct profile *profile)
{
	buffer_puts(out, ",\n\"threads\":[");
	for (size_t i = 0; i < profile->n_threads; i++) {
		buffer_printf(out, "%s%u,", comma(i), profile->threads[i].tid);
		append_string(out, profile->threads[i].name);
		buffer_u8(out, ',');
		append_string(out, profile->threads[i].endpoint ?: "");
	}
	buffer_u8(out, ']');
}

static void append_timeline(struct buffer *out, const struct profile *profile,
			    const struct page_timeline *timeline)
{
	buffer_printf(out, ",\n\"bucketUs\":%ju,\"series\":[",
		      (uintmax_t)(timeline->bucket_ns / NS_PER_US));
	for (size_t i = 0; i < timeline->n_series; i++)
		buffer_printf(out, "%s%u,%u", comma(i), timeline->series[i].state,
			      timeline->series[i].thread);
	buffer_puts(out, "],\n\"cells\":[");
	for (size_t i = 0; i < timeline->n_cells; i++) {
		const struct page_cell *cell = &timeline->cells[i];
		enum mode mode = profile->states[timeline->series[cell->series].state].mode;
		buffer_printf(out, "%s%u,%u,%ju", comma(i), cell->series, cell->bucket,
			      page_amount(mode ?: MODE_WALL, cell->amount));
	}
	buffer_u8(out, ']');
}

int page_append_profile(struct buffer *out, const struct profile *profile, enum mode mode,
			struct page_limits limits)
{
	_cleanup_(profile_freep) struct profile *heaviest = NULL;
	_cleanup_(page_timeline_deinit) struct page_timeline timeline = { 0 };
	int r = profile->n_nodes > limits.max_nodes
			? pruning_keep_heaviest(&heaviest, profile, limits.max_nodes)
			: 0;
	profile = heaviest ?: profile;
	r = r ?: page_timeline_init(&timeline, profile, limits.max_cells);
	if (r < 0)
		return r;
	buffer_u8(out, '{');
	append_facts(out, profile, mode);
	append_causes(out, profile);
	append_calls(out, profile);
	append_threads(out, profile);
	append_timeline(out, profile, &timeline);
	buffer_u8(out, '}');
	return out->failed ? -ENOMEM : 0;
}
