#include "proto/nettrace_wire.h"
#include "proto/trace_reader.h"
#include "proto/trace_writer.h"
#include "tests/unit/support/unit.h"

static const struct nettrace_header header = { .sync_ticks = 1000 };
static const struct trace_process process = { "/srv/Shop --port 80", "Linux", "x64" };

static const struct {
	struct function function;
	const char *text;
} examples[] = {
	{ FUNCTION_INIT(examples[0].function, 1, FRAME_MARKER, "", "", "[blocked]", ""),
	  "[blocked]" },
	{ FUNCTION_INIT(examples[1].function, 2, FRAME_KERNEL, "vmlinux", "", "schedule", ""),
	  "vmlinux!schedule" },
	{ FUNCTION_INIT(examples[2].function, 3, FRAME_NATIVE, "libc.so.6", "", "read", ""),
	  "libc.so.6!read" },
	{ FUNCTION_INIT(examples[3].function, 4, FRAME_MANAGED, "Shop.Web", "Shop.Cart", "Total",
			"instance int64  (int32)"),
	  "Shop.Web!Shop.Cart.Total(int32)" },
	{ FUNCTION_INIT(examples[4].function, 5, FRAME_MANAGED, "Shop.Web", "Größe", "<b>",
			"void  ()"),
	  "Shop.Web!Größe.<b>()" },
	{ FUNCTION_INIT(examples[5].function, 6, FRAME_MANAGED, "a/b.dll", "C", "D", ""),
	  "a/b.dll!C.D" },
	{ FUNCTION_INIT(examples[6].function, 7, FRAME_MANAGED, "", "C", "D", ""), "?!C.D" },
};

static struct buffer stream, text;
static struct trace_writer *writer;
static struct nettrace_reader *nettrace;
static struct trace_reader *reader;
static struct nettrace_item item;

static void set_up(void)
{
	ck_assert_int_eq(trace_writer_new(&writer, &stream, &header, &process), 0);
	ck_assert(nettrace_reader_new(&nettrace) == 0 && trace_reader_new(&reader) == 0);
}

static void tear_down(void)
{
	trace_writer_free(writer);
	trace_reader_free(reader);
	nettrace_reader_free(nettrace);
	buffer_deinit(&stream);
	buffer_deinit(&text);
}

/* The next item of note; TRACE_OTHER when there is none. */
static struct trace_item next(void)
{
	struct trace_item found = { 0 };
	nettrace_writer_flush(trace_writer_nettrace(writer));
	nettrace_reader_feed(nettrace, stream.bytes, TAKE(stream.size, 0));
	while (found.kind == TRACE_OTHER && nettrace_reader_next(nettrace, &item) > 0)
		ck_assert_int_eq(trace_reader_add(reader, &item, &found), 0);
	return found;
}

static const char *name_at(uint64_t address, uint64_t time)
{
	struct function function;
	buffer_clear(&text);
	if (trace_reader_find_function(reader, address, time, &function))
		trace_function_text(&text, &function);
	return buffer_string(&text);
}

START_TEST(names_and_kinds_are_known_when_the_sample_arrives)
{
	uint64_t addresses[ARRAY_SIZE(examples)];
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		addresses[i] = trace_writer_address(writer, &examples[i].function.frame);
	ck_assert_uint_eq(trace_writer_address(writer, &examples[2].function.frame), addresses[2]);
	uint32_t id = nettrace_writer_add_stack(trace_writer_nettrace(writer), 1, addresses,
						ARRAY_SIZE(addresses));
	trace_writer_add_sample(writer, 0, 77, SAMPLE_TYPE_MANAGED, id);

	ck_assert_str_eq(next().text, process.command_line);
	ck_assert_int_eq(next().sample_type, SAMPLE_TYPE_MANAGED);
	ck_assert(item.event.tid == 77 && item.event.time == header.sync_ticks + 1);
	ck_assert_uint_eq(item.n_frames, ARRAY_SIZE(examples));
	for (size_t i = 0; i < item.n_frames; i++) {
		ck_assert_str_eq(name_at(item.stack[i], 0), examples[i].text);
		ck_assert_int_eq(trace_address_kind(item.stack[i]), examples[i].function.kind);
	}
	ck_assert_int_eq(trace_address_kind(0x7f0012345678), FRAME_MANAGED);
}

START_TEST(a_frame_keeps_its_location_and_the_name_of_its_function)
{
	const struct binary binary = { 1, BINARY_ASSEMBLY, ORIGIN_PACKAGE, "Shop.pdb", "0a1b", "" };
	const struct location offset = { &binary, 0x06000002, .file = "", .offset = 17 };
	const struct frame callee = { 100, &examples[4].function, &offset };
	const struct location line = { &binary, 0x06000001, 21, "Cart.cs", LOCATION_NO_OFFSET,
				       &callee, true };
	uint64_t address =
		trace_writer_address(writer, &(struct frame){ 101, &examples[3].function, &line });
	uint64_t bare = trace_writer_address(writer, &examples[3].function.frame);
	while (next().kind != TRACE_OTHER)
		continue;

	ck_assert_str_eq(name_at(address, 0), examples[3].text);
	ck_assert_ptr_null(trace_reader_find_frame(reader, bare));
	const struct location *read = trace_reader_find_frame(reader, address)->location;
	ck_assert(read->token == line.token && read->line == 21 && read->is_inlined);
	ck_assert_str_eq(read->file, "Cart.cs");
	ck_assert_str_eq(read->callee->function->scope, "Größe");
	read = read->callee->location;
	ck_assert(read->offset == 17 && !read->line && read->binary->origin == ORIGIN_PACKAGE);
	ck_assert_str_eq(read->binary->id, "0a1b");
}

