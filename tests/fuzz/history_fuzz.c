/*
 * History files. Checksums and compression would stop nearly every mutation at the door, so an
 * input is tried both as a file and as the contents of chunks that are framed here.
 */
#include "base/clock.h"
#include "daemon/recorder/encoder.h"
#include "daemon/recorder/player.h"
#include "tests/fuzz/fuzz.h"

#define FILE_LIMIT (1 << 20)
#define FLAG_NEW_SEGMENT 1
#define FLAG_CPU 2
#define FLAG_CONTINUES 4
#define FLAG_FORMAT_1 8

/* Whatever the chunks hold, what comes out is in order and in range, and every thread is ended. */
struct check {
	struct player_options options;
	struct history_summary summary;
	struct player *player;
	uint64_t time_ns;
	struct map open_threads;
};

static void drain(struct check *check)
{
	struct sample sample;
	while (player_next(check->player, &sample) > 0) {
		if (sample.time_ns < MAX(check->time_ns, check->options.start_ns) ||
		    sample.time_ns > check->options.end_ns ||
		    (sample.stack && sample.stack->n_frames > TREE_MAX_DEPTH))
			abort();
		check->time_ns = sample.time_ns;
		if (sample.activity == ACTIVITY_ENDED)
			map_remove(&check->open_threads, sample.tid);
		else
			map_put(&check->open_threads, sample.tid, 1);
	}
}

static void check_event(void *userdata, const struct event *event)
{
	const struct player_options *options = userdata;
	if (event->kind >= N_EVENT_KINDS || event->from_ns > event->until_ns ||
	    event->from_ns < options->events_from_ns ||
	    event->until_ns > options->events_until_ns ||
	    (event->stack && event->stack->n_frames > TREE_MAX_DEPTH))
		abort();
}

static void start(struct check *check, uint64_t start_ns, uint64_t end_ns, uint8_t flags)
{
	*check = (struct check){ .options = { .start_ns = start_ns,
					      .end_ns = end_ns,
					      .interval_ns = NS_PER_MS,
					      .mode = flags & FLAG_CPU ? MODE_CPU : MODE_WALL,
					      .events = { check_event, &check->options },
					      .events_from_ns = start_ns,
					      .events_until_ns = end_ns,
					      .continues = flags & FLAG_CONTINUES } };
	if (player_new(&check->player, &check->options, &check->summary) < 0)
		abort();
}

static void play(struct check *check, struct buffer *chunks)
{
	player_give_segment(check->player, chunks);
	drain(check);
	buffer_clear(chunks);
}

static void finish(struct check *check)
{
	player_give_end(check->player);
	drain(check);
	if ((!check->options.continues && check->open_threads.count > 0) ||
	    check->summary.unrecorded_ns > check->options.end_ns - check->options.start_ns)
		abort();
	map_deinit(&check->open_threads);
	player_free(check->player);
}

static void try_as_file(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_deinit) struct buffer chunks = { 0 }, contents = { 0 };
	struct cursor in = cursor_over(data, size);
	struct description description;
	struct chunk chunk;
	struct check check;
	if (format_read_file_header(&in) < 0)
		return;
	for (unsigned n_damaged = 0; format_find_chunk(&in, &chunk, &n_damaged);) {
		buffer_clear(&contents);
		if (format_unpack_chunk(&chunk, &contents, FILE_LIMIT) == 0)
			chunk_list_append(&chunks, &chunk, contents.bytes);
	}
	format_read_description(&(struct buffer){ .bytes = (uint8_t *)data, .size = size },
				&description);
	start(&check, 0, NS_PER_SECOND, 0);
	play(&check, &chunks);
	finish(&check);
}

