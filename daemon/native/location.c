#include "daemon/native/location.h"

#include "base/log.h"
#include "daemon/native/elf_reader.h"
#include "symbols/elf/aot_names.h"

#include <limits.h>

#define BUSY_RETRY_NS (200 * NS_PER_MS)
#define SHORTAGE_RETRY_NS (30 * NS_PER_SECOND)

static bool has_lines(const struct cached_file *file)
{
	return file && cached_file_tables(file)->header->has_lines;
}

bool location_awaits_lines(const struct module *module)
{
	return module->lines.state <= LINES_BUILDING && module->origin != ORIGIN_FRAMEWORK &&
	       (has_lines(module->file) || has_lines(module->debug_file));
}

static int request_lines(struct module_context *context, struct module *module)
{
	bool is_own = has_lines(module->file);
	_cleanup_close_ int fd =
		is_own ? process_open_mapping(context->process, &module->code.mapping)
		       : debug_file_reopen(context->process, module->path,
					   cached_file_tables(module->file)->header,
					   &module->debug_search);
	if (fd < 0)
		return elf_reader_may_recover(fd) || fd == -ESRCH ? fd : -ESTALE;
	return cache_request_lines(context->cache, process_payer(context->process), fd,
				   is_own ? module->file : module->debug_file, &module->lines.file);
}

static int take_lines(struct module_context *context, const struct cached_file *file)
{
	uint64_t start = clock_now();
	uint64_t left =
		PROCESS_MAX_LINE_WAIT_NS - MIN(context->line_wait_ns, PROCESS_MAX_LINE_WAIT_NS);
	int r = cache_wait_for_lines(context->cache, file, start + left);
	context->line_wait_ns += clock_now() - start;
	if (r < 0)
		return r;
	if (context->line_bytes + cached_file_size(file) > PROCESS_MAX_LINE_BYTES)
		return -EFBIG;
	context->line_bytes += cached_file_size(file);
	return 0;
}

static const char *describe_failure(int error)
{
	if (error == -ESTALE)
		return "had its DWARF replaced or removed before it was read; use --symbols";
	if (elf_reader_may_recover(error))
		return "has DWARF for which there was no room; raise max-memory, or use --symbols";
	return "has DWARF that is damaged, or too large for the daemon; use --symbols";
}

bool location_load_lines(struct module_context *context, struct module *module)
{
	struct module_lines *lines = &module->lines;
	if (!location_awaits_lines(module) || clock_now() < lines->next_attempt_ns)
		return false;
	int r = lines->file ? 0 : request_lines(context, module);
	r = r ?: take_lines(context, lines->file);
	if (r == -EINPROGRESS) {
		lines->state = LINES_BUILDING;
		return false;
	}
	if (r == -EBUSY || r == -ESRCH) {
		lines->next_attempt_ns = clock_now() + BUSY_RETRY_NS;
		return false;
	}
	if (r == 0) {
		*lines = (struct module_lines){ .state = LINES_READY, .file = lines->file };
		return true;
	}

	const char *problem = describe_failure(r);
	if (problem != lines->problem)
		log_warning("frames will lack lines: %s %s", module->path, problem);
	cache_release(context->cache, lines->file);
	*lines = (struct module_lines){
		.state = elf_reader_may_recover(r) ? LINES_UNASKED : LINES_FAILED,
		.next_attempt_ns = clock_now() + SHORTAGE_RETRY_NS,
		.problem = problem,
	};
	return true;
}

static enum origin find_origin(const struct module *module, const struct native_code *code,
			       const struct function *function)
{
	if (cached_file_tables(module->file)->header->runtime != HOLDS_NATIVE_AOT)
		return module->origin;
	if (function->kind == FRAME_MANAGED)
		return aot_origin(code->function->module, function->module);
	return code->has_symbol || code->work ? ORIGIN_FRAMEWORK : ORIGIN_UNKNOWN;
}

/* Gives `location` the first of the lines, and inlined callees that have the others. */
static void add_lines(struct frame_table *functions, struct location *location,
		      const char *module_name, const struct source_line *lines, size_t count)
{
	for (size_t i = count; i-- > 0;) {
		location->file = lines[i].file;
		location->line = lines[i].line;
		if (i == 0)
			return;
		struct function inlined = { .kind = FRAME_NATIVE,
					    .module = module_name,
					    .name = lines[i].inlined_name };
		location->callee =
			frame_intern(functions, function_intern(functions, &inlined), location);
		location->is_inlined = true;
	}
}

static const struct binary *find_binary(struct module_context *context, struct module *module,
					const char *name, enum origin origin)
{
	if (module->binaries[origin])
		return module->binaries[origin];

	char id[TABLES_BUILD_ID_TEXT], problem[2 * NAME_MAX] = "";
	tables_print_build_id(cached_file_tables(module->file)->header, id);
	const char *cause = module->lines.problem ?: module->debug_search.problem;
	if (cause)
		snprintf(problem, sizeof(problem), "%s %s", name, cause);
	struct binary binary = {
		.kind = BINARY_ELF, .origin = origin, .name = name, .id = id, .problem = problem
	};
	return module->binaries[origin] = binary_intern(context->functions, &binary);
}

const struct frame *location_find(struct module_context *context, struct module *module,
				  uint64_t address, const struct native_code *code,
				  const struct function *function)
{
	uint64_t offset = address - module->base;
	if (!module->file || offset >= UINT32_MAX)
		return &function->frame;
	const struct binary *binary = find_binary(context, module, code->function->module,
						  find_origin(module, code, function));
	if (!binary)
		return &function->frame;

	const struct tables_header *header = cached_file_tables(module->file)->header;
	struct location location = { .binary = binary, .offset = LOCATION_NO_OFFSET };
	bool is_framework = binary->origin == ORIGIN_FRAMEWORK;
	if (module->lines.state == LINES_READY &&
	    (!is_framework || function->kind == FRAME_MANAGED)) {
		struct source_line lines[LINE_MAX_FRAMES];
		size_t count = line_table_find(cached_file_lines(module->lines.file),
					       (uint32_t)offset, lines);
		add_lines(context->functions, &location, binary->name, lines, count);
	} else if (binary->id[0] && (!is_framework || (!code->has_symbol && !code->rule))) {
		/* Code without a rule is named after the start of a whole run of functions. */
		location.offset = ((uint64_t)header->base_high << 32 | header->base_low) + offset;
	}
	return frame_intern(context->functions, function, &location);
}
