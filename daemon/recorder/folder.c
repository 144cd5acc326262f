#include "daemon/recorder/folder.h"

#include "base/folders.h"
#include "base/log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define PROGRESS_MAX (1 << 20)
/* Without O_NONBLOCK, a pipe under one of our names would hold the worker for ever. */
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

_Static_assert(sizeof(struct idle_span) == 32, "it is stored as it lies");

static const char *const progress_names[] = { "progress.0", "progress.1" };

int folder_open(const char *path)
{
	int r = folders_make(path, 0700);
	_cleanup_close_ int folder = r < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0) {
		r = r ?: -errno;
		return log_failure(r,
				   "cannot use the state folder %s: %s; name a folder that the "
				   "daemon may write to with --state-dir",
				   path, strerror(-r));
	}
	if (flock(folder, LOCK_EX | LOCK_NB) == 0)
		return TAKE_FD(folder);
	if (errno == EWOULDBLOCK)
		return log_failure(-EBUSY,
				   "another nettraced is already using the state folder %s; stop "
				   "it, or name another folder with --state-dir",
				   path);
	return log_failure(-errno,
			   "cannot lock the state folder %s: %m; name one on a local disk with "
			   "--state-dir",
			   path);
}

static int read_at(int fd, off_t offset, size_t size, struct buffer *out)
{
	if (!buffer_reserve(out, size))
		return -ENOMEM;
	for (ssize_t n = 1; size > 0 && n > 0; size -= n, offset += n, out->size += n) {
		n = pread(fd, out->bytes + out->size, size, offset);
		if (n < 0)
			return -errno;
	}
	return 0;
}

static int write_at(int fd, off_t offset, const struct buffer *bytes)
{
	if (bytes->failed)
		return -ENOMEM;
	for (size_t done = 0; done < bytes->size;) {
		ssize_t n =
			pwrite(fd, bytes->bytes + done, bytes->size - done, offset + (off_t)done);
		if (n < 0)
			return -errno;
		done += (size_t)n;
	}
	return 0;
}

int folder_read(int folder, const char *name, size_t size, struct buffer *out)
{
	_cleanup_close_ int fd = openat(folder, name, O_RDONLY | OPEN_FLAGS);
	return fd < 0 ? -errno : read_at(fd, 0, size, out);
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
		log_debug("cannot cut a torn piece off %s: %m", format_segment_name(key).text);
	return error;
}

int folder_append(int folder, struct segment_key key, uint32_t offset, const struct buffer *bytes)
{
	int flags = O_WRONLY | OPEN_FLAGS | (offset == 0 ? O_CREAT | O_EXCL : 0);
	_cleanup_close_ int fd = openat(folder, format_segment_name(key).text, flags, 0600);
	if (fd < 0)
		return -errno;
	if (lseek(fd, 0, SEEK_END) != offset)
		return -ESTALE;
	int r = write_at(fd, offset, bytes);
	if (r < 0)
		return take_back(folder, key, fd, offset, r);
	/* With all files on their way before the first sync, one journal commit serves them all. */
	sync_file_range(fd, offset, 0, SYNC_FILE_RANGE_WRITE);
	return 0;
}

int folder_sync(int folder, struct segment_key key, uint32_t offset)
{
	_cleanup_close_ int fd =
		openat(folder, format_segment_name(key).text, O_WRONLY | OPEN_FLAGS);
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
	format_append_piece(&file, &(struct piece){ .kind = PIECE_IDLE, .size = spans->size },
			    spans->bytes);
	_cleanup_close_ int fd = openat(folder, progress_names[turn % ARRAY_SIZE(progress_names)],
					O_WRONLY | O_CREAT | OPEN_FLAGS, 0600);
	if (fd < 0)
		return -errno;
	/* Overwriting in place needs no free space and no journal commit. */
	bool is_new = lseek(fd, 0, SEEK_END) == 0;
	int r = write_at(fd, 0, &file);
	if (r == 0 && (fdatasync(fd) < 0 || (is_new && fsync(folder) < 0)))
		return -errno;
	return r;
}

/* Appends the contents of the piece that follows the file header. */
static int read_first_piece(const struct buffer *file, enum piece_kind kind, struct buffer *out,
			    size_t limit)
{
	struct cursor in = cursor_over(file->bytes, file->size);
	struct piece piece;
	int r = format_read_file_header(&in);
	if (r < 0)
		return r;
	if (!format_read_piece(&in, &piece) || piece.kind != kind)
		return -EBADMSG;
	return format_unpack_piece(&piece, out, limit);
}

static void load_progress(int folder, struct buffer *spans)
{
	for (size_t i = 0; i < ARRAY_SIZE(progress_names); i++) {
		_cleanup_(buffer_deinit) struct buffer file = { 0 };
		if (folder_read(folder, progress_names[i], PROGRESS_MAX, &file) == 0)
			read_first_piece(&file, PIECE_IDLE, spans, 2 * PROGRESS_MAX);
		spans->size -= spans->size % sizeof(struct idle_span);
	}
}

static uint64_t idle_until(const struct buffer *spans, struct segment_key key, uint64_t from_ns)
{
	uint64_t until_ns = from_ns;
	for (size_t offset = 0; offset < spans->size; offset += sizeof(struct idle_span)) {
		struct idle_span span;
		memcpy(&span, spans->bytes + offset, sizeof(span));
		if (span.key.history_id == key.history_id && span.key.start_ns == key.start_ns &&
		    span.from_ns == from_ns)
			until_ns = MAX(until_ns, span.until_ns);
	}
	return until_ns;
}

