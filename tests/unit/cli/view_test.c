/* Lines, inlined frames, the application's code and threads, from a trace's bytes to the output. */
#include "base/clock.h"
#include "base/hash.h"
#include "cli/format/render.h"
#include "cli/profile/loader.h"
#include "cli/profile/provenance.h"
#include "proto/trace_writer.h"
#include "tests/unit/support/unit.h"

#define SYNC 1000000
#define STACK(...) ((const struct frame *[]){ __VA_ARGS__, NULL })

static const struct binary shop = { 1, BINARY_ASSEMBLY, ORIGIN_APPLICATION, "Shop.pdb", "ab", "" };
static const struct binary acme = { 2, BINARY_ASSEMBLY, ORIGIN_PACKAGE, "Acme.pdb", "cd", "" };

static struct buffer bytes, text;
static struct trace_writer *writer;
static struct loader *loader;
static struct profile *profile;
static struct problem problem;
static unsigned now_ms;
static struct {
	struct frame frame;
	struct function function;
	struct location location;
} frames[32];
static size_t n_frames;

static void start(const char *command_line, struct slice slice)
{
	struct nettrace_header header = { .sync_ticks = SYNC, .sampling_rate_ns = NS_PER_MS };
	struct trace_process process = { command_line, "Linux", "x64" };
	ck_assert_int_eq(trace_writer_new(&writer, &bytes, &header, &process), 0);
	struct loader_options options = { .max_items = PROFILE_MAX_ITEMS,
					  .with_timeline = true,
					  .slice = slice };
	ck_assert_int_eq(loader_new(&loader, &options), 0);
}

static void finish(void)
{
	trace_writer_freep(&writer);
	loader_freep(&loader);
	profile_freep(&profile);
	buffer_deinit(&bytes);
	buffer_deinit(&text);
	writer = NULL, loader = NULL, profile = NULL, n_frames = now_ms = 0;
	bytes = text = (struct buffer){ 0 };
}

/* Its type has the module's name. A module that starts with "lib" is native. */
static const struct frame *make(const char *module, const char *name, struct location location)
{
	bool is_native = !strncmp(module, "lib", 3);
	__auto_type made = &frames[n_frames++];
	made->function = (struct function)FUNCTION_INIT(made->function,
							hash_string(hash_string(0, module), name),
							is_native ? FRAME_NATIVE : FRAME_MANAGED,
							module, is_native ? "" : module, name, "");
	made->location = location;
	made->location.file = location.line ? "C:\\src\\Cart.cs" : "";
	made->frame = (struct frame){ n_frames, &made->function, &made->location };
	return location.binary ? &made->frame : &made->function.frame;
}

static const struct frame *bare(const char *module, const char *name)
{
	return make(module, name, (struct location){ 0 });
}

static const struct frame *at(const char *name, uint32_t line, const struct frame *callee,
			      bool is_inlined)
{
	return make("Shop", name,
		    (struct location){ &shop, .line = line, .callee = callee,
				       .is_inlined = is_inlined });
}

/* The stack is root first, and holds for 1 ms. */
static void sample(unsigned tid, const struct frame *const *stack)
{
	static uint64_t addresses[NETTRACE_STACK_MAX_FRAMES];
	size_t n = 0;
	while (stack[n])
		n++;
	for (size_t i = 0; i < n; i++)
		addresses[n - 1 - i] = trace_writer_address(writer, stack[i]);
	now_ms++;
	uint32_t id =
		nettrace_writer_add_stack(trace_writer_nettrace(writer), now_ms, addresses, n);
	trace_writer_add_sample(writer, SYNC + now_ms * NS_PER_MS, tid, SAMPLE_TYPE_MANAGED, id);
}

static void end_thread(unsigned tid)
{
	trace_writer_add_sample(writer, SYNC + (now_ms + 1) * NS_PER_MS, tid, SAMPLE_TYPE_MANAGED,
				0);
}

static void load(struct view view)
{
	nettrace_writer_flush(trace_writer_nettrace(writer));
	ck_assert_int_eq(loader_feed(loader, bytes.bytes, TAKE(bytes.size, 0), &problem), 0);
	profile_freep(&profile);
	ck_assert_int_eq(loader_make_profile(loader, &view, &profile, &problem), 0);
	buffer_clear(&text);
}

static const char *folded(struct view view)
{
	load(view);
	ck_assert_int_eq(format_folded(&text, profile, MODE_WALL), 0);
	return buffer_string(&text);
}

#define SOURCE(...) ((struct view){ .spelling = SPELLING_SOURCE, __VA_ARGS__ })

