/*
 * One line on stderr per call, from any thread. Control characters are escaped, so arguments may
 * be a target's or a client's text. Each call site has its own rate limit: a flood of one message
 * cannot hide another.
 */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>
#include <stdint.h>
#include <syslog.h>

#define LOG_BURST 100
#define LOG_WINDOW_SECONDS 10

struct log_site {
	uint64_t window_start;
	unsigned n_in_window;
};

void log_set_level(int level);
/* Prefixes lines with their priority, as the journal expects, instead of the program's name. */
void log_use_journal(bool enabled);
void log_write(struct log_site *site, int level, const char *format, ...) _printf_(3, 4);

#define log_at(level, ...)                                                                         \
	do {                                                                                       \
		static struct log_site site_;                                                      \
		log_write(&site_, level, __VA_ARGS__);                                             \
	} while (0)
#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)

/* Logs an error and evaluates to `result`: `return log_failure(-EINVAL, "...");` */
#define log_failure(result, ...)                                                                   \
	({                                                                                         \
		int result_ = (result);                                                            \
		log_error(__VA_ARGS__);                                                            \
		result_;                                                                           \
	})
