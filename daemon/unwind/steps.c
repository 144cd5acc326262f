#include "daemon/unwind/steps.h"

#include "base/clock.h"
#include "daemon/arch/arch.h"
#include "daemon/unwind/work_markers.h"

#define FIRST_N_SETS 128
/* The lock is nearly always free again in less time than a sleep and a wake-up would take. */
#define LOCK_SPIN_NS (100 * NS_PER_US)
#define SET_BYTES (STEPS_PER_SET * sizeof(struct step))

_Static_assert(sizeof(struct step) == 32, "a set is two cache lines");
_Static_assert(N_RUNTIME_WORK <= 8, "a step has three bits for it");

static struct step *new_table(size_t n_sets)
{
	struct step *table = aligned_alloc(SET_BYTES, n_sets * SET_BYTES);
	return table ? memset(table, 0, n_sets * SET_BYTES) : NULL;
}

int steps_init(struct steps *steps)
{
	steps->n_sets = FIRST_N_SETS;
	steps->seed = clock_now();
	steps->batch = 1;
	steps->memory = (struct charge){ process_payer(steps->process), RESOURCE_MEMORY, 0 };
	steps->table = new_table(steps->n_sets);
	return steps->table ? 0 : -ENOMEM;
}

void steps_deinit(struct steps *steps)
{
	free(TAKE_PTR(steps->table));
	charge_release(&steps->memory);
	generated_code_deinit(&steps->generated_code);
}

void steps_forget(struct steps *steps)
{
	memset(steps->table, 0, steps->n_sets * SET_BYTES);
	steps->count = 0;
}

void steps_start_batch(struct steps *steps, uint64_t now_ns)
{
	steps->batch_ns = now_ns;
	steps->valid_from_ns = 0;
	if (++steps->batch < STEPS_WHILE_MAPPED)
		return;
	steps_forget(steps);
	steps->batch = 1;
}

void steps_follow_modules(struct steps *steps)
{
	unsigned n_changes = native_view_count_changes(steps->natives);
	if (TAKE(steps->n_module_changes, n_changes) == n_changes)
		return;
	for (size_t i = 0; i < steps->n_sets * STEPS_PER_SET; i++)
		if (steps->table[i].last_batch == STEPS_WHILE_MAPPED)
			steps->table[i].last_batch = steps->batch;
}

void steps_start_sample(struct steps *steps, uint64_t time_ns)
{
	if (time_ns < steps->valid_from_ns)
		steps_start_batch(steps, steps->batch_ns);
}

static struct step *find_entry(const struct steps *steps, uint64_t wanted_key, uint64_t key)
{
	struct step *set = steps_set(steps, key);
	for (size_t i = 0; i < STEPS_PER_SET; i++)
		if (set[i].key == wanted_key)
			return &set[i];
	return NULL;
}

/* Each set splits in two, so every entry finds room. Without memory, the table stays as it is. */
static void grow(struct steps *steps)
{
	if (charge_set(&steps->memory, 2 * steps->n_sets * SET_BYTES) < 0)
		return;
	struct step *grown = new_table(2 * steps->n_sets);
	if (!grown)
		return;
	_cleanup_free_ struct step *old = steps->table;
	size_t n_old = steps->n_sets * STEPS_PER_SET;
	steps->table = grown;
	steps->n_sets *= 2;
	for (size_t i = 0; i < n_old; i++)
		if (old[i].key)
			*find_entry(steps, 0, old[i].key) = old[i];
}

static struct step *make_room(struct steps *steps, uint64_t key)
{
	size_t capacity = steps->n_sets * STEPS_PER_SET;
	if (steps->count >= capacity / 2 && capacity < STEPS_MAX)
		grow(steps);

	struct step *entry = find_entry(steps, 0, key);
	if (entry) {
		steps->count++;
		return entry;
	}
	struct step *set = steps_set(steps, key);
	for (size_t i = 0; i < STEPS_PER_SET; i++)
		if (!set[i].frame || (set[i].last_batch < steps->batch - 1))
			return &set[i];
	return &set[hash_mix(key, steps->batch) % STEPS_PER_SET];
}

static int16_t reduce_place(const struct cfi_saved *saved, bool *simple)
{
	if (saved->kind == SAVED_UNCHANGED)
		return PLACE_UNCHANGED;
	if (saved->kind == SAVED_NOWHERE)
		return PLACE_LOST;
	*simple &= saved->kind == SAVED_AT_CFA && saved->offset < 0;
	return saved->offset;
}

static struct frame_rule reduce_rule(const struct cfi_rule *full)
{
	if (full->kind == CFA_OUTERMOST)
		return (struct frame_rule){ .kind = RULE_OUTERMOST };

