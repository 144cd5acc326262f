#include "daemon/runtime/metadata/method_text.h"

static void for_each_part(struct method_text *text, void (*action)(struct buffer *part))
{
	action(&text->module);
	action(&text->scope);
	action(&text->name);
	action(&text->signature);
}

void method_text_deinit(struct method_text *text)
{
	for_each_part(text, buffer_deinit);
}

void method_text_clear(struct method_text *text)
{
	for_each_part(text, buffer_clear);
}

struct function method_text_function(struct method_text *text, struct reader *reader)
{
	const struct function function = {
		.kind = FRAME_MANAGED,
		.module = buffer_string(&text->module),
		.scope = buffer_string(&text->scope),
		.name = buffer_string(&text->name),
		.signature = buffer_string(&text->signature),
	};
	if (text->module.failed || text->scope.failed || text->name.failed ||
	    text->signature.failed)
		reader_fail(reader, -ENOMEM);
	return function;
}
