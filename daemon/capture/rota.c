#include "daemon/capture/rota.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "bpf/records.h"

#include <math.h>

/* A site is trusted to have its expected hits until this many have failed to come. */
#define PRIOR_HITS 2.0
#define MEMORY_HITS 20000.0 /* what was learnt fades over so many */
#define MAX_TURN_STRETCH 4
/* A target can write any number in its counters, so past this rate it gets no more turns. */
#define MAX_IMPORTANT_RATE 10000
/* A turn is not cut short, so it must end soon after the governor has relented. */
#define MAX_SLOWDOWN 8
#define MAX_FILLER_SLOWDOWN 2 /* longer turns do not make a filler cheaper */
#define MIN_RATE 0.01
#define SURGE_FACTOR 4

#define CLAIMS_FOREACH(claim, rota)                                                                \
	for (struct claim * (claim) = (rota)->claims;                                              \
	     (claim) && (claim) < (rota)->claims + (rota)->count; (claim)++)

void rota_deinit(struct rota *rota)
{
	free(TAKE_PTR(rota->claims));
}

static struct claim *find_claim(const struct rota *rota, uint32_t target_id, uint64_t address)
{
	CLAIMS_FOREACH(claim, rota)
	if (claim->target_id == target_id && claim->site.address == address)
		return claim;
	return NULL;
}

static bool is_live(const struct claim *claim, uint64_t now_ns)
{
	return claim->renewed_ns + ROTA_CLAIM_LASTS_NS > now_ns;
}

static bool is_for_small_objects(const struct claim *claim, uint32_t target_id)
{
	return claim->site.kind == RECORD_SMALL_ALLOCATION && claim->target_id == target_id;
}

static double yield_of(const struct claim *claim)
{
	return (claim->n_seen + PRIOR_HITS) / (claim->n_expected + PRIOR_HITS);
}

/*
 * A runtime has several copies of the code for small objects, and all their hits together are
 * known. So only their shares are learnt: empty windows may just have fallen between two bursts.
 */
static void share_small_objects(struct rota *rota, uint32_t target_id)
{
	double sum = 0;
	CLAIMS_FOREACH(claim, rota)
	sum += is_for_small_objects(claim, target_id) ? yield_of(claim) : 0;
	CLAIMS_FOREACH(claim, rota)
	if (is_for_small_objects(claim, target_id))
		claim->share = yield_of(claim) / sum;
}

bool rota_claim(struct rota *rota, const struct claim *wanted, uint64_t now_ns)
{
	struct claim *claim = find_claim(rota, wanted->target_id, wanted->site.address);
	if (!claim && ARRAY_RESERVE(rota->claims, rota->capacity, rota->count + 1) < 0)
		return false;
	bool is_news = !claim || !is_live(claim, now_ns) ||
		       wanted->rate > SURGE_FACTOR * claim->rate + ROTA_HITS_PER_TURN;
	if (!claim) {
		claim = &rota->claims[rota->count++];
		*claim = *wanted;
		claim->share = 1;
		share_small_objects(rota, claim->target_id);
	}
	claim->rate = MAX(wanted->rate, MIN_RATE);
	claim->storm_rate = wanted->storm_rate;
	claim->renewed_ns = now_ns;
	return is_news;
}

void rota_withdraw(struct rota *rota, uint32_t target_id)
{
	size_t n_kept = 0;
	CLAIMS_FOREACH(claim, rota)
	if (claim->target_id != target_id)
		rota->claims[n_kept++] = *claim;
	rota->count = n_kept;
}

/* The site's hits in a second, if it is in use. A large object may have many hits' bytes. */
static double rate_of(const struct claim *claim)
{
	return claim->rate * (claim->site.kind == RECORD_LARGE_ALLOCATION ? yield_of(claim) : 1);
}

/* The root leaves a quiet target some turns beside a busy one. */
static double importance_of(const struct claim *claim)
{
	return sqrt(fmin(claim->rate, MAX_IMPORTANT_RATE)) * claim->share;
}

bool rota_plan(struct rota *rota, uint64_t now_ns, unsigned slowdown, struct turn *turn)
{
	double total_importance = 0, total_rate = 0, storm_rate = INFINITY;
	const struct claim *chosen = NULL, *filler = NULL;
	unsigned n_fillers = 0;
	CLAIMS_FOREACH(claim, rota)
	{
		if (!is_live(claim, now_ns))
			continue;
		if (claim->site.kind == SITE_COLLECTION) {
			filler = erand48(rota->random) * ++n_fillers < 1 ? claim : filler;
			continue;
		}
		total_rate += rate_of(claim) * claim->share;
		/* One target's storm must not take samples from another. */
		storm_rate = fmin(storm_rate, claim->storm_rate);
		total_importance += importance_of(claim);
		if (erand48(rota->random) * total_importance <= importance_of(claim))
			chosen = claim;
	}
	if (!chosen)
		return false;

	const double hits_ns = ROTA_HITS_PER_TURN * (double)NS_PER_SECOND;
	double length_ns = fmin(fmax(hits_ns / total_rate, ROTA_MIN_TURN_NS), ROTA_MAX_TURN_NS);
	double window_ns = hits_ns / rate_of(chosen);
	/* A window cannot be timed more finely, so a storm gets fewer turns instead. */
	const double usual_ns = 2 * ROTA_MIN_WINDOW_NS;
	double stretch =
		fmin(fmax(usual_ns * fmax(total_rate, storm_rate) / hits_ns, 1), MAX_TURN_STRETCH);
	length_ns *= fmin(MIN(slowdown, MAX_SLOWDOWN) * stretch, 2 * MAX_SLOWDOWN);
	/* In a storm, windows of one length would all hold the same part of a repeating pattern. */
	double least_ns = ROTA_MIN_WINDOW_NS * (1 + 2 * erand48(rota->random));
	window_ns = window_ns * 2 > length_ns ? length_ns : fmax(window_ns, least_ns);
	*turn = (struct turn){
		.target_id = chosen->target_id,
		.site = chosen->site,
		.length_ns = (uint64_t)length_ns,
		.delay_ns = (uint64_t)(erand48(rota->random) * (length_ns - window_ns)),
		.window_ns = (uint64_t)window_ns,
		.factor = length_ns / window_ns * total_importance / importance_of(chosen),
	};
	if (filler && slowdown <= MAX_FILLER_SLOWDOWN) {
		turn->filler_target_id = filler->target_id;
		turn->filler = filler->site;
	}
	return true;
}

void rota_learn(struct rota *rota, const struct turn *turn, uint64_t open_ns, uint64_t n_hits)
{
	struct claim *claim = find_claim(rota, turn->target_id, turn->site.address);
	if (!claim)
		return;
	claim->n_expected += claim->rate * (double)open_ns / NS_PER_SECOND;
	/* The counter's rate is known late, so a surge must not pass for a site with more hits. */
	claim->n_seen = fmin(claim->n_seen + (double)n_hits, claim->n_expected);
	double kept = fmin(MEMORY_HITS / (claim->n_expected + 1), 1);
	claim->n_expected *= kept;
	claim->n_seen *= kept;
	share_small_objects(rota, claim->target_id);
}
