#include "cli/commands/arguments.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/format/formats.h"
#include "proto/provider_sampler.h"

#include <getopt.h>

#define MEGABYTE (UINT64_C(1) << 20)
#define DELAY_MIN_NS (100 * NS_PER_MS)
#define HELP_COLUMN 28
#define FIRST_LONG_OPTION 256
#define ALWAYS_TAKEN (TAKES(RUNTIME_DIR) | TAKES(HELP))

_Static_assert(N_ARGUMENTS <= 64, "each option has a bit");

static const struct {
	char letter;
	const char *name, *value, *help;
} table[N_ARGUMENTS] = {
	[ARGUMENT_PID] = { 'p', "pid", "PID", "the process, by pid" },
	[ARGUMENT_NAME] = { 'n', "name", "NAME", "the process, by its name in 'nettracectl ps'" },
	[ARGUMENT_ALL] = { 0, "all", NULL, "every process that you may see" },
	[ARGUMENT_SINCE] = { 0, "since", "TIME", "where the range starts (default: 10m)" },
	[ARGUMENT_UNTIL] = { 0, "until", "TIME", "where it ends (default: now)" },
	[ARGUMENT_AT] = { 0, "at", "TIME",
			  "where it is split (default: the newest build's start)" },
	[ARGUMENT_DURATION] = { 'd', "duration", "TIME",
				"stop after this long: 30s, 5m, 00:01:30" },
	[ARGUMENT_OUTPUT] = { 'o', "output", "FILE",
			      "its extension picks the format; may be repeated" },
	[ARGUMENT_FORMAT] = { 0, "format", "FORMAT", "the format by name, for '-o -' and such" },
	[ARGUMENT_INTERVAL] = { 0, "interval", "MS",
				"between samples, 0.1 to 2000 (default: the daemon's)" },
	[ARGUMENT_MODE] = { 0, "mode", "MODE", "what to show: one of the modes below" },
	[ARGUMENT_FRAMES] = { 0, "frames", "KIND",
			      "all, managed, or app for the application's own only" },
	[ARGUMENT_APP] = { 0, "app", "NAME,...", "the assemblies or namespaces that are the app" },
	[ARGUMENT_LINES] = { 0, "lines", NULL, "keep frames apart by line: NAME at FILE:LINE" },
	[ARGUMENT_NAMES] = { 0, "names", "source|runtime",
			     "Shop.Cart.Total or Shop!Shop.Cart.Total(int32)" },
	[ARGUMENT_SYMBOLS] = { 0, "symbols", "DIR",
			       "take lines and names from its PDBs and debug files" },
	[ARGUMENT_THREAD] = { 0, "thread", "NAME|ID",
			      "only the threads of this name, or this one" },
	[ARGUMENT_ENDPOINT] = { 0, "endpoint", "ENDPOINT",
				"only its requests: 'GET /orders/{id}'" },
	[ARGUMENT_BY] = { 0, "by", "thread|endpoint", "start each stack with a frame for it" },
	[ARGUMENT_ASYNC] = { 0, "async", NULL, "put an async method under those that await it" },
	[ARGUMENT_MERGE] = { 0, "merge", NULL, "add up the processes of each name, with no pids" },
	[ARGUMENT_PROFILE] = { 0, "profile", "NAME",
			       "a named set of providers (default: runtime-basic)" },
	[ARGUMENT_PROVIDERS] = { 0, "providers", "LIST",
				 "more: Name[:Keywords[:Level[:key=value;...]]],..." },
	[ARGUMENT_BUFFERSIZE] = { 0, "buffersize", "MB",
				  "how much the daemon may queue for us (default: 64)" },
	[ARGUMENT_INCLUSIVE] = { 0, "inclusive", NULL, "sort by total time instead of self time" },
	[ARGUMENT_ROWS] = { 0, "rows", "N", "how many methods to list" },
	[ARGUMENT_DELAY] = { 0, "delay", "TIME", "between updates (default: 2s)" },
	[ARGUMENT_JSON] = { 0, "json", NULL, "print JSON" },
	[ARGUMENT_CHECK] = { 0, "check", NULL, "exit with status 3 if there are findings" },
	[ARGUMENT_LISTEN] = { 0, "listen", "ADDR:PORT", "such as 127.0.0.1:9780 or [::]:9780" },
	[ARGUMENT_ORIGIN] = { 0, "origin", "URL",
			      "a page that may dial (default: any on loopback)" },
	[ARGUMENT_TOKEN_FILE] = { 0, "token-file", "FILE",
				  "holds the bearer token that requests must carry" },
	[ARGUMENT_RUNTIME_DIR] = { 0, "runtime-dir", "DIR",
				   "the daemon's sockets (default: " DEFAULT_RUNTIME_DIR ")" },
	[ARGUMENT_HELP] = { 'h', "help", NULL, "print this help" },
};

