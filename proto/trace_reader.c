#include "proto/trace_reader.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/map.h"
#include "proto/nettrace_wire.h"

/* How many earlier owners of an address are weighed against each other. */
#define OVERLAPS_MAX 256

/* What one event says about a range of code. */
struct method {
	uint64_t start, end;
	uint64_t furthest_end; /* of this one and all that sort before it */
	uint64_t module_id;
	uint64_t time;
	bool holds_until_time;	/* an unload or a final rundown; otherwise it holds from then on */
	enum activity activity; /* of a leaf such as [blocked] */
	const char *name, *signature;
	char scope[];
};

/* One of the daemon's frames that has a location or is a callee, followed by its file's name. */
struct detailed_frame {
	struct frame frame;
	struct function function;
	struct location location;
	unsigned n_callees;
	char file[];
};

struct trace_reader {
	struct map binaries;	    /* by id */
	struct map detailed_frames; /* by address */
	struct map modules;	    /* names, by id */
	struct map own_methods;	    /* by address */
	struct method **ranges;	    /* the runtime's */
	size_t n_ranges, ranges_capacity;
	bool ranges_sorted;
	size_t n_bytes;
	/* What the latest item points to. */
	struct buffer text;
	struct trace_cause cause;
	struct labels labels;
};

static int charge(struct trace_reader *reader, size_t size)
{
	reader->n_bytes += size + sizeof(struct map_entry);
	if (reader->text.failed)
		return -ENOMEM;
	return reader->n_bytes > TRACE_READER_NAME_BYTES ? -EFBIG : 0;
}

static enum activity activity_of_frame(uint64_t address, const char *name)
{
	if (trace_address_kind(address) != FRAME_MARKER)
		return ACTIVITY_RUNNING;
	uint8_t stated = address >> TRACE_ADDRESS_ACTIVITY_SHIFT;
	if (stated > 0)
		return stated < ACTIVITY_ENDED ? stated : ACTIVITY_RUNNING;
	/* Traces of version 0.1.0 leave that byte at 0, and state the activity by name alone. */
	for (enum activity activity = ACTIVITY_BLOCKED; activity < ACTIVITY_ENDED; activity++)
		if (!strcmp(name, trace_activity_frame(activity)))
			return activity;
	return ACTIVITY_RUNNING;
}

static int add_method(struct trace_reader *reader, const struct nettrace_item *item,
		      struct cursor *in)
{
	cursor_u64(in); /* its id */
	uint64_t module_id = cursor_u64(in), start = cursor_u64(in), size = cursor_u32(in);
	cursor_u64(in); /* token and flags */
	wire_read_text(in, &reader->text);
	size_t name_offset = wire_read_text(in, &reader->text);
	size_t signature_offset = wire_read_text(in, &reader->text);
	if (in->failed || map_get(&reader->own_methods, start))
		return 0;
	int r = charge(reader, sizeof(struct method) + reader->text.size);
	if (r < 0)
		return r;

	_cleanup_free_ struct method *method = malloc(sizeof(*method) + reader->text.size);
	if (!method)
		return -ENOMEM;
	*method = (struct method){
		.start = start,
		.end = start + size,
		.module_id = module_id,
		.time = item->event.time,
		.holds_until_time = item->metadata->event_id == TRACE_EVENT_METHOD_END,
		.name = method->scope + name_offset,
		.signature = method->scope + signature_offset,
	};
	memcpy(method->scope, reader->text.bytes, reader->text.size);
	if (start >= TRACE_ADDRESS_BASE) {
		method->activity = activity_of_frame(start, method->name);
		r = map_put_pointer(&reader->own_methods, start, method);
	} else {
		r = ARRAY_RESERVE(reader->ranges, reader->ranges_capacity, reader->n_ranges + 1);
		if (r == 0)
			reader->ranges[reader->n_ranges++] = method;
		reader->ranges_sorted = false;
	}
	if (r == 0)
		method = NULL;
	return r;
}

static int add_module(struct trace_reader *reader, struct cursor *in)
{
	uint64_t id = cursor_u64(in);
	cursor_take(in, 2 * sizeof(uint64_t)); /* assembly and flags */
	wire_read_text(in, &reader->text);
	if (in->failed || map_get(&reader->modules, id))
		return 0;
	int r = charge(reader, reader->text.size);
	if (r < 0)
		return r;

	const char *base = (const char *)reader->text.bytes;
	for (const char *at = base; *at && id < TRACE_ADDRESS_BASE; at++)
		if (*at == '/' || *at == '\\')
			base = at + 1;
	const char *extension = strrchr(base, '.');
	bool assembly =
		extension && (!strcasecmp(extension, ".dll") || !strcasecmp(extension, ".exe"));
	char *name = strndup(base, assembly ? (size_t)(extension - base) : strlen(base));
	if (!name || map_put_pointer(&reader->modules, id, name) < 0) {
		free(name);
		return -ENOMEM;
	}
	return 0;
}

