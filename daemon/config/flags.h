/* The command line. */
#pragma once

#include "daemon/config/options.h"

struct flag {
	const struct option_entry *option;
	const char *value;
};

/* Its text is borrowed from argv. */
struct flags {
	enum {
		FLAGS_RUN,
		FLAGS_CHECK_CONFIG,
		FLAGS_HELP,
		FLAGS_VERSION
	} action;
	const char *file; /* NULL for the default */
	struct flag *items;
	size_t count;
};

/* Checks the names but not the values. Logs the cause of a failure. */
int flags_parse(struct flags *flags, int argc, char **argv);
void flags_deinit(struct flags *flags);
void flags_write_help(struct buffer *out);
