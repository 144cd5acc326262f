#include "daemon/runtime/coreclr/managed_code.h"

#include "daemon/arch/arch.h"
#include "daemon/runtime/coreclr/stubs.h"

/* Both maps are under half full when they have just grown, and the allocator adds a header. */
#define OVERHEAD_PER_METHOD (7 * sizeof(struct map_entry))
/* Keeps a method that has been freed apart from lasting code that takes its address. */
#define KEY_IS_FREEABLE (UINT64_C(1) << 63)

void managed_code_init(struct managed_code *managed, const struct runtime *runtime,
		       const struct clr_layout *layout, const struct runtime_context *context)
{
	*managed = (struct managed_code){
		.map = { .layout = layout, .memory = context->cached_memory },
		.live_memory = context->memory,
		.functions = context->functions,
		.by_start_memory = { process_payer(context->process), RESOURCE_MEMORY, 0 },
		.freeable = { .runtime = runtime, .layout = layout, .memory = context->memory },
	};
	clr_lines_init(&managed->lines, context);
}

static void forget_methods(struct managed_code *managed)
{
	body_cache_deinit(&managed->bodies);
	MAP_FOREACH(entry, &managed->by_start)
		free(entry->pointer);
	map_deinit(&managed->by_start);
	map_deinit(&managed->by_definition);
	managed->n_method_bytes = 0;
	charge_release(&managed->by_start_memory);
}

void managed_code_deinit(struct managed_code *managed)
{
	code_map_deinit(&managed->map);
	forget_methods(managed);
	clr_lines_deinit(&managed->lines);
	freeable_deinit(&managed->freeable);
}

static uint64_t start_of(const struct code_location *location)
{
	return location->kind == CODE_JIT ? location->jit.start
					  : location->base + location->function.begin;
}

static int read_name(struct managed_code *managed, const struct target_memory *memory,
		     const struct code_location *location, struct clr_method *method)
{
	managed->name_memory = *memory;
	return location->kind == CODE_JIT
		       ? clr_names_method(managed->lines.names, location->jit.method_desc, method)
		       : clr_names_ready_to_run(managed->lines.names, &location->ready_to_run,
						method);
}

static uint64_t key_of(const struct code_location *location)
{
	return start_of(location) | (location->freeable ? KEY_IS_FREEABLE : 0);
}

/* Replaces what was known of freeable code there. NULL when out of memory. */
static struct compiled_method *remember_method(struct managed_code *managed,
					       const struct code_location *location,
					       const struct clr_method *named)
{
	size_t count = managed->by_start.count;
	if (count >= MANAGED_CODE_MAX_METHODS || managed->n_method_bytes > MANAGED_CODE_MAX_BYTES ||
	    charge_cover(&managed->by_start_memory,
			 managed->n_method_bytes + count * OVERHEAD_PER_METHOD) < 0)
		forget_methods(managed);

	_cleanup_free_ struct compiled_method *old =
		map_get_pointer(&managed->by_start, key_of(location));
	if (old) {
		managed->n_method_bytes -= compiled_method_size(old);
		map_remove(&managed->by_start, key_of(location));
	}
	_cleanup_free_ struct compiled_method *method =
		clr_lines_read_method(&managed->lines, location, named);
	if (!method || map_put_pointer(&managed->by_start, key_of(location), method) < 0)
		return NULL;
	managed->n_method_bytes += compiled_method_size(method);
	return TAKE_PTR(method);
}

static void set_frame(struct managed_code *managed, struct compiled_method *method,
		      struct code_address address, struct code *code)
{
	managed->name_memory = *managed->map.memory;
	code->frame = clr_lines_find_frame(&managed->lines, method, address);
	code->function = code->frame->function;
}

const struct frame *managed_code_find_await(struct managed_code *managed,
					    const struct type *machine, int32_t state)
{
	managed->name_memory = *managed->map.memory;
	return clr_lines_find_await(&managed->lines, machine, state);
}

static void remember_body(struct managed_code *managed, const struct code_location *location,
			  struct code_address address, struct compiled_method *method)
{
	struct body body = { .base = location->base,
			     .method = method,
			     .extent = location->function };
	if (unwind_info_body_rule(managed->map.memory, location->base, &location->function,
				  &body.rule, &body.prolog_size) == 0)
		body_cache_add(&managed->bodies, code_address_inside(address), &body);
}

/* A hot method is compiled three or four times, and its name need be read only once. */
static struct compiled_method *read_lasting_method(struct managed_code *managed,
						   const struct code_location *location)
{
	const struct compiled_method *earlier =
		location->kind == CODE_JIT
			? map_get_pointer(&managed->by_definition, location->jit.method_desc)
			: NULL;
	struct clr_method named;

	managed->name_memory = *managed->map.memory;
	if (earlier)
		named = earlier->definition;
	else if (read_name(managed, managed->map.memory, location, &named) < 0)
		return NULL;
	struct compiled_method *method = remember_method(managed, location, &named);
	if (method && !named.dynamic && !named.collectible)
		(void)map_put_pointer(&managed->by_definition, named.address, method);
	return method;
}

