/*
 * Finds lines in a request handler that was inlined into a compiled expression, which has no
 * bounds.
 *
 * A line "mentions" the methods that it calls and the types that it creates. If a stack goes on
 * from the handler to one of those, and no other line mentions that name, the thread is taken to be
 * at that line. Only plain names are compared, because the JIT often inlines a method that passes
 * the call on to another of the same name.
 *
 * Another line may also reach the name through a method that was inlined. Such methods are read if
 * they are of the handler's module. Those of other modules are not, and so can mislead.
 */
#pragma once

#include "base/map.h"
#include "daemon/model/stack.h"
#include "daemon/runtime/assemblies/assemblies.h"
#include "symbols/metadata/il.h"
#include "symbols/metadata/metadata.h"

#define MENTIONS_MAX_IL_BYTES 1024 /* the JIT inlines no longer method */
#define MENTIONS_MAX 16384	   /* of all handlers; later ones have no lines */
/* Of the methods that a handler may have inlined. Past either limit it has no lines. */
#define MENTIONS_MAX_CALLEES 64 /* for one call */
#define MENTIONS_MAX_CALLEE_BYTES (64 << 10)

/* Empty when zeroed. */
struct mentions {
	struct map handlers; /* their frames without a line, by hash */
	struct map lines;    /* frames, by a hash of the handler's and of the name */
};

struct inlined_handler {
	const struct frame *frame; /* it has a location, but no line */
	const struct assembly *assembly;
	const struct metadata *metadata;
	const struct pe_image *image;
	const struct il_body *body;
};

void mentions_deinit(struct mentions *mentions);
/* If the reader fails, the handler gets no lines. */
void mentions_add(struct mentions *mentions, struct reader *reader, struct frame_table *frames,
		  const struct inlined_handler *handler);
/* Replaces the stack by one in which a handler has its line, if that can be told. */
void mentions_add_line(const struct mentions *mentions, struct stack **stack);
