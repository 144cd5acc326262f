/* Seeds are generated, never committed: they are written to the corpus that $FUZZ_SEEDS names. */
#include "base/buffer.h"
#include "tests/fuzz/fuzz.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>

#define MAX_SEED_BYTES (1 << 20)

int LLVMFuzzerInitialize(int *argc, char ***argv);

void fuzz_seed(const void *bytes, size_t size)
{
	static unsigned count;
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/seed-%u", getenv("FUZZ_SEEDS"), count++);
	_cleanup_close_ int fd = creat(path, 0644);
	if (fd < 0 || write(fd, bytes, size) != (ssize_t)size)
		err(EXIT_FAILURE, "cannot write %s", path);
}

void fuzz_seed_text(const char *text)
{
	fuzz_seed(text, strlen(text));
}

void fuzz_seed_file(const char *path)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	_cleanup_close_ int fd = open(path, O_RDONLY);
	if (fd < 0 || buffer_read_fd(&contents, fd, MAX_SEED_BYTES) < 0)
		errx(EXIT_FAILURE, "cannot read %s, or it is too large for a seed", path);
	fuzz_seed(contents.bytes, contents.size);
}

const char *fuzz_fixture(const char *name)
{
	static char path[PATH_MAX];
	int folder_length = (int)(program_invocation_short_name - program_invocation_name);
	snprintf(path, sizeof(path), "%.*s../fixtures/%s", folder_length, program_invocation_name,
		 name);
	return path;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	if (getenv("FUZZ_SEEDS"))
		fuzz_add_seeds();
	return 0;
}
