/*
 * Every released format opens, and the present one keeps locations and thread names. The files in
 * tests/data stand for users' history, so they must never change.
 */
#include "tests/unit/support/history_rig.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>

#define SAMPLES_1                                                                                  \
	"10 1 B Mainreadschedule; 10 2 R MainTotal; 20 2 Q MainTotal; "                            \
	"30 2 R [truncated]Total; 40 2 L; 60 2 O; 70 2 E; "

#define MAIN "Main(Shop.pdb 0123 6000001 /src/Program.cs:10)"
#define TOTAL "Total(Shop.pdb 0123 6000002 /src/Cart.cs:"
#define SORT "Sort(Sorting.pdb 4567 Sorting.pdb is from another build 6000009"

/* `start_ms` is where the file of format 2 begins in the range that is played. */
static void assert_samples_2(const char *played, unsigned start_ms)
{
	static const struct {
		unsigned time_ms;
		const char *text;
	} samples[] = {
		{ 10, "1 \"main\" B " MAIN "read(libc.so.6 89ab +f82ad)schedule" },
		{ 10, "2 \"price-refresh\" R " MAIN TOTAL "21)" },
		{ 20, "2 R " MAIN TOTAL "22 inlines Price(Shop.pdb 0123 6000003 /src/Item.cs:7))" },
		{ 1010, "2 \"export\" R " MAIN TOTAL "23 calls Price)" SORT " +0)" },
		{ 1020, "2 R " MAIN SORT ")" },
		{ 1030, "2 E" },
		{ 2000, "1 E" },
	};
	_cleanup_(buffer_deinit) struct buffer expected = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		buffer_printf(&expected, "%u %s; ", start_ms + samples[i].time_ms, samples[i].text);
	ck_assert_str_eq(played, buffer_string(&expected));
}

static void copy_from_hex(const char *path)
{
	_cleanup_(fclosep) FILE *in = fopen(path, "re");
	_cleanup_free_ char *name = strdup(strrchr(path, '/') + 1);
	*strrchr(name, '.') = 0;
	_cleanup_close_ int out = openat(rig.store->folder, name, O_WRONLY | O_CREAT, 0600);
	for (uint8_t byte; fscanf(in, "%2" SCNx8, &byte) == 1;)
		ck_assert_int_eq(write(out, &byte, 1), 1);
}

