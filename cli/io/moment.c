#include "cli/io/moment.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define EXAMPLES "10m (ago), 03:15, '2026-03-14 03:15:20', 2026-03-14T03:15:20Z or @1773458120"
#define TEXT_MAX 64
#define UNIX_TIME_DIGITS 10
#define LAST_SECOND ((time_t)(INT64_MAX / NS_PER_SECOND) - 1)

struct calendar_time {
	struct tm tm;
	uint64_t fraction_ns;
	bool has_date, has_zone;
};

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

static const char *parse_fraction(const char *text, uint64_t *ns)
{
	if ((*text != '.' && *text != ',') || !isdigit((unsigned char)text[1]))
		return text;
	uint64_t scale = NS_PER_SECOND;
	for (text++; isdigit((unsigned char)*text); text++)
		*ns += (*text - '0') * (scale /= 10);
	return text;
}

/* A failed strptime() may have changed some fields. */
static const char *try_format(const char *text, const char *format, struct tm *tm)
{
	struct tm parsed = *tm;
	const char *rest = strptime(text, format, &parsed);
	if (rest)
		*tm = parsed;
	return rest;
}

static const char *parse_date(const char *text, struct calendar_time *time)
{
	const char *rest =
		try_format(text, "%Y-%m-%d", &time->tm) ?: try_format(text, "today", &time->tm);
	if (!rest && (rest = try_format(text, "yesterday", &time->tm))) {
		time->tm.tm_mday--;
		timegm(&time->tm);
	}
	time->has_date = rest;
	return rest ? rest + (*rest == 't') : text;
}

static int parse_calendar(const char *text, struct calendar_time *time)
{
	static const char *const clocks[] = { "%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S",
					      "%H:%M" };
	time->tm.tm_hour = time->tm.tm_min = time->tm.tm_sec = 0;
	text = skip_blanks(parse_date(text, time));
	if (time->has_date && !*text)
		return 0;
	const char *rest = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(clocks) && !rest; i++)
		rest = try_format(text, clocks[i], &time->tm);
	if (!rest)
		return -EINVAL;
	rest = skip_blanks(parse_fraction(rest, &time->fraction_ns));
	time->has_zone = *rest;
	if (!strcmp(rest, "z") || !strcmp(rest, "utc"))
		rest = "+00";
	if (time->has_zone)
		rest = try_format(rest, "%z", &time->tm);
	return rest && !*rest ? 0 : -EINVAL;
}

static int to_moment(const struct calendar_time *time, int days_later, uint64_t *out)
{
	struct tm tm = time->tm;
	tm.tm_mday += days_later;
	tm.tm_isdst = -1;
	time_t seconds = time->has_zone ? timegm(&tm) - time->tm.tm_gmtoff : mktime(&tm);
	bool is_real_day = days_later != 0 || tm.tm_mday == time->tm.tm_mday;
	if (seconds < 0 || seconds > LAST_SECOND || !is_real_day)
		return -EINVAL;
	*out = (uint64_t)seconds * NS_PER_SECOND + time->fraction_ns;
	return 0;
}

static int parse_clock_time(const char *text, uint64_t now, uint64_t after, uint64_t *out)
{
	struct calendar_time time = { 0 };
	time_t today = (time_t)(now / NS_PER_SECOND);
	localtime_r(&today, &time.tm);
	if (parse_calendar(text, &time) < 0)
		return -EINVAL;
	if (time.has_date)
		return to_moment(&time, 0, out);

	/* Zones differ by up to a day, so two days either way cover every case. */
	time_t day = (time_t)((after ?: now) / NS_PER_SECOND);
	struct tm near;
	localtime_r(&day, &near);
	time.tm.tm_year = near.tm_year;
	time.tm.tm_mon = near.tm_mon;
	time.tm.tm_mday = near.tm_mday;
	for (int i = -2; i <= 2; i++)
		if (to_moment(&time, after ? i : -i, out) == 0 &&
		    (after ? *out > after : *out <= now))
			return 0;
	return -EINVAL;
}

int moment_parse(const char *typed, uint64_t now, uint64_t after, uint64_t *out)
{
	char text[TEXT_MAX];
	size_t length = strlen(typed = skip_blanks(typed));
	while (length > 0 && isspace((unsigned char)typed[length - 1]))
		length--;
	if (length >= sizeof(text))
		return -EINVAL;
	for (size_t i = 0; i < length; i++)
		text[i] = (char)tolower((unsigned char)typed[i]);
	text[length] = 0;

	if (!strcmp(text, "now")) {
		*out = now;
		return 0;
	}
	if (*text == '@' || strspn(text, "0123456789") == UNIX_TIME_DIGITS)
		return units_parse_duration(text + (*text == '@'), NS_PER_SECOND, out) ? -EINVAL
										       : 0;
	if (parse_clock_time(text, now, after, out) == 0)
		return 0;

	if (length > strlen("ago") && !strcmp(text + length - strlen("ago"), "ago"))
		text[length - strlen("ago")] = 0;
	uint64_t ago_ns;
	if (units_parse_duration(text + (*text == '-'), 0, &ago_ns) < 0)
		return -EINVAL;
	*out = now - MIN(ago_ns, now - 1);
	return 0;
}

int moment_parse_range(const char *since_text, const char *until_text, const char *prefix,
		       uint64_t *since, uint64_t *until, struct problem *problem)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	until_text = until_text ?: "now";
	if (moment_parse(since_text, now, 0, since) < 0)
		return problem_fail(problem, -EINVAL,
				    "%ssince wants a time such as " EXAMPLES ", not '%.64s'",
				    prefix, since_text);
	if (*since >= now)
		return problem_fail(problem, -EINVAL,
				    "%ssince (%s) is not in the past; it is now %s", prefix,
				    moment_format(*since).text, moment_format(now).text);
	if (moment_parse(until_text, now, *since, until) < 0)
		return problem_fail(problem, -EINVAL,
				    "%suntil wants a time such as " EXAMPLES ", not '%.64s'",
				    prefix, until_text);
	/* A time of day just before `since` is a slip, and does not mean the same time tomorrow. */
	uint64_t earlier;
	if (*until > now && moment_parse(until_text, now, 0, &earlier) == 0 && earlier <= *since &&
	    *since - earlier < *until - now)
		*until = earlier;
	if (*until <= *since)
		return problem_fail(problem, -EINVAL, "%suntil (%s) must come after %ssince (%s)",
				    prefix, moment_format(*until).text, prefix,
				    moment_format(*since).text);
	*until = *until < now ? *until : 0;
	return 0;
}

struct moment_text moment_format(uint64_t moment)
{
	struct moment_text out;
	struct tm tm;
	localtime_r(&(time_t){ (time_t)(moment / NS_PER_SECOND) }, &tm);
	strftime(out.text, sizeof(out.text), "%Y-%m-%d %H:%M:%S", &tm);
	return out;
}
