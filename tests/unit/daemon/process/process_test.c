/* Real child processes, as other users and in namespaces of their own. Needs root. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/process/labels.h"
#include "daemon/process/mappings.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#define USER 4321
#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "2c48913c-b29f-11e7-9350-020968147796"

static pid_t child;
static struct process *process;
static struct process_info info;

/* The child runs `prepare`, which returns 0 if it worked, and then waits to be killed. */
static void start_child(int (*prepare)(void))
{
	int ready[2];
	char failed = 1;
	ck_assert_int_eq(pipe(ready), 0);
	child = fork();
	if (child == 0) {
		failed = (char)(prepare && prepare() != 0);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (write(ready[1], &failed, 1) == 1)
			pause();
		_exit(0);
	}
	close(ready[1]);
	ck_assert_msg(read(ready[0], &failed, 1) == 1 && !failed, "this test needs root");
	ck_assert_int_eq(process_open(&process, child, NULL), 0);
	ck_assert_int_eq(process_describe(process, &info), 0);
}

static void end_child(void)
{
	if (child > 0 && kill(child, SIGKILL) == 0)
		waitpid(child, NULL, 0);
	child = 0;
}

static void tear_down(void)
{
	end_child();
	process_free(process);
}

static int become(uid_t real, gid_t saved_group, int dumpable)
{
	return setresgid(USER, USER, saved_group) || setresuid(real, USER, USER) ||
	       prctl(PR_SET_DUMPABLE, dumpable);
}

static int as_user(void)
{
	return become(USER, USER, 1);
}

static int in_own_user_namespace(void)
{
	return as_user() || unshare(CLONE_NEWUSER);
}

static int as_set_user_id(void)
{
	return become(USER + 1, USER, 1);
}

static int as_set_group_id(void)
{
	return become(USER, 0, 1);
}

static int as_undumpable(void)
{
	return become(USER, USER, 0);
}

static int with_capabilities(void)
{
	return prctl(PR_SET_KEEPCAPS, 1) || as_user();
}

static const struct {
	int (*prepare)(void);
	bool may_trace;
} owners[] = { { as_user, true },	  { in_own_user_namespace, true },
	       { as_set_user_id, false }, { as_set_group_id, false },
	       { as_undumpable, false },  { with_capabilities, false } };

