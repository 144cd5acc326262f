/* EventPipe providers: as they travel in a request, and as people type them. */
#pragma once

#include "base/buffer.h"

#define PROVIDER_SAMPLER "Microsoft-DotNETCore-SampleProfiler"
#define PROVIDER_RUNTIME "Microsoft-Windows-DotNETRuntime"
#define PROVIDER_RUNDOWN "Microsoft-Windows-DotNETRuntimeRundown"

#define PROVIDER_LIST_MAX 256
#define PROVIDER_NAME_MAX 1024 /* bytes */

enum provider_level {
	PROVIDER_LOG_ALWAYS,
	PROVIDER_CRITICAL,
	PROVIDER_ERROR,
	PROVIDER_WARNING,
	PROVIDER_INFORMATIONAL,
	PROVIDER_VERBOSE,
};

/* Selects events by id. Zeroed, it lets all through. */
struct event_filter {
	bool only_these; /* or else all but these */
	uint32_t n_ids;
	uint32_t *ids;
};

struct provider {
	char *name;
	uint64_t keywords;
	uint32_t level;
	char *arguments; /* "key=value;key=value"; never NULL in a list */
	struct event_filter filter;
};

/* Empty when zeroed. It owns the text and the ids. */
struct provider_list {
	struct provider *items;
	size_t count, capacity;
};

void provider_deinit(struct provider *provider);
void provider_list_deinit(struct provider_list *list);
/* Appends a copy; `arguments` may be NULL. -E2BIG past PROVIDER_LIST_MAX. */
int provider_list_add(struct provider_list *list, const char *name, uint64_t keywords,
		      uint32_t level, const char *arguments);
/* Names match in any letter case, as they do in the runtime. NULL if absent. */
struct provider *provider_list_find(const struct provider_list *list, const char *name);
bool event_filter_allows(const struct event_filter *filter, uint32_t event_id);

/*
 * Adds providers in dotnet-trace's syntax, Name[:Keywords[:Level[:key=value;...]]], separated by
 * commas. Name may be a well-known GUID, Keywords hex or the runtime's names joined by '+', Level a
 * number or a name. A provider that is already listed gains the keywords and the arguments, and
 * keeps the more verbose level. On -EINVAL, `problem` has the cause and the cure appended.
 */
int provider_list_parse(struct provider_list *list, const char *text, struct buffer *problem);
/*
 * Cuts `*rest` at the first separator outside double quotes, and returns what came before it
 * without surrounding blanks. `*rest` becomes NULL after the last field.
 */
char *provider_next_field(char **rest, char separator);

/* A named set of providers, in the syntax of provider_list_parse(). */
struct provider_preset {
	const char *name;
	const char *description;
	const char *providers;
};

/* The first is the default. */
extern const struct provider_preset provider_builtin_presets[];
extern const size_t provider_n_builtin_presets;
