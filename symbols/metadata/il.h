/* A method's IL (ECMA-335, II.25.4 and III), decoded just far enough to see what it calls. */
#pragma once

#include "base/cursor.h"
#include "symbols/metadata/pe.h"

#define IL_MAX_BYTES (1 << 20)
#define IL_MAX_CLAUSES 1024

/* Empty when zeroed. */
struct il_body {
	struct buffer code;
	struct buffer handlers; /* struct il_span: its catch, finally, fault and filter blocks */
};

struct il_span {
	uint32_t start, size;
};

enum il_kind {
	IL_PLAIN, /* its machine code calls nothing */
	IL_STORE_LOCAL,
	IL_CALL,
	IL_VIRTUAL_CALL,
	IL_NEW_OBJECT,
	IL_NEW_ARRAY,
	IL_OTHER, /* it may call a method that it does not name, such as a helper of the runtime */
};

struct il_instruction {
	enum il_kind kind;
	uint32_t token; /* of the method or constructor that it calls, or of an array's items */
};

/* Failures go to the reader. */
void il_body_read(struct reader *reader, const struct pe_image *image, uint32_t rva,
		  struct il_body *out);
void il_body_deinit(struct il_body *body);
bool il_is_in_handler(const struct il_body *body, uint32_t offset);

/* Where an async method's MoveNext() goes into this state to suspend itself. -1 if nowhere. */
int64_t il_find_suspension(const struct il_body *body, int32_t state);

/* Takes one instruction from the code. */
struct il_instruction il_next(struct cursor *code);