START_TEST(no_two_events_with_fields_share_a_thread)
{
	trace_writer_add_notice(writer, "%d events were lost", 5);
	trace_writer_add_notice(writer, "%*s", 2 * TRACE_TEXT_MAX, "");
	ck_assert_int_eq(next().kind, TRACE_PROCESS);
	uint64_t first = item.event.tid;
	ck_assert_str_eq(next().text, "5 events were lost");
	uint64_t second = item.event.tid;
	ck_assert_uint_eq(strlen(next().text), TRACE_TEXT_MAX);
	ck_assert(first != second && first != item.event.tid && second != item.event.tid);
}

START_TEST(the_longest_name_fits_in_an_event)
{
	static char part[3 * TRACE_TEXT_MAX];
	memset(part, 'x', sizeof(part) - 1);
	struct function function =
		FUNCTION_INIT(function, 1, FRAME_MANAGED, part, part, part, part);
	uint64_t address = trace_writer_address(writer, &function.frame);
	while (next().kind != TRACE_OTHER)
		continue;
	ck_assert_uint_eq(strlen(name_at(address, 0)), 3 * TRACE_TEXT_MAX + 2);
}

START_TEST(functions_past_the_limit_are_unknown)
{
	struct function function = FUNCTION_INIT(function, 0, FRAME_NATIVE, "m", "", "", "");
	for (; function.hash < TRACE_WRITER_FUNCTIONS; function.frame.hash = ++function.hash) {
		trace_writer_address(writer, &function.frame);
		buffer_clear(&stream);
	}
	uint64_t unknown = trace_writer_address(writer, &function.frame);
	ck_assert_int_eq(trace_address_kind(unknown), FRAME_MARKER);
	function.frame.hash = ++function.hash;
	ck_assert_uint_eq(trace_writer_address(writer, &function.frame), unknown);
}

static void tell(const char *provider, uint32_t event_id, uint64_t time, struct buffer *payload)
{
	struct nettrace_metadata metadata = { .provider = provider, .event_id = event_id };
	item = (struct nettrace_item){
		NETTRACE_EVENT, &metadata,
		.event = { .time = time, .payload = payload->bytes, .payload_size = payload->size }
	};
	ck_assert_int_eq(trace_reader_add(reader, &item, &(struct trace_item){ 0 }), 0);
	buffer_clear(payload);
}

static void tell_method(const char *provider, uint32_t event_id, uint64_t time, uint64_t start,
			uint32_t size, const char *name)
{
	buffer_clear(&text);
	buffer_append(&text, (uint64_t[]){ 1, 9, start }, 24);
	buffer_append(&text, (uint32_t[]){ size, 0, 8 }, 12);
	wire_write_text(&text, "C", 9);
	wire_write_text(&text, name, 9);
	wire_write_text(&text, "void  ()", 9);
	tell(provider, event_id, time, &text);
}

START_TEST(a_reused_address_has_the_name_that_it_had_then)
{
	tell_method(PROVIDER_RUNTIME, TRACE_EVENT_METHOD_START, 10, 0x1000, 0x100, "Old");
	tell_method(PROVIDER_RUNTIME, TRACE_EVENT_METHOD_END, 20, 0x1000, 0x100, "Old");
	tell_method(PROVIDER_RUNTIME, TRACE_EVENT_METHOD_START, 25, 0x1010, 0x20, "Next");
	tell_method(PROVIDER_RUNDOWN, TRACE_EVENT_METHOD_END, 90, 0x1080, 0x10, "Last");
	ck_assert_str_eq(name_at(0x1018, 15), "?!C.Old()");
	buffer_clear(&text);
	buffer_append(&text, (uint64_t[]){ 9, 0, 0 }, 24);
	wire_write_text(&text, "/srv/My.App.dll", 99);
	tell(PROVIDER_RUNDOWN, TRACE_EVENT_MODULE_END, 95, &text);

	ck_assert_str_eq(name_at(0x1018, 30), "My.App!C.Next()");
	ck_assert_str_eq(name_at(0x1080, 15), "My.App!C.Old()");
	ck_assert_str_eq(name_at(0x1080, 30), "My.App!C.Last()");
	ck_assert_str_eq(name_at(0x1100, 15), "");
	ck_assert_str_eq(name_at(0xfff, 15), "");
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, names_and_kinds_are_known_when_the_sample_arrives);
	tcase_add_test(tests, a_frame_keeps_its_location_and_the_name_of_its_function);
	tcase_add_test(tests, no_two_events_with_fields_share_a_thread);
	tcase_add_test(tests, the_longest_name_fits_in_an_event);
	tcase_add_test(tests, functions_past_the_limit_are_unknown);
	tcase_add_test(tests, a_reused_address_has_the_name_that_it_had_then);
}
