#include "proto/provider.h"

#include "base/array.h"

#include <strings.h>

void provider_deinit(struct provider *provider)
{
	free(provider->name);
	free(provider->arguments);
	free(provider->filter.ids);
}

void provider_list_deinit(struct provider_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		provider_deinit(&list->items[i]);
	free(list->items);
	*list = (struct provider_list){ 0 };
}

int provider_list_add(struct provider_list *list, const char *name, uint64_t keywords,
		      uint32_t level, const char *arguments)
{
	if (list->count == PROVIDER_LIST_MAX || strlen(name) > PROVIDER_NAME_MAX)
		return -E2BIG;
	_cleanup_free_ char *name_copy = strdup(name);
	_cleanup_free_ char *arguments_copy = strdup(arguments ?: "");
	if (!name_copy || !arguments_copy ||
	    ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->items[list->count++] = (struct provider){
		.name = TAKE_PTR(name_copy),
		.keywords = keywords,
		.level = level,
		.arguments = TAKE_PTR(arguments_copy),
	};
	return 0;
}

struct provider *provider_list_find(const struct provider_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcasecmp(list->items[i].name, name) == 0)
			return &list->items[i];
	return NULL;
}

bool event_filter_allows(const struct event_filter *filter, uint32_t event_id)
{
	for (uint32_t i = 0; i < filter->n_ids; i++)
		if (filter->ids[i] == event_id)
			return filter->only_these;
	return !filter->only_these;
}

const struct provider_preset provider_builtin_presets[] = {
	{ "runtime-basic", "Samples, with the runtime's GC, JIT, loader, exception and lock events",
	  PROVIDER_SAMPLER "," PROVIDER_RUNTIME ":0x4C14FCCBD:Informational" },
	{ "gc", "Samples, with collections and sampled allocations",
	  PROVIDER_SAMPLER "," PROVIDER_RUNTIME ":0x1:Verbose" },
	{ "gc-collect", "Samples, with collections only: very low overhead",
	  PROVIDER_SAMPLER "," PROVIDER_RUNTIME ":0x1:Informational" },
	{ "none", "Nothing but what --providers names", "" },
};
const size_t provider_n_builtin_presets = ARRAY_SIZE(provider_builtin_presets);
