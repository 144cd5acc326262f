/* The command line. One table of options is behind both parsing and --help. */
#pragma once

#include "cli/client/targets.h"
#include "cli/profile/modes.h"
#include "cli/profile/slice.h"
#include "cli/profile/view.h"

#define EXIT_USAGE 2
#define ARGUMENTS_MAX_REPEATS 16
#define DEFAULT_RUNTIME_DIR "/run/nettraced"

enum argument {
	ARGUMENT_PID,
	ARGUMENT_NAME,
	ARGUMENT_ALL,
	ARGUMENT_SINCE,
	ARGUMENT_UNTIL,
	ARGUMENT_AT,
	ARGUMENT_DURATION,
	ARGUMENT_OUTPUT,
	ARGUMENT_FORMAT,
	ARGUMENT_INTERVAL,
	ARGUMENT_MODE,
	ARGUMENT_FRAMES,
	ARGUMENT_APP,
	ARGUMENT_LINES,
	ARGUMENT_NAMES,
	ARGUMENT_SYMBOLS,
	ARGUMENT_THREAD,
	ARGUMENT_ENDPOINT,
	ARGUMENT_BY,
	ARGUMENT_ASYNC,
	ARGUMENT_MERGE,
	ARGUMENT_PROFILE,
	ARGUMENT_PROVIDERS,
	ARGUMENT_BUFFERSIZE,
	ARGUMENT_INCLUSIVE,
	ARGUMENT_ROWS,
	ARGUMENT_DELAY,
	ARGUMENT_JSON,
	ARGUMENT_CHECK,
	ARGUMENT_LISTEN,
	ARGUMENT_ORIGIN,
	ARGUMENT_TOKEN_FILE,
	ARGUMENT_RUNTIME_DIR,
	ARGUMENT_HELP,
	N_ARGUMENTS,
};

#define ARGUMENT_BIT(index) (UINT64_C(1) << (index))
#define TAKES(argument) ARGUMENT_BIT(ARGUMENT_##argument)
/* What chooses a part of history, or of a file. */
#define TAKES_PART (TAKES(PID) | TAKES(NAME) | TAKES(SINCE) | TAKES(UNTIL))
#define TAKES_SLICE (TAKES(THREAD) | TAKES(ENDPOINT) | TAKES(BY) | TAKES(ASYNC))
/* What every command takes that shows stacks. */
#define TAKES_VIEW                                                                                 \
	(TAKES(FRAMES) | TAKES(APP) | TAKES(LINES) | TAKES(NAMES) | TAKES(SYMBOLS) | TAKES_SLICE)

struct repeated_argument {
	const char *values[ARGUMENTS_MAX_REPEATS];
	size_t count;
};

/* Text points into argv. What was not given is NULL or 0. */
struct arguments {
	uint64_t given; /* TAKES() bits */
	const char *runtime_dir;
	struct target_choice target; /* for a command that takes only one */
	struct control_processes processes;
	const char *since, *until, *at;
	uint64_t duration_ns, interval_ns, delay_ns, buffer_bytes;
	struct repeated_argument outputs, presets, providers, symbols, origins;
	const char *format;
	enum mode mode;	  /* MODE_CPU unless given */
	struct view view; /* without its symbols, which a sink opens */
	struct slice slice;
	size_t max_rows;
	const char *listen, *token_file;
	char **operands; /* ends in NULL */
};

enum operands {
	OPERANDS_NONE,
	OPERANDS_FILE,
	OPERANDS_COMMAND,   /* in place of -p or -n */
	OPERANDS_ANY_FILE,  /* or none */
	OPERANDS_TWO_FILES, /* in place of -n */
};

struct command {
	const char *name;
	const char *summary;
	const char *synopsis;
	const char *details; /* ends the command's --help */
	/* These are for where the usual help does not fit. */
	const char *since_help, *until_help, *all_help, *listen_help;
	uint64_t takes;
	bool takes_several; /* -p and -n may be repeated */
	enum operands operands;
	/* An exit status; or a negative errno with the problem set, where -EINVAL means misuse. */
	int (*run)(const struct arguments *arguments, struct problem *problem);
};

/* argv[0] is the command's name. */
int arguments_parse(struct arguments *arguments, const struct command *command, int argc,
		    char **argv, struct problem *problem);
void arguments_print_help(const struct command *command);
/* Whether the daemon may leave out native frames. With symbols, some may turn out to be managed. */
bool arguments_need_managed_only(const struct arguments *arguments);
/* A whole decimal number from 1 to `max`, or 0. */
uint64_t arguments_parse_count(const char *text, uint64_t max);
