/* The person at the other end: their interruptions, their screen, and tables for them to read. */
#pragma once

#include "base/buffer.h"
#include "cli/problem.h"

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

#define TABLE_MAX_COLUMNS 8

/* Zeroed but for n_columns. Cells fill rows from the left, and may hold anyone's text. */
struct table {
	size_t n_columns, n_cells;
	size_t widths[TABLE_MAX_COLUMNS];
	struct buffer cells; /* C strings in a row */
};

void table_deinit(struct table *table);
void table_add(struct table *table, const char *format, ...) _printf_(2, 3);
int table_print(const struct table *table, struct problem *problem);
