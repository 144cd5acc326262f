#include "daemon/requests/task_types.h"

#include <fnmatch.h>

#define COMPILER_SERVICES "System.Runtime.CompilerServices"
#define KESTREL_REQUEST "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.Http.HttpProtocol"
#define MAX_BASES 8 /* between a task's type and Task */
#define RESUME_INFO_ADDRESS 8
#define BYTES_PER_TYPE (sizeof(struct task_type) + sizeof(struct frame *[MACHINE_KEPT_STATES]))

/* What the framework's types stand for. Any other is shown by its own name. */
static const struct {
	const char *pattern, *what;
} awaitables[] = {
	{ "DelayPromise*", "delay" },
	{ "PeriodicTimer", "timer" },
	{ "State", "timer" },
	{ "TaskNode", "semaphore" },
	{ "WhenAllPromise*", "WhenAll" },
	{ "*WhenAnyPromise*", "WhenAny" },
	{ "CompleteOnInvokePromise*", "WhenAny" },
	{ "UnwrapPromise*", "Task.Run" },
	{ "AwaitableSocketAsyncEventArgs", "socket" },
	{ "DefaultPipeReader", AWAITED_PIPE_DATA },
	{ "DefaultPipeWriter", "room in a pipe" },
	{ "*AsyncOperation*", "channel" },
	{ "Task", "task" },
	{ "Task`1", "task" },
};

/* An address at which there is no type has this entry. */
static struct task_type no_type;

static void forget(struct task_types *types)
{
	MAP_FOREACH(entry, &types->by_address)
		if (entry->pointer != &no_type)
			free(entry->pointer);
	map_deinit(&types->by_address);
	map_deinit(&types->resumptions);
	charge_release(&types->memory);
	types->has_passing_entries = false;
}

void task_types_deinit(struct task_types *types)
{
	forget(types);
}

void task_types_start_batch(struct task_types *types)
{
	if (types->has_passing_entries ||
	    types->by_address.count + types->resumptions.count >= TASK_TYPES_MAX)
		forget(types);
}

bool function_runs_requests(const struct function *function)
{
	static const char machine[] = "+<ProcessRequests>";
	const size_t length = strlen(KESTREL_REQUEST);
	if (strncmp(function->scope, KESTREL_REQUEST, length) != 0)
		return false;
	const char *rest = function->scope + length;
	return *rest ? !strncmp(rest, machine, strlen(machine))
		     : !strcmp(function->name, "ProcessRequests");
}

const struct frame *await_marker(const struct runtime_context *context, const char *what)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	buffer_printf(&text, AWAIT_FRAME_PREFIX "%s]", what);
	const struct function wanted = { .kind = FRAME_MARKER, .name = buffer_string(&text) };
	return &function_intern(context->functions, &wanted)->frame;
}

bool task_types_learn_probe(struct heap *heap)
{
	struct request_probe *probe = heap->probe;
	heap_begin(heap);
	/* The runtime loads these when a method of its own kind is first suspended. */
	if (!probe->link_type && heap->lookup.layout->async_flags != LAYOUT_ABSENT) {
		probe->continuation_type =
			heap_find_type(heap, 0, COMPILER_SERVICES, "Continuation");
		probe->link_type =
			heap_find_type(heap, 0, COMPILER_SERVICES, "RuntimeAsyncTaskContinuation");
		heap_learn_field(heap, probe->continuation_type, FIELD_CONTINUATION_NEXT);
		heap_learn_field(heap, probe->continuation_type, FIELD_CONTINUATION_RESUME);
		heap_learn_field(heap, probe->link_type, FIELD_LINK_WAITER);
	}
	if (probe->task_type)
		return true;
	uint64_t task = heap_find_type(heap, 0, "System.Threading.Tasks", "Task");
	uint64_t context = heap_find_type(heap, 0, "System.Threading", "ExecutionContext");
	probe->action_type = heap_find_type(heap, 0, "System", "Action");
	if (!task || !context || !probe->action_type)
		return false;
	heap_learn_field(heap, probe->action_type, FIELD_ACTION_TARGET);
	for (enum request_field field = FIELD_TASK_FLAGS; field <= FIELD_TASK_WAITER; field++)
		heap_learn_field(heap, task, field);
	heap_learn_field(heap, context, FIELD_CONTEXT_VALUES);
	heap_learn_field(heap, heap_find_type(heap, 0, "System.Threading", "Thread"),
			 FIELD_THREAD_CONTEXT);
	probe->thread_handle = heap->clr.layout->thread_object_handle;
	probe->task_bytes = heap_count_words(heap, task) * sizeof(uint64_t);
	probe->task_type = heap_failed(heap) ? 0 : task;
	return probe->task_type;
}

/* `shift` is where the state machine would start, if it had an object's first word. */
static void read_machine(struct heap *heap, const struct type *machine, uint32_t shift,
			 struct task_type *out)
{
	uint32_t state = heap_offset(heap, machine->address, "<>1__state");
	uint32_t builder = heap_offset(heap, machine->address, "<>t__builder");
	out->machine_type = machine->address;
	out->state_offset = state ? shift + state : 0;
	out->builder_offset = builder ? shift + builder : 0;
	for (unsigned i = 1; i <= MACHINE_MAX_AWAITERS; i++) {
		char name[16];
		snprintf(name, sizeof(name), "<>u__%u", i);
		uint32_t offset = heap_offset(heap, machine->address, name);
		if (!offset)
			break;
		/* An awaiter with no fields, as that of Task.Yield(), may lie anywhere. */
		if (offset % sizeof(uint64_t) == 0)
			out->awaiter_offsets[out->n_awaiters++] = shift + offset;
	}
	out->frame =
		heap_failed(heap) ? NULL : managed_code_find_await(heap->clr.code, machine, -1);
	if (!out->frame)
		reader_fail(&heap->lookup.reader, -ENOENT);
	else if (function_runs_requests(out->frame->function))
		out->request_offset = shift + heap_offset(heap, machine->address, "<>4__this");
}

