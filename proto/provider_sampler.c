#include "proto/provider_sampler.h"

#include "base/clock.h"
#include "base/units.h"
#include "proto/provider.h"

#include <strings.h>

static const char *const mode_names[] = { [MODE_CPU] = "cpu", [MODE_WALL] = "wall" };

const char *mode_name(enum mode mode)
{
	return mode_names[mode];
}

enum mode mode_named(const char *name)
{
	for (enum mode mode = MODE_CPU; mode < ARRAY_SIZE(mode_names); mode++)
		if (strcasecmp(name, mode_names[mode]) == 0)
			return mode;
	return MODE_NONE;
}

static bool parse_interval(struct sampler_arguments *arguments, const char *value)
{
	uint64_t *ns = &arguments->interval_ns;
	return units_parse_duration(value, NS_PER_MS, ns) == 0 &&
	       (*ns == 0 || (*ns >= SAMPLER_INTERVAL_MIN_NS && *ns <= SAMPLER_INTERVAL_MAX_NS));
}

static bool parse_mode(struct sampler_arguments *arguments, const char *value)
{
	arguments->mode = mode_named(value);
	return arguments->mode != MODE_NONE;
}

static bool parse_frames(struct sampler_arguments *arguments, const char *value)
{
	arguments->managed_only = strcasecmp(value, "managed") == 0;
	return arguments->managed_only || strcasecmp(value, "all") == 0;
}

static bool parse_since(struct sampler_arguments *arguments, const char *value)
{
	return units_parse_age(value, &arguments->since_ns) == 0;
}

static bool parse_requests(struct sampler_arguments *arguments, const char *value)
{
	arguments->lists_requests = strcasecmp(value, "all") == 0;
	return arguments->lists_requests || strcasecmp(value, "sample") == 0;
}

static const struct key {
	const char *name;
	bool (*parse)(struct sampler_arguments *arguments, const char *value);
	const char *expected;
} keys[] = {
	{ "interval", parse_interval, "milliseconds from 0.1 to 2000, or 0 for the default" },
	{ "mode", parse_mode, "wall or cpu" },
	{ "frames", parse_frames, "all or managed" },
	{ "since", parse_since, "a duration such as 90s or 5m, with a small m for minutes" },
	{ "requests", parse_requests, "sample or all" },
};

static char *unquote(char *text)
{
	size_t length = strlen(text);
	if (length < 2 || text[0] != '"' || text[length - 1] != '"')
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static int parse_pair(struct sampler_arguments *arguments, char *pair, unsigned *seen,
		      struct buffer *problem)
{
	const char *name = unquote(provider_next_field(&pair, '='));
	const char *value = pair ? unquote(provider_next_field(&pair, ';')) : "";
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (strcasecmp(name, keys[i].name) != 0)
			continue;
		if (*seen & 1u << i) {
			buffer_printf(problem, "the sampler's argument %s is given twice", name);
			return -EINVAL;
		}
		*seen |= 1u << i;
		if (keys[i].parse(arguments, value))
			return 0;
		buffer_printf(problem, "the sampler's %s cannot be '%.64s'; give %s", name, value,
			      keys[i].expected);
		return -EINVAL;
	}
	buffer_printf(problem,
		      "the sampler has no argument '%.64s'; it takes interval, mode, frames, since "
		      "and requests",
		      name);
	return -EINVAL;
}

int sampler_arguments_parse(struct sampler_arguments *arguments, const char *text,
			    struct buffer *problem)
{
	_cleanup_free_ char *copy = strdup(text);
	if (!copy)
		return -ENOMEM;
	unsigned seen = 0;
	arguments->mode = arguments->mode ?: MODE_WALL;
	for (char *rest = copy; rest;) {
		char *pair = provider_next_field(&rest, ';');
		if (*pair && parse_pair(arguments, pair, &seen, problem) < 0)
			return -EINVAL;
	}
	return 0;
}
