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
 * Stock reports weigh each of our events, like a sample, by the time to its thread's next one.
 * So each notice has a thread of its own, with an id that Linux never gives out.
 */
#define FIRST_NOTICE_THREAD (UINT64_C(1) << 30)
/* The events for programs are too many for that. TraceEvent takes this id to mean no thread. */
#define NO_THREAD UINT64_MAX

enum schema {
	SCHEMA_PROCESS,
	SCHEMA_SAMPLE,
	SCHEMA_METHOD,
	SCHEMA_MODULE,
	SCHEMA_NOTICE,
	SCHEMA_CUT_SHORT,
	SCHEMA_BINARY,
	SCHEMA_LOCATION,
	SCHEMA_THREAD_NAME,
	SCHEMA_SOURCE,
	SCHEMA_CAUSE,
	SCHEMA_THREAD_LABELS,
	SCHEMA_THREAD,
	N_SCHEMAS,
};

static const struct {
	struct nettrace_metadata metadata;
	const char *fields[7];
} schemas[N_SCHEMAS] = {
	[SCHEMA_PROCESS] = { { .provider = TRACE_PROVIDER_EVENTPIPE,
			       .name = "ProcessInfo",
			       .event_id = TRACE_EVENT_PROCESS_INFO,
			       .version = 1 },
			     { "CommandLine", "OSInformation", "ArchInformation" } },
	[SCHEMA_SAMPLE] = { .metadata = { .provider = PROVIDER_SAMPLER,
					  .event_id = TRACE_EVENT_THREAD_SAMPLE,
					  .level = PROVIDER_INFORMATIONAL } },
	[SCHEMA_METHOD] = { .metadata = { .provider = PROVIDER_RUNDOWN,
					  .event_id = TRACE_EVENT_METHOD_START,
					  .version = 1,
					  .level = PROVIDER_VERBOSE,
					  .keywords = KEYWORD_JIT } },
	[SCHEMA_MODULE] = { .metadata = { .provider = PROVIDER_RUNDOWN,
					  .event_id = TRACE_EVENT_MODULE_END,
					  .version = 1,
					  .level = PROVIDER_INFORMATIONAL,
					  .keywords = KEYWORD_LOADER } },
	[SCHEMA_NOTICE] = { { .provider = TRACE_PROVIDER_NETTRACED,
			      .name = "Notice",
			      .event_id = TRACE_EVENT_NOTICE,
			      .level = PROVIDER_WARNING },
			    { "Message" } },
	[SCHEMA_CUT_SHORT] = { { .provider = TRACE_PROVIDER_NETTRACED,
				 .name = "CutShort",
				 .event_id = TRACE_EVENT_CUT_SHORT,
				 .level = PROVIDER_ERROR },
			       { "Cause" } },
	[SCHEMA_SOURCE] = { { .provider = TRACE_PROVIDER_NETTRACED,
			      .name = "Source",
			      .event_id = TRACE_EVENT_SOURCE,
			      .level = PROVIDER_INFORMATIONAL },
			    { "Name", "Pid", "Host", "Pod", "Runtime", "Build" } },
	/* These are for programs. docs/reference/formats.md gives their payloads. */
	[SCHEMA_BINARY] = { .metadata = { .provider = TRACE_PROVIDER_NETTRACED,
					  .event_id = TRACE_EVENT_BINARY,
					  .level = PROVIDER_VERBOSE } },
	[SCHEMA_LOCATION] = { .metadata = { .provider = TRACE_PROVIDER_NETTRACED,
					    .event_id = TRACE_EVENT_LOCATION,
					    .level = PROVIDER_VERBOSE } },
	[SCHEMA_THREAD_NAME] = { .metadata = { .provider = TRACE_PROVIDER_NETTRACED,
					       .event_id = TRACE_EVENT_THREAD_NAME,
					       .level = PROVIDER_VERBOSE } },
	[SCHEMA_CAUSE] = { .metadata = { .provider = TRACE_PROVIDER_NETTRACED,
					 .event_id = TRACE_EVENT_CAUSE,
					 .level = PROVIDER_VERBOSE } },
	[SCHEMA_THREAD_LABELS] = { .metadata = { .provider = TRACE_PROVIDER_NETTRACED,
						 .event_id = TRACE_EVENT_THREAD_LABELS,
						 .level = PROVIDER_VERBOSE } },
	[SCHEMA_THREAD] = { .metadata = { .provider = TRACE_PROVIDER_NETTRACED,
					  .event_id = TRACE_EVENT_THREAD,
					  .level = PROVIDER_VERBOSE } },
};

