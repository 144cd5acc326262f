/* Unreadable files and shortages: each costs a bounded amount, and only while it lasts. */
#include "base/clock.h"
#include "daemon/native/exports.h"
#include "daemon/native/module.h"
#include "daemon/native/view.h"
#include "tests/unit/support/exporter.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define PAGE 4096

static const char *const marker = "fixture_marker";
static struct frame_table functions;
static struct module_context context = { .functions = &functions };
static struct process *self;
static int log_fd;

static void set_up(void)
{
	ck_assert_int_eq(native_cache_new(&context.cache), 0);
	ck_assert_int_eq(process_open(&self, getpid(), NULL), 0);
	context.process = self;
	log_fd = memfd_create("log", 0);
	stderr = fdopen(log_fd, "w");
	setbuf(stderr, NULL);
}

static void tear_down(void)
{
	frame_table_deinit(&functions);
	process_free(self);
	native_cache_free(context.cache);
}

static unsigned count_in_log(const char *text)
{
	_cleanup_(buffer_deinit) struct buffer log = { 0 };
	lseek(log_fd, 0, SEEK_SET);
	ck_assert_int_eq(buffer_read_fd(&log, log_fd, 1 << 20), 0);
	unsigned count = 0;
	for (const char *at = buffer_string(&log); (at = strstr(at, text)); at++)
		count++;
	return count;
}

static int find_marker(void)
{
	struct native_exporter exporter;
	return native_find_exporter(context.cache, self, &marker, 1, &exporter);
}

/* Larger than the address space, so that the reader fails on it at once. */
static void map_unreadable_file(void *place)
{
	_cleanup_close_ int fd = memfd_create("unreadable", 0);
	ck_assert_int_eq(write(fd, ELFMAG, SELFMAG), SELFMAG);
	ck_assert_int_eq(ftruncate(fd, INT64_C(1) << 60), 0);
	ck_assert(mmap(place, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) ==
		  place);
}

START_TEST(a_search_ends_after_a_few_failed_readers_and_the_next_goes_on)
{
	ck_assert_int_eq(find_marker(), -ENOENT);
	size_t count = NATIVE_MAX_FAILED_READERS + 1;
	char *area = mmap(NULL, count * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i < count; i++)
		map_unreadable_file(area + i * PAGE);

	ck_assert_int_eq(find_marker(), -ENOENT);
	ck_assert_uint_eq(count_in_log("cannot read the symbols"), NATIVE_MAX_FAILED_READERS);
	ck_assert_uint_eq(count_in_log("are not searched"), 1);
	ck_assert_int_eq(find_marker(), -ENOENT);
	ck_assert_uint_eq(count_in_log("cannot read the symbols"), count);
}

/* Every new tmpfs gives its first file the same inode number. */
static ino_t mount_with_library(const char *built_name)
{
	struct stat file;
	ck_assert_int_eq(mount("none", fixture_scratch("folder").text, "tmpfs", 0, NULL), 0);
	ck_assert_int_eq(stat(fixture_copy(built_name, "folder/lib.so").text, &file), 0);
	return file.st_ino;
}

START_TEST(another_file_in_a_library_s_place_does_not_hide_it_from_later_searches)
{
	ck_assert_int_eq(mkdir(fixture_scratch("folder").text, 0755), 0);
	ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
	ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	ino_t inode = mount_with_library("full.so");
	ck_assert_ptr_nonnull(dlopen(fixture_scratch("folder/lib.so").text, RTLD_NOW));
	ck_assert_uint_eq(mount_with_library("stripped.so.dbg"), inode);

	cap_t all = cap_get_proc();
	fixture_keep_capabilities(0);
	ck_assert_int_eq(find_marker(), -ENOENT);
	ck_assert_int_eq(cap_set_proc(all), 0);
	cap_free(all);
	ck_assert_int_eq(umount2(fixture_scratch("folder").text, MNT_DETACH), 0);
	ck_assert_int_eq(find_marker(), 0);
	ck_assert_int_eq(umount2(fixture_scratch("folder").text, MNT_DETACH), 0);
}

static int make_module(void *out, const struct mapped_code *code)
{
	if (strcmp(basename(code->mapping.path), "lib.so") != 0)
		return 0;
	ck_assert_int_eq(module_new(out, &context, code), 0);
	return 1;
}