static struct history_info open_files(const char *pattern)
{
	glob_t files;
	ck_assert_int_eq(glob(pattern, 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc; i++)
		copy_from_hex(files.gl_pathv[i]);
	globfree(&files);
	rig.settings.enabled = false;
	rig_restart();

	struct history_info info;
	ck_assert(recorder_next_history(rig.recorder, &(size_t){ 0 }, &info));
	ck_assert(rig_status().n_histories == 1 && rig_status().n_damaged == 0);
	ck_assert(info.process.pid == 4321 && info.process.inner_pid == 1 &&
		  info.process.start_ticks == 500 && info.process.uid == 1654 &&
		  info.process.gid == 100 && info.process.owner_may_trace && !info.this_boot);
	ck_assert_str_eq(info.process.command_line, "dotnet Shop.dll");
	ck_assert_str_eq(info.process.unit, "shop.service");
	ck_assert_str_eq(info.process.pod_namespace, "retail");
	ck_assert_str_eq(info.runtime.version, "10.0.12");
	return info;
}

static const char *play(const struct history_info *info)
{
	struct history_reader_options options = rig_reader_options(MODE_WALL);
	struct history_reader *reader;
	ck_assert_int_eq(
		history_reader_new(&reader, rig.recorder, info->id, 0, UINT64_MAX, &options), 0);
	return rig_drain(reader, info->first_unix_ns);
}

START_TEST(format_1_opens)
{
	struct history_info info = open_files("tests/data/history-1/*.hex");
	ck_assert_uint_eq(info.first_unix_ns, 1767225600 * NS_PER_SECOND);
	ck_assert_str_eq(play(&info), SAMPLES_1 "9000 1 E; ");
	ck_assert_uint_eq(rig.summary.n_lost, 2);
}

START_TEST(format_2_opens)
{
	struct history_info info = open_files("tests/data/history-2/*.hex");
	ck_assert_str_eq(info.process.host, "web-7");
	ck_assert_str_eq(info.runtime.build, "1.4.2");
	assert_samples_2(play(&info), 0);
}

START_TEST(formats_1_and_2_play_as_one_history)
{
	struct history_info info = open_files("tests/data/history-[12]/*.hex");
	const char *played = play(&info);
	ck_assert_mem_eq(played, SAMPLES_1, strlen(SAMPLES_1));
	assert_samples_2(played + strlen(SAMPLES_1), 9000);
	ck_assert(rig.summary.n_lost == 2 && rig.summary.unrecorded_ns == 0);
}

static struct history_writer writer;
static struct buffer events_played;
static uint64_t events_zero_ns;

#define CAUSES_SAMPLES "10 1 B Main7; 3000 1 E; "
#define CAUSES_EVENTS                                                                              \
	"1 500-500 2 pool [type Row] 0=102400; 0 100-1000 0 - - 0=5000000 9=1048576; "             \
	"0 400-2000 0 - - 0=8000000; 6 3000-3000 2 pool [type Row] 0=6 1=3; "

static void print_event(void *userdata, const struct event *event)
{
	buffer_printf(&events_played, "%u %" PRIu64 "-%" PRIu64 " %u %s %s", event->kind,
		      (event->from_ns - events_zero_ns + NS_PER_MS / 2) / NS_PER_MS,
		      (event->until_ns - events_zero_ns + NS_PER_MS / 2) / NS_PER_MS, event->tid,
		      event->thread_name ?: "-",
		      event->stack ? event->stack->frames[0]->function->name : "-");
	for (unsigned i = 0; i < EVENT_MAX_VALUES; i++)
		if (values_have(&event->values, i))
			buffer_printf(&events_played, " %u=%" PRIu64, i, event->values.at[i]);
	buffer_puts(&events_played, "; ");
}

static void assert_causes(const struct history_info *info)
{
	struct history_reader_options options = rig_reader_options(MODE_WALL);
	struct history_reader *reader;
	options.events.add = print_event;
	events_zero_ns = info->first_unix_ns;
	ck_assert_int_eq(
		history_reader_new(&reader, rig.recorder, info->id, 0, UINT64_MAX, &options), 0);
	ck_assert_str_eq(rig_drain(reader, info->first_unix_ns), CAUSES_SAMPLES);
	ck_assert_str_eq(buffer_string(&events_played), CAUSES_EVENTS);
	ck_assert(info->has_ending && info->ending.cause == EXIT_CAUSE_EXCEPTION);
	buffer_deinit(&events_played);
}

START_TEST(format_2_opens_with_its_causes)
{
	struct history_info info = open_files("tests/data/history-2-causes/*.hex");
	assert_causes(&info);
}

static struct stack *stack_under_main(enum frame_kind kind, const char *scope, const char *leaf)
{
	const struct function functions[] = { { .kind = kind, .scope = scope, .name = leaf },
					      { .module = "App", .name = "Main" } };
	const struct frame *frames[] = { &function_intern(&rig.functions, &functions[0])->frame,
					 &function_intern(&rig.functions, &functions[1])->frame };
	return stack_new(frames, ARRAY_SIZE(frames));
}

static void add_event(uint64_t from_ms, uint64_t until_ms, struct event event)
{
	event.from_ns = rig.zero_ns + from_ms * NS_PER_MS;
	event.until_ns = rig.zero_ns + until_ms * NS_PER_MS;
	history_writer_add_event(&writer, &event);
}

/* With `_i`, each flush starts a new segment. */
START_TEST(events_and_labels_play_back_after_a_restart)
{
	_cleanup_(stack_unrefp) struct stack *typed =
		stack_under_main(FRAME_MARKER, "", "[type Row]");
	_cleanup_(stack_unrefp) struct stack *labelled =
		stack_under_main(FRAME_LABEL, LABEL_AWAITED_LOCK, "7");
	rig.zero_ns -= rig.zero_ns % NS_PER_MS; /* events are stored to the millisecond */
	rig_start_writer(&writer, 4321, "Shop", 0);
	history_writer_add(&writer,
			   &(struct sample){ rig.zero_ns + 10 * NS_PER_MS, 1, SAMPLE_TYPE_EXTERNAL,
					     ACTIVITY_BLOCKED, labelled, NULL });
	add_event(500, 500,
		  (struct event){
			  EVENT_SMALL_ALLOCATION, .tid = 2, "pool", typed, { 1, { 102400 } } });
	add_event(100, 1000,
		  (struct event){ EVENT_METRICS, .values = { 0x201, { 5000000, [9] = 1 << 20 } } });
	rig_flush(&writer, 1500, _i ? 1 : 1 << 20);
	add_event(400, 2000, (struct event){ EVENT_METRICS, .values = { 1, { 8000000 } } });
	add_event(3000, 3000,
		  (struct event){ EVENT_EXIT,
				  .tid = 2,
				  "pool",
				  typed,
				  { 3, { SIGABRT, EXIT_CAUSE_EXCEPTION } } });
	history_writer_advance(&writer, rig.zero_ns + 3000 * NS_PER_MS, 0);
	history_writer_deinit(&writer);
	rig_save();
	rig_restart();
	struct history_info info;
	ck_assert(recorder_next_history(rig.recorder, &(size_t){ 0 }, &info));
	assert_causes(&info);
}

static const struct frame *frame_at(const char *name, struct location location)
{
	struct function function = { .module = "App", .name = name };
	return frame_intern(&rig.functions, function_intern(&rig.functions, &function), &location);
}

static void add(uint64_t time_ms, const char *thread_name, const struct frame *frame)
{
	_cleanup_(stack_unrefp) struct stack *stack = stack_new(&frame, 1);
	history_writer_add(&writer, &(struct sample){ rig.zero_ns + time_ms * NS_PER_MS, 1,
						      SAMPLE_TYPE_MANAGED, ACTIVITY_RUNNING, stack,
						      thread_name });
}

/* Returns where the first chunk of samples ends. */
static uint32_t record_locations(uint64_t segment_bytes)
{
	const struct binary *binary = binary_intern(
		&rig.functions,
		&(struct binary){ .name = "App.pdb", .id = "0a1b", .problem = "old" });
	struct location line = { binary, 0x06000007, .line = 21, .file = "Cart.cs" };
	struct location offset = { binary, 0x06000008, .offset = 0 };

	rig_start_writer(&writer, 7, "Shop", 0);
	add(10, "first", frame_at("a", line));
	rig_flush(&writer, 15, segment_bytes);
	uint32_t end =
		segment_bytes ? catalog_find(&rig.store->catalog, writer.key)->saved_size : 0;
	add(20, NULL, frame_at("b", offset));
	line.line = 22;
	line.callee = frame_at("c", (struct location){ .line = 7, .file = "Item.cs" });
	line.is_inlined = true;
	add(30, "second", frame_at("a", line));
	rig_flush(&writer, 35, segment_bytes);
	offset.offset = LOCATION_NO_OFFSET;
	add(40, NULL, frame_at("b", offset));
	rig_flush(&writer, 50, segment_bytes);
	history_writer_deinit(&writer);
	rig_save();
	return end;
}

START_TEST(locations_and_thread_names_play_back_from_any_segment)
{
	record_locations(_i ? 0 : UINT64_MAX);
	rig_restart();
	ck_assert_str_eq(rig_play(writer.key.history_id, 0, 100, MODE_WALL),
			 "10 1 \"first\" R a(App.pdb 0a1b old 6000007 Cart.cs:21); "
			 "20 1 R b(App.pdb 0a1b old 6000008 +0); "
			 "30 1 \"second\" R a(App.pdb 0a1b old 6000007 Cart.cs:22 "
			 "inlines c(Item.cs:7)); 40 1 R b(App.pdb 0a1b old 6000008); 50 1 E; ");
	ck_assert_str_eq(rig_play(writer.key.history_id, 45, 100, MODE_WALL),
			 "45 1 \"second\" R b(App.pdb 0a1b old 6000008); 50 1 E; ");
}

START_TEST(a_damaged_chunk_gives_no_frame_the_location_of_another)
{
	uint32_t end = record_locations(UINT64_MAX);
	_cleanup_close_ int fd =
		openat(rig.store->folder, format_segment_name(writer.key).text, O_WRONLY);
	ck_assert_int_eq(pwrite(fd, "damage", 6, end - 6), 6);
	ck_assert_str_eq(rig_play(writer.key.history_id, 0, 100, MODE_WALL),
			 "20 1 R b(6000008 +0); 30 1 \"second\" R [unknown]; 40 1 R b(6000008); "
			 "50 1 E; ");
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_set_up, rig_tear_down);
	tcase_add_test(tests, format_1_opens);
	tcase_add_test(tests, format_2_opens);
	tcase_add_test(tests, format_2_opens_with_its_causes);
	tcase_add_loop_test(tests, events_and_labels_play_back_after_a_restart, 0, 2);
	tcase_add_test(tests, formats_1_and_2_play_as_one_history);
	tcase_add_loop_test(tests, locations_and_thread_names_play_back_from_any_segment, 0, 2);
	tcase_add_test(tests, a_damaged_chunk_gives_no_frame_the_location_of_another);
}
