/* Whatever a page sends as its streams, the trace that is made of them must be whole. */
#include "cli/browser/origins.h"
#include "cli/browser/rewriter.h"
#include "cli/profile/loader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/browser_fixture.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *origin = strndup((const char *)data, size);
	assert(!origins_allow(&(struct origins){ 0 }, origin) || origin_is_valid(origin));

	_cleanup_(buffer_deinit) struct buffer trace = { 0 };
	_cleanup_(rewriter_freep) struct rewriter *rewriter = NULL;
	_cleanup_(loader_freep) struct loader *loader = NULL;
	struct problem problem;
	assert(rewriter_new(&rewriter, &trace, "http://localhost") == 0);
	if (rewriter_feed_names(rewriter, data, size, &problem) >= 0 || size % 2)
		rewriter_feed_samples(rewriter, data, size, &problem);
	if (!rewriter_finish(rewriter, size, NULL))
		return 0;
	assert(loader_new(&loader, &(struct loader_options){ .max_items = PROFILE_MAX_ITEMS }) ==
	       0);
	assert(loader_feed(loader, trace.bytes, trace.size, &problem) == 0);
	assert(loader_summary(loader)->ended);
	return 0;
}

void fuzz_add_seeds(void)
{
	_cleanup_(browser_stream_deinit) struct browser_stream stream;
	browser_stream_init(&stream);
	browser_stream_load(&stream, 0x1000, "Hot");
	for (uint64_t i = 1; i < 8; i++)
		browser_stream_sample(&stream, i * i * i * BROWSER_INTERVAL_NS / 32, 1,
				      0x1000 + 3 * i);
	nettrace_writer_finish(stream.writer);
	fuzz_seed(stream.bytes.bytes, stream.bytes.size);
	fuzz_seed_text("https://shop.dev.localhost:7001/");
	fuzz_seed_text("http://[::1]:5000");
}
