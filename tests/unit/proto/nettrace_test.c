#include "base/hash.h"
#include "proto/nettrace_reader.h"
#include "proto/nettrace_writer.h"
#include "tests/unit/support/unit.h"

#define N_EVENTS 1500
#define FIRST_BLOCK_OFFSET 102

static const struct nettrace_header header = { .sync_unix_ns = 1700000000123000000,
					       .sync_ticks = 1000,
					       .ticks_per_second = 1000000000,
					       .pid = 42,
					       .n_cpus = 3,
					       .sampling_rate_ns = 5000000 };
static const struct nettrace_metadata kind = { .provider = "Shöp-𝄞",
					       .name = "Sold",
					       .event_id = 7,
					       .version = 2,
					       .level = 4,
					       .keywords = 1ULL << 63 };
static uint8_t noise[NETTRACE_PAYLOAD_MAX + 1];
static uint64_t frames[NETTRACE_STACK_MAX_FRAMES + 100];

/* What went into a stream or came out of it. */
struct digest {
	uint64_t hash, n_events, n_lost, n_sequence_points, whole_bytes;
	int result;
	bool ended;
};

static void digest_event(struct digest *digest, const struct nettrace_event *event,
			 const uint64_t *stack, size_t n_frames)
{
	uint64_t fields[] = { event->metadata_id, event->time, event->tid, event->cpu,
			      digest->n_lost };
	uint64_t hash = hash_bytes(digest->hash, fields, sizeof(fields));
	hash = hash_bytes(hash, event->activity_id, NETTRACE_ACTIVITY_ID_SIZE);
	hash = hash_bytes(hash, event->related_activity_id, NETTRACE_ACTIVITY_ID_SIZE);
	hash = hash_bytes(hash, event->payload, event->payload_size);
	digest->hash = hash_bytes(hash, stack, n_frames * sizeof(*stack));
	digest->n_events++;
}

static struct digest read_stream(const struct buffer *stream, size_t size, size_t step)
{
	_cleanup_(nettrace_reader_freep) struct nettrace_reader *reader = NULL;
	struct digest digest = { 0 };
	struct nettrace_item item;
	ck_assert_int_eq(nettrace_reader_new(&reader), 0);
	for (size_t at = 0; at < size && digest.result == 0; at += step) {
		nettrace_reader_feed(reader, stream->bytes + at, MIN(step, size - at));
		while ((digest.result = nettrace_reader_next(reader, &item)) > 0) {
			digest.n_lost += item.n_lost;
			digest.n_sequence_points += item.kind == NETTRACE_SEQUENCE_POINT;
			if (item.kind == NETTRACE_EVENT)
				digest_event(&digest, &item.event, item.stack, item.n_frames);
		}
	}
	digest.whole_bytes = nettrace_reader_whole_bytes(reader);
	digest.ended = nettrace_reader_ended(reader);
	if (digest.result < 0)
		ck_assert_str_ne(nettrace_reader_error(reader), "");
	return digest;
}

static struct nettrace_writer *start(struct buffer *stream)
{
	struct nettrace_writer *writer;
	ck_assert_int_eq(nettrace_writer_new(&writer, stream, &header), 0);
	ck_assert_int_eq(nettrace_writer_add_metadata(writer, &kind, NULL), 1);
	return writer;
}

