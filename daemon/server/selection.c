#include "daemon/server/selection.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/units.h"

/* One pid or name of a request; or with neither, every process. */
struct choice {
	struct control_process process;
	uint64_t start_ticks;
	bool is_found;
	struct history_info newest; /* of those that it matches */
};

struct search {
	const struct recorder *recorder;
	const struct peer *peer;
	const struct server_settings *settings;
	struct choice choices[1 + CONTROL_MAX_PROCESSES];
	size_t n_choices;
};

void selection_deinit(struct selection *selection)
{
	free(selection->items);
	*selection = (struct selection){ 0 };
}

/* What the caller may not see is passed over, so that no answer shows whether it exists. */
static bool next_visible(const struct search *search, size_t *position, struct history_info *info)
{
	while (recorder_next_history(search->recorder, position, info))
		if (access_decide(search->peer, &info->process, search->settings) != ACCESS_NONE)
			return true;
	return false;
}

static bool matches(const struct choice *choice, const struct process_info *process)
{
	const char *name = choice->process.name ?: "";
	bool is_named = choice->process.pid ? (uint32_t)process->pid == choice->process.pid
					    : !*name || !strcmp(process->name, name);
	return is_named && (!choice->start_ticks || choice->start_ticks == process->start_ticks);
}

static void find_newest(struct search *search)
{
	struct history_info info;
	for (size_t position = 0; next_visible(search, &position, &info);)
		for (size_t i = 0; i < search->n_choices; i++) {
			struct choice *choice = &search->choices[i];
			if (matches(choice, &info.process) &&
			    (!TAKE(choice->is_found, true) ||
			     info.first_unix_ns > choice->newest.first_unix_ns))
				choice->newest = info;
		}
}

/* A process has a new history after an exec or a change of owner. */
static bool is_same_process(const struct history_info *a, const struct history_info *b)
{
	return a->process.start_ticks == b->process.start_ticks &&
	       strcmp(a->boot_id, b->boot_id) == 0;
}

static bool is_chosen(const struct search *search, const struct history_info *info)
{
	for (size_t i = 0; i < search->n_choices; i++) {
		const struct choice *choice = &search->choices[i];
		if (matches(choice, &info->process) &&
		    (!choice->process.pid || is_same_process(info, &choice->newest)))
			return true;
	}
	return false;
}

static int compare_starts(const void *left, const void *right)
{
	const struct history_source *a = left, *b = right;
	return (a->first_unix_ns > b->first_unix_ns) - (a->first_unix_ns < b->first_unix_ns);
}

static bool has_too_many_at_once(const struct selection *selection)
{
	uint64_t ends[HISTORY_EXPORT_MAX_AT_ONCE];
	size_t n_running = 0;
	for (size_t i = 0; i < selection->count; i++) {
		for (size_t k = n_running; k-- > 0;)
			if (ends[k] < selection->items[i].first_unix_ns)
				ends[k] = ends[--n_running];
		if (n_running == ARRAY_SIZE(ends))
			return true;
		ends[n_running++] = selection->items[i].last_unix_ns;
	}
	return false;
}

static bool is_long(const struct selection *selection, const struct control_history *request)
{
	uint64_t first_ns = UINT64_MAX, last_ns = 0;
	double bytes = 0;
	for (size_t i = 0; i < selection->count; i++) {
		const struct history_source *source = &selection->items[i];
		uint64_t from_ns = MAX(source->first_unix_ns, request->since_unix_ns);
		uint64_t until_ns = MAX(MIN(source->last_unix_ns, request->until_unix_ns), from_ns);
		bytes += (double)source->disk_bytes * (double)(until_ns - from_ns) /
			 (double)MAX(source->last_unix_ns - source->first_unix_ns, 1);
		first_ns = MIN(first_ns, from_ns);
		last_ns = MAX(last_ns, until_ns);
	}
	/* The second spares "the last hour", whose ends are read a moment apart. */
	return last_ns - first_ns > HISTORY_DIGESTS_AFTER_NS + NS_PER_SECOND &&
	       bytes > HISTORY_DIGESTS_AFTER_BYTES;
}

static uint32_t refuse_as_unknown(const struct search *search, const struct choice *choice,
				  struct buffer *problem)
{
	if (choice->process.pid)
		buffer_printf(problem, "no history of pid %u", choice->process.pid);
	else if (*choice->process.name)
		buffer_printf(problem, "no history of a process named '%.256s'",
			      choice->process.name);
	else
		buffer_puts(problem, "no history of any process");
	buffer_printf(problem, "%s; `nettracectl ps` lists what there is",
		      search->peer->uid == 0 ? "" : " that you may see");
	return IPC_E_NOT_FOUND;
}

static uint32_t take_chosen(struct selection *selection, const struct search *search,
			    const struct control_history *request, struct buffer *problem)
{
	uint64_t now = clock_read(CLOCK_REALTIME), first_ns = now, last_ns = 0;
	struct history_info info;
	selection->count = 0;
	for (size_t position = 0; next_visible(search, &position, &info);) {
		if (!is_chosen(search, &info))
			continue;
		uint64_t end_ns = info.target_id ? now : info.last_unix_ns;
		first_ns = MIN(first_ns, info.first_unix_ns);
		last_ns = MIN(MAX(last_ns, end_ns), now);
		if (end_ns <= request->since_unix_ns ||
		    info.first_unix_ns >= request->until_unix_ns)
			continue;
		if (ARRAY_RESERVE(selection->items, selection->capacity, selection->count + 1) <
		    0) {
			buffer_puts(problem, "out of memory");
			return IPC_E_FAIL;
		}
		selection->items[selection->count++] = (struct history_source){
			.history_id = info.id,
			.uid = info.process.uid,
			.first_unix_ns = info.first_unix_ns,
			.last_unix_ns = end_ns,
			.name_hash = hash_string(0, info.process.name),
			.disk_bytes = info.disk_bytes,
		};
	}
	if (selection->count > 0)
		return 0;
	buffer_printf(problem, "no history in that range; there is some from %s ago",
		      units_duration(now - first_ns).text);
	if (last_ns == now)
		buffer_printf(problem, " until now");
	else
		buffer_printf(problem, " to %s ago", units_duration(now - last_ns).text);
	return IPC_E_NOT_FOUND;
}

uint32_t selection_make(struct selection *selection, const struct recorder *recorder,
			const struct control_history *request, const struct peer *peer,
			const struct server_settings *settings, struct buffer *problem)
{
	struct search search = { recorder, peer, settings, .n_choices = 1 + request->more.count };
	search.choices[0].process = (struct control_process){ request->pid, request->name };
	search.choices[0].start_ticks = request->start_ticks;
	for (size_t i = 0; i < request->more.count; i++)
		search.choices[1 + i].process = request->more.items[i];
	find_newest(&search);
	for (size_t i = 0; i < search.n_choices; i++)
		if (!search.choices[i].is_found)
			return refuse_as_unknown(&search, &search.choices[i], problem);

	uint32_t hresult = take_chosen(selection, &search, request, problem);
	if (hresult)
		return hresult;
	qsort(selection->items, selection->count, sizeof(*selection->items), compare_starts);
	selection->is_long = is_long(selection, request);
	if (!has_too_many_at_once(selection))
		return 0;
	buffer_printf(problem,
		      "one dump holds at most %d processes that ran at the same time; name fewer",
		      HISTORY_EXPORT_MAX_AT_ONCE);
	return IPC_E_QUOTA;
}
