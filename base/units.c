#include "base/units.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <ctype.h>
#include <string.h>

struct unit {
	uint64_t scale;
	const char *names[6]; /* the first is the one printed */
};

static const struct unit durations[] = {
	{ NS_PER_US, { "us", "usec" } },
	{ NS_PER_MS, { "ms", "msec", "millisecond", "milliseconds" } },
	{ NS_PER_SECOND, { "s", "sec", "secs", "second", "seconds" } },
	{ 60 * NS_PER_SECOND, { "min", "m", "mins", "minute", "minutes" } },
	{ 3600 * NS_PER_SECOND, { "h", "hr", "hrs", "hour", "hours" } },
	{ 86400 * NS_PER_SECOND, { "d", "day", "days" } },
	{ 0 },
};

static const struct unit sizes[] = {
	{ 1, { "B", "byte", "bytes" } },
	{ UINT64_C(1) << 10, { "KB", "K", "KiB" } },
	{ UINT64_C(1) << 20, { "MB", "M", "MiB" } },
	{ UINT64_C(1) << 30, { "GB", "G", "GiB" } },
	{ UINT64_C(1) << 40, { "TB", "T", "TiB" } },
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
		size_t length = 0;
		while (isalpha((unsigned char)word[length]))
			length++;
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

int units_parse_size(const char *text, uint64_t bare_unit, uint64_t *bytes)
{
	return parse(sizes, text, bare_unit, bytes);
}

static struct units_text format(const struct unit *unit, uint64_t amount)
{
	struct units_text out;
	while (unit[1].scale && amount >= unit[1].scale)
		unit++;
	double value = (double)amount / (double)unit->scale;
	snprintf(out.text, sizeof(out.text), value < 100 ? "%.3g %s" : "%.0f %s", value,
		 unit->names[0]);
	return out;
}

struct units_text units_duration(uint64_t ns)
{
	return format(&durations[1], ns);
}

struct units_text units_size(uint64_t bytes)
{
	return format(sizes, bytes);
}
