#include "daemon/runtime/coreclr/managed_code.h"

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/arch/arch.h"

#define FREEABLE_NAME_BITS 11
#define REUSE_REMEMBERED_NS (60 * NS_PER_SECOND)
#define OLDEST_SAMPLE_NS (10 * NS_PER_SECOND)

/* What a freeable address was last seen to hold. */
struct freeable_name {
	uint64_t start;
	const struct function *function;
	uint64_t since_ns; /* just after it was first read */
	uint64_t batch_ns; /* of the last batch that read it */
};

/* By the runtime's StubCodeBlockKind. */
static const char *const stub_block_names[] = {
	[1] = "JumpStub",
	[2] = "MethodEntryStub",
	[3] = "ReadyToRunHelperStub",
	[4] = "MethodEntryStub",
	[5] = "MethodEntryStub",
	[6] = "InterfaceDispatchStub",
	[7] = "InterfaceResolveStub",
	[8] = "InterfaceLookupStub",
	[9] = "VirtualCallStub",
};

void managed_code_deinit(struct managed_code *managed)
{
	code_map_deinit(&managed->map);
	clr_names_freep(&managed->names);
	map_deinit(&managed->by_start);
	body_cache_deinit(&managed->bodies);
	free(managed->freeable_names);
}

const struct function *managed_code_stub(struct managed_code *managed, const char *name)
{
	return function_intern(
		managed->functions,
		&(struct function){ .kind = FRAME_NATIVE, .module = "stubs", .name = name });
}

static const char *stub_name(const struct code_location *location)
{
	if (location->kind == CODE_PRECODE)
		return "MethodEntryStub";
	if (location->kind == CODE_IMPORT_THUNK)
		return "ReadyToRunImportThunk";
	if (location->stub_kind < ARRAY_SIZE(stub_block_names) &&
	    stub_block_names[location->stub_kind])
		return stub_block_names[location->stub_kind];
	return "RuntimeStub";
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
	if (managed->by_start.count >= MANAGED_CODE_MAX_METHODS)
		map_clear(&managed->by_start);
	(void)map_put_pointer(&managed->by_start, start_of(location), method.function);
}

static bool is_reusing_addresses(const struct managed_code *managed)
{
	return managed->last_reuse_ns &&
	       managed->batch_ns < managed->last_reuse_ns + REUSE_REMEMBERED_NS;
}

/*
 * The runtime recycles both the code and the MethodDesc of a dynamic method, so only the name
 * itself tells one from its successor. It is read again in each batch.
 */
static const struct freeable_name *read_freeable_name(struct managed_code *managed,
						      const struct code_location *location)
{
	uint64_t start = start_of(location);
	struct clr_method method;

	if (!managed->freeable_names)
		managed->freeable_names =
			calloc(1 << FREEABLE_NAME_BITS, sizeof(*managed->freeable_names));
	if (!managed->freeable_names)
		return NULL;
	struct freeable_name *seen =
		&managed->freeable_names[hash_mix(0, start) >> (64 - FREEABLE_NAME_BITS)];
	if (seen->start == start && seen->batch_ns == managed->batch_ns)
		return seen;
	/* The cache can confirm a name. A new one is read twice, where it would hide a change. */
	bool confirmed = seen->start == start && !is_reusing_addresses(managed) &&
			 read_name(managed, managed->map.memory, location, &method) == 0 &&
			 method.function == seen->function;
	if (!confirmed && read_name(managed, managed->live_memory, location, &method) < 0)
		return NULL;
	if (seen->start != start || seen->function != method.function) {
		uint64_t now = clock_now();
		if (seen->start == start)
			managed->last_reuse_ns = now;
		*seen = (struct freeable_name){ start, method.function, .since_ns = now };
	}
	seen->batch_ns = managed->batch_ns;
	return seen;
}

/* In a process that reuses addresses, a name holds only for samples taken after we first saw it. */
static int name_freeable_code(struct managed_code *managed, const struct code_location *location,
			      uint64_t time_ns, struct code *code)
{
	const struct freeable_name *seen = read_freeable_name(managed, location);
	if (!seen)
		return -ESTALE;
	bool dated = is_reusing_addresses(managed) &&
		     managed->batch_ns < seen->since_ns + OLDEST_SAMPLE_NS;
	code->function = seen->function;
	code->lifetime = dated ? CODE_FOR_SAMPLE : CODE_FOR_BATCH;
	return dated && time_ns < seen->since_ns ? -EBUSY : 0;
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
		if (address.is_return) /* stubs call nothing */
			return -ESTALE;
		code->function = managed_code_stub(managed, stub_name(location));
		code->rule = infer_rule(memory, address, SHAPE_STUB);
		return 0;
	}

	code->freeable = location->freeable;
	if (unwind_info_rule(memory, location->base, &location->function, address, &code->rule) < 0)
		code->lifetime = CODE_FOR_BATCH;
	if (location->freeable)
		return name_freeable_code(managed, location, time_ns, code);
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
	if (r == 0 || r == -ENOENT || r == -EBUSY)
		return r;
	return is_reusing_addresses(managed) ? -EBUSY : -ESTALE;
}