static int take_text(struct trace_reader *reader, struct cursor *in, enum trace_item_kind kind,
		     struct trace_item *out)
{
	wire_read_text(in, &reader->text);
	if (reader->text.failed)
		return -ENOMEM;
	if (!in->failed)
		*out = (struct trace_item){ kind, .text = (const char *)reader->text.bytes };
	return 0;
}

static int add_binary(struct trace_reader *reader, struct cursor *in)
{
	uint32_t id = cursor_u32(in);
	uint8_t kind = cursor_u8(in), origin = cursor_u8(in);
	wire_read_text(in, &reader->text);
	size_t id_offset = wire_read_text(in, &reader->text);
	if (in->failed || kind >= N_BINARY_KINDS || map_get(&reader->binaries, id))
		return 0;
	int r = charge(reader, sizeof(struct binary) + reader->text.size);
	if (r < 0)
		return r;

	struct binary *binary = malloc(sizeof(*binary) + reader->text.size);
	if (!binary || map_put_pointer(&reader->binaries, id, binary) < 0) {
		free(binary);
		return -ENOMEM;
	}
	const char *text = memcpy(binary + 1, reader->text.bytes, reader->text.size);
	*binary = (struct binary){ .hash = hash_bytes(kind, text, reader->text.size),
				   .kind = kind,
				   .origin = origin < N_ORIGINS ? origin : ORIGIN_UNKNOWN,
				   .name = text,
				   .id = text + id_offset,
				   .problem = "" };
	return 0;
}

/* `*out` stays as it is if no method has the address. */
static int add_detailed_frame(struct trace_reader *reader, uint64_t address, const char *file,
			      struct detailed_frame **out)
{
	struct function function;
	if (address < TRACE_ADDRESS_BASE ||
	    !trace_reader_find_function(reader, address, 0, &function))
		return 0;
	size_t size = sizeof(struct detailed_frame) + strlen(file) + 1;
	int r = charge(reader, size);
	if (r < 0)
		return r;
	struct detailed_frame *frame = calloc(1, size);
	if (!frame || map_put_pointer(&reader->detailed_frames, address, frame) < 0) {
		free(frame);
		return -ENOMEM;
	}
	frame->function = function;
	frame->frame = frame->function.frame = (struct frame){ .function = &frame->function };
	memcpy(frame->file, file, strlen(file));
	*out = frame;
	return 0;
}

/* A frame gets its location only once, and after its callee, so no chain of callees is a circle. */
static int add_location(struct trace_reader *reader, struct cursor *in)
{
	uint64_t address = cursor_u64(in);
	struct location location = { .binary = map_get_pointer(&reader->binaries, cursor_u32(in)) };
	location.token = cursor_u32(in);
	location.offset = cursor_u64(in);
	uint64_t callee_address = cursor_u64(in);
	bool is_inlined = cursor_u8(in);
	location.line = cursor_u32(in);
	wire_read_text(in, &reader->text);
	if (reader->text.failed)
		return -ENOMEM;
	if (in->failed || address == callee_address || map_get(&reader->detailed_frames, address))
		return 0;

	struct detailed_frame *frame = NULL;
	struct detailed_frame *callee = map_get_pointer(&reader->detailed_frames, callee_address);
	int r = callee ? 0 : add_detailed_frame(reader, callee_address, "", &callee);
	r = r ?: add_detailed_frame(reader, address, (const char *)reader->text.bytes, &frame);
	if (!frame)
		return r;
	if (callee && callee->n_callees < LOCATION_MAX_CALLEES) {
		location.callee = &callee->frame;
		location.is_inlined = is_inlined;
		frame->n_callees = callee->n_callees + 1;
	}
	location.file = frame->file;
	frame->location = location;
	frame->frame.location = &frame->location;
	return 0;
}

static int take_source(struct trace_reader *reader, struct cursor *in, struct trace_item *out)
{
	struct trace_source *source = &out->source;
	const char **texts[] = { &source->name, &source->pid,	  &source->host,
				 &source->pod,	&source->runtime, &source->build };
	size_t offsets[ARRAY_SIZE(texts)];
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		offsets[i] = wire_read_text(in, &reader->text);
	if (reader->text.failed)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = (const char *)reader->text.bytes + offsets[i];
	out->kind = in->failed ? TRACE_OTHER : TRACE_SOURCE;
	return 0;
}

