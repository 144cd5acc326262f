#include "proto/trace_writer.h"

#include "base/hash.h"
#include "base/map.h"
#include "proto/nettrace_wire.h"

#include <stdarg.h>

#define FUNCTION_SIZE 16
/* TraceEvent ignores the announcement of a method that was not compiled just in time. */
#define METHOD_FLAG_JITTED 8
#define KEYWORD_LOADER 0x8
#define KEYWORD_JIT 0x10
#define MARKER_MODULE "nettraced"
/*
 * Stock reports weigh an event with fields, like a sample, by the time to its thread's next one.
 * So each notice has a thread of its own, with an id that Linux never gives out.
 */
#define FIRST_NOTICE_THREAD (UINT64_C(1) << 30)

enum event_kind {
	EVENT_PROCESS,
	EVENT_SAMPLE,
	EVENT_METHOD,
	EVENT_MODULE,
	EVENT_NOTICE,
	EVENT_CUT_SHORT,
	N_EVENT_KINDS,
};

static const struct {
	struct nettrace_metadata metadata;
	const char *fields[4];
} event_kinds[N_EVENT_KINDS] = {
	[EVENT_PROCESS] = { { .provider = TRACE_PROVIDER_EVENTPIPE,
			      .name = "ProcessInfo",
			      .event_id = TRACE_EVENT_PROCESS_INFO,
			      .version = 1 },
			    { "CommandLine", "OSInformation", "ArchInformation" } },
	[EVENT_SAMPLE] = { .metadata = { .provider = PROVIDER_SAMPLER,
					 .event_id = TRACE_EVENT_THREAD_SAMPLE,
					 .level = PROVIDER_INFORMATIONAL } },
	[EVENT_METHOD] = { .metadata = { .provider = PROVIDER_RUNDOWN,
					 .event_id = TRACE_EVENT_METHOD_START,
					 .version = 1,
					 .level = PROVIDER_VERBOSE,
					 .keywords = KEYWORD_JIT } },
	[EVENT_MODULE] = { .metadata = { .provider = PROVIDER_RUNDOWN,
					 .event_id = TRACE_EVENT_MODULE_END,
					 .version = 1,
					 .level = PROVIDER_INFORMATIONAL,
					 .keywords = KEYWORD_LOADER } },
	[EVENT_NOTICE] = { { .provider = TRACE_PROVIDER_NETTRACED,
			     .name = "Notice",
			     .event_id = TRACE_EVENT_NOTICE,
			     .level = PROVIDER_WARNING },
			   { "Message" } },
	[EVENT_CUT_SHORT] = { { .provider = TRACE_PROVIDER_NETTRACED,
				.name = "CutShort",
				.event_id = TRACE_EVENT_CUT_SHORT,
				.level = PROVIDER_ERROR },
			      { "Cause" } },
};

struct trace_writer {
	struct nettrace_writer *nettrace;
	struct buffer *output;
	uint64_t first_time;
	uint32_t n_notices;
	uint32_t metadata_ids[N_EVENT_KINDS];
	struct map addresses;  /* by the function's hash */
	struct map module_ids; /* by the hash of its name */
	struct buffer payload;
};

static void add_event(struct trace_writer *writer, enum event_kind kind,
		      struct nettrace_event *event)
{
	if (!writer->metadata_ids[kind])
		writer->metadata_ids[kind] = nettrace_writer_add_metadata(
			writer->nettrace, &event_kinds[kind].metadata, event_kinds[kind].fields);
	event->metadata_id = writer->metadata_ids[kind];
	event->time = MAX(event->time, writer->first_time);
	nettrace_writer_add_event(writer->nettrace, event);
}

/* Sends and clears `writer->payload`, at the stream's present time. */
static void send_payload(struct trace_writer *writer, enum event_kind kind)
{
	writer->output->failed |= writer->payload.failed;
	bool is_for_people = kind == EVENT_NOTICE || kind == EVENT_CUT_SHORT;
	uint64_t tid = is_for_people ? FIRST_NOTICE_THREAD + writer->n_notices++ : 0;
	add_event(writer, kind,
		  &(struct nettrace_event){ .tid = tid,
					    .payload = writer->payload.bytes,
					    .payload_size = writer->payload.size });
	buffer_clear(&writer->payload);
}

static void put_text(struct trace_writer *writer, const char *text)
{
	wire_write_text(&writer->payload, text ?: "", TRACE_TEXT_MAX);
}

static void announce_method(struct trace_writer *writer, const struct trace_function *function,
			    uint64_t address, uint64_t module_id)
{
	struct buffer *payload = &writer->payload;
	buffer_u64(payload, address); /* the method's id */
	buffer_u64(payload, module_id);
	buffer_u64(payload, address);
	buffer_u32(payload, FUNCTION_SIZE);
	buffer_u32(payload, 0); /* token */
	buffer_u32(payload, METHOD_FLAG_JITTED);
	put_text(writer, function->scope);
	put_text(writer, function->name);
	put_text(writer, function->signature);
	buffer_u16(payload, 0); /* runtime instance */
	send_payload(writer, EVENT_METHOD);
}

