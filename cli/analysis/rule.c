#include "cli/analysis/rule.h"

#include "base/text.h"

void marker_append(struct buffer *out, const struct profile_frame *marker)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	profile_append_subject(&text, marker);
	text_append_printable(out, buffer_string(&text));
}

void culprit_append(struct buffer *out, const struct culprit *culprit)
{
	if (culprit->frame)
		profile_append_frame(out, culprit->frame);
	if (culprit->subject) {
		buffer_puts(out, ", chiefly ");
		marker_append(out, culprit->subject);
	}
	if (culprit->endpoint) {
		buffer_puts(out, ", for ");
		marker_append(out, culprit->endpoint);
	}
}

void thread_append(struct buffer *out, const char *name, uint64_t tid)
{
	if (!*name) {
		buffer_printf(out, "thread %ju", (uintmax_t)tid);
		return;
	}
	buffer_u8(out, '"');
	text_append_printable(out, name);
	buffer_u8(out, '"');
}

int finding_blame(struct finding *finding, const struct chart *chart, enum series series,
		  enum blame blame, const char *what)
{
	struct culprit *culprit = &finding->culprit;
	struct buffer *summary = &finding->summary;
	if (culprit_find(culprit, chart, series, finding->stretch, blame) < 0)
		return -ENOMEM;
	if (!culprit->frame) {
		buffer_printf(summary, " No method of the application has %.0f%% of %s.",
			      100 * CULPRIT_MIN_SHARE, what);
		return 1;
	}
	buffer_printf(summary, " About %.0f%% of %s is in ", 100 * culprit->share, what);
	culprit_append(summary, culprit);
	buffer_u8(summary, '.');
	return 1;
}
