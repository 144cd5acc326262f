/* Fills the page in cli/page/ with a profile, as JSON that cli/page/model.js reads. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/format/render.h"
#include "cli/profile/causes.h"
#include "cli/profile/modes.h"

#include <jansson.h>

#define EMBED(symbol, path)                                                                        \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection");  \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(flame_html, "cli/page/flame.html");
EMBED(flame_css, "cli/page/flame.css");
EMBED(flame_model_js, "cli/page/model.js");
EMBED(flame_view_js, "cli/page/view.js");

/* No '<' reaches the page, so no name can end the element that holds it. */
static void append_string(struct buffer *out, const char *text)
{
	_cleanup_(buffer_deinit) struct buffer valid = { 0 };
	text_append_valid(&valid, text);
	json_auto_t *string = json_string(buffer_string(&valid));
	_cleanup_free_ char *json = json_dumps(string, JSON_ENCODE_ANY);
	out->failed |= !json || valid.failed;
	for (const char *at = json ?: ""; *at; at++)
		if (*at == '<')
			buffer_puts(out, "\\u003c");
		else
			buffer_u8(out, *at);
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
	/* It holds only numbers, and names of our own. */
	_cleanup_free_ char *intervals =
		json_dumps(json_object_get(profile->causes, "intervals"), JSON_COMPACT);
	buffer_printf(out, "],\n\"intervals\":%s", intervals ?: "[]");
	out->failed |= text.failed;
}

static void append_data(struct buffer *out, const struct profile *profile, enum mode mode)
{
	const struct profile_facts *facts = &profile->facts;
	static const char *const text_names[N_PROFILE_TEXTS] = {
		[PROFILE_TITLE] = "title",
		[PROFILE_SOURCES] = "sources",
		[PROFILE_NOTICES] = "notices",
		[PROFILE_LINE_ADVICE] = "lineAdvice",
	};
	buffer_printf(out, "{\"showsLines\":%d", profile->shows_lines);
	for (size_t i = 0; i < N_PROFILE_TEXTS; i++) {
		buffer_printf(out, ",\"%s\":", text_names[i]);
		append_string(out, profile->texts[i] ?: "");
	}
	append_causes(out, profile);
	buffer_printf(out,
		      ",\"mode\":\"%s\",\"knowsScheduler\":%d,\"startMs\":%ju,\"durationUs\":%ju,"
		      "\"intervalUs\":%ju,\"bucketUs\":%ju,\"lostEvents\":%ju,\n\"frames\":[",
		      mode_entry(mode)->name, facts->knows_scheduler,
		      (uintmax_t)(facts->start_unix_ns / NS_PER_MS),
		      (uintmax_t)(facts->duration_ns / NS_PER_US),
		      (uintmax_t)(facts->interval_ns / NS_PER_US),
		      (uintmax_t)(profile->bucket_ns / NS_PER_US), (uintmax_t)facts->n_lost_events);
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
	buffer_puts(out, "],\n\"cells\":[");
	for (size_t i = 0; i < profile->cells.count; i++) {
		const struct profile_weight *cell = &profile->cells.items[i];
		buffer_printf(
			out, "%s%u,%u,%ju", comma(i), cell->state, cell->bucket,
			page_amount(profile->states[cell->state].mode ?: MODE_WALL, cell->amount));
	}
	buffer_puts(out, "]}");
}

/* Finds each node's largest share of any mode, so that the page keeps its detail in all of them. */
static int weigh_nodes(const struct profile *profile, double *shares)
{
	_cleanup_free_ uint64_t *sums = malloc(profile->n_nodes * sizeof(*sums));
	if (!sums)
		return -ENOMEM;
	for (enum mode mode = MODE_CPU; mode < N_MODES; mode++) {
		memset(sums, 0, profile->n_nodes * sizeof(*sums));
		for (size_t i = 0; i < profile->tallies.count; i++) {
			const struct profile_weight *tally = &profile->tallies.items[i];
			if (profile_in_mode(&profile->states[tally->state], mode))
				sums[profile->states[tally->state].node] += tally->amount;
		}
		for (size_t node = profile->n_nodes - 1; node != PROFILE_ROOT; node--)
			sums[profile->nodes[node].parent] += sums[node];
		for (size_t node = 0; node < profile->n_nodes && sums[PROFILE_ROOT] > 0; node++)
			shares[node] =
				MAX(shares[node], (double)sums[node] / (double)sums[PROFILE_ROOT]);
	}
	return 0;
}

static int keep_heaviest(struct profile **out, const struct profile *full)
{
	_cleanup_(profile_freep) struct profile *kept = NULL;
	_cleanup_free_ double *shares = calloc(full->n_nodes, sizeof(*shares));
	_cleanup_free_ uint32_t *node_map = calloc(full->n_nodes, sizeof(*node_map));
	if (!shares || !node_map || profile_new(&kept, full->max_items, true) < 0 ||
	    weigh_nodes(full, shares) < 0)
		return -ENOMEM;

	/* Half of the limit is left free, as each kept node may gain a [small calls] child. */
	double threshold = 1e-9;
	for (size_t n_heavy = SIZE_MAX; n_heavy > FLAME_MAX_NODES / 2;) {
		threshold *= 1.5;
		n_heavy = 0;
		for (size_t node = 0; node < full->n_nodes; node++)
			n_heavy += shares[node] >= threshold;
	}
	for (size_t node = 1; node < full->n_nodes; node++) {
		uint32_t parent = full->nodes[node].parent;
		const struct profile_frame *frame = &full->frames[full->nodes[node].frame];
		node_map[node] = node_map[parent];
		if (shares[parent] < threshold)
			continue;
		static const struct profile_frame small = { "[small calls]", .kind = FRAME_MARKER };
		int r = profile_add_frame(kept, shares[node] < threshold ? &small : frame);
		if (r >= 0)
			r = profile_add_node(kept, node_map[parent], r);
		if (r < 0)
			return r;
		node_map[node] = r;
	}
	int r = profile_take_times(kept, full, node_map);
	if (r < 0)
		return r;
	/* A method's time within the merged calls is missing from its row, so the page must say so.
	 */
	r = profile_add_text(kept, PROFILE_NOTICES,
			     "calls that take under %.2g%% of the time are merged into [small "
			     "calls], so a method's figures may be too low; 'nettracectl report' "
			     "has the exact ones",
			     100 * threshold);
	if (r < 0)
		return r;
	*out = TAKE_PTR(kept);
	return 0;
}

/* Appends the template up to its next "{{...}}", and returns what follows that. */
static const char *append_until_placeholder(struct buffer *out, const char *template)
{
	const char *placeholder = strstr(template, "{{");
	buffer_append(out, template, placeholder - template);
	return strstr(placeholder, "}}") + 2;
}

int format_flame(struct buffer *out, const struct profile *profile, enum mode mode)
{
	_cleanup_(profile_freep) struct profile *heaviest = NULL;
	if (profile->n_nodes > FLAME_MAX_NODES) {
		int r = keep_heaviest(&heaviest, profile);
		if (r < 0)
			return r;
	}
	const char *rest = append_until_placeholder(out, flame_html);
	buffer_puts(out, flame_css);
	rest = append_until_placeholder(out, rest);
	append_data(out, heaviest ?: profile, mode);
	rest = append_until_placeholder(out, rest);
	buffer_puts(out, flame_model_js);
	buffer_puts(out, flame_view_js);
	buffer_puts(out, rest);
	return out->failed ? -ENOMEM : 0;
}