static struct digest write_random(struct buffer *stream, uint64_t seed, size_t n_events)
{
	_cleanup_(buffer_deinit) struct buffer output = { 0 };
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *writer = start(&output);
	struct digest digest = { .ended = true };
	struct nettrace_event event = { .time = header.sync_ticks };
	uint32_t n_kinds = 1;
	for (size_t i = 0; i < 512; i++)
		noise[i] = frames[i] = unit_random(&seed);
	for (size_t i = 0; i < n_events; i++) {
		uint64_t dice = unit_random(&seed);
		if (dice % 97 == 0)
			n_kinds = nettrace_writer_add_metadata(writer, &kind, NULL);
		if (dice % 31 == 0 && i > 0) {
			nettrace_writer_add_loss(writer, dice % 1000);
			digest.n_lost += dice % 1000;
		}
		event.metadata_id = 1 + unit_random(&seed) % n_kinds;
		event.time += unit_random(&seed) >> (20 + dice % 44);
		event.tid = dice & 0x100 ? event.tid : unit_random(&seed) >> dice % 64;
		event.cpu = dice & 0xe00 ? event.cpu : (uint32_t)unit_random(&seed);
		event.activity_id[dice % 16] ^= (dice >> 12) % 8 == 0;
		event.related_activity_id[dice % 16] ^= (dice >> 16) % 8 == 0;
		event.payload = noise + dice % 200;
		event.payload_size =
			dice & 0x100000 ? event.payload_size : unit_random(&seed) % 300;
		size_t n_frames = unit_random(&seed) % 50;
		event.stack_id = nettrace_writer_find_stack(writer, n_frames)
					 ?: nettrace_writer_add_stack(writer, n_frames,
								      frames + n_frames, n_frames);
		nettrace_writer_add_event(writer, &event);
		digest_event(&digest, &event, frames + n_frames, n_frames);
		if (dice % 13 == 0) {
			nettrace_writer_flush(writer);
			buffer_append(stream, output.bytes, TAKE(output.size, 0));
		}
	}
	nettrace_writer_add_loss(writer, 3);
	digest.n_lost += 3;
	nettrace_writer_finish(writer);
	buffer_append(stream, output.bytes, output.size);
	return digest;
}

START_TEST(any_stream_reads_back_however_it_is_fed)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 };
	struct digest written = write_random(&stream, _i, N_EVENTS);
	size_t steps[] = { 1 + _i, 4093, stream.size };
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		struct digest read = read_stream(&stream, stream.size, steps[i]);
		ck_assert_int_eq(read.result, 0);
		ck_assert(read.ended);
		ck_assert_uint_eq(read.n_events, N_EVENTS);
		ck_assert_uint_eq(read.n_lost, written.n_lost);
		ck_assert_uint_eq(read.hash, written.hash);
	}
}

START_TEST(a_stream_cut_anywhere_gives_what_it_has_and_has_not_ended)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 };
	write_random(&stream, 5, 30);
	uint64_t n_events = 0;
	for (size_t size = 0; size < stream.size; size += 1 + (stream.size - size) / 200) {
		struct digest read = read_stream(&stream, size, stream.size);
		ck_assert(read.result == 0 && !read.ended && read.n_events >= n_events);
		n_events = read.n_events;
		uint8_t replaced = TAKE(stream.bytes[read.whole_bytes], 1);
		struct digest mended = read_stream(&stream, read.whole_bytes + 1, stream.size);
		ck_assert(size < FIRST_BLOCK_OFFSET || (mended.ended && mended.hash == read.hash));
		stream.bytes[read.whole_bytes] = replaced;
	}
	ck_assert_uint_eq(n_events, 30);
}

START_TEST(header_and_metadata_survive_forwarding)
{
	_cleanup_(buffer_deinit) struct buffer first = { 0 }, second = { 0 };
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *origin = start(&first);
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *relay = start(&second);
	_cleanup_(nettrace_reader_freep) struct nettrace_reader *in = NULL, *out = NULL;
	struct nettrace_item item;
	nettrace_writer_flush(origin);
	ck_assert(nettrace_reader_new(&in) == 0 && nettrace_reader_new(&out) == 0);
	nettrace_reader_feed(in, first.bytes, first.size);
	ck_assert(nettrace_reader_next(in, &item) == 1 && item.kind == NETTRACE_HEADER);
	struct nettrace_header expected = header;
	expected.version = 4;
	ck_assert_mem_eq(nettrace_reader_header(in), &expected, sizeof(expected));
	ck_assert(nettrace_reader_next(in, &item) == 1 && item.kind == NETTRACE_METADATA);
	ck_assert_int_eq(nettrace_writer_add_metadata(relay, item.metadata, NULL), 2);
	nettrace_writer_flush(relay);

	nettrace_reader_feed(out, second.bytes, second.size);
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(nettrace_reader_next(out, &item), 1);
	ck_assert_uint_eq(item.metadata->id, 2);
	ck_assert_str_eq(item.metadata->provider, kind.provider);
	ck_assert_str_eq(item.metadata->name, kind.name);
	ck_assert(item.metadata->event_id == 7 && item.metadata->version == 2 &&
		  item.metadata->level == 4 && item.metadata->keywords == kind.keywords);
}