struct trace_writer {
	struct nettrace_writer *nettrace;
	struct buffer *output;
	uint64_t first_time;
	uint32_t n_notices;
	uint32_t metadata_ids[N_SCHEMAS];
	struct map addresses;  /* by the frame's hash */
	size_t n_located;      /* of those frames */
	struct map binary_ids; /* by hash */
	struct map module_ids; /* by the hash of its name */
	struct buffer payload;
};

static void add_event(struct trace_writer *writer, enum schema kind, struct nettrace_event *event)
{
	if (!writer->metadata_ids[kind])
		writer->metadata_ids[kind] = nettrace_writer_add_metadata(
			writer->nettrace, &schemas[kind].metadata, schemas[kind].fields);
	event->metadata_id = writer->metadata_ids[kind];
	event->time = MAX(event->time, writer->first_time);
	nettrace_writer_add_event(writer->nettrace, event);
}

static uint64_t thread_for(struct trace_writer *writer, enum schema kind)
{
	switch (kind) {
	case SCHEMA_NOTICE:
	case SCHEMA_CUT_SHORT:
	case SCHEMA_SOURCE:
		return FIRST_NOTICE_THREAD + writer->n_notices++;
	case SCHEMA_BINARY:
	case SCHEMA_LOCATION:
	case SCHEMA_THREAD_NAME:
	case SCHEMA_CAUSE:
	case SCHEMA_THREAD_LABELS:
	case SCHEMA_THREAD:
		return NO_THREAD;
	default:
		return 0;
	}
}

/* Sends and clears `writer->payload`, at the stream's present time. */
static void send_payload_at(struct trace_writer *writer, enum schema kind, uint64_t time)
{
	writer->output->failed |= writer->payload.failed;
	add_event(writer, kind,
		  &(struct nettrace_event){ .time = time,
					    .tid = thread_for(writer, kind),
					    .payload = writer->payload.bytes,
					    .payload_size = writer->payload.size });
	buffer_clear(&writer->payload);
}

/* At the stream's present time. */
static void send_payload(struct trace_writer *writer, enum schema kind)
{
	send_payload_at(writer, kind, 0);
}

static void put_text(struct trace_writer *writer, const char *text)
{
	wire_write_text(&writer->payload, text ?: "", TRACE_TEXT_MAX);
}

static void announce_method(struct trace_writer *writer, const struct function *function,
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
	send_payload(writer, SCHEMA_METHOD);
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
	send_payload(writer, SCHEMA_MODULE);
}

/* Returns the binary's number in this stream, from 1. */
static uint32_t announce_binary(struct trace_writer *writer, const struct binary *binary)
{
	uint32_t id = (uint32_t)map_get(&writer->binary_ids, binary->hash);
	if (id)
		return id;
	id = (uint32_t)writer->binary_ids.count + 1;
	writer->output->failed |= map_put(&writer->binary_ids, binary->hash, id) < 0;
	buffer_u32(&writer->payload, id);
	buffer_u8(&writer->payload, binary->kind);
	buffer_u8(&writer->payload, binary->origin);
	put_text(writer, binary->name);
	put_text(writer, binary->id);
	send_payload(writer, SCHEMA_BINARY);
	if (*binary->problem)
		trace_writer_add_notice(writer, "%s", binary->problem);
	return id;
}

static void announce_location(struct trace_writer *writer, const struct location *location,
			      uint64_t address)
{
	struct buffer *payload = &writer->payload;
	uint32_t binary_id = location->binary ? announce_binary(writer, location->binary) : 0;
	uint64_t callee = location->callee ? trace_writer_address(writer, location->callee) : 0;
	buffer_u64(payload, address);
	buffer_u32(payload, binary_id);
	buffer_u32(payload, location->token);
	buffer_u64(payload, location->offset);
	buffer_u64(payload, callee);
	buffer_u8(payload, location->is_inlined);
	buffer_u32(payload, location->line);
	put_text(writer, location->file);
	send_payload(writer, SCHEMA_LOCATION);
}

/* Each frame is a method of its own. Readers add up methods by name, as they do JIT tiers. */
static uint64_t announce(struct trace_writer *writer, const struct frame *frame,
			 enum activity activity)
{
	const struct function *function = frame->function;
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
	if (map_put(&writer->addresses, frame->hash, address) < 0 ||
	    map_put(&writer->module_ids, module_hash, module_id) < 0)
		writer->output->failed = true;

	/* If the module came first, TraceEvent would turn its name to lower case. */
	announce_method(writer, function, address, module_id);
	if (!known_id)
		announce_module(writer, module, module_id);
	if (frame->location)
		announce_location(writer, frame->location, address);
	return address;
}

static uint64_t address_past_limit(struct trace_writer *writer)
{
	static const struct function unknown = MARKER_FUNCTION(unknown, UINT64_MAX, "[unknown]");
	uint64_t address = map_get(&writer->addresses, unknown.hash);
	if (address)
		return address;
	trace_writer_add_notice(writer, "this trace has over %d functions; new ones are [unknown]",
				TRACE_WRITER_FUNCTIONS);
	return announce(writer, &unknown.frame, ACTIVITY_RUNNING);
}

