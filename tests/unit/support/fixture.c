#include "tests/unit/support/fixture.h"

#include "base/buffer.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <linux/capability.h>
#include <sys/syscall.h>

static char scratch[] = "/tmp/fixture-XXXXXX";

struct fixture_path fixture_built(const char *name)
{
	struct fixture_path path;
	_cleanup_free_ char *program = realpath("/proc/self/exe", NULL);
	/* The program lies in BUILD/FLAVOUR/tests/unit, or in a folder below that. */
	while (strcmp(basename(program), "unit") != 0)
		dirname(program);
	snprintf(path.text, sizeof(path.text), "%s/../../../fixtures/%s", program, name);
	return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

void fixture_remove_folder(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch(void)
{
	fixture_remove_folder(scratch);
}

struct fixture_path fixture_scratch(const char *name)
{
	if (strstr(scratch, "XXXXXX")) {
		ck_assert_ptr_nonnull(mkdtemp(scratch));
		atexit(remove_scratch);
	}
	struct fixture_path path;
	snprintf(path.text, sizeof(path.text), "%s/%s", scratch, name);
	return path;
}

static void write_scratch(const char *name, const void *bytes, size_t size)
{
	_cleanup_close_ int fd = creat(fixture_scratch(name).text, 0755);
	ck_assert_int_eq(write(fd, bytes, size), size);
}

struct fixture_path fixture_copy(const char *built_name, const char *scratch_name)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	_cleanup_close_ int fd = open(fixture_built(built_name).text, O_RDONLY);
	ck_assert_int_eq(buffer_read_fd(&contents, fd, 1 << 20), 0);
	write_scratch(scratch_name, contents.bytes, contents.size);
	return fixture_scratch(scratch_name);
}

void fixture_write(const char *scratch_name, const char *text)
{
	write_scratch(scratch_name, text, strlen(text));
}

void fixture_keep_capabilities(unsigned long long mask)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	ck_assert_int_eq(syscall(SYS_capget, &header, sets), 0);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		sets[i].effective &= (uint32_t)(mask >> (32 * i));
	ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
}
