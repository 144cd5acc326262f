/* Finds the modules of a process that export a symbol. Answers are remembered for each file. */
#pragma once

#include "daemon/native/cache.h"
#include "daemon/process/process.h"

#include <limits.h>

#define NATIVE_MAX_EXPORTS 12
/* A reader process that fails may have taken 30 s, so a search ends after this many failures. */
#define NATIVE_MAX_FAILED_READERS 4

/* Addresses are the process's own. */
struct native_exporter {
	uint64_t addresses[NATIVE_MAX_EXPORTS]; /* of each name asked for, or 0 */
	uint64_t base, end;			/* from its ELF header to the end of its data */
	uint64_t tls_size;			/* of its PT_TLS block */
	/* Where the loader wrote how to find its TLS block. 0 for the program, whose index is 1. */
	uint64_t tls_module_address;
	uint64_t tls_variable; /* the offset in the block for which it wrote that */
	char path[PATH_MAX];
};

struct exporter_visitor {
	/* Whether to pass over the module that has code at this address. It may be NULL. */
	bool (*skip)(void *userdata, uint64_t address);
	/* Any result but 0 ends the search. */
	int (*visit)(void *userdata, const struct native_exporter *exporter);
	void *userdata;
};

/*
 * Visits each module that exports one of `names`, and returns the visitor's last result. It may
 * block, and is cheap only when asked for the same names each time. "section:NAME" stands for the
 * start of a section, in a file that can still be opened.
 */
int native_visit_exporters(struct native_cache *cache, const struct process *process,
			   const char *const *names, size_t n_names,
			   const struct exporter_visitor *visitor);
