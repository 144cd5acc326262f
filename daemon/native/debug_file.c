#include "daemon/native/debug_file.h"

#include "base/hash.h"
#include "base/log.h"
#include "daemon/native/elf_reader.h"

#include <limits.h>
#include <sys/stat.h>

#define DEBUG_FOLDER "/usr/lib/debug"

static bool belongs_to(const struct tables_header *debug, const struct tables_header *module)
{
	if (debug->build_id_size != module->build_id_size)
		return false;
	if (module->build_id_size > 0)
		return !memcmp(debug->build_id, module->build_id, module->build_id_size);
	return module->debug_link[0] && debug->crc == module->crc;
}

/* Returns the length of the path, or 0 if the module has no such place. */
static int print_place(char out[PATH_MAX], enum debug_place place, const char *path,
		       const struct tables_header *module)
{
	const char *link = module->debug_link, *name = basename(path);
	int folder = (int)(name - path);
	if (place == DEBUG_BY_ID || place == DEBUG_BY_ID_ON_HOST) {
		char id[TABLES_BUILD_ID_TEXT];
		tables_print_build_id(module, id);
		return id[0] ? snprintf(out, PATH_MAX, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id,
					id + 2)
			     : 0;
	}
	/* dotnet-symbol and NativeAOT write FILE.dbg, which the link has usually named already. */
	if (place == DEBUG_BY_NAME) {
		size_t length = strlen(name);
		bool is_linked = !strncmp(link, name, length) && !strcmp(link + length, ".dbg");
		return is_linked ? 0 : snprintf(out, PATH_MAX, "%s.dbg", path);
	}
	return link[0] ? snprintf(out, PATH_MAX, "%s%.*s%s%s",
				  place == DEBUG_BY_PATH ? DEBUG_FOLDER : "", folder, path,
				  place == DEBUG_IN_SUBFOLDER ? ".debug/" : "", link)
		       : 0;
}

static int open_place(const struct process *process, const char *module_path,
		      const struct tables_header *module, enum debug_place place,
		      char path[PATH_MAX])
{
	int length = print_place(path, place, process_inner_path(process, module_path), module);
	if (length <= 0 || length >= PATH_MAX)
		return -ENOENT;
	return place == DEBUG_BY_ID_ON_HOST ? process_open_host_file(process, path)
					    : process_open_file(process, path);
}

int debug_file_reopen(const struct process *process, const char *module_path,
		      const struct tables_header *module, const struct debug_search *search)
{
	char path[PATH_MAX];
	return open_place(process, module_path, module, search->found, path);
}

int debug_file_find(struct native_cache *cache, const struct process *process,
		    const char *module_path, const struct tables_header *module,
		    struct debug_search *search, struct cached_file **out)
{
	int shortage = 0;
	*out = NULL;
	for (enum debug_place place = 0; place < N_DEBUG_PLACES; place++) {
		char path[PATH_MAX];
		struct stat status;
		_cleanup_close_ int fd = open_place(process, module_path, module, place, path);
		if (fd < 0 || fstat(fd, &status) < 0)
			continue;
		uint64_t version =
			hash_bytes(status.st_ino, &status.st_ctim, sizeof(status.st_ctim));
		if (version == search->rejects[place])
			continue;

		struct cached_file *file = NULL;
		int r = cache_acquire(cache, process_payer(process), fd, ELF_ASK_DEBUG_TABLES,
				      &file);
		if (elf_reader_may_recover(r)) {
			shortage = r;
			continue;
		}
		const struct tables_header *header =
			r < 0 ? NULL : cached_file_tables(file)->header;
		if (!header) {
			log_warning("ignoring the debug file %s: %s", path, elf_reader_strerror(r));
			search->problem = "has a debug file that cannot be read; deploy it again";
		} else if (!belongs_to(header, module)) {
			log_warning("ignoring the debug file %s: it is of another build than %s",
				    path, module_path);
			search->problem =
				"has a debug file of another build; deploy the two together";
		} else if (header->has_symtab || header->has_lines) {
			search->problem = NULL;
			search->found = place;
			*out = file;
			return 0;
		}
		search->rejects[place] = version;
		cache_release(cache, file);
	}
	return shortage;
}