static void name_lasting_code(struct managed_code *managed, const struct code_location *location,
			      struct code_address address, struct code *code)
{
	struct compiled_method *method = map_get_pointer(&managed->by_start, key_of(location))
						 ?: read_lasting_method(managed, location);
	if (!method) {
		code->function = function_marker(MARKER_UNKNOWN);
		code->lifetime = CODE_FOR_BATCH;
		return;
	}
	set_frame(managed, method, address, code);
	if (code->lifetime == CODE_LASTING)
		remember_body(managed, location, address, method);
}

static struct compiled_method *read_freeable_method(struct managed_code *managed,
						    const struct code_location *location,
						    struct freeable_method *entry)
{
	struct compiled_method *method = map_get_pointer(&managed->by_start, key_of(location));
	uint64_t start = start_of(location), batch_ns = managed->freeable.batch_ns;
	struct clr_method named;

	if (method && entry->start == start && entry->batch_ns == batch_ns)
		return method;
	/*
	 * Cached memory can confirm a known name. A new name is read twice to rule out a mix of two
	 * methods, and that needs live memory.
	 */
	if (entry->start != start ||
	    read_name(managed, managed->map.memory, location, &named) < 0 ||
	    !freeable_holds(entry, start, &named)) {
		if (read_name(managed, managed->live_memory, location, &named) < 0)
			return NULL;
		freeable_update(&managed->freeable, entry, start, location, &named);
	}
	entry->batch_ns = batch_ns;
	return remember_method(managed, location, &named);
}

static int name_freeable_code(struct managed_code *managed, const struct code_location *location,
			      struct code_address address, uint64_t time_ns, struct code *code)
{
	struct freeable_method *entry = freeable_entry(&managed->freeable, start_of(location));
	struct compiled_method *method =
		entry ? read_freeable_method(managed, location, entry) : NULL;
	if (!method)
		return -ESTALE;
	set_frame(managed, method, address, code);
	code->first_seen_ns = entry->first_seen_ns;
	code->valid_from_ns =
		freeable_valid_from(entry, address, location->base + location->function.end);
	return time_ns < code->valid_from_ns ? -EBUSY : 0;
}

static bool recall_body(struct managed_code *managed, struct code_address address,
			struct code *code)
{
	const struct target_memory *memory = managed->map.memory;
	const struct body *body = body_cache_find(&managed->bodies, code_address_inside(address));
	if (!body)
		return false;
	uint64_t begin = body->base + body->extent.begin, end = body->base + body->extent.end;
	*code = (struct code){ .lifetime = CODE_LASTING };
	set_frame(managed, body->method, address, code);
	if (address.pc - begin < body->prolog_size ||
	    (UNWIND_INFO_HAS_EPILOGS && !address.is_return))
		return unwind_info_rule(memory, body->base, &body->extent, address, &code->rule) ==
		       0;
	if (address.is_return || !epilog_rule(memory, address.pc, begin, end, &code->rule))
		code->rule = body->rule;
	return true;
}

static int describe(struct managed_code *managed, const struct code_location *location,
		    struct code_address address, uint64_t time_ns, struct code *code)
{
	const struct target_memory *memory = managed->map.memory;

	*code = (struct code){ .lifetime = location->freeable ? CODE_FOR_BATCH : CODE_LASTING };
	if (location->kind != CODE_JIT && location->kind != CODE_READY_TO_RUN) {
		if (address.is_return) /* Stubs call nothing, so other code was here. */
			return -ESTALE;
		code->function = stub_function(managed->functions,
					       stub_name_in_map(managed->map.layout, location));
		code->rule = infer_rule(memory, address, SHAPE_STUB);
		return 0;
	}

	code->freeable = location->freeable;
	if (unwind_info_rule(memory, location->base, &location->function, address, &code->rule) < 0)
		code->lifetime = CODE_FOR_BATCH;
	if (location->freeable)
		return name_freeable_code(managed, location, address, time_ns, code);
	name_lasting_code(managed, location, address, code);
	return 0;
}

int managed_code_find(struct managed_code *managed, struct code_address address, uint64_t time_ns,
		      struct code *code)
{
	struct code_location location;

	if (recall_body(managed, address, code))
		return 0;
	int r = code_map_find(&managed->map, code_address_inside(address), &location);
	r = r ?: describe(managed, &location, address, time_ns, code);
	return r == 0 || r == -ENOENT || r == -EBUSY ? r : -ESTALE;
}
