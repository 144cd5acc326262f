#include "daemon/recorder/store.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/units.h"
#include "bpf/records.h"
#include "daemon/recorder/eviction.h"
#include "daemon/recorder/scan.h"

/* Choosing one takes a look at every history, on the event loop. */
#define REMOVALS_PER_ROUND 128
/* Set aside for the folder itself, and for the progress files at their largest. */
#define FOLDER_BYTES (16 << 10)
#define PROGRESS_BYTES (2 * sizeof(struct idle_span) * MAX_TARGETS)

/* What one round adds to one segment. */
struct append {
	struct segment_key key;
	struct buffer pieces; /* a list; read by the loop and the worker alike */
	uint64_t until_ns, n_samples;
	struct buffer packed;
	uint32_t offset;
	bool cancelled; /* the segment has gone, or is broken */
	int error;
};

struct round {
	struct job job;
	struct store *store;
	struct map appends; /* by the hash of their keys */
	size_t n_bytes;
	struct buffer idle_spans;
	unsigned progress_turn;
	struct segment_key removals[REMOVALS_PER_ROUND];
	size_t n_removals;
	int error;
};

struct scan_job {
	struct job job;
	struct store *store;
	struct catalog catalog;
	unsigned n_damaged;
	int error;
};

static uint64_t hash_key(struct segment_key key)
{
	return hash_mix(hash_mix(0, key.history_id), key.start_ns);
}

static void round_free(struct round *round)
{
	if (!round)
		return;
	MAP_FOREACH(entry, &round->appends) {
		struct append *append = entry->pointer;
		buffer_deinit(&append->pieces);
		buffer_deinit(&append->packed);
		free(append);
	}
	map_deinit(&round->appends);
	buffer_deinit(&round->idle_spans);
	free(round);
}

static struct round *waiting_round(struct store *store)
{
	if (!store->waiting)
		store->waiting = calloc(1, sizeof(*store->waiting));
	return store->waiting;
}

static struct append *find_append(const struct round *round, struct segment_key key)
{
	return round ? map_get_pointer(&round->appends, hash_key(key)) : NULL;
}

int store_add_piece(struct store *store, struct segment_key key, const struct piece *piece,
		    const void *contents, uint64_t n_samples)
{
	struct round *round = waiting_round(store);
	if (!round)
		return -ENOMEM;
	size_t size = sizeof(*piece) + piece->size;
	if (round->n_bytes + size + (store->writing ? store->writing->n_bytes : 0) >
	    STORE_QUEUE_MAX)
		return -ENOBUFS;
	struct append *append = find_append(round, key);
	if (!append) {
		append = calloc(1, sizeof(*append));
		if (!append || map_put_pointer(&round->appends, hash_key(key), append) < 0) {
			free(append);
			return -ENOMEM;
		}
		append->key = key;
		round->n_bytes += sizeof(*append);
	}
	if (!buffer_reserve(&append->pieces, size))
		return -ENOMEM;
	piece_list_append(&append->pieces, piece, contents);
	append->until_ns = piece->until_ns;
	append->n_samples += n_samples;
	round->n_bytes += size;
	return 0;
}

void store_add_idle_span(struct store *store, const struct idle_span *span)
{
	/* Behind a round that is overdue, they would only pile up. */
	if (!store->round_wanted && waiting_round(store))
		buffer_append(&store->waiting->idle_spans, span, sizeof(*span));
}

void store_copy_unsaved(const struct store *store, struct segment_key key, struct buffer *list)
{
	const struct round *rounds[] = { store->writing, store->waiting };
	for (size_t i = 0; i < ARRAY_SIZE(rounds); i++) {
		const struct append *append = find_append(rounds[i], key);
		if (append)
			buffer_append(list, append->pieces.bytes, append->pieces.size);
	}
}

static void compress_round(struct job *job)
{
	struct round *round = CONTAINER_OF(job, struct round, job);
	MAP_FOREACH(entry, &round->appends) {
		struct append *append = entry->pointer;
		struct cursor list = cursor_over(append->pieces.bytes, append->pieces.size);
		struct piece piece;
		for (const void *contents; piece_list_take(&list, &piece, &contents);) {
			if (piece.kind == PIECE_DESCRIPTION)
				format_append_file_header(&append->packed);
			format_append_piece(&append->packed, &piece, contents);
		}
	}
}

static void write_round(struct job *job)
{
	struct round *round = CONTAINER_OF(job, struct round, job);
	int folder = round->store->folder;
	for (size_t i = 0; i < round->n_removals; i++) {
		int r = folder_remove(folder, round->removals[i]);
		if (r < 0)
			log_warning("cannot remove history file %s: %s; remove it by hand",
				    format_segment_name(round->removals[i]).text, strerror(-r));
	}
	MAP_FOREACH(entry, &round->appends) {
		struct append *append = entry->pointer;
		if (!append->cancelled)
			append->error =
				folder_append(folder, append->key, append->offset, &append->packed);
	}
	MAP_FOREACH(entry, &round->appends) {
		struct append *append = entry->pointer;
		if (!append->cancelled && append->error == 0)
			append->error = folder_sync(folder, append->key, append->offset);
	}
	if (round->idle_spans.size > 0)
		round->error =
			folder_save_progress(folder, round->progress_turn, &round->idle_spans);
}