static int take_thread_name(struct trace_reader *reader, struct cursor *in, struct trace_item *out)
{
	uint64_t tid = cursor_u64(in);
	int r = take_text(reader, in, TRACE_THREAD_NAME, out);
	out->tid = tid;
	return r;
}

static int take_thread(struct cursor *in, struct trace_item *out)
{
	out->thread.tid = cursor_u64(in);
	out->thread.source = cursor_u32(in);
	out->thread.start_unix_ns = cursor_u64(in);
	out->kind = in->failed ? TRACE_OTHER : TRACE_THREAD;
	return 0;
}

static int take_labels(struct trace_reader *reader, struct cursor *in, struct labels *out)
{
	size_t offsets[MAX_LABELS][2];
	out->count = cursor_u8(in);
	if (out->count > MAX_LABELS)
		cursor_fail(in);
	for (unsigned i = 0; i < out->count && !in->failed; i++)
		for (unsigned k = 0; k < 2; k++)
			offsets[i][k] = wire_read_text(in, &reader->text);
	if (reader->text.failed)
		return -ENOMEM;
	const char *text = (const char *)reader->text.bytes;
	for (unsigned i = 0; i < out->count && !in->failed; i++)
		out->items[i] = (struct label){ text + offsets[i][0], text + offsets[i][1] };
	return 0;
}

static int take_thread_labels(struct trace_reader *reader, struct cursor *in,
			      struct trace_item *out)
{
	out->tid = cursor_u64(in);
	int r = take_labels(reader, in, &reader->labels);
	out->kind = in->failed ? TRACE_OTHER : TRACE_THREAD_LABELS;
	out->labels = &reader->labels;
	return r;
}

/* A kind of event that a later release added is TRACE_OTHER. */
static int take_cause(struct trace_reader *reader, struct cursor *in, struct trace_item *out)
{
	struct trace_cause *cause = &reader->cause;
	uint8_t kind = cursor_u8(in);
	cause->source = cursor_u32(in);
	cause->from = cursor_u64(in);
	cause->until = cursor_u64(in);
	cause->tid = cursor_u64(in);
	cause->stack_id = cursor_u32(in);
	values_read(in, &cause->values);
	wire_read_text(in, &reader->text);
	int r = take_labels(reader, in, &reader->labels);
	if (r < 0 || in->failed || kind >= N_EVENT_KINDS || cause->from > cause->until)
		return r;
	cause->kind = kind;
	cause->thread_name = (const char *)reader->text.bytes;
	*out = (struct trace_item){ TRACE_CAUSE, .cause = cause, .labels = &reader->labels };
	return 0;
}

static int add_own_event(struct trace_reader *reader, uint32_t id, struct cursor *in,
			 struct trace_item *out)
{
	switch (id) {
	case TRACE_EVENT_NOTICE:
		return take_text(reader, in, TRACE_NOTICE, out);
	case TRACE_EVENT_CUT_SHORT:
		return take_text(reader, in, TRACE_CUT_SHORT, out);
	case TRACE_EVENT_BINARY:
		return add_binary(reader, in);
	case TRACE_EVENT_LOCATION:
		return add_location(reader, in);
	case TRACE_EVENT_THREAD_NAME:
		return take_thread_name(reader, in, out);
	case TRACE_EVENT_SOURCE:
		return take_source(reader, in, out);
	case TRACE_EVENT_CAUSE:
		return take_cause(reader, in, out);
	case TRACE_EVENT_THREAD_LABELS:
		return take_thread_labels(reader, in, out);
	case TRACE_EVENT_THREAD:
		return take_thread(in, out);
	default:
		return 0;
	}
}

int trace_reader_add(struct trace_reader *reader, const struct nettrace_item *item,
		     struct trace_item *out)
{
	*out = (struct trace_item){ .kind = TRACE_OTHER };
	if (item->kind != NETTRACE_EVENT)
		return 0;
	const char *provider = item->metadata->provider;
	uint32_t id = item->metadata->event_id;
	struct cursor in = cursor_over(item->event.payload, item->event.payload_size);
	buffer_clear(&reader->text);

