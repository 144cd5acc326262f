#include "daemon/config/file.h"

#include "base/log.h"
#include "daemon/config/options.h"

#include <ctype.h>
#include <ini.h>

#define BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define PROFILE_SECTION "profile"
#define PROFILE_NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

/* Only Debian's build of inih has these two. Elsewhere lines stop at 198 bytes. */
extern int ini_max_line __attribute__((weak));
extern bool ini_allow_inline_comments __attribute__((weak));

struct parser {
	struct config *config;
	const char *path;
	const char *at, *end;
	int line;
	int error;
	struct buffer problem;
	int set_on_line[OPTIONS_MAX];
	int profile_line[CONFIG_MAX_PROFILES];
};

#define parser_refuse(parser, ...) (buffer_printf(&(parser)->problem, __VA_ARGS__), -EINVAL)

static bool starts_with(const struct parser *parser, const char *prefix)
{
	return (size_t)(parser->end - parser->at) >= strlen(prefix) &&
	       memcmp(parser->at, prefix, strlen(prefix)) == 0;
}

static bool skip(struct parser *parser, const char *prefix)
{
	bool found = starts_with(parser, prefix);
	parser->at += found ? strlen(prefix) : 0;
	return found;
}

/*
 * Hands inih the next line without its indentation, which inih would take for a continuation, and
 * without its comment, as inih knows neither '#' nor quotes there.
 */
static char *read_line(char *line, int size, void *userdata)
{
	struct parser *parser = userdata;
	if (parser->error || parser->at == parser->end)
		return NULL;
	parser->line++;
	skip(parser, BOM);

	int length = 0;
	char quote = 0;
	bool in_comment = false;
	while (parser->at < parser->end && !skip(parser, "\r\n") && !skip(parser, "\n") &&
	       !skip(parser, "\r")) {
		char letter = skip(parser, NO_BREAK_SPACE) ? ' ' : *parser->at++;
		bool starts_word = length == 0 || isblank((unsigned char)line[length - 1]);
		if (letter == 0) {
			parser->error = parser_refuse(parser, "this is not plain text; save the "
							      "file as UTF-8, not UTF-16");
			return NULL;
		}
		in_comment |= !quote && starts_word && (letter == '#' || letter == ';');
		if (in_comment || (length == 0 && isspace((unsigned char)letter)))
			continue;
		if (letter == quote)
			quote = 0;
		else if (!quote && strchr("\"'", letter) &&
			 (starts_word || strchr("=,", line[length - 1])))
			quote = letter;
		if (length == size - 2) {
			parser->error =
				parser_refuse(parser,
					      "the line is longer than %d bytes; repeat the "
					      "setting to spread a list over several",
					      length);
			return NULL;
		}
		line[length++] = letter;
	}
	line[length] = 0;
	return line;
}

static char *copy_unquoted(const char *value)
{
	size_t length = strlen(value);
	bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
	return quoted ? strndup(value + 1, length - 2) : strdup(value);
}

static int find_profile(struct parser *parser, const char *heading, struct provider_preset **out)
{
	heading += strspn(heading, " \t\"':.");
	size_t length = strlen(heading);
	while (length > 0 && strchr(" \t\"'", heading[length - 1]))
		length--;
	bool valid = length > 0 && length <= CONFIG_PROFILE_NAME_MAX;
	for (size_t i = 0; valid && i < length; i++)
		valid = strchr(PROFILE_NAME_LETTERS, tolower((unsigned char)heading[i]));
	if (!valid)
		return parser_refuse(
			parser,
			"cannot call a profile \"%.*s\"; head it [profile NAME], with up "
			"to %d letters, digits and dashes",
			(int)length, heading, CONFIG_PROFILE_NAME_MAX);

	struct server_settings *server = &parser->config->server;
	for (size_t i = 0; i < server->n_presets; i++) {
		*out = &server->presets[i];
		if (strlen((*out)->name) == length &&
		    strncasecmp((*out)->name, heading, length) == 0)
			return 0;
	}
	if (server->n_presets == CONFIG_MAX_PROFILES)
		return parser_refuse(parser, "more than %d profiles; remove some",
				     CONFIG_MAX_PROFILES);
	if (!server->presets)
		server->presets = calloc(CONFIG_MAX_PROFILES, sizeof(*server->presets));
	if (!server->presets)
		return -ENOMEM;
	parser->profile_line[server->n_presets] = parser->line;
	*out = &server->presets[server->n_presets++];
	**out = (struct provider_preset){ strndup(heading, length), strdup(""), strdup("") };
	return (*out)->name && (*out)->description && (*out)->providers ? 0 : -ENOMEM;
}

