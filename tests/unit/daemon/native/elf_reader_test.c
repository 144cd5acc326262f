/* The ELF reader's confinement and limits, the checks on its answers, and kernel symbols. */
#include "daemon/native/elf/serve.h"
#include "daemon/native/elf_reader.h"
#include "daemon/native/kernel.h"
#include "symbols/elf/symbols.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int ask(struct elf_reader *reader, struct fixture_path path, struct buffer *answer)
{
	_cleanup_close_ int fd = open(path.text, O_RDONLY);
	return elf_reader_ask(reader, &(struct elf_request){ .question = ELF_ASK_TABLES }, fd,
			      answer);
}

static void read_proc_file(pid_t pid, const char *name, struct buffer *contents)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	_cleanup_close_ int fd = open(path, O_RDONLY);
	ck_assert_int_eq(buffer_read_fd(contents, fd, 1 << 20), 0);
}

static void assert_proc_file_has(pid_t pid, const char *name, const char *text)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	read_proc_file(pid, name, &contents);
	ck_assert_msg(strstr(buffer_string(&contents), text), "%s lacks %s", name, text);
}

START_TEST(the_reader_has_no_rights_and_none_of_our_descriptors)
{
	_cleanup_(elf_reader_deinit) struct elf_reader reader = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	int inherited[2];
	ck_assert_int_eq(pipe2(inherited, O_NONBLOCK), 0);
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), 0);

	char byte;
	close(inherited[1]);
	ck_assert_int_eq(read(inherited[0], &byte, 1), 0);
	assert_proc_file_has(reader.pid, "status", "CapPrm:\t0000000000000000");
	assert_proc_file_has(reader.pid, "status", "Seccomp:\t2");
	assert_proc_file_has(reader.pid, "limits", "Max cpu time              10 ");
	assert_proc_file_has(reader.pid, "limits", "Max file size             0 ");
#if !HAS_SHADOW_MEMORY
	assert_proc_file_has(reader.pid, "limits", "Max data size             8388608 ");
#endif
	if (geteuid() == 0)
		assert_proc_file_has(reader.pid, "status", "Uid:\t65534\t65534\t65534");
}

START_TEST(a_confined_process_can_open_nothing)
{
	pid_t child = fork();
	/* Not by _exit(), before which ASan makes a system call of its own. */
	if (child == 0)
		syscall(SYS_exit_group, elf_reader_confine(ELF_READER_MAX_MEMORY) == 0 &&
						open("/dev/null", O_RDONLY) < 0 &&
						socket(AF_UNIX, SOCK_STREAM, 0) < 0 &&
						kill(getpid(), 0) < 0);
	int status;
	waitpid(child, &status, 0);
	ck_assert_int_eq(status, W_EXITCODE(true, 0));
}

static bool can_map(int flags)
{
	return syscall(SYS_mmap, NULL, 4096, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1,
		       0) != -1;
}

START_TEST(a_confined_process_gets_only_memory_that_its_limit_counts)
{
	pid_t child = fork();
	if (child == 0)
		syscall(SYS_exit_group, elf_reader_confine(ELF_READER_MAX_MEMORY) == 0 &&
						can_map(MAP_PRIVATE) && !can_map(MAP_SHARED) &&
						!can_map(MAP_PRIVATE | MAP_GROWSDOWN));
	int status;
	waitpid(child, &status, 0);
	ck_assert_int_eq(status, W_EXITCODE(true, 0));
}

START_TEST(the_reader_forgets_the_environment)
{
	static const char secret[] = "open sesame";
	_cleanup_(elf_reader_deinit) struct elf_reader reader = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 }, environment = { 0 };
	setenv("PASSWORD", secret, true);
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), 0);
	read_proc_file(reader.pid, "environ", &environment);
	ck_assert_uint_gt(environment.size, strlen(secret));
	ck_assert_ptr_null(memmem(environment.bytes, environment.size, secret, strlen(secret)));
}

START_TEST(the_signal_to_reload_does_not_end_the_reader)
{
	_cleanup_(elf_reader_deinit) struct elf_reader reader = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), 0);
	kill(reader.pid, SIGHUP);
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), 0);
}

START_TEST(a_reader_that_is_stopped_by_a_limit_is_replaced)
{
	_cleanup_(elf_reader_deinit) struct elf_reader reader = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), 0);
	kill(reader.pid, SIGALRM);
	if (_i == 1) /* so that the request cannot even be sent */
		ck_assert_int_eq(waitid(P_PID, reader.pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT),
				 0);
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), -ECHILD);
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), 0);
}

START_TEST(other_files_are_refused)
{
	_cleanup_(elf_reader_deinit) struct elf_reader reader = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	const char *const contents[] = { "", "MZ, as an assembly begins", "\177ELF and no more" };
	for (size_t i = 0; i < ARRAY_SIZE(contents); i++) {
		fixture_write("file", contents[i]);
		ck_assert_int_eq(ask(&reader, fixture_scratch("file"), &answer), -ENOEXEC);
	}
}

