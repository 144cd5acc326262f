/* The person at the other end: their interruptions and their screen. */
#pragma once

#include "base/buffer.h"
#include "cli/io/problem.h"

#include <jansson.h>
#include <poll.h>

/* From now on SIGINT, SIGTERM and SIGHUP are only counted, so that files can be put in order. */
void terminal_catch_interrupts(void);
unsigned terminal_n_interrupts(void);
/* Waits for the descriptors, an interrupt, a resize or the deadline on CLOCK_MONOTONIC. */
void terminal_wait(struct pollfd *fds, size_t n_fds, uint64_t deadline_ns);

/* Whether `fd` is a terminal that this process may read without being stopped. */
bool terminal_is_ours(int fd);
/* Writes to standard output, unless the text could not be built. */
int terminal_print(const struct buffer *text, struct problem *problem);
int terminal_print_json(const json_t *json, struct problem *problem);