static void announce_module(struct trace_writer *writer, const char *name, uint64_t module_id)
{
	struct buffer *payload = &writer->payload;
	buffer_u64(payload, module_id);
	buffer_u64(payload, 0); /* assembly */
	buffer_u64(payload, 0); /* flags */
	/* Old readers drop any last extension, so without this one libc.so.6 would lose its 6. */
	text_to_utf16(payload, name, MIN(strlen(name), TRACE_TEXT_MAX));
	put_text(writer, ".dll");
	put_text(writer, ""); /* native image */
	buffer_u16(payload, 0);
	send_payload(writer, EVENT_MODULE);
}

static uint64_t announce(struct trace_writer *writer, const struct trace_function *function,
			 enum activity activity)
{
	const char *module = function->kind == FRAME_MARKER ? MARKER_MODULE : function->module;
	if (!*module)
		module = "?";
	uint64_t module_hash = hash_string(0, module);
	uint64_t known_id = map_get(&writer->module_ids, module_hash);
	uint64_t module_id = known_id ?: TRACE_ADDRESS_BASE + writer->module_ids.count;
	uint64_t address = TRACE_ADDRESS_BASE +
			   ((uint64_t)function->kind << TRACE_ADDRESS_KIND_SHIFT) +
			   ((uint64_t)activity << TRACE_ADDRESS_ACTIVITY_SHIFT) +
			   (writer->addresses.count + 1) * FUNCTION_SIZE;
	if (map_put(&writer->addresses, function->hash, address) < 0 ||
	    map_put(&writer->module_ids, module_hash, module_id) < 0)
		writer->output->failed = true;

	/* If the module came first, TraceEvent would turn its name to lower case. */
	announce_method(writer, function, address, module_id);
	if (!known_id)
		announce_module(writer, module, module_id);
	return address;
}

uint64_t trace_writer_address(struct trace_writer *writer, const struct trace_function *function)
{
	static const struct trace_function unknown = { UINT64_MAX, FRAME_MARKER, "",
						       "",	   "[unknown]",	 "" };
	uint64_t address = map_get(&writer->addresses, function->hash);
	if (address)
		return address;
	if (writer->addresses.count < TRACE_WRITER_FUNCTIONS)
		return announce(writer, function, ACTIVITY_RUNNING);
	if (!map_get(&writer->addresses, unknown.hash)) {
		trace_writer_add_notice(writer,
					"this trace has over %d functions; new ones are [unknown]",
					TRACE_WRITER_FUNCTIONS);
		announce(writer, &unknown, ACTIVITY_RUNNING);
	}
	return map_get(&writer->addresses, unknown.hash);
}

uint64_t trace_writer_activity_address(struct trace_writer *writer, enum activity activity)
{
	const struct trace_function leaf = {
		UINT64_MAX - activity, FRAME_MARKER, "", "", trace_activity_frame(activity), "",
	};
	if (!leaf.name)
		return 0;
	return map_get(&writer->addresses, leaf.hash) ?: announce(writer, &leaf, activity);
}

void trace_writer_add_sample(struct trace_writer *writer, uint64_t time, uint64_t tid,
			     enum sample_type type, uint32_t stack_id)
{
	add_event(writer, EVENT_SAMPLE,
		  &(struct nettrace_event){ .time = time,
					    .tid = tid,
					    .stack_id = stack_id,
					    .payload = &(uint32_t){ type },
					    .payload_size = sizeof(uint32_t) });
}

void trace_writer_add_notice(struct trace_writer *writer, const char *format, ...)
{
	char text[TRACE_TEXT_MAX + 1];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	put_text(writer, text);
	send_payload(writer, EVENT_NOTICE);
}

void trace_writer_mark_cut_short(struct trace_writer *writer, const char *cause)
{
	put_text(writer, cause);
	send_payload(writer, EVENT_CUT_SHORT);
}

int trace_writer_new(struct trace_writer **out, struct buffer *output,
		     const struct nettrace_header *header, const struct trace_process *process)
{
	_cleanup_(trace_writer_freep) struct trace_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return -ENOMEM;
	writer->output = output;
	writer->first_time = header->sync_ticks + 1;
	int r = nettrace_writer_new(&writer->nettrace, output, header);
	if (r < 0)
		return r;
	put_text(writer, process->command_line);
	put_text(writer, process->os);
	put_text(writer, process->architecture);
	send_payload(writer, EVENT_PROCESS);
	nettrace_writer_flush(writer->nettrace);
	if (output->failed)
		return -ENOMEM;
	*out = TAKE_PTR(writer);
	return 0;
}

void trace_writer_free(struct trace_writer *writer)
{
	if (!writer)
		return;
	nettrace_writer_free(writer->nettrace);
	map_deinit(&writer->addresses);
	map_deinit(&writer->module_ids);
	buffer_deinit(&writer->payload);
	free(writer);
}

struct nettrace_writer *trace_writer_nettrace(const struct trace_writer *writer)
{
	return writer->nettrace;
}

size_t trace_writer_held_bytes(const struct trace_writer *writer)
{
	size_t n_entries = writer->addresses.capacity + writer->module_ids.capacity;
	return n_entries * sizeof(struct map_entry) + nettrace_writer_held_bytes(writer->nettrace);
}
