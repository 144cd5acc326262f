/*
 * Turns raw samples into the records that BPF would make of a process that keeps 64 CPUs busy. Each
 * of its threads gets a stretch of one real thread's samples, a millisecond apart.
 */
#pragma once

#include "base/buffer.h"
#include "bpf/records.h"

#define REPLAY_CPUS 64
#define REPLAY_FIRST_TID 1000

struct replay_records {
	struct buffer bytes;
	size_t n_ticks;
	size_t *offsets; /* of each thread's record at the first tick, and so on, and of the end */
};

void replay_records_deinit(struct replay_records *records);
/* `samples` holds at least `count` of struct raw_sample. Those past the last whole tick stay out.
 */
int replay_records_make(struct replay_records *records, const struct buffer *samples, size_t count);

static inline struct stack_record *replay_record(const struct replay_records *records, size_t index)
{
	return (struct stack_record *)(records->bytes.bytes + records->offsets[index]);
}
