#include "cli/profile/symbol_folders.h"

#include "base/map.h"
#include "symbols/elf.h"
#include "symbols/pdb.h"

#include <fcntl.h>
#include <fts.h>

/* What the folders have for one binary. Both are NULL if they have nothing. */
struct symbols {
	struct pdb *pdb;
	struct elf_debug *elf;
	const char *path;
	bool has_told_problem;
};

struct completed_frame {
	struct frame frame;
	struct location location;
	struct pdb_line line;
};

struct symbol_folders {
	struct buffer paths; /* of all files, as C strings in a row */
	size_t n_entries;
	struct map symbols; /* by the binary's hash */
	struct buffer problems;
	unsigned n_problems;
	struct completed_frame chain[LOCATION_MAX_CALLEES + 1];
};

DEFINE_CLEANUP(FTS *, fts_close)

static int list_files(struct symbol_folders *folders, const char *path, struct problem *problem)
{
	_cleanup_(fts_closep) FTS *walk =
		fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return problem_fail(problem, -EIO, "cannot read the symbols in %s: %m", path);
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_level == FTS_ROOTLEVEL && entry->fts_errno)
			return problem_fail(problem, -EIO, "cannot read the symbols in %s: %s",
					    path, strerror(entry->fts_errno));
		if (entry->fts_info != FTS_DP && ++folders->n_entries > SYMBOL_FOLDERS_MAX_FILES)
			return problem_fail(
				problem, -EFBIG,
				"%s has over %d files; give --symbols a folder within it", path,
				SYMBOL_FOLDERS_MAX_FILES);
		if (entry->fts_info == FTS_F)
			buffer_append(&folders->paths, entry->fts_path, entry->fts_pathlen + 1);
	}
	return folders->paths.failed ? problem_no_memory(problem) : 0;
}

int symbol_folders_open(struct symbol_folders **out, const char *const *paths, size_t n_paths,
			struct problem *problem)
{
	_cleanup_(symbol_folders_freep) struct symbol_folders *folders = NULL;
	if (n_paths > 0 && !(folders = calloc(1, sizeof(*folders))))
		return problem_no_memory(problem);
	for (size_t i = 0; i < n_paths; i++) {
		int r = list_files(folders, paths[i], problem);
		if (r < 0)
			return r;
	}
	*out = TAKE_PTR(folders);
	return 0;
}

void symbol_folders_free(struct symbol_folders *folders)
{
	MAP_FOREACH(entry, &folders->symbols) {
		struct symbols *symbols = entry->pointer;
		pdb_freep(&symbols->pdb);
		elf_debug_freep(&symbols->elf);
		free(symbols);
	}
	map_deinit(&folders->symbols);
	buffer_deinit(&folders->paths);
	buffer_deinit(&folders->problems);
	free(folders);
}

const struct buffer *symbol_folders_problems(const struct symbol_folders *folders)
{
	return &folders->problems;
}

static void add_problem(struct symbol_folders *folders, const char *path, const char *problem)
{
	if (folders->n_problems++ < SYMBOL_FOLDERS_MAX_PROBLEMS)
		buffer_printf(&folders->problems, "%s %s%c", path, problem, 0);
}

/* Whether `file` is the first `length` bytes of `name`, and then `ending`. */
static bool is_named(const char *file, const char *name, size_t length, const char *ending)
{
	return !strncasecmp(file, name, length) && !strcasecmp(file + length, ending);
}

static bool is_candidate(const char *path, const struct binary *binary)
{
	const char *file = basename(path), *name = binary->name;
	size_t length = strlen(name), stem = (strrchr(name, '.') ?: name + length) - name;
	if (is_named(file, name, length, ""))
		return true;
	if (binary->kind == BINARY_ASSEMBLY)
		return is_named(file, name, stem, ".dll");
	/* In .build-id/ab/cdef.debug and in a symbol store, the path has the id. */
	return is_named(file, name, length, ".dbg") || is_named(file, name, length, ".debug") ||
	       is_named(file, name, stem, ".dbg") || is_named(file, name, stem, ".debug") ||
	       (strlen(binary->id) > 8 && strstr(path, binary->id + 2));
}

static int check_id(const char *id, const struct binary *binary, struct problem *problem)
{
	if (!*binary->id)
		return problem_fail(problem, -ENOENT,
				    "is not used, as the trace has no id of %s to match it with",
				    binary->name);
	if (strcmp(id, binary->id) != 0)
		return problem_fail(problem, -ENOENT,
				    "does not match the build in the trace, so it is not used; its "
				    "id is %s, and the right file's is %s",
				    *id ? id : "missing", binary->id);
	return 0;
}

