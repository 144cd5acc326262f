#include "daemon/requests/routes.h"

#include "base/hash.h"
#include "base/text.h"

#define MAX_SEGMENTS 30

/* In the order of Kestrel's HttpMethod. */
static const char *const method_names[] = { "GET",   "PUT",   "DELETE",	 "POST",    "HEAD",
					    "TRACE", "PATCH", "CONNECT", "OPTIONS", "OTHER" };

void routes_deinit(struct routes *routes)
{
	MAP_FOREACH(entry, &routes->by_text)
		free(entry->pointer);
	map_deinit(&routes->by_text);
	map_deinit(&routes->by_endpoint);
}

static uint32_t read_template(struct heap *heap, uint64_t endpoint, uint16_t *units)
{
	uint64_t pattern = heap_follow_field(heap, endpoint, FIELD_ENDPOINT_PATTERN);
	return heap_string(heap, heap_follow_field(heap, pattern, FIELD_PATTERN_TEXT), units,
			   ROUTE_MAX_LENGTH);
}

/* While objects move, a reference can lead to any string, such as a user's. */
static bool is_confirmed(struct heap *heap, const struct request_clues *clues)
{
	uint16_t units[ROUTE_MAX_LENGTH];
	heap_begin(heap);
	bool is_same = read_template(heap, clues->endpoint, units) == clues->route_length &&
		       !memcmp(units, clues->route, clues->route_length * sizeof(*units));
	return is_same && !heap_failed(heap) && !heap_is_moving(heap);
}

static void read_endpoint_and_method(struct heap *heap, uint64_t request,
				     struct request_clues *clues)
{
	clues->endpoint = heap_follow_field(heap, request, FIELD_REQUEST_ENDPOINT);
	clues->method = (uint8_t)heap_follow_field(heap, request, FIELD_REQUEST_METHOD);
}

/*
 * A connection goes on while it is read, so the method may be that of its next request. A route
 * made from such a pair would stay, and make the true route's path ambiguous.
 */
static bool is_unchanged(struct heap *heap, uint64_t request, const struct request_clues *clues)
{
	struct request_clues again;
	heap_begin(heap);
	read_endpoint_and_method(heap, request, &again);
	return again.endpoint == clues->endpoint && again.method == clues->method;
}

static struct route *add_route(struct routes *routes, struct heap *heap, uint64_t key,
			       const struct request_clues *clues)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	size_t start = strlen(method_names[clues->method]) + 1;
	bool has_slash = clues->route_length > 0 && clues->route[0] == '/';
	buffer_printf(&text, "%s %s", method_names[clues->method], has_slash ? "" : "/");
	text_from_utf16(&text, clues->route, clues->route_length);
	const struct function wanted = { .kind = FRAME_LABEL,
					 .scope = LABEL_ENDPOINT,
					 .name = buffer_string(&text) };
	const struct function *label = function_intern(heap->context->functions, &wanted);
	_cleanup_free_ struct route *route = malloc(sizeof(*route));
	if (text.failed || label->kind != FRAME_LABEL || !route ||
	    map_put_pointer(&routes->by_text, key, route) < 0)
		return NULL;
	*route = (struct route){ &label->frame, label->name + start, 0 };
	return TAKE_PTR(route);
}

/* `request` is 0 for the clues of a sample, which are read while its thread stands still. */
static struct route *find_route(struct routes *routes, struct heap *heap, uint64_t request,
				const struct request_clues *clues)
{
	if (clues->method >= ARRAY_SIZE(method_names) || clues->route_length > ROUTE_MAX_LENGTH)
		return NULL;
	uint64_t key = hash_bytes(clues->method, clues->route,
				  clues->route_length * sizeof(*clues->route));
	struct route *route = map_get_pointer(&routes->by_text, key);
	if (!route && routes->by_text.count < ROUTES_MAX &&
	    (!request || is_unchanged(heap, request, clues)) && is_confirmed(heap, clues))
		route = add_route(routes, heap, key, clues);
	return route;
}

