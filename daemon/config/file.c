#include "daemon/config/file.h"

#include "base/log.h"
#include "daemon/config/options.h"

#include <ctype.h>

#define PRESET_SECTION "profile"
#define PRESET_NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

struct parser {
	struct config *config;
	const char *path;
	int line;
	struct buffer problem;
	int set_on_line[OPTIONS_MAX];
	int preset_line[CONFIG_MAX_PRESETS];
};

#define parser_refuse(parser, ...) (buffer_printf(&(parser)->problem, __VA_ARGS__), -EINVAL)

static char *copy_unquoted(const char *value)
{
	size_t length = strlen(value);
	bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
	return quoted ? strndup(value + 1, length - 2) : strdup(value);
}

static int find_preset(struct parser *parser, const char *heading, struct provider_preset **out)
{
	heading += strspn(heading, " \t\"':.");
	size_t length = strlen(heading);
	while (length > 0 && strchr(" \t\"'", heading[length - 1]))
		length--;
	bool valid = length > 0 && length <= CONFIG_PRESET_NAME_MAX;
	for (size_t i = 0; valid && i < length; i++)
		valid = strchr(PRESET_NAME_LETTERS, tolower((unsigned char)heading[i]));
	if (!valid)
		return parser_refuse(
			parser,
			"cannot call a profile \"%.*s\"; head it [profile NAME], with up "
			"to %d letters, digits and dashes",
			(int)length, heading, CONFIG_PRESET_NAME_MAX);

	struct server_settings *server = &parser->config->server;
	for (size_t i = 0; i < server->n_presets; i++) {
		*out = &server->presets[i];
		if (strlen((*out)->name) == length &&
		    strncasecmp((*out)->name, heading, length) == 0)
			return 0;
	}
	if (server->n_presets == CONFIG_MAX_PRESETS)
		return parser_refuse(parser, "more than %d profiles; remove some",
				     CONFIG_MAX_PRESETS);
	if (!server->presets)
		server->presets = calloc(CONFIG_MAX_PRESETS, sizeof(*server->presets));
	if (!server->presets)
		return -ENOMEM;
	parser->preset_line[server->n_presets] = parser->line;
	*out = &server->presets[server->n_presets++];
	**out = (struct provider_preset){ strndup(heading, length), strdup(""), strdup("") };
	return (*out)->name && (*out)->description && (*out)->providers ? 0 : -ENOMEM;
}

/* A preset's setting may be repeated, and each line adds to it. */
static int extend(const char **text, const char *separator, const char *more)
{
	char *joined;
	if (asprintf(&joined, "%s%s%s", *text, **text && *more ? separator : "", more) < 0)
		return -ENOMEM;
	free((char *)*text);
	*text = joined;
	return 0;
}

static int set_in_preset(struct parser *parser, const char *heading, const char *key,
			 const char *value)
{
	struct provider_preset *preset;
	int r = find_preset(parser, heading, &preset);
	if (r < 0)
		return r;
	_cleanup_free_ char *text = copy_unquoted(value);
	if (!text)
		return -ENOMEM;
	if (strcasecmp(key, "description") == 0)
		return extend(&preset->description, " ", text);
	if (strcasecmp(key, "providers") != 0)
		return parser_refuse(
			parser, "a profile has no setting \"%s\"; give description and providers",
			key);

	r = extend(&preset->providers, ",", text);
	if (r < 0)
		return r;
	if (strlen(preset->providers) > CONFIG_LINE_MAX_BYTES)
		return parser_refuse(parser,
				     "a profile's providers may take %d bytes; make two profiles",
				     CONFIG_LINE_MAX_BYTES);
	_cleanup_(provider_list_deinit) struct provider_list checked = { 0 };
	return provider_list_parse(&checked, preset->providers, &parser->problem);
}

