#include "daemon/requests/libraries.h"

#include "base/clock.h"

#define KESTREL_INTERNAL "Microsoft.AspNetCore.Server.Kestrel.Core.Internal."
#define FIRST_PAUSE_NS (100 * NS_PER_MS)
#define MISSED_PAUSE_NS (3 * NS_PER_SECOND) /* by then a server that was starting is there */
#define MAX_PAUSE_NS (300 * NS_PER_SECOND)

static const char *const assembly_names[N_LIBRARIES] = {
	[LIBRARY_KESTREL] = "Microsoft.AspNetCore.Server.Kestrel.Core",
	[LIBRARY_HOSTING] = "Microsoft.AspNetCore.Hosting",
	[LIBRARY_ROUTING] = "Microsoft.AspNetCore.Routing",
	[LIBRARY_LOGGING] = "Microsoft.Extensions.Logging",
	[LIBRARY_SOCKETS] = "System.Net.Sockets",
};

static void note_module(struct libraries *libraries, struct heap *heap, uint64_t address)
{
	struct type type;
	type_read(&heap->lookup, address, &type);
	for (enum library library = 0; library < N_LIBRARIES && !heap_failed(heap); library++)
		if (!strcmp(type.module.name, assembly_names[library]))
			libraries->modules[library] = type.module.address;
}

/* Every library that matters has registered some type as a service. */
static void note_registered_modules(struct libraries *libraries, struct heap *heap,
				    uint64_t provider)
{
	uint64_t factory = heap_follow(heap, provider, "<CallSiteFactory>k__BackingField");
	struct heap_list descriptors = heap_array(heap, heap_follow(heap, factory, "_descriptors"));
	for (uint32_t i = 0; i < MIN(descriptors.count, LIBRARIES_MAX_SERVICES); i++) {
		heap_forgive(heap);
		uint64_t type =
			heap_follow(heap, heap_item(heap, descriptors, i), "_implementationType");
		note_module(libraries, heap, heap_follow(heap, type, "m_handle"));
	}
}

static struct heap_list list_services(struct heap *heap, uint64_t provider)
{
	uint64_t root = heap_follow(heap, provider, "<Root>k__BackingField");
	return heap_list(heap, heap_follow(heap, root, "_disposables"));
}

static void search_provider(struct libraries *libraries, struct heap *heap, uint64_t reference)
{
	uint64_t handle = heap_follow(heap, reference, "_taggedHandle") & WEAK_HANDLE_MASK;
	uint64_t provider = heap_word(heap, handle);
	struct heap_list services = list_services(heap, provider);
	for (uint32_t i = 0; i < services.count && libraries->n_services_left > 0; i++) {
		libraries->n_services_left--;
		heap_forgive(heap);
		uint64_t type = heap_type(heap, heap_item(heap, services, i));
		if (strcmp(heap_type_name(heap, type).text, "KestrelServerImpl") != 0)
			continue;
		libraries->provider_handle = handle;
		libraries->service_index = i;
		return note_registered_modules(libraries, heap, provider);
	}
}

static void search_sources(struct libraries *libraries, struct heap *heap, struct heap_list sources)
{
	libraries->n_services_left = LIBRARIES_MAX_SERVICES;
	for (uint32_t i = 0; i < MIN(sources.count, LIBRARIES_MAX_SOURCES); i++) {
		heap_forgive(heap);
		uint64_t source = heap_weak_target(heap, heap_item(heap, sources, i));
		uint64_t type = heap_type(heap, source);
		note_module(libraries, heap, type);
		if (strcmp(heap_type_name(heap, type).text, "DependencyInjectionEventSource") != 0)
			continue;
		struct heap_list providers =
			heap_list(heap, heap_follow(heap, source, "_providers"));
		for (uint32_t k = MIN(providers.count, LIBRARIES_MAX_PROVIDERS);
		     k-- > 0 && !libraries->provider_handle;) {
			heap_forgive(heap);
			search_provider(libraries, heap, heap_item(heap, providers, k));
		}
	}
}

