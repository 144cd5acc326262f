/* The nettrace reader, and the names that are gathered from what it yields. */
#include "base/hash.h"
#include "proto/trace_reader.h"
#include "proto/trace_writer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/system_trace_fixture.h"

static uint64_t read_all(const uint8_t *data, size_t size, size_t step)
{
	_cleanup_(nettrace_reader_freep) struct nettrace_reader *nettrace = NULL;
	_cleanup_(trace_reader_freep) struct trace_reader *trace = NULL;
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	if (nettrace_reader_new(&nettrace) < 0 || trace_reader_new(&trace) < 0)
		abort();
	nettrace_reader_accept_version_6(nettrace);
	uint64_t hash = 0;
	struct nettrace_item item;
	for (size_t at = 0; at < size; at += step) {
		nettrace_reader_feed(nettrace, data + at, MIN(step, size - at));
		while (nettrace_reader_next(nettrace, &item) > 0) {
			struct trace_item found;
			struct function function;
			trace_reader_add(trace, &item, &found);
			buffer_clear(&text);
			buffer_puts(&text, found.text ?: "");
			for (size_t i = 0; i < MIN(item.n_frames, 16); i++)
				if (trace_reader_find_function(trace, item.stack[i],
							       item.event.time, &function))
					trace_function_text(&text, &function);
			hash = hash_bytes(hash, item.event.payload, item.event.payload_size);
			hash = hash_bytes(hash_mix(hash, item.n_lost), text.bytes, text.size);
		}
	}
	return hash_mix(hash, nettrace_reader_whole_bytes(nettrace));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (read_all(data, size, size) != read_all(data, size, 1 + size % 61))
		abort();
	return 0;
}

void fuzz_add_seeds(void)
{
	static const struct function functions[] = {
		FUNCTION_INIT(functions[0], 1, FRAME_NATIVE, "libc.so.6", "", "read", ""),
		FUNCTION_INIT(functions[1], 2, FRAME_MANAGED, "Shop", "Cart", "Total",
			      "int64  (int32)"),
	};
	for (int compressed = 0; compressed <= 1; compressed++) {
		_cleanup_(buffer_deinit) struct buffer version_6 = { 0 };
		system_trace_fixture(&version_6, compressed, compressed);
		fuzz_seed(version_6.bytes, version_6.size);
	}
	_cleanup_(buffer_deinit) struct buffer stream = { 0 };
	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	if (trace_writer_new(&writer, &stream, &(struct nettrace_header){ 0 },
			     &(struct trace_process){ "Shop", "Linux", "x64" }) < 0)
		abort();
	struct nettrace_writer *nettrace = trace_writer_nettrace(writer);
	uint64_t addresses[] = { trace_writer_address(writer, &functions[0].frame),
				 trace_writer_address(writer, &functions[1].frame) };
	uint32_t stack = nettrace_writer_add_stack(nettrace, 1, addresses, ARRAY_SIZE(addresses));
	trace_writer_add_sample(writer, 10, 1, SAMPLE_TYPE_MANAGED, stack);
	nettrace_writer_add_loss(nettrace, 3);
	trace_writer_add_notice(writer, "lost");
	nettrace_writer_finish(nettrace);
	fuzz_seed(stream.bytes, stream.size);

	/* With the top bytes cleared, these are addresses such as the runtime's own traces have. */
	for (size_t i = 1; i < stream.size; i++)
		if (stream.bytes[i - 1] == 0 &&
		    (stream.bytes[i] & 0xfc) == TRACE_ADDRESS_BASE >> 56 &&
		    !memcmp(stream.bytes + i - 4, "\0\0\0", 4))
			stream.bytes[i] = 0;
	fuzz_seed(stream.bytes, stream.size);
}
