#include "cli/io/moment.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/io/calendar.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define EXAMPLES "10m (ago), 03:15, '2026-03-14 03:15:20', 2026-03-14T03:15:20Z or @1773458120"
#define TEXT_MAX 128
#define WRAPPING " \t\r\n\"'[],:" /* what comes along when a time is copied */
#define SECONDS_DIGITS 10	  /* of a Unix time in our era */
#define LAST_SECOND ((time_t)(INT64_MAX / NS_PER_SECOND) - 1)
/* How many days or years either way hold every candidate: a week and a zone, or a leap cycle. */
#define SEARCH_RADIUS 8
/* A date with no year may be this far ahead, as in a log from another zone, and be this year's. */
#define LARGEST_LEAD_NS (26 * 3600 * NS_PER_SECOND)

struct context {
	uint64_t now, after;
	const char **ambiguity;
};

/* Fails for a date that does not exist, or whose weekday is another than the one typed. */
static bool to_moment(const struct calendar_time *time, int is_dst, uint64_t *out)
{
	struct tm tm = time->tm;
	bool is_local = !time->has_zone || time->names_local_zone;
	tm.tm_isdst = is_dst;
	time_t seconds = is_local ? mktime(&tm) : timegm(&tm) - time->tm.tm_gmtoff;
	if (seconds < 0 || seconds > LAST_SECOND || tm.tm_mday != time->tm.tm_mday ||
	    (time->has_weekday && tm.tm_wday != time->tm.tm_wday) ||
	    (!time->has_zone && is_dst >= 0 && tm.tm_isdst != is_dst))
		return false;
	*out = (uint64_t)seconds * NS_PER_SECOND + time->fraction_ns;
	return true;
}

/* When summer time ends, an hour of local time comes twice. */
static int resolve_zone(const struct calendar_time *time, const struct context *context,
			uint64_t *out)
{
	if (time->has_zone)
		return to_moment(time, time->tm.tm_isdst, out) ? 0 : -EINVAL;
	uint64_t summer, winter;
	if (!to_moment(time, 1, &summer) || !to_moment(time, 0, &winter) || summer == winter)
		return to_moment(time, -1, out) ? 0 : -EINVAL;
	uint64_t first = MIN(summer, winter), second = MAX(summer, winter);
	*out = first > context->after ? first : second;
	if (*out == second || second > context->now)
		return 0;
	*context->ambiguity = "that time came twice, as the clocks went back; add the offset, such "
			      "as +01:00";
	return -ENOTUNIQ;
}

/* Supplies the year, or the whole date, where the text has none. */
static int resolve_date(struct calendar_time time, const struct context *context, uint64_t *out)
{
	if (time.has_year)
		return resolve_zone(&time, context, out);
	struct tm near;
	localtime_r(&(time_t){ (time_t)((context->after ?: context->now) / NS_PER_SECOND) }, &near);
	uint64_t latest = context->now + (time.has_date ? LARGEST_LEAD_NS : 0);
	for (int i = -SEARCH_RADIUS; i <= SEARCH_RADIUS; i++) {
		int distance = context->after ? i : -i;
		if (time.has_date) {
			time.tm.tm_year = near.tm_year + distance;
		} else {
			struct tm day = near;
			day.tm_mday += distance;
			timegm(&day); /* carries the day into other months */
			time.tm.tm_year = day.tm_year;
			time.tm.tm_mon = day.tm_mon;
			time.tm.tm_mday = day.tm_mday;
		}
		int r = resolve_zone(&time, context, out);
		if (r != -EINVAL && (context->after ? *out > context->after : *out <= latest))
			return r;
	}
	return -EINVAL;
}

/* Seconds, milliseconds, microseconds and nanoseconds are told apart by their number of digits. */
static int parse_unix_time(const char *text, uint64_t *out)
{
	bool is_marked = *text == '@';
	text += is_marked;
	size_t n_digits = strspn(text, "0123456789");
	uint64_t unit_ns = NS_PER_SECOND;
	for (; n_digits >= SECONDS_DIGITS + 3 && unit_ns > 1; n_digits -= 3)
		unit_ns /= 1000;
	if (n_digits != SECONDS_DIGITS && !(is_marked && unit_ns == NS_PER_SECOND))
		return -EINVAL;
	return units_parse_duration(text, unit_ns, out) < 0 ? -EINVAL : 0;
}

/* Grafana's "/d", "/h" and "/m" move a start back, and an end forward, to a whole such unit. */
static int align_to_unit(const char *unit, bool is_end, uint64_t *moment)
{
	bool is_day = !strcmp(unit, "d"), is_hour = !strcmp(unit, "h");
	if (!is_day && !is_hour && strcmp(unit, "m") != 0)
		return -EINVAL;
	struct tm tm;
	localtime_r(&(time_t){ (time_t)(*moment / NS_PER_SECOND) }, &tm);
	tm.tm_sec = 0;
	if (is_day) {
		tm.tm_min = tm.tm_hour = 0;
		tm.tm_mday += is_end;
		tm.tm_isdst = -1;
	} else if (is_hour) {
		tm.tm_min = 0;
		tm.tm_hour += is_end;
	} else {
		tm.tm_min += is_end;
	}
	time_t seconds = mktime(&tm);
	*moment = (uint64_t)MAX(seconds, 1) * NS_PER_SECOND;
	return 0;
}

