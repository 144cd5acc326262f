#include "cli/profile/system_trace.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "proto/universal.h"

/* A place at this address is the root frame of its process. No code can be mapped there. */
#define PROCESS_ROOT UINT64_MAX

/* What a frame of `by_address` stands for. */
struct place {
	uint64_t address, first_seen;
	uint32_t pid;
};

struct system_trace {
	struct universal *universal;
	struct profile *by_address;
	struct place *places; /* by frame */
	size_t places_capacity;
	struct map state_by_stack; /* the index plus one */
	uint32_t first_pid;
	bool has_several_processes, has_waits;
};

int system_trace_new(struct system_trace **out, size_t max_items, bool with_timeline)
{
	_cleanup_(system_trace_freep) struct system_trace *trace = calloc(1, sizeof(*trace));
	if (!trace || universal_new(&trace->universal) < 0 ||
	    profile_new(&trace->by_address, max_items, with_timeline) < 0)
		return -ENOMEM;
	*out = TAKE_PTR(trace);
	return 0;
}

void system_trace_free(struct system_trace *trace)
{
	universal_freep(&trace->universal);
	profile_freep(&trace->by_address);
	free(trace->places);
	map_deinit(&trace->state_by_stack);
	free(trace);
}

static int add_call(struct system_trace *trace, uint32_t parent, struct place place,
		    uint32_t generation)
{
	char key[48];
	snprintf(key, sizeof(key), "%x %x %jx", place.pid, generation, (uintmax_t)place.address);
	size_t n_known = trace->by_address->n_frames;
	if (ARRAY_RESERVE(trace->places, trace->places_capacity, n_known + 1) < 0)
		return -ENOMEM;
	int frame = profile_add_frame(trace->by_address, key, FRAME_NATIVE);
	if (frame < 0)
		return frame;
	if ((size_t)frame == n_known)
		trace->places[frame] = place;
	return profile_add_node(trace->by_address, parent, frame);
}

static int add_state(struct system_trace *trace, const struct nettrace_item *item,
		     const struct universal_sample *sample)
{
	const struct nettrace_event *event = &item->event;
	uint64_t key = hash_mix(hash_mix(0, (uint64_t)event->pid << 32 | event->stack_id),
				(uint64_t)sample->generation * N_ACTIVITIES + sample->activity);
	uint64_t known = map_get(&trace->state_by_stack, key);
	if (known)
		return (int)known - 1;
	struct place place = { PROCESS_ROOT, event->time, event->pid };
	int r = add_call(trace, PROFILE_ROOT, place, sample->generation);
	for (size_t i = item->n_frames; r >= 0 && i-- > 0;) {
		place.address = MIN(item->stack[i], PROCESS_ROOT - 1);
		r = add_call(trace, r, place, sample->generation);
	}
	if (r >= 0)
		r = profile_add_state(
			trace->by_address,
			(struct profile_state){ .node = r, .activity = sample->activity });
	if (trace->state_by_stack.count >= trace->by_address->max_items)
		map_clear(&trace->state_by_stack);
	return r >= 0 && map_put(&trace->state_by_stack, key, r + 1) < 0 ? -ENOMEM : r;
}

static uint64_t weight_ns(const struct nettrace_header *header,
			  const struct universal_sample *sample)
{
	unsigned __int128 weight = sample->weight;
	if (sample->activity == ACTIVITY_RUNNING)
		weight *= header->sampling_rate_ns ?: SYSTEM_TRACE_DEFAULT_INTERVAL_NS;
	else
		weight = weight * NS_PER_SECOND / header->ticks_per_second;
	return MIN(weight, INT64_MAX);
}

int system_trace_add(struct system_trace *trace, const struct nettrace_header *header,
		     const struct nettrace_item *item, uint64_t time_ns)
{
	if (item->kind == NETTRACE_SEQUENCE_POINT)
		map_deinit(&trace->state_by_stack);
	if (item->kind != NETTRACE_EVENT)
		return 0;
	struct universal_sample sample;
	int r = universal_add(trace->universal, item, &sample);
	/* Process 0 is a CPU that has nothing to do. */
	if (r <= 0 || item->event.pid == 0)
		return MIN(r, 0);
	if (trace->by_address->max_items == 0)
		return 1;
	trace->first_pid = trace->first_pid ?: item->event.pid;
	trace->has_several_processes |= item->event.pid != trace->first_pid;
	trace->has_waits |= sample.activity != ACTIVITY_RUNNING;
	r = add_state(trace, item, &sample);
	if (r >= 0)
		r = profile_add_time(trace->by_address, r, item->event.tid, time_ns,
				     time_ns + weight_ns(header, &sample));
	return r < 0 ? r : 1;
}

static int add_named_frame(struct system_trace *trace, const struct place *place,
			   struct profile *profile)
{
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	struct function function = { .kind = FRAME_MARKER };
	if (place->address == PROCESS_ROOT)
		buffer_printf(
			&name, "[%s, pid %u]",
			universal_process_name(trace->universal, place->pid, place->first_seen),
			place->pid);
	else if (universal_find_function(trace->universal, place->pid, place->address,
					 place->first_seen, &function))
		trace_function_text(&name, &function);
	else
		buffer_puts(&name, "[unknown]");
	const char *text = buffer_string(&name);
	return name.failed ? -ENOMEM : profile_add_frame(profile, text, function.kind);
}

static int describe(const struct system_trace *trace, struct profile *profile)
{
	_cleanup_(buffer_deinit) struct buffer notices = { 0 };
	buffer_puts(&notices, "in a trace of collect-linux, Managed means that the innermost frame "
			      "is managed code");
	if (trace->has_waits)
		buffer_puts(&notices,
			    "; a wait is there only if it began and ended during the trace");
	if (universal_lacks_jit_names(trace->universal))
		buffer_puts(&notices,
			    "; the file does not name the code that shows as managed!?, so "
			    "start the program with DOTNET_PerfMapEnabled=3");
	profile->notices = strdup(buffer_string(&notices));
	profile->title = strdup(
		trace->has_several_processes
			? "Several processes"
			: universal_process_name(trace->universal, trace->first_pid, UINT64_MAX));
	return profile->notices && profile->title && !notices.failed ? 0 : -ENOMEM;
}

int system_trace_name(struct system_trace *trace, bool managed_only, struct profile *profile)
{
	struct profile *raw = trace->by_address;
	_cleanup_free_ uint32_t *frame_map = calloc(raw->n_frames + 1, sizeof(*frame_map));
	if (!frame_map)
		return -ENOMEM;
	for (size_t i = 0; i < raw->n_frames; i++) {
		int r = add_named_frame(trace, &trace->places[i], profile);
		if (r < 0)
			return r;
		bool is_needless =
			trace->places[i].address == PROCESS_ROOT && !trace->has_several_processes;
		frame_map[i] = is_needless ? PROFILE_NO_FRAME : (uint32_t)r;
	}
	for (size_t i = 0; i < raw->n_states; i++) {
		struct profile_state *state = &raw->states[i];
		uint32_t leaf = frame_map[raw->nodes[state->node].frame];
		bool is_managed =
			leaf != PROFILE_NO_FRAME && profile->frames[leaf].kind == FRAME_MANAGED;
		state->type = is_managed ? SAMPLE_TYPE_MANAGED : SAMPLE_TYPE_EXTERNAL;
	}
	return profile_take_calls(profile, raw, frame_map, managed_only)
		       ?: describe(trace, profile);
}