START_TEST(what_readers_cannot_take_is_cut_or_counted)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 };
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *writer = start(&stream);
	struct nettrace_event event = { .metadata_id = 1,
					.time = 5000,
					.payload = noise,
					.payload_size = NETTRACE_PAYLOAD_MAX };
	struct digest expected = { 0 };
	event.stack_id = nettrace_writer_add_stack(writer, 1, frames, ARRAY_SIZE(frames));
	ck_assert_int_eq(nettrace_writer_add_event(writer, &event), 0);
	digest_event(&expected, &event, frames, NETTRACE_STACK_MAX_FRAMES);
	event.payload_size++;
	ck_assert_int_eq(nettrace_writer_add_event(writer, &event), -EMSGSIZE);
	expected.n_lost++;
	ck_assert_int_eq(
		nettrace_writer_add_metadata(
			writer,
			&(struct nettrace_metadata){ .raw = noise, .raw_size = sizeof(noise) },
			NULL),
		-EMSGSIZE);
	event = (struct nettrace_event){ .metadata_id = 1, .time = 4000 };
	nettrace_writer_add_event(writer, &event);
	event.time = 5000;
	digest_event(&expected, &event, NULL, 0);
	nettrace_writer_finish(writer);
	ck_assert_uint_eq(read_stream(&stream, stream.size, stream.size).hash, expected.hash);
}

START_TEST(sequence_points_bound_the_stacks)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 };
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *writer = start(&stream);
	struct digest expected = { 0 };
	for (size_t i = 0; i < NETTRACE_WRITER_STACK_BYTES / 32000 + 10; i++) {
		frames[0] = i;
		struct nettrace_event event = { .metadata_id = 1, .time = 5000 };
		event.stack_id = nettrace_writer_add_stack(writer, i, frames, 4000);
		nettrace_writer_add_event(writer, &event);
		digest_event(&expected, &event, frames, 4000);
	}
	ck_assert_uint_eq(nettrace_writer_find_stack(writer, 0), 0);
	nettrace_writer_finish(writer);
	struct digest read = read_stream(&stream, stream.size, 1 << 16);
	ck_assert_uint_eq(read.n_sequence_points, 2);
	ck_assert_uint_eq(read.hash, expected.hash);
}

static void append_block(struct buffer *stream, const char *type, const struct buffer *body)
{
	buffer_append(stream, "\5\5\1\2\0\0\0\2\0\0\0", 11);
	buffer_u32(stream, strlen(type));
	buffer_puts(stream, type);
	buffer_u8(stream, 6);
	buffer_u32(stream, body->size);
	buffer_append(stream, "\0\0\0", -stream->size % 4);
	buffer_append(stream, body->bytes, body->size);
	buffer_u8(stream, 6);
}

static void append_plain_event(struct buffer *body, uint64_t capture_thread, uint32_t sequence)
{
	static const uint8_t zeros[40];
	buffer_u32(body, 77);
	buffer_u32(body, 1);
	buffer_u32(body, sequence);
	buffer_u64(body, 9);
	buffer_u64(body, capture_thread);
	buffer_u64(body, 0);
	buffer_append(body, zeros, 40);
	buffer_u32(body, 1);
	buffer_append(body, "x\0\0", 4);
}

static void start_by_hand(struct buffer *stream, struct buffer *event_block)
{
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *writer = start(stream);
	nettrace_writer_flush(writer);
	buffer_u32(event_block, 20);
	buffer_u64(event_block, 0);
	buffer_u64(event_block, 0);
}

