/* Names and call frames of this very process, checked against the loader and libgcc's unwinder. */
#include "base/clock.h"
#include "daemon/native/exports.h"
#include "daemon/native/module.h"
#include "daemon/native/view.h"
#include "symbols/elf/symbols.h"
#include "tests/unit/support/elf_fixture.h"
#include "tests/unit/support/exporter.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <ucontext.h>

#define MAX_DEPTH 64

typedef void *fixture_run(void *(*next)(void), uint64_t rounds);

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

static void *load(struct fixture_path path)
{
	void *library = dlopen(path.text, RTLD_NOW);
	ck_assert_msg(library, "%s", dlerror());
	return library;
}

static uint64_t call(void *library, const char *name)
{
	return (uint64_t)((void *(*)(void))dlsym(library, name))();
}

static uint64_t hidden_address(void *library)
{
	return call(library, "fixture_hidden_address");
}

/* As the unwinder would in batch after batch: scans are spaced out. */
static struct native_code find(uint64_t address)
{
	struct native_code code;
	for (int attempt = 0; attempt < 5000; attempt++) {
		native_view_refresh(view);
		if (native_view_find(view, address, clock_now(), &code))
			return code;
		if (!native_view_rescan(view))
			usleep(2000);
	}
	ck_abort_msg("no module at %" PRIx64, address);
}

static const char *name_at(uint64_t address)
{
	return find(address).function->name;
}

START_TEST(names_come_from_symtab_demangled_and_without_aliases)
{
	void *library = load(fixture_built("full.so"));
	struct native_code code = find(hidden_address(library) + 3);
	ck_assert_str_eq(code.function->name, "hidden_work");
	ck_assert_str_eq(code.function->module, "full.so");
	ck_assert_int_eq(code.function->kind, FRAME_NATIVE);
	ck_assert_uint_eq(code.function_start, hidden_address(library));
	ck_assert_str_eq(name_at((uint64_t)dlsym(library, "_ZN4shop4Cart5totalEPFPvvEm")),
			 "shop::Cart::total");
	ck_assert_str_eq(name_at((uint64_t)dlsym(library, "__fixture_run")), "fixture_run");
}

static void assert_unnamed(void *library, const char *file_name)
{
	Dl_info module;
	char expected[64];
	uint64_t address = hidden_address(library);
	dladdr((void *)address, &module);
	snprintf(expected, sizeof(expected), "%s+0x%" PRIx64, file_name,
		 address - (uint64_t)module.dli_fbase);
	ck_assert_str_eq(name_at(address), expected);
	ck_assert_str_eq(name_at(address + 20), expected);
	ck_assert_ptr_nonnull(find(address).rule);
	ck_assert_str_eq(name_at((uint64_t)dlsym(library, "fixture_run")), "fixture_run");
}

static const char *const stripped_libraries[] = { "stripped.so", "linked.so" };

START_TEST(a_function_without_a_symbol_is_its_module_and_start)
{
	assert_unnamed(load(fixture_copy(stripped_libraries[_i], "lib.so")), "lib.so");
}

static const struct {
	const char *library, *debug_file, *place;
} debug_files[] = {
	{ "stripped.so", "stripped.so.dbg", "lib.so.dbg" },
	{ "linked.so", "linked.debug", "linked.debug" },
	{ "linked.so", "linked.debug", ".debug/linked.debug" },
};

START_TEST(a_separate_debug_file_gives_names)
{
	mkdir(fixture_scratch(".debug").text, 0755);
	fixture_copy(debug_files[_i].debug_file, debug_files[_i].place);
	void *library = load(fixture_copy(debug_files[_i].library, "lib.so"));
	ck_assert_str_eq(name_at(hidden_address(library)), "hidden_work");
}

START_TEST(a_debug_file_of_another_build_is_ignored)
{
	fixture_copy(_i ? "old-style.so" : "other.so", debug_files[_i].place);
	assert_unnamed(load(fixture_copy(debug_files[_i].library, "lib.so")), "lib.so");
}

START_TEST(a_fifo_in_a_debug_file_s_place_is_ignored)
{
	ck_assert_int_eq(mkfifo(fixture_scratch("lib.so.dbg").text, 0644), 0);
	assert_unnamed(load(fixture_copy("stripped.so", "lib.so")), "lib.so");
}

START_TEST(copies_share_tables_but_a_forged_build_id_does_not)
{
	ck_assert_str_eq(name_at(hidden_address(load(fixture_built("forged.so")))), "forged_work");
	ck_assert_str_eq(name_at(hidden_address(load(fixture_built("full.so")))), "hidden_work");
	size_t size = cache_size(cache);
	struct native_code copy = find(hidden_address(load(fixture_copy("full.so", "copy.so"))));
	ck_assert_str_eq(copy.function->name, "hidden_work");
	ck_assert_str_eq(copy.function->module, "copy.so");
	ck_assert_uint_eq(cache_size(cache), size);
}

