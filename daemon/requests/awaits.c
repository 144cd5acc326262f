#include "daemon/requests/awaits.h"

#include "base/array.h"

#define JOBS_PER_LOOK 8
#define JOB_SEARCH_PAUSE_NS (2 * NS_PER_SECOND)
/* That search visits every socket, and those of a server's connections lead to no job. */
#define SPARING_JOB_SEARCH_PAUSE_NS (30 * NS_PER_SECOND)
#define MIN_PASS_PAUSE_NS NS_PER_SECOND
#define MAX_PASS_PAUSE_NS (60 * NS_PER_SECOND)
#define JOB_PASS_PAUSE_NS (300 * NS_PER_SECOND)
/* A request that runs without ever having been suspended has no chain, so searches back off. */
#define MAX_SKIPPED_LOOKS 8
#define TOLERATED_FAILURES 4

void awaits_deinit(struct awaits *awaits)
{
	chains_deinit(&awaits->chains);
	finder_deinit(&awaits->finder);
	free(awaits->missing);
}

void awaits_restart(struct awaits *awaits)
{
	for (size_t i = 0; i < awaits->finder.n_jobs; i++)
		stack_unref(TAKE_PTR(awaits->finder.jobs[i].stack));
}

/* If Kestrel's loop itself awaits data, the request has ended since it was seen. */
static bool awaits_next_request(const struct chain *chain)
{
	return chain->n_frames == 2 &&
	       !strcmp(chain->frames[1]->function->name, AWAIT_FRAME_PREFIX AWAITED_PIPE_DATA "]");
}

static void count_request(const struct look *look, const struct awaiting_request *request,
			  const struct chain *chain)
{
	if (chain->state != CHAIN_SUSPENDED || awaits_next_request(chain))
		return;
	_cleanup_(stack_unrefp) struct stack *stack = chain_stack(chain, request->label);
	const struct request_amounts amounts = { {
		[REQUEST_NS] = request->weight * (double)(look->now_ns - look->since_ns),
		[REQUEST_SAMPLES] = 1,
		[REQUEST_LISTED] = look->lists_all ? request->weight : 0,
	} };
	if (stack)
		tally_add(look->tally, EVENT_AWAIT, stack, look->since_ns, &amounts);
}

static bool read_request(struct awaits *awaits, const struct look *look,
			 const struct awaiting_request *request, struct chain *chain)
{
	const uint64_t keys[] = { request->key, request->object };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		uint64_t top = map_get(&awaits->finder.tops, keys[i]);
		if (!top || !look_has_time(look))
			continue;
		heap_forgive(look->heap);
		chain_read(&awaits->chains, look->heap, top, chain);
		/* While the runtime runs a task of its own kind, that does not say whose it is. */
		bool is_own = chain->request ? chain->request == request->object
					     : chain->state == CHAIN_RUNNING;
		if (chain->state == CHAIN_GONE || !is_own) {
			map_remove(&awaits->finder.tops, keys[i]);
			continue;
		}
		if (chain->state == CHAIN_BROKEN)
			continue;
		if (i > 0 || chain->top != top)
			finder_remember(&awaits->finder, request->key, chain->top);
		return true;
	}
	return false;
}

void awaits_add_request(struct awaits *awaits, const struct awaiting_request *request)
{
	if (awaits->n_missing < AWAITS_MAX_MISSING &&
	    ARRAY_RESERVE(awaits->missing, awaits->missing_capacity, awaits->n_missing + 1) >= 0)
		awaits->missing[awaits->n_missing++] = *request;
}

bool awaits_read_chains(struct awaits *awaits, const struct look *look)
{
	size_t n_before = TAKE(awaits->n_missing, 0);
	heap_begin(look->heap);
	for (size_t i = 0; i < n_before; i++) {
		struct chain chain;
		if (read_request(awaits, look, &awaits->missing[i], &chain) && !chain.has_gap)
			count_request(look, &awaits->missing[i], &chain);
		else
			awaits->missing[awaits->n_missing++] = awaits->missing[i];
	}
	return awaits->n_missing < n_before;
}

/* Returns whether any of the missing requests was found. */
static bool search(struct awaits *awaits, const struct look *look, enum finder_way way)
{
	return finder_search(&awaits->finder, &awaits->chains, look->heap, way) &&
	       awaits_read_chains(awaits, look);
}

/* A pass that has begun goes on, and the next one comes later unless this one was of use. */
static void search_whole_heap(struct awaits *awaits, const struct look *look)
{
	bool has_jobs_due =
		look->now_ns >= awaits->next_pass_ns + JOB_PASS_PAUSE_NS || !awaits->next_pass_ns;
	if (!awaits->finder.cursor && !has_jobs_due &&
	    (awaits->n_missing == 0 || look->now_ns < awaits->next_pass_ns))
		return;
	if (!awaits->finder.cursor)
		awaits->pass_pause_ns =
			MIN(MAX(2 * awaits->pass_pause_ns, MIN_PASS_PAUSE_NS), MAX_PASS_PAUSE_NS);
	if (search(awaits, look, WAY_WHOLE))
		awaits->pass_pause_ns = MIN_PASS_PAUSE_NS;
	awaits->next_pass_ns = look->now_ns + awaits->pass_pause_ns;
}

