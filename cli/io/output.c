#include "cli/io/output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define PARTIAL ".partial"
#define NEW_FILE_MODE 0666

static const struct {
	const char *name, *extension;
} formats[] = {
	[OUTPUT_NETTRACE] = { "nettrace", ".nettrace" },
	[OUTPUT_FLAME] = { "html", ".html" },
	[OUTPUT_PPROF] = { "pprof", ".pb.gz" },
	[OUTPUT_FOLDED] = { "folded", ".folded" },
};

/* Where the format's extension starts in `name`; its end if it has none. */
static size_t stem_length(const char *name, enum output_format format)
{
	size_t length = strlen(name), extension = strlen(formats[format].extension);
	bool matches = length >= extension &&
		       !strcasecmp(name + length - extension, formats[format].extension);
	return matches ? length - extension : length;
}

int output_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!strcasecmp(name, formats[i].name))
			return (int)i;
	return -EINVAL;
}

static int choose_format(struct output *output, const char *name, int fallback,
			 struct problem *problem)
{
	int format = fallback;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (name[stem_length(name, i)] != 0)
			format = (int)i;
	if (format >= 0) {
		output->format = format;
		return 0;
	}
	return problem_fail(
		problem, -EINVAL,
		"cannot tell the format of '%s': end it in .nettrace, .html, .pb.gz or .folded, "
		"or add --format",
		name);
}

static int explain(const struct output *output, struct problem *problem)
{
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

int output_open(struct output *output, const char *name, int fallback, struct problem *problem)
{
	*output = (struct output){ .fd = -1 };
	int r = choose_format(output, name, fallback, problem);
	if (r < 0)
		return r;
	snprintf(output->name, sizeof(output->name), "%s", name);

	struct stat old;
	output->is_standard = is_standard_output(name);
	if (output->is_standard) {
		if (isatty(STDOUT_FILENO) && output->format != OUTPUT_FOLDED)
			return problem_fail(problem, -EINVAL,
					    "that is not for a terminal; redirect it");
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
	for (size_t done = 0; done < size;) {
		ssize_t n =
			TEMP_FAILURE_RETRY(write(output->fd, (char *)bytes + done, size - done));
		if (n < 0)
			return explain(output, problem);
		done += n;
		output->size += n;
	}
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

static void extend_stem(char name[PATH_MAX], enum output_format format, const char *suffix)
{
	char *extension = name + stem_length(name, format);
	if (strlen(name) + strlen(suffix) >= PATH_MAX)
		return;
	memmove(extension + strlen(suffix), extension, strlen(extension) + 1);
	mempcpy(extension, suffix, strlen(suffix));
}

void output_mark_partial(struct output *output)
{
	if (*output->temporary) {
		extend_stem(output->name, output->format, PARTIAL);
		extend_stem(output->path, output->format, PARTIAL);
		output->spares_others = true;
	}
}

/* Runs that start in the same second choose the same name, and may also end together. */
static int claim_free_name(struct output *output)
{
	char suffix[16] = "";
	for (unsigned number = 2;; number++) {
		char path[PATH_MAX];
		memcpy(path, output->path, sizeof(path));
		extend_stem(path, output->format, suffix);
		_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
		if (fd >= 0)
			break;
		if (errno != EEXIST)
			return -1;
		snprintf(suffix, sizeof(suffix), "-%u", number);
	}
	extend_stem(output->name, output->format, suffix);
	extend_stem(output->path, output->format, suffix);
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