uint64_t trace_writer_address(struct trace_writer *writer, const struct frame *frame)
{
	uint64_t address = map_get(&writer->addresses, frame->hash);
	if (address)
		return address;
	if (!frame->location)
		return writer->addresses.count - writer->n_located < TRACE_WRITER_FUNCTIONS
			       ? announce(writer, frame, ACTIVITY_RUNNING)
			       : address_past_limit(writer);
	if (writer->n_located == TRACE_WRITER_LOCATIONS)
		return trace_writer_address(writer, &frame->function->frame);
	if (++writer->n_located == TRACE_WRITER_LOCATIONS)
		trace_writer_add_notice(writer, "this trace has %d lines; new frames have none",
					TRACE_WRITER_LOCATIONS);
	return announce(writer, frame, ACTIVITY_RUNNING);
}

uint64_t trace_writer_activity_address(struct trace_writer *writer, enum activity activity)
{
	const struct function leaf =
		MARKER_FUNCTION(leaf, UINT64_MAX - activity, trace_activity_frame(activity));
	if (!leaf.name)
		return 0;
	return map_get(&writer->addresses, leaf.hash) ?: announce(writer, &leaf.frame, activity);
}

void trace_writer_name_thread(struct trace_writer *writer, uint64_t tid, const char *name)
{
	buffer_u64(&writer->payload, tid);
	put_text(writer, name);
	send_payload(writer, SCHEMA_THREAD_NAME);
}

void trace_writer_add_thread(struct trace_writer *writer, uint64_t time,
			     const struct trace_thread *thread)
{
	buffer_u64(&writer->payload, thread->tid);
	buffer_u32(&writer->payload, thread->source);
	buffer_u64(&writer->payload, thread->start_unix_ns);
	send_payload_at(writer, SCHEMA_THREAD, time);
}

static void put_labels(struct trace_writer *writer, const struct labels *labels)
{
	buffer_u8(&writer->payload, labels->count);
	for (unsigned i = 0; i < labels->count; i++) {
		wire_write_text(&writer->payload, labels->items[i].key, TRACE_LABEL_MAX);
		wire_write_text(&writer->payload, labels->items[i].value, TRACE_LABEL_MAX);
	}
}

void trace_writer_label_thread(struct trace_writer *writer, uint64_t tid,
			       const struct labels *labels)
{
	buffer_u64(&writer->payload, tid);
	put_labels(writer, labels);
	send_payload(writer, SCHEMA_THREAD_LABELS);
}

void trace_writer_add_cause(struct trace_writer *writer, const struct trace_cause *cause,
			    const struct labels *labels)
{
	struct buffer *payload = &writer->payload;
	buffer_u8(payload, cause->kind);
	buffer_u32(payload, cause->source);
	buffer_u64(payload, cause->from);
	buffer_u64(payload, cause->until);
	buffer_u64(payload, cause->tid);
	buffer_u32(payload, cause->stack_id);
	values_write(payload, &cause->values);
	put_text(writer, cause->thread_name);
	put_labels(writer, labels);
	send_payload(writer, SCHEMA_CAUSE);
}

void trace_writer_add_source(struct trace_writer *writer, const struct trace_source *source)
{
	const char *texts[] = { source->name, source->pid,     source->host,
				source->pod,  source->runtime, source->build };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		wire_write_text(&writer->payload, texts[i], TRACE_TEXT_MAX / ARRAY_SIZE(texts));
	send_payload(writer, SCHEMA_SOURCE);
}

void trace_writer_add_sample(struct trace_writer *writer, uint64_t time, uint64_t tid,
			     enum sample_type type, uint32_t stack_id)
{
	add_event(writer, SCHEMA_SAMPLE,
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
	send_payload(writer, SCHEMA_NOTICE);
}

void trace_writer_mark_cut_short(struct trace_writer *writer, const char *cause)
{
	put_text(writer, cause);
	send_payload(writer, SCHEMA_CUT_SHORT);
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
	send_payload(writer, SCHEMA_PROCESS);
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
	map_deinit(&writer->binary_ids);
	buffer_deinit(&writer->payload);
	free(writer);
}

struct nettrace_writer *trace_writer_nettrace(const struct trace_writer *writer)
{
	return writer->nettrace;
}

size_t trace_writer_held_bytes(const struct trace_writer *writer)
{
	size_t n_entries = writer->addresses.capacity + writer->module_ids.capacity +
			   writer->binary_ids.capacity;
	return n_entries * sizeof(struct map_entry) + nettrace_writer_held_bytes(writer->nettrace);
}
