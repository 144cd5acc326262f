#include "daemon/runtime/mono/code.h"

#include "base/array.h"
#include "base/clock.h"
#include "daemon/runtime/mono/code_table.h"
#include "daemon/runtime/mono/layout.h"

void mono_code_init(struct mono_code *managed, const struct runtime_context *context, int minor)
{
	struct charge memory = { process_payer(context->process), RESOURCE_MEMORY, 0 };
	*managed = (struct mono_code){ .context = context, .aot.memory = memory, .memory = memory };
	managed->fault_gap = minor == MONO_OLDEST_MINOR ? MONO_FAULT_GAP_IN_6_8 : 0;
	mono_names_init(&managed->names, context);
}

static void forget(struct mono_code *managed, size_t from, size_t until)
{
	for (size_t i = from; i < until; i++) {
		managed->n_bytes -= mono_method_size(managed->methods[i]);
		free(managed->methods[i]);
	}
	if (from < until)
		memmove(managed->methods + from, managed->methods + until,
			(managed->count - until) * sizeof(struct mono_method *));
	managed->count -= until - from;
}

void mono_code_deinit(struct mono_code *managed)
{
	forget(managed, 0, managed->count);
	free(TAKE_PTR(managed->methods));
	charge_release(&managed->memory);
	mono_aot_deinit(&managed->aot);
	mono_names_deinit(&managed->names);
}

static bool has_plausible_method(const struct target_memory *memory, uint64_t table)
{
	struct reader reader = { .memory = memory };
	struct mono_table_walk walk = { .table = table };
	struct mono_entry entry;

	while (mono_table_next(&reader, &walk, &entry))
		if (entry.owner && !(entry.bits & MONO_ENTRY_IS_TRAMPOLINE) &&
		    mono_method_is_plausible(memory, entry.owner))
			return true;
	return false;
}

int mono_code_start(struct mono_code *managed, const struct runtime *runtime,
		    const struct mono_globals *globals, struct runtime_info *info)
{
	const struct target_memory *memory = managed->context->memory;
	const struct mono_domain *root = &managed->domains.by_id[0];

	if (managed->unwind_list)
		return 0;
	managed->globals = *globals;
	managed->domains = (struct mono_domains){ 0 };
	mono_domains_refresh(&managed->domains, memory, globals, clock_now());
	if (root->table && has_plausible_method(memory, root->table))
		managed->unwind_list = mono_find_unwind_list(memory, runtime, root->table);
	if (!managed->unwind_list)
		return runtime_explain(info, -EAGAIN,
				       "its table of code is empty, or not laid out as in "
				       "Mono %d.%d to %d.%d",
				       MONO_MAJOR, MONO_OLDEST_MINOR, MONO_MAJOR,
				       MONO_NEWEST_MINOR);
	/* No sample is older than this, so what was unloaded before does not matter. */
	managed->domains.unloaded_ns = 0;
	return 0;
}

static void forget_other_domains(struct mono_code *managed)
{
	size_t n_kept = 0;
	for (size_t i = 0; i < managed->count; i++) {
		struct mono_method *method = managed->methods[i];
		if (method->can_be_unloaded)
			continue;
		managed->methods[i] = managed->methods[n_kept];
		managed->methods[n_kept++] = method;
	}
	forget(managed, n_kept, managed->count);
}

void mono_code_refresh(struct mono_code *managed, uint64_t now_ns)
{
	const struct target_memory *memory = managed->context->cached_memory;

	if (!managed->unwind_list)
		return;
	managed->batch_ns = now_ns;
	if (mono_domains_refresh(&managed->domains, memory, &managed->globals, now_ns))
		forget_other_domains(managed);
	mono_aot_refresh(&managed->aot, memory, managed->globals.root_domain);
}

static size_t count_ending_by(const struct mono_code *managed, uint64_t address)
{
	return ARRAY_COUNT_LEADING(
		managed->count, i,
		managed->methods[i]->body.start + managed->methods[i]->body.size <= address);
}

static struct mono_method *recall(const struct mono_code *managed, uint64_t address)
{
	size_t i = count_ending_by(managed, address);
	return i < managed->count && managed->methods[i]->body.start <= address
		       ? managed->methods[i]
		       : NULL;
}

