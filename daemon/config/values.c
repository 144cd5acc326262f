/* The types of option that hold one value. */
#include "base/units.h"
#include "daemon/config/options.h"

#include <grp.h>
#include <inttypes.h>

#define LEAST_PERCENT 0.001
#define VALUE(type, option, config) (*(type *)option_field(config, (option)->offset))

struct unit {
	uint64_t scale;
	const char *name;
};

/* A kind of amount: how it is read, and its units from the largest down. */
struct measure {
	int (*parse)(const char *text, uint64_t bare_unit, uint64_t *amount);
	uint64_t bare_unit;
	const char *wanted;
	const struct unit *units;
};

static const struct unit time_units[] = {
	{ 3600 * NS_PER_SECOND, "h" },
	{ 60 * NS_PER_SECOND, "min" },
	{ NS_PER_SECOND, "s" },
	{ NS_PER_MS, "ms" },
	{ 0 },
};
static const struct unit size_units[] = {
	{ UINT64_C(1) << 40, "TB" }, { 1 << 30, "GB" }, { 1 << 20, "MB" },
	{ 1 << 10, "KB" },	     { 1, "B" },	{ 0 },
};

static int parse_age(const char *text, uint64_t bare_unit, uint64_t *ns)
{
	return units_parse_age(text, ns);
}

static const struct measure intervals = { units_parse_duration, NS_PER_MS,
					  "a time such as 10ms or 0.5ms", time_units };
static const struct measure durations = { parse_age, 0,
					  "a time with its unit, such as 90min, 24h or 7d",
					  time_units };
static const struct measure sizes = { units_parse_size, 1, "a size such as 500MB or 1.5GB",
				      size_units };

/* Unlike units_size() and units_duration(), this never rounds. */
static void format_amount(struct buffer *out, const struct unit *unit, uint64_t amount)
{
	while (unit[1].scale && amount % unit->scale != 0)
		unit++;
	buffer_printf(out, "%.19Lg%s", (long double)amount / unit->scale, unit->name);
}

static int parse_amount(const struct assignment *assignment, const struct measure *measure,
			const char *text)
{
	const struct option_entry *option = assignment->option;
	uint64_t amount = 0;
	int r = measure->parse(text, measure->bare_unit, &amount);
	if (r == -ENOTUNIQ)
		return assignment_refuse(assignment, "\"%s\" is ambiguous: " UNITS_MONTHS_ADVICE,
					 text);
	if (r == -EINVAL)
		return assignment_refuse(assignment, "cannot read \"%s\"; give %s", text,
					 measure->wanted);
	if (r == 0 && amount == 0 && measure == &intervals) {
		VALUE(uint64_t, option, assignment->config) =
			VALUE(uint64_t, option, config_defaults());
		return 0;
	}
	if (r < 0 || amount < option->least || amount > option->most) {
		buffer_printf(assignment->problem, "%s is out of range; give ", text);
		format_amount(assignment->problem, measure->units, option->least);
		buffer_puts(assignment->problem, " to ");
		format_amount(assignment->problem, measure->units, option->most);
		return -EINVAL;
	}
	VALUE(uint64_t, option, assignment->config) = amount;
	return 0;
}

static int parse_interval(const struct assignment *assignment, const char *text)
{
	return parse_amount(assignment, &intervals, text);
}

static int parse_duration(const struct assignment *assignment, const char *text)
{
	return parse_amount(assignment, &durations, text);
}

static int parse_size(const struct assignment *assignment, const char *text)
{
	return parse_amount(assignment, &sizes, text);
}

static void format_time(const struct option_entry *option, const struct config *config,
			struct buffer *out)
{
	format_amount(out, time_units, VALUE(uint64_t, option, config));
}

static void format_size(const struct option_entry *option, const struct config *config,
			struct buffer *out)
{
	format_amount(out, size_units, VALUE(uint64_t, option, config));
}

const struct option_type option_interval = { "MS", parse_interval, .format = format_time };
const struct option_type option_duration = { "TIME", parse_duration, .format = format_time };
const struct option_type option_size = { "SIZE", parse_size, .format = format_size };

bool option_parse_number(const char *text, uint64_t *number)
{
	if (!*text || text[strspn(text, "0123456789")])
		return false;
	*number = strtoull(text, NULL, 10); /* saturates, so range checks hold */
	return true;
}

static int parse_count(const struct assignment *assignment, const char *text)
{
	const struct option_entry *option = assignment->option;
	uint64_t count;
	if (!option_parse_number(text, &count) || count < option->least || count > option->most)
		return assignment_refuse(assignment,
					 "cannot use \"%s\"; give a whole number from %" PRIu64
					 " to %" PRIu64,
					 text, option->least, option->most);
	VALUE(unsigned, option, assignment->config) = count;
	return 0;
}

static void format_count(const struct option_entry *option, const struct config *config,
			 struct buffer *out)
{
	buffer_printf(out, "%u", VALUE(unsigned, option, config));
}

const struct option_type option_count = { "N", parse_count, .format = format_count };