START_TEST(an_answer_that_points_outside_itself_is_refused)
{
	_cleanup_(elf_reader_deinit) struct elf_reader reader = { 0 };
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	struct tables tables;
	ck_assert_int_eq(ask(&reader, fixture_built("full.so"), &answer), 0);
	ck_assert_int_eq(tables_parse(&tables, answer.bytes, answer.size - 1), -EBADMSG);
	ck_assert_int_eq(tables_parse(&tables, answer.bytes, answer.size), 0);

	const void *fields[] = { &tables.header->n_rows,	 &tables.header->build_id_size,
				 &tables.header->code.count,	 &tables.rules[0].base,
				 &tables.rules[0].saved[3].base, (char *)&tables.symbols->name + 2,
				 (char *)tables.rows + 1,	 answer.bytes + answer.size - 1 };
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		uint8_t *byte = (uint8_t *)fields[i], before = *byte;
		*byte = 0x7f;
		ck_assert_int_eq(tables_parse(&tables, answer.bytes, answer.size), -EBADMSG);
		*byte = before;
	}
}

static const char *const names[][2] = {
	{ "memcpy@@GLIBC_2.14", "memcpy" },
	{ "_ZN3WKS7gc_heap10mark_phaseEi", "WKS::gc_heap::mark_phase" },
	{ "_ZN3WKS7gc_heap10mark_phaseEi.cold", "WKS::gc_heap::mark_phase" },
	{ "_ZNSt6vectorIiSaIiEE9push_backERKi",
	  "std::vector<int, std::allocator<int> >::push_back" },
	{ "_ZN12_GLOBAL__N_14WalkEv", "{anonymous}::Walk" },
	{ "_RNvNtCs1234_4shop4cart5total", "shop::cart::total" },
	{ "_RNvNtCs1234_4shop4cart5total.llvm.77", "shop::cart::total" },
	{ "_RINvNtCs1234_4shop4cart3summEB4_", "shop::cart::sum::<u32>" },
	{ "_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total" },
	{ "_RNvNtCs1234_4shop4cart9cut", "_RNvNtCs1234_4shop4cart9cut" },
	{ "_Znot_mangled", "_Znot_mangled" },
};

START_TEST(names_are_made_readable)
{
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	demangle_append(&name, names[_i][0]);
	ck_assert_str_eq((char *)name.bytes, names[_i][1]);
}

START_TEST(a_name_that_doubles_at_each_step_is_cut)
{
	_cleanup_(buffer_deinit) struct buffer mangled = { 0 };
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	buffer_puts(&mangled, "_Z1fI1AIiiE");
	for (const char *digit = "123456789ABCDEFGHIJ"; *digit; digit++)
		buffer_printf(&mangled, "S0_IS%c_S%c_E", *digit, *digit);
	buffer_puts(&mangled, "Evv");
	demangle_append(&name, buffer_string(&mangled));
	ck_assert_uint_eq(strlen((char *)name.bytes), SYMBOL_NAME_MAX);
}

static const struct {
	uint64_t address;
	const char *module, *name;
} kernel_answers[] = {
	{ 0xffffffff81000105, "kernel", "do_syscall_64" },
	{ 0xffffffff81020000, "kernel", "large" },
	{ 0xffffffffc0000010, "xfs", "xfs_file_read_iter" },
	{ 0xffffffffc0000110, NULL, NULL }, /* a BPF program */
	{ 0xffffffff90000000, NULL, NULL }, /* far from any symbol */
	{ 0x1000, NULL, NULL },
};

START_TEST(kernel_addresses_are_named)
{
	fixture_write("symbols", "ffffffff81000000 T _stext\n"
				 "ffffffff810000f0 T __pfx_do_syscall_64\n"
				 "ffffffff81000100 T do_syscall_64\n"
				 "ffffffff81000100 t its_alias\n"
				 "ffffffff81000200 t large\n"
				 "ffffffff81000300 D data\n"
				 "ffffffff82000000 T _etext\n"
				 "ffffffffc0000100 t bpf_prog_0123_tick\t[bpf]\n"
				 "ffffffffc0000000 t xfs_file_read_iter\t[xfs]\n");
	struct fixture_path path = fixture_scratch("symbols");
	_cleanup_(frame_table_deinit) struct frame_table functions = { 0 };
	struct kernel_symbols *kernel;
	bool lasting;
	ck_assert_int_eq(kernel_symbols_new(&kernel, path.text, "/dev/null"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(kernel_answers); i++) {
		const struct function *function = kernel_symbols_find(
			kernel, kernel_answers[i].address, &functions, &lasting);
		ck_assert_pstr_eq(function ? function->name : NULL, kernel_answers[i].name);
		ck_assert_pstr_eq(function ? function->module : NULL, kernel_answers[i].module);
		ck_assert_int_eq(lasting, i < 2);
	}
	kernel_symbols_free(kernel);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_reader_has_no_rights_and_none_of_our_descriptors);
	tcase_add_test(tests, a_confined_process_can_open_nothing);
	tcase_add_test(tests, a_confined_process_gets_only_memory_that_its_limit_counts);
	tcase_add_test(tests, the_reader_forgets_the_environment);
	tcase_add_test(tests, the_signal_to_reload_does_not_end_the_reader);
	tcase_add_loop_test(tests, a_reader_that_is_stopped_by_a_limit_is_replaced, 0, 2);
	tcase_add_test(tests, other_files_are_refused);
	tcase_add_test(tests, an_answer_that_points_outside_itself_is_refused);
	tcase_add_loop_test(tests, names_are_made_readable, 0, ARRAY_SIZE(names));
	tcase_add_test(tests, a_name_that_doubles_at_each_step_is_cut);
	tcase_add_test(tests, kernel_addresses_are_named);
}