/* The kernel's own verdict: it guards this link with its ptrace check. */
static bool user_may_ptrace_child(void)
{
	char path[32], target[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%d/cwd", child);
	int status;
	pid_t asker = fork();
	if (asker == 0)
		_exit(as_user() == 0 && readlink(path, target, sizeof(target)) > 0);
	waitpid(asker, &status, 0);
	return WEXITSTATUS(status);
}

START_TEST(an_owner_may_trace_exactly_when_the_kernel_agrees)
{
	start_child(owners[_i].prepare);
	ck_assert_int_eq(info.uid, USER);
	ck_assert_int_eq(info.owner_may_trace, owners[_i].may_trace);
	ck_assert_int_eq(info.owner_may_trace, user_may_ptrace_child());
}

START_TEST(memory_is_read_until_the_process_has_gone)
{
	static const uint64_t value = 0x1122334455667788;
	uint64_t found;
	start_child(as_user);
	/* Without CAP_DAC_OVERRIDE, another user's /proc/PID/mem does not open. */
	if (_i == 1)
		fixture_keep_capabilities(1 << CAP_SYS_PTRACE | 1 << CAP_KILL);
	const struct target_memory *memory = process_memory(process);
	ck_assert_int_eq(memory_read_u64(memory, (uint64_t)&value, &found), 0);
	ck_assert_uint_eq(found, value);
	ck_assert_int_eq(memory_read_u64(memory, 8, &found), -EFAULT);
	ck_assert_int_eq(memory_read_u64(memory, UINT64_MAX - 3, &found), -EFAULT);
	kill(child, SIGKILL);
	waitid(P_PID, (id_t)child, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
	ck_assert_int_eq(process_read_owner(process, &info), -ESRCH);
	end_child();
	ck_assert_int_eq(memory_read_u64(memory, (uint64_t)&value, &found), -ESRCH);
	ck_assert_int_eq(process_describe(process, &info), -ESRCH);
	ck_assert_int_eq(process_open_file(process, "/etc/passwd"), -ESRCH);
}

static int in_time_namespace(void)
{
	static const char offsets[] = "monotonic 5000 250";
	return unshare(CLONE_NEWTIME) ||
	       write(open("/proc/self/timens_offsets", O_WRONLY), offsets, strlen(offsets)) < 0;
}

START_TEST(a_time_namespace_gives_an_offset)
{
	start_child(in_time_namespace);
	ck_assert_int_eq(info.monotonic_offset_ns, 5000 * NS_PER_SECOND + 250);
}

static int in_scratch_root(void)
{
	return chroot(fixture_scratch("root").text);
}

static void link_in_root(const char *name, const char *target)
{
	ck_assert_int_eq(symlink(target, fixture_scratch(name).text), 0);
}

static void assert_opens_inside(const char *path)
{
	char text[16] = "";
	_cleanup_close_ int fd = process_open_file(process, path);
	ck_assert_msg(read(fd, text, sizeof(text) - 1) > 0, "%s: %s", path, strerror(-fd));
	ck_assert_str_eq(text, "inside");
}

START_TEST(no_path_leads_out_of_the_root)
{
	mkdir(fixture_scratch("root").text, 0755);
	mkdir(fixture_scratch("root/a").text, 0755);
	mkdir(fixture_scratch("root/a/b").text, 0755);
	fixture_write("file", "outside");
	fixture_write("root/file", "inside");
	link_in_root("root/a/absolute", "/file");
	link_in_root("root/a/climbing", "../../../file");
	link_in_root("root/deep", "a/b");
	link_in_root("root/outside", fixture_scratch("file").text);
	link_in_root("root/loop", "loop");
	start_child(in_scratch_root);

	const char *const paths[] = {
		"/file",       "file",	      "/../file",	  "//a/./../file",
		"/a/absolute", "/a/climbing", "/deep/../absolute"
	};
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_opens_inside(paths[i]);
	ck_assert_int_eq(process_open_file(process, "/outside"), -ENOENT);
	ck_assert_int_eq(process_open_file(process, "/loop"), -ELOOP);
	char path[PATH_MAX + 1] = "";
	memset(path, '/', PATH_MAX);
	ck_assert_int_eq(process_open_file(process, path), -ENAMETOOLONG);
	ck_assert_str_eq(process_inner_path(process, fixture_scratch("root/a").text), "/a");
}

START_TEST(only_regular_files_open)
{
	start_child(NULL);
	ck_assert_int_eq(mkfifo(fixture_scratch("fifo").text, 0644), 0);
	const char *const paths[] = { "/dev/null", "/", "/proc/version" };
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		ck_assert_int_eq(process_open_file(process, paths[i]), -EMEDIUMTYPE);
	ck_assert_int_eq(process_open_file(process, fixture_scratch("fifo").text), -EMEDIUMTYPE);
}

struct search {
	uint64_t address;
	struct mapping found;
	char path[PATH_MAX];
};

static int keep_if_it_holds_address(void *userdata, const struct mapping *mapping)
{
	struct search *search = userdata;
	search->found = *mapping;
	search->found.path = strcpy(search->path, mapping->path);
	return search->address < mapping->end;
}

START_TEST(a_mapping_opens_the_file_that_was_mapped)
{
	struct fixture_path library = fixture_copy("full.so", "a library.so");
	uint64_t address = (uint64_t)dlsym(dlopen(library.text, RTLD_NOW), "fixture_run");
	start_child(NULL);
	struct search search = { .address = address };
	struct stat file;
	unlink(library.text);
	fixture_copy("other.so", "a library.so");
	ck_assert_int_eq(process_visit_mappings(process, keep_if_it_holds_address, &search), 1);
	struct mapping mapping = search.found;
	ck_assert_str_eq(mapping.path, library.text);
	ck_assert(mapping.deleted && mapping.executable && !mapping.shared);
	ck_assert_int_eq(fstat(process_open_mapping(process, &mapping), &file), 0);
	ck_assert_uint_eq(file.st_nlink, 0);

	fixture_keep_capabilities(1 << CAP_SYS_PTRACE);
	ck_assert_int_eq(process_open_mapping(process, &mapping), -ESTALE);
	mapping.deleted = false;
	ck_assert_int_eq(process_open_mapping(process, &mapping), -ESTALE);
}

static struct fixture_path socket_path(pid_t pid, uint64_t key)
{
	char name[PATH_MAX];
	snprintf(name, sizeof(name), "root%s/dotnet-diagnostic-%d-%" PRIu64 "-socket",
		 getenv("TMPDIR") ?: "/tmp", pid, key);
	return fixture_scratch(name);
}

static int listen_at(struct fixture_path path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	memcpy(address.sun_path, path.text, sizeof(address.sun_path) - 1);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	return bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, 8) ? -1 : fd;
}

/* Only the environment at exec counts, so the child cannot choose its TMPDIR. */
static void make_root_with_tmpdir(void)
{
	char path[PATH_MAX];
	mkdir(fixture_scratch("root").text, 0755);
	snprintf(path, sizeof(path), "root%s/", getenv("TMPDIR") ?: "/tmp");
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = 0;
		mkdir(fixture_scratch(path).text, 0755);
	}
}

static int as_runtime(void)
{
	return listen_at(socket_path(getpid(), 0)) < 0 || in_scratch_root();
}