/* The sign is required, as 0.5 could mean a half or half a percent. */
static int parse_share(const struct assignment *assignment, const char *text)
{
	char *end;
	double percent = strtod(text, &end);
	if (end == text || end != text + strspn(text, "0123456789.") ||
	    strcmp(end + strspn(end, " \t"), "%") != 0)
		return assignment_refuse(assignment,
					 "cannot read \"%s\"; give a percentage with its sign, "
					 "such as 5%% or 0.5%%",
					 text);
	if (percent < LEAST_PERCENT || percent > 100)
		return assignment_refuse(assignment, "%s is out of range; give %g%% to 100%%", text,
					 LEAST_PERCENT);
	VALUE(double, assignment->option, assignment->config) = percent / 100;
	return 0;
}

static void format_share(const struct option_entry *option, const struct config *config,
			 struct buffer *out)
{
	buffer_printf(out, "%.12g%%", VALUE(double, option, config) * 100);
}

const struct option_type option_share = { "PERCENT", parse_share, .format = format_share };

static int choose(const struct assignment *assignment, const struct option_choice *choices,
		  const char *text)
{
	for (const struct option_choice *choice = choices; choice->name; choice++)
		if (strcasecmp(choice->name, text) == 0)
			return choice->value;
	buffer_printf(assignment->problem, "cannot use \"%s\"; give one of: ", text);
	option_list_choices(assignment->problem, choices, ", ");
	return -EINVAL;
}

void option_list_choices(struct buffer *out, const struct option_choice *choices,
			 const char *separator)
{
	buffer_puts(out, choices->name);
	for (const struct option_choice *choice = choices + 1; choice->name; choice++)
		if (choice->value != choice[-1].value)
			buffer_printf(out, "%s%s", separator, choice->name);
}

static int parse_choice(const struct assignment *assignment, const char *text)
{
	int value = choose(assignment, assignment->option->choices, text);
	if (value < 0)
		return value;
	VALUE(int, assignment->option, assignment->config) = value;
	return 0;
}

static void format_choice(const struct option_entry *option, const struct config *config,
			  struct buffer *out)
{
	const struct option_choice *choice = option->choices;
	while (choice->value != VALUE(int, option, config))
		choice++;
	buffer_puts(out, choice->name);
}

const struct option_type option_choice = { "WORD", parse_choice, .format = format_choice };

static int parse_switch(const struct assignment *assignment, const char *text)
{
	static const struct option_choice words[] = {
		{ "yes", 1 }, { "y", 1 },     { "true", 1 }, { "on", 1 }, { "1", 1 }, { "no", 0 },
		{ "n", 0 },   { "false", 0 }, { "off", 0 },  { "0", 0 },  { 0 },
	};
	int value = choose(assignment, words, text);
	if (value < 0)
		return value;
	VALUE(bool, assignment->option, assignment->config) = value;
	return 0;
}

static void format_switch(const struct option_entry *option, const struct config *config,
			  struct buffer *out)
{
	buffer_puts(out, VALUE(bool, option, config) ? "yes" : "no");
}

const struct option_type option_switch = { NULL, parse_switch, .format = format_switch };

static void clear_folder(const struct option_entry *option, struct config *config)
{
	free(TAKE_PTR(VALUE(char *, option, config)));
}

static int parse_folder(const struct assignment *assignment, const char *text)
{
	if (!assignment->from_flag && text[0] != '/')
		return assignment_refuse(assignment, "\"%s\" is relative; start it with /", text);
	size_t length = strlen(text);
	while (length > 1 && text[length - 1] == '/')
		length--;
	char *folder = strndup(text, length);
	if (!folder)
		return -ENOMEM;
	clear_folder(assignment->option, assignment->config);
	VALUE(char *, assignment->option, assignment->config) = folder;
	return 0;
}

static void format_folder(const struct option_entry *option, const struct config *config,
			  struct buffer *out)
{
	buffer_puts(out, VALUE(char *, option, config));
}

const struct option_type option_folder = { "DIR", parse_folder, format_folder,
					   .clear = clear_folder };

static int parse_group(const struct assignment *assignment, const char *text)
{
	struct server_settings *server = &assignment->config->server;
	if (strcasecmp(text, "none") == 0) {
		server->has_group = false;
		return 0;
	}
	uint64_t gid;
	if (!option_parse_number(text, &gid) || gid >= UINT32_MAX) {
		const struct group *group = getgrnam(text);
		if (!group)
			return assignment_refuse(assignment,
						 "there is no group \"%s\"; make it with groupadd, "
						 "or give a number, or none",
						 text);
		gid = group->gr_gid;
	}
	server->has_group = true;
	server->group = gid;
	return 0;
}

static void format_group(const struct option_entry *option, const struct config *config,
			 struct buffer *out)
{
	if (config->server.has_group)
		buffer_printf(out, "%u", config->server.group);
	else
		buffer_puts(out, "none");
}

const struct option_type option_group = { "GROUP", parse_group, .format = format_group };
