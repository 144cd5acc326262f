/* One executable mapping of a process, and the tables that describe it. */
#pragma once

#include "daemon/native/cache.h"
#include "daemon/native/code.h"
#include "daemon/native/debug_file.h"
#include "daemon/native/mapped.h"

#define PROCESS_MAX_TABLE_BYTES (48 << 20)
#define PROCESS_MAX_LINE_BYTES (32 << 20)
#define N_RECENT_FUNCTIONS 512

/* What the modules of one process have in common. */
struct module_context {
	struct native_cache *cache;
	const struct process *process;
	struct frame_table *functions;
	size_t table_bytes, line_bytes;
	uint64_t line_wait_ns; /* for how long unwinding has waited for lines */
	/* Most new addresses are in a function that has been seen. Cleared when a module changes.
	 */
	struct recent_function {
		uint64_t start;
		const char *symbol; /* NULL if the function has none */
		const struct function *function;
	} recent[N_RECENT_FUNCTIONS];
};

enum lines_state {
	LINES_UNASKED,
	LINES_BUILDING,
	LINES_READY,
	LINES_FAILED,
};

struct module_lines {
	enum lines_state state;
	struct cached_file *file; /* while they are building or ready */
	uint64_t next_attempt_ns;
	const char *problem; /* to follow the file's name and a space; or NULL */
};

struct module {
	struct mapped_code code;
	uint64_t fingerprint;	/* of its headers and build id in memory; 0 unless it is ELF code */
	uint64_t valid_from_ns; /* earlier samples may be of code that it replaced */
	uint64_t checked_batch, used_batch;
	uint64_t n_lookups;
	uint64_t next_attempt_ns;
	unsigned n_shortages; /* in a row; each doubles the wait for the next attempt */
	uint64_t base;
	struct cached_file *file, *debug_file; /* NULL until needed, and if they cannot be had */
	struct debug_search debug_search;
	enum origin origin;
	struct module_lines lines;
	/* Made when first needed. A NativeAOT program holds code of several origins. */
	const struct binary *binaries[N_ORIGINS];
	struct charge memory;
	char path[];
};

int module_new(struct module **out, struct module_context *context, const struct mapped_code *code);
void module_free(struct module_context *context, struct module *module);
/* Whether the module is still mapped at its address. Also true once the process has gone. */
bool module_is_present(const struct module_context *context, const struct module *module);
/* Gets missing tables, or tries again every few seconds. Returns whether answers change. */
bool module_load(struct module_context *context, struct module *module);
void module_find(struct module_context *context, struct module *module, uint64_t address,
		 struct native_code *code);