	const struct cfi_saved *sp = &full->saved[REGISTER_SP];
	bool simple = full->kind == CFA_REGISTER && !full->signal_frame &&
		      (sp->kind == SAVED_NOWHERE || sp->kind == SAVED_UNCHANGED);
	struct frame_rule rule = { .cfa_base = full->base, .cfa_offset = full->offset };
	rule.return_place = reduce_place(&full->saved[REGISTER_RETURN_ADDRESS], &simple);
	/* Where calls push the return address, any other place marks a frame that no call made. */
	simple &= HAS_LINK_REGISTER ? rule.return_place != PLACE_LOST
				    : rule.return_place == -(int)sizeof(uint64_t);
	rule.fp_place = reduce_place(&full->saved[REGISTER_FP], &simple);
	rule.second_base_place = reduce_place(&full->saved[REGISTER_SECOND_BASE], &simple);
	rule.kind = simple ? RULE_EXACT : RULE_CFI;
	return rule;
}

static bool find_native(struct steps *steps, struct code_address address, uint64_t time_ns,
			struct code *code)
{
	uint64_t inside = code_address_inside(address);
	struct native_code native;

	if (runtime_set_has_precompiled(steps->runtimes, inside) ||
	    !native_view_find(steps->natives, inside, time_ns, &native))
		return false;
	*code = (struct code){
		.function = native.function,
		.rule = native.rule ? reduce_rule(native.rule)
				    : infer_rule(&steps->pages->memory, address, SHAPE_FUNCTION),
	};
	/* A thread in the system call that ends a signal trampoline has the next function's pc. */
	if (code->rule.kind == RULE_SIGNAL &&
	    !can_be_return_address(&steps->pages->memory, address.pc) &&
	    native_view_find(steps->natives, address.pc - 1, time_ns, &native)) {
		code->function = native.function;
		inside = address.pc - 1;
	}
	struct runtime *runtime = runtime_set_owner(steps->runtimes, inside);
	if (!runtime)
		code->lifetime = native_view_saw_unloading(steps->natives) ? CODE_FOR_SAMPLE
				 : native.is_watched			   ? CODE_WHILE_MAPPED
									   : CODE_FOR_BATCH;
	else if (runtime->kind->amend_code)
		runtime->kind->amend_code(runtime, address, native.function_start, code);
	if (native.awaits_lines)
		code->lifetime = MAX(code->lifetime, CODE_FOR_BATCH);
	code->frame = native_view_locate(steps->natives, inside, time_ns, code->function);
	code->work = native.work ?: runtime ? work_of_function(code->function) : WORK_NONE;
	return true;
}

/*
 * For code that is in no ELF module and in no runtime's map. Unless a runtime claims it as a stub,
 * it is another JIT's and has no name, but its instructions still show where it returns to.
 */
static bool find_generated(struct steps *steps, struct code_address address, struct code *code)
{
	const struct target_memory *memory = &steps->pages->memory;
	const char *mapping = generated_code_find(&steps->generated_code, steps->process, memory,
						  code_address_inside(address), steps->batch_ns);
	if (!mapping)
		return false;
	const struct function *stub = runtime_set_name_stub(steps->runtimes, address.pc, mapping);
	/* A stub calls nothing, so a return address there belongs to a method that was freed. */
	if (address.is_return && (stub || !can_be_return_address(memory, address.pc)))
		return false;
	*code = (struct code){
		.function = stub ?: function_marker(MARKER_UNKNOWN),
		.rule = infer_rule(memory, address, stub ? SHAPE_STUB : SHAPE_GENERATED),
		.lifetime = CODE_FOR_BATCH,
	};
	return true;
}

/* Returns the result of the runtimes' find_code(). `code` is always filled in. */
static int find_code(struct steps *steps, struct code_address address, uint64_t time_ns,
		     struct code *code)
{
	if (find_native(steps, address, time_ns, code))
		return -ENOENT;
	int r = runtime_set_owner(steps->runtimes, code_address_inside(address))
			? -ENOENT
			: runtime_set_find_code(steps->runtimes, address, time_ns, code);
	if (r == 0) {
		if (!code->work && code->function)
			code->work = work_of_function(code->function);
		return 0;
	}
	if (r == -ENOENT) {
		bool generated = find_generated(steps, address, code);
		if (generated && code->function->kind != FRAME_MARKER)
			return r;
		/* A library that was loaded from a memory file looks like generated code. */
		if ((native_view_rescan(steps->natives) &&
		     find_native(steps, address, time_ns, code)) ||
		    generated)
			return r;
	}
	bool depends_on_time = r == -EBUSY || native_view_saw_unloading(steps->natives);
	*code = (struct code){ .lifetime = depends_on_time ? CODE_FOR_SAMPLE : CODE_FOR_BATCH };
	return r;
}

/* Freeable code must have been seen in the last batch, because it may since have been replaced. */
static bool stands_in_after_exit(const struct steps *steps, const struct step *old)
{
	return steps->pages->source_gone && old->frame && old->last_batch != 0 &&
	       (!(old->flags & STEP_FREEABLE) || old->last_batch == steps->batch - 1);
}