/* Reads the rest of a method, which takes the place of those that it overlaps. */
static struct mono_method *add(struct mono_code *managed, struct reader *reader,
			       const struct mono_body *body, const struct mono_name *name)
{
	_cleanup_free_ struct mono_method *method =
		mono_method_new(reader, managed->context->functions, body, name);
	if (!method)
		return NULL;
	size_t list_bytes = managed->capacity * sizeof(struct mono_method *);
	if (managed->count == MONO_CODE_MAX_METHODS || managed->n_bytes > MONO_CODE_MAX_BYTES ||
	    charge_cover(&managed->memory, managed->n_bytes + list_bytes) < 0)
		forget(managed, 0, managed->count);
	if (reader_fail(reader,
			ARRAY_RESERVE(managed->methods, managed->capacity, managed->count + 1)) < 0)
		return NULL;

	size_t at = count_ending_by(managed, body->start), end = at;
	while (end < managed->count && managed->methods[end]->body.start < body->start + body->size)
		end++;
	forget(managed, at, end);
	memmove(managed->methods + at + 1, managed->methods + at,
		(managed->count++ - at) * sizeof(struct mono_method *));
	managed->n_bytes += mono_method_size(method);
	return managed->methods[at] = TAKE_PTR(method);
}

/* With --aot=full there are instantiations and wrappers too, which have only their ELF symbol. */
static void name_by_symbol(struct mono_code *managed, struct reader *reader, uint64_t address,
			   struct mono_name *name)
{
	struct native_view *natives = managed->context->natives;
	struct native_code native;

	if (natives && (native_view_find(natives, address, managed->batch_ns, &native) ||
			(native_view_rescan(natives) &&
			 native_view_find(natives, address, managed->batch_ns, &native))))
		*name = (struct mono_name){ .function = native.function };
	else
		reader_fail(reader, -ENOENT);
}

/* NULL for a stub, and when the reader fails. */
static struct mono_method *read_precompiled(struct mono_code *managed, struct reader *reader,
					    struct mono_aot_image *image, uint64_t address)
{
	struct mono_body body;
	struct mono_name name;
	uint32_t index;

	if (!mono_aot_find_method(&managed->aot, reader, image, address, &body, &index))
		return NULL;
	if (!mono_name_row(&managed->names, reader, image->image, index + 1, &name) &&
	    !reader->error)
		name_by_symbol(managed, reader, address, &name);
	return add(managed, reader, &body, &name);
}

static bool is_same_method(const struct mono_method *known, const struct mono_entry *entry,
			   const struct mono_name *name)
{
	return known && known->owner == entry->owner && known->body.start == entry->start &&
	       known->body.size == entry->size && known->name.function == name->function;
}

/* Works out since when a dynamic method that has just been read has been at `address`. */
static void date_dynamic_method(struct reader reader, const struct mono_domain *domain,
				const struct mono_table_walk *walk, uint64_t address,
				struct mono_method *method)
{
	bool is_new = !method->first_seen_ns, has_same_table = walk->table == domain->table;
	uint64_t stamp = mono_table_stamp(&reader, walk), now = clock_now();

	if (is_new) {
		method->first_seen_ns = now;
		method->since_ns = has_same_table ? domain->table_since_ns : now;
	}
	bool kept_its_table = has_same_table && domain->table_since_ns <= method->batch_ns;
	if (TAKE(method->stamp, stamp) == stamp && (kept_its_table || !method->has_predecessor))
		return;
	/* Where methods come and go, even one that looks the same may have come back. */
	if (method->has_predecessor || mono_table_has_tombstone(&reader, walk->table, address) ||
	    reader.error) {
		method->has_predecessor = true;
		method->since_ns = now;
	}
}

/* NULL if the domain has no code there, and when the reader fails. */
static struct mono_method *read_compiled(struct mono_code *managed, struct reader *reader,
					 const struct mono_domain *domain, uint64_t address)
{
	struct mono_table_walk walk = { .table = reader_u64(
						reader, domain->address + MONO_DOMAIN_CODE_TABLE) };
	struct mono_method *method = recall(managed, address);
	struct mono_entry entry;
	struct mono_name name;

	if (!mono_table_find(reader, &walk, address, &entry) || entry.bits & MONO_ENTRY_IS_AOT)
		return NULL;
	bool is_trampoline = entry.bits & MONO_ENTRY_IS_TRAMPOLINE;
	(is_trampoline ? mono_name_trampoline : mono_name_method)(&managed->names, reader,
								  entry.owner, &name);
	if (reader->error || !is_same_method(method, &entry, &name)) {
		struct mono_body body =
			mono_entry_body(reader, &walk, &entry, managed->unwind_list);
		bool has_predecessor = method;
		if (!(method = add(managed, reader, &body, &name)))
			return NULL;
		method->owner = entry.owner;
		method->is_trampoline = is_trampoline;
		method->can_be_unloaded = domain->address != managed->globals.root_domain;
		method->has_predecessor = has_predecessor;
		method->since_ns = managed->domains.unloaded_ns;
	}
	if (name.is_dynamic)
		date_dynamic_method(*reader, domain, &walk, address, method);
	method->batch_ns = managed->batch_ns;
	return method;
}

