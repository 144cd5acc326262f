/*
 * locate PID: reads "START END" in hex from each line of stdin, and looks up every address between
 * them as the daemon does. It answers with one line in the oracle's form, which has a tab and one
 * more answer wherever the answer changes. Padding between functions has no answer.
 */
#include "base/clock.h"
#include "base/log.h"
#include "daemon/runtime/runtime_set.h"
#include "daemon/unwind/page_cache.h"
#include "symbols/pdb.h"

#include <inttypes.h>

DEFINE_CLEANUP(struct process *, process_free)

static void print_location(const struct location *location)
{
	if (!location)
		printf("nothing");
	else if (location->line)
		printf("%x %s:%u", location->token, location->file, location->line);
	else if (location->offset != LOCATION_NO_OFFSET && location->offset != PDB_ANYWHERE)
		printf("%x %u", location->token, (uint32_t)location->offset);
	else
		printf("%x -", location->token);
}

static void print_range(struct runtime_set *runtimes, uint64_t start, uint64_t end)
{
	const struct frame *last = NULL;
	for (uint64_t pc = start; pc < end; pc++) {
		struct code code;
		if (runtime_set_find_code(runtimes, (struct code_address){ pc, false }, clock_now(),
					  &code) < 0 ||
		    !code.frame || code.frame == last)
			continue;
		if (TAKE(last, code.frame))
			putchar('\t');
		print_location(code.frame->location);
	}
	putchar('\n');
}

int main(int argc, char **argv)
{
	_cleanup_(process_freep) struct process *process = NULL;
	_cleanup_(native_cache_freep) struct native_cache *natives = NULL;
	_cleanup_(page_cache_deinit) struct page_cache pages = { 0 };
	_cleanup_(frame_table_deinit) struct frame_table frames = { 0 };
	_cleanup_(runtime_set_deinit) struct runtime_set runtimes = { 0 };

	if (argc != 2)
		return log_failure(2, "usage: locate PID");
	int r = process_open(&process, atoi(argv[1]), NULL) ?: native_cache_new(&natives);
	if (r < 0)
		return log_failure(1, "cannot open pid %s: %s", argv[1], strerror(-r));
	page_cache_init(&pages, process_memory(process));
	runtimes.cache = natives;
	runtimes.context = (struct runtime_context){ .process = process,
						     .memory = process_memory(process),
						     .cached_memory = &pages.memory,
						     .functions = &frames };
	if (runtime_set_search(&runtimes) < 0 || runtimes.count == 0)
		return log_failure(1, "pid %s has no runtime", argv[1]);
	for (uint64_t start, end; scanf("%" SCNx64 " %" SCNx64 "%*[^\n]", &start, &end) == 2;)
		print_range(&runtimes, start, end);
	return 0;
}
