/*
 * Keeps each thread's latest stack bytes, since its next record leaves out those that are
 * unchanged: see bpf/stack_delta.h. A thread's records must all pass through here, in order.
 */
#pragma once

#include "base/charge.h"
#include "base/map.h"
#include "bpf/records.h"

#include <pthread.h>

/* Set `memory.payer` and zero the rest. */
struct stack_copies {
	struct map threads;
	struct charge memory;
	size_t n_bytes;
	uint64_t swept_ns;
	pthread_mutex_t *lock; /* set while records of different threads are restored at once */
};

/* Leaves it empty and usable. */
void stack_copies_deinit(struct stack_copies *copies);
/*
 * Returns all the bytes of the record's extent, which hold until its thread's next record. NULL if
 * the record builds on one that was lost, or for which there was no room.
 */
const uint8_t *stack_copies_restore(struct stack_copies *copies, const struct stack_record *record);
/* Frees the copies that no record taken at `time_ns` or later can build on. */
void stack_copies_expire(struct stack_copies *copies, uint64_t time_ns);
