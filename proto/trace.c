#include "proto/trace.h"

void trace_function_text(struct buffer *out, const struct trace_function *function)
{
	if (function->kind != TRACE_FRAME_MARKER) {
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