/* A second line adds to the first. */
static int extend(const char **text, const char *separator, const char *more)
{
	char *joined;
	if (asprintf(&joined, "%s%s%s", *text, **text && *more ? separator : "", more) < 0)
		return -ENOMEM;
	free((char *)*text);
	*text = joined;
	return 0;
}

static int set_in_profile(struct parser *parser, const char *heading, const char *key,
			  const char *value)
{
	struct provider_preset *profile;
	int r = find_profile(parser, heading, &profile);
	if (r < 0)
		return r;
	_cleanup_free_ char *text = copy_unquoted(value);
	if (!text)
		return -ENOMEM;
	if (strcasecmp(key, "description") == 0)
		return extend(&profile->description, " ", text);
	if (strcasecmp(key, "providers") != 0)
		return parser_refuse(
			parser, "a profile has no setting \"%s\"; give description and providers",
			key);

	r = extend(&profile->providers, ",", text);
	if (r < 0)
		return r;
	if (strlen(profile->providers) > CONFIG_LINE_MAX_BYTES)
		return parser_refuse(parser,
				     "a profile's providers may take %d bytes; make two profiles",
				     CONFIG_LINE_MAX_BYTES);
	_cleanup_(provider_list_deinit) struct provider_list checked = { 0 };
	return provider_list_parse(&checked, profile->providers, &parser->problem);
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

/* People head such a file out of habit. Under any other heading, they mean something by it. */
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

	section += strspn(section, " \t");
	size_t length = strlen(PROFILE_SECTION);
	if (strncasecmp(section, PROFILE_SECTION, length) == 0 &&
	    !isalnum((unsigned char)section[length]))
		return set_in_profile(parser, section + length, key, value);
	if (strcasecmp(key, "description") == 0 || strcasecmp(key, "providers") == 0)
		return parser_refuse(parser, "%s belongs to a profile; put [profile NAME] above it",
				     key);
	buffer_printf(&parser->problem, "there is no setting \"%s\"", key);
	options_suggest(&parser->problem, key, "");
	return -EINVAL;
}

static int on_setting(void *userdata, const char *section, const char *key, const char *value)
{
	struct parser *parser = userdata;
	parser->error = set(parser, section, key, value);
	return parser->error == 0;
}

static int check_profiles(struct parser *parser)
{
	const struct server_settings *server = &parser->config->server;
	for (size_t i = 0; i < server->n_presets; i++) {
		if (*server->presets[i].providers)
			continue;
		parser->line = parser->profile_line[i];
		return parser_refuse(parser, "profile %s has no providers; add `providers = ...`",
				     server->presets[i].name);
	}
	return 0;
}

int config_file_parse(struct config *config, const char *path, const char *text, size_t size,
		      struct buffer *problem)
{
	if (&ini_max_line) {
		ini_max_line = CONFIG_LINE_MAX_BYTES + 2;
		ini_allow_inline_comments = false;
	}
	struct parser parser = { .config = config, .path = path, .at = text, .end = text + size };
	int bad_line = ini_parse_stream(read_line, &parser, on_setting, &parser);
	if (bad_line < 0) {
		parser.error = -ENOMEM;
	} else if (bad_line > 0 && (!parser.error || bad_line < parser.line)) {
		parser.line = bad_line;
		buffer_clear(&parser.problem);
		parser.error =
			parser_refuse(&parser, "cannot read this line; write `setting = value` "
					       "or `[profile NAME]`, or start it with #");
	} else if (!parser.error) {
		parser.error = check_profiles(&parser);
	}

	if (parser.error)
		buffer_printf(problem, "%s:%d: %s", path, parser.line,
			      parser.error == -ENOMEM ? "out of memory"
						      : buffer_string(&parser.problem));
	buffer_deinit(&parser.problem);
	return parser.error;
}
