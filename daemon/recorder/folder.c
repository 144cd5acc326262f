#include "daemon/recorder/folder.h"

#include "base/folders.h"
#include "base/log.h"

#include <sys/file.h>
#include <sys/stat.h>

#define PROGRESS_MAX (1 << 20)

_Static_assert(sizeof(struct idle_span) == 32, "files hold this very layout");

static const char *const progress_names[] = { "progress.0", "progress.1" };

static int make_and_open(const char *path)
{
	int r = folders_make(path, 0700);
	if (r < 0)
		return r;
	int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return folder < 0 ? -errno : folder;
}

/* -EBUSY if another daemon holds the lock. */
static int lock(int folder)
{
	return flock(folder, LOCK_EX | LOCK_NB) == 0 ? 0 : errno == EWOULDBLOCK ? -EBUSY : -errno;
}

int folder_open(const char *path)
{
	_cleanup_close_ int folder = make_and_open(path);
	if (folder < 0)
		return log_failure(folder,
				   "cannot use the state folder %s: %s; name a folder that the "
				   "daemon may write to with --state-dir",
				   path, strerror(-folder));
	int r = lock(folder);
	if (r == -EBUSY)
		return log_failure(r,
				   "another nettraced is already using the state folder %s; stop "
				   "it, or name another folder with --state-dir",
				   path);
	if (r < 0)
		return log_failure(r,
				   "cannot lock the state folder %s: %s; name one on a local disk "
				   "with --state-dir",
				   path, strerror(-r));
	return TAKE_FD(folder);
}

int folder_reopen(int folder, const char *path)
{
	struct stat held, named;
	if (fstat(folder, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
	    held.st_ino == named.st_ino)
		return 0;
	_cleanup_close_ int fresh = make_and_open(path);
	int r = fresh < 0 ? fresh : lock(fresh);
	if (r < 0)
		return r;
	/* Readers use the descriptor on other workers, so its number must stay valid throughout. */
	return dup3(fresh, folder, O_CLOEXEC) < 0 ? -errno : 1;
}

int folder_read(int folder, const char *name, size_t size, struct buffer *out)
{
	_cleanup_close_ int fd = openat(folder, name, O_RDONLY | FOLDER_OPEN_FLAGS);
	return fd < 0 ? -errno : buffer_read_at(out, fd, 0, size);
}

int folder_remove(int folder, struct segment_key key)
{
	return unlinkat(folder, format_segment_name(key).text, 0) < 0 && errno != ENOENT ? -errno
											 : 0;
}

static int take_back(int folder, struct segment_key key, int fd, uint32_t offset, int error)
{
	if (offset == 0)
		folder_remove(folder, key);
	else if (ftruncate(fd, offset) < 0)
		log_debug("cannot cut a torn chunk off %s: %m", format_segment_name(key).text);
	return error;
}

int folder_append(int folder, struct segment_key key, uint32_t offset, const struct buffer *bytes)
{
	int flags = O_WRONLY | FOLDER_OPEN_FLAGS | (offset == 0 ? O_CREAT | O_EXCL : 0);
	_cleanup_close_ int fd = openat(folder, format_segment_name(key).text, flags, 0600);
	if (fd < 0)
		return -errno;
	if (lseek(fd, 0, SEEK_END) != offset)
		return -ESTALE;
	int r = buffer_write_at(bytes, fd, offset);
	if (r < 0)
		return take_back(folder, key, fd, offset, r);
	/* Starting all writes before the first sync lets one journal commit serve them all. */
	sync_file_range(fd, offset, 0, SYNC_FILE_RANGE_WRITE);
	return 0;
}

int folder_sync(int folder, struct segment_key key, uint32_t offset)
{
	_cleanup_close_ int fd =
		openat(folder, format_segment_name(key).text, O_WRONLY | FOLDER_OPEN_FLAGS);
	if (fd < 0)
		return -errno;
	if (fdatasync(fd) < 0 || (offset == 0 && fsync(folder) < 0))
		return take_back(folder, key, fd, offset, -errno);
	return 0;
}

int folder_save_progress(int folder, unsigned turn, const struct buffer *spans)
{
	_cleanup_(buffer_deinit) struct buffer file = { .failed = spans->failed };
	format_append_file_header(&file);
	format_append_chunk(&file, &(struct chunk){ .kind = CHUNK_IDLE, .size = spans->size },
			    spans->bytes);
	_cleanup_close_ int fd = openat(folder, progress_names[turn % ARRAY_SIZE(progress_names)],
					O_WRONLY | O_CREAT | FOLDER_OPEN_FLAGS, 0600);
	if (fd < 0)
		return -errno;
	/* Overwriting in place needs no free space and no journal commit. */
	bool is_new = lseek(fd, 0, SEEK_END) == 0;
	int r = buffer_write_at(&file, fd, 0);
	if (r == 0 && (fdatasync(fd) < 0 || (is_new && fsync(folder) < 0)))
		return -errno;
	return r;
}

void folder_load_progress(int folder, struct buffer *spans)
{
	for (size_t i = 0; i < ARRAY_SIZE(progress_names); i++) {
		_cleanup_(buffer_deinit) struct buffer file = { 0 };
		if (folder_read(folder, progress_names[i], PROGRESS_MAX, &file) == 0)
			format_unpack_first_chunk(&file, CHUNK_IDLE, spans, 2 * PROGRESS_MAX);
		spans->size -= spans->size % sizeof(struct idle_span);
	}
}
