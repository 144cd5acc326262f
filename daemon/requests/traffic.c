#include "daemon/requests/traffic.h"

#include "base/hash.h"

#include <math.h>

#define MAX_BUCKETS_PER_LOOK 16384
#define MAX_STRIDE_RATIO 5 /* more than that of the most samples to the fewest */
#define BUCKETS_PER_CHECK 1024
#define MAX_BUCKET_NODES 16
#define MAX_WATCHED (2 * TRAFFIC_MAX_SAMPLES)
#define MIN_STREAMS_SAMPLED 4
#define LOOK_CPU_NS (300 * NS_PER_US) /* it takes as many samples as usually fit in this */
/* A sweep keeps the stride of its first look, when nothing has been measured yet. */
#define FIRST_SAMPLE_COST_NS (20 * NS_PER_US)
#define MAX_STREAM_IDS_PER_SECOND 500000
#define BYTES_PER_CONNECTION (sizeof(struct connection) + 12 * sizeof(struct map_entry))
#define MAX_FOLLOWED_IDLE_NS NS_PER_SECOND
#define MIN_FOLLOWING_SWEEP_LOOKS 16 /* with fewer looks to a sweep, turns come soon enough */
#define MIN_FOLLOWED_REQUESTS 8	     /* since a connection's last turn */

/* A connection counts as fast for so many looks after a request has passed unseen. */
#define FAST_LOOKS 8
#define WINDOWS_PER_LOOK 3
#define MIN_WINDOW_NS (20 * NS_PER_US)
#define MAX_WINDOW_NS (8 * NS_PER_MS)
#define MAX_UNSEEN_SHARE 0.1 /* of the requests that start in a window */
/* Requests wait so long for a sample, on a connection that is read this often. */
#define MAX_SAMPLE_WAIT_NS NS_PER_SECOND
#define MAX_WAITING_GAP_NS (500 * NS_PER_MS)

struct connection {
	uint64_t processor, epoch;
	uint64_t sweep; /* in which it was last seen */
	uint32_t n_started, n_fast_looks;
	uint32_t n_watched; /* that had started when the last window ended */
	double n_unshared;  /* requests that no endpoint has been given yet */
	uint64_t counted_ns, sampled_ns;
	bool has_count, has_sample;
	bool is_read_often;
	struct kestrel_request sample; /* the last that favoured no endpoint */
};

struct visit {
	struct traffic *traffic;
	const struct look *look;
	struct routes *routes;
	struct awaits *awaits;
	double weight; /* how many connections each one stands for */
	uint32_t n_streams_wanted;
	struct connection *watched[MAX_WATCHED];
	size_t n_watched;
	struct connection_reading *reading;
};

void traffic_deinit(struct traffic *traffic)
{
	MAP_FOREACH(entry, &traffic->connections)
		free(entry->pointer);
	map_deinit(&traffic->connections);
	charge_release(&traffic->memory);
	*traffic = (struct traffic){ 0 };
}

static const struct frame *label_of(const struct kestrel_request *request)
{
	return request->route ? request->route->label : NULL;
}

static void count_starts(struct visit *visit, const struct kestrel_request *request, double count)
{
	const struct request_amounts amounts = { {
		[REQUEST_STARTS] = count * WEIGHT_PER_REQUEST,
		[REQUEST_ROUGH_STARTS] = request->is_rough ? count * WEIGHT_PER_REQUEST : 0,
	} };
	if (count <= 0)
		return;
	visit->traffic->n_started += count;
	visit->traffic->active_ns = visit->look->now_ns;
	tally_add_requests(visit->look->tally, label_of(request), visit->look->since_ns, &amounts);
}

static uint32_t count_newer(const struct connection_reading *reading, uint32_t since)
{
	uint32_t count = 0;
	for (uint32_t i = 0; i < reading->n_requests; i++)
		count += reading->requests[i].number > since;
	return count;
}

/* Shares out `count` among the reading's requests after number `since`. False if it has none. */
static bool share_out(struct visit *visit, struct connection *connection, uint32_t since,
		      double count)
{
	const struct connection_reading *reading = visit->reading;
	uint32_t n_newer = count_newer(reading, since);
	for (uint32_t i = 0; i < reading->n_requests; i++) {
		if (reading->requests[i].number <= since)
			continue;
		count_starts(visit, &reading->requests[i], count / n_newer);
		connection->sample = reading->requests[i];
		connection->has_sample = true;
		connection->sampled_ns = visit->look->now_ns;
	}
	connection->n_unshared -= n_newer ? count : 0;
	return n_newer;
}

/*
 * Few requests follow a slow one, so the last sample would get too few if it was slow. The next one
 * does not depend on what came before it. The last one therefore gets only those that cannot wait.
 */
