/* Real child processes, as other users and in namespaces of their own. Needs root. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/process/credentials.h"
#include "daemon/process/labels.h"
#include "daemon/process/mappings.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

static int with_a_group(void)
{
	return setgroups(1, &(gid_t){ USER + 1 }) || as_user();
}

static int as_root_without_capabilities(void)
{
	fixture_keep_capabilities(0);
	return 0;
}

static bool opens(const char *name, uid_t owner, gid_t group, mode_t mode)
{
	struct fixture_path path = fixture_scratch(name);
	fixture_write(name, "text");
	ck_assert(chown(path.text, owner, group) == 0 && chmod(path.text, mode) == 0);
	_cleanup_close_ int inside = process_open_file(process, path.text);
	_cleanup_close_ int on_host = process_open_host_file(process, path.text);
	ck_assert(inside >= 0 ? on_host >= 0 : inside == -EACCES && on_host == -EACCES);
	return inside >= 0;
}

static const struct {
	int (*prepare)(void);
	bool roots, users, groups, strangers;
} readers[] = {
	{ as_user, .users = true },
	{ with_a_group, .users = true, .groups = true },
	{ in_own_user_namespace, .users = true },
	{ as_undumpable, .users = true },
	{ as_root_without_capabilities, .roots = true },
	{ NULL, true, true, true, true },
};

START_TEST(a_file_opens_only_if_the_process_could_open_it)
{
	ck_assert_int_eq(setgroups(0, NULL), 0);
	chmod(fixture_scratch("").text, 0755);
	mkdir(fixture_scratch("closed").text, 0700);
	start_child(readers[_i].prepare);
	ck_assert_int_eq(setgroups(1, &(gid_t){ USER + 2 }), 0);

	ck_assert(opens("public", 0, 0, 0644));
	ck_assert_int_eq(opens("roots", 0, 0, 0660), readers[_i].roots);
	ck_assert_int_eq(opens("closed/public", 0, 0, 0644), readers[_i].roots);
	ck_assert_int_eq(opens("users", USER, USER, 0600), readers[_i].users);
	ck_assert_int_eq(opens("groups", USER + 3, USER + 1, 0640), readers[_i].groups);
	ck_assert_int_eq(opens("our group's", USER + 3, USER + 2, 0640), readers[_i].strangers);

	gid_t group;
	ck_assert(setfsuid((uid_t)-1) == 0 && getgroups(1, &group) == 1 && group == USER + 2);
	ck_assert_int_eq(access(fixture_scratch("users").text, R_OK), 0);
}

START_TEST(rights_that_a_process_can_give_up_are_not_remembered)
{
	static const char *const ids[] = { "7 7 7", "8 7 7", "7 7 8", "7 7 7" };
	char status[128];
	snprintf(status, sizeof(status), "\nUid: %s\nGid: 7 7 7\nGroups:\nCapPrm: %d\nCapEff: 0\n",
		 ids[_i], _i == 3 ? 1 << CAP_DAC_OVERRIDE : 0);
	_cleanup_(credentials_deinit) struct credentials credentials = { 0 };
	ck_assert_int_eq(credentials_parse(&credentials, status, true), 0);
	ck_assert_int_eq(credentials.can_change, _i > 0);
}

START_TEST(without_the_right_to_take_a_users_ids_only_public_files_open)
{
	chmod(fixture_scratch("").text, 0755);
	mkdir(fixture_scratch("closed").text, 0700);
	link_in_root("link", "closed");
	link_in_root("public link", "public");
	start_child(as_user);
	fixture_keep_capabilities(1 << CAP_SYS_PTRACE | 1 << CAP_DAC_OVERRIDE | 1 << CAP_KILL |
				  1 << CAP_CHOWN | 1 << CAP_FOWNER);
	ck_assert(opens("public", 0, 0, 0644));
	ck_assert_int_ge(process_open_file(process, fixture_scratch("public link").text), 0);
	ck_assert(!opens("the daemon's", 0, 0, 0660));
	ck_assert(!opens("not for its group", 0, USER, 0604));
	ck_assert(!opens("closed/public", 0, 0, 0644));
	ck_assert(!opens("link/public", 0, 0, 0644));
}

static int in_own_user_namespace_with_another_uid(void)
{
	return become(USER + 1, USER, 1) || unshare(CLONE_NEWUSER);
}

START_TEST(the_real_user_pays_unless_another_made_the_user_namespace)
{
	start_child(_i == 0 ? as_set_user_id : in_own_user_namespace_with_another_uid);
	uid_t payer = _i == 0 ? USER + 1 : USER;
	ck_assert_uint_eq(process_payer(process).uid, payer);
	ck_assert_uint_eq(process_client_payer(child, USER + 1), payer);
	pid_t gone = child;
	end_child();
	ck_assert_uint_eq(process_client_payer(gone, USER + 1), NO_USER);
}

static void *wait_for_ever(void *unused)
{
	pause();
	return NULL;
}

static void exit_thread(int signal)
{
	syscall(SYS_exit, 0); /* NOLINT(bugprone-signal-handler) */
}