START_TEST(lines_split_frames_only_when_asked_for)
{
	start("App", (struct slice){ 0 });
	sample(1, STACK(at("Main", 5, NULL, false), at("Total", 41, NULL, false)));
	sample(1, STACK(&frames[0].frame, at("Total", 42, NULL, false)));
	sample(1, STACK(&frames[0].frame, bare("Shop", "Total")));
	end_thread(1);
	ck_assert_str_eq(folded((struct view){ 0 }), "Shop!Shop.Main;Shop!Shop.Total 3000\n");
	ck_assert_str_eq(folded(SOURCE(.lines = true)),
			 "Shop.Main at Cart.cs:5;Shop.Total at Cart.cs:41 1000\n"
			 "Shop.Main at Cart.cs:5;Shop.Total at Cart.cs:42 1000\n"
			 "Shop.Main at Cart.cs:5;Shop.Total 1000\n");
	ck_assert_ptr_null(profile->texts[PROFILE_LINE_ADVICE]);
}

START_TEST(a_narrow_table_cuts_the_name_and_keeps_the_line)
{
	start("App", (struct slice){ 0 });
	sample(1, STACK(at("TotalOfEverything", 41, NULL, false)));
	end_thread(1);
	load(SOURCE(.lines = true));
	struct ranking_options options = { .mode = MODE_CPU, .max_rows = 1, .max_columns = 64 };
	ck_assert_int_eq(format_ranking(&text, profile, &options), 0);
	ck_assert_ptr_nonnull(strstr(buffer_string(&text), "  Shop.TotalOf\u2026 at Cart.cs:41\n"));
}

START_TEST(a_recorded_inlined_call_is_a_frame_but_not_in_the_released_outputs)
{
	start("App", (struct slice){ 0 });
	sample(1, STACK(at("Main", 5, at("Total", 41, NULL, false), true)));
	end_thread(1);
	ck_assert_str_eq(folded((struct view){ 0 }), "Shop!Shop.Main 1000\n");
	ck_assert_str_eq(folded(SOURCE()), "Shop.Main;Shop.Total 1000\n");
	ck_assert_str_eq(folded((struct view){ .lines = true }),
			 "Shop!Shop.Main at Cart.cs:5;Shop!Shop.Total at Cart.cs:41 1000\n");
}

START_TEST(a_callee_is_a_frame_only_where_the_stack_proves_that_it_was_inlined)
{
	static const char *const cases[][3] = {
		{ "System", "Sleep", "Shop.Main;Shop.A;Shop.B;System.Sleep 1000\n" },
		{ "Shop", "B", "Shop.Main;Shop.A;Shop.B 1000\n" },
		{ "Shop", "A", "Shop.Main;Shop.A 1000\n" },
		{ "Shop", "Main", "Shop.Main;Shop.Main 1000\n" },
		{ "Shop", ".cctor", "Shop.Main;Shop.Shop (static) 1000\n" },
		{ "libclr", "Prestub", "Shop.Main;libclr!Prestub 1000\n" },
		{ NULL, NULL, "Shop.Main 1000\n" },
	};
	start("App", (struct slice){ 0 });
	const struct frame *caller =
		at("Main", 5, at("A", 6, at("B", 7, NULL, false), false), false);
	sample(1, STACK(caller, cases[_i][0] ? bare(cases[_i][0], cases[_i][1]) : NULL));
	end_thread(1);
	ck_assert_str_eq(folded(SOURCE()), cases[_i][2]);
}

START_TEST(a_handler_that_its_compiled_expression_did_not_inline_shows_once)
{
	start("App", (struct slice){ 0 });
	const struct frame *expression = at("Get", 0, NULL, false);
	frames[0].function.signature = "void  (class System.Runtime.CompilerServices.Closure)";
	frames[0].function.hash++;
	const struct frame *entry = at("Main", 5, NULL, false),
			   *handler = at("Get", 9, NULL, false);
	sample(1, STACK(entry, expression, handler));
	sample(1, STACK(entry, expression, handler, handler));
	sample(1, STACK(entry, expression, bare("System", "Sleep")));
	end_thread(1);
	ck_assert_str_eq(folded(SOURCE()), "Shop.Main;Shop.Get 1000\n"
					   "Shop.Main;Shop.Get;Shop.Get 1000\n"
					   "Shop.Main;Shop.Get;System.Sleep 1000\n");
}

START_TEST(a_handlers_line_is_inferred_only_if_a_sample_has_no_frame_of_its_own)
{
	start("App", (struct slice){ 0 });
	const struct frame *expression = at("Get", 9, NULL, false);
	frames[0].function.signature = "void  (class System.Runtime.CompilerServices.Closure)";
	frames[0].function.hash++;
	const struct frame *callees[] = { at("Get", 9, NULL, false), bare("System", "Sleep"),
					  NULL };
	sample(1, STACK(expression, callees[0]));
	sample(1, STACK(expression, callees[_i]));
	end_thread(1);
	load(SOURCE(.lines = true));
	size_t n_inferred = 0;
	for (size_t i = 0; i < profile->n_frames; i++)
		n_inferred += profile->frames[i].is_inferred;
	ck_assert_uint_eq(n_inferred, _i > 0);
}