static void note_outcome(struct store *store, int error)
{
	if (error && !store->counters.error)
		log_warning("recording is paused: cannot write to %s: %s; make room there or mend "
			    "the disk, and it resumes by itself",
			    store->path, strerror(error));
	else if (!error && store->counters.error)
		log_info("recording has resumed");
	store->counters.error = error;
}

/* Returns whether the disk is to blame for a failure, rather than someone moving the file. */
static bool commit(struct store *store, const struct append *append)
{
	struct segment *segment = catalog_find(&store->catalog, append->key);
	if (append->cancelled || append->error < 0)
		store->counters.n_dropped += append->n_samples;
	if (append->cancelled)
		return false;
	if (append->error == 0) {
		segment->saved_size = segment->size;
		segment->saved_until_ns = append->until_ns;
		store->counters.n_samples += append->n_samples;
		store->counters.n_bytes_written += append->packed.size;
		return false;
	}
	segment->broken = true;
	segment->end_ns = segment->saved_until_ns;
	catalog_resize(&store->catalog, append->key, segment->saved_size);
	if (append->offset == 0 || append->error == -ENOENT)
		catalog_remove(&store->catalog, append->key);
	return append->offset == 0 || (append->error != -ENOENT && append->error != -ESTALE);
}

static void become_idle(struct store *store)
{
	store->busy = false;
	if (store->round_wanted)
		store_save(store);
	else
		store->idle(store);
}

static void end_round(struct job *job)
{
	struct round *round = CONTAINER_OF(job, struct round, job);
	struct store *store = round->store;
	MAP_FOREACH(entry, &round->appends) {
		const struct append *append = entry->pointer;
		if (commit(store, append))
			round->error = append->error;
	}
	if (round->appends.count > 0 || round->error < 0)
		note_outcome(store, -round->error);
	store->round_wanted |= round->n_removals == REMOVALS_PER_ROUND;
	round_free(TAKE_PTR(store->writing));
	become_idle(store);
}

static void choose_removals(struct store *store, struct round *round)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t overhead = FOLDER_BYTES + MIN(PROGRESS_BYTES, store->max_bytes / 16);
	struct segment_key key;
	while (round->n_removals < REMOVALS_PER_ROUND &&
	       eviction_choose(&store->catalog, store->max_bytes - MIN(overhead, store->max_bytes),
			       now - MIN(now, store->max_age_ns), &key)) {
		catalog_remove(&store->catalog, key);
		round->removals[round->n_removals++] = key;
		struct append *append = find_append(round, key);
		if (append && !append->cancelled) {
			append->cancelled = true;
			log_warning("a history of %s has no room for the last few seconds of every "
				    "target; raise history-size",
				    units_size(store->max_bytes).text);
		}
	}
}

static void plan_round(struct job *job)
{
	struct round *round = CONTAINER_OF(job, struct round, job);
	struct store *store = round->store;
	MAP_FOREACH(entry, &round->appends) {
		struct append *append = entry->pointer;
		const struct segment *segment = catalog_find(&store->catalog, append->key);
		append->cancelled = !segment || segment->broken;
		if (append->cancelled)
			continue;
		append->offset = segment->size;
		catalog_resize(&store->catalog, append->key, segment->size + append->packed.size);
	}
	if (store->max_bytes > 0)
		choose_removals(store, round);
	if (round->idle_spans.size > 0)
		round->progress_turn = store->n_progress_turns++;
	round->job = (struct job){ .run = write_round, .done = end_round };
	workers_submit(store->workers, &round->job);
}

void store_save(struct store *store)
{
	store->round_wanted = store->busy;
	if (store->busy)
		return;
	if (!waiting_round(store)) {
		store->idle(store);
		return;
	}
	struct round *round = store->writing = TAKE_PTR(store->waiting);
	store->busy = true;
	round->store = store;
	if (round->appends.count == 0) {
		plan_round(&round->job);
		return;
	}
	round->job = (struct job){ .run = compress_round, .done = plan_round };
	workers_submit(store->workers, &round->job);
}

static void scan(struct job *job)
{
	struct scan_job *scan = CONTAINER_OF(job, struct scan_job, job);
	scan->error = scan_folder(scan->store->folder, &scan->catalog, &scan->n_damaged);
}

static void end_scan(struct job *job)
{
	struct scan_job *scan = CONTAINER_OF(job, struct scan_job, job);
	struct store *store = scan->store;
	int r = catalog_merge(&store->catalog, &scan->catalog) ?: scan->error;
	if (r < 0)
		log_warning("cannot list all history in %s: %s; what was missed is neither served "
			    "nor removed until the daemon is restarted",
			    store->path, strerror(-r));
	store->counters.n_damaged += scan->n_damaged;
	store->loaded = true;
	catalog_deinit(&scan->catalog);
	free(scan);
	become_idle(store);
}

int store_init(struct store *store, struct workers *workers, const char *path,
	       void (*idle)(struct store *store))
{
	*store = (struct store){ .folder = folder_open(path), .workers = workers, .idle = idle };
	if (store->folder < 0)
		return store->folder;
	store->path = strdup(path);
	struct scan_job *job = store->path ? calloc(1, sizeof(*job)) : NULL;
	if (!job)
		return -ENOMEM;
	*job = (struct scan_job){ .job = { .run = scan, .done = end_scan }, .store = store };
	store->busy = true;
	workers_submit(workers, &job->job);
	return 0;
}

void store_deinit(struct store *store)
{
	round_free(store->waiting);
	catalog_deinit(&store->catalog);
	closep(&store->folder);
	free(store->path);
}
