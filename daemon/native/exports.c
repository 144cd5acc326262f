#include "daemon/native/exports.h"

#include "base/hash.h"
#include "base/log.h"
#include "daemon/native/cache.h"
#include "daemon/native/elf_reader.h"
#include "daemon/native/mapped.h"
#include "daemon/native/view.h"

#include <sys/stat.h>

/* Dynamic symbols and relocations lie at the start of a file. */
#define MAX_COPIED_BYTES (UINT64_C(2) << 20)

_Static_assert(NATIVE_MAX_EXPORTS <= ELF_MAX_EXPORTS, "the reader must take every name");

struct search {
	struct native_cache *cache;
	const struct process *process;
	struct elf_reader reader;
	struct elf_request request;
	uint64_t names_hash;
	size_t n_asked, n_failed_readers;
	const struct exporter_visitor *visitor;
	int visitor_result;
};

/* The note for a file without the names. Inodes are reused, so the note includes the path. */
static uint64_t absence_note(const struct search *search, const struct mapping *mapping)
{
	uint64_t hash = hash_string(search->names_hash, mapping->path);
	return hash_mix(hash_mix(hash, mapping->offset), mapping->end - mapping->start) | 1;
}

/* Passes the file to the visitor. -ENOENT if it exports none of the names. */
static int consider(struct search *search, const struct mapping *mapping,
		    const struct elf_exports *exports)
{
	size_t first = 0;
	while (first < search->request.n_names && !exports->addresses[first])
		first++;
	if (first == search->request.n_names)
		return -ENOENT;
	uint64_t base;
	if (code_segments_find_base(&exports->code, mapping->start, mapping->offset,
				    mapping->end - mapping->start, &base) < 0)
		return 0;

	struct native_exporter exporter = { .base = base,
					    .end = base + exports->end,
					    .tls_size = exports->tls_size,
					    .tls_variable = exports->tls_variable };
	for (size_t i = 0; i < search->request.n_names; i++)
		exporter.addresses[i] = exports->addresses[i] ? base + exports->addresses[i] : 0;
	if (exports->tls_module_address)
		exporter.tls_module_address = base + exports->tls_module_address;
	snprintf(exporter.path, sizeof(exporter.path), "%s", mapping->path);
	search->visitor_result = search->visitor->visit(search->visitor->userdata, &exporter);
	return 0;
}

static int ask_reader(struct search *search, int fd, struct buffer *answer)
{
	bool was_used = search->reader.pid != 0;
	int r = elf_reader_ask(&search->reader, &search->request, fd, answer);
	if (r == -ECHILD && was_used) {
		search->n_failed_readers++;
		r = elf_reader_ask(&search->reader, &search->request, fd, answer);
	}
	search->n_failed_readers += r == -ECHILD;
	return r;
}

/* -ENOENT if the file has none of the names. */
static int ask(struct search *search, const struct mapping *mapping, int fd)
{
	_cleanup_(buffer_deinit) struct buffer answer = { 0 };
	int r = ask_reader(search, fd, &answer);
	if (r == -ENOEXEC)
		return -ENOENT;
	if (r == 0 && answer.size != sizeof(struct elf_exports))
		r = -ECHILD;
	if (r < 0) {
		log_warning("cannot read the symbols of %s: %s", mapping->path,
			    elf_reader_strerror(r));
		return r;
	}
	return consider(search, mapping, (const struct elf_exports *)answer.bytes);
}

/* A copy from memory could be forged, so its note applies only to this very address. */
static uint64_t local_key(const struct mapped_code *code)
{
	return hash_mix(code->mapping.inode, code->header);
}

static int search_copy(struct search *search, const struct mapped_code *code, uint64_t note)
{
	_cleanup_(charge_release) struct charge copy = { search->reader.payer, RESOURCE_MEMORY, 0 };
	int r = charge_set(&copy, MAPPED_MAX_COPIED_SEGMENTS * MAX_COPIED_BYTES);
	if (r < 0)
		return r;
	_cleanup_close_ int fd =
		mapped_code_copy(process_memory(search->process), code->header, MAX_COPIED_BYTES);
	r = fd == -ENOEXEC ? -ENOENT : fd < 0 ? fd : ask(search, &code->mapping, fd);
	if (r == -ENOENT || r == -ECHILD)
		cache_remember(search->cache, code->mapping.device, local_key(code), note);
	return r;
}

/*
 * The note goes on the file that was read. A process can put another in the place of the one that
 * it has mapped, and must not hide everybody's runtime by that.
 */
static int search_file(struct search *search, const struct mapped_code *code, uint64_t note, int fd)
{
	struct stat file;
	if (fstat(fd, &file) < 0)
		return -errno;
	if (cache_recall(search->cache, file.st_dev, file.st_ino) == note)
		return -ENOENT;
	int r = ask(search, &code->mapping, fd);
	if (r == -ENOENT)
		cache_remember(search->cache, file.st_dev, file.st_ino, note);
	else if (r == -ECHILD) /* perhaps only a lack of memory: no reason to hide it from others */
		cache_remember(search->cache, code->mapping.device, local_key(code), note);
	return r;
}

static int visit(void *userdata, const struct mapped_code *code)
{
	struct search *search = userdata;
	const struct mapping *mapping = &code->mapping;
	uint64_t note = absence_note(search, mapping);
	const struct exporter_visitor *visitor = search->visitor;
	if (mapping->inode == 0 ||
	    (visitor->skip && visitor->skip(visitor->userdata, mapping->start)) ||
	    cache_recall(search->cache, mapping->device, mapping->inode) == note ||
	    cache_recall(search->cache, mapping->device, local_key(code)) == note)
		return 0;
	if (++search->n_asked > NATIVE_MAX_MODULES)
		return 1;
	if (search->n_failed_readers >= NATIVE_MAX_FAILED_READERS) {
		log_warning(
			"%s and later files of the same process are not searched for a runtime, "
			"as too many before them could not be read",
			mapping->path);
		return 1;
	}

	_cleanup_close_ int fd = process_open_mapping(search->process, mapping);
	int r = fd;
	if (fd >= 0)
		r = search_file(search, code, note, fd);
	else if (mapped_code_needs_copy(fd))
		r = search_copy(search, code, note);
	bool is_no_exporter = r == -ENOENT || r == -ECHILD || r == -EMEDIUMTYPE || r == -EFAULT;
	return r < 0 && !is_no_exporter ? r : search->visitor_result != 0;
}

int native_visit_exporters(struct native_cache *cache, const struct process *process,
			   const char *const *names, size_t n_names,
			   const struct exporter_visitor *visitor)
{
	struct search search = { .cache = cache,
				 .process = process,
				 .reader = { .payer = process_payer(process) },
				 .request = { .question = ELF_ASK_EXPORTS, .n_names = n_names },
				 .visitor = visitor };
	if (n_names > NATIVE_MAX_EXPORTS)
		return -EINVAL;
	for (size_t i = 0; i < n_names; i++) {
		if (strlen(names[i]) >= ELF_EXPORT_NAME_MAX)
			return -EINVAL;
		memcpy(search.request.names[i], names[i], strlen(names[i]) + 1);
		search.names_hash = hash_string(search.names_hash, names[i]);
	}

	int r = mapped_code_visit(process, visit, &search);
	elf_reader_deinit(&search.reader);
	return r < 0 ? r : search.visitor_result;
}
