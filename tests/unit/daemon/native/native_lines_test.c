/* The locations of frames in this very process, and the runtime's work in a stripped file. */
#include "daemon/native/elf/serve.h"
#include "daemon/native/elf_reader.h"
#include "daemon/native/location.h"
#include "daemon/native/origin.h"
#include "daemon/native/view.h"
#include "symbols/elf/file.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <dlfcn.h>
#include <fcntl.h>

static struct native_cache *cache;
static struct process *self;
static struct frame_table functions;
static struct native_view *view;

static void set_up(void)
{
	ck_assert_int_eq(native_cache_new(&cache), 0);
	ck_assert_int_eq(process_open(&self, getpid(), NULL), 0);
	ck_assert_int_eq(native_view_new(&view, cache, self, &functions), 0);
}

static void tear_down(void)
{
	native_view_free(view);
	frame_table_deinit(&functions);
	process_free(self);
	native_cache_free(cache);
}

static void *symbol_in(struct fixture_path path, const char *name)
{
	void *library = dlopen(path.text, RTLD_NOW);
	ck_assert_msg(library, "%s", dlerror());
	return dlsym(library, name);
}

static uint64_t hidden_address(struct fixture_path path)
{
	return (uint64_t)((void *(*)(void))symbol_in(path, "fixture_hidden_address"))();
}

/* Starts batch after batch, until the answer is final. */
static struct native_code find(uint64_t address)
{
	struct native_code code;
	for (;; usleep(2000)) {
		native_view_refresh(view);
		ck_assert(native_view_find(view, address, clock_now(), &code));
		if (!code.awaits_lines)
			return code;
	}
}

static const struct frame *locate(uint64_t address)
{
	const struct function *function = find(address).function;
	return native_view_locate(view, address, clock_now(), function);
}

static void assert_keeps_offset(uint64_t address)
{
	Dl_info module;
	dladdr((void *)address, &module);
	const struct location *location = locate(address)->location;
	ck_assert_uint_eq(location->line, 0);
	ck_assert_uint_eq(location->offset, address - (uint64_t)module.dli_fbase);
	ck_assert_uint_eq(strlen(location->binary->id), 40);
}

START_TEST(inlined_code_is_a_callee_at_the_line_of_its_call)
{
	fixture_copy("lines.so.dbg", "lib.so.dbg");
	uint64_t address =
		hidden_address(fixture_copy(_i ? "lines-stripped.so" : "lines.so", "lib.so"));
	while (!locate(address)->location->callee)
		ck_assert_str_eq(locate(++address)->function->name, "hidden_work");

	const struct location *call = locate(address)->location;
	ck_assert(call->is_inlined);
	ck_assert_str_eq(basename(call->file), "library.c");
	ck_assert_str_eq(call->callee->function->name, "add_up");
	ck_assert_uint_gt(call->line, call->callee->location->line);
	ck_assert_uint_gt(call->callee->location->line, 0);
	ck_assert_int_eq(call->binary->origin, ORIGIN_APPLICATION);
	ck_assert_str_eq(call->binary->problem, "");
}

START_TEST(a_debug_file_of_another_build_gives_no_lines_and_is_reported)
{
	fixture_copy("lines.so.dbg", "lib.so.dbg");
	uint64_t address =
		hidden_address(fixture_copy(_i ? "stripped.so" : "full.so", "lib.so")) + 3;
	assert_keeps_offset(address);
	ck_assert_ptr_nonnull(strstr(locate(address)->location->binary->problem, "another build"));
}

#if !HAS_SHADOW_MEMORY /* under which the reader has no limit on memory */
/* Adds rows to the end of the library's one line program. Each takes one byte of the file. */
static struct fixture_path with_more_rows(size_t count)
{
	struct fixture_path path = fixture_copy("lines.so", "lib.so");
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 }, program = { 0 };
	_cleanup_close_ int fd = open(path.text, O_RDWR);
	struct elf_file file;
	GElf_Shdr header;
	ck_assert_int_eq(buffer_read_fd(&bytes, fd, 1 << 20), 0);
	ck_assert_int_eq(elf_file_init(&file, bytes.bytes, bytes.size), 0);
	size_t index = elf_ndxscn(elf_file_section(&file, ".debug_line", &header));
	off_t header_at = (off_t)(elf64_getehdr(file.elf)->e_shoff + index * sizeof(header));
	elf_file_deinit(&file);

	buffer_u32(&program, (uint32_t)(header.sh_size - sizeof(uint32_t) + count));
	buffer_append(&program, bytes.bytes + header.sh_offset + sizeof(uint32_t),
		      header.sh_size - sizeof(uint32_t));
	for (size_t i = 0; i < count; i++)
		buffer_u8(&program, 0x21);
	header.sh_offset = bytes.size;
	header.sh_size = program.size;
	ck_assert_int_eq(buffer_write_at(&program, fd, (off_t)bytes.size), 0);
	ck_assert_int_eq(pwrite(fd, &header, sizeof(header), header_at), sizeof(header));
	return path;
}

START_TEST(too_many_lines_cost_no_name_and_no_rule)
{
	uint64_t address = hidden_address(with_more_rows(ELF_READER_MAX_LINES_MEMORY / 32));
	ck_assert_str_eq(find(address).function->name, "hidden_work");
	ck_assert_ptr_nonnull(find(address).rule);
	assert_keeps_offset(address);
	ck_assert_ptr_nonnull(strstr(locate(address)->location->binary->problem, "too large"));
}
#endif

