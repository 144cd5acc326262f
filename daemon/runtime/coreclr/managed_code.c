#include "daemon/runtime/coreclr/managed_code.h"

#include "daemon/arch/arch.h"
#include "daemon/runtime/coreclr/stubs.h"

/* A map that has just grown is under half full. */
#define BYTES_PER_NAME (3 * sizeof(struct map_entry))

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
}

void managed_code_deinit(struct managed_code *managed)
{
	code_map_deinit(&managed->map);
	clr_names_freep(&managed->names);
	map_deinit(&managed->by_start);
	charge_release(&managed->by_start_memory);
	body_cache_deinit(&managed->bodies);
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
		       ? clr_names_method(managed->names, location->jit.method_desc, method)
		       : clr_names_ready_to_run(managed->names, &location->ready_to_run, method);
}

static void name_lasting_code(struct managed_code *managed, const struct code_location *location,
			      struct code *code)
{
	struct clr_method method;

	code->function = map_get_pointer(&managed->by_start, start_of(location));
	if (code->function)
		return;
	if (read_name(managed, managed->map.memory, location, &method) < 0) {
		code->function = function_marker(MARKER_UNKNOWN);
		code->lifetime = CODE_FOR_BATCH;
		return;
	}
	code->function = method.function;
	size_t count = managed->by_start.count;
	if (count >= MANAGED_CODE_MAX_METHODS ||
	    charge_cover(&managed->by_start_memory, count * BYTES_PER_NAME) < 0)
		map_deinit(&managed->by_start);
	(void)map_put_pointer(&managed->by_start, start_of(location), method.function);
}

static const struct freeable_method *read_freeable_name(struct managed_code *managed,
							const struct code_location *location)
{
	uint64_t start = start_of(location), batch_ns = managed->freeable.batch_ns;
	struct freeable_method *entry = freeable_entry(&managed->freeable, start);
	struct clr_method method;

	if (!entry || (entry->start == start && entry->batch_ns == batch_ns))
		return entry;
	/*
	 * Cached memory can confirm a known name. A new name is read twice to rule out a mix of two
	 * methods, and that needs live memory.
	 */
	if (entry->start != start ||
	    read_name(managed, managed->map.memory, location, &method) < 0 ||
	    method.function != entry->function) {
		if (read_name(managed, managed->live_memory, location, &method) < 0)
			return NULL;
		freeable_update(&managed->freeable, entry, start, location, &method);
	}
	entry->batch_ns = batch_ns;
	return entry;
}

static int name_freeable_code(struct managed_code *managed, const struct code_location *location,
			      struct code_address address, uint64_t time_ns, struct code *code)
{
	const struct freeable_method *method = read_freeable_name(managed, location);
	if (!method)
		return -ESTALE;
	code->function = method->function;
	code->valid_from_ns =
		freeable_valid_from(method, address, location->base + location->function.end);
	return time_ns < code->valid_from_ns ? -EBUSY : 0;
}

static void remember_body(struct managed_code *managed, const struct code_location *location,
			  struct code_address address, const struct function *function)
{
	struct body body = { .base = location->base,
			     .function = function,
			     .extent = location->function };
	if (unwind_info_body_rule(managed->map.memory, location->base, &location->function,
				  &body.rule, &body.prolog_size) == 0)
		body_cache_add(&managed->bodies, code_address_inside(address), &body);
}

static bool recall_body(struct managed_code *managed, struct code_address address,
			struct code *code)
{
	const struct target_memory *memory = managed->map.memory;
	const struct body *body = body_cache_find(&managed->bodies, code_address_inside(address));
	if (!body)
		return false;
	uint64_t begin = body->base + body->extent.begin, end = body->base + body->extent.end;
	*code = (struct code){ .function = body->function, .lifetime = CODE_LASTING };
	if (address.pc - begin < body->prolog_size)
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
	name_lasting_code(managed, location, code);
	if (code->lifetime == CODE_LASTING)
		remember_body(managed, location, address, code->function);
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