/* "now", "10m", "-10m", "10m ago" or "now-10m". Letter case matters, as M may mean months. */
static int parse_age(char *text, const struct context *context, uint64_t *out)
{
	size_t length = strlen(text);
	uint64_t age_ns = 0;
	if (length > strlen("ago") && !strcasecmp(text + length - strlen("ago"), "ago"))
		text[length - strlen("ago")] = 0;
	bool from_now = !strncasecmp(text, "now", strlen("now"));
	if (from_now)
		text += strlen("now") + strspn(text + strlen("now"), " ");
	char *unit = from_now ? strchr(text, '/') : NULL;
	if (unit)
		*unit++ = 0;
	if (from_now && *text && *text != '-')
		return -EINVAL;
	int r = from_now && !*text ? 0 : units_parse_age(text + (*text == '-'), &age_ns);
	if (r == -ENOTUNIQ)
		*context->ambiguity = UNITS_MONTHS_ADVICE;
	if (r < 0)
		return r == -ENOTUNIQ ? r : -EINVAL;
	*out = context->now - MIN(age_ns, context->now - 1);
	return unit ? align_to_unit(unit, context->after != 0, out) : 0;
}

/* Browsers and word processors put no-break spaces of two widths between the parts of a time. */
static bool copy_plainly(const char *typed, char text[TEXT_MAX])
{
	static const char *const spaces[] = { "\u00a0", "\u202f" };
	size_t length = 0;
	for (typed += strspn(typed, WRAPPING); *typed; length++) {
		if (length == TEXT_MAX - 1)
			return false;
		size_t n_bytes = 1;
		for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
			if (!strncmp(typed, spaces[i], strlen(spaces[i])))
				n_bytes = strlen(spaces[i]);
		text[length] = (char)(n_bytes > 1 ? ' ' : *typed);
		typed += n_bytes;
	}
	while (length > 0 && strchr(WRAPPING, text[length - 1]))
		length--;
	text[length] = 0;
	return true;
}

int moment_parse(const char *typed, uint64_t now, uint64_t after, uint64_t *out,
		 const char **ambiguity)
{
	const struct context context = { now, after, ambiguity };
	char text[TEXT_MAX], lower[TEXT_MAX];
	if (!copy_plainly(typed, text))
		return -EINVAL;
	if (parse_unix_time(text, out) == 0)
		return 0;
	for (size_t i = 0; (lower[i] = (char)tolower((unsigned char)text[i])); i++)
		;
	struct tm today;
	struct calendar_time time;
	localtime_r(&(time_t){ (time_t)(now / NS_PER_SECOND) }, &today);
	int r = calendar_parse(lower, &today, &time, ambiguity);
	if (r == -EINVAL)
		return parse_age(text, &context, out);
	return r < 0 ? r : resolve_date(time, &context, out);
}

int moment_parse_option(const char *name, const char *text, uint64_t now, uint64_t after,
			uint64_t *out, struct problem *problem)
{
	const char *ambiguity = NULL;
	int r = moment_parse(text, now, after, out, &ambiguity);
	if (r == -ENOTUNIQ)
		return problem_fail(problem, -EINVAL, "%s '%.64s' is ambiguous: %s", name, text,
				    ambiguity);
	if (r < 0)
		return problem_fail(problem, -EINVAL,
				    "%s wants a time such as " EXAMPLES ", not '%.64s'", name,
				    text);
	return 0;
}

int moment_parse_range(const char *since_text, const char *until_text, const char *prefix,
		       uint64_t *since, uint64_t *until, struct problem *problem)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	until_text = until_text ?: "now";
	if (moment_parse_option(*prefix ? "--since" : "since", since_text, now, 0, since, problem) <
	    0)
		return -EINVAL;
	if (*since >= now)
		return problem_fail(problem, -EINVAL,
				    "%ssince (%s) is not in the past; it is now %s", prefix,
				    moment_format(*since).text, moment_format(now).text);
	if (moment_parse_option(*prefix ? "--until" : "until", until_text, now, *since, until,
				problem) < 0)
		return -EINVAL;
	/* An end just before `since` is a mistake. It does not mean tomorrow, or next year. */
	uint64_t earlier;
	if (*until > now && strncasecmp(until_text, "now", strlen("now")) != 0 &&
	    moment_parse(until_text, now, 0, &earlier, &(const char *){ NULL }) == 0 &&
	    earlier <= *since && *since - earlier < *until - now)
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

struct moment_text moment_format_exactly(uint64_t moment)
{
	struct moment_text out;
	snprintf(out.text, sizeof(out.text), "@%ju.%09ju", (uintmax_t)(moment / NS_PER_SECOND),
		 (uintmax_t)(moment % NS_PER_SECOND));
	return out;
}

int moment_fail_as_unrecorded(uint64_t since, uint64_t until, struct problem *problem)
{
	return problem_fail(
		problem, -ENODATA,
		"nothing was recorded between %s and %s; 'nettracectl ps' shows how much "
		"history there is",
		moment_format(since).text, moment_format(until ?: clock_read(CLOCK_REALTIME)).text);
}
