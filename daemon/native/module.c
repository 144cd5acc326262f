#include "daemon/native/module.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "daemon/native/elf_reader.h"
#include "daemon/native/origin.h"

#include <elf.h>
#include <inttypes.h>
#include <limits.h>

#define FINGERPRINT_BYTES 1024
#define MAX_COPIED_BYTES (UINT64_C(16) << 20)
#define MAX_VDSO_BYTES (UINT64_C(256) << 10)
#define RETRY_NS (5 * NS_PER_SECOND)
#define RETRY_MAX_DOUBLINGS 7
#define NEVER UINT64_MAX

static int read_fingerprint(const struct process *process, uint64_t header, uint64_t *fingerprint)
{
	uint8_t bytes[FINGERPRINT_BYTES];
	int r = memory_read(process_memory(process), header, bytes, sizeof(bytes));
	bool is_elf = r == 0 && !memcmp(bytes, ELFMAG, SELFMAG);
	*fingerprint = is_elf ? hash_bytes(0, bytes, sizeof(bytes)) | 1 : 0;
	return r == -EFAULT ? 0 : r;
}

int module_new(struct module **out, struct module_context *context, const struct mapped_code *code)
{
	uint64_t fingerprint;
	int r = read_fingerprint(context->process, code->header, &fingerprint);
	if (r < 0)
		return r;
	size_t length = fingerprint ? strnlen(code->mapping.path, PATH_MAX) : 0;
	size_t size = sizeof(struct module) + length + 1;
	_cleanup_free_ struct module *module = calloc(1, size);
	if (!module)
		return -ENOMEM;
	module->memory = (struct charge){ process_payer(context->process), RESOURCE_MEMORY, 0 };
	r = charge_set(&module->memory, size);
	if (r < 0)
		return r;
	module->code = *code;
	module->code.mapping.path = memcpy(module->path, code->mapping.path, length);
	module->fingerprint = fingerprint;
	*out = TAKE_PTR(module);
	return 0;
}

void module_free(struct module_context *context, struct module *module)
{
	context->table_bytes -=
		cached_file_size(module->file) + cached_file_size(module->debug_file);
	if (module->lines.state == LINES_READY)
		context->line_bytes -= cached_file_size(module->lines.file);
	cache_release(context->cache, module->lines.file);
	cache_release(context->cache, module->file);
	cache_release(context->cache, module->debug_file);
	charge_release(&module->memory);
	free(module);
}

bool module_is_present(const struct module_context *context, const struct module *module)
{
	uint64_t fingerprint;
	return read_fingerprint(context->process, module->code.header, &fingerprint) < 0 ||
	       fingerprint == module->fingerprint;
}

/* Takes over `file`. */
static int keep(struct module_context *context, struct cached_file *file, struct cached_file **kept)
{
	if (context->table_bytes + cached_file_size(file) > PROCESS_MAX_TABLE_BYTES) {
		cache_release(context->cache, file);
		return -ENOSPC;
	}
	context->table_bytes += cached_file_size(file);
	*kept = file;
	return 0;
}

static int load_tables(struct module_context *context, struct module *module)
{
	const struct mapping *mapping = &module->code.mapping;
	struct payer payer = process_payer(context->process);
	_cleanup_(charge_release) struct charge copy = { payer, RESOURCE_MEMORY, 0 };
	_cleanup_close_ int fd = process_open_mapping(context->process, mapping);
	if (mapped_code_needs_copy(fd)) {
		size_t limit = mapping->inode ? MAX_COPIED_BYTES : MAX_VDSO_BYTES;
		fd = charge_set(&copy, MAPPED_MAX_COPIED_SEGMENTS * limit)
			     ?: mapped_code_copy(process_memory(context->process),
						 module->code.header, limit);
	}
	if (fd < 0)
		return fd;

	struct cached_file *file;
	int r = cache_acquire(context->cache, payer, fd, ELF_ASK_TABLES, &file);
	if (r < 0)
		return r;
	const struct tables_header *header = cached_file_tables(file)->header;
	r = code_segments_find_base(&header->code, mapping->start, mapping->offset,
				    mapping->end - mapping->start, &module->base);
	if (r < 0) {
		/* The mapping is not ELF code: a single-file program bundles managed code so. */
		module->fingerprint = 0;
		cache_release(context->cache, file);
		return 0;
	}
	module->origin = elf_origin(context->process, mapping, header);
	return keep(context, file, &module->file);
}

