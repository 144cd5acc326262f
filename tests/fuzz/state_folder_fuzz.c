/* The scan and repair of the state folder, on one segment and one progress file. */
#include "base/log.h"
#include "daemon/recorder/folder.h"
#include "daemon/recorder/scan.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

#define DESCRIBED 'D' /* stands for a valid description, without which a segment is skipped */
#define RAW 'r'
#define PROGRESS_NAME "progress.0"

static const struct segment_key key = { .history_id = 1, .start_ns = 2 };
static char folder_path[] = "/dev/shm/state-fuzz-XXXXXX";
static int folder = -1;

static void remove_folder(void)
{
	unlinkat(folder, format_segment_name(key).text, 0);
	unlinkat(folder, PROGRESS_NAME, 0);
	rmdir(folder_path);
}

static void write_file(const char *name, const struct buffer *bytes)
{
	_cleanup_close_ int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	assert(fd >= 0 && buffer_write_at(bytes, fd, 0) == 0);
}

/* Each part is a kind, a span, a size and contents. They are framed here, for the checksums. */
static void append_part(struct cursor *in, struct buffer *segment, struct buffer *progress)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	uint8_t kind = cursor_u8(in);
	struct chunk chunk = { kind == DESCRIBED ? CHUNK_DESCRIPTION : kind, cursor_u64(in) };
	chunk.until_ns = cursor_u64(in);
	size_t size = cursor_u8(in);
	const uint8_t *bytes = cursor_take(in, size);
	if (kind == DESCRIBED)
		format_append_description(&contents, &(struct description){ .interval_ns = 1 });
	else if (bytes)
		buffer_append(&contents, bytes, size);
	chunk.size = contents.size;
	if (kind == RAW)
		buffer_append(segment, contents.bytes, contents.size);
	else
		format_append_chunk(kind == CHUNK_IDLE ? progress : segment, &chunk,
				    contents.bytes);
}

static struct segment scan(void)
{
	_cleanup_(catalog_deinit) struct catalog catalog = { 0 };
	unsigned n_damaged;
	assert(scan_folder(folder, &catalog, &n_damaged) == 0);
	const struct segment *segment = catalog_find(&catalog, key);
	assert(segment && segment->start_ns <= segment->end_ns);
	return *segment;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (folder < 0) {
		assert(mkdtemp(folder_path) && (folder = folder_open(folder_path)) >= 0);
		atexit(remove_folder);
		log_set_level(LOG_CRIT);
	}
	_cleanup_(buffer_deinit) struct buffer segment = { 0 }, progress = { 0 };
	format_append_file_header(&segment);
	format_append_file_header(&progress);
	for (struct cursor in = cursor_over(data, size); in.left > 0 && !in.failed;)
		append_part(&in, &segment, &progress);
	write_file(format_segment_name(key).text, &segment);
	write_file(PROGRESS_NAME, &progress);

	/* A repair is final: the next start finds what this one did. */
	struct segment first = scan(), second = scan();
	assert(first.end_ns == second.end_ns && first.size == second.size);
	return 0;
}

static void add_part(struct buffer *seed, uint8_t kind, const void *contents, uint8_t size)
{
	buffer_u8(seed, kind);
	buffer_u64(seed, key.start_ns);
	buffer_u64(seed, 10);
	buffer_u8(seed, size);
	buffer_append(seed, contents, size);
	fuzz_seed(seed->bytes, seed->size);
}

void fuzz_add_seeds(void)
{
	_cleanup_(buffer_deinit) struct buffer seed = { 0 };
	struct idle_span span = { key, .from_ns = 10, .until_ns = 20 };
	add_part(&seed, DESCRIBED, "", 0);
	add_part(&seed, CHUNK_SAMPLES, "samples", strlen("samples"));
	add_part(&seed, CHUNK_IDLE, &span, sizeof(span));
	add_part(&seed, RAW, "\xffNTs", strlen("\xffNTs"));
	add_part(&seed, CHUNK_CLOSING, "", 0);
}
