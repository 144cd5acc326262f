#include "base/units.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define NS_PER_HOUR (3600 * NS_PER_SECOND)
#define NS_PER_DAY (24 * NS_PER_HOUR)

struct unit {
	uint64_t scale;
	const char *names[9]; /* the first is the one printed */
};

static const struct unit durations[] = {
	{ 1, { "ns", "nsec", "nanosecond", "nanoseconds" } },
	/* The micro sign and the Greek letter mu look alike, and both are in use. */
	{ NS_PER_US,
	  { "us", "\u00b5s", "\u03bcs", "usec", "usecs", "microsecond", "microseconds" } },
	{ NS_PER_MS, { "ms", "msec", "msecs", "millisecond", "milliseconds" } },
	{ NS_PER_SECOND, { "s", "sec", "secs", "second", "seconds" } },
	{ 60 * NS_PER_SECOND, { "min", "m", "mins", "minute", "minutes" } },
	{ NS_PER_HOUR, { "h", "hr", "hrs", "hour", "hours" } },
	{ NS_PER_DAY, { "d", "day", "days" } },
	{ 7 * NS_PER_DAY, { "w", "wk", "wks", "week", "weeks" } },
	{ 365 * NS_PER_DAY, { "y", "yr", "yrs", "year", "years" } },
	{ 0 },
};

static const struct unit sizes[] = {
	{ 1, { "B", "byte", "bytes" } },
	{ UINT64_C(1) << 10, { "KB", "K", "KiB", "Ki", "kilobyte", "kilobytes" } },
	{ UINT64_C(1) << 20, { "MB", "M", "MiB", "Mi", "megabyte", "megabytes" } },
	{ UINT64_C(1) << 30, { "GB", "G", "GiB", "Gi", "gigabyte", "gigabytes" } },
	{ UINT64_C(1) << 40, { "TB", "T", "TiB", "Ti", "terabyte", "terabytes" } },
	{ 0 },
};

static uint64_t scale_of(const struct unit *units, const char *word, size_t length)
{
	for (; units->scale; units++)
		for (const char *const *name = units->names; *name; name++)
			if (strlen(*name) == length && !strncasecmp(*name, word, length))
				return units->scale;
	return 0;
}

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

/* Reads one plain decimal; strtold alone would also take signs, exponents, hex and "inf". */
static const char *parse_decimal(const char *text, long double *value)
{
	char digits[32], *end;
	size_t length = strspn(text, "0123456789.");
	if (length == 0 || length >= sizeof(digits))
		return NULL;
	*(char *)mempcpy(digits, text, length) = 0;
	*value = strtold(digits, &end);
	return *end ? NULL : text + length;
}

static size_t word_length(const char *word)
{
	size_t length = 0;
	while (isalpha((unsigned char)word[length]) || !isascii((unsigned char)word[length]))
		length++;
	return length;
}

static int parse(const struct unit *units, const char *text, uint64_t bare_unit, uint64_t *out)
{
	long double total = 0;
	const char *start = skip_blanks(text), *at = start;
	do {
		long double value;
		const char *word = parse_decimal(at, &value);
		if (!word)
			return -EINVAL;
		word = skip_blanks(word);
		size_t length = word_length(word);
		uint64_t scale = scale_of(units, word, length);
		if (at == start && !*word)
			scale = value == 0 ? 1 : bare_unit;
		if (!scale)
			return -EINVAL;
		total += value * (long double)scale;
		at = skip_blanks(word + length);
	} while (*at);
	if (total >= (long double)INT64_MAX)
		return -ERANGE;
	*out = (uint64_t)(total + 0.5L);
	return *out == 0 && total > 0 ? -ERANGE : 0;
}

int units_parse_duration(const char *text, uint64_t bare_unit_ns, uint64_t *ns)
{
	return parse(durations, text, bare_unit_ns, ns);
}

/* To systemd and Grafana, a capital M is a month. Beside hours or seconds it is plainly minutes. */
static bool may_mean_months(const char *text)
{
	static const struct unit months[] = { { 1, { "mo", "mon", "month", "months" } }, { 0 } };
	bool has_capital_m = false, has_time_of_day = false;
	for (size_t length; *text; text += MAX(length, 1)) {
		length = word_length(text);
		if (scale_of(months, text, length))
			return true;
		uint64_t scale = scale_of(durations, text, length);
		has_capital_m |= length == 1 && *text == 'M';
		has_time_of_day |= scale == NS_PER_HOUR || scale == NS_PER_SECOND;
	}
	return has_capital_m && !has_time_of_day;
}

int units_parse_age(const char *text, uint64_t *ns)
{
	bool has_number = isdigit((unsigned char)*skip_blanks(text));
	return has_number && may_mean_months(text) ? -ENOTUNIQ : parse(durations, text, 0, ns);
}

int units_parse_size(const char *text, uint64_t bare_unit, uint64_t *bytes)
{
	return parse(sizes, text, bare_unit, bytes);
}

static struct units_text format(const struct unit *unit, uint64_t largest, uint64_t amount)
{
	struct units_text out;
	while (unit[1].scale && unit->scale < largest && amount >= unit[1].scale)
		unit++;
	double value = (double)amount / (double)unit->scale;
	snprintf(out.text, sizeof(out.text), value < 100 ? "%.3g %s" : "%.0f %s", value,
		 unit->names[0]);
	return out;
}

struct units_text units_duration(uint64_t ns)
{
	const struct unit *smallest = durations;
	while (smallest->scale < NS_PER_MS)
		smallest++;
	return format(smallest, NS_PER_DAY, ns);
}

struct units_text units_size(uint64_t bytes)
{
	return format(sizes, UINT64_MAX, bytes);
}
