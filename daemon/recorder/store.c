#include "daemon/recorder/store.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/units.h"
#include "bpf/records.h"
#include "daemon/recorder/eviction.h"
#include "daemon/recorder/scan.h"

#include <signal.h>

/* Choosing a segment to remove walks every history on the event loop, so a flush has a limit. */
#define REMOVALS_PER_FLUSH 128
/* Set aside for the folder itself, and for the progress files at their largest. */
#define FOLDER_BYTES (16 << 10)
#define PROGRESS_BYTES (2 * sizeof(struct idle_span) * MAX_TARGETS)

/* What one flush adds to one segment. */
struct append {
	struct segment_key key;
	struct buffer chunks; /* a list; read by the loop and the worker alike */
	uint64_t until_ns, n_samples;
	struct buffer packed;
	uint32_t offset;
	bool cancelled; /* the segment has gone, or is sealed */
	int error;
};

struct flush {
	struct job job;
	struct store *store;
	struct map appends; /* by the hash of their keys */
	size_t n_bytes;
	struct buffer idle_spans;
	unsigned progress_turn;
	struct segment_key removals[REMOVALS_PER_FLUSH];
	size_t n_removals;
	int error;

	/* What the first step found out about the folder. */
	bool scans, reopened;
	int reopen_error, scan_error;
	struct catalog scanned;
	unsigned n_damaged;
};

static uint64_t hash_key(struct segment_key key)
{
	return hash_mix(hash_mix(0, key.history_id), key.start_ns);
}

static void flush_free(struct flush *flush)
{
	if (!flush)
		return;
	MAP_FOREACH(entry, &flush->appends) {
		struct append *append = entry->pointer;
		buffer_deinit(&append->chunks);
		buffer_deinit(&append->packed);
		free(append);
	}
	map_deinit(&flush->appends);
	buffer_deinit(&flush->idle_spans);
	catalog_deinit(&flush->scanned);
	free(flush);
}

static struct flush *waiting_flush(struct store *store)
{
	if (!store->waiting)
		store->waiting = calloc(1, sizeof(*store->waiting));
	return store->waiting;
}

static struct append *find_append(const struct flush *flush, struct segment_key key)
{
	return flush ? map_get_pointer(&flush->appends, hash_key(key)) : NULL;
}

int store_add_chunk(struct store *store, struct segment_key key, const struct chunk *chunk,
		    const void *contents, uint64_t n_samples)
{
	struct flush *flush = waiting_flush(store);
	if (!flush)
		return -ENOMEM;
	size_t size = sizeof(*chunk) + chunk->size;
	if (flush->n_bytes + size + (store->writing ? store->writing->n_bytes : 0) >
	    STORE_QUEUE_MAX)
		return -ENOBUFS;
	struct append *append = find_append(flush, key);
	if (!append) {
		append = calloc(1, sizeof(*append));
		if (!append || map_put_pointer(&flush->appends, hash_key(key), append) < 0) {
			free(append);
			return -ENOMEM;
		}
		append->key = key;
		flush->n_bytes += sizeof(*append);
	}
	if (!buffer_reserve(&append->chunks, size))
		return -ENOMEM;
	chunk_list_append(&append->chunks, chunk, contents);
	append->until_ns = chunk->until_ns;
	append->n_samples += n_samples;
	flush->n_bytes += size;
	return 0;
}

void store_add_idle_span(struct store *store, const struct idle_span *span)
{
	/* While a flush is overdue, spans would only pile up; the next ones replace them anyway. */
	if (!store->flush_wanted && waiting_flush(store))
		buffer_append(&store->waiting->idle_spans, span, sizeof(*span));
}

void store_copy_unsaved(const struct store *store, struct segment_key key, struct buffer *list)
{
	const struct flush *flushes[] = { store->writing, store->waiting };
	for (size_t i = 0; i < ARRAY_SIZE(flushes); i++) {
		const struct append *append = find_append(flushes[i], key);
		if (append)
			buffer_append(list, append->chunks.bytes, append->chunks.size);
	}
}

static void check_folder(struct flush *flush)
{
	const struct store *store = flush->store;
	int r = folder_reopen(store->folder, store->path);
	flush->reopen_error = MIN(r, 0);
	flush->reopened = r > 0;
	flush->scans |= flush->reopened;
	if (flush->scans)
		flush->scan_error = scan_folder(store->folder, &flush->scanned, &flush->n_damaged);
}