static struct mono_method *search_domains(struct mono_code *managed,
					  const struct target_memory *memory, uint64_t address)
{
	size_t n_reads = 0;
	for (size_t id = 0; id < managed->domains.n_ids && n_reads < MONO_CODE_MAX_SEARCH_READS;
	     id++) {
		const struct mono_domain *domain = &managed->domains.by_id[id];
		struct reader reader = { .memory = memory };
		struct mono_method *method =
			domain->address ? read_compiled(managed, &reader, domain, address) : NULL;
		if (method)
			return method;
		n_reads += reader.n_reads;
	}
	return NULL;
}

/* False once the process has gone, when its methods are still known but not their instructions. */
static bool has_code(const struct target_memory *memory, uint64_t address)
{
	uint8_t byte;
	return memory_read(memory, address, &byte, sizeof(byte)) == 0;
}

static int describe(struct mono_code *managed, struct mono_method *method,
		    struct code_address address, uint64_t time_ns, struct code *code)
{
	const struct target_memory *memory = managed->context->cached_memory;
	bool freeable = method->can_be_unloaded || method->name.is_dynamic;

	*code = (struct code){
		.lifetime = freeable ? CODE_FOR_BATCH : CODE_LASTING,
		.freeable = freeable,
		.first_seen_ns = method->first_seen_ns,
		.valid_from_ns = MAX(method->since_ns, freeable ? managed->domains.unloaded_ns : 0),
	};
	/* A return address that follows no call is an instruction that has faulted. */
	bool has_faulted = address.is_return && has_code(memory, address.pc) &&
			   !can_be_return_address(memory, address.pc);
	address.is_return &= !has_faulted;
	mono_method_describe(method, managed->context->functions, address, code);
	if (has_faulted && code->rule.kind == RULE_EXACT && code->rule.cfa_base == REGISTER_SP) {
		code->rule.cfa_offset += managed->fault_gap;
		code->rule.kind = RULE_INFERRED;
	}
	if (code->rule.kind == RULE_NONE)
		code->rule = infer_rule(memory, address, SHAPE_GENERATED);
	return time_ns < code->valid_from_ns ? -EBUSY : 0;
}

/* Where the name cannot be read, the instructions still lead to the caller. */
static int describe_unnamed(struct mono_code *managed, struct code_address address, bool is_stub,
			    struct code *code)
{
	*code = (struct code){
		.function = is_stub ? stub_function(managed->context->functions, "aot_stub")
				    : function_marker(MARKER_UNKNOWN),
		.rule = infer_rule(managed->context->cached_memory, address,
				   is_stub ? SHAPE_STUB : SHAPE_GENERATED),
		.lifetime = CODE_FOR_BATCH,
	};
	return 0;
}

int mono_code_find(struct mono_code *managed, struct code_address address, uint64_t time_ns,
		   struct code *code)
{
	const struct runtime_context *context = managed->context;
	uint64_t inside = code_address_inside(address);
	struct mono_aot_image *image = mono_aot_find_image(&managed->aot, inside);
	struct mono_method *method = recall(managed, inside);
	struct reader reader = { .memory = context->cached_memory };

	if (method && (!method->name.is_dynamic || method->batch_ns == managed->batch_ns))
		return describe(managed, method, address, time_ns, code);
	if (image) {
		method = read_precompiled(managed, &reader, image, inside);
		/* With --aot=full the trampolines are in the image, and in the table too. */
		if (!method && address.is_return)
			method = search_domains(managed, context->cached_memory, inside);
		return method ? describe(managed, method, address, time_ns, code)
			      : describe_unnamed(managed, address,
						 !reader.error && !address.is_return, code);
	}

	bool was_known = method;
	/* The cache may hold parts of a table from before and after a change. */
	method = search_domains(managed, context->cached_memory, inside)
			 ?: search_domains(managed, context->memory, inside);
	if (method)
		return describe(managed, method, address, time_ns, code);
	return was_known ? -ESTALE : -ENOENT;
}
