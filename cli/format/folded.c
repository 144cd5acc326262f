#include "base/clock.h"
#include "cli/format/render.h"
#include "cli/profile/modes.h"
#include "proto/trace.h"

/* The format has no escapes, so a semicolon in a name becomes the full-width semicolon. */
static void append_frame(struct buffer *out, const struct profile_frame *frame)
{
	_cleanup_(buffer_deinit) struct buffer printable = { 0 };
	profile_append_frame(&printable, frame);
	for (const char *at = buffer_string(&printable); *at;) {
		size_t length = strcspn(at, ";");
		buffer_append(out, at, length);
		at += length;
		if (*at) {
			buffer_puts(out, "\uff1b");
			at++;
		}
	}
	out->failed |= printable.failed;
}

static void append_line(struct buffer *out, const struct profile *profile, uint32_t node,
			enum activity activity, uint64_t weight)
{
	uint32_t path[PROFILE_MAX_DEPTH], depth = 0;
	for (; node != PROFILE_ROOT; node = profile->nodes[node].parent)
		path[depth++] = profile->nodes[node].frame;
	const char *leaf = trace_activity_frame(activity);
	if (!leaf && depth == 0)
		leaf = "[unknown]";
	while (depth-- > 0) {
		append_frame(out, &profile->frames[path[depth]]);
		if (depth > 0 || leaf)
			buffer_u8(out, ';');
	}
	buffer_printf(out, "%s %ju\n", leaf ?: "", (uintmax_t)weight);
}

int format_folded(struct buffer *out, const struct profile *profile, enum mode mode)
{
	_cleanup_free_ uint64_t(*sums)[N_ACTIVITIES] = calloc(profile->n_nodes, sizeof(*sums));
	uint64_t unit = mode_entry(mode)->unit == UNIT_NANOSECONDS ? NS_PER_US : 1;
	if (!sums)
		return -ENOMEM;
	for (size_t i = 0; i < profile->tallies.count; i++) {
		const struct profile_state *state =
			&profile->states[profile->tallies.items[i].state];
		if (profile_in_mode(state, mode))
			sums[state->node][state->activity] += profile->tallies.items[i].amount;
	}
	for (size_t node = 0; node < profile->n_nodes; node++)
		for (int activity = 0; activity < N_ACTIVITIES; activity++) {
			uint64_t weight = (sums[node][activity] + unit / 2) / unit;
			if (weight > 0)
				append_line(out, profile, node, activity, weight);
			if (out->size > FORMAT_MAX_BYTES)
				return -EFBIG;
		}
	return out->failed ? -ENOMEM : 0;
}
