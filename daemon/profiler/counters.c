#include "daemon/profiler/counters.h"

void sample_counters_add(struct sample_counters *sum, const struct sample_counters *more)
{
	sum->n_samples += more->n_samples;
	sum->n_unreadable_types += more->n_unreadable_types;
	sum->n_with_unknown_frames += more->n_with_unknown_frames;
	for (size_t i = 0; i < ARRAY_SIZE(sum->n_stops); i++)
		sum->n_stops[i] += more->n_stops[i];
	for (size_t i = 0; i < ARRAY_SIZE(sum->n_lost); i++)
		sum->n_lost[i] += more->n_lost[i];
	for (size_t i = 0; i < ARRAY_SIZE(sum->cpu_ns); i++)
		sum->cpu_ns[i] += more->cpu_ns[i];
}

const char *loss_name(enum loss loss)
{
	static const char *const names[N_LOSSES] = {
		[LOSS_RING_FULL] = "ring_full",	      [LOSS_BACKLOG] = "backlog",
		[LOSS_CROWDED_SLOT] = "crowded_slot", [LOSS_THREAD_LIMIT] = "thread_limit",
		[LOSS_WAIT_STACK] = "wait_stack",
	};
	return names[loss];
}

const char *unwind_stop_name(enum unwind_stop stop)
{
	static const char *const names[N_UNWIND_STOPS] = {
		[UNWIND_COMPLETE] = "complete",	      [UNWIND_TOO_DEEP] = "too_deep",
		[UNWIND_BEYOND_COPY] = "beyond_copy", [UNWIND_UNKNOWN_CODE] = "unknown_code",
		[UNWIND_NO_RULE] = "no_rule",	      [UNWIND_BAD_FRAME] = "bad_frame",
	};
	return names[stop];
}