static void read_awaitable(struct heap *heap, const struct type *type, const char *name,
			   struct task_type *out)
{
	bool is_framework = !strncmp(type->module.name, "System.", strlen("System."));
	const char *what = name;
	for (size_t i = 0; i < ARRAY_SIZE(awaitables) && what == name && is_framework; i++)
		if (fnmatch(awaitables[i].pattern, name, 0) == 0)
			what = awaitables[i].what;
	out->marker = await_marker(heap->context, what);
	out->is_socket = !strcmp(what, "socket");
	out->is_unwrapper = !strcmp(what, "Task.Run");
	if (!strcmp(name, "CancellationPromise`1"))
		out->inner_offset = heap_offset(heap, type->address, "_task");
	/* MVC boxes the awaiter of an action, whose first field is the task. */
	if (is_framework && type_is_value(type) && strstr(name, "TaskAwaiter"))
		out->inner_offset = sizeof(uint64_t);
}

static void read_type(struct heap *heap, uint64_t address, struct task_type *out)
{
	struct type type, machine;
	type_read(&heap->lookup, address, &type);
	struct type_name name = heap_type_name(heap, address);
	out->n_words = heap_count_words(heap, address);
	for (uint64_t base = address, i = 0; base && i < MAX_BASES && !out->is_task; i++) {
		out->is_task = base == heap->probe->task_type;
		base = heap_word(heap, base + TYPE_PARENT_OFFSET);
	}
	if (heap_failed(heap))
		return;
	uint32_t offset = strstr(name.text, "StateMachineBox`")
				  ? heap_offset(heap, address, "StateMachine")
				  : 0;
	if (offset) {
		out->kind = TASK_BOX;
		type_read_last_argument(&heap->lookup, &type, &machine);
		if (type_is_value(&machine))
			read_machine(heap, &machine, offset - sizeof(uint64_t), out);
		else
			out->machine_offset = offset;
		/* BPF reports only the box's type, and that is enough to name the method. */
		if (out->machine_offset && !heap_failed(heap))
			out->frame = managed_code_find_await(heap->clr.code, &machine, -1);
	} else if (name.text[0] == '<' && heap_offset(heap, address, "<>t__builder")) {
		out->kind = TASK_MACHINE;
		read_machine(heap, &type, 0, out);
	} else if (!strcmp(name.text, "RuntimeAsyncTask`1")) {
		out->kind = TASK_RUNTIME;
	} else {
		read_awaitable(heap, &type, name.text, out);
	}
}

const struct task_type *task_types_find(struct task_types *types, struct heap *heap,
					uint64_t address)
{
	const struct task_type *known = map_get_pointer(&types->by_address, address);
	size_t count = types->by_address.count;
	if (known || !address || heap_failed(heap) || count >= TASK_TYPES_MAX)
		return known == &no_type ? NULL : known;
	types->memory.payer = process_payer(heap->context->process);
	types->memory.resource = RESOURCE_MEMORY;
	_cleanup_free_ struct task_type *type = calloc(1, BYTES_PER_TYPE);
	if (!type || charge_cover(&types->memory, (count + 1) * BYTES_PER_TYPE) < 0)
		return NULL;

	/* A failure here says that this is no type, and not that the caller's walk has failed. */
	struct lookup walk = heap->lookup;
	heap_forgive(heap);
	read_type(heap, address, type);
	struct lookup attempt = TAKE(heap->lookup, walk);
	types->has_passing_entries |= attempt.collectible;
	if (attempt.reader.error) {
		map_put_pointer(&types->by_address, address, &no_type);
		return NULL;
	}
	return map_put_pointer(&types->by_address, address, type) < 0 ? NULL : TAKE_PTR(type);
}

const struct frame *task_type_await_frame(const struct task_type *type, struct heap *heap,
					  int32_t state)
{
	if (state < 0 || state >= MACHINE_KEPT_STATES)
		return type->frame;
	const struct frame **frame = (const struct frame **)&type->awaits[state];
	if (!*frame) {
		struct type machine;
		type_read(&heap->lookup, type->machine_type, &machine);
		if (!heap_failed(heap))
			*frame = managed_code_find_await(heap->clr.code, &machine, state);
	}
	return *frame ?: type->frame;
}

const struct frame *task_types_resumption(struct task_types *types, struct heap *heap,
					  uint64_t resume_info)
{
	const struct frame *frame = map_get_pointer(&types->resumptions, resume_info);
	struct code code;
	uint64_t pc;
	if (frame || memory_read_u64(&heap->memory, resume_info + RESUME_INFO_ADDRESS, &pc) < 0 ||
	    !pc)
		return frame;
	if (managed_code_find(heap->clr.code, (struct code_address){ .pc = pc }, UINT64_MAX,
			      &code) < 0)
		return frame_marker(MARKER_UNKNOWN);
	frame = code.frame ?: &code.function->frame;
	if (code.lifetime == CODE_LASTING && types->resumptions.count < TASK_TYPES_MAX)
		map_put_pointer(&types->resumptions, resume_info, frame);
	return frame;
}
