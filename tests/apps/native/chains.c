/* Native frames for the call-chain scenarios. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>

void helper_spin(int64_t nanoseconds);

void helper_sort(int *values, size_t count, int (*compare)(const void *, const void *))
{
	qsort(values, count, sizeof(*values), compare);
}

static volatile sig_atomic_t n_signals;

static void spin_in_handler(int number)
{
	helper_spin(200000); /* NOLINT(bugprone-signal-handler): it only reads the clock */
	n_signals += number == SIGUSR2;
}

int helper_spin_in_signal_handler(void)
{
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = spin_in_handler }, NULL);
	raise(SIGUSR2);
	return n_signals;
}