/* These two set the problem unless the file simply holds no symbols. */
static int try_pdb(struct symbols *symbols, int fd, const struct binary *binary,
		   struct problem *problem)
{
	_cleanup_(pdb_freep) struct pdb *pdb = NULL;
	int r = pdb_read_file(&pdb, fd, (struct payer){ 0 });
	if (r < 0)
		return r == -ENODATA ? r : problem_fail(problem, r, "%s", pdb_problem(r));
	r = check_id(pdb_id(pdb), binary, problem);
	if (r == 0)
		symbols->pdb = TAKE_PTR(pdb);
	return r;
}

static int try_elf(struct symbols *symbols, int fd, const struct binary *binary,
		   struct problem *problem)
{
	_cleanup_(elf_debug_freep) struct elf_debug *elf = NULL;
	int r = elf_debug_open(&elf, fd);
	if (r < 0)
		return problem_fail(problem, r, "cannot be read as ELF, so it is not used");
	if (!elf_debug_has_symbols(elf))
		return -ENODATA;
	r = check_id(elf_debug_id(elf), binary, problem);
	if (r == 0)
		symbols->elf = TAKE_PTR(elf);
	return r;
}

/* A folder may hold many builds, so a file of another one is a problem only if none matches. */
static void search(struct symbol_folders *folders, const struct binary *binary,
		   struct symbols *symbols)
{
	const char *paths = (const char *)folders->paths.bytes, *refused = NULL;
	struct problem problem = { "" };
	for (size_t at = 0; at < folders->paths.size; at += strlen(paths + at) + 1) {
		if (!is_candidate(paths + at, binary))
			continue;
		_cleanup_close_ int fd =
			open(paths + at, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
		int r = fd < 0 ? problem_fail(&problem, -EIO, "cannot be read: %m")
			: binary->kind == BINARY_ELF ? try_elf(symbols, fd, binary, &problem)
						     : try_pdb(symbols, fd, binary, &problem);
		if (r == 0) {
			symbols->path = paths + at;
			return;
		}
		if (r != -ENODATA)
			refused = paths + at;
	}
	if (refused)
		add_problem(folders, refused, problem.text);
}

/* `*out` is NULL if the frame needs no symbols, or cannot have any. */
static int find_symbols(struct symbol_folders *folders, const struct location *location,
			struct symbols **out)
{
	const struct binary *binary = location ? location->binary : NULL;
	*out = NULL;
	if (!binary || location->line ||
	    (binary->kind == BINARY_ASSEMBLY && location->offset == LOCATION_NO_OFFSET))
		return 0;
	*out = map_get_pointer(&folders->symbols, binary->hash);
	if (*out || folders->symbols.count >= SYMBOL_FOLDERS_MAX_BINARIES)
		return 0;
	_cleanup_free_ struct symbols *symbols = calloc(1, sizeof(*symbols));
	if (!symbols || map_put_pointer(&folders->symbols, binary->hash, symbols) < 0)
		return -ENOMEM;
	search(folders, binary, symbols);
	*out = TAKE_PTR(symbols);
	return folders->problems.failed ? -ENOMEM : 0;
}

static int complete(struct symbol_folders *folders, const struct frame **frame, size_t depth)
{
	const struct location *location = (*frame)->location;
	struct symbols *symbols;
	int r = find_symbols(folders, location, &symbols);
	if (r < 0 || !location || depth == ARRAY_SIZE(folders->chain))
		return r;
	if (symbols && symbols->elf) {
		*frame = elf_debug_resolve(symbols->elf, *frame);
		const char *problem = elf_debug_problem(symbols->elf);
		if (problem && !TAKE(symbols->has_told_problem, true))
			add_problem(folders, symbols->path, problem);
		return 0;
	}

	struct completed_frame *copy = &folders->chain[depth];
	copy->frame = (struct frame){ .function = (*frame)->function, .location = &copy->location };
	copy->location = *location;
	if (symbols && symbols->pdb &&
	    pdb_find_line(symbols->pdb, location->token, location->offset, &copy->line)) {
		copy->location.line = copy->line.line;
		copy->location.file = copy->line.file;
	}
	*frame = &copy->frame;
	return location->callee ? complete(folders, &copy->location.callee, depth + 1) : 0;
}

int symbol_folders_complete(struct symbol_folders *folders, const struct frame **frame)
{
	return complete(folders, frame, 0);
}
