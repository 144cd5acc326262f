#include "daemon/recorder/scan.h"

#include "base/folders.h"
#include "base/log.h"
#include "daemon/recorder/folder.h"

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
	buffer_read_at(&tail, fd, segment->size - FORMAT_CHUNK_HEADER_SIZE,
		       FORMAT_CHUNK_HEADER_SIZE);
	struct cursor in = cursor_over(tail.bytes, tail.size);
	struct chunk chunk;
	if (!format_read_chunk(&in, &chunk) || chunk.kind != CHUNK_CLOSING)
		return false;
	segment->end_ns = MAX(segment->end_ns, chunk.until_ns);
	return true;
}

static void read_ending(int fd, struct segment *segment)
{
	_cleanup_(buffer_deinit) struct buffer tail = { 0 }, contents = { 0 };
	size_t size = MIN(segment->size, FORMAT_ENDING_MAX + FORMAT_CHUNK_HEADER_SIZE);
	buffer_read_at(&tail, fd, segment->size - size, size);
	struct cursor in = cursor_over(tail.bytes, tail.size);
	struct chunk chunk;
	while (format_find_chunk(&in, &chunk, &(unsigned){ 0 })) {
		if (chunk.kind != CHUNK_ENDING ||
		    format_unpack_chunk(&chunk, &contents, FORMAT_ENDING_MAX) < 0)
			continue;
		struct cursor stored = cursor_over(contents.bytes, contents.size);
		struct values values;
		values_read(&stored, &values);
		segment->has_ending = !stored.failed;
		segment->ending = ending_of_values(&values);
	}
}

static int close_after_crash(struct scan *scan, struct segment_key key, int fd,
			     struct segment *segment)
{
	_cleanup_(buffer_deinit) struct buffer file = { 0 }, closing = { 0 };
	int r = buffer_read_at(&file, fd, 0, segment->size);
	if (r < 0)
		return r;
	struct cursor in = cursor_over(file.bytes, file.size);
	struct chunk chunk;
	unsigned n_damaged = 0;
	uint32_t intact_size = 0;
	format_read_file_header(&in);
	while (format_find_chunk(&in, &chunk, &n_damaged)) {
		segment->end_ns = MAX(segment->end_ns, chunk.until_ns);
		intact_size = file.size - in.left;
	}
	struct segment_name name = format_segment_name(key);
	if (n_damaged > 0)
		log_warning("history file %s has a torn or corrupt chunk, which is skipped; the "
			    "rest of it is kept",
			    name.text);
	scan->n_damaged += n_damaged;

	chunk = (struct chunk){ .kind = CHUNK_CLOSING,
				.from_ns = segment->end_ns,
				.until_ns = idle_until(&scan->idle_spans, key, segment->end_ns) };
	format_append_chunk(&closing, &chunk, NULL);
	_cleanup_close_ int writable =
		openat(scan->folder, name.text, O_WRONLY | FOLDER_OPEN_FLAGS);
	/* On a full or read-only disk the file stays as it is, and the next start tries again. */
	if (writable >= 0 && buffer_write_at(&closing, writable, intact_size) == 0 &&
	    ftruncate(writable, intact_size + (off_t)closing.size) == 0 &&
	    fdatasync(writable) == 0) {
		segment->size = intact_size + closing.size;
		segment->end_ns = chunk.until_ns;
	}
	return 0;
}

static int read_segment(struct scan *scan, struct segment_key key, struct segment *segment,
			struct buffer *description)
{
	_cleanup_(buffer_deinit) struct buffer head = { 0 };
	_cleanup_close_ int fd =
		openat(scan->folder, format_segment_name(key).text, O_RDONLY | FOLDER_OPEN_FLAGS);
	if (fd < 0)
		return -errno;
	if (segment->size > FORMAT_SEGMENT_MAX)
		return -EFBIG;
	struct description parsed;
	int r = buffer_read_at(&head, fd, 0, MIN(segment->size, FORMAT_DESCRIPTION_MAX));
	r = r
		    ?: format_unpack_first_chunk(&head, CHUNK_DESCRIPTION, description,
						 FORMAT_DESCRIPTION_MAX);
	r = r ?: format_read_description(description, &parsed);
	if (r < 0)
		return r;
	segment->unix_offset_ns = parsed.unix_offset_ns;
	segment->interval_ns = parsed.interval_ns;
	read_ending(fd, segment);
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
		.sealed = true,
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

int scan_folder(int folder, struct catalog *catalog, unsigned *n_damaged)
{
	_cleanup_close_ int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	if (!entries)
		return -errno;
	fd = -1;

	struct scan scan = { .folder = folder };
	folder_load_progress(folder, &scan.idle_spans);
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
