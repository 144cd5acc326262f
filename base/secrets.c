#include "base/secrets.h"

#include <ctype.h>
#include <strings.h>

#define NAME_MAX_BYTES 64 /* of a longer name, only the end is examined */

struct span {
	const char *at, *end;
};

/* A name is secret if it has one of the first or ends in one of the second, but not the third. */
static const char *const secret_parts[] = {
	"password",   "passwd", "passphrase",	 "secret",	     "token",
	"credential", "apikey", "authorization", "connectionstring", NULL,
};
static const char *const secret_endings[] = { "key", "pass",	  "pwd",  "pw",
					      "sig", "signature", "auth", NULL };
static const char *const public_endings[] = { "file", "path", "dir", NULL };
/* How well-known kinds of token begin. */
static const char *const token_starts[] = {
	"eyJ",	"ghp_", "gho_",	    "ghs_", "github_pat_", "glpat-",
	"AKIA", "sk-",	"sk_live_", "xox",  "Bearer ",	   NULL,
};

static bool is_name_byte(char byte)
{
	return isalnum((unsigned char)byte) || (byte && strchr("_.:-", byte));
}

static bool ends_in(const char *text, size_t length, const char *const *endings)
{
	for (; *endings; endings++)
		if (length >= strlen(*endings) &&
		    !strcmp(text + length - strlen(*endings), *endings))
			return true;
	return false;
}

/* Examines the name that ends at `before.end`. Letter case and punctuation do not count. */
static bool ends_in_secret_name(struct span before)
{
	char letters[NAME_MAX_BYTES + 1], *first = letters + NAME_MAX_BYTES;
	const char *at = before.end, *limit = at - MIN(at - before.at, NAME_MAX_BYTES);
	*first = 0;
	while (at > limit && strchr(" \"'", at[-1]))
		at--;
	for (; at > limit && is_name_byte(at[-1]); at--)
		if (isalpha((unsigned char)at[-1]))
			*--first = (char)tolower((unsigned char)at[-1]);

	size_t length = strlen(first);
	if (ends_in(first, length, public_endings))
		return false;
	for (const char *const *part = secret_parts; *part; part++)
		if (strstr(first, *part))
			return true;
	return ends_in(first, length, secret_endings);
}

static bool starts_with(struct span text, const char *start)
{
	return (size_t)(text.end - text.at) >= strlen(start) &&
	       !memcmp(text.at, start, strlen(start));
}

/* Whether the argument is an option with a secret name, whose value may be the next argument. */
static bool announces_secret(struct span argument)
{
	if (!starts_with(argument, "-") && !starts_with(argument, "/"))
		return false;
	for (const char *at = argument.at + 1; at < argument.end; at++)
		if (!is_name_byte(*at))
			return false;
	return ends_in_secret_name(argument);
}

/* In SCHEME://USER:PASSWORD@HOST the password, or the user if there is none. `rest` follows "://".
 */
static struct span find_url_secret(struct span rest)
{
	const char *end = memrchr(rest.at, '@', rest.end - rest.at);
	const char *colon = end ? memchr(rest.at, ':', end - rest.at) : NULL;
	return end ? (struct span){ colon ? colon + 1 : rest.at, end } : (struct span){ 0 };
}

/* The first secret in the argument, or NULLs. */
static struct span find_secret(struct span argument)
{
	for (const char *at = argument.at; at < argument.end; at++) {
		struct span rest = { at, argument.end }, secret;
		if (at == argument.at || at[-1] == '=' || at[-1] == ' ')
			for (const char *const *start = token_starts; *start; start++)
				if (starts_with(rest, *start))
					return rest;
		if (starts_with(rest, "://") &&
		    (secret = find_url_secret((struct span){ at + 3, argument.end })).at)
			return secret;
		if ((*at == '=' || *at == ':') && at + 1 < argument.end &&
		    ends_in_secret_name((struct span){ argument.at, at }))
			return (struct span){ at + 1, argument.end };
	}
	return (struct span){ 0 };
}

static void append_masked(struct buffer *out, struct span argument, bool is_secret)
{
	struct span secret = is_secret ? argument : find_secret(argument);
	for (; secret.at; secret = find_secret(argument)) {
		buffer_append(out, argument.at, secret.at - argument.at);
		buffer_puts(out, SECRET_MASK);
		argument.at = secret.end;
	}
	buffer_append(out, argument.at, argument.end - argument.at);
}

static const char *end_of_argument(struct span rest)
{
	return memchr(rest.at, 0, rest.end - rest.at) ?: rest.end;
}

/* In a joined line, an argument ends before an option, and after an option's name or a mask. */
static const char *guess_end_of_argument(struct span rest)
{
	const char *word_end = memchr(rest.at, ' ', rest.end - rest.at) ?: rest.end;
	if (announces_secret((struct span){ rest.at, word_end }))
		return word_end;
	for (struct span here = rest; here.at < here.end; here.at++) {
		if (starts_with(here, SECRET_MASK " "))
			return here.at + strlen(SECRET_MASK);
		if (starts_with(here, " -") || starts_with(here, " /"))
			return here.at;
	}
	return rest.end;
}

static void mask(struct buffer *out, struct span text, const char *(*find_end)(struct span rest))
{
	bool is_announced = false;
	text.end = text.at + MIN(text.end - text.at, SECRETS_MAX_BYTES);
	for (const char *at = text.at; at < text.end;) {
		struct span argument = { at, find_end((struct span){ at, text.end }) };
		if (at > text.at)
			buffer_u8(out, ' ');
		append_masked(out, argument, is_announced && !starts_with(argument, "--"));
		is_announced = announces_secret(argument);
		at = argument.end + (argument.end < text.end);
	}
}

void secrets_mask_arguments(struct buffer *out, const char *arguments, size_t size)
{
	mask(out, (struct span){ arguments, arguments + size }, end_of_argument);
}

void secrets_mask_line(struct buffer *out, const char *line)
{
	mask(out, (struct span){ line, line + strlen(line) }, guess_end_of_argument);
}
