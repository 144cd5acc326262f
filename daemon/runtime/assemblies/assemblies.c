#include "daemon/runtime/assemblies/assemblies.h"

#include "base/hash.h"
#include "base/log.h"

#define BYTES_PER_ASSEMBLY (sizeof(struct assembly) + 6 * sizeof(struct map_entry))

void assemblies_init(struct assemblies *assemblies, const struct runtime_context *context)
{
	struct charge memory = { process_payer(context->process), RESOURCE_MEMORY, 0 };
	*assemblies = (struct assemblies){
		.frames = context->functions,
		.program = { .process = context->process, .memory = context->memory },
		.origins.memory = memory,
		.memory = memory,
	};
}

static void assembly_free(struct assembly *assembly)
{
	pdb_free(assembly->pdb);
	free(assembly);
}
DEFINE_CLEANUP(struct assembly *, assembly_free)

void assemblies_deinit(struct assemblies *assemblies)
{
	MAP_FOREACH(entry, &assemblies->by_build)
		assembly_free(entry->pointer);
	map_deinit(&assemblies->by_build);
	map_deinit(&assemblies->by_address);
	origins_deinit(&assemblies->origins);
	program_deinit(&assemblies->program);
	charge_release(&assemblies->memory);
}

/* An assembly of a single-file program has no path, and its PDB lies beside the executable. */
static int open_beside(struct assemblies *assemblies, const char *assembly_path, const char *name)
{
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	const char *beside =
		assembly_path[0] ? assembly_path : program_bundle_path(&assemblies->program);
	if (!beside || !name[0])
		return -ENOENT;
	buffer_printf(&path, "%.*s%s", (int)(basename(beside) - beside), beside, name);
	return process_open_file(assemblies->program.process, buffer_string(&path));
}

/* -ENOENT if there is none. */
static int read_pdb(struct assemblies *assemblies, const struct pdb_reference *reference,
		    const char *assembly_path, struct pdb **out)
{
	_cleanup_(pdb_freep) struct pdb *pdb = NULL;
	struct payer payer = assemblies->memory.payer;
	bool is_embedded = reference->embedded.size > 0;

	_cleanup_close_ int fd =
		is_embedded ? -1 : open_beside(assemblies, assembly_path, reference->name);
	if (!is_embedded && fd < 0)
		return fd == -ENOTDIR ? -ENOENT : fd;
	if (assemblies->n_pdb_bytes >= ASSEMBLIES_MAX_PDB_BYTES)
		return -ENOSPC;
	int r = is_embedded ? pdb_read_embedded(&pdb, assemblies->program.memory,
						reference->embedded, payer)
			    : pdb_read_file(&pdb, fd, payer);
	if (r < 0)
		return r;
	if (strcmp(pdb_id(pdb), reference->id) != 0)
		return PDB_MISMATCH;
	assemblies->n_pdb_bytes += pdb_size(pdb);
	*out = TAKE_PTR(pdb);
	return 0;
}

static struct assembly *add(struct assemblies *assemblies, uint64_t key, const char *name,
			    const struct pdb_reference *reference, const char *path)
{
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	size_t count = assemblies->by_build.count;
	if (count >= ASSEMBLIES_MAX ||
	    charge_cover(&assemblies->memory, (count + 1) * BYTES_PER_ASSEMBLY) < 0)
		return NULL;
	_cleanup_(assembly_freep) struct assembly *assembly = calloc(1, sizeof(*assembly));
	if (!assembly)
		return NULL;

	struct binary binary = {
		.kind = BINARY_ASSEMBLY,
		.origin = origins_find(&assemblies->origins, &assemblies->program, name, path),
		.name = reference->name,
		.id = reference->id,
	};
	int r = read_pdb(assemblies, reference, path, &assembly->pdb);
	if (r < 0 && r != -ENOENT && r != -ESRCH) {
		buffer_printf(&problem, "%s %s", binary.name, pdb_problem(r));
		binary.problem = buffer_string(&problem);
		log_warning("%s has no lines: %s", path[0] ? path : name, binary.problem);
	}
	assembly->binary = binary_intern(assemblies->frames, &binary);
	if (map_put_pointer(&assemblies->by_build, key, assembly) < 0)
		return NULL;
	return TAKE_PTR(assembly);
}

const struct assembly *assemblies_find(struct assemblies *assemblies, struct reader *reader,
				       const struct pe_image *image, const char *name,
				       const char *path)
{
	struct pdb_reference reference;

	pdb_find_reference(reader, image, &reference);
	if (reader->error)
		return NULL;
	uint64_t key = hash_string(hash_string(hash_string(0, reference.id), name), path);
	const struct assembly *assembly = map_get_pointer(&assemblies->by_build, key)
						  ?: add(assemblies, key, name, &reference, path);
	return assembly && assembly->binary ? assembly : NULL;
}

bool assembly_wants_offsets(const struct assembly *assembly)
{
	return assembly->pdb ||
	       (assembly->binary->id[0] && assembly->binary->origin != ORIGIN_FRAMEWORK);
}

const struct frame *assembly_intern_frame(const struct assembly *assembly,
					  struct frame_table *frames,
					  const struct function *function, struct location location)
{
	struct pdb_line line;

	location.binary = assembly->binary;
	if (assembly->pdb && location.offset != LOCATION_NO_OFFSET) {
		if (pdb_find_line(assembly->pdb, location.token, location.offset, &line)) {
			location.line = line.line;
			location.file = line.file;
		}
		location.offset = LOCATION_NO_OFFSET;
	}
	return frame_intern(frames, function, &location);
}