static void give_to_last_sample(struct visit *visit, struct connection *connection, double count)
{
	bool can_wait = connection->is_read_often &&
			visit->look->now_ns < connection->sampled_ns + MAX_SAMPLE_WAIT_NS;
	if (can_wait || !connection->has_sample)
		return;
	count_starts(visit, &connection->sample, count);
	connection->n_unshared -= count;
}

/* HTTP/2 has no count but the highest id of a stream, and a client may leave out any of those. */
static uint32_t count_started(const struct visit *visit, uint32_t since)
{
	const struct connection_reading *reading = visit->reading;
	uint32_t count = reading->n_started - since, n_seen = count_newer(reading, since);
	double seconds = visit->weight * (double)(visit->look->now_ns - visit->look->since_ns) /
			 NS_PER_SECOND;
	bool skips_first = since == 0 && n_seen > 0 && count == n_seen + 1;
	return reading->protocol == PROTOCOL_HTTP2 &&
			       (skips_first || count > MAX_STREAM_IDS_PER_SECOND * fmax(seconds, 1))
		       ? n_seen
		       : count;
}

static void count_connection(struct visit *visit, struct connection *connection)
{
	const struct connection_reading *reading = visit->reading;
	uint32_t since = connection->n_started;
	connection->n_started = reading->n_started;
	uint64_t now_ns = visit->look->now_ns;
	if (connection->counted_ns != now_ns)
		connection->is_read_often =
			now_ns < TAKE(connection->counted_ns, now_ns) + MAX_WAITING_GAP_NS;
	if (!TAKE(connection->has_count, true) || reading->n_started <= since)
		return give_to_last_sample(visit, connection, connection->n_unshared);
	uint32_t n_started = count_started(visit, since);
	connection->n_unshared += n_started;
	if (count_newer(reading, since) < n_started)
		connection->n_fast_looks = FAST_LOOKS;
	else if (connection->n_fast_looks > 0)
		connection->n_fast_looks--;

	if (connection->n_fast_looks == 0 || reading->is_idle) {
		share_out(visit, connection, since, connection->n_unshared);
	} else if (visit->n_watched < MAX_WATCHED) {
		connection->n_watched = reading->n_started;
		visit->watched[visit->n_watched++] = connection;
	}
}

static void sample_requests(struct visit *visit, uint64_t key)
{
	const struct connection_reading *reading = visit->reading;
	const struct look *look = visit->look;
	for (uint32_t i = 0; i < reading->n_requests; i++) {
		const struct kestrel_request *request = &reading->requests[i];
		if (!request->n_in_flight)
			continue;
		const struct awaiting_request awaiting = {
			.object = request->object,
			/* One task runs all the requests of an HTTP/1.1 connection. */
			.key = hash_mix(hash_mix(0, key),
					reading->protocol == PROTOCOL_HTTP2 ? request->number : 0),
			.label = label_of(request),
			.weight = visit->weight * request->n_in_flight,
		};
		const struct request_amounts amounts = { {
			[REQUEST_NS] = awaiting.weight * (double)(look->now_ns - look->since_ns),
			[REQUEST_SAMPLES] = 1,
			[REQUEST_LISTED] = look->lists_all ? awaiting.weight : 0,
		} };
		visit->traffic->n_in_flight += awaiting.weight;
		visit->traffic->active_ns = look->now_ns;
		tally_add_requests(look->tally, awaiting.label, look->since_ns, &amounts);
		awaits_add_request(visit->awaits, &awaiting);
	}
}

static struct connection *find_connection(struct traffic *traffic, uint64_t key)
{
	struct connection *known = map_get_pointer(&traffic->connections, key);
	size_t count = traffic->connections.count;
	if (known || count >= TRAFFIC_MAX_CONNECTIONS ||
	    charge_cover(&traffic->memory, (count + 1) * BYTES_PER_CONNECTION) < 0)
		return known;
	_cleanup_free_ struct connection *connection = calloc(1, sizeof(*connection));
	if (!connection || map_put_pointer(&traffic->connections, key, connection) < 0)
		return NULL;
	connection->has_count = key > traffic->first_key;
	traffic->n_new_seen += connection->has_count;
	return TAKE_PTR(connection);
}

/* Returns how many requests have started on the connection since it was last read, or -EAGAIN. */
static int64_t read_connection(struct visit *visit, const struct connection_node *node)
{
	struct heap *heap = visit->look->heap;
	struct connection uncounted = { 0 };
	struct connection *connection = find_connection(visit->traffic, node->key) ?: &uncounted;
	connection->sweep = visit->traffic->n_sweeps;
	if (TAKE(connection->epoch, heap->epoch) != heap->epoch || !connection->processor)
		connection->processor = kestrel_find_processor(heap, node);
	if (!connection->processor ||
	    !kestrel_read_connection(heap, visit->routes, connection->processor,
				     connection->has_count ? connection->n_started : UINT32_MAX,
				     visit->n_streams_wanted, visit->reading))
		return -EAGAIN;
	uint32_t n_started = visit->reading->n_started;
	uint32_t n_new = n_started - MIN(connection->n_started, n_started);
	if (connection != &uncounted)
		count_connection(visit, connection);
	return n_new;
}

