#include "tests/unit/support/browser_fixture.h"

#include "proto/nettrace_wire.h"
#include "proto/trace.h"

void browser_stream_init(struct browser_stream *stream)
{
	*stream = (struct browser_stream){ 0 };
	const struct nettrace_header header = { .sampling_rate_ns = BROWSER_INTERVAL_NS };
	const struct nettrace_metadata sample = { .provider = PROVIDER_SAMPLER };
	const struct nettrace_metadata load = { .provider = PROVIDER_RUNTIME,
						.event_id = TRACE_EVENT_METHOD_START };
	if (nettrace_writer_new(&stream->writer, &stream->bytes, &header) < 0)
		abort();
	stream->sample_id = nettrace_writer_add_metadata(stream->writer, &sample, NULL);
	stream->load_id = nettrace_writer_add_metadata(stream->writer, &load, NULL);
}

void browser_stream_deinit(struct browser_stream *stream)
{
	nettrace_writer_free(stream->writer);
	buffer_deinit(&stream->bytes);
}

void browser_stream_load(struct browser_stream *stream, uint64_t address, const char *name)
{
	_cleanup_(buffer_deinit) struct buffer payload = { 0 };
	buffer_u64(&payload, address); /* its id */
	buffer_u64(&payload, 1);       /* its module */
	buffer_u64(&payload, address);
	buffer_u32(&payload, 16);
	buffer_u64(&payload, 0); /* token and flags */
	wire_write_text(&payload, "Game.Work", FUNCTION_TEXT_MAX);
	wire_write_text(&payload, name, FUNCTION_TEXT_MAX);
	wire_write_text(&payload, "void()", FUNCTION_TEXT_MAX);
	nettrace_writer_add_event(stream->writer,
				  &(struct nettrace_event){ .metadata_id = stream->load_id,
							    .payload = payload.bytes,
							    .payload_size = payload.size });
}

void browser_stream_sample(struct browser_stream *stream, uint64_t time_ns, uint64_t tid,
			   uint64_t address)
{
	uint32_t stack_id =
		nettrace_writer_find_stack(stream->writer, address)
			?: nettrace_writer_add_stack(stream->writer, address, &address, 1);
	nettrace_writer_add_event(
		stream->writer,
		&(struct nettrace_event){ stream->sample_id, stack_id, time_ns, tid,
					  .payload = &(uint32_t){ SAMPLE_TYPE_MANAGED },
					  .payload_size = sizeof(uint32_t) });
}
