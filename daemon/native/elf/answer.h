/* What the daemon may ask about an ELF file, and the answers. This folder runs in a reader process.
 */
#pragma once

#include "daemon/native/tables.h"

#define ELF_MAX_EXPORTS 12
#define ELF_EXPORT_NAME_MAX 64

enum elf_question {
	ELF_ASK_TABLES,	      /* the answer is in the form of tables.h */
	ELF_ASK_DEBUG_TABLES, /* likewise, for a separate debug file: symbols only */
	ELF_ASK_EXPORTS,      /* struct elf_exports */
	ELF_ASK_LINES,	      /* in the form of line_table.h */
};

struct elf_request {
	uint64_t file_size;
	uint32_t question; /* enum elf_question */
	uint32_t n_names;
	char names[ELF_MAX_EXPORTS][ELF_EXPORT_NAME_MAX];
};

/* Addresses are offsets from the file's base, and 0 for none. */
struct elf_exports {
	uint64_t addresses[ELF_MAX_EXPORTS];
	uint64_t end;
	uint64_t tls_size, tls_module_address, tls_variable;
	struct code_segments code;
};

/* `bytes` are the whole file. -ENOEXEC if it is not ELF for this machine. */
int elf_answer(const struct elf_request *request, void *bytes, struct buffer *answer);