static void follow(struct visit *visit, uint64_t key)
{
	struct traffic *traffic = visit->traffic;
	for (uint32_t i = 0; i < traffic->n_followed; i++)
		if (traffic->followed[i].key == key)
			return;
	if (traffic->n_followed < TRAFFIC_MAX_FOLLOWED)
		traffic->followed[traffic->n_followed++] =
			(struct followed_connection){ key, visit->look->now_ns };
}

static void visit_connection(struct visit *visit, const struct connection_node *node)
{
	/* At a connection's first turn its requests may all be old, so it must leave others room.
	 */
	bool may_follow = map_get_pointer(&visit->traffic->connections, node->key) ||
			  visit->traffic->n_followed < TRAFFIC_MAX_FOLLOWED / 2;
	int64_t n_new = read_connection(visit, node);
	if (n_new >= MIN_FOLLOWED_REQUESTS && may_follow)
		follow(visit, node->key);
	if (n_new >= 0)
		sample_requests(visit, node->key);
}

/* True if the connection is still there, and has started a request. */
static bool count_by_key(struct visit *visit, const struct connection_table *table, uint64_t key)
{
	struct heap *heap = visit->look->heap;
	heap_forgive(heap);
	uint64_t address = heap_item(heap, table->buckets, kestrel_find_bucket(table, key));
	for (unsigned i = 0; address && i < MAX_BUCKET_NODES; i++) {
		struct connection_node node = kestrel_read_node(heap, address);
		if (!heap_failed(heap) && node.key == key)
			return read_connection(visit, &node) > 0;
		address = node.next;
	}
	return false;
}

/* Only counts. The requests in flight are still sampled in turns, which favour no connection. */
static void count_followed(struct visit *visit, const struct connection_table *table)
{
	struct traffic *traffic = visit->traffic;
	uint64_t now_ns = visit->look->now_ns;
	uint64_t n_opened = table->last_key - MIN(traffic->newest_key, table->last_key);
	for (uint64_t i = 0; i < MIN(n_opened, TRAFFIC_MAX_FOLLOWED); i++)
		follow(visit, table->last_key - i);
	for (uint32_t i = traffic->n_followed; i-- > 0 && look_has_time(visit->look);) {
		struct followed_connection *followed = &traffic->followed[i];
		if (count_by_key(visit, table, followed->key))
			followed->busy_ns = now_ns;
		else if (now_ns - followed->busy_ns > MAX_FOLLOWED_IDLE_NS)
			*followed = traffic->followed[--traffic->n_followed];
	}
}

/* A connection that came and went unseen had at least one request, to an unknown endpoint. */
static void end_sweep(struct visit *visit, const struct connection_table *table)
{
	struct traffic *traffic = visit->traffic;
	struct map kept = { 0 };
	MAP_FOREACH(entry, &traffic->connections) {
		struct connection *connection = entry->pointer;
		/* A table that grows moves its entries, so a sweep can miss one that is there. */
		if (connection->sweep + 1 >= traffic->n_sweeps &&
		    map_put_pointer(&kept, entry->key, connection) == 0)
			continue;
		count_starts(visit, &connection->sample, connection->n_unshared);
		free(connection);
	}
	map_deinit(&traffic->connections);
	traffic->connections = kept;
	traffic->n_sweeps++;

	uint64_t n_opened = MAX(traffic->swept_key, traffic->first_key) - traffic->first_key;
	if (n_opened > traffic->n_new_seen)
		count_starts(visit, &(struct kestrel_request){ .is_rough = true },
			     (double)(n_opened - TAKE(traffic->n_new_seen, n_opened)));
	traffic->swept_key = table->last_key;
}

/* Reads the fast connections again a moment later, and shortens the moment if it hides requests. */
static void watch_window(struct visit *visit, unsigned n_windows_left)
{
	struct traffic *traffic = visit->traffic;
	struct heap *heap = visit->look->heap;
	const struct connection_reading *reading = visit->reading;
	uint64_t n_started = 0, n_seen = 0;
	traffic->window_ns =
		MIN(MAX(traffic->window_ns ?: NS_PER_MS, MIN_WINDOW_NS), MAX_WINDOW_NS);
	nanosleep(&(struct timespec){ .tv_nsec = (long)traffic->window_ns }, NULL);
	heap_begin(heap);
	for (size_t i = 0; i < visit->n_watched && look_has_time(visit->look); i++) {
		struct connection *connection = visit->watched[i];
		uint32_t since = connection->n_watched;
		double count = connection->n_unshared / n_windows_left;
		heap_forgive(heap);
		if (kestrel_read_connection(heap, visit->routes, connection->processor, since, 0,
					    visit->reading) &&
		    reading->n_started > since) {
			connection->n_watched = reading->n_started;
			n_started += reading->n_started - since;
			n_seen += count_newer(reading, since);
			if (share_out(visit, connection, since, count))
				continue;
		}
		give_to_last_sample(visit, connection, count);
	}
	bool hides = (double)n_started - (double)n_seen > MAX_UNSEEN_SHARE * (double)n_started;
	traffic->window_ns = traffic->window_ns * (hides ? 6 : 9) / 8;
}

