#include "cli/profile/draft.h"

#include "base/array.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "cli/profile/naming.h"

#define PAGE_SHIFT 12
#define UNLOAD_MAX_PAGES 256

int draft_init(struct draft *draft, struct trace_reader *names, size_t max_items,
	       enum timeline timeline)
{
	*draft = (struct draft){ .names = names };
	return profile_new(&draft->profile, max_items, timeline);
}

void draft_deinit(struct draft *draft)
{
	profile_freep(&draft->profile);
	free(draft->unnamed);
	map_deinit(&draft->frame_by_code);
	map_deinit(&draft->state_by_stack);
	map_deinit(&draft->unloads_by_page);
}

static int remember(struct draft *draft, int frame, struct unnamed_frame unnamed)
{
	if (ARRAY_RESERVE(draft->unnamed, draft->unnamed_capacity, (size_t)frame + 1) < 0)
		return -ENOMEM;
	draft->unnamed[frame] = unnamed;
	return frame;
}

/* Makes [Shop] of the root frame [Shop, pid 12]. False if the address is of any other frame. */
static bool drop_pid(struct draft *draft, uint64_t address, struct buffer *name)
{
	struct function function;
	if (!draft->merges_processes || trace_address_kind(address) != FRAME_MARKER ||
	    !trace_reader_find_function(draft->names, address, 0, &function))
		return false;
	const char *pid = NULL;
	for (const char *at = function.name; (at = strstr(at, TRACE_ROOT_PID)); at++)
		pid = at;
	if (!pid)
		return false;
	buffer_append(name, function.name, pid - function.name);
	pid += strlen(TRACE_ROOT_PID);
	buffer_puts(name, pid + strspn(pid, "0123456789"));
	return true;
}

static int add_draft_frame(struct draft *draft, uint64_t address, uint64_t time)
{
	uint64_t n_unloads = map_get(&draft->unloads_by_page, address >> PAGE_SHIFT);
	uint64_t code = hash_mix(hash_mix(0, address), n_unloads);
	uint64_t known = map_get(&draft->frame_by_code, code);
	if (known)
		return (int)known - 1;
	if (draft->frame_by_code.count >= draft->profile->max_items)
		return -E2BIG;

	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	bool is_root = drop_pid(draft, address, &name);
	if (!is_root) /* not UTF-8, so that no real name equals it */
		buffer_printf(&name, "\xff%jx", (uintmax_t)code);
	const struct profile_frame rough = { .name = buffer_string(&name),
					     .kind = is_root ? FRAME_MARKER : FRAME_MANAGED };
	int frame = name.failed ? -ENOMEM : profile_add_frame(draft->profile, &rough);
	if (frame < 0)
		return frame;
	if (map_put(&draft->frame_by_code, code, frame + 1) < 0)
		return -ENOMEM;
	return remember(draft, frame, (struct unnamed_frame){ address, time });
}

int draft_add_stack(struct draft *draft, uint32_t root, const struct nettrace_item *item,
		    enum sample_type type, enum activity activity)
{
	uint64_t key = ((uint64_t)root << 32 | item->event.stack_id) * N_SAMPLE_TYPES + type;
	uint64_t known = map_get(&draft->state_by_stack, key);
	if (known && item->n_frames > 0)
		return (int)known - 1;

	struct profile_state state = { .node = root, .type = type, .activity = activity };
	size_t innermost = activity == ACTIVITY_RUNNING ? 0 : 1;
	for (size_t i = item->n_frames; i-- > innermost;) {
		int r = add_draft_frame(draft, item->stack[i], item->event.time);
		if (r >= 0)
			r = profile_add_node(draft->profile, state.node, r);
		if (r < 0)
			return r;
		state.node = r;
	}
	int index = profile_add_state(draft->profile, state);
	if (index >= 0 && item->n_frames > 0 && map_put(&draft->state_by_stack, key, index + 1) < 0)
		return -ENOMEM;
	return index;
}

int draft_copy_state(struct draft *draft, const struct draft *source, uint32_t index)
{
	const struct profile *old = source->profile;
	struct profile_state state = old->states[index];
	uint32_t path[PROFILE_MAX_DEPTH], depth = 0;
	for (; state.node != PROFILE_ROOT; state.node = old->nodes[state.node].parent)
		path[depth++] = old->nodes[state.node].frame;
	while (depth-- > 0) {
		const struct profile_frame *frame = &old->frames[path[depth]];
		int r = profile_add_frame(draft->profile, frame);
		if (r >= 0 && frame->kind != FRAME_MARKER)
			r = remember(draft, r, source->unnamed[path[depth]]);
		if (r >= 0)
			r = profile_add_node(draft->profile, state.node, r);
		if (r < 0)
			return r;
		state.node = r;
	}
	return profile_add_state(draft->profile, state);
}

void draft_forget_stack_ids(struct draft *draft)
{
	map_deinit(&draft->state_by_stack);
}

int draft_note_unload(struct draft *draft, const struct nettrace_event *unload)
{
	struct cursor in = cursor_over(unload->payload, unload->payload_size);
	cursor_take(&in, 2 * sizeof(uint64_t)); /* the method's and the module's ids */
	uint64_t start = cursor_u64(&in), size = cursor_u32(&in);
	if (in.failed || start >= TRACE_ADDRESS_BASE)
		return 0;
	uint64_t first = start >> PAGE_SHIFT;
	uint64_t last = MIN((start + size) >> PAGE_SHIFT, first + UNLOAD_MAX_PAGES);
	for (uint64_t page = first; page <= last; page++)
		if (map_put(&draft->unloads_by_page, page,
			    map_get(&draft->unloads_by_page, page) + 1) < 0)
			return -ENOMEM;
	draft_forget_stack_ids(draft);
	return draft->unloads_by_page.count > draft->profile->max_items ? -E2BIG : 0;
}

static const struct frame *find_frame(void *source, uint32_t index)
{
	struct draft *draft = source;
	struct function *found = &draft->found;
	const struct profile_frame *rough = &draft->profile->frames[index];
	if (rough->kind == FRAME_MARKER) {
		*found = (struct function)MARKER_FUNCTION(*found, 0, rough->name);
		return &found->frame;
	}
	const struct unnamed_frame *unnamed = &draft->unnamed[index];
	const struct frame *located = trace_reader_find_frame(draft->names, unnamed->address);
	if (located)
		return located;
	if (!trace_reader_find_function(draft->names, unnamed->address, unnamed->first_seen, found))
		*found = (struct function)MARKER_FUNCTION(*found, 0, "[unknown]");
	found->frame = (struct frame){ .function = found };
	return &found->frame;
}

int draft_name(struct draft *draft, const struct view *view, struct profile *profile)
{
	return naming_apply(view, &(struct rough_frames){ draft->profile, find_frame, draft },
			    profile);
}
