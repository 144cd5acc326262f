#include "proto/trace.h"

const char *trace_activity_frame(enum activity activity)
{
	static const char *const frames[N_ACTIVITIES] = {
		[ACTIVITY_BLOCKED] = "[blocked]",
		[ACTIVITY_RUNNABLE] = "[runnable]",
		[ACTIVITY_OFF_CPU] = "[off-cpu]",
		[ACTIVITY_LOST] = "[lost]",
	};
	return frames[activity];
}

void trace_function_text(struct buffer *out, const struct function *function)
{
	if (function->kind != FRAME_MARKER) {
		buffer_puts(out, *function->module ? function->module : "?");
		buffer_puts(out, "!");
	}
	if (*function->scope) {
		buffer_puts(out, function->scope);
		buffer_puts(out, ".");
	}
	buffer_puts(out, function->name);
	buffer_puts(out, strchrnul(function->signature, '('));
}
