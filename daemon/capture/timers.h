/*
 * One perf timer on each CPU, all ticking in phase on a grid that starts at time 0. Putting them
 * in phase means waiting for instants of that grid, so a thread of their own does it.
 */
#pragma once

#include <stdint.h>

struct timers;

/* Opens them, stopped. No thread starts yet, so that privileges can still be dropped. */
int timers_new(struct timers **out, unsigned n_possible_cpus, int program_fd);
void timers_free(struct timers *timers);
/* Returns at once; 0 stops them. */
void timers_set_period(struct timers *timers, uint64_t period_ns);
/* Among the CPUs that are online. */
unsigned timers_count_sampled(const struct timers *timers);
unsigned timers_count_unsampled(const struct timers *timers);
/* How long a tick holds up a CPU of this machine, without taking a sample. */
uint64_t timers_interrupt_ns(const struct timers *timers);