	if (id == TRACE_EVENT_THREAD_SAMPLE && !strcmp(provider, PROVIDER_SAMPLER)) {
		uint32_t type = cursor_u32(&in);
		out->kind = in.failed ? TRACE_OTHER : TRACE_SAMPLE;
		out->sample_type = type <= SAMPLE_TYPE_MANAGED ? type : SAMPLE_TYPE_ERROR;
		const struct method *leaf =
			item->n_frames ? map_get_pointer(&reader->own_methods, item->stack[0])
				       : NULL;
		out->activity = leaf ? leaf->activity : ACTIVITY_RUNNING;
		return 0;
	}
	if (id == TRACE_EVENT_PROCESS_INFO && !strcmp(provider, TRACE_PROVIDER_EVENTPIPE))
		return take_text(reader, &in, TRACE_PROCESS, out);
	if (!strcmp(provider, TRACE_PROVIDER_NETTRACED))
		return add_own_event(reader, id, &in, out);

	bool rundown = !strcmp(provider, PROVIDER_RUNDOWN);
	if (!rundown && strcmp(provider, PROVIDER_RUNTIME) != 0)
		return 0;
	if (id == TRACE_EVENT_METHOD_START || id == TRACE_EVENT_METHOD_END)
		return add_method(reader, item, &in);
	if (id == TRACE_EVENT_MODULE_START ||
	    id == (rundown ? TRACE_EVENT_MODULE_END : TRACE_EVENT_MODULE_LOAD))
		return add_module(reader, &in);
	return 0;
}

static int compare_starts(const void *a, const void *b)
{
	uint64_t left = (*(struct method *const *)a)->start;
	uint64_t right = (*(struct method *const *)b)->start;
	return (left > right) - (left < right);
}

static void sort_ranges(struct trace_reader *reader)
{
	qsort(reader->ranges, reader->n_ranges, sizeof(*reader->ranges), compare_starts);
	uint64_t furthest = 0;
	for (size_t i = 0; i < reader->n_ranges; i++)
		reader->ranges[i]->furthest_end = furthest = MAX(furthest, reader->ranges[i]->end);
	reader->ranges_sorted = true;
}

/* If an address was reused, choose the next method to be unloaded, or else the last one loaded. */
static bool fits_better(const struct method *a, const struct method *b, uint64_t time)
{
	bool a_holds = a->holds_until_time ? a->time >= time : a->time <= time;
	bool b_holds = b->holds_until_time ? b->time >= time : b->time <= time;
	if (a_holds != b_holds)
		return a_holds;
	if (a->holds_until_time != b->holds_until_time)
		return a->holds_until_time;
	return (a->time < b->time) == (a->holds_until_time == a_holds);
}

static const struct method *find_range(struct trace_reader *reader, uint64_t address, uint64_t time)
{
	if (reader->n_ranges > 0 && !reader->ranges_sorted)
		sort_ranges(reader);
	size_t n_before =
		ARRAY_COUNT_LEADING(reader->n_ranges, i, reader->ranges[i]->start <= address);
	const struct method *best = NULL;
	for (size_t n = 1; n <= MIN(n_before, OVERLAPS_MAX); n++) {
		const struct method *method = reader->ranges[n_before - n];
		if (method->furthest_end <= address)
			break;
		if (address < method->end && (!best || fits_better(method, best, time)))
			best = method;
	}
	return best;
}

bool trace_reader_find_function(struct trace_reader *reader, uint64_t address, uint64_t time,
				struct function *out)
{
	const struct method *method = address >= TRACE_ADDRESS_BASE
					      ? map_get_pointer(&reader->own_methods, address)
					      : find_range(reader, address, time);
	if (!method)
		return false;
	enum frame_kind kind = trace_address_kind(address);
	const char *module = map_get_pointer(&reader->modules, method->module_id);
	*out = (struct function){
		.kind = kind,
		.module = module && kind != FRAME_MARKER ? module : "",
		.scope = method->scope,
		.name = method->name,
		.signature = method->signature,
	};
	const char *parts[] = { out->module, out->scope, out->name,
				strchrnul(out->signature, '(') };
	out->hash = kind;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		out->hash = hash_string(out->hash, parts[i]);
	return true;
}

const struct frame *trace_reader_find_frame(const struct trace_reader *reader, uint64_t address)
{
	const struct detailed_frame *known = map_get_pointer(&reader->detailed_frames, address);
	return known && known->frame.location ? &known->frame : NULL;
}

int trace_reader_new(struct trace_reader **out)
{
	*out = calloc(1, sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

void trace_reader_free(struct trace_reader *reader)
{
	if (!reader)
		return;
	struct map *maps[] = { &reader->modules, &reader->own_methods, &reader->binaries,
			       &reader->detailed_frames };
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
		MAP_FOREACH(entry, maps[i])
			free(entry->pointer);
		map_deinit(maps[i]);
	}
	for (size_t i = 0; i < reader->n_ranges; i++)
		free(reader->ranges[i]);
	free(reader->ranges);
	buffer_deinit(&reader->text);
	free(reader);
}