static struct module *load_module(const char *built_name)
{
	struct module *module;
	ck_assert_ptr_nonnull(dlopen(fixture_copy(built_name, "lib.so").text, RTLD_NOW));
	ck_assert_int_eq(mapped_code_visit(self, make_module, &module), 1);
	return module;
}

/* As if its time had come. Returns how long it wanted to wait. */
static uint64_t attempt(struct module *module)
{
	ck_assert_uint_ne(module->next_attempt_ns, UINT64_MAX);
	module->next_attempt_ns = 0;
	uint64_t before = clock_now();
	module_load(&context, module);
	return module->next_attempt_ns - before;
}

START_TEST(tables_and_debug_files_that_had_no_room_are_tried_again_ever_less_often)
{
	fixture_copy("stripped.so.dbg", "lib.so.dbg");
	struct module *module = load_module("stripped.so");
	context.table_bytes = PROCESS_MAX_TABLE_BYTES;
	for (unsigned i = 0; i < 3; i++)
		ck_assert_uint_ge(attempt(module), 5 * NS_PER_SECOND << i);
	ck_assert_ptr_null(module->file);

	struct cached_file *file;
	_cleanup_close_ int fd = open(fixture_scratch("lib.so").text, O_RDONLY);
	ck_assert_int_eq(
		cache_acquire(context.cache, process_payer(self), fd, ELF_ASK_TABLES, &file), 0);
	context.table_bytes -= cached_file_size(file);
	cache_release(context.cache, file);
	attempt(module);
	ck_assert(module->file && !module->debug_file);

	context.table_bytes /= 2;
	attempt(module);
	ck_assert_ptr_nonnull(module->debug_file);
	module_free(&context, module);
}

START_TEST(a_useless_debug_file_is_read_once_whatever_happens_in_other_places)
{
	fixture_copy("other.so", "linked.debug");
	struct module *module = load_module("linked.so");
	for (unsigned i = 0; i < 2 * N_DEBUG_PLACES; i++) {
		char name[16];
		snprintf(name, sizeof(name), "%u", i);
		fixture_write(name, "not ELF");
		unlink(fixture_scratch("lib.so.dbg").text);
		ck_assert_int_eq(
			link(fixture_scratch(name).text, fixture_scratch("lib.so.dbg").text), 0);
		attempt(module);
	}
	ck_assert_uint_eq(count_in_log("linked.debug: "), 1);
	ck_assert_uint_eq(count_in_log("lib.so.dbg: "), 2 * N_DEBUG_PLACES);
	module_free(&context, module);
}

static bool is_found(struct native_view *view, const void *address)
{
	struct native_code code;
	native_view_refresh(view);
	native_view_rescan(view);
	return native_view_find(view, (uint64_t)address, clock_now(), &code);
}

/* The sanitized build would see the answer's module being used after it was freed. */
START_TEST(an_answer_goes_with_its_module_even_if_that_proved_to_hold_no_code)
{
	_cleanup_(native_view_freep) struct native_view *view = NULL;
	_cleanup_close_ int fd = open(fixture_built("full.so").text, O_RDONLY);
	void *headers = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	ck_assert_int_eq(native_view_new(&view, context.cache, self, &functions), 0);
	ck_assert(!is_found(view, NULL));

	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, files.rlim_max });
	ck_assert(is_found(view, headers));
	setrlimit(RLIMIT_NOFILE, &files);
	while (is_found(view, headers))
		usleep(50000);

	ck_assert(mmap(headers, PAGE, PROT_NONE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) ==
		  headers);
	ck_assert_ptr_nonnull(dlopen(fixture_built("other.so").text, RTLD_NOW));
	for (; !native_view_rescan(view); usleep(2000))
		native_view_refresh(view);
	ck_assert(!is_found(view, headers));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_search_ends_after_a_few_failed_readers_and_the_next_goes_on);
	tcase_add_test(tests,
		       another_file_in_a_library_s_place_does_not_hide_it_from_later_searches);
	tcase_add_test(tests,
		       tables_and_debug_files_that_had_no_room_are_tried_again_ever_less_often);
	tcase_add_test(tests, a_useless_debug_file_is_read_once_whatever_happens_in_other_places);
	tcase_add_test(tests, an_answer_goes_with_its_module_even_if_that_proved_to_hold_no_code);
}
