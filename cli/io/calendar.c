#include "cli/io/calendar.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <ctype.h>
#include <string.h>

#define SEPARATORS " \t,@[]()"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define YEAR_DIGITS 4
#define MINUTE 60
#define HOUR 3600
#define LARGEST_OFFSET (14 * HOUR)

/* The first format that fits is taken, so longer ones come first. */
static const char *const dates[] = {
	"%Y-%m-%d",  /* ISO 8601, systemd */
	"%Y/%m/%d",  /* nginx, Go */
	"%d/%b/%Y:", /* Apache */
	"%d/%b/%Y",  "%d-%b-%Y",
	"%d.%m.%Y",  "%b %d", /* syslog, journalctl, date(1), dmesg, Kibana */
	"%d %b",	      /* HTTP, mail */
};
/* Which of the day and the month comes first depends on the country. */
static const char *const national_dates[][2] = { { "%m/%d/%Y", "%d/%m/%Y" },
						 { "%m-%d-%Y", "%d-%m-%Y" } };
/* A date and a clock time without colons, as in the names of files. */
static const char *const compact_times[] = { "%Y%m%dt%H%M%S", "%Y%m%d-%H%M%S", "%Y%m%d_%H%M%S",
					     "%Y-%m-%d_%H-%M-%S" };
static const char *const clocks[] = { "%H:%M:%S", "%H:%M" };

/* Abbreviations that mean one zone. CST, IST and BST, for example, each mean several. */
static const struct {
	const char *name;
	int hours;
} zones[] = {
	{ "z", 0 },	{ "utc", 0 },  { "gmt", 0 },   { "ut", 0 },    { "wet", 0 },
	{ "west", 1 },	{ "cet", 1 },  { "cest", 2 },  { "eet", 2 },   { "eest", 3 },
	{ "msk", 3 },	{ "sast", 2 }, { "hkt", 8 },   { "sgt", 8 },   { "awst", 8 },
	{ "jst", 9 },	{ "kst", 9 },  { "aest", 10 }, { "aedt", 11 }, { "nzst", 12 },
	{ "nzdt", 13 }, { "est", -5 }, { "edt", -4 },  { "cdt", -5 },  { "mst", -7 },
	{ "mdt", -6 },	{ "pst", -8 }, { "pdt", -7 },
};

struct parser {
	const char *at;
	struct calendar_time time;
	const struct tm *today;
	const char *ambiguity;
};

/* Returns what follows the match, or NULL. A match may not end in the middle of a number. */
static const char *match(const char *text, const char *format, struct tm *tm)
{
	struct tm parsed = *tm;
	const char *rest = strptime(text, format, &parsed);
	if (!rest || (isdigit((unsigned char)rest[-1]) && isdigit((unsigned char)*rest)) ||
	    (strstr(format, "%Y") && parsed.tm_year < 0))
		return NULL;
	/* strptime() works out a weekday from any date, which must not replace a typed one. */
	if (!strstr(format, "%a"))
		parsed.tm_wday = tm->tm_wday;
	*tm = parsed;
	return rest;
}

static bool take(struct parser *parser, const char *format)
{
	const char *rest = match(parser->at, format, &parser->time.tm);
	parser->at = rest ?: parser->at;
	return rest;
}

static bool take_relative_date(struct parser *parser)
{
	struct tm day = *parser->today, *tm = &parser->time.tm;
	if (take(parser, "yesterday"))
		day.tm_mday--;
	else if (!take(parser, "today"))
		return false;
	timegm(&day); /* carries day 0 into the month before */
	tm->tm_year = day.tm_year;
	tm->tm_mon = day.tm_mon;
	tm->tm_mday = day.tm_mday;
	return true;
}

static bool take_national_date(struct parser *parser)
{
	for (size_t i = 0; i < ARRAY_SIZE(national_dates); i++) {
		struct tm one = { 0 }, other = { 0 };
		if (match(parser->at, national_dates[i][0], &one) &&
		    match(parser->at, national_dates[i][1], &other) && one.tm_mon != other.tm_mon)
			parser->ambiguity = "the day or the month may come first; write the date "
					    "as YYYY-MM-DD";
		if (take(parser, national_dates[i][0]) || take(parser, national_dates[i][1]))
			return true;
	}
	return false;
}

/* As in Kibana's "Dec 31st". */
static bool take_ordinal_suffix(struct parser *parser)
{
	return isdigit((unsigned char)parser->at[-1]) &&
	       (take(parser, "st") || take(parser, "nd") || take(parser, "rd") ||
		take(parser, "th"));
}

static bool take_date(struct parser *parser)
{
	struct calendar_time *time = &parser->time;
	for (size_t i = 0; i < ARRAY_SIZE(compact_times) && !time->has_clock; i++)
		if (take(parser, compact_times[i]))
			return time->has_clock = time->has_year = true;
	if (take_relative_date(parser) || take_national_date(parser))
		return time->has_year = true;
	for (size_t i = 0; i < ARRAY_SIZE(dates); i++) {
		if (!take(parser, dates[i]))
			continue;
		time->has_year = strstr(dates[i], "%Y");
		if (!time->has_year)
			take_ordinal_suffix(parser);
		if ((*parser->at == 't' || *parser->at == '_') &&
		    isdigit((unsigned char)parser->at[1]))
			parser->at++;
		return true;
	}
	return false;
}