static uint64_t read_manager(const struct libraries *libraries, struct heap *heap)
{
	if (!libraries->provider_handle)
		return 0;
	heap_forgive(heap);
	struct heap_list services =
		list_services(heap, heap_word(heap, libraries->provider_handle));
	uint64_t server = heap_item(heap, services, libraries->service_index);
	uint64_t context = heap_follow(heap, server, "<ServiceContext>k__BackingField");
	return heap_follow(heap, context, "<ConnectionManager>k__BackingField");
}

uint64_t libraries_find_connections(struct libraries *libraries, struct heap *heap)
{
	heap_begin(heap);
	uint64_t manager = read_manager(libraries, heap), now = clock_now();
	if (manager && libraries->modules[LIBRARY_SOCKETS])
		return manager;

	heap_forgive(heap);
	uint64_t listener = heap_find_type(heap, 0, "System.Diagnostics.Tracing", "EventListener");
	struct heap_list sources = heap_list(heap, heap_static(heap, listener, "s_EventSources"));
	/* A library makes its event source when it is first used. */
	if (sources.count > libraries->n_sources && sources.count <= LIBRARIES_MAX_SOURCES) {
		libraries->n_sources = sources.count;
		libraries->pause_ns = libraries->next_attempt_ns = 0;
	}
	if (now < libraries->next_attempt_ns)
		return manager;
	libraries->pause_ns = MIN(MAX(2 * libraries->pause_ns, FIRST_PAUSE_NS), MAX_PAUSE_NS);
	libraries->next_attempt_ns = now + libraries->pause_ns;
	if (!manager)
		libraries->provider_handle = 0;
	search_sources(libraries, heap, sources);
	libraries->is_server_missed =
		!libraries->provider_handle && libraries->modules[LIBRARY_KESTREL] &&
		(libraries->is_server_missed || libraries->pause_ns >= MISSED_PAUSE_NS);
	return read_manager(libraries, heap);
}

static uint64_t find_type(const struct libraries *libraries, struct heap *heap,
			  enum library library, const char *namespace, const char *name)
{
	uint64_t module = libraries->modules[library];
	return module ? heap_find_type(heap, module, namespace, name) : 0;
}

void libraries_learn_probe(const struct libraries *libraries, struct heap *heap)
{
	struct request_probe *probe = heap->probe;
	__u64 *bases = probe->protocol_bases;
	heap_forgive(heap);
	if (!bases[PROTOCOL_HTTP1] || !bases[PROTOCOL_HTTP2]) {
		bases[PROTOCOL_HTTP1] = find_type(libraries, heap, LIBRARY_KESTREL,
						  KESTREL_INTERNAL "Http", "Http1Connection");
		bases[PROTOCOL_HTTP2] = find_type(libraries, heap, LIBRARY_KESTREL,
						  KESTREL_INTERNAL "Http2", "Http2Stream");
		for (enum request_field field = FIELD_REQUEST_ID; field <= FIELD_REQUEST_ENDPOINT;
		     field++)
			heap_learn_field(heap, bases[PROTOCOL_HTTP1] ?: bases[PROTOCOL_HTTP2],
					 field);
	}
	if (!probe->offsets[FIELD_ENDPOINT_PATTERN] || !probe->offsets[FIELD_PATTERN_TEXT]) {
		probe->endpoint_type = find_type(libraries, heap, LIBRARY_ROUTING,
						 "Microsoft.AspNetCore.Routing", "RouteEndpoint");
		heap_learn_field(heap, probe->endpoint_type, FIELD_ENDPOINT_PATTERN);
		heap_learn_field(heap,
				 find_type(libraries, heap, LIBRARY_ROUTING,
					   "Microsoft.AspNetCore.Routing.Patterns", "RoutePattern"),
				 FIELD_PATTERN_TEXT);
	}
	if (!probe->scope_type || !probe->request_scope_type) {
		probe->scope_type = find_type(libraries, heap, LIBRARY_LOGGING,
					      "LoggerFactoryScopeProvider", "Scope");
		probe->request_scope_type =
			find_type(libraries, heap, LIBRARY_HOSTING, "Log", "HostingLogScope");
		heap_learn_field(heap, probe->scope_type, FIELD_SCOPE_STATE);
		heap_learn_field(heap, probe->scope_type, FIELD_SCOPE_PARENT);
		heap_learn_field(heap, probe->request_scope_type, FIELD_SCOPE_REQUEST_ID);
	}
}