START_TEST(inlined_frames_never_make_a_stack_too_deep)
{
	static const struct frame *stack[NETTRACE_STACK_MAX_FRAMES + 1];
	start("App", (struct slice){ .by_thread = true });
	const struct frame *frame = at("Main", 5, at("A", 6, at("B", 7, NULL, false), false), true);
	for (size_t i = 0; i < NETTRACE_STACK_MAX_FRAMES; i++)
		stack[i] = frame;
	sample(1, stack);
	end_thread(1);
	load(SOURCE(.frames = FRAMES_APP));
	ck_assert_uint_eq(profile->nodes[profile->n_nodes - 1].depth, PROFILE_MAX_DEPTH - 1);
}

START_TEST(the_application_is_known_by_origin_by_name_or_by_the_users_list)
{
	start("App", (struct slice){ 0 });
	const struct frame *pool = bare("System.Threading", "Dispatch");
	sample(1, STACK(pool, at("Main", 5, NULL, false),
			make("Acme", "Pay", (struct location){ &acme, .line = 1 }),
			bare("Acme", "Log"), bare("libc", "write")));
	sample(1, STACK(pool, bare("Old.Shop", "Go"), bare("Npgsql", "Read")));
	sample(1, STACK(pool));
	end_thread(1);
	ck_assert_str_eq(folded(SOURCE(.frames = FRAMES_APP)),
			 "Shop.Main 1000\nOld.Shop.Go 1000\n[not the application] 1000\n");
	ck_assert_str_eq(folded(SOURCE(.frames = FRAMES_APP, .app = "acme,Old,Sho,lib*")),
			 "Acme.Pay;Acme.Log;libc!write 1000\nOld.Shop.Go 1000\n"
			 "[not the application] 1000\n");
}

START_TEST(the_runtimes_work_has_the_time_of_its_nameless_frames)
{
	static const struct function heap = MARKER_FUNCTION(heap, 101, "[allocation]");
	static const struct function gc = MARKER_FUNCTION(gc, 102, "[garbage collection]");
	start("App", (struct slice){ 0 });
	const struct frame *offset = bare("libclr", "libclr+0x10");
	sample(1, STACK(offset, &gc.frame, offset, offset));
	sample(1, STACK(bare("Shop", "Main"), &heap.frame, offset, &gc.frame, offset,
			bare("libc", "memset")));
	end_thread(1);
	ck_assert_str_eq(folded(SOURCE()),
			 "libclr!libclr+0x10;[garbage collection] 1000\n"
			 "Shop.Main;[allocation];[garbage collection];libc!memset 1000\n");
	ck_assert_str_eq(
		folded(SOURCE(.frames = FRAMES_APP)),
		"[garbage collection] 1000\nShop.Main;[allocation];[garbage collection] 1000\n");
	ck_assert_ptr_nonnull(
		strstr(folded((struct view){ 0 }), "[allocation];libclr!libclr+0x10;"));
}

START_TEST(a_module_without_lines_gets_a_reason)
{
	static const struct binary plain = { 3, BINARY_ASSEMBLY, ORIGIN_APPLICATION, "", "", "" };
	start("App", (struct slice){ 0 });
	sample(1, STACK(bare("Shop", "Main")));
	load(SOURCE());
	ck_assert_ptr_nonnull(strstr(profile->texts[PROFILE_LINE_ADVICE], "take a new one"));
	sample(1, STACK(at("Main", 0, NULL, false),
			make("Tool", "Go", (struct location){ &plain, .token = 1 }),
			make("Acme", "Pay", (struct location){ &acme, .token = 1 })));
	load(SOURCE());
	ck_assert_str_eq(profile->texts[PROFILE_LINE_ADVICE],
			 "Shop has no lines: nettraced had no usable Shop.pdb; put the one of that "
			 "build in a folder, and add --symbols DIR\n"
			 "Tool has no lines: it was built without a portable PDB; set DebugType to "
			 "portable");
}

static void add_named_threads(void)
{
	trace_writer_name_thread(writer, 7, "old");
	sample(7, STACK(bare("Shop", "A")));
	trace_writer_name_thread(writer, 7, "new");
	sample(7, STACK(bare("Shop", "B")));
	end_thread(7);
	sample(7, STACK(bare("Shop", "C")));
	end_thread(7);
	trace_writer_name_thread(writer, 8, "new");
	sample(8, STACK(bare("Shop", "B")));
	end_thread(8);
}