static struct step *resolve(struct steps *steps, struct code_address address, uint64_t time_ns)
{
	uint64_t key = steps_key(address);
	struct step *step = find_entry(steps, key, key);
	struct code code;

	int r = find_code(steps, address, time_ns, &code);
	if (step && r != -EBUSY && (!code.function || code.lifetime != CODE_LASTING) &&
	    stands_in_after_exit(steps, step)) {
		step->last_batch = steps->batch;
		return step;
	}

	steps->valid_from_ns = MAX(steps->valid_from_ns, code.valid_from_ns);
	steps->freeable_ns = code.freeable ? steps->batch_ns : steps->freeable_ns;
	steps->new_freeable_ns = MAX(steps->new_freeable_ns, code.first_seen_ns);
	const uint32_t last_batches[] = { [CODE_LASTING] = STEPS_LASTING,
					  [CODE_WHILE_MAPPED] = STEPS_WHILE_MAPPED,
					  [CODE_FOR_BATCH] = steps->batch,
					  [CODE_FOR_SAMPLE] = 0 };
	step = step ?: make_room(steps, key);
	*step = (struct step){
		.key = key,
		.frame = code.frame
				 ?: code.function ? &code.function->frame
						  : NULL,
		.last_batch = last_batches[code.lifetime],
		.rule = code.rule,
		.flags = (r != -ENOENT ? STEP_MANAGED_HEAP : 0) |
			 (code.freeable ? STEP_FREEABLE : 0) | (r == -EBUSY ? STEP_TOO_NEW : 0),
		.work = code.work,
	};
	return step;
}

void steps_lock(struct steps *steps)
{
	if (!steps->shared || TAKE(steps->has_lock, true) ||
	    pthread_mutex_trylock(steps->lock) == 0)
		return;
	for (uint64_t until_ns = clock_now() + LOCK_SPIN_NS; clock_now() < until_ns;)
		if (pthread_mutex_trylock(steps->lock) == 0)
			return;
	pthread_mutex_lock(steps->lock);
}

void steps_unlock(struct steps *steps)
{
	if (TAKE(steps->has_lock, false))
		pthread_mutex_unlock(steps->lock);
}

/* The threads are at different samples, so the shared table is told the time with each question. */
static struct steps *lock_shared(struct steps *steps, uint64_t time_ns)
{
	steps_lock(steps);
	steps_start_sample(steps->shared, time_ns);
	return steps->shared;
}

static struct step *copy_shared(struct steps *steps, struct code_address address, uint64_t time_ns)
{
	struct step copy = *steps_find(lock_shared(steps, time_ns), address, time_ns);
	steps->valid_from_ns = MAX(steps->valid_from_ns, steps->shared->valid_from_ns);
	if (copy.rule.kind == RULE_CFI)
		copy.last_batch = 0; /* so that its next use takes the lock too */
	else
		steps_unlock(steps);
	if (copy.last_batch != 0 && copy.last_batch < STEPS_WHILE_MAPPED)
		copy.last_batch = steps->batch;
	struct step *step = find_entry(steps, copy.key, copy.key) ?: make_room(steps, copy.key);
	*step = copy;
	return step;
}

struct step *steps_resolve(struct steps *steps, struct code_address address, uint64_t time_ns)
{
	return steps->shared ? copy_shared(steps, address, time_ns)
			     : resolve(steps, address, time_ns);
}

static bool check_return_address(struct steps *steps, uint64_t word, uint64_t time_ns)
{
	const struct target_memory *memory = &steps->pages->memory;
	struct code_address address = { word, true };

	/* Most words are data, which must not fill the table. */
	uint64_t key = steps_key(address);
	bool checked = !find_entry(steps, key, key);
	if (checked && !can_be_return_address(memory, word))
		return false;

	struct step *step = steps_find(steps, address, time_ns);
	if (!(step->flags & STEP_CALL_CHECKED)) {
		step->flags |= STEP_CALL_CHECKED;
		if (checked || steps->pages->source_gone || can_be_return_address(memory, word))
			step->flags |= STEP_AFTER_CALL;
	}
	return step->frame && step->flags & STEP_AFTER_CALL;
}

static bool recall_return_address(struct steps *steps, uint64_t word, uint64_t time_ns)
{
	uint64_t key = steps_key((struct code_address){ word, true });
	struct step *copy = find_entry(steps, key, key);
	bool holds = copy && copy->frame && copy->last_batch >= steps->batch;
	if (holds && copy->flags & STEP_AFTER_CALL)
		return true;
	bool is_after_call = check_return_address(lock_shared(steps, time_ns), word, time_ns);
	steps_unlock(steps);
	if (holds && is_after_call)
		copy->flags |= STEP_AFTER_CALL;
	return is_after_call;
}

bool steps_is_return_address(struct steps *steps, uint64_t word, uint64_t time_ns)
{
	if (!steps_can_be_code(word))
		return false;
	return steps->shared ? recall_return_address(steps, word, time_ns)
			     : check_return_address(steps, word, time_ns);
}
