/*
 * One target's capture records, copied out of the ring to wait for a worker.
 *
 * An inbox is limited in size, and by its user's share of memory. Past either limit it keeps a
 * record without its stack, so that the loss still has a thread and a time. A little further on, it
 * keeps nothing.
 */
#pragma once

#include "base/buffer.h"
#include "base/charge.h"
#include "bpf/records.h"

#define INBOX_MAX_BYTES (16 << 20)
/* With this much, a target does not wait for its next cycle. */
#define INBOX_URGENT_BYTES (2 << 20)

/* Set `memory.payer` and zero the rest. */
struct inbox {
	struct buffer records; /* each follows its size, as a uint64_t */
	struct charge memory;
	size_t unsent_bytes; /* of its records' stacks */
	size_t recent_bytes; /* the most that it has held lately */
	bool has_new_code;   /* a record asks to be unwound at once */
};

enum inbox_result {
	INBOX_KEPT,
	INBOX_KEPT_WITHOUT_STACK,
	INBOX_DROPPED,
};

/* Leaves it empty and usable. */
void inbox_deinit(struct inbox *inbox);
/* Like inbox_deinit(), but keeps the memory if the next records are likely to need it. */
void inbox_clear(struct inbox *inbox);
enum inbox_result inbox_add(struct inbox *inbox, const struct record *record, size_t size);
/* Returns the record at `*offset` and moves past it, or NULL at the end. */
const struct record *inbox_next(const struct inbox *inbox, size_t *offset, size_t *size);
