#include "tests/bench/replay_records.h"

#include "tests/bench/replay_samples.h"

/* Samples are taken four times a millisecond, so four threads share each stretch. */
#define THREADS_PER_STRETCH 4

void replay_records_deinit(struct replay_records *records)
{
	buffer_deinit(&records->bytes);
	free(records->offsets);
}

static int compare_samples(const void *left, const void *right)
{
	const struct raw_sample *a = *(const void *const *)left, *b = *(const void *const *)right;
	return a->tid != b->tid ? (a->tid > b->tid) - (a->tid < b->tid) : (a > b) - (a < b);
}

/*
 * perf copies on into whatever lies beyond a stack, and BPF stops at the thread pointer. On x86-64
 * the first and third words there point to it.
 */
static uint32_t measure_stack(const struct raw_sample *sample)
{
	const uint64_t *words = (const uint64_t *)(sample + 1);
	size_t count = (sample->size - sizeof(*sample)) / sizeof(*words);
	for (size_t i = 0; i + 2 < count; i++)
		if (words[i] == sample->registers.values[REGISTER_SP] + i * sizeof(*words) &&
		    words[i + 2] == words[i])
			return (uint32_t)(i * sizeof(*words));
	return (uint32_t)(count * sizeof(*words));
}

static void append_record(struct buffer *out, const struct raw_sample *sample, uint32_t tid,
			  struct stack_hashes *hashes)
{
	uint64_t sp = sample->registers.values[REGISTER_SP];
	uint32_t size = measure_stack(sample);
	const struct delta_source source = { .end_address = sp + size, .size = size, .key = tid };
	const struct stack_record record = {
		.record = { .kind = RECORD_RUNNING, .tid = tid },
		.reading.type = SAMPLE_TYPE_MANAGED,
		.registers = sample->registers,
		.extent = { { sp }, { size } },
		.delta = stack_delta_find(hashes, &source, (const void *)(sample + 1)),
		.comm = "Replayed",
	};
	buffer_append(out, &record, sizeof(record));
	buffer_append(out, sample + 1, size - stack_record_unsent_bytes(&record));
}

int replay_records_make(struct replay_records *records, const struct buffer *samples, size_t count)
{
	struct stack_hashes hashes[REPLAY_CPUS] = { 0 };
	_cleanup_free_ const void **sorted = calloc(count, sizeof(*sorted));
	records->n_ticks = count / REPLAY_CPUS;
	records->offsets = calloc(count + 1, sizeof(*records->offsets));
	if (!sorted || !records->offsets)
		return -ENOMEM;
	for (size_t i = 0, offset = 0; i < count; i++) {
		sorted[i] = samples->bytes + offset;
		offset += ((const struct raw_sample *)sorted[i])->size;
	}
	qsort(sorted, count, sizeof(*sorted), compare_samples);

	for (size_t i = 0; i < records->n_ticks * REPLAY_CPUS; i++) {
		size_t thread = i % REPLAY_CPUS, turn = thread % THREADS_PER_STRETCH;
		size_t first = (thread - turn) * records->n_ticks + turn;
		append_record(&records->bytes,
			      sorted[first + i / REPLAY_CPUS * THREADS_PER_STRETCH],
			      REPLAY_FIRST_TID + thread, &hashes[thread]);
		records->offsets[i + 1] = records->bytes.size;
	}
	return records->bytes.failed ? -ENOMEM : 0;
}