uint64_t arguments_parse_count(const char *text, uint64_t max)
{
	char *end;
	uint64_t count = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && !*end && count <= max ? count : 0;
}

/* Also takes dotnet-trace's [dd:]hh:mm:ss. Returns 0 for anything else. */
static uint64_t parse_length(const char *text)
{
	static const unsigned carries[] = { 24, 60, 60 };
	size_t n_colons = 0;
	for (const char *at = text; *at; at++)
		n_colons += *at == ':';
	uint64_t ns = 0;
	if (n_colons == 0)
		return units_parse_duration(text, NS_PER_SECOND, &ns) < 0 ? 0 : ns;
	if (n_colons < 2 || n_colons > ARRAY_SIZE(carries))
		return 0;
	for (uint64_t seconds = 0;; text++) {
		size_t n_digits = strspn(text, "0123456789");
		if (n_digits < 1 || n_digits > 2 || text[n_digits] != (n_colons ? ':' : 0))
			return 0;
		seconds += strtoull(text, NULL, 10);
		if (n_colons == 0)
			return seconds * NS_PER_SECOND;
		seconds *= carries[ARRAY_SIZE(carries) - n_colons--];
		text += n_digits;
	}
}

static const char *add_repeated(struct repeated_argument *list, const char *value)
{
	if (list->count == ARGUMENTS_MAX_REPEATS)
		return "at most 16 values";
	list->values[list->count++] = value;
	return NULL;
}

static const char *add_process(struct arguments *arguments, uint32_t pid, const char *name)
{
	struct control_processes *processes = &arguments->processes;
	if (processes->count == CONTROL_MAX_PROCESSES)
		return "at most 16 processes";
	processes->items[processes->count++] = (struct control_process){ pid, name };
	return NULL;
}

