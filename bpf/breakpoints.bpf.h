/*
 * Takes a sample when a target reaches a hardware breakpoint: see daemon/capture/breakpoints.h.
 * The sample carries its weight, which is what it stands for among all that were not sampled.
 */
#pragma once

#include "bpf/waits.bpf.h"

/* An allocator's context this close above the stack pointer may be a local variable. */
#define LOCAL_VARIABLES_BYTES 4096
#define TYPE_HAS_ITEMS 0x80000000
#define MAX_STRETCH 8

static __always_inline __u64 register_value(const struct registers *registers, __u64 number)
{
	number = PROBE_MASK(number, SITE_NO_REGISTER);
	return number < N_REGISTERS ? registers->values[number] : 0;
}

/* Every runtime starts a type with the size of an item, and then the size of the rest. */
static __always_inline __u64 read_large_object(struct stack_record *head)
{
	__u64 object[2] = { 0 };
	__u32 sizes[2] = { 0 };
	probe_read(NULL, head->registers.values[REGISTER_SECOND_ARGUMENT], object, sizeof(object));
	probe_read(NULL, object[0], sizes, sizeof(sizes));
	head->clues.allocated_type = object[0];
	return sizes[1] +
	       (sizes[0] & TYPE_HAS_ITEMS ? (__u64)(__u16)sizes[0] * (__u32)object[1] : 0);
}

/* The bytes, or thousandths of throws, of this hit alone. 0 if it is to be left out. */
static __always_inline __u64 amount_of_hit(const struct site *site, struct stack_record *head,
					   __u64 stack_top)
{
	const struct registers *registers = &head->registers;
	if (site->kind == RECORD_THROW)
		return SITE_AMOUNT_PER_THROW;
	if (site->kind == RECORD_LARGE_ALLOCATION)
		return read_large_object(head);
	/* Large objects pass here too, with a context of their own, and have their own site. */
	__u64 context = register_value(registers, site->context_register);
	/*
	 * A thread's own context is in its thread-local storage, which may lie just above its
	 * stack. Under musl `stack_top` includes that storage, but a transition frame lies below
	 * it.
	 */
	if (context - registers->values[REGISTER_SP] < LOCAL_VARIABLES_BYTES &&
	    context < stack_top && (!head->reading.frame || context < head->reading.frame))
		return 0;
	return register_value(registers, site->amount_register);
}

/*
 * Each hit delays its thread, so fewer hits fit in a window where they come thick and fast. This
 * returns by how much the delays have stretched the window so far, times WEIGHT_ONE.
 */
static __always_inline __u64 stretch_of_hit(const struct window *window, __u64 now)
{
	__u64 elapsed = now - window->opened_ns, delay = window->delay_ns;
	if (!delay)
		return WEIGHT_ONE;
	return elapsed - elapsed / MAX_STRETCH <= delay ? MAX_STRETCH * WEIGHT_ONE
							: elapsed * WEIGHT_ONE / (elapsed - delay);
}

static __always_inline void start_collection(struct task_struct *task, struct target_entry *target,
					     __u32 tid, struct thread_memo *memo)
{
	struct scratch *scratch = this_scratch(SCRATCH_TICK);
	if (!scratch)
		return;
	take_user_state(task, target, tid, memo, false, &scratch->head, scratch->bytes,
			STACK_COPY_MAX, &scratch->search);
	note_request(target, tid, &scratch->head.request, scratch->search.request);
}

static __always_inline void take_hit(void *context, enum breakpoint_use use)
{
	struct armed_site *armed = &shared.armed[use];
	struct window *window = &this_cpu()->windows[use];
	struct task_struct *task = bpf_get_current_task_btf();
	struct target_entry *target = target_of(task);
	__u64 now = bpf_ktime_get_ns();
	window->n_traps++;
	if (!target || target->id != armed->target_id || !target->period_ns ||
	    now > window->until_ns)
		return;

	struct thread_entry *thread = followed_thread(task, target);
	struct thread_memo blank = { 0 };
	struct record record = { .kind = armed->site.kind,
				 .target_id = target->id,
				 .tid = thread ? thread->tid : inner_tid_of(task) };
	struct thread_memo *memo = thread ? &thread->memo : &blank;
	if (record.kind == SITE_COLLECTION) {
		start_collection(task, target, record.tid, memo);
		this_cpu()->capture_ns += bpf_ktime_get_ns() - now;
		return;
	}
	struct stack_record *head =
		take_current(context, task, target, &record, memo, now, SCRATCH_TICK);
	if (!head || head->registers.values[REGISTER_PC] != armed->site.address)
		return;
	__u64 amount =
		amount_of_hit(&armed->site, head, stack_top_of(task, target->static_tls_bytes));
	__u64 factor = armed->factor;
	if (window->until_ns != WINDOW_STAYS_OPEN)
		factor = factor * stretch_of_hit(window, now) / WEIGHT_ONE;
	head->detail = amount * factor / WEIGHT_ONE;
	head->n_kernel_frames = 0;
	if (amount) {
		window->n_hits++;
		send_stack(target, head, STACK_COPY_MAX);
	}
	__u64 spent_ns = bpf_ktime_get_ns() - now;
	window->delay_ns += spent_ns + shared.trap_ns;
	this_cpu()->capture_ns += spent_ns;
}
