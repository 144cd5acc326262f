#include "daemon/server/throttle.h"

#include "base/timer.h"

struct waiter {
	struct throttle *throttle;
	struct connection *connection;
	void (*serve)(struct connection *connection);
	TAILQ_ENTRY(waiter) link;
};

/* It outlives the user's connections, until its bucket is empty. */
struct throttle {
	struct server *server;
	uid_t uid;
	uint64_t empty_at_ns;
	sd_event_source *timer;
	TAILQ_HEAD(, waiter) waiters;
};

static void throttle_free(struct throttle *throttle)
{
	map_remove(&throttle->server->throttles, throttle->uid);
	sd_event_source_disable_unref(throttle->timer);
	free(throttle);
}

static void waiter_free(void *userdata)
{
	struct waiter *waiter = userdata;
	TAILQ_REMOVE(&waiter->throttle->waiters, waiter, link);
	free(waiter);
}

static void serve_first(struct throttle *throttle)
{
	static const struct connection_handler no_handler;
	struct waiter first = *TAILQ_FIRST(&throttle->waiters);
	waiter_free(TAILQ_FIRST(&throttle->waiters));
	connection_attach(first.connection, &no_handler, NULL);

	uint64_t start_ns = clock_now(), cpu_before_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	first.serve(first.connection);
	uint64_t cpu_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
	throttle->empty_at_ns = MAX(throttle->empty_at_ns, start_ns) +
				MAX(THROTTLE_COST_FACTOR * cpu_ns, THROTTLE_MIN_COST_NS);
}

static uint64_t level_ns(const struct throttle *throttle)
{
	uint64_t now = clock_now();
	return MAX(throttle->empty_at_ns, now) - now;
}

/* Serves at most one request, so that the event loop attends to others in between. */
static void advance(struct throttle *throttle)
{
	if (!TAILQ_EMPTY(&throttle->waiters) && level_ns(throttle) <= THROTTLE_BURST_NS)
		serve_first(throttle);
	uint64_t level = level_ns(throttle);
	if (!TAILQ_EMPTY(&throttle->waiters))
		timer_set(throttle->timer, level - MIN(level, THROTTLE_BURST_NS));
	else if (level > 0)
		timer_set(throttle->timer, level);
	else
		throttle_free(throttle);
}

static int on_timer(sd_event_source *source, uint64_t now_us, void *userdata)
{
	advance(userdata);
	return 0;
}

static struct throttle *find_or_add(struct server *server, uid_t uid)
{
	struct throttle *throttle = map_get_pointer(&server->throttles, uid);
	if (throttle)
		return throttle;
	throttle = malloc(sizeof(*throttle));
	if (!throttle)
		return NULL;
	*throttle = (struct throttle){ .server = server, .uid = uid };
	TAILQ_INIT(&throttle->waiters);
	if (timer_new(server->event, &throttle->timer, NS_PER_MS, on_timer, throttle) < 0 ||
	    map_put_pointer(&server->throttles, uid, throttle) < 0)
		throttle_free(TAKE_PTR(throttle));
	return throttle;
}

void throttle_submit(struct connection *connection, void (*serve)(struct connection *connection))
{
	static const struct connection_handler waiting = { .closed = waiter_free };
	struct waiter *waiter = malloc(sizeof(*waiter));
	struct throttle *throttle =
		waiter ? find_or_add(connection->server, connection->user->memory.payer.uid) : NULL;
	if (!throttle) {
		free(waiter);
		return connection_refuse(connection, IPC_E_FAIL, "out of memory");
	}
	*waiter = (struct waiter){ throttle, connection, .serve = serve };
	TAILQ_INSERT_TAIL(&throttle->waiters, waiter, link);
	connection_attach(connection, &waiting, waiter);
	advance(throttle);
}

void throttle_free_all(struct server *server)
{
	for (struct map_entry *entry; (entry = map_entry_from(&server->throttles, 0));)
		throttle_free(entry->pointer);
	map_deinit(&server->throttles);
}