/* Returns NULL, or what the option wants in place of `value`. */
static const char *set(struct arguments *arguments, enum argument argument, const char *value)
{
	uint64_t *ns = &arguments->interval_ns, *bytes = &arguments->buffer_bytes;
	switch (argument) {
	case ARGUMENT_PID:
		arguments->target.pid = arguments_parse_count(value, INT32_MAX);
		return arguments->target.pid ? add_process(arguments, arguments->target.pid, NULL)
					     : "a process id (-n takes a name)";
	case ARGUMENT_NAME:
		arguments->target.name = value;
		return add_process(arguments, 0, value);
	case ARGUMENT_SINCE:
		arguments->since = value;
		return NULL;
	case ARGUMENT_UNTIL:
		arguments->until = value;
		return NULL;
	case ARGUMENT_AT:
		arguments->at = value;
		return NULL;
	case ARGUMENT_DURATION:
		arguments->duration_ns = parse_length(value);
		return arguments->duration_ns ? NULL : "a length such as 30s, 5m or 00:01:30";
	case ARGUMENT_DELAY:
		arguments->delay_ns = parse_length(value);
		return arguments->delay_ns >= DELAY_MIN_NS ? NULL : "a length of 100ms or more";
	case ARGUMENT_OUTPUT:
		return add_repeated(&arguments->outputs, value);
	case ARGUMENT_FORMAT:
		arguments->format = value;
		return NULL;
	case ARGUMENT_INTERVAL:
		if (units_parse_duration(value, NS_PER_MS, ns) < 0 ||
		    *ns > SAMPLER_INTERVAL_MAX_NS || (*ns > 0 && *ns < SAMPLER_INTERVAL_MIN_NS))
			return "0.1 to 2000 milliseconds";
		return NULL;
	case ARGUMENT_MODE:
		arguments->mode = mode_parse(value);
		return arguments->mode ? NULL : MODE_CHOICES;
	case ARGUMENT_FRAMES:
		return view_parse_frames(&arguments->view, value);
	case ARGUMENT_APP:
		return TAKE(arguments->view.app, value) ? "one list with commas" : NULL;
	case ARGUMENT_LINES:
		arguments->view.lines = true;
		return NULL;
	case ARGUMENT_NAMES:
		return view_parse_spelling(&arguments->view, value);
	case ARGUMENT_SYMBOLS:
		return add_repeated(&arguments->symbols, value);
	case ARGUMENT_THREAD:
		return TAKE(arguments->slice.thread, value) ? "one thread at a time" : NULL;
	case ARGUMENT_ENDPOINT:
		return TAKE(arguments->slice.endpoint, value) ? "one endpoint at a time" : NULL;
	case ARGUMENT_ASYNC:
		arguments->slice.async_callers = true;
		return NULL;
	case ARGUMENT_MERGE:
		arguments->slice.merges_processes = true;
		return NULL;
	case ARGUMENT_BY:
		return slice_parse_by(&arguments->slice, value);
	case ARGUMENT_PROFILE:
		return add_repeated(&arguments->presets, value);
	case ARGUMENT_PROVIDERS:
		return add_repeated(&arguments->providers, value);
	case ARGUMENT_BUFFERSIZE:
		if (units_parse_size(value, MEGABYTE, bytes) < 0 || *bytes < MEGABYTE ||
		    *bytes / MEGABYTE > INT32_MAX)
			return "a size of 1 MB or more, such as 64 or 1G";
		return NULL;
	case ARGUMENT_ROWS:
		arguments->max_rows = arguments_parse_count(value, INT32_MAX);
		return arguments->max_rows ? NULL : "a number from 1 up";
	case ARGUMENT_LISTEN:
		arguments->listen = value;
		return NULL;
	case ARGUMENT_ORIGIN:
		return add_repeated(&arguments->origins, value);
	case ARGUMENT_TOKEN_FILE:
		arguments->token_file = value;
		return NULL;
	case ARGUMENT_RUNTIME_DIR:
		arguments->runtime_dir = value;
		return NULL;
	default:
		return NULL;
	}
}

static int check_operands(const struct arguments *arguments, const struct command *command,
			  struct problem *problem)
{
	char **operands = arguments->operands;
	int n_choices = !!arguments->target.pid + !!arguments->target.name + !!operands[0];
	if (command->operands == OPERANDS_TWO_FILES)
		return n_choices == 1 && (!operands[0] || (operands[1] && !operands[2]))
			       ? 0
			       : problem_fail(
					 problem, -EINVAL,
					 "name two .nettrace files, or a process with -n NAME");
	if (command->operands == OPERANDS_ANY_FILE)
		return !operands[0] || !operands[1]
			       ? 0
			       : problem_fail(problem, -EINVAL, "name at most one .nettrace file");
	if (command->operands == OPERANDS_FILE && !operands[0])
		return problem_fail(problem, -EINVAL, "name the .nettrace file to read");
	const char *extra = command->operands == OPERANDS_NONE	 ? operands[0]
			    : command->operands == OPERANDS_FILE ? operands[1]
								 : NULL;
	if (extra)
		return problem_fail(problem, -EINVAL, "'%s' is not expected here%s", extra,
				    command->takes & TAKES(PID) ? "; name a process with -p or -n"
								: "");
	if (command->takes_several && !command->operands &&
	    !n_choices == !(arguments->given & TAKES(ALL)))
		return problem_fail(
			problem, -EINVAL,
			"name one process or more, with -p PID or -n NAME, or else give --all");
	n_choices += !!arguments->listen;
	if ((command->takes & TAKES(PID)) && !command->takes_several && n_choices != 1)
		return problem_fail(problem, -EINVAL, "name one process, with -p PID%s",
				    command->operands
					    ? ", -n NAME or -- COMMAND, or give --listen PORT"
					    : " or -n NAME");
	return 0;
}

static int find_argument(int code)
{
	for (int i = 0; i < N_ARGUMENTS; i++)
		if (code == FIRST_LONG_OPTION + i || (code && code == table[i].letter))
			return i;
	return -1;
}