static void prepare_flush(struct job *job)
{
	struct flush *flush = CONTAINER_OF(job, struct flush, job);
	check_folder(flush);
	MAP_FOREACH(entry, &flush->appends) {
		struct append *append = entry->pointer;
		struct cursor list = cursor_over(append->chunks.bytes, append->chunks.size);
		struct chunk chunk;
		for (const void *contents; chunk_list_take(&list, &chunk, &contents);) {
			if (chunk.kind == CHUNK_DESCRIPTION)
				format_append_file_header(&append->packed);
			format_append_chunk(&append->packed, &chunk, contents);
		}
	}
}

static void write_flush(struct job *job)
{
	struct flush *flush = CONTAINER_OF(job, struct flush, job);
	int folder = flush->store->folder;
	for (size_t i = 0; i < flush->n_removals; i++) {
		int r = folder_remove(folder, flush->removals[i]);
		if (r < 0)
			log_warning("cannot remove history file %s: %s; remove it by hand",
				    format_segment_name(flush->removals[i]).text, strerror(-r));
	}
	MAP_FOREACH(entry, &flush->appends) {
		struct append *append = entry->pointer;
		if (!append->cancelled)
			append->error =
				folder_append(folder, append->key, append->offset, &append->packed);
	}
	MAP_FOREACH(entry, &flush->appends) {
		struct append *append = entry->pointer;
		if (!append->cancelled && append->error == 0)
			append->error = folder_sync(folder, append->key, append->offset);
	}
	if (flush->idle_spans.size > 0)
		flush->error =
			folder_save_progress(folder, flush->progress_turn, &flush->idle_spans);
}

static const char *cure_for(int error)
{
	switch (error) {
	case EBUSY:
		return "stop the other nettraced that uses it, and recording resumes by itself";
	case EROFS:
	case EACCES:
	case EPERM:
	case ENOENT:
	case ENOTDIR:
		return "make it a folder that the daemon may write to, and it resumes by itself";
	default:
		return "make room there or mend the disk, and it resumes by itself";
	}
}

/* The unit may write only in the folder that systemd made and bound at the service's start. */
static bool needs_restart(const struct store *store, int error)
{
	return error == EROFS && store->lost_folder &&
	       !strcmp(getenv("STATE_DIRECTORY") ?: "", store->path);
}

static void note_outcome(struct store *store, int error)
{
	if (error != store->counters.error && needs_restart(store, error)) {
		log_error(
			"%s was deleted, and the service may not write to a new one; stopping, so "
			"that systemd starts the daemon afresh",
			store->path);
		kill(getpid(), SIGTERM);
	} else if (error && error != store->counters.error) {
		log_warning("recording is paused: cannot write to %s: %s; %s", store->path,
			    strerror(error), cure_for(error));
	} else if (!error && store->counters.error) {
		log_info("recording has resumed");
	}
	store->counters.error = error;
}

/* Enters an append in the catalog. True if it failed for the disk, not for a file moved away. */
static bool commit(struct store *store, const struct append *append)
{
	struct segment *segment = catalog_find(&store->catalog, append->key);
	if (append->cancelled || append->error < 0 || !segment)
		store->counters.n_dropped += append->n_samples;
	if (append->cancelled)
		return false;
	bool blames_disk =
		append->error < 0 &&
		(append->offset == 0 || (append->error != -ENOENT && append->error != -ESTALE));
	if (!segment) /* its file was deleted during the write */
		return blames_disk;
	if (append->error == 0) {
		segment->saved_size = segment->size;
		segment->saved_until_ns = append->until_ns;
		store->counters.n_samples += append->n_samples;
		store->counters.n_bytes_written += append->packed.size;
		return false;
	}
	segment->sealed = true;
	segment->end_ns = segment->saved_until_ns;
	catalog_resize(&store->catalog, append->key, segment->saved_size);
	if (append->offset == 0 || append->error == -ENOENT)
		catalog_remove(&store->catalog, append->key);
	return blames_disk;
}

static void end_flush(struct job *job)
{
	struct flush *flush = CONTAINER_OF(job, struct flush, job);
	struct store *store = flush->store;
	MAP_FOREACH(entry, &flush->appends) {
		const struct append *append = entry->pointer;
		if (commit(store, append))
			flush->error = append->error;
	}
	if (flush->appends.count > 0 || flush->error < 0)
		note_outcome(store, flush->error ? -(flush->reopen_error ?: flush->error) : 0);
	store->flush_wanted |= flush->n_removals == REMOVALS_PER_FLUSH;
	store->warned_of_removal = false;
	flush_free(TAKE_PTR(store->writing));
	if (store->flush_wanted)
		store_save(store);
	store->flushed(store);
}