START_TEST(a_sample_has_the_name_that_its_thread_had_then)
{
	static const char *const cases[][2] = {
		{ NULL,
		  "[thread old];Shop.A 1000\n[thread new];Shop.B 2000\n[thread 7];Shop.C 1000\n" },
		{ "old", "[thread old];Shop.A 1000\n" },
		{ "new", "[thread new];Shop.B 2000\n" },
		{ "8", "[thread new];Shop.B 1000\n" },
		{ "ne", "" },
	};
	struct slice slice = { cases[_i][0], .by_thread = true };
	start("App", slice);
	add_named_threads();
	ck_assert_str_eq(folded(SOURCE()), cases[_i][1]);
	ck_assert_int_eq(slice_check(&slice, profile, &problem), *cases[_i][1] ? 0 : -ESRCH);
	if (!*cases[_i][1])
		ck_assert_str_eq(
			problem.text,
			"no sample is of a thread 'ne'; there are samples of 'old', 'new', 7");
}

START_TEST(a_restart_keeps_threads_names)
{
	start("App", (struct slice){ "b", .by_thread = true });
	trace_writer_name_thread(writer, 7, "a");
	sample(7, STACK(bare("Shop", "A")));
	trace_writer_name_thread(writer, 8, "b");
	sample(8, STACK(bare("Shop", "B")));
	load(SOURCE());
	ck_assert_int_eq(loader_restart(loader, &problem), 0);
	sample(8, STACK(bare("Shop", "C")));
	end_thread(8);
	ck_assert_str_eq(folded(SOURCE()), "[thread b];Shop.B 1000\n[thread b];Shop.C 1000\n");
}

START_TEST(stacks_lists_the_names_in_each_group)
{
	static const char *const names[] = { "b", "a\n", "b", "c" };
	start("App", (struct slice){ 0 });
	for (unsigned i = 0; i < ARRAY_SIZE(names); i++) {
		trace_writer_name_thread(writer, i + 1, names[i]);
		sample(i + 1, STACK(bare("Shop", i < 3 ? "A" : "B")));
	}
	end_thread(4);
	load(SOURCE());
	ck_assert_int_eq(format_stacks(&text, profile), 0);
	ck_assert_str_eq(buffer_string(&text),
			 "3 threads, running, Managed: 1 2 3\n  named \"a\\u000a\": 2\n"
			 "  named \"b\": 1 3\n    Shop.A\n\n"
			 "1 thread, running, Managed: 4\n  named \"c\"\n    Shop.B\n");
}

START_TEST(a_profile_says_where_it_is_from_and_keeps_no_secret)
{
	start("Shop --password hunter2 --port 80", (struct slice){ 0 });
	struct trace_source source = { "Shop", "12", "node\033", "", "CoreCLR 10.0.1", "1.2" };
	for (int i = 0; i < PROVENANCE_MAX_SOURCES + 2; i++)
		trace_writer_add_source(writer, &source);
	load(SOURCE());
	ck_assert_str_eq(profile->texts[PROFILE_TITLE], "Shop --password *** --port 80");
	const char *last = "\nShop (12), host node\\u001b, CoreCLR 10.0.1, build 1.2\nand 2 more";
	ck_assert_ptr_nonnull(strstr(profile->texts[PROFILE_SOURCES], last));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, finish);
	tcase_add_test(tests, lines_split_frames_only_when_asked_for);
	tcase_add_test(tests, a_narrow_table_cuts_the_name_and_keeps_the_line);
	tcase_add_test(tests, a_recorded_inlined_call_is_a_frame_but_not_in_the_released_outputs);
	tcase_add_loop_test(
		tests, a_callee_is_a_frame_only_where_the_stack_proves_that_it_was_inlined, 0, 7);
	tcase_add_test(tests, a_handler_that_its_compiled_expression_did_not_inline_shows_once);
	tcase_add_loop_test(
		tests, a_handlers_line_is_inferred_only_if_a_sample_has_no_frame_of_its_own, 0, 3);
	tcase_add_test(tests, inlined_frames_never_make_a_stack_too_deep);
	tcase_add_test(tests, the_application_is_known_by_origin_by_name_or_by_the_users_list);
	tcase_add_test(tests, the_runtimes_work_has_the_time_of_its_nameless_frames);
	tcase_add_test(tests, a_module_without_lines_gets_a_reason);
	tcase_add_loop_test(tests, a_sample_has_the_name_that_its_thread_had_then, 0, 5);
	tcase_add_test(tests, a_restart_keeps_threads_names);
	tcase_add_test(tests, stacks_lists_the_names_in_each_group);
	tcase_add_test(tests, a_profile_says_where_it_is_from_and_keeps_no_secret);
}
