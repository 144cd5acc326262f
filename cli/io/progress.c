#include "cli/io/progress.h"

#include "cli/io/terminal.h"

#define FIRST_DELAY_NS NS_PER_SECOND
#define DELAY_NS (100 * NS_PER_MS)
#define CLEAR_LINE "\r\033[K"

void progress_show(struct progress *progress, const char *what, double share)
{
	uint64_t now_ns = clock_now();
	progress->due_ns = progress->due_ns ?: now_ns + FIRST_DELAY_NS;
	if (now_ns < progress->due_ns)
		return;
	progress->due_ns = now_ns + DELAY_NS;
	if (!terminal_is_ours(STDERR_FILENO))
		return;
	progress->is_shown = true;
	fprintf(stderr, CLEAR_LINE "%s: %.0f%%", what, 100 * MIN(MAX(share, 0), 1));
}

void progress_deinit(struct progress *progress)
{
	if (TAKE(progress->is_shown, false))
		fputs(CLEAR_LINE, stderr);
}
