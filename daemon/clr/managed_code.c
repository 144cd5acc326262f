#include "daemon/clr/managed_code.h"

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/clr/inference.h"

#define SIGHTING_BITS 11
/* Code that was seen this recently may still be what a sample of this batch ran. */
#define CONTESTED_NS (100 * NS_PER_MS)

/* What a freeable address was last seen to hold. Times are those of batches. */
struct sighting {
	uint64_t start;
	const struct function *function;
	uint64_t first_ns, last_ns;
	bool contested; /* it took over from other code just before `first_ns` */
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
	free(managed->sightings);
}

const struct function *managed_code_stub(struct managed_code *managed, const char *name)
{
	return function_intern(
		managed->functions,
		&(struct function){ .kind = FUNCTION_NATIVE, .module = "stubs", .name = name });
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

static int read_name(struct managed_code *managed, const struct code_location *location,
		     struct clr_method *method)
{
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
	if (read_name(managed, location, &method) < 0) {
		code->function = function_marker(MARKER_UNKNOWN);
		code->transient = true;
		return;
	}
	code->function = method.function;
	if (managed->by_start.count >= MANAGED_CODE_MAX_METHODS)
		map_clear(&managed->by_start);
	(void)map_put_pointer(&managed->by_start, start_of(location), method.function);
}

/*
 * The runtime recycles both the code and the MethodDesc of a dynamic method, so only the name
 * itself tells one from its successor. It is read again in each batch.
 */
static int name_freeable_code(struct managed_code *managed, const struct code_location *location,
			      struct code *code)
{
	uint64_t start = start_of(location), now = managed->batch_ns;

	if (!managed->sightings)
		managed->sightings = calloc(1 << SIGHTING_BITS, sizeof(*managed->sightings));
	if (!managed->sightings)
		return -ENOMEM;
	struct sighting *seen = &managed->sightings[hash_mix(0, start) >> (64 - SIGHTING_BITS)];
	if (seen->start != start || seen->last_ns != now) {
		struct clr_method method;
		if (read_name(managed, location, &method) < 0)
			return -ESTALE;
		bool replaced = seen->start == start && seen->function != method.function;
		if (replaced)
			managed->last_reuse_ns = now;
		if (replaced || seen->start != start)
			*seen = (struct sighting){
				.start = start,
				.function = method.function,
				.first_ns = now,
				.contested = replaced && now - seen->last_ns < CONTESTED_NS,
			};
		seen->last_ns = now;
	}
	code->function = seen->function;
	code->unproven = seen->first_ns == now;
	return code->unproven && seen->contested ? -EBUSY : 0;
}

int managed_code_find(struct managed_code *managed, struct code_address address, struct code *code)
{
	const struct target_memory *memory = managed->map.memory;
	struct code_location location;

	int r = code_map_find(&managed->map, code_address_inside(address), &location);
	if (r < 0)
		return r == -ENOENT ? r : -ESTALE;

	if (location.kind != CODE_JIT && location.kind != CODE_READY_TO_RUN) {
		if (address.is_return) /* stubs call nothing */
			return -ESTALE;
		*code = (struct code){
			.function = managed_code_stub(managed, stub_name(&location)),
			.rule = infer_rule(memory, address, SHAPE_STUB),
			.transient = location.freeable,
		};
		return 0;
	}

	*code = (struct code){
		.freeable = location.freeable,
		.funclet = location.kind == CODE_JIT && location.jit.funclet,
	};
	if (unwind_record_rule(memory, location.base, &location.function, address, &code->rule) < 0)
		code->transient = true;
	if (location.freeable)
		return name_freeable_code(managed, &location, code);
	name_lasting_code(managed, &location, code);
	return 0;
}