/* Returns false once the look has no time left. */
static bool visit_bucket(struct visit *visit, const struct connection_table *table, uint32_t bucket)
{
	struct heap *heap = visit->look->heap;
	heap_forgive(heap);
	uint64_t address = heap_item(heap, table->buckets, bucket);
	for (unsigned i = 0; address && i < MAX_BUCKET_NODES; i++) {
		heap_forgive(heap);
		struct connection_node node = kestrel_read_node(heap, address);
		if (!heap_failed(heap))
			visit_connection(visit, &node);
		address = node.next;
		if (!look_has_time(visit->look))
			return false;
	}
	return true;
}

/*
 * Connections that came one after another lie in neighbouring buckets, so a run of buckets would be
 * all full or all empty. A look therefore takes buckets from all over the table.
 */
static struct comb take_comb(struct traffic *traffic, const struct connection_table *table,
			     uint64_t n_samples)
{
	struct comb *comb = &traffic->comb;
	uint64_t n_buckets = table->buckets.count;
	uint64_t wanted = MIN(MAX((table->n_connections + n_samples / 2) / n_samples,
				  howmany(n_buckets, MAX_BUCKETS_PER_LOOK)),
			      n_buckets);
	/* A sweep keeps its stride, or it would miss buckets. If that is far off, it starts anew.
	 */
	if (++comb->first >= comb->stride || wanted > MAX_STRIDE_RATIO * comb->stride ||
	    comb->stride > MAX_STRIDE_RATIO * wanted)
		*comb = (struct comb){ .stride = wanted };
	return *comb;
}

void traffic_look(struct traffic *traffic, const struct look *look,
		  const struct connection_table *table, struct routes *routes,
		  struct awaits *awaits)
{
	traffic->sample_cost_ns = traffic->sample_cost_ns ?: FIRST_SAMPLE_COST_NS;
	uint64_t n_samples = MIN(MAX(LOOK_CPU_NS / traffic->sample_cost_ns, TRAFFIC_MIN_SAMPLES),
				 TRAFFIC_MAX_SAMPLES);
	uint64_t n_buckets = table->buckets.count, n_connections = MAX(table->n_connections, 1);
	_cleanup_free_ struct connection_reading *reading =
		n_buckets ? malloc(sizeof(*reading)) : NULL;
	if (!reading)
		return;
	if (!traffic->first_key) {
		traffic->memory = (struct charge){ process_payer(look->heap->context->process),
						   RESOURCE_MEMORY, 0 };
		traffic->first_key = traffic->newest_key = table->last_key;
	}
	const struct comb comb = look->lists_all ? (struct comb){ .stride = 1 }
						 : take_comb(traffic, table, n_samples);
	struct visit visit = {
		traffic,
		look,
		routes,
		awaits,
		.reading = reading,
		.weight = (double)comb.stride,
		.n_streams_wanted = look->lists_all
					    ? KESTREL_MAX_STREAMS
					    : MAX(n_samples / n_connections, MIN_STREAMS_SAMPLED),
	};
	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	traffic->n_in_flight = 0;
	for (uint64_t i = 0, bucket = comb.first; bucket < n_buckets; i++, bucket += comb.stride)
		if (!visit_bucket(&visit, table, bucket) ||
		    (i % BUCKETS_PER_CHECK == 0 && !look_has_time(look)))
			break;
	awaits_read_chains(awaits, look);
	uint64_t cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;
	uint64_t n_taken = MAX(n_samples, n_connections / comb.stride);
	if (!look->lists_all)
		traffic->sample_cost_ns = (3 * traffic->sample_cost_ns + cost_ns / n_taken) / 4;
	if (traffic->comb.stride >= MIN_FOLLOWING_SWEEP_LOOKS)
		count_followed(&visit, table);
	else
		traffic->n_followed = 0;
	traffic->newest_key = table->last_key;
	for (unsigned n_left = visit.n_watched ? WINDOWS_PER_LOOK : 0; n_left > 0; n_left--)
		watch_window(&visit, n_left);
	if (comb.first + 1 == comb.stride)
		end_sweep(&visit, table);
}
