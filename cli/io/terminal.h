/*
 * Signals from the user, and writing to whoever reads our output.
 *
 * An interrupt is SIGINT, SIGTERM or SIGHUP. Once they are caught, they are only counted, so that
 * a command can put its files in order. After the first, no system call blocks for more than a
 * second at a time: a command therefore ends even if its reader or the daemon has stopped.
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "cli/io/problem.h"

#include <jansson.h>
#include <poll.h>

enum interrupt_meaning {
	INTERRUPT_ABORTS,     /* the result is not wanted */
	INTERRUPT_ENDS_TRACE, /* the result is wanted, unless a second interrupt follows */
};

/* sudo and timeout deliver one Ctrl+C twice, so a repeat this soon counts for nothing. */
#define TERMINAL_REPEAT_GRACE_NS NS_PER_SECOND

void terminal_catch_interrupts(enum interrupt_meaning meaning);
unsigned terminal_n_interrupts(void);
/* Whether an interrupt has come, in a command for which that means INTERRUPT_ABORTS. */
bool terminal_is_aborted(void);
/* Waits for the descriptors, an interrupt, a resize or the deadline on CLOCK_MONOTONIC. */
void terminal_wait(struct pollfd *fds, size_t n_fds, uint64_t deadline_ns);

/* Whether `fd` is a terminal that this process may read without being stopped. */
bool terminal_is_ours(int fd);
/* Writes all of it. -EINTR if the user aborts, or interrupts while the reader takes nothing. */
int terminal_write(int fd, const void *bytes, size_t size);
/* Writes to standard output, unless the text could not be built. */
int terminal_print(const struct buffer *text, struct problem *problem);
int terminal_print_json(const json_t *json, struct problem *problem);
