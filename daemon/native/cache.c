#include "daemon/native/cache.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"
#include "daemon/native/elf_reader.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <sys/stat.h>

/* The last few unused files are kept, so that a run of short-lived processes is cheap. */
#define IDLE_MAX_BYTES (4 << 20)
#define IDLE_MAX_NS (60 * NS_PER_SECOND)

#define BUILDING 1

struct build {
	LIST_ENTRY(build) link;
	unsigned n_references;
	struct buffer bytes;
	struct tables tables;
	struct line_table lines; /* instead of the tables, for ELF_ASK_LINES */
	struct charge memory;
};

struct file_key {
	uint64_t device, inode, size, question;
	struct timespec changed;
};

struct cached_file {
	TAILQ_ENTRY(cached_file) link; /* the most recently released come first */
	struct file_key key;
	unsigned n_references;
	uint64_t released_ns;
	int result; /* BUILDING while its first user builds the tables */
	struct build *build;
};

/* A thread that builds one file's lines. */
struct line_job {
	struct native_cache *cache;
	struct cached_file *file; /* NULL while it is free */
	struct payer payer;
	int fd;
	pthread_t thread;
	bool needs_join;
};

struct native_cache {
	pthread_mutex_t lock;
	pthread_cond_t built;
	TAILQ_HEAD(, cached_file) files;
	LIST_HEAD(, build) builds;
	size_t n_bytes;
	uint64_t seed;
	struct map notes;
	struct kernel_symbols *kernel;
	struct line_job line_jobs[CACHE_MAX_LINE_JOBS];
	_Atomic bool is_ending;
};

int native_cache_new(struct native_cache **out)
{
	_cleanup_(native_cache_freep) struct native_cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return -ENOMEM;
	pthread_mutex_init(&cache->lock, NULL);
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&cache->built, &attributes);
	pthread_condattr_destroy(&attributes);
	TAILQ_INIT(&cache->files);
	if (getrandom(&cache->seed, sizeof(cache->seed), 0) < 0)
		return -errno;
	const char *symbols_path = kernel_symbols_are_on_stdin() ? NULL : KERNEL_SYMBOLS_PATH;
	int r = kernel_symbols_new(&cache->kernel, symbols_path, "/proc/modules");
	if (r < 0)
		return r;
	*out = TAKE_PTR(cache);
	return 0;
}

static void build_free(struct build *build)
{
	buffer_deinit(&build->bytes);
	charge_release(&build->memory);
	free(build);
}
DEFINE_CLEANUP(struct build *, build_free)

static void remove_file(struct native_cache *cache, struct cached_file *file)
{
	if (file->build && --file->build->n_references == 0) {
		cache->n_bytes -= file->build->bytes.size;
		LIST_REMOVE(file->build, link);
		build_free(file->build);
	}
	TAILQ_REMOVE(&cache->files, file, link);
	free(file);
}