static bool lacks_symbols(const struct module *module)
{
	if (!module->file || module->debug_file || !module->code.mapping.inode)
		return false;
	const struct tables_header *header = cached_file_tables(module->file)->header;
	return !header->has_symtab || (!header->has_lines && module->origin != ORIGIN_FRAMEWORK);
}

static int load_debug_file(struct module_context *context, struct module *module)
{
	struct cached_file *file;
	int r = debug_file_find(context->cache, context->process, module->path,
				cached_file_tables(module->file)->header, &module->debug_search,
				&file);
	return r < 0 ? r : keep(context, file, &module->debug_file);
}

bool module_load(struct module_context *context, struct module *module)
{
	if (module->next_attempt_ns == NEVER || clock_now() < module->next_attempt_ns)
		return false;

	size_t before = context->table_bytes;
	const char *problem = module->debug_search.problem;
	int r = module->file ? 0 : load_tables(context, module);
	if (lacks_symbols(module))
		r = load_debug_file(context, module);
	if (r < 0 && r != -ESRCH)
		log_warning("frames in %s will lack names: %s", module->path,
			    elf_reader_strerror(r));

	/* People fetch symbols once they have seen frames without names. */
	bool again = r < 0 ? elf_reader_may_recover(r) : lacks_symbols(module);
	uint64_t wait_ns = RETRY_NS << (r < 0 ? MIN(module->n_shortages, RETRY_MAX_DOUBLINGS) : 0);
	module->n_shortages = r < 0 ? module->n_shortages + 1 : 0;
	module->next_attempt_ns = again ? clock_now() + wait_ns : NEVER;
	return context->table_bytes != before || module->debug_search.problem != problem;
}

static const char *find_name(const struct module *module, uint32_t offset, uint32_t *start)
{
	const struct cached_file *files[] = { module->debug_file, module->file };
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (!files[i])
			continue;
		const struct tables *tables = cached_file_tables(files[i]);
		const struct function_symbol *symbol = tables_find_symbol(tables, offset, *start);
		if (symbol) {
			*start = symbol->address;
			return tables->names + symbol->name;
		}
	}
	return NULL;
}

static const struct function *intern(struct module_context *context, const struct module *module,
				     const char *symbol, const uint32_t *start)
{
	const char *file_name = module->code.mapping.inode ? basename(module->path) : "vdso";
	struct function wanted = { .kind = FRAME_NATIVE,
				   .module = file_name,
				   .name = symbol ?: file_name };
	char unnamed[NAME_MAX + sizeof("+0xffffffff")];

	if (!symbol && start) {
		snprintf(unnamed, sizeof(unnamed), "%s+0x%" PRIx32, file_name, *start);
		wanted.name = unnamed;
	}
	return function_intern(context->functions, &wanted);
}

void module_find(struct module_context *context, struct module *module, uint64_t address,
		 struct native_code *code)
{
	if (!module->file || address - module->base >= UINT32_MAX) {
		*code = (struct native_code){ .function = intern(context, module, NULL, NULL),
					      .function_start = module->code.mapping.start };
		return;
	}
	const struct tables *tables = cached_file_tables(module->file);
	uint32_t offset = (uint32_t)(address - module->base), start;
	const struct cfi_rule *rule = tables_find_rule(tables, offset, &start);
	const char *symbol = find_name(module, offset, &start);
	/* A signal trampoline is returned to at its first byte, and not after a call. */
	if (!symbol && rule && rule->signal_frame)
		symbol = find_name(module, offset + 1, &start);

	uint64_t function_start = module->base + start;
	struct recent_function *recent =
		&context->recent[hash_mix(0, function_start) % N_RECENT_FUNCTIONS];
	if (!recent->function || recent->start != function_start || recent->symbol != symbol)
		*recent = (struct recent_function){ function_start, symbol,
						    intern(context, module, symbol, &start) };
	*code = (struct native_code){ .function = recent->function,
				      .rule = rule,
				      .function_start = function_start,
				      .work = tables_find_work(tables, offset),
				      .has_symbol = symbol };
}
