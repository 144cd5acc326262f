#include "daemon/profiler/resampler.h"

#include "bpf/tick.h"

struct resampled_thread {
	struct sample state; /* holds its stack only while the thread is on the changed list */
	bool is_changed;
	struct resampled_thread *next_changed;

	enum activity emitted_activity; /* ACTIVITY_ENDED before its first sample */
	enum sample_type emitted_type;
	uint64_t emitted_stack;
};

void resampler_deinit(struct resampler *resampler)
{
	MAP_FOREACH(entry, &resampler->threads) {
		struct resampled_thread *thread = entry->pointer;
		stack_unref(thread->state.stack);
		free(thread);
	}
	map_deinit(&resampler->threads);
	resampler->changed = NULL;
}

static bool needs_sample(const struct resampled_thread *thread, uint64_t stack_hash)
{
	const struct sample *state = &thread->state;
	/* An [off-cpu] sample only ends the one before it, so it cannot be a thread's first. */
	if (state->activity == ACTIVITY_OFF_CPU && thread->emitted_activity == ACTIVITY_ENDED)
		return false;
	if (state->activity != thread->emitted_activity || state->activity == ACTIVITY_RUNNING)
		return true;
	return state->stack &&
	       (state->type != thread->emitted_type || stack_hash != thread->emitted_stack);
}

static void read_changed(struct resampler *resampler)
{
	for (struct resampled_thread *thread; (thread = resampler->changed);) {
		struct sample *state = &thread->state;
		uint64_t stack_hash = state->stack ? state->stack->hash : 0;
		resampler->changed = thread->next_changed;
		thread->is_changed = false;

		resampler->n_lost += state->activity == ACTIVITY_LOST;
		if (needs_sample(thread, stack_hash)) {
			state->time_ns = resampler->due_ns;
			resampler->emit(resampler->userdata, state);
			thread->emitted_activity = state->activity;
			thread->emitted_type = state->type;
			thread->emitted_stack = stack_hash;
		}
		stack_unref(TAKE_PTR(state->stack));
		if (state->activity == ACTIVITY_ENDED) {
			map_remove(&resampler->threads, state->tid);
			free(thread);
		}
	}
}

static struct resampled_thread *find_thread(struct resampler *resampler, uint32_t tid)
{
	struct resampled_thread *known = map_get_pointer(&resampler->threads, tid);
	if (known)
		return known;
	_cleanup_free_ struct resampled_thread *thread = calloc(1, sizeof(*thread));
	if (!thread || map_put_pointer(&resampler->threads, tid, thread) < 0)
		return NULL;
	thread->emitted_activity = ACTIVITY_ENDED;
	return TAKE_PTR(thread);
}

void resampler_add(struct resampler *resampler, const struct sample *change)
{
	resampler_advance(resampler, change->time_ns);
	struct resampled_thread *thread = find_thread(resampler, change->tid);
	if (!thread) {
		resampler->n_lost++;
		return;
	}
	if (!resampler->changed)
		resampler->due_ns = change->time_ns <= resampler->start_ns + 1
					    ? resampler->start_ns + 1
					    : tick_after(change->time_ns - 1, resampler->period_ns);
	if (!thread->is_changed) {
		thread->is_changed = true;
		thread->next_changed = resampler->changed;
		resampler->changed = thread;
	}

	stack_unref(thread->state.stack);
	bool is_wait =
		change->activity == ACTIVITY_BLOCKED || change->activity == ACTIVITY_RUNNABLE;
	if (is_wait && !resampler->waits)
		thread->state = (struct sample){ .tid = change->tid,
						 .type = SAMPLE_TYPE_EXTERNAL,
						 .activity = ACTIVITY_OFF_CPU,
						 .thread_name = change->thread_name };
	else
		thread->state = *change;
	stack_ref(thread->state.stack);
}

void resampler_advance(struct resampler *resampler, uint64_t time_ns)
{
	if (resampler->due_ns < time_ns)
		read_changed(resampler);
}

void resampler_finish(struct resampler *resampler, uint64_t time_ns)
{
	resampler_advance(resampler, time_ns);
	struct sample end = { .time_ns = time_ns,
			      .type = SAMPLE_TYPE_EXTERNAL,
			      .activity = ACTIVITY_ENDED };
	MAP_FOREACH(entry, &resampler->threads) {
		const struct resampled_thread *thread = entry->pointer;
		end.tid = (uint32_t)entry->key;
		if (thread->emitted_activity != ACTIVITY_ENDED)
			resampler->emit(resampler->userdata, &end);
	}
	resampler_deinit(resampler);
}