void native_cache_free(struct native_cache *cache)
{
	if (!cache)
		return;
	cache->is_ending = true;
	for (size_t i = 0; i < CACHE_MAX_LINE_JOBS; i++)
		if (cache->line_jobs[i].needs_join)
			pthread_join(cache->line_jobs[i].thread, NULL);
	while (!TAILQ_EMPTY(&cache->files))
		remove_file(cache, TAILQ_FIRST(&cache->files));
	kernel_symbols_free(cache->kernel);
	map_deinit(&cache->notes);
	pthread_cond_destroy(&cache->built);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

static void trim_idle_files(struct native_cache *cache)
{
	size_t n_bytes = 0;
	uint64_t now = clock_now();
	for (struct cached_file *file = TAILQ_FIRST(&cache->files), *next; file; file = next) {
		next = TAILQ_NEXT(file, link);
		if (file->n_references > 0)
			continue;
		if (file->result < 0 || now - file->released_ns > IDLE_MAX_NS ||
		    n_bytes + cached_file_size(file) > IDLE_MAX_BYTES)
			remove_file(cache, file);
		else
			n_bytes += cached_file_size(file);
	}
}

/* Called with the lock held. */
static void drop_reference(struct native_cache *cache, struct cached_file *file)
{
	if (--file->n_references == 0) {
		file->released_ns = clock_now();
		TAILQ_REMOVE(&cache->files, file, link);
		TAILQ_INSERT_HEAD(&cache->files, file, link);
		trim_idle_files(cache);
	}
}

void cache_release(struct native_cache *cache, struct cached_file *file)
{
	if (!file)
		return;
	pthread_mutex_lock(&cache->lock);
	drop_reference(cache, file);
	pthread_mutex_unlock(&cache->lock);
}

static int build_new(struct build **out, struct elf_reader *reader, int fd,
		     enum elf_question question)
{
	_cleanup_(build_freep) struct build *build = calloc(1, sizeof(*build));
	if (!build)
		return -ENOMEM;
	build->memory = (struct charge){ reader->payer, RESOURCE_MEMORY, 0 };
	struct elf_request request = { .question = question };
	int r = elf_reader_ask(reader, &request, fd, &build->bytes);
	elf_reader_deinit(reader);
	if (r == 0)
		r = charge_set(&build->memory, build->bytes.size);
	if (r == 0 && question == ELF_ASK_LINES)
		r = line_table_parse(&build->lines, build->bytes.bytes, build->bytes.size);
	else if (r == 0)
		r = tables_parse(&build->tables, build->bytes.bytes, build->bytes.size);
	if (r == 0)
		*out = TAKE_PTR(build);
	return r;
}

/* Takes *fresh unless it has an equal. Tables begin with the build id, so most differ at once. */
static void attach_build(struct native_cache *cache, struct cached_file *file, struct build **fresh)
{
	const struct buffer *bytes = &(*fresh)->bytes;
	struct build *build;
	LIST_FOREACH(build, &cache->builds, link)
		if (!build->tables.header == !(*fresh)->tables.header &&
		    build->bytes.size == bytes->size &&
		    !memcmp(build->bytes.bytes, bytes->bytes, bytes->size))
			break;
	if (!build) {
		cache->n_bytes += bytes->size;
		build = TAKE_PTR(*fresh);
		LIST_INSERT_HEAD(&cache->builds, build, link);
	}
	build->n_references++;
	file->build = build;
}

/* Called with the lock held. The file is listed as being built, and has one reference. */
static struct cached_file *list_file(struct native_cache *cache, const struct file_key *key)
{
	struct cached_file *file = malloc(sizeof(*file));
	if (!file)
		return NULL;
	*file = (struct cached_file){ .key = *key, .n_references = 1, .result = BUILDING };
	TAILQ_INSERT_HEAD(&cache->files, file, link);
	return file;
}

/* Called with the lock held, which it lets go of while the reader process runs. */
static void build_file(struct native_cache *cache, struct cached_file *file,
		       struct elf_reader *reader, int fd)
{
	pthread_mutex_unlock(&cache->lock);
	_cleanup_(build_freep) struct build *build = NULL;
	int r = build_new(&build, reader, fd, (enum elf_question)file->key.question);
	pthread_mutex_lock(&cache->lock);

	file->result = r;
	if (r == 0)
		attach_build(cache, file, &build);
	pthread_cond_broadcast(&cache->built);
}

/* Called with the lock held. Adds a reference. */
static struct cached_file *look_up(struct native_cache *cache, const struct file_key *key)
{
	struct cached_file *file;
	TAILQ_FOREACH(file, &cache->files, link)
		if (file->result != -EDQUOT && !memcmp(&file->key, key, sizeof(*key)))
			break;
	if (file)
		file->n_references++;
	return file;
}

/*
 * Called with the lock held. Waits while another caller builds the tables. If that caller's user
 * has no room for them, the result is NULL, so that one user's shortage does not fail another.
 */
static struct cached_file *find_file(struct native_cache *cache, const struct file_key *key)
{
	struct cached_file *file = look_up(cache, key);
	if (!file)
		return NULL;
	while (file->result == BUILDING)
		pthread_cond_wait(&cache->built, &cache->lock);
	if (file->result != -EDQUOT)
		return file;
	file->n_references--;
	return NULL;
}

static struct file_key key_of(const struct stat *status, uint64_t question)
{
	return (struct file_key){ status->st_dev, status->st_ino, (uint64_t)status->st_size,
				  question, status->st_ctim };
}

int cache_acquire(struct native_cache *cache, struct payer payer, int fd,
		  enum elf_question question, struct cached_file **out)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return -errno;
	struct file_key key = key_of(&status, question);
	_cleanup_(elf_reader_deinit) struct elf_reader reader = { .payer = payer };

	pthread_mutex_lock(&cache->lock);
	trim_idle_files(cache);
	struct cached_file *file = find_file(cache, &key);
	if (!file) {
		/* The wait comes before the file is listed, or other users would wait with us. */
		pthread_mutex_unlock(&cache->lock);
		int r = elf_reader_wait_for_turn(&reader);
		if (r < 0)
			return r;
		pthread_mutex_lock(&cache->lock);
		file = find_file(cache, &key);
		if (!file && (file = list_file(cache, &key)))
			build_file(cache, file, &reader, fd);
	}
	int r = file ? file->result : -ENOMEM;
	pthread_mutex_unlock(&cache->lock);

	if (r < 0)
		cache_release(cache, file);
	else
		*out = file;
	return r;
}