START_TEST(a_replaced_library_is_read_from_memory_without_privileges)
{
	static const char *const libraries[] = { "full.so", "old-style.so" };
	void *library = load(fixture_copy(libraries[_i], "lib.so"));
	unlink(fixture_scratch("lib.so").text);
	fixture_copy("other.so", "lib.so");
	fixture_keep_capabilities(0);
	assert_unnamed(library, "lib.so");

	struct native_exporter exporter;
	const char *name = "fixture_marker";
	ck_assert_int_eq(native_find_exporter(cache, self, &name, 1, &exporter), 0);
	ck_assert_uint_eq(exporter.addresses[0], (uint64_t)dlsym(library, name));
	ck_assert_uint_ne(exporter.tls_module_address, 0);
}

START_TEST(an_address_that_is_reused_never_takes_the_wrong_name)
{
	void *library = load(fixture_built("full.so"));
	uint64_t address = hidden_address(library), while_first_was_loaded = clock_now();
	ck_assert_str_eq(name_at(address), "hidden_work");
	ck_assert(!native_view_saw_unloading(view));

	dlclose(library);
	library = load(fixture_built("other.so"));
	ck_assert_uint_eq(hidden_address(library), address);
	ck_assert_str_eq(name_at(address), "second_work");
	struct native_code code;
	ck_assert(!native_view_find(view, address, while_first_was_loaded, &code));
	ck_assert(native_view_saw_unloading(view));
}

START_TEST(a_much_used_module_is_watched_until_it_is_replaced)
{
	void *library = load(fixture_built("full.so"));
	uint64_t address = hidden_address(library);
	ck_assert(!find(address).is_watched);
	while (!find(address).is_watched)
		;
	unsigned n_changes = native_view_count_changes(view);
	native_view_refresh(view);
	ck_assert_uint_eq(native_view_count_changes(view), n_changes);

	dlclose(library);
	ck_assert_uint_eq(hidden_address(load(fixture_built("other.so"))), address);
	native_view_refresh(view);
	ck_assert_uint_ne(native_view_count_changes(view), n_changes);
	ck_assert(!find(address).is_watched);
}

START_TEST(other_memory_is_in_no_module)
{
	struct native_code code;
	void *anonymous = mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const uint64_t addresses[] = { 0, (uint64_t)anonymous, (uint64_t)&code, UINT64_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		ck_assert(!native_view_find(view, addresses[i], clock_now(), &code));
}

START_TEST(modules_past_the_limit_are_unknown)
{
	_cleanup_(fclosep) FILE *file = fopen(fixture_built("old-style.so").text, "r");
	size_t count = NATIVE_MAX_MODULES + 1;
	char *area = mmap(NULL, count * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i < count; i++)
		ck_assert(mmap(area + i * 4096, 4096, PROT_READ | PROT_EXEC,
			       MAP_PRIVATE | MAP_FIXED, fileno(file), 0) != MAP_FAILED);
	struct native_code code;
	ck_assert(native_view_find(view, (uint64_t)area, clock_now(), &code));
	ck_assert(!native_view_find(view, (uint64_t)area + (count - 1) * 4096, clock_now(), &code));
}

START_TEST(names_past_a_file_s_or_a_process_s_limit_are_left_out)
{
	_cleanup_close_ int fd = elf_fixture_symbols(
		"wordy.so", SYMBOLS_MAX_BYTES / SYMBOL_NAME_MAX + 1, SYMBOL_NAME_MAX, 'x');
	for (size_t held = 0; held < PROCESS_MAX_TABLE_BYTES; held += SYMBOLS_MAX_BYTES) {
		uint64_t base = (uint64_t)mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_EXEC,
					       MAP_PRIVATE, fd, 0);
		bool fits = held + SYMBOLS_MAX_BYTES < PROCESS_MAX_TABLE_BYTES;
		ck_assert_uint_eq(strlen(name_at(base + 1)),
				  fits ? SYMBOL_NAME_MAX : strlen("wordy.so"));
		ck_assert_str_eq(name_at(base + 1 + SYMBOLS_MAX_BYTES / SYMBOL_NAME_MAX),
				 fits ? "wordy.so+0x0" : "wordy.so");
	}
}

START_TEST(an_exporter_is_found_with_its_tls)
{
	const char *const names[] = { "no_such_symbol", "fixture_marker" };
	struct native_exporter exporter;
	ck_assert_int_eq(native_find_exporter(cache, self, names, 2, &exporter), -ENOENT);

	void *library = load(fixture_built("stripped.so"));
	ck_assert_int_eq(native_find_exporter(cache, self, names, 2, &exporter), 0);
	ck_assert_str_eq(basename(exporter.path), "stripped.so");
	Dl_info module;
	size_t tls_module;
	dladdr(dlsym(library, names[1]), &module);
	dlinfo(library, RTLD_DI_TLS_MODID, &tls_module);
	ck_assert_uint_eq(exporter.addresses[0], 0);
	ck_assert_uint_eq(exporter.addresses[1], (uint64_t)module.dli_saddr);
	ck_assert_uint_eq(exporter.base, (uint64_t)module.dli_fbase);
	ck_assert_uint_eq(exporter.tls_size, 96);
	ck_assert_uint_eq(*(uint64_t *)exporter.tls_module_address, tls_module);
}

