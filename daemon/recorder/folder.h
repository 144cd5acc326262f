/* The state folder's files. Every call may block, so all but the first run on workers. */
#pragma once

#include "daemon/recorder/catalog.h"

#include <fcntl.h>

/* Without O_NONBLOCK, a pipe under one of our names would hold the worker for ever. */
#define FOLDER_OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/*
 * A target that only waits adds nothing to its segment. One small file says for all of them how far
 * that has held; two such files take turns, so that a torn one costs one turn.
 */
struct idle_span {
	struct segment_key key;
	uint64_t from_ns, until_ns;
};

/* Makes, opens and locks the folder. Logs the cause and the cure of a failure. */
int folder_open(const char *path);

/* Appends at most the first `size` bytes of a file. */
int folder_read(int folder, const char *name, size_t size, struct buffer *out);
/* At offset 0 it makes the file. A failure leaves nothing past `offset`. */
int folder_append(int folder, struct segment_key key, uint32_t offset, const struct buffer *bytes);
/* Makes an append durable, or takes it back. */
int folder_sync(int folder, struct segment_key key, uint32_t offset);
int folder_remove(int folder, struct segment_key key);
/* `spans` is an array of struct idle_span. */
int folder_save_progress(int folder, unsigned turn, const struct buffer *spans);
/* Appends the spans of both turns, as far as they can be read. */
void folder_load_progress(int folder, struct buffer *spans);
