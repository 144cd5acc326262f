/* The one table behind the configuration file, the flags, --help and --check-config. */
#pragma once

#include "base/buffer.h"
#include "daemon/config/settings.h"

#define OPTIONS_DEFAULT_FILE "/etc/nettraced.conf"
#define OPTIONS_DEFAULT_GROUP "nettrace"
#define OPTIONS_MAX 64
#define OPTION_LIST_MAX 4096

struct option_entry;

/* The context in which one value is parsed into a config. */
struct assignment {
	const struct option_entry *option;
	struct config *config;
	bool from_flag;
	struct buffer *problem; /* why it was refused: the cause and the cure */
	struct buffer *caution; /* why it was taken but may be a mistake */
};

struct option_type {
	const char *placeholder; /* NULL for a switch */
	/* Sets the value, or adds to a list. */
	int (*parse)(const struct assignment *assignment, const char *text);
	/* Appends text that parse() takes back to the same value; nothing for an empty list. */
	void (*format)(const struct option_entry *option, const struct config *config,
		       struct buffer *out);
	/* Frees what parse() allocated, if it does. */
	void (*clear)(const struct option_entry *option, struct config *config);
	bool is_list;
};

struct option_choice {
	const char *name; /* of several for one value, the first is the one shown */
	int value;
};

struct option_entry {
	const char *heading; /* starts a group in --help */
	const char *name;
	const char *help;
	const struct option_type *type;
	size_t offset;	     /* of the value in struct config */
	size_t count_offset; /* of a list's length */
	uint64_t least, most;
	const struct option_choice *choices;
	const char *default_text; /* where --help cannot take it from a fresh config */
	bool flag_only;
	bool needs_restart;
};

extern const struct option_entry options[];
extern const size_t n_options;

extern const struct option_type option_switch, option_choice, option_count, option_interval,
	option_duration, option_size, option_share, option_folder, option_group;
extern const struct option_type option_pids, option_names, option_users, option_cgroups,
	option_sockets;

/* Letter case, dashes, underscores and spaces do not matter. NULL if there is no such option. */
const struct option_entry *options_find(const char *name);
/* Appends "; did you mean ...?" or else where the list is. */
void options_suggest(struct buffer *out, const char *name, const char *prefix);

static inline void *option_field(const struct config *config, size_t offset)
{
	return (char *)config + offset;
}

/* Says what is wrong and evaluates to -EINVAL. */
#define assignment_refuse(assignment, ...)                                                         \
	(buffer_printf((assignment)->problem, __VA_ARGS__), -EINVAL)

void option_list_choices(struct buffer *out, const struct option_choice *choices,
			 const char *separator);
/* Plain decimal digits only. */
bool option_parse_number(const char *text, uint64_t *number);
/* Turns a cgroup as people give it into its path in the unified hierarchy. */
int option_resolve_cgroup(const struct assignment *assignment, const char *text, char **path);
