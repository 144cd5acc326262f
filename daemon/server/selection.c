#include "daemon/server/selection.h"

#include "base/units.h"

struct search {
	const struct recorder *recorder;
	const struct control_history *request;
	const struct peer *peer;
	const struct server_settings *settings;
};

/* What the caller may not see is passed over, so that no answer shows whether it exists. */
static bool next_match(const struct search *search, size_t *position, struct history_info *info)
{
	const struct control_history *request = search->request;
	while (recorder_next_history(search->recorder, position, info)) {
		const struct process_info *process = &info->process;
		bool named = request->pid ? (uint32_t)process->pid == request->pid
					  : strcmp(process->name, request->name) == 0;
		if (named &&
		    (!request->start_ticks || request->start_ticks == process->start_ticks) &&
		    access_decide(search->peer, process, search->settings) != ACCESS_NONE)
			return true;
	}
	return false;
}

static bool find_newest(const struct search *search, struct history_info *newest)
{
	bool found = false;
	struct history_info info;
	for (size_t position = 0; next_match(search, &position, &info); found = true)
		if (!found || info.first_unix_ns > newest->first_unix_ns)
			*newest = info;
	return found;
}

/* A process has a new history after an exec or a change of owner. */
static bool is_same_process(const struct history_info *a, const struct history_info *b)
{
	return a->process.start_ticks == b->process.start_ticks &&
	       strcmp(a->boot_id, b->boot_id) == 0;
}

static int compare_starts(const void *left, const void *right)
{
	const struct history_source *a = left, *b = right;
	return (a->first_unix_ns > b->first_unix_ns) - (a->first_unix_ns < b->first_unix_ns);
}

static size_t most_at_once(const struct selection *selection)
{
	size_t most = 0;
	for (size_t i = 0; i < selection->count; i++) {
		size_t running = 1;
		for (size_t j = 0; j < i; j++)
			running += selection->items[j].last_unix_ns >=
				   selection->items[i].first_unix_ns;
		most = MAX(most, running);
	}
	return most;
}

static uint32_t refuse_as_too_many(struct buffer *problem)
{
	buffer_printf(
		problem,
		"one dump holds at most %d processes, %d of them at a time; ask for a shorter "
		"range or for one pid",
		SELECTION_MAX, SELECTION_MAX_AT_ONCE);
	return IPC_E_QUOTA;
}

static uint32_t refuse_as_unknown(const struct search *search, struct buffer *problem)
{
	if (search->request->pid)
		buffer_printf(problem, "no history of pid %u", search->request->pid);
	else
		buffer_printf(problem, "no history of a process named '%.256s'",
			      search->request->name);
	buffer_printf(problem, "%s; `nettracectl ps` lists what there is",
		      search->peer->uid == 0 ? "" : " that you may see");
	return IPC_E_NOT_FOUND;
}

uint32_t selection_make(struct selection *selection, const struct recorder *recorder,
			const struct control_history *request, const struct peer *peer,
			const struct server_settings *settings, struct buffer *problem)
{
	const struct search search = { recorder, request, peer, settings };
	struct history_info newest, info;
	if (!find_newest(&search, &newest))
		return refuse_as_unknown(&search, problem);

	uint64_t now = clock_read(CLOCK_REALTIME), first_ns = now, last_ns = 0;
	selection->count = 0;
	for (size_t position = 0; next_match(&search, &position, &info);) {
		if (request->pid && !is_same_process(&info, &newest))
			continue;
		uint64_t end_ns = info.target_id ? now : info.last_unix_ns;
		first_ns = MIN(first_ns, info.first_unix_ns);
		last_ns = MIN(MAX(last_ns, end_ns), now);
		if (end_ns <= request->since_unix_ns ||
		    info.first_unix_ns >= request->until_unix_ns)
			continue;
		if (selection->count == SELECTION_MAX)
			return refuse_as_too_many(problem);
		selection->items[selection->count++] =
			(struct history_source){ info.id, info.process.pid, info.process.uid,
						 info.first_unix_ns, end_ns };
	}
	if (selection->count == 0) {
		buffer_printf(problem, "no history in that range; there is some from %s ago",
			      units_duration(now - first_ns).text);
		if (last_ns == now)
			buffer_printf(problem, " until now");
		else
			buffer_printf(problem, " to %s ago", units_duration(now - last_ns).text);
		return IPC_E_NOT_FOUND;
	}
	qsort(selection->items, selection->count, sizeof(*selection->items), compare_starts);
	return most_at_once(selection) > SELECTION_MAX_AT_ONCE ? refuse_as_too_many(problem) : 0;
}