struct scan {
	int folder;
	struct buffer idle_spans;
	unsigned n_damaged;
};

static bool read_closing(int fd, struct segment *segment)
{
	_cleanup_(buffer_deinit) struct buffer tail = { 0 };
	read_at(fd, segment->size - FORMAT_PIECE_HEADER_SIZE, FORMAT_PIECE_HEADER_SIZE, &tail);
	struct cursor in = cursor_over(tail.bytes, tail.size);
	struct piece piece;
	if (!format_read_piece(&in, &piece) || piece.kind != PIECE_CLOSING)
		return false;
	segment->end_ns = MAX(segment->end_ns, piece.until_ns);
	return true;
}

static int close_after_crash(struct scan *scan, struct segment_key key, int fd,
			     struct segment *segment)
{
	_cleanup_(buffer_deinit) struct buffer file = { 0 }, closing = { 0 };
	int r = read_at(fd, 0, segment->size, &file);
	if (r < 0)
		return r;
	struct cursor in = cursor_over(file.bytes, file.size);
	struct piece piece;
	unsigned n_damaged = 0;
	uint32_t intact_size = 0;
	format_read_file_header(&in);
	while (format_find_piece(&in, &piece, &n_damaged)) {
		segment->end_ns = MAX(segment->end_ns, piece.until_ns);
		intact_size = file.size - in.left;
	}
	struct segment_name name = format_segment_name(key);
	if (n_damaged > 0)
		log_warning("history file %s has a torn or corrupt piece, which is skipped; the "
			    "rest of it is kept",
			    name.text);
	scan->n_damaged += n_damaged;

	piece = (struct piece){ .kind = PIECE_CLOSING,
				.from_ns = segment->end_ns,
				.until_ns = idle_until(&scan->idle_spans, key, segment->end_ns) };
	format_append_piece(&closing, &piece, NULL);
	_cleanup_close_ int writable = openat(scan->folder, name.text, O_WRONLY | OPEN_FLAGS);
	/* On a full or read-only disk the file stays as it is, and the next start tries again. */
	if (writable >= 0 && write_at(writable, intact_size, &closing) == 0 &&
	    ftruncate(writable, intact_size + (off_t)closing.size) == 0 &&
	    fdatasync(writable) == 0) {
		segment->size = intact_size + closing.size;
		segment->end_ns = piece.until_ns;
	}
	return 0;
}

static int read_segment(struct scan *scan, struct segment_key key, struct segment *segment,
			struct buffer *description)
{
	_cleanup_(buffer_deinit) struct buffer head = { 0 };
	_cleanup_close_ int fd =
		openat(scan->folder, format_segment_name(key).text, O_RDONLY | OPEN_FLAGS);
	if (fd < 0)
		return -errno;
	if (segment->size > FORMAT_SEGMENT_MAX)
		return -EFBIG;
	struct description parsed;
	int r = read_at(fd, 0, MIN(segment->size, FORMAT_DESCRIPTION_MAX), &head);
	r = r ?: read_first_piece(&head, PIECE_DESCRIPTION, description, FORMAT_DESCRIPTION_MAX);
	r = r ?: format_read_description(description, &parsed);
	if (r < 0)
		return r;
	segment->unix_offset_ns = parsed.unix_offset_ns;
	segment->interval_ns = parsed.interval_ns;
	return read_closing(fd, segment) ? 0 : close_after_crash(scan, key, fd, segment);
}

/* A segment that cannot be read is listed as an empty one, so that it is removed in its turn. */
static int scan_file(struct scan *scan, const char *name, struct catalog *catalog)
{
	struct segment_key key;
	struct stat status;
	if (!format_parse_segment_name(name, &key) ||
	    fstatat(scan->folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(status.st_mode))
		return 0;
	_cleanup_(buffer_deinit) struct buffer description = { 0 };
	struct segment segment = {
		.start_ns = key.start_ns,
		.end_ns = key.start_ns,
		.unix_offset_ns = (int64_t)(status.st_mtime * NS_PER_SECOND - key.start_ns),
		.size = MIN(MAX(status.st_size, 1), UINT32_MAX),
	};
	int r = read_segment(scan, key, &segment, &description);
	if (r < 0) {
		log_warning("history file %s is skipped: %s", name,
			    r == -EPROTONOSUPPORT ? "it is in the format of a later nettraced"
			    : r == -EBADMSG	  ? "its start is torn or corrupt"
						  : strerror(-r));
		scan->n_damaged++;
		buffer_clear(&description);
	}
	segment.saved_size = segment.size;
	segment.saved_until_ns = segment.end_ns;
	return catalog_add(catalog, key.history_id, &segment, &description);
}

int folder_scan(int folder, struct catalog *catalog, unsigned *n_damaged)
{
	_cleanup_close_ int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	if (!entries)
		return -errno;
	fd = -1;

	struct scan scan = { .folder = folder };
	load_progress(folder, &scan.idle_spans);
	int r = 0;
	while (r == 0) {
		errno = 0;
		const struct dirent *entry = readdir(entries);
		if (!entry) {
			r = -errno;
			break;
		}
		r = scan_file(&scan, entry->d_name, catalog);
	}
	buffer_deinit(&scan.idle_spans);
	*n_damaged = scan.n_damaged;
	return r;
}
