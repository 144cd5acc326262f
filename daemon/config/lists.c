/* The types of option that hold a list. Each line or flag adds to it. */
#include "base/text.h"
#include "daemon/config/options.h"

#include <pwd.h>
#include <sys/un.h>

#define BLANKS " \t\n"
#define QUOTES "\"'"
#define SEPARATORS ",;"
#define LARGEST_PID (1 << 22)

#define ITEMS(type, option, config) (*(__typeof__(type) **)option_field(config, (option)->offset))
#define COUNT(option, config) (*(size_t *)option_field(config, (option)->count_offset))

typedef int add_item(const struct assignment *assignment, const char *item);

static int append(const struct assignment *assignment, const void *item, size_t size)
{
	char **items = &ITEMS(char, assignment->option, assignment->config);
	size_t *count = &COUNT(assignment->option, assignment->config);
	if (*count == OPTION_LIST_MAX)
		return assignment_refuse(assignment, "more than %d entries; give fewer",
					 OPTION_LIST_MAX);
	char *grown = reallocarray(*items, *count + 1, size);
	if (!grown)
		return -ENOMEM;
	memcpy(grown + (*count)++ * size, item, size);
	*items = grown;
	return 0;
}

static int append_text(const struct assignment *assignment, const char *text, size_t length)
{
	char *copy = strndup(text, length);
	if (!copy)
		return -ENOMEM;
	/* A collector that is named twice must not hear of each target twice. */
	char **texts = ITEMS(char *, assignment->option, assignment->config);
	bool known = false;
	for (size_t i = 0; i < COUNT(assignment->option, assignment->config); i++)
		known |= strcmp(texts[i], copy) == 0;
	int r = known ? 0 : append(assignment, &copy, sizeof(copy));
	if (known || r < 0)
		free(copy);
	return r;
}

/* As JSON, TOML, YAML and the shells write a list. "[Pp]wsh" is a pattern, and is not wrapped. */
static bool is_wrapped_in_brackets(const char *text)
{
	static const char openers[] = "[({<", closers[] = "])}>";
	text += strspn(text, BLANKS);
	const char *opener = *text ? strchr(openers, *text) : NULL;
	const char *closer = opener ? strchr(text, closers[opener - openers]) : NULL;
	return closer && !closer[1 + strspn(closer + 1, SEPARATORS BLANKS)];
}

/* Why an entry looks like a fragment of some other syntax for lists, or NULL. */
static const char *foreign_syntax_in(const char *item)
{
	static const char *const pairs[] = { "[]", "()", "{}" };
	static const char *const typographic[] = {
		"\u2018", "\u2019", "\u201c", "\u201d", "\u201e",
		"\u00ab", "\u00bb", "\uff0c", "\u3001", "\u200b"
	};
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		if (!strchr(item, pairs[i][0]) != !strchr(item, pairs[i][1]))
			return "has a bracket that is not closed";
	for (size_t i = 0; i < ARRAY_SIZE(typographic); i++)
		if (strstr(item, typographic[i]))
			return "has a typographic quote, comma or space";
	if (strchr(item, '|') || *item == '^' || item[strlen(item) - 1] == '$')
		return "looks like a regular expression";
	if (*item == '`')
		return "is in backticks, which are not quotes here";
	if (*item == '!')
		return "starts with !, which does not negate it (the exclude- settings do)";
	if (item[strlen(item) - 1] == '\\')
		return "ends in a backslash, but a line cannot be continued";
	return *item == '=' ? "starts with a second equals sign" : NULL;
}

static int check_item(const struct assignment *assignment, const char *item, bool is_quoted)
{
	if (!is_quoted && !assignment->from_flag && strpbrk(item, BLANKS))
		return assignment_refuse(assignment,
					 "\"%s\" could be one entry or several; put commas between "
					 "entries, or quotes around one",
					 item);
	const char *flaw = foreign_syntax_in(item);
	if (flaw)
		return assignment_refuse(assignment, "the entry %s %s; write a list as: a, b", item,
					 flaw);
	_cleanup_(buffer_deinit) struct buffer valid = { 0 };
	text_append_valid(&valid, item);
	if (strcmp(buffer_string(&valid), item) != 0 && assignment->caution->size == 0)
		buffer_printf(assignment->caution,
			      "%s is not UTF-8, and may match nothing; save the file as UTF-8",
			      item);
	return 0;
}

/* Quotes protect spaces but not commas, because people also put them around a whole list. */
static int add_items(const struct assignment *assignment, const char *text, const char *separators,
		     add_item *add)
{
	/* An empty --pid must never come to mean every process. */
	if (assignment->from_flag && !text[strspn(text, SEPARATORS BLANKS QUOTES)])
		return assignment_refuse(assignment, "\"%s\" names nothing; give a value", text);

	if (is_wrapped_in_brackets(text))
		return assignment_refuse(
			assignment,
			"the brackets in %s would be taken for part of the entries; "
			"write a list without them, as: a, b",
			text);

	char quote = 0;
	for (const char *at = text; *(at += strspn(at, SEPARATORS BLANKS));) {
		if (*at == quote || (!quote && strchr(QUOTES, *at))) {
			quote = quote ? 0 : *at;
			at++;
			continue;
		}
		size_t length = MIN(strcspn(at, separators), strcspn(at, (char[]){ quote, 0 }));
		while (strchr(BLANKS, at[length - 1]))
			length--;
		_cleanup_free_ char *item = strndup(at, length);
		if (!item)
			return -ENOMEM;
		int r = check_item(assignment, item, quote) ?: add(assignment, item);
		if (r < 0)
			return r;
		at += length;
	}
	return quote ? assignment_refuse(assignment, "cannot read %s; check its quotes", text) : 0;
}