START_TEST(only_the_process_s_own_socket_is_connected)
{
	make_root_with_tmpdir();
	start_child(as_runtime);
	struct fixture_path usual = socket_path(child, info.start_ticks);
	ck_assert_int_ge(process_connect_diagnostics(process, &info), 0);
	ck_assert_int_eq(rename(socket_path(child, 0).text, usual.text), 0);
	ck_assert_int_ge(process_connect_diagnostics(process, &info), 0);

	unlink(usual.text);
	ck_assert_int_eq(process_connect_diagnostics(process, &info), -ENOENT);
	ck_assert_int_ge(listen_at(usual), 0);
	ck_assert_int_eq(process_connect_diagnostics(process, &info), -EPERM);

	unlink(usual.text);
	int elsewhere = listen_at(fixture_scratch("root/elsewhere"));
	ck_assert_int_eq(symlink(fixture_scratch("root/elsewhere").text, usual.text), 0);
	ck_assert_int_eq(process_connect_diagnostics(process, &info), -EPERM);
	ck_assert_int_eq(accept(elsewhere, NULL, NULL), -1);
}

static const char *const cgroups[][4] = {
	{ "0::/system.slice/shop.service\n", "shop.service", "", "" },
	{ "0::/user.slice/user@1000.service/app.slice/a.scope/sub\n", "a.scope", "", "" },
	{ "0::/system.slice/docker-" CONTAINER ".scope\n", "docker-" CONTAINER ".scope", CONTAINER,
	  "" },
	{ "3:pids:/docker/" CONTAINER "\n0::/\n", "", CONTAINER, "" },
	{ "0::/../../kubepods/burstable/pod" POD "/" CONTAINER "\n", "", CONTAINER, POD },
	{ "0::/kubepods.slice/kubepods-besteffort-pod2c48913c_b29f_11e7_9350_020968147796.slice/"
	  "cri-containerd-" CONTAINER ".scope\n",
	  "cri-containerd-" CONTAINER ".scope", CONTAINER, POD },
	{ "0::/podcasts/a" CONTAINER "\n", "", "", "" },
};

START_TEST(a_cgroup_gives_labels)
{
	labels_from_cgroups(&info, cgroups[_i][0]);
	ck_assert_str_eq(info.unit, cgroups[_i][1]);
	ck_assert_str_eq(info.container_id, cgroups[_i][2]);
	ck_assert_str_eq(info.pod_id, cgroups[_i][3]);
}

START_TEST(a_log_folder_names_its_pod)
{
	labels_from_cgroups(&info, "0::/kubepods/pod" POD);
	ck_assert(!labels_from_pod_folder(&info, "shop_web-0_another"));
	ck_assert(labels_from_pod_folder(&info, "shop_web-0_" POD));
	ck_assert_str_eq(info.pod_namespace, "shop");
	ck_assert_str_eq(info.pod_name, "web-0");
}

#define FROM_ARGUMENTS(text) labels_from_arguments(&info, text, sizeof(text))

START_TEST(a_program_is_named_after_its_assembly)
{
	FROM_ARGUMENTS("/usr/bin/dotnet\0exec\0--depsfile\0x.json\0/srv/Shop.Web.dll\0a.dll");
	ck_assert_str_eq(info.name, "Shop.Web");
	FROM_ARGUMENTS("./Shop\0a.dll");
	ck_assert_str_eq(info.name, "Shop");
	ck_assert_str_eq(info.command_line, "./Shop a.dll");
	FROM_ARGUMENTS("dotnet\0build");
	ck_assert_str_eq(info.name, "dotnet");

	static char huge[2 * PROCESS_COMMAND_LINE_MAX];
	memset(huge, 'x', sizeof(huge) - 1);
	FROM_ARGUMENTS(huge);
	ck_assert_uint_eq(strlen(info.command_line), PROCESS_COMMAND_LINE_MAX - 1);
	ck_assert_uint_eq(strlen(info.name), PROCESS_NAME_MAX - 1);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, tear_down);
	tcase_add_loop_test(tests, an_owner_may_trace_exactly_when_the_kernel_agrees, 0,
			    ARRAY_SIZE(owners));
	tcase_add_loop_test(tests, memory_is_read_until_the_process_has_gone, 0, 2);
	tcase_add_test(tests, a_time_namespace_gives_an_offset);
	tcase_add_test(tests, no_path_leads_out_of_the_root);
	tcase_add_test(tests, only_regular_files_open);
	tcase_add_test(tests, a_mapping_opens_the_file_that_was_mapped);
	tcase_add_test(tests, only_the_process_s_own_socket_is_connected);
	tcase_add_loop_test(tests, a_cgroup_gives_labels, 0, ARRAY_SIZE(cgroups));
	tcase_add_test(tests, a_log_folder_names_its_pod);
	tcase_add_test(tests, a_program_is_named_after_its_assembly);
}