START_TEST(lines_are_built_in_the_background_one_file_at_a_time_for_each_user)
{
	struct ledger *ledger;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	ledger_set_capacity(ledger, RESOURCE_ELF_READERS, 2);
	struct payer payer = { ledger, 1 };
	struct cached_file *tables[2], *lines, *more;
	int fds[] = { open(fixture_built("lines.so").text, O_RDONLY),
		      open(fixture_built("lines.so.dbg").text, O_RDONLY) };
	for (size_t i = 0; i < 2; i++)
		ck_assert_int_eq(
			cache_acquire(cache, payer, fds[i], ELF_ASK_DEBUG_TABLES, &tables[i]), 0);

	/* The user's only reader is taken, so the first file's lines cannot be finished. */
	struct elf_reader busy = { .payer = payer };
	ck_assert_int_eq(elf_reader_wait_for_turn(&busy), 0);
	ck_assert_int_eq(cache_request_lines(cache, payer, fds[0], tables[0], &lines), 0);
	ck_assert_int_eq(cache_wait_for_lines(cache, lines, clock_now() + NS_PER_MS), -EINPROGRESS);
	ck_assert_int_eq(cache_request_lines(cache, payer, fds[1], tables[1], &more), -EBUSY);
	ck_assert_int_eq(cache_request_lines(cache, payer, fds[1], tables[0], &more), -ESTALE);
	elf_reader_deinit(&busy);
	ck_assert_int_eq(cache_wait_for_lines(cache, lines, clock_now() + 60 * NS_PER_SECOND), 0);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), cache_size(cache));

	native_cache_free(TAKE_PTR(cache));
	ledger_free(ledger);
}

START_TEST(the_c_library_keeps_its_id_and_no_place)
{
	const struct location *location = locate((uint64_t)dlsym(RTLD_NEXT, "getppid"))->location;
	ck_assert_int_eq(location->binary->origin, ORIGIN_FRAMEWORK);
	ck_assert_str_ne(location->binary->id, "");
	ck_assert_uint_eq(location->line, 0);
	ck_assert_uint_eq(location->offset, LOCATION_NO_OFFSET);
}

static const struct {
	const char *path;
	enum origin origin;
} origins[] = {
	{ "/usr/lib/x86_64-linux-gnu/libssl.so.3", ORIGIN_FRAMEWORK },
	{ "/lib/ld-musl-x86_64.so.1", ORIGIN_FRAMEWORK },
	{ "/usr/share/dotnet/dotnet", ORIGIN_FRAMEWORK },
	{ "/app/libSystem.IO.Compression.Native.so", ORIGIN_FRAMEWORK },
	{ "/app/libclrjit.so", ORIGIN_FRAMEWORK },
	{ "/app/runtimes/linux-x64/native/libe_sqlite3.so", ORIGIN_PACKAGE },
	{ "/usr/lib/shop/libshop.so", ORIGIN_APPLICATION },
	{ "/app/libshop.so", ORIGIN_APPLICATION },
	{ "/app/a-host-in-c", ORIGIN_APPLICATION },
};

START_TEST(a_file_s_path_says_whose_it_is)
{
	struct mapping mapping = { .inode = 1, .path = origins[_i].path };
	ck_assert_int_eq(elf_origin(self, &mapping, &(struct tables_header){ 0 }),
			 origins[_i].origin);
}

START_TEST(a_runtime_s_work_is_found_without_symbols)
{
	bool is_aot = _i;
	struct fixture_path path = fixture_built(is_aot ? "aot-like.so" : "coreclr-like.so");
	const uint64_t *heap = symbol_in(path, "fixture_heap"),
		       *others = symbol_in(path, "fixture_functions");
	ck_assert_int_eq(find(heap[28]).work, WORK_GARBAGE_COLLECTION);
	ck_assert_int_eq(find(heap[34]).work, WORK_NONE);
	ck_assert_int_eq(find(heap[53] + 5).work, WORK_ALLOCATION);
	ck_assert_int_eq(find(others[0]).work, WORK_GARBAGE_COLLECTION);
	ck_assert_int_eq(find(others[1]).work, is_aot ? WORK_NONE : WORK_JIT);
	for (size_t i = 2; i < 5; i++)
		ck_assert_int_eq(find(others[i]).work, WORK_NONE);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_loop_test(tests, inlined_code_is_a_callee_at_the_line_of_its_call, 0, 2);
	tcase_add_loop_test(tests, a_debug_file_of_another_build_gives_no_lines_and_is_reported, 0,
			    2);
#if !HAS_SHADOW_MEMORY
	tcase_add_test(tests, too_many_lines_cost_no_name_and_no_rule);
#endif
	tcase_add_test(tests, lines_are_built_in_the_background_one_file_at_a_time_for_each_user);
	tcase_add_test(tests, the_c_library_keeps_its_id_and_no_place);
	tcase_add_loop_test(tests, a_file_s_path_says_whose_it_is, 0, ARRAY_SIZE(origins));
	tcase_add_loop_test(tests, a_runtime_s_work_is_found_without_symbols, 0, 2);
}