static int with_a_second_thread(void)
{
	pthread_t thread;
	return as_user() || signal(SIGUSR1, exit_thread) == SIG_ERR ||
	       pthread_create(&thread, NULL, wait_for_ever, NULL);
}

START_TEST(a_process_outlives_its_main_thread)
{
	static const uint64_t value = 0x1122334455667788;
	char program[32], first;
	start_child(with_a_second_thread);
	ck_assert_int_eq(tgkill(child, child, SIGUSR1), 0);
	snprintf(program, sizeof(program), "/proc/%d/exe", child);
	while (readlink(program, &first, 1) > 0)
		usleep(1000);

	struct process_info after;
	uint64_t found;
	ck_assert_int_eq(process_describe(process, &after), 0);
	ck_assert(after.inner_pid == child && after.start_ticks == info.start_ticks);
	ck_assert(after.uid == USER && after.owner_may_trace);
	ck_assert_str_eq(after.command_line, info.command_line);
	ck_assert_int_eq(memory_read_u64(process_memory(process), (uint64_t)&value, &found), 0);
	ck_assert_uint_eq(found, value);
	ck_assert_uint_gt(process_code_size(process), 0);
	ck_assert_int_ge(process_open_file(process, "/etc/passwd"), 0);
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

static int as_runtime_that_gave_up_root(void)
{
	return umask(077) == 0777 || as_runtime() || as_user();
}

START_TEST(a_socket_that_the_process_made_as_root_is_connected_if_it_can_reach_the_name)
{
	make_root_with_tmpdir();
	start_child(as_runtime_that_gave_up_root);
	ck_assert_int_ge(process_connect_diagnostics(process, &info), 0);
	chmod(fixture_scratch("root").text, 0700);
	ck_assert_int_eq(process_connect_diagnostics(process, &info), -EACCES);
}

static const char *const cgroups[][4] = {
	{ "0::/user.slice/two words.scope\n", "", "", "" },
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

START_TEST(a_pod_label_of_another_shape_is_left_out)
{
	const char *const wrong[] = { "root:x:0:0", "Shop", "-shop", "shop.", "a\nb", "a b" };
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		labels_from_pod(&info, wrong[i], wrong[i]);
	ck_assert(!info.pod_namespace[0] && !info.pod_name[0]);
	labels_from_pod(&info, "web.0", "web.0");
	ck_assert(!info.pod_namespace[0] && !strcmp(info.pod_name, "web.0"));
}

#define FROM_ARGUMENTS(text) labels_from_arguments(&info, text, sizeof(text))

START_TEST(a_program_is_named_after_its_assembly)
{
	FROM_ARGUMENTS("/usr/bin/dotnet\0exec\0--depsfile\0x.json\0/srv/Shop.Web.dll\0a.dll");
	ck_assert_str_eq(info.name, "Shop.Web");
	FROM_ARGUMENTS("./Shop\0a.dll");
	ck_assert_str_eq(info.name, "Shop");
	ck_assert_str_eq(info.command_line, "./Shop a.dll");
	FROM_ARGUMENTS("/lib64/ld-linux-x86-64.so.2\0./App\0x");
	ck_assert_str_eq(info.name, "App");
	FROM_ARGUMENTS("ld.so\0--inhibit-cache\0--library-path\0/lib\0/bin/dotnet\0Shop.dll");
	ck_assert_str_eq(info.name, "Shop");
	FROM_ARGUMENTS("/lib/ld-musl-x86_64.so.1\0--preload");
	ck_assert_str_eq(info.name, "ld-musl-x86_64.so.1");
	FROM_ARGUMENTS("/usr/bin/mono\0--debug\0/srv/Game.Server.exe\0plugin.dll");
	ck_assert_str_eq(info.name, "Game.Server");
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
	tcase_add_loop_test(tests, a_file_opens_only_if_the_process_could_open_it, 0,
			    ARRAY_SIZE(readers));
	tcase_add_test(tests, without_the_right_to_take_a_users_ids_only_public_files_open);
	tcase_add_loop_test(tests, the_real_user_pays_unless_another_made_the_user_namespace, 0, 2);
	tcase_add_loop_test(tests, rights_that_a_process_can_give_up_are_not_remembered, 0, 4);
	tcase_add_test(tests, a_process_outlives_its_main_thread);
	tcase_add_test(tests, only_regular_files_open);
	tcase_add_test(
		tests,
		a_socket_that_the_process_made_as_root_is_connected_if_it_can_reach_the_name);
	tcase_add_test(tests, a_pod_label_of_another_shape_is_left_out);
	tcase_add_test(tests, a_mapping_opens_the_file_that_was_mapped);
	tcase_add_test(tests, only_the_process_s_own_socket_is_connected);
	tcase_add_loop_test(tests, a_cgroup_gives_labels, 0, ARRAY_SIZE(cgroups));
	tcase_add_test(tests, a_log_folder_names_its_pod);
	tcase_add_test(tests, a_program_is_named_after_its_assembly);
}