/* Flags and the range, then for each chunk: flags, its span and its size. Times are in 10 ms. */
static void try_as_chunks(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_deinit) struct buffer chunks = { 0 };
	struct cursor in = cursor_over(data, size);
	struct check check;
	uint8_t flags = cursor_u8(&in);
	uint64_t start_ns = cursor_u8(&in) * 10 * NS_PER_MS;
	start(&check, start_ns, start_ns + (cursor_u8(&in) + 1) * 10 * NS_PER_MS, flags);
	while (in.left > 0) {
		if (cursor_u8(&in) & FLAG_NEW_SEGMENT)
			play(&check, &chunks);
		struct chunk chunk = { .kind = flags & FLAG_FORMAT_1 ? CHUNK_SAMPLES_1
								     : CHUNK_SAMPLES,
				       .from_ns = cursor_u8(&in) * 10 * NS_PER_MS };
		chunk.until_ns = chunk.from_ns + cursor_u8(&in) * 10 * NS_PER_MS;
		chunk.size = cursor_u8(&in);
		const uint8_t *contents = cursor_take(&in, chunk.size);
		if (contents)
			chunk_list_append(&chunks, &chunk, contents);
	}
	play(&check, &chunks);
	finish(&check);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_as_file(data, size);
	try_as_chunks(data, size);
	return 0;
}

/* The first chunk runs past the range, which must not push the second one's sample out of it. */
static void seed_overlap(void)
{
	_cleanup_(buffer_deinit) struct buffer framed = { 0 }, contents = { 0 };
	_cleanup_(encoder_deinit) struct encoder encoder = { 0 };
	buffer_append(&framed, (uint8_t[]){ 0, 0, 10 }, 3);
	for (uint32_t tid = 1; tid <= 2; tid++) {
		encoder.until_ns = 0;
		encoder_start_segment(&encoder);
		encoder_add(&encoder, &(struct sample){ 5, tid, SAMPLE_TYPE_EXTERNAL, ACTIVITY_LOST,
							NULL, NULL });
		buffer_clear(&contents);
		struct chunk chunk = encoder_write_chunk(&encoder, &contents);
		buffer_append(&framed, (uint8_t[]){ FLAG_NEW_SEGMENT, 0, 20, chunk.size }, 4);
		buffer_append(&framed, contents.bytes, contents.size);
	}
	fuzz_seed(framed.bytes, framed.size);
}

void fuzz_add_seeds(void)
{
	static const struct function total =
		FUNCTION_INIT(total, 9, FRAME_MANAGED, "Shop", "Cart", "Total", "()");
	static const struct binary shop = {
		10, BINARY_ASSEMBLY, ORIGIN_APPLICATION, "S", "0a", ""
	};
	static const struct location locations[] = {
		{ .binary = &shop, .token = 0x06000001, .file = "", .offset = 4 },
		{ .binary = &shop, .line = 7, .file = "C", .callee = &total.frame },
	};
	static const struct frame at[] = { { 11, &total, &locations[0] },
					   { 12, &total, &locations[1] } };
	const struct frame *frames[] = { &at[0], &at[1], frame_marker(MARKER_TRUNCATED) };
	_cleanup_(buffer_deinit) struct buffer file = { 0 }, framed = { 0 }, contents = { 0 };
	_cleanup_(encoder_deinit) struct encoder encoder = { 0 };
	format_append_file_header(&file);
	buffer_append(&framed, (uint8_t[]){ 0, 3, 200 }, 3);
	for (uint8_t i = 0; i < 6; i++) {
		_cleanup_(stack_unrefp) struct stack *stack =
			stack_new(frames + 2 - i % 3, 1 + i % 3);
		uint8_t from = i * 20 + (i >= 4) * 30;
		encoder.until_ns = from * 10 * NS_PER_MS;
		(i % 2 ? encoder_start_chunk : encoder_start_segment)(&encoder);
		encoder_add(&encoder,
			    &(struct sample){ encoder.until_ns + 5, i % 3, SAMPLE_TYPE_MANAGED, i,
					      stack, i % 2 ? "pool" : NULL });
		encoder_add_event(&encoder,
				  &(struct event){ i, encoder.until_ns, encoder.until_ns, i % 3,
						   .stack = stack, .values = { 3, { 9, 1 } } });
		buffer_clear(&contents);
		struct chunk chunk = encoder_write_chunk(&encoder, &contents);
		if (i < 2)
			format_append_chunk(&file, &chunk, contents.bytes);
		buffer_append(&framed, (uint8_t[]){ i % 2 == 0, from, 20, chunk.size }, 4);
		buffer_append(&framed, contents.bytes, contents.size);
	}
	fuzz_seed(file.bytes, file.size);
	fuzz_seed(framed.bytes, framed.size);
	seed_overlap();
	format_append_description(&file, &(struct description){ .process.name = "Shop" });
	fuzz_seed(file.bytes, file.size);
}
