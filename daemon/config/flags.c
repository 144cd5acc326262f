#include "daemon/config/flags.h"

#include "base/log.h"

#define HELP_COLUMN 28

struct arguments {
	char **next, **end;
};

static bool is_flag(const char *word)
{
	return word[0] == '-' && word[1] == '-';
}

static const char *take_value(struct arguments *arguments)
{
	return arguments->next < arguments->end && !is_flag(*arguments->next) ? *arguments->next++
									      : NULL;
}

static int refuse_unknown(const char *name)
{
	_cleanup_(buffer_deinit) struct buffer cure = { 0 };
	options_suggest(&cure, name, "--");
	return log_failure(-EINVAL, "there is no flag --%s%s", name, buffer_string(&cure));
}

static int add_option(struct flags *flags, const char *name, const char *value,
		      struct arguments *arguments)
{
	const struct option_entry *option = options_find(name);
	if (!option && !value && strncmp(name, "no-", 3) == 0) {
		option = options_find(name + 3);
		if (option && option->type != &option_switch)
			option = NULL;
		value = "no";
	}
	if (!option)
		return refuse_unknown(name);
	if (!value)
		value = option->type == &option_switch ? "yes" : take_value(arguments);
	if (!value || !*value)
		return log_failure(-EINVAL, "--%s has no value; write --%s %s", option->name,
				   option->name, option->type->placeholder ?: "alone");
	flags->items[flags->count++] = (struct flag){ option, value };
	return 0;
}

static int add_flag(struct flags *flags, const char *name, const char *value,
		    struct arguments *arguments)
{
	if (strcmp(name, "help") == 0) {
		flags->action = FLAGS_HELP;
	} else if (strcmp(name, "version") == 0) {
		flags->action = FLAGS_VERSION;
	} else if (strcmp(name, "check-config") == 0) {
		flags->action = FLAGS_CHECK_CONFIG;
		flags->file = value ?: take_value(arguments) ?: flags->file;
	} else if (strcmp(name, "config") == 0) {
		flags->file = value ?: take_value(arguments);
		if (!flags->file || !*flags->file)
			return log_failure(-EINVAL, "--config has no value; write --config FILE");
	} else {
		return add_option(flags, name, value, arguments);
	}
	return 0;
}

/* Not getopt_long(): every abbreviation that it accepts would have to be kept for ever. */
int flags_parse(struct flags *flags, int argc, char **argv)
{
	*flags = (struct flags){ .items = calloc(argc + 1, sizeof(*flags->items)) };
	if (!flags->items)
		return log_failure(-ENOMEM, "out of memory");

	struct arguments arguments = { argv + 1, argv + argc };
	while (arguments.next < arguments.end && flags->action != FLAGS_HELP &&
	       flags->action != FLAGS_VERSION) {
		const char *word = *arguments.next++;
		if (strcmp(word, "-h") == 0)
			word = "--help";
		if (!is_flag(word))
			return log_failure(
				-EINVAL,
				"unexpected argument \"%s\"; `nettraced --help` lists the "
				"flags, and commands belong to nettracectl",
				word);
		const char *equals = strchrnul(word, '=');
		char name[64];
		snprintf(name, sizeof(name), "%.*s", (int)(equals - word - 2), word + 2);
		int r = add_flag(flags, name, *equals ? equals + 1 : NULL, &arguments);
		if (r < 0)
			return r;
	}
	return 0;
}

void flags_deinit(struct flags *flags)
{
	free(TAKE_PTR(flags->items));
}

static void write_option_help(struct buffer *out, const struct option_entry *option)
{
	_cleanup_(buffer_deinit) struct buffer usage = { 0 }, initial = { 0 };
	if (option->type == &option_switch)
		buffer_printf(&usage, "  --%s, --no-%s", option->name, option->name);
	else
		buffer_printf(&usage, "  --%s %s", option->name,
			      option->choices ? "" : option->type->placeholder);
	if (option->choices)
		option_list_choices(&usage, option->choices, "|");
	if (usage.size > HELP_COLUMN - 2)
		buffer_printf(&usage, "\n%*s", HELP_COLUMN, "");
	buffer_printf(out, "%-*s%s", HELP_COLUMN, buffer_string(&usage), option->help);

	if (option->default_text)
		buffer_puts(&initial, option->default_text);
	else
		option->type->format(option, config_defaults(), &initial);
	if (initial.size > 0)
		buffer_printf(out, " [%s]", buffer_string(&initial));
	buffer_puts(out, option->needs_restart ? " *\n" : "\n");
}

void flags_write_help(struct buffer *out)
{
	buffer_puts(out,
		    "Usage: nettraced [FLAG]...\n"
		    "Profiles .NET processes from outside, for dotnet-trace and nettracectl.\n"
		    "\n"
		    "  --config FILE             read settings from here [" OPTIONS_DEFAULT_FILE
		    "]\n"
		    "  --check-config [FILE]     check the settings, print them and exit\n"
		    "  -h, --help                print this and exit\n"
		    "  --version                 print the version and exit\n");
	for (size_t i = 0; i < n_options; i++) {
		if (options[i].heading)
			buffer_printf(out, "\n%s:\n", options[i].heading);
		write_option_help(out, &options[i]);
	}
	buffer_puts(out,
		    "\nFrom --include-name on, each flag is also a setting in the file: "
		    "`interval = 5ms`.\n"
		    "Flags win. SIGHUP reads the file again; settings marked * need a restart.\n"
		    "See nettraced(8) and nettraced.conf(5).\n");
}
