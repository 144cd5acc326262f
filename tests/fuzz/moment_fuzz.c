/* The `since` of a URL. */
#include "base/clock.h"
#include "cli/io/moment.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

#define NOW (1774778400 * NS_PER_SECOND)

void fuzz_add_seeds(void)
{
	fuzz_seed_text("10m ago");
	fuzz_seed_text("yesterday 3:15 pm");
	fuzz_seed_text("2026-03-14T03:15:20.5+05:30");
	fuzz_seed_text("Tue, 29 Dec 2026 00:30:00 GMT+0100 (CET)");
	fuzz_seed_text("12/29/2026 1:30:00 AM PST");
	fuzz_seed_text("now-1h");
	fuzz_seed_text("@1773458120");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = strndup((const char *)data, size);
	uint64_t moment;
	if (text && moment_parse(text, NOW, size % 2 * NOW, &moment, &(const char *){ NULL }) == 0)
		moment_format(moment);
	return 0;
}
