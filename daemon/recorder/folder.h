/* The state folder and its files. Every call may block, so after start-up only workers call them.
 */
#pragma once

#include "daemon/recorder/catalog.h"

#include <fcntl.h>

/* Without O_NONBLOCK, a pipe under one of our names would hold the worker for ever. */
#define FOLDER_OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/*
 * A target that only waits adds nothing to its segment. Instead, one small progress file says for
 * all such targets how long they have been idle. Two progress files are written in turn, so a torn
 * write loses only the latest spans.
 */
struct idle_span {
	struct segment_key key;
	uint64_t from_ns, until_ns;
};

/* Makes, opens and locks the folder. Logs the cause and the cure of a failure. */
int folder_open(const char *path);
/*
 * If `path` does not lead to the open folder any more, opens what is there, making it if need be,
 * under the same descriptor. Returns 1 then, 0 if nothing had changed, or a negative errno.
 */
int folder_reopen(int folder, const char *path);

/* Appends at most the first `size` bytes of a file. */
int folder_read(int folder, const char *name, size_t size, struct buffer *out);
/* At offset 0 it makes the file. A failure leaves nothing past `offset`. */
int folder_append(int folder, struct segment_key key, uint32_t offset, const struct buffer *bytes);
/* Makes an append durable, or takes it back. */
int folder_sync(int folder, struct segment_key key, uint32_t offset);
int folder_remove(int folder, struct segment_key key);
/* `spans` is an array of struct idle_span. */
int folder_save_progress(int folder, unsigned turn, const struct buffer *spans);
/* Appends the spans of both progress files, as far as they can be read. */
void folder_load_progress(int folder, struct buffer *spans);