START_TEST(loss_is_counted_for_each_capture_thread)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 }, events = { 0 }, point = { 0 };
	start_by_hand(&stream, &events);
	append_plain_event(&events, 100, 1);
	append_plain_event(&events, 200, 1);
	append_plain_event(&events, 100, 4); /* two lost */
	append_plain_event(&events, 100, 1); /* a new thread with an old id */
	append_block(&stream, "EventBlock", &events);
	buffer_u64(&point, 0);
	buffer_u32(&point, 2);
	buffer_u64(&point, 200);
	buffer_u32(&point, 11); /* ten lost */
	buffer_u64(&point, 100);
	buffer_u32(&point, 0);
	append_block(&stream, "SPBlock", &point);
	struct digest read = read_stream(&stream, stream.size, 7);
	ck_assert(read.result == 0 && read.n_events == 4);
	ck_assert_uint_eq(read.n_lost, 12);
}

START_TEST(too_many_capture_threads_invent_no_loss)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 }, events = { 0 };
	start_by_hand(&stream, &events);
	for (uint64_t thread = 0; thread <= NETTRACE_READER_CAPTURE_THREADS; thread++)
		append_plain_event(&events, thread, 1);
	append_plain_event(&events, 0, 2);
	append_block(&stream, "EventBlock", &events);
	struct digest read = read_stream(&stream, stream.size, stream.size);
	ck_assert(read.result == 0 && read.n_lost == 0);
}

START_TEST(too_much_metadata_is_refused)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 };
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *writer = start(&stream);
	static const uint8_t empty[60000];
	struct nettrace_metadata large = { .raw = empty, .raw_size = sizeof(empty) };
	while (stream.size < NETTRACE_READER_METADATA_BYTES + 2 * sizeof(empty))
		nettrace_writer_add_metadata(writer, &large, NULL);
	ck_assert_int_eq(read_stream(&stream, stream.size, 1 << 16).result, -EFBIG);
}

START_TEST(too_many_stacks_are_refused)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 }, body = { 0 };
	start_by_hand(&stream, &body);
	for (uint32_t id = 1; stream.size < NETTRACE_READER_STACK_BYTES / 10 * 11; id++) {
		buffer_clear(&body);
		buffer_u32(&body, id);
		buffer_u32(&body, 1);
		buffer_u32(&body, sizeof(frames));
		buffer_append(&body, frames, sizeof(frames));
		append_block(&stream, "StackBlock", &body);
	}
	ck_assert_int_eq(read_stream(&stream, stream.size, 1 << 16).result, -EFBIG);
}

static const struct {
	size_t offset;
	uint8_t value;
	int error;
} flaws[] = {
	{ 0, 'n', -EPROTONOSUPPORT },
	{ 8, 0, -EPROTONOSUPPORT },  /* as in later versions */
	{ 39, 5, -EPROTONOSUPPORT }, /* it needs a later reader */
	{ 85, 3, -EBADMSG },	     /* the pointer size */
	{ FIRST_BLOCK_OFFSET, 9, -EBADMSG },
	{ FIRST_BLOCK_OFFSET + 15, 'X', -EBADMSG },
	{ FIRST_BLOCK_OFFSET + 32, (NETTRACE_READER_BLOCK_MAX >> 24) + 1, -EFBIG },
};

START_TEST(a_flaw_is_named)
{
	_cleanup_(buffer_deinit) struct buffer stream = { 0 };
	write_random(&stream, 1, 10);
	stream.bytes[flaws[_i].offset] = flaws[_i].value;
	ck_assert_int_eq(read_stream(&stream, stream.size, 5).result, flaws[_i].error);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_stream_reads_back_however_it_is_fed, 0, 12);
	tcase_add_test(tests, a_stream_cut_anywhere_gives_what_it_has_and_has_not_ended);
	tcase_add_test(tests, header_and_metadata_survive_forwarding);
	tcase_add_test(tests, what_readers_cannot_take_is_cut_or_counted);
	tcase_add_test(tests, sequence_points_bound_the_stacks);
	tcase_add_test(tests, loss_is_counted_for_each_capture_thread);
	tcase_add_test(tests, too_many_capture_threads_invent_no_loss);
	tcase_add_test(tests, too_much_metadata_is_refused);
	tcase_add_test(tests, too_many_stacks_are_refused);
	tcase_add_loop_test(tests, a_flaw_is_named, 0, ARRAY_SIZE(flaws));
}
