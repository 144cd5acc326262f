#include "base/log.h"
#include "cli/commands/commands.h"

#include <locale.h>

static const struct command *const commands[] = {
	&command_why,	   &command_diff,   &command_ps,    &command_status,
	&command_profiles, &command_stacks, &command_top,   &command_record,
	&command_dump,	   &command_report, &command_serve,
};

static void print_help(FILE *out)
{
	fputs("Usage: nettracectl [--runtime-dir DIR] COMMAND [OPTION]...\n\n"
	      "Profile .NET processes through nettraced, now or in the past.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\nOptions:\n"
	      "      --runtime-dir DIR  the daemon's sockets (default: " DEFAULT_RUNTIME_DIR ")\n"
	      "  -h, --help             print this help; after a command, print its own\n"
	      "      --version          print the version\n\n"
	      "Examples:\n"
	      "  nettracectl why                                  what went wrong?\n"
	      "  nettracectl top -n Shop                          what is hot now?\n"
	      "  nettracectl stacks -n Shop                       what is it waiting for?\n"
	      "  nettracectl dump -n Shop --since 10m -o a.html   what just happened?\n\n"
	      "The exit status is 0 on success, 1 on failure and 2 for a wrong command line.\n",
	      out);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i]->name, name))
			return commands[i];
	return NULL;
}

static int run_command(const struct command *command, const char *runtime_dir, int argc,
		       char **argv)
{
	struct problem problem = { "" };
	struct arguments arguments = { .runtime_dir = runtime_dir };
	if (arguments_parse(&arguments, command, argc, argv, &problem) < 0)
		return log_failure(EXIT_USAGE, "%s. See 'nettracectl %s --help'.", problem.text,
				   command->name);
	if (arguments.given & TAKES(HELP)) {
		arguments_print_help(command);
		return EXIT_SUCCESS;
	}
	int r = command->run(&arguments, &problem);
	if (r < 0)
		return log_failure(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", problem.text);
	return r;
}

static int run(int argc, char **argv)
{
	static const char assignment[] = "--runtime-dir=";
	const char *runtime_dir = NULL;
	for (int i = 1; i < argc; i++) {
		const char *word = argv[i];
		const struct command *command = find_command(word);
		if (command)
			return run_command(command, runtime_dir, argc - i, argv + i);
		if (!strcmp(word, "--runtime-dir")) {
			if (!(runtime_dir = argv[++i]))
				return log_failure(EXIT_USAGE, "--runtime-dir needs a value");
		} else if (!strncmp(word, assignment, strlen(assignment))) {
			runtime_dir = word + strlen(assignment);
		} else if (!strcmp(word, "--version")) {
			puts("nettracectl " NETTRACED_VERSION);
			return EXIT_SUCCESS;
		} else if (!strcmp(word, "--help") || !strcmp(word, "-h") ||
			   !strcmp(word, "help")) {
			if (argv[i + 1] && (command = find_command(argv[i + 1])))
				arguments_print_help(command);
			else
				print_help(stdout);
			return EXIT_SUCCESS;
		} else {
			return log_failure(
				EXIT_USAGE,
				"'%s' is not a command. 'nettracectl --help' lists them.", word);
		}
	}
	print_help(stderr);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	/* The locale gives the width of characters in columns. Nothing else depends on having it.
	 */
	setlocale(LC_CTYPE, "C.UTF-8");
	int status = run(argc, argv);
	if (fflush(stdout) != 0 || ferror(stdout))
		return log_failure(EXIT_FAILURE, "cannot write to standard output: %m");
	return status;
}