START_TEST(a_section_marks_a_module_too)
{
	const char *name = "section:fixture_section";
	struct native_exporter exporter;
	void *library = load(fixture_built("stripped.so"));
	ck_assert_int_eq(native_find_exporter(cache, self, &name, 1, &exporter), 0);
	ck_assert_uint_eq(exporter.addresses[0], (uint64_t)dlsym(library, "fixture_marker"));
}

static unsigned n_compared, n_differing, n_in_vdso;

/* Returns the depth, or 0 unless the walk ends at the thread's first frame. */
static size_t unwind(const ucontext_t *context, uint64_t *addresses)
{
	static const int places[N_REGISTERS] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI,
						 REG_RDI, REG_RBP, REG_RSP, REG_R8,  REG_R9,
						 REG_R10, REG_R11, REG_R12, REG_R13, REG_R14,
						 REG_R15, REG_RIP };
	struct registers registers;
	for (size_t i = 0; i < N_REGISTERS; i++)
		registers.values[i] = (uint64_t)context->uc_mcontext.gregs[places[i]];

	register_set known = ALL_REGISTERS;
	bool interrupted = true;
	for (size_t depth = 0; depth < MAX_DEPTH; depth++) {
		struct native_code code;
		addresses[depth] = registers.values[REGISTER_PC];
		if (!native_view_find(view, addresses[depth] - !interrupted, 0, &code) ||
		    !code.rule)
			return 0;
		n_in_vdso += !strcmp(code.function->module, "vdso");
		interrupted = code.rule->signal_frame;
		int r = cfi_step(code.rule, process_memory(self), &registers, &known);
		if (r < 0)
			return r == -ENOENT ? depth + 1 : 0;
	}
	return 0;
}

static __attribute__((noinline)) void compare_with_libgcc(void)
{
	ucontext_t context;
	uint64_t ours[MAX_DEPTH];
	void *theirs[MAX_DEPTH];
	getcontext(&context);
	size_t depth = unwind(&context, ours), their_depth = (size_t)backtrace(theirs, MAX_DEPTH);
	/* The two start at different places in this function, and ASan adds a frame to libgcc's. */
	n_compared++;
	n_differing += depth < 5 || their_depth < depth ||
		       memcmp(ours + 1, theirs + their_depth - depth + 1, (depth - 1) * 8) != 0;
}

/* It may do anything, as the code that it interrupts holds no lock. */
static void on_timer(int number, siginfo_t *details, void *context)
{
	/* GCC describes the last instructions of a function that realigns its stack wrongly. */
	Dl_info place = { 0 };
	dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &place);
	if (!strstr(place.dli_sname ?: "", "Cart"))
		compare_with_libgcc();
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 50 }, NULL);
}

static void *read_clock(void)
{
	return (void *)clock_now();
}

START_TEST(stacks_equal_libgcc_s_wherever_a_signal_lands)
{
	fixture_run *run = dlsym(load(fixture_built("stripped.so")), "fixture_run");
	void *warm[1];
	backtrace(warm, 1);
	run(read_clock, 1);
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO },
		  NULL);
	raise(SIGALRM);
	while (__atomic_load_n(&n_compared, __ATOMIC_SEQ_CST) < 1000)
		run(read_clock, 2);
	signal(SIGALRM, SIG_IGN);
	ck_assert_uint_eq(n_differing, 0);
	ck_assert_uint_gt(n_in_vdso, 0);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, names_come_from_symtab_demangled_and_without_aliases);
	tcase_add_loop_test(tests, a_function_without_a_symbol_is_its_module_and_start, 0, 2);
	tcase_add_loop_test(tests, a_separate_debug_file_gives_names, 0, ARRAY_SIZE(debug_files));
	tcase_add_loop_test(tests, a_debug_file_of_another_build_is_ignored, 0, 2);
	tcase_add_test(tests, a_fifo_in_a_debug_file_s_place_is_ignored);
	tcase_add_test(tests, copies_share_tables_but_a_forged_build_id_does_not);
	tcase_add_loop_test(tests, a_replaced_library_is_read_from_memory_without_privileges, 0, 2);
	tcase_add_test(tests, an_address_that_is_reused_never_takes_the_wrong_name);
	tcase_add_test(tests, a_much_used_module_is_watched_until_it_is_replaced);
	tcase_add_test(tests, other_memory_is_in_no_module);
	tcase_add_test(tests, modules_past_the_limit_are_unknown);
	tcase_add_test(tests, names_past_a_file_s_or_a_process_s_limit_are_left_out);
	tcase_add_test(tests, an_exporter_is_found_with_its_tls);
	tcase_add_test(tests, a_section_marks_a_module_too);
	tcase_add_test(tests, stacks_equal_libgcc_s_wherever_a_signal_lands);
}