static const struct route *count_sighting(struct route *route)
{
	if (route)
		route->n_seen++;
	return route;
}

const struct route *routes_find_sampled(struct routes *routes, struct heap *heap,
					const struct request_clues *clues)
{
	return count_sighting(find_route(routes, heap, 0, clues));
}

const struct route *routes_find_live(struct routes *routes, struct heap *heap, uint64_t request)
{
	struct request_clues clues;
	read_endpoint_and_method(heap, request, &clues);
	if (TAKE(routes->epoch, heap->epoch) != heap->epoch ||
	    routes->by_endpoint.count > ROUTES_MAX)
		map_clear(&routes->by_endpoint);
	uint64_t key = hash_mix(clues.endpoint, clues.method);
	struct route *route = map_get_pointer(&routes->by_endpoint, key);
	if (route || !clues.endpoint ||
	    heap_type(heap, clues.endpoint) != heap->probe->endpoint_type)
		return count_sighting(route);
	clues.route_length = read_template(heap, clues.endpoint, clues.route);
	route = heap_failed(heap) ? NULL : find_route(routes, heap, request, &clues);
	if (route)
		map_put_pointer(&routes->by_endpoint, key, route);
	heap_forgive(heap); /* a pattern need not have any text */
	return count_sighting(route);
}

/* As in ASP.NET Core, an earlier segment counts for more. Few constraints are checked. */
uint64_t route_fit(const char *template, const char *path)
{
	enum {
		CATCH_ALL = 1,
		PARAMETER,
		LITERAL,
	};
	uint64_t fit = 1;
	for (unsigned shift = 2 * MAX_SEGMENTS; shift > 0; shift -= 2) {
		template += *template == '/';
		path += *path == '/';
		size_t length = strcspn(template, "/"), n_given = strcspn(path, "/");
		if (length == 0)
			return *path ? 0 : fit | (uint64_t)LITERAL << shift;
		if (!strncmp(template, "{*", 2))
			return fit | (uint64_t)CATCH_ALL << shift;
		bool is_parameter = memchr(template, '{', length);
		bool is_optional =
			memchr(template, '=', length) || memmem(template, length, "?}", 2);
		bool is_number = memmem(template, length, ":int}", 5) ||
				 memmem(template, length, ":long}", 6);
		if (is_number && *template == '{' && strspn(path, "-0123456789") != n_given)
			return 0;
		if (is_parameter ? n_given == 0 && !is_optional
				 : length != n_given || strncasecmp(template, path, length) != 0)
			return 0;
		fit |= (uint64_t)(is_parameter ? PARAMETER : LITERAL) << shift;
		template += length;
		path += n_given;
	}
	return 0;
}

static const struct route *match_whole(struct routes *routes, const char *path, bool *is_rough)
{
	const struct route *chosen = NULL;
	uint64_t best = 1, n_seen = 0;
	*is_rough = false;
	MAP_FOREACH(entry, &routes->by_text) {
		const struct route *route = entry->pointer;
		uint64_t fit = route_fit(route->template, path);
		if (fit < best)
			continue;
		*is_rough = chosen && fit == best;
		n_seen = (*is_rough ? n_seen : 0) + route->n_seen;
		best = fit;
		if (erand48(routes->random) * (double)n_seen <= (double)route->n_seen)
			chosen = route;
	}
	return chosen;
}

const struct route *routes_match(struct routes *routes, const char *path, bool *is_rough)
{
	const struct route *route = match_whole(routes, path, is_rough);
	/* UsePathBase() takes a prefix off before routing. */
	const char *rest = *path ? strchr(path + 1, '/') : NULL;
	bool is_stripped = !route && rest && rest[1];
	route = is_stripped ? match_whole(routes, rest, is_rough) : route;
	/* A catch-all also fits what static files and other middleware have served. */
	*is_rough = route && (*is_rough || is_stripped || strstr(route->template, "{*"));
	return route;
}