static void *run_line_job(void *userdata)
{
	struct line_job *job = userdata;
	struct native_cache *cache = job->cache;
	struct elf_reader reader = { .payer = job->payer, .cancelled = &cache->is_ending };
	pthread_mutex_lock(&cache->lock);
	build_file(cache, job->file, &reader, job->fd);
	closep(&job->fd);
	drop_reference(cache, TAKE_PTR(job->file));
	pthread_mutex_unlock(&cache->lock);
	return NULL;
}

/* Called with the lock held. */
static int start_line_job(struct native_cache *cache, struct payer payer,
			  const struct file_key *key, int fd, struct cached_file **out)
{
	struct line_job *job = NULL;
	for (size_t i = 0; i < CACHE_MAX_LINE_JOBS; i++) {
		if (!cache->line_jobs[i].file)
			job = &cache->line_jobs[i];
		else if (cache->line_jobs[i].payer.uid == payer.uid)
			return -EBUSY;
	}
	if (!job)
		return -EBUSY;
	if (TAKE(job->needs_join, false))
		pthread_join(job->thread, NULL);

	_cleanup_close_ int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	struct cached_file *file = copy >= 0 ? list_file(cache, key) : NULL;
	if (!file)
		return -errno;
	*job = (struct line_job){ .cache = cache, .file = file, .payer = payer, .fd = copy };
	int error = pthread_create(&job->thread, NULL, run_line_job, job);
	if (error) {
		remove_file(cache, TAKE_PTR(job->file));
		return -error;
	}
	TAKE_FD(copy);
	job->needs_join = true;
	file->n_references++;
	*out = file;
	return 0;
}

int cache_request_lines(struct native_cache *cache, struct payer payer, int fd,
			const struct cached_file *tables, struct cached_file **out)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return -errno;
	struct file_key key = key_of(&status, tables->key.question);
	if (memcmp(&key, &tables->key, sizeof(key)) != 0)
		return -ESTALE;
	key.question = ELF_ASK_LINES;

	pthread_mutex_lock(&cache->lock);
	*out = look_up(cache, &key);
	int r = *out ? 0 : start_line_job(cache, payer, &key, fd, out);
	pthread_mutex_unlock(&cache->lock);
	return r;
}

int cache_wait_for_lines(struct native_cache *cache, const struct cached_file *file,
			 uint64_t until_ns)
{
	struct timespec until = { (time_t)(until_ns / NS_PER_SECOND),
				  (long)(until_ns % NS_PER_SECOND) };
	pthread_mutex_lock(&cache->lock);
	while (file->result == BUILDING && clock_now() < until_ns)
		pthread_cond_timedwait(&cache->built, &cache->lock, &until);
	int r = file->result == BUILDING ? -EINPROGRESS : file->result;
	pthread_mutex_unlock(&cache->lock);
	return r;
}

const struct line_table *cached_file_lines(const struct cached_file *file)
{
	return &file->build->lines;
}

const struct tables *cached_file_tables(const struct cached_file *file)
{
	return &file->build->tables;
}

size_t cached_file_size(const struct cached_file *file)
{
	return file ? file->build->bytes.size : 0;
}

size_t cache_size(struct native_cache *cache)
{
	pthread_mutex_lock(&cache->lock);
	size_t n_bytes = cache->n_bytes;
	pthread_mutex_unlock(&cache->lock);
	return n_bytes;
}

static uint64_t note_key(const struct native_cache *cache, dev_t device, uint64_t inode)
{
	return hash_mix(hash_mix(hash_mix(cache->seed, device), cache->seed), inode);
}

void cache_remember(struct native_cache *cache, dev_t device, uint64_t inode, uint64_t note)
{
	pthread_mutex_lock(&cache->lock);
	if (cache->notes.count >= CACHE_MAX_REMEMBERED)
		map_clear(&cache->notes);
	map_put(&cache->notes, note_key(cache, device, inode), note);
	pthread_mutex_unlock(&cache->lock);
}

uint64_t cache_recall(struct native_cache *cache, dev_t device, uint64_t inode)
{
	pthread_mutex_lock(&cache->lock);
	uint64_t note = map_get(&cache->notes, note_key(cache, device, inode));
	pthread_mutex_unlock(&cache->lock);
	return note;
}

void native_cache_load_kernel(struct native_cache *cache)
{
	kernel_symbols_load(cache->kernel);
}

struct kernel_symbols *cache_kernel_symbols(struct native_cache *cache)
{
	return cache->kernel;
}
