#include "cli/profile/event_weights.h"

/* TraceEvent does not take the events of these providers for samples. */
static const char *const unweighed_providers[] = {
	PROVIDER_RUNDOWN,
	"Microsoft-Windows-DotNETRuntimePrivate",
	PROVIDER_SAMPLER,
	"System.Diagnostics.Eventing.FrameworkEventSource",
	"System.Threading.Tasks.TplEventSource",
	NULL,
};

enum sample_type sample_type_of_event(const struct nettrace_metadata *event)
{
	enum {
		ALLOCATION_TICK = 10,
		ALLOCATION_SAMPLE_HIGH = 20,
		ALLOCATION_SAMPLE_LOW = 32
	};
	uint32_t id = event->event_id;
	if (!strcmp(event->provider, PROVIDER_RUNTIME))
		return id == ALLOCATION_TICK || id == ALLOCATION_SAMPLE_HIGH ||
				       id == ALLOCATION_SAMPLE_LOW
			       ? SAMPLE_TYPE_MANAGED
			       : SAMPLE_TYPE_ERROR;
	for (const char *const *name = unweighed_providers; *name; name++)
		if (!strcmp(event->provider, *name))
			return SAMPLE_TYPE_ERROR;
	return SAMPLE_TYPE_EXTERNAL;
}
