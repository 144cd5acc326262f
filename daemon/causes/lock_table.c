#include "daemon/causes/lock_table.h"

#include "base/array.h"
#include "base/clock.h"

#define MAX_NUMBER 4095 /* numbers are used again, because each has two frames that last */
#define UNKNOWN_LOCK 0
#define FORGET_NS (60 * NS_PER_SECOND)

#define LOCKS_FOREACH(lock, table)                                                                 \
	for (struct contended_lock * (lock) = (table)->locks;                                      \
	     (lock) && (lock) < (table)->locks + (table)->count; (lock)++)

void lock_table_deinit(struct lock_table *table)
{
	free(TAKE_PTR(table->locks));
}

static bool is_still_awaited(const struct lock_table *table, const struct contended_lock *lock)
{
	return lock->long_wait.since_ns && open_wait_goes_on(table->targets, &lock->long_wait);
}

void lock_table_follow_moves(struct lock_table *table)
{
	const struct target_memory *memory = table->context->memory;
	LOCKS_FOREACH(lock, table)
	{
		uint64_t address, type;
		if (lock->where.reference && is_still_awaited(table, lock) &&
		    memory_read_u64(memory, lock->where.reference, &address) == 0 &&
		    memory_read_u64(memory, address, &type) == 0 && type == lock->type)
			lock->where.address = address;
	}
}

static uint64_t owner_address(const struct contended_lock *lock)
{
	return (lock->where.address + lock->where.owner_offset) & WATCH_ADDRESS_MASK;
}

void lock_table_list_watches(const struct lock_table *table, uint32_t tid, __u64 *watches)
{
	size_t count = 0;
	memset(watches, 0, MAX_WATCHED_LOCKS * sizeof(*watches));
	for (int pass = 0; pass < 2; pass++)
		LOCKS_FOREACH(lock, table)
	if ((tid && lock->owner == tid) == (pass == 0) && count < MAX_WATCHED_LOCKS)
		watches[count++] = owner_address(lock) |
				   (lock->where.has_managed_id ? WATCH_HAS_MANAGED_ID : 0) |
				   (uint64_t)lock->number << WATCH_NUMBER_SHIFT;
}

/* Moves the lock to the front, and adds it if it is new. NULL when memory has run out. */
static struct contended_lock *touch(struct lock_table *table, const struct awaited_lock *where,
				    uint64_t from_ns)
{
	size_t i = 0;
	while (i < table->count && table->locks[i].where.address != where->address)
		i++;
	struct contended_lock lock;
	if (i < table->count) {
		lock = table->locks[i];
	} else {
		i = MIN(i, LOCK_TABLE_MAX_LOCKS - 1);
		if (ARRAY_RESERVE(table->locks, table->capacity, i + 1) < 0)
			return NULL;
		table->count = i + 1;
		table->last_number = table->last_number % MAX_NUMBER + 1;
		lock = (struct contended_lock){ *where, table->last_number,
						.lookup_since_ns = from_ns };
	}
	memmove(table->locks + 1, table->locks, i * sizeof(lock));
	table->locks[0] = lock;
	return table->locks;
}

static int read_copied_stack(void *source, uint64_t address, void *out, size_t size)
{
	const struct stack_window *window = source;
	uint64_t offset = address - window->address;
	if (offset > window->size || size > window->size - offset)
		return -EFAULT;
	memcpy(out, window->bytes + offset, size);
	return 0;
}

/* Returns the lock's number, or -ENOENT if the thread waits for none. */
static int note_wait(struct lock_table *table, const struct unwind_input *input,
		     const struct stack *stack, uint64_t from_ns, const struct open_wait *long_wait)
{
	struct stack_window window = input->windows[0];
	const struct waiting_thread thread = { .stack = stack,
					       .stack_bytes = { read_copied_stack, &window },
					       .sp = input->registers->values[REGISTER_SP],
					       .blocking_record = input->clues.blocking_record,
					       .heap_start = table->heap_start,
					       .heap_end = table->heap_end };
	struct awaited_lock where;
	int r = table->runtime->kind->find_awaited_lock(table->runtime, &thread, &where);
	if (r < 0)
		return r;
	struct contended_lock *lock = where.address ? touch(table, &where, from_ns) : NULL;
	if (!lock)
		return UNKNOWN_LOCK;
	lock->awaited_ns = input->time_ns;
	if (long_wait) {
		lock->where = where;
		lock->long_wait = *long_wait;
		lock->lookup_since_ns = MIN(lock->lookup_since_ns ?: UINT64_MAX, from_ns);
		if (where.reference)
			memory_read_u64(table->context->memory, where.address, &lock->type);
	}
	return lock->number;
}

static const struct frame *make_label(struct lock_table *table, const char *key, unsigned number)
{
	char value[16];
	snprintf(value, sizeof(value), "%u", number);
	const struct function wanted = { .kind = FRAME_LABEL, .scope = key, .name = value };
	return &function_intern(table->context->functions, &wanted)->frame;
}

size_t lock_table_label(struct lock_table *table, const struct unwind_input *input,
			const struct stack *stack, uint64_t from_ns,
			const struct open_wait *long_wait, const struct frame **labels)
{
	size_t count = 0;
	int awaited = !input->is_running && table->runtime->kind->find_awaited_lock
			      ? note_wait(table, input, stack, from_ns, long_wait)
			      : -ENOENT;
	if (awaited >= 0)
		labels[count++] = make_label(table, LABEL_AWAITED_LOCK, awaited);
	/* A thread may be handed the lock just before it wakes, but did not hold it till then. */
	for (uint64_t held = input->clues.held_locks; held; held >>= 16)
		if ((uint16_t)held != awaited)
			labels[count++] = make_label(table, LABEL_HELD_LOCK, (uint16_t)held);
	return count;
}

static uint32_t read_owner(const struct lock_table *table, const struct contended_lock *lock)
{
	uint32_t id;
	if (memory_read_u32(table->context->memory, owner_address(lock), &id) < 0)
		return 0;
	return id && lock->where.has_managed_id
		       ? table->runtime->kind->find_thread(table->runtime, id)
		       : id;
}

uint64_t lock_table_find_owners(struct lock_table *table)
{
	uint64_t now = clock_now(), hold_ns = UINT64_MAX;
	size_t n_kept = 0, n_lookups = 0;
	LOCKS_FOREACH(lock, table)
	{
		if (is_still_awaited(table, lock))
			lock->awaited_ns = now;
		else if (lock->awaited_ns + FORGET_NS < now)
			continue;
		if (lock->lookup_since_ns && n_lookups++ < LOCK_TABLE_MAX_LOOKUPS) {
			uint64_t since_ns = TAKE(lock->lookup_since_ns, 0);
			uint32_t owner = read_owner(table, lock);
			if (TAKE(lock->owner, owner) != owner && owner &&
			    target_table_forget_report(table->targets, table->target_id, owner))
				hold_ns = MIN(hold_ns, since_ns);
		}
		table->locks[n_kept++] = *lock;
	}
	table->count = n_kept;
	return hold_ns;
}