static void take_fraction(struct parser *parser)
{
	const char *at = parser->at;
	if ((*at != '.' && *at != ',') || !isdigit((unsigned char)at[1]))
		return;
	uint64_t scale = NS_PER_SECOND;
	for (at++; isdigit((unsigned char)*at); at++)
		parser->time.fraction_ns += (*at - '0') * (scale /= 10);
	parser->at = at;
}

static bool take_clock(struct parser *parser)
{
	struct tm *tm = &parser->time.tm;
	if (take(parser, "%I %p"))
		return true;
	if (!take(parser, clocks[0]) && !take(parser, clocks[1]))
		return false;
	take_fraction(parser);
	if (tm->tm_hour < 1 || tm->tm_hour > 12)
		return true;
	if (take(parser, " am") || take(parser, " a.m."))
		tm->tm_hour %= 12;
	else if (take(parser, " pm") || take(parser, " p.m."))
		tm->tm_hour = tm->tm_hour % 12 + 12;
	return true;
}

/* "+1", "+01", "+0530" or "+05:30". Whatever words follow it only name the same zone. */
static bool take_offset(struct parser *parser)
{
	const char *at = parser->at;
	if (*at != '+' && *at != '-')
		return false;
	size_t n_digits = strspn(at + 1, DIGITS);
	if (n_digits < 1 || n_digits == 3 || n_digits > 4)
		return false;
	char *end;
	long number = strtol(at + 1, &end, 10), minutes = n_digits == 4 ? number % 100 : 0;
	if (n_digits < 4 && *end == ':' && strspn(end + 1, DIGITS) == 2)
		minutes = strtol(end + 1, &end, 10);
	long offset = (n_digits == 4 ? number / 100 : number) * HOUR + minutes * MINUTE;
	if (minutes >= 60 || offset > LARGEST_OFFSET)
		return false;
	const struct tm *tm = &parser->time.tm;
	bool may_be_range = *at == '-' && n_digits < 4 && at[1 + n_digits] == ':' &&
			    !isalpha((unsigned char)at[-1]) && !parser->time.has_date;
	if (may_be_range && offset > (long)tm->tm_hour * HOUR + (long)tm->tm_min * MINUTE)
		parser->ambiguity = "it may be a range, or a time with its zone's offset; give the "
				    "start and the end apart, or put the date before it";
	parser->time.tm.tm_gmtoff = *at == '-' ? -offset : offset;
	parser->at = end + strspn(end, SEPARATORS LETTERS);
	/* Go repeats the offset where the zone has no name: "-0300 -03". */
	size_t n_repeated = *parser->at == *at ? 1 + strspn(parser->at + 1, DIGITS) : 0;
	if (n_repeated > 2 && !strncmp(parser->at, at, n_repeated))
		parser->at += n_repeated;
	return true;
}

static bool is_word(const char *text, size_t length, const char *word)
{
	return strlen(word) == length && !strncasecmp(text, word, length);
}

static bool take_zone(struct parser *parser)
{
	struct calendar_time *time = &parser->time;
	const char *word = parser->at;
	size_t length = strspn(word, LETTERS);
	if (length == 0)
		return take_offset(parser);
	parser->at += length;
	bool is_utc = is_word(word, length, "utc") || is_word(word, length, "gmt");
	if (is_utc && (*parser->at == '+' || *parser->at == '-'))
		return take_offset(parser);
	for (int is_dst = 0; is_dst <= 1 && !is_utc; is_dst++)
		if (is_word(word, length, tzname[is_dst])) {
			time->tm.tm_isdst = is_dst;
			return time->names_local_zone = true;
		}
	for (size_t i = 0; i < ARRAY_SIZE(zones); i++)
		if (is_word(word, length, zones[i].name)) {
			time->tm.tm_gmtoff = (long)zones[i].hours * HOUR;
			return true;
		}
	if (length < 3 || length > 4 || word[length - 1] != 't')
		return false;
	parser->ambiguity = "that abbreviation does not name one time zone; write the offset "
			    "instead, such as +05:30";
	return true;
}

static bool take_part(struct parser *parser)
{
	struct calendar_time *time = &parser->time;
	if (!time->has_date && take_date(parser))
		return time->has_date = true;
	if (!time->has_clock && take_clock(parser))
		return time->has_clock = true;
	if (!time->has_weekday && take(parser, "%a"))
		return time->has_weekday = true;
	if (time->has_date && !time->has_year && strspn(parser->at, DIGITS) == YEAR_DIGITS)
		return time->has_year = take(parser, "%Y");
	if (time->has_date && !time->has_clock && take(parser, "at "))
		return true;
	return time->has_clock && !time->has_zone && (time->has_zone = take_zone(parser));
}

int calendar_parse(const char *text, const struct tm *today, struct calendar_time *out,
		   const char **ambiguity)
{
	struct parser parser = { .at = text, .today = today };
	while (*(parser.at += strspn(parser.at, SEPARATORS)))
		if (!take_part(&parser))
			return -EINVAL;
	if (!parser.time.has_date && !parser.time.has_clock)
		return -EINVAL;
	*out = parser.time;
	*ambiguity = parser.ambiguity;
	return parser.ambiguity ? -ENOTUNIQ : 0;
}
