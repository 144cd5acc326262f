#include "cli/profile/system_trace.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/secrets.h"
#include "cli/profile/naming.h"
#include "proto/trace.h"
#include "proto/universal.h"

/* A place at this address is the root frame of its process. No code can be mapped there. */
#define PROCESS_ROOT UINT64_MAX

/* What a frame of `by_address` stands for, unless it is a marker. */
struct place {
	uint64_t address, first_seen;
	uint32_t pid;
};

struct system_trace {
	struct universal *universal;
	struct slice slice;
	struct profile *by_address;
	struct place *places; /* by frame */
	size_t places_capacity;
	struct map state_by_stack; /* the index plus one */
	uint32_t first_pid;
	bool has_several_processes, has_waits;
	struct function found; /* what was last looked up */
	struct buffer found_name;
};

int system_trace_new(struct system_trace **out, size_t max_items, enum timeline timeline,
		     const struct slice *slice)
{
	_cleanup_(system_trace_freep) struct system_trace *trace = calloc(1, sizeof(*trace));
	if (!trace || universal_new(&trace->universal) < 0 ||
	    profile_new(&trace->by_address, max_items, timeline) < 0)
		return -ENOMEM;
	trace->slice = *slice;
	*out = TAKE_PTR(trace);
	return 0;
}

void system_trace_free(struct system_trace *trace)
{
	universal_freep(&trace->universal);
	profile_freep(&trace->by_address);
	free(trace->places);
	buffer_deinit(&trace->found_name);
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
	int frame = profile_add_frame(trace->by_address,
				      &(struct profile_frame){ .name = key, .kind = FRAME_NATIVE });
	if (frame < 0)
		return frame;
	if ((size_t)frame == n_known)
		trace->places[frame] = place;
	return profile_add_node(trace->by_address, parent, frame);
}

static int add_state(struct system_trace *trace, uint32_t root, const struct nettrace_item *item,
		     const struct universal_sample *sample)
{
	const struct nettrace_event *event = &item->event;
	uint64_t key =
		hash_mix(hash_mix(hash_mix(0, root), (uint64_t)event->pid << 32 | event->stack_id),
			 (uint64_t)sample->generation * N_ACTIVITIES + sample->activity);
	uint64_t known = map_get(&trace->state_by_stack, key);
	if (known)
		return (int)known - 1;
	struct place place = { PROCESS_ROOT, event->time, event->pid };
	int r = add_call(trace, root, place, sample->generation);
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
		     const struct nettrace_item *item, uint64_t time_ns, uint64_t from_ns,
		     uint64_t until_ns)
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
	uint64_t end_ns = MIN(time_ns + weight_ns(header, &sample), until_ns);
	if (trace->by_address->max_items == 0 || end_ns < MAX(time_ns, from_ns))
		return 1;
	trace->first_pid = trace->first_pid ?: item->event.pid;
	trace->has_several_processes |= item->event.pid != trace->first_pid;
	trace->has_waits |= sample.activity != ACTIVITY_RUNNING;
	const struct profile_thread thread = { item->event.tid, .name = "" };
	int index = profile_add_thread(trace->by_address, &thread);
	if (index < 0 || !slice_takes(&trace->slice, &thread))
		return index < 0 ? index : 1;
	r = slice_add_root(&trace->slice, trace->by_address, &thread);
	if (r >= 0)
		r = add_state(trace, r, item, &sample);
	if (r >= 0)
		r = profile_add_time(trace->by_address, r, index, MAX(time_ns, from_ns) - from_ns,
				     end_ns - from_ns);
	return r < 0 ? r : 1;
}

static const struct frame *find_frame(void *source, uint32_t index)
{
	struct system_trace *trace = source;
	struct function *found = &trace->found;
	const struct profile_frame *rough = &trace->by_address->frames[index];
	const struct place *place = rough->kind == FRAME_MARKER ? NULL : &trace->places[index];
	*found = (struct function)MARKER_FUNCTION(*found, 0, place ? "[unknown]" : rough->name);
	if (place && place->address == PROCESS_ROOT) {
		if (!trace->has_several_processes)
			return NULL;
		buffer_clear(&trace->found_name);
		buffer_printf(
			&trace->found_name, "[%s",
			universal_process_name(trace->universal, place->pid, place->first_seen));
		if (!trace->slice.merges_processes)
			buffer_printf(&trace->found_name, TRACE_ROOT_PID "%u", place->pid);
		buffer_u8(&trace->found_name, ']');
		found->name = buffer_string(&trace->found_name);
	} else if (place) {
		universal_find_function(trace->universal, place->pid, place->address,
					place->first_seen, found);
		found->frame = (struct frame){ .function = found };
	}
	return &found->frame;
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
	_cleanup_(buffer_deinit) struct buffer title = { 0 };
	secrets_mask_line(&title, trace->has_several_processes
					  ? "Several processes"
					  : universal_process_name(trace->universal,
								   trace->first_pid, UINT64_MAX));
	int r = profile_add_text(profile, PROFILE_NOTICES, "%s", buffer_string(&notices))
			?: profile_add_text(profile, PROFILE_TITLE, "%s", buffer_string(&title));
	return notices.failed || title.failed || trace->found_name.failed ? -ENOMEM : r;
}

int system_trace_name(struct system_trace *trace, const struct view *view, struct profile *profile)
{
	struct profile *raw = trace->by_address;
	for (size_t i = 0; i < raw->n_states; i++) {
		struct profile_state *state = &raw->states[i];
		const struct frame *leaf = find_frame(trace, raw->nodes[state->node].frame);
		bool is_managed = leaf && leaf->function->kind == FRAME_MANAGED;
		state->type = is_managed ? SAMPLE_TYPE_MANAGED : SAMPLE_TYPE_EXTERNAL;
	}
	return naming_apply(view, &(struct rough_frames){ raw, find_frame, trace }, profile)
		       ?: describe(trace, profile);
}