static int set_option(struct parser *parser, const struct option_entry *option, const char *value)
{
	if (option->flag_only)
		return parser_refuse(parser,
				     "%s is a flag only; give --%s, or use include-name, "
				     "include-user or include-cgroup here",
				     option->name, option->name);
	_cleanup_free_ char *text = option->type->is_list ? strdup(value) : copy_unquoted(value);
	if (!text)
		return -ENOMEM;
	if (!*text && !option->type->is_list)
		return parser_refuse(parser, "%s has no value; give one, or remove the line",
				     option->name);

	_cleanup_(buffer_deinit) struct buffer caution = { 0 };
	buffer_printf(&parser->problem, "%s: ", option->name);
	int r = option->type->parse(&(struct assignment){ .option = option,
							  .config = parser->config,
							  .problem = &parser->problem,
							  .caution = &caution },
				    text);
	if (r < 0)
		return r;
	buffer_clear(&parser->problem);

	int *earlier = &parser->set_on_line[option - options];
	if (*earlier && !option->type->is_list)
		buffer_printf(&caution, "this replaces line %d; remove one of the two", *earlier);
	*earlier = parser->line;
	if (caution.size > 0)
		log_warning("%s:%d: %s: %s", parser->path, parser->line, option->name,
			    buffer_string(&caution));
	return 0;
}

/*
 * People put one of these headings on such a file out of habit. A setting under any other heading
 * is probably meant for one program only, which the daemon cannot offer.
 */
static bool is_general(const char *section)
{
	static const char *const headings[] = { "",	  "nettraced", "daemon",  "general",
						"global", "main",      "service", "settings" };
	for (size_t i = 0; i < ARRAY_SIZE(headings); i++)
		if (strcasecmp(section, headings[i]) == 0)
			return true;
	return false;
}

static int set(struct parser *parser, const char *section, const char *key, const char *value)
{
	const struct option_entry *option = options_find(key);
	if (option && !is_general(section))
		return parser_refuse(parser, "%s is for the whole daemon; move it above [%s]",
				     option->name, section);
	if (option)
		return set_option(parser, option, value);

	size_t length = strlen(PRESET_SECTION);
	if (strncasecmp(section, PRESET_SECTION, length) == 0 &&
	    !isalnum((unsigned char)section[length]))
		return set_in_preset(parser, section + length, key, value);
	if (strcasecmp(key, "description") == 0 || strcasecmp(key, "providers") == 0)
		return parser_refuse(parser, "%s belongs to a profile; put [profile NAME] above it",
				     key);
	buffer_printf(&parser->problem, "there is no setting \"%s\"", key);
	options_suggest(&parser->problem, key, "");
	return -EINVAL;
}

static int check_presets(struct parser *parser)
{
	const struct server_settings *server = &parser->config->server;
	for (size_t i = 0; i < server->n_presets; i++) {
		if (*server->presets[i].providers)
			continue;
		parser->line = parser->preset_line[i];
		return parser_refuse(parser, "profile %s has no providers; add `providers = ...`",
				     server->presets[i].name);
	}
	return 0;
}

static int apply_all(struct parser *parser, struct syntax_reader *reader)
{
	for (;;) {
		struct syntax_item item;
		int r = syntax_next(reader, &item, &parser->problem);
		parser->line = reader->line_number;
		if (r <= 0)
			return r ?: check_presets(parser);
		if (item.key && (r = set(parser, item.section, item.key, item.value)) < 0)
			return r;
		if (!item.key && *item.value && !strchr("#;", *item.value))
			log_warning("%s:%d: \"%s\" is ignored, as it follows a heading; give it a "
				    "line of its own",
				    parser->path, parser->line, item.value);
	}
}

int config_file_parse(struct config *config, const char *path, const char *text, size_t size,
		      struct buffer *problem)
{
	struct parser parser = { .config = config, .path = path };
	int r = apply_all(&parser, &(struct syntax_reader){ .at = text, .end = text + size });
	if (r < 0)
		buffer_printf(problem, "%s:%d: %s", path, parser.line,
			      r == -ENOMEM ? "out of memory" : buffer_string(&parser.problem));
	buffer_deinit(&parser.problem);
	return r;
}