static void search_for_missing(struct awaits *awaits, const struct look *look)
{
	unsigned n_to_skip = awaits->n_failures - MIN(awaits->n_failures, TOLERATED_FAILURES);
	bool has_missing = awaits->n_missing > 0 && awaits->n_skipped++ >= n_to_skip;
	uint64_t pause_ns = look->is_sparing ? SPARING_JOB_SEARCH_PAUSE_NS : JOB_SEARCH_PAUSE_NS;
	bool has_jobs_due = look->now_ns >= awaits->job_search_ns + pause_ns || awaits->must_search;
	if (has_missing || has_jobs_due) {
		awaits->job_search_ns = look->now_ns;
		bool has_found = search(awaits, look, WAY_AWAITED);
		if (TAKE(awaits->must_search, false) || awaits->n_missing > 0)
			has_found |= search(awaits, look, WAY_YOUNG);
		if (has_missing)
			awaits->n_failures = has_found
						     ? 0
						     : MIN(awaits->n_failures + 1,
							   TOLERATED_FAILURES + MAX_SKIPPED_LOOKS);
		awaits->n_skipped = 0;
	}
	uint64_t cursor = awaits->finder.cursor;
	search_whole_heap(awaits, look);
	awaits->is_scanning = awaits->finder.cursor != cursor;
}

static void make_lone_marker(const struct look *look, const char *name, struct chain *chain)
{
	const struct function wanted = { .kind = FRAME_MARKER, .name = name };
	chain->state = CHAIN_SUSPENDED;
	chain->n_frames = 1;
	chain->frames[0] = &function_intern(look->heap->context->functions, &wanted)->frame;
}

void awaits_mark_incomplete(const struct look *look)
{
	struct chain chain;
	make_lone_marker(look, AWAIT_LIST_INCOMPLETE, &chain);
	_cleanup_(stack_unrefp) struct stack *stack = chain_stack(&chain, NULL);
	tally_add(look->tally, EVENT_AWAIT, stack, look->since_ns,
		  &(struct request_amounts){ { [REQUEST_LISTED] = 1 } });
}

static void give_up_on_missing(struct awaits *awaits, const struct look *look)
{
	for (size_t i = 0; i < awaits->n_missing; i++) {
		struct chain chain;
		if (!read_request(awaits, look, &awaits->missing[i], &chain))
			make_lone_marker(look, AWAIT_NOT_FOUND, &chain);
		count_request(look, &awaits->missing[i], &chain);
	}
	awaits->n_missing = 0;
}

/* Every host's Main does this for as long as it lives, which tells nobody anything. */
static bool awaits_shutdown(const struct chain *chain)
{
	for (uint32_t i = 0; i < chain->n_frames; i++) {
		const struct function *function = chain->frames[i]->function;
		if (strstr(function->scope, "<WaitForShutdownAsync>") ||
		    !strcmp(function->name, "WaitForShutdownAsync"))
			return true;
	}
	return false;
}

static void count_job(const struct look *look, struct stack *stack, uint64_t from_ns,
		      uint64_t until_ns)
{
	const struct request_amounts amounts = { {
		[REQUEST_NS] = (double)(until_ns - from_ns),
		[REQUEST_SAMPLES] = until_ns == look->now_ns,
		[REQUEST_LISTED] = look->lists_all && until_ns == look->now_ns,
	} };
	if (stack && from_ns < until_ns)
		tally_add(look->tally, EVENT_AWAIT, stack, from_ns, &amounts);
}

/* Returns false if it is no job any more. */
static bool look_at_job(struct awaits *awaits, const struct look *look, struct async_job *job)
{
	/* A target that has not run since the job's last look has not moved on either. */
	uint64_t since_ns = look->lists_all ? look->since_ns : MAX(look->since_ns, job->seen_ns);
	count_job(look, job->stack, job->seen_ns, since_ns);
	stack_unref(TAKE_PTR(job->stack));

	struct chain chain;
	heap_begin(look->heap);
	chain_read(&awaits->chains, look->heap, job->top, &chain);
	struct chain_top top = chain.state == CHAIN_GONE
				       ? (struct chain_top){ 0 }
				       : chain_climb(&awaits->chains, look->heap, chain.top);
	if (top.request || top.task != job->top) {
		if (top.task && !top.request)
			finder_add_job(&awaits->finder, top.task);
		awaits->must_search |= !top.task && job->seen_ns; /* it may have moved */
		return false;
	}
	awaits->must_search |= !TAKE(job->has_gap, chain.has_gap) && chain.has_gap;
	/* For a moment, nothing awaits a request's newest task either. */
	bool has_lasted = TAKE(job->seen_ns, look->now_ns) || look->lists_all;
	if (has_lasted && chain.state == CHAIN_SUSPENDED && !awaits_shutdown(&chain))
		job->stack = chain_stack(&chain, NULL);
	count_job(look, job->stack, since_ns, look->now_ns);
	return true;
}

static void look_at_jobs(struct awaits *awaits, const struct look *look)
{
	struct finder *finder = &awaits->finder;
	size_t limit = look->lists_all ? 2 * FINDER_MAX_JOBS : JOBS_PER_LOOK;
	for (size_t i = 0; i < limit && finder->n_jobs > 0 && look_has_time(look); i++) {
		size_t index = awaits->next_job %= finder->n_jobs;
		if (finder->jobs[index].seen_ns == look->now_ns && !look->lists_all)
			break;
		if (finder->jobs[index].seen_ns == look->now_ns ||
		    look_at_job(awaits, look, &finder->jobs[index]))
			awaits->next_job++;
		else
			finder_remove_job(finder, index);
	}
}

void awaits_finish_look(struct awaits *awaits, const struct look *look)
{
	if (look->lists_all)
		search(awaits, look, WAY_LISTING);
	else
		search_for_missing(awaits, look);
	give_up_on_missing(awaits, look);
	look_at_jobs(awaits, look);
}