static void choose_removals(struct store *store, struct flush *flush)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t overhead = FOLDER_BYTES + MIN(PROGRESS_BYTES, store->max_bytes / 16);
	struct segment_key key;
	while (flush->n_removals < REMOVALS_PER_FLUSH &&
	       eviction_choose(&store->catalog, store->max_bytes - MIN(overhead, store->max_bytes),
			       now - MIN(now, store->max_age_ns), &key)) {
		catalog_remove(&store->catalog, key);
		flush->removals[flush->n_removals++] = key;
		struct append *append = find_append(flush, key);
		if (append && !append->cancelled) {
			append->cancelled = true;
			log_warning("a history of %s has no room for the last few seconds of every "
				    "target; raise history-size",
				    units_size(store->max_bytes).text);
		}
	}
}

static int on_folder_changed(sd_event_source *source, const struct inotify_event *change,
			     void *userdata)
{
	struct store *store = userdata;
	struct segment_key key;
	if (change->mask & (IN_Q_OVERFLOW | IN_MOVE_SELF)) {
		store->needs_scan |= (change->mask & IN_Q_OVERFLOW) != 0;
		store_save(store);
	}
	/* The store's own removals have left the catalog already, and so find nothing here. */
	if (change->len == 0 || !format_parse_segment_name(change->name, &key))
		return 0;
	const struct segment *segment = catalog_find(&store->catalog, key);
	if (!segment || segment->size == 0)
		return 0;
	catalog_remove(&store->catalog, key);
	if (!TAKE(store->warned_of_removal, true))
		log_warning("another program has removed history from %s", store->path);
	return 0;
}

static void watch_folder(struct store *store)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", store->folder);
	store->watch = sd_event_source_disable_unref(store->watch);
	int r = sd_event_add_inotify(store->event, &store->watch, path,
				     IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF, on_folder_changed,
				     store);
	if (r < 0)
		log_warning("cannot watch %s: %s; history that is deleted by hand will still be "
			    "counted, unless you raise fs.inotify.max_user_instances and restart",
			    store->path, strerror(-r));
}

static void adopt_scan(struct store *store, const struct flush *flush)
{
	if (flush->reopened) {
		log_warning("the state folder %s was deleted or replaced; recording goes on in the "
			    "one that is there now",
			    store->path);
		watch_folder(store);
	}
	catalog_remove_saved(&store->catalog);
	int r = catalog_merge(&store->catalog, &flush->scanned) ?: flush->scan_error;
	if (r < 0)
		log_warning("cannot list all history in %s: %s; what was missed is neither served "
			    "nor removed until the daemon is restarted",
			    store->path, strerror(-r));
	store->counters.n_damaged += flush->n_damaged;
	store->loaded = true;
}

static void plan_flush(struct job *job)
{
	struct flush *flush = CONTAINER_OF(job, struct flush, job);
	struct store *store = flush->store;
	store->lost_folder |= flush->reopened || flush->reopen_error < 0;
	if (flush->scans)
		adopt_scan(store, flush);
	MAP_FOREACH(entry, &flush->appends) {
		struct append *append = entry->pointer;
		const struct segment *segment = catalog_find(&store->catalog, append->key);
		append->cancelled = !segment || segment->sealed;
		if (append->cancelled)
			continue;
		append->offset = segment->size;
		catalog_resize(&store->catalog, append->key, segment->size + append->packed.size);
	}
	if (store->max_bytes > 0)
		choose_removals(store, flush);
	if (flush->idle_spans.size > 0)
		flush->progress_turn = store->n_progress_turns++;
	flush->job = (struct job){ .run = write_flush, .done = end_flush };
	workers_submit(store->workers, &flush->job);
}

void store_save(struct store *store)
{
	store->flush_wanted = store->writing != NULL;
	if (store->writing || !waiting_flush(store))
		return;
	struct flush *flush = store->writing = TAKE_PTR(store->waiting);
	flush->store = store;
	flush->scans = TAKE(store->needs_scan, false);
	flush->job = (struct job){ .run = prepare_flush, .done = plan_flush };
	workers_submit(store->workers, &flush->job);
}

int store_init(struct store *store, sd_event *event, struct workers *workers, const char *path,
	       void (*flushed)(struct store *store))
{
	*store = (struct store){ .folder = folder_open(path),
				 .event = event,
				 .workers = workers,
				 .flushed = flushed,
				 .needs_scan = true };
	if (store->folder < 0)
		return store->folder;
	store->path = strdup(path);
	if (!store->path || !waiting_flush(store))
		return -ENOMEM;
	watch_folder(store);
	store_save(store);
	return 0;
}

void store_deinit(struct store *store)
{
	sd_event_source_disable_unref(store->watch);
	flush_free(store->waiting);
	catalog_deinit(&store->catalog);
	closep(&store->folder);
	free(store->path);
}
