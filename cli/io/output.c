#include "cli/io/output.h"

#include "cli/io/terminal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define PARTIAL ".partial"
#define NEW_FILE_MODE 0666

/* Where the extension starts in `name`, or the name's end if it has another. */
static size_t stem_length(const char *name, const char *extension)
{
	size_t length = strlen(name), stem = length - MIN(strlen(extension), length);
	return strcasecmp(name + stem, extension) ? length : stem;
}

static int explain(const struct output *output, struct problem *problem)
{
	if (errno == EINTR)
		return problem_fail(problem, -EINTR, "interrupted while %s was not being read",
				    output->name);
	return problem_fail(problem, -EIO, "cannot write %s: %m%s", output->name,
			    errno == ENOENT ? "; make its folder first" : "");
}

static int open_temporary(struct output *output, mode_t mode)
{
	const char *slash = strrchr(output->path, '/');
	int folder_length = slash ? (int)(slash + 1 - output->path) : 0;
	char name[PATH_MAX];
	snprintf(name, sizeof(name), "%.*s.nettracectl-XXXXXX", folder_length, output->path);
	int fd = mkostemp(name, O_CLOEXEC);
	if (fd >= 0) {
		memcpy(output->temporary, name, sizeof(name));
		fchmod(fd, mode);
	}
	return fd;
}

/* /dev/stdout may lead to a file that the shell is appending to, which must not be replaced. */
static bool is_standard_output(const char *name)
{
	struct stat named, standard;
	return !strcmp(name, "-") ||
	       (stat(name, &named) == 0 && !S_ISCHR(named.st_mode) &&
		fstat(STDOUT_FILENO, &standard) == 0 && named.st_dev == standard.st_dev &&
		named.st_ino == standard.st_ino);
}

int output_open(struct output *output, const char *name, const char *extension,
		struct problem *problem)
{
	*output = (struct output){ .extension = extension, .fd = -1 };
	snprintf(output->name, sizeof(output->name), "%s", name);

	struct stat old;
	output->is_standard = is_standard_output(name);
	if (output->is_standard) {
		snprintf(output->name, sizeof(output->name), "standard output");
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	} else if (stat(name, &old) < 0) {
		if (errno != ENOENT)
			return explain(output, problem);
		mode_t mask = umask(0);
		umask(mask);
		memcpy(output->path, output->name, sizeof(output->path));
		output->fd = open_temporary(output, NEW_FILE_MODE & ~mask);
	} else if (!S_ISREG(old.st_mode)) {
		output->fd = open(name, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	} else if (access(name, W_OK) == 0 && realpath(name, output->path)) {
		output->fd = open_temporary(output, old.st_mode & ACCESSPERMS);
	}
	return output->fd < 0 ? explain(output, problem) : 0;
}

void output_deinit(struct output *output)
{
	closep(&output->fd);
	if (*output->temporary)
		unlink(output->temporary);
	*output->temporary = 0;
}

int output_write(struct output *output, const void *bytes, size_t size, struct problem *problem)
{
	int r = terminal_write(output->fd, bytes, size);
	if (r < 0) {
		errno = -r;
		return output->error = explain(output, problem);
	}
	output->size += size;
	return 0;
}

bool output_truncate(struct output *output, uint64_t size)
{
	if (size == output->size)
		return true;
	if (!*output->temporary || size > output->size || ftruncate(output->fd, (off_t)size) < 0 ||
	    lseek(output->fd, 0, SEEK_END) < 0)
		return false;
	output->size = size;
	return true;
}

static void extend_stem(char name[PATH_MAX], const char *expected, const char *suffix)
{
	char *extension = name + stem_length(name, expected);
	if (strlen(name) + strlen(suffix) >= PATH_MAX)
		return;
	memmove(extension + strlen(suffix), extension, strlen(extension) + 1);
	mempcpy(extension, suffix, strlen(suffix));
}

void output_mark_partial(struct output *output)
{
	if (*output->temporary) {
		extend_stem(output->name, output->extension, PARTIAL);
		extend_stem(output->path, output->extension, PARTIAL);
		output->spares_others = true;
	}
}

/* Adds a number to a name that is taken. O_EXCL keeps two runs from choosing the same one. */
static int claim_free_name(struct output *output)
{
	char suffix[16] = "";
	for (unsigned number = 2;; number++) {
		char path[PATH_MAX];
		memcpy(path, output->path, sizeof(path));
		extend_stem(path, output->extension, suffix);
		_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
		if (fd >= 0)
			break;
		if (errno != EEXIST)
			return -1;
		snprintf(suffix, sizeof(suffix), "-%u", number);
	}
	extend_stem(output->name, output->extension, suffix);
	extend_stem(output->path, output->extension, suffix);
	return 0;
}

int output_commit(struct output *output, struct problem *problem)
{
	if (*output->temporary &&
	    (fdatasync(output->fd) < 0 || (output->spares_others && claim_free_name(output) < 0) ||
	     rename(output->temporary, output->path) < 0))
		return explain(output, problem);
	*output->temporary = 0;
	closep(&output->fd);
	return 0;
}