/* A path on the command line is taken whole: the shell has already split and unquoted it. */
static int add_paths(const struct assignment *assignment, const char *text, add_item *add)
{
	return assignment->from_flag ? add(assignment, text)
				     : add_items(assignment, text, SEPARATORS, add);
}

static void format_texts(const struct option_entry *option, const struct config *config,
			 struct buffer *out)
{
	for (size_t i = 0; i < COUNT(option, config); i++) {
		const char *text = ITEMS(char *, option, config)[i];
		const char *quote = !strpbrk(text, BLANKS QUOTES "#") ? ""
				    : strchr(text, '"')		      ? "'"
								      : "\"";
		buffer_printf(out, "%s%s%s%s", i ? ", " : "", quote, text, quote);
	}
}

static void format_ids(const struct option_entry *option, const struct config *config,
		       struct buffer *out)
{
	for (size_t i = 0; i < COUNT(option, config); i++)
		buffer_printf(out, "%s%u", i ? ", " : "", ITEMS(id_t, option, config)[i]);
}

static void clear_items(const struct option_entry *option, struct config *config)
{
	free(TAKE_PTR(ITEMS(char, option, config)));
	COUNT(option, config) = 0;
}

static void clear_texts(const struct option_entry *option, struct config *config)
{
	for (size_t i = 0; i < COUNT(option, config); i++)
		free(ITEMS(char *, option, config)[i]);
	clear_items(option, config);
}

static int add_pid(const struct assignment *assignment, const char *item)
{
	uint64_t number;
	if (!option_parse_number(item, &number) || number == 0 || number > LARGEST_PID)
		return assignment_refuse(assignment,
					 "\"%s\" is not a process id; give a number, or use "
					 "--include-name",
					 item);
	return append(assignment, &(pid_t){ (pid_t)number }, sizeof(pid_t));
}

static int parse_pids(const struct assignment *assignment, const char *text)
{
	return add_items(assignment, text, SEPARATORS BLANKS, add_pid);
}

static int add_user(const struct assignment *assignment, const char *item)
{
	uint64_t number;
	if (!option_parse_number(item, &number) || number >= UINT32_MAX) {
		const struct passwd *user = getpwnam(item);
		if (!user)
			return assignment_refuse(assignment,
						 "there is no user \"%s\"; give an existing name, "
						 "or a number",
						 item);
		number = user->pw_uid;
	}
	return append(assignment, &(uid_t){ number }, sizeof(uid_t));
}

static int parse_users(const struct assignment *assignment, const char *text)
{
	return add_items(assignment, text, SEPARATORS BLANKS, add_user);
}

static int add_name(const struct assignment *assignment, const char *item)
{
	if (strchr(item, '/'))
		return assignment_refuse(assignment,
					 "\"%s\" is a path; give the program's name alone, as "
					 "`nettracectl ps` shows it",
					 item);
	/* `dotnet Shop.dll` is named Shop. So is `dotnet Shop.exe`, but ./Shop.exe is not. */
	const char *suffix = strrchr(item, '.');
	bool is_dll = suffix && suffix > item && strcasecmp(suffix, ".dll") == 0;
	bool is_exe = suffix && suffix > item && strcasecmp(suffix, ".exe") == 0;
	int r = is_dll || is_exe ? append_text(assignment, item, (size_t)(suffix - item)) : 0;
	return r < 0 || is_dll ? r : append_text(assignment, item, strlen(item));
}

static int parse_names(const struct assignment *assignment, const char *text)
{
	return add_items(assignment, text, SEPARATORS, add_name);
}

static int add_cgroup(const struct assignment *assignment, const char *item)
{
	_cleanup_free_ char *path = NULL;
	int r = option_resolve_cgroup(assignment, item, &path);
	return r < 0 ? r : append_text(assignment, path, strlen(path));
}

static int parse_cgroups(const struct assignment *assignment, const char *text)
{
	return add_paths(assignment, text, add_cgroup);
}

static int add_socket(const struct assignment *assignment, const char *item)
{
	const size_t longest = sizeof((struct sockaddr_un){ 0 }.sun_path) - 1;
	if (!assignment->from_flag && item[0] != '/')
		return assignment_refuse(
			assignment, "\"%s\" is not a socket's full path; start it with /", item);
	if (strlen(item) > longest)
		return assignment_refuse(assignment,
					 "a socket's path may have %zu bytes at most; use a "
					 "shorter one than %s",
					 longest, item);
	return append_text(assignment, item, strlen(item));
}

static int parse_sockets(const struct assignment *assignment, const char *text)
{
	return add_paths(assignment, text, add_socket);
}

const struct option_type option_pids = { "PID", parse_pids, format_ids, clear_items, true };
const struct option_type option_users = { "USER", parse_users, format_ids, clear_items, true };
const struct option_type option_names = { "NAME", parse_names, format_texts, clear_texts, true };
const struct option_type option_cgroups = { "PATH", parse_cgroups, format_texts, clear_texts,
					    true };
const struct option_type option_sockets = { "PATH", parse_sockets, format_texts, clear_texts,
					    true };