static int explain_misuse(const struct command *command, const char *word, struct problem *problem)
{
	int argument = find_argument(optopt);
	if (argument >= 0 && ((command->takes | ALWAYS_TAKEN) & ARGUMENT_BIT(argument)))
		return problem_fail(problem, -EINVAL, "--%s %s", table[argument].name,
				    table[argument].value ? "needs a value" : "takes no value");
	if (optopt)
		return problem_fail(problem, -EINVAL, "%s has no option -%c", command->name,
				    optopt);
	return problem_fail(problem, -EINVAL, "%s has no option %s", command->name, word);
}

int arguments_parse(struct arguments *arguments, const struct command *command, int argc,
		    char **argv, struct problem *problem)
{
	struct option options[N_ARGUMENTS + 1] = { 0 }, *option = options;
	char letters[2 * N_ARGUMENTS + 3] = { 0 };
	/* What follows the first operand belongs to the program that is to be started. */
	char *letter = stpcpy(letters, command->operands == OPERANDS_COMMAND ? "+:" : ":");
	for (int i = 0; i < N_ARGUMENTS; i++) {
		if (!((command->takes | ALWAYS_TAKEN) & ARGUMENT_BIT(i)))
			continue;
		*option++ = (struct option){ table[i].name, table[i].value != NULL, NULL,
					     FIRST_LONG_OPTION + i };
		if (table[i].letter)
			*letter++ = table[i].letter;
		if (table[i].letter && table[i].value)
			*letter++ = ':';
	}
	arguments->mode = MODE_CPU;
	optind = 0;
	for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
		int argument = find_argument(code);
		if (argument < 0)
			return explain_misuse(command, argv[optind - 1], problem);
		if (!command->takes_several &&
		    (arguments->given & ARGUMENT_BIT(argument) & (TAKES(PID) | TAKES(NAME))))
			return problem_fail(problem, -EINVAL, "%s takes one process at a time",
					    command->name);
		const char *wanted =
			optarg && !*optarg ? "a value" : set(arguments, argument, optarg);
		if (wanted)
			return problem_fail(problem, -EINVAL, "--%s wants %s, not '%s'",
					    table[argument].name, wanted, optarg);
		arguments->given |= ARGUMENT_BIT(argument);
	}
	arguments->operands = argv + optind;
	arguments->runtime_dir = arguments->runtime_dir ?: DEFAULT_RUNTIME_DIR;
	return arguments->given & TAKES(HELP) ? 0 : check_operands(arguments, command, problem);
}

bool arguments_need_managed_only(const struct arguments *arguments)
{
	return arguments->view.frames == FRAMES_MANAGED && arguments->symbols.count == 0;
}

static const char *help_for(const struct command *command, enum argument argument)
{
	const char *own = argument == ARGUMENT_SINCE	? command->since_help
			  : argument == ARGUMENT_UNTIL	? command->until_help
			  : argument == ARGUMENT_LISTEN ? command->listen_help
			  : argument == ARGUMENT_ALL	? command->all_help
							: NULL;
	if (argument == ARGUMENT_OUTPUT && !(command->takes & TAKES(FORMAT)))
		return "write a page of it too, as FILE.html";
	return own ?: table[argument].help;
}

void arguments_print_help(const struct command *command)
{
	printf("Usage: nettracectl %s %s\n\n%s.\n\nOptions:\n", command->name, command->synopsis,
	       command->summary);
	for (int i = 0; i < N_ARGUMENTS; i++) {
		if (!((command->takes | ALWAYS_TAKEN) & ARGUMENT_BIT(i)))
			continue;
		int width = table[i].letter ? printf("  -%c, ", table[i].letter) : printf("      ");
		width += printf("--%s %s", table[i].name, table[i].value ?: "");
		printf("%*s  %s\n", MAX(HELP_COLUMN - width, 0), "", help_for(command, i));
	}
	if (command->details)
		printf("\n%s", command->details);
	if (command->takes & TAKES(MODE))
		puts("\nModes:");
	for (enum mode mode = MODE_CPU; mode < N_MODES && (command->takes & TAKES(MODE)); mode++)
		printf("  %-12s %s\n", mode_entry(mode)->name, mode_entry(mode)->description);
	if (!(command->takes & TAKES(FORMAT)))
		return;
	puts("\nOutput formats:");
	for (const struct format *format = formats; format->name; format++)
		printf("  %-9s %-10s %s\n", format->name, format->extension, format->description);
}
