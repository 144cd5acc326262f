/* A file, as `nettracectl report` takes it: through the loader and into every format. */
#include "base/clock.h"
#include "cli/analysis/comparison.h"
#include "cli/analysis/explanation.h"
#include "cli/format/render.h"
#include "cli/profile/loader.h"
#include "proto/trace_writer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/system_trace_fixture.h"

#define MAX_ITEMS 1000

/* An event of each kind, and two threads that wait for each other. */
static void add_causes(struct trace_writer *writer, uint64_t time, uint32_t stack_id)
{
	static const struct labels labels[] = {
		{ 2, { { LABEL_AWAITED_LOCK, "1" }, { LABEL_HELD_LOCK, "2" } } },
		{ 2, { { LABEL_AWAITED_LOCK, "2" }, { LABEL_HELD_LOCK, "1" } } },
	};
	for (enum event_kind kind = 0; kind < N_EVENT_KINDS; kind++)
		trace_writer_add_cause(writer,
				       &(struct trace_cause){ kind,
							      0,
							      time - 1,
							      time,
							      1,
							      "",
							      { 0x7ffff, { time, 2, 3, 1 << 30 } },
							      stack_id },
				       &(struct labels){ 0 });
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		trace_writer_label_thread(writer, 2 + i, &labels[i]);
		trace_writer_add_sample(writer, time, 2 + i, SAMPLE_TYPE_EXTERNAL, stack_id);
	}
}

void fuzz_add_seeds(void)
{
	static const struct function functions[] = {
		FUNCTION_INIT(functions[0], 1, FRAME_MARKER, "", "", "[blocked]", ""),
		FUNCTION_INIT(functions[1], 2, FRAME_NATIVE, "libc.so.6", "", "read", ""),
		FUNCTION_INIT(functions[2], 3, FRAME_MANAGED, "App", "Shop", "<Main>",
			      "void  (int32)"),
	};
	static const struct binary binary = {
		4, BINARY_ASSEMBLY, ORIGIN_APPLICATION, "App.pdb", "ab", ""
	};
	static const struct location location = { &binary, 1, 2, "A.cs", 3, &functions[2].frame,
						  true };
	static const struct frame located = { 5, &functions[2], &location };
	for (int compressed = 0; compressed <= 1; compressed++) {
		_cleanup_(buffer_deinit) struct buffer version_6 = { 0 };
		system_trace_fixture(&version_6, compressed, compressed);
		fuzz_seed(version_6.bytes, version_6.size);
	}
	for (int from_daemon = 0; from_daemon <= 1; from_daemon++) {
		_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
		_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
		if (trace_writer_new(&writer, &bytes, &(struct nettrace_header){ .sync_ticks = 1 },
				     &(struct trace_process){ "App", "Linux", "x64" }) < 0)
			abort();
		struct nettrace_writer *nettrace = trace_writer_nettrace(writer);
		uint64_t stack[ARRAY_SIZE(functions)];
		for (size_t i = 0; i < ARRAY_SIZE(stack); i++)
			stack[i] = from_daemon ? trace_writer_address(writer, &functions[i].frame)
					       : i + 1;
		if (from_daemon) {
			stack[2] = trace_writer_address(writer, &located);
			trace_writer_name_thread(writer, 1, "worker");
			trace_writer_add_thread(writer, 0,
						&(struct trace_thread){ 1, .start_unix_ns = 1 });
		}
		for (size_t i = 0; i <= ARRAY_SIZE(stack); i++) {
			uint32_t id = nettrace_writer_add_stack(nettrace, i, stack + i,
								ARRAY_SIZE(stack) - i);
			if (from_daemon)
				add_causes(writer, (i + 1) * NS_PER_SECOND, id);
			trace_writer_add_sample(writer, (i + 1) * NS_PER_SECOND, 1, i % 3, id);
		}
		trace_writer_add_notice(writer, "a gap");
		nettrace_writer_finish(nettrace);
		fuzz_seed(bytes.bytes, bytes.size);
	}
}

static void analyse(struct buffer *out, const struct profile *profile, enum mode mode)
{
	_cleanup_(explanation_deinit) struct explanation explanation = { 0 };
	struct verdict verdict;
	if (verdict_make(&verdict, profile, &(struct evidence){ 0 }) < 0 ||
	    explanation_add(&explanation, &verdict) < 0 || explanation_finish(&explanation) < 0)
		abort();
	json_auto_t *comparison = comparison_make(profile, profile, mode);
	if (!comparison)
		abort();
	explanation_print(out, explanation.json, true);
	comparison_print(out, comparison, mode, 10);
	if (format_incident(out, explanation.json, &profile) < 0 ||
	    format_difference(out, comparison, profile, profile, mode) < 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(loader_freep) struct loader *loader = NULL;
	_cleanup_(profile_freep) struct profile *profile = NULL;
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	struct problem problem;
	const struct loader_options options = {
		.max_items = MAX_ITEMS,
		.with_timeline = size % 7 < 4 ? TIMELINE_COARSE : TIMELINE_FINE,
		.slice = { .by_thread = size % 5 == 0, .merges_processes = size % 5 == 1 },
		.since_unix_ns = size % 11 == 0 ? 2 * NS_PER_SECOND : 0,
		.until_unix_ns = size % 13 == 0 ? 3 * NS_PER_SECOND : 0,
	};
	if (loader_new(&loader, &options) < 0)
		return 0;
	loader_feed(loader, data, size, &problem);
	const struct view view = { .spelling = size % 2 ? SPELLING_SOURCE : SPELLING_RUNTIME,
				   .frames = size % 3,
				   .lines = true };
	if (loader_make_profile(loader, &view, &profile, &problem) < 0)
		return 0;
	enum mode mode = MODE_CPU + size % (N_MODES - MODE_CPU);
	if (format_folded(&out, profile, mode) < 0 || format_pprof(&out, profile, mode) < 0 ||
	    format_flame(&out, profile, mode) < 0 || format_stacks(&out, profile) < 0 ||
	    format_ranking(&out, profile, &(struct ranking_options){ mode, true, 10, 50 }) < 0)
		abort();
	json_decref(format_stacks_json(profile));
	analyse(&out, profile, mode);
	profile_merge_threads(profile);
	loader_restart(loader, &problem);
	return 0;
}
