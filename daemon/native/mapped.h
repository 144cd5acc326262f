/* The files that a process runs code from, which may or may not be ELF. */
#pragma once

#include "daemon/process/mappings.h"

#define MAPPED_MAX_COPIED_SEGMENTS 4

struct mapped_code {
	struct mapping mapping; /* executable */
	uint64_t header;	/* where the start of the same file is mapped */
};

typedef int mapped_code_visitor(void *userdata, const struct mapped_code *code);

/* As process_visit_mappings(). The vDSO is included. */
int mapped_code_visit(const struct process *process, mapped_code_visitor *visit, void *userdata);
/* Whether process_open_mapping() failed for good, so that only a copy from memory can help. */
bool mapped_code_needs_copy(int open_error);
/*
 * For the vDSO and deleted files: rebuilds an ELF file from memory, with its dynamic symbols and
 * call frames, and returns its descriptor. Segments are cut at `max_segment_bytes`, because each
 * page that is read becomes resident in the process.
 */
int mapped_code_copy(const struct target_memory *memory, uint64_t header, size_t max_segment_bytes);
