#include "daemon/native/debug_file.h"

#include "base/hash.h"
#include "base/log.h"
#include "daemon/native/elf_reader.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>

#define DEBUG_FOLDER "/usr/lib/debug"

struct search {
	struct native_cache *cache;
	const struct process *process;
	const char *module_path;
	const struct tables_header *module;
	uint64_t *next_reject; /* of the place that is tried next */
	struct cached_file *found;
	int shortage;
};

static bool belongs_to(const struct tables_header *debug, const struct tables_header *module)
{
	if (debug->build_id_size != module->build_id_size)
		return false;
	if (module->build_id_size > 0)
		return !memcmp(debug->build_id, module->build_id, module->build_id_size);
	return module->debug_link[0] && debug->crc == module->crc;
}

/* Returns whether the file is of no use, however often it is read. */
static bool read_file(struct search *search, int fd, const char *path)
{
	struct cached_file *file;
	int r = cache_acquire(search->cache, process_payer(search->process), fd,
			      ELF_ASK_DEBUG_TABLES, &file);
	if (elf_reader_may_recover(r)) {
		search->shortage = r;
		return false;
	}
	if (r < 0) {
		log_warning("ignoring the debug file %s: %s", path, elf_reader_strerror(r));
		return true;
	}
	const struct tables_header *header = cached_file_tables(file)->header;
	if (!belongs_to(header, search->module))
		log_warning("ignoring the debug file %s: it is of another build than %s", path,
			    search->module_path);
	else if (header->has_symtab)
		search->found = TAKE_PTR(file);
	cache_release(search->cache, file);
	return !search->found;
}

/* Called once for each place, with a negative `fd` if it holds nothing. */
static void try_file(struct search *search, int fd, const char *path)
{
	uint64_t *reject = search->next_reject++;
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return;
	uint64_t version = hash_bytes(status.st_ino, &status.st_ctim, sizeof(status.st_ctim));
	if (version != *reject && read_file(search, fd, path))
		*reject = version;
}

static _printf_(2, 3) void try_in_target(struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	if (search->found || (size_t)length >= sizeof(path))
		return;
	_cleanup_close_ int fd = process_open_file(search->process, path);
	try_file(search, fd, path);
}

/* The host is searched too, where an operator can put symbols for an image that cannot be changed.
 */
static void try_build_id(struct search *search)
{
	const struct tables_header *module = search->module;
	char hex[2 * TABLES_MAX_BUILD_ID + 1], path[PATH_MAX];
	for (size_t i = 0; i < module->build_id_size; i++)
		snprintf(hex + 2 * i, 3, "%02x", module->build_id[i]);
	snprintf(path, sizeof(path), DEBUG_FOLDER "/.build-id/%.2s/%s.debug", hex, hex + 2);

	try_in_target(search, "%s", path);
	_cleanup_close_ int fd = search->found ? -1 : process_open_host_file(search->process, path);
	try_file(search, fd, path);
}

int debug_file_find(struct native_cache *cache, const struct process *process,
		    const char *module_path, const struct tables_header *module,
		    struct debug_rejects *rejects, struct cached_file **out)
{
	const char *path = process_inner_path(process, module_path), *name = basename(path);
	const char *link = module->debug_link;
	int folder_length = (int)(name - path);
	struct search search = { cache, process, module_path, module,
				 .next_reject = rejects->versions };

	if (module->build_id_size > 0)
		try_build_id(&search);
	if (link[0]) {
		try_in_target(&search, "%.*s%s", folder_length, path, link);
		try_in_target(&search, "%.*s.debug/%s", folder_length, path, link);
		try_in_target(&search, DEBUG_FOLDER "%.*s%s", folder_length, path, link);
	}
	/* dotnet-symbol and NativeAOT write FILE.dbg, which the link has usually named already. */
	size_t length = strlen(name);
	if (strncmp(link, name, length) != 0 || strcmp(link + length, ".dbg") != 0)
		try_in_target(&search, "%s.dbg", path);
	*out = search.found;
	return search.found ? 0 : search.shortage;
}
