/* The parts of a managed method's name, while they are read from a target. */
#pragma once

#include "base/buffer.h"
#include "proto/frame.h"
#include "symbols/metadata/reader.h"

#define DYNAMIC_SCOPE "dynamicClass" /* of a method that belongs to no type */

/* Empty when zeroed. */
struct method_text {
	struct buffer module, scope, name, signature;
};

void method_text_deinit(struct method_text *text);
void method_text_clear(struct method_text *text);
/* The function borrows the text. The reader fails if a part has run out of memory. */
struct function method_text_function(struct method_text *text, struct reader *reader);
