/*
 * An ELF file reduced to flat, sorted arrays. The reader writes them and the daemon checks them.
 * Addresses are offsets from the file's base, which is where its ELF header is loaded.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/model/runtime_work.h"
#include "daemon/native/cfi.h"
#include "daemon/native/landmarks.h"
#include "symbols/elf/symbols.h"

#define TABLES_MAX_BYTES (32 << 20)
#define TABLES_MAX_SEGMENTS 8
#define TABLES_MAX_BUILD_ID 64
#define TABLES_BUILD_ID_TEXT (2 * TABLES_MAX_BUILD_ID + 1)
#define TABLES_MAX_WORK 64

/* A row holds the index of its rule plus one, or 0 for no rule. This flag may be added to it. */
#define ROW_STARTS_FUNCTION 0x8000
#define TABLES_MAX_RULES (ROW_STARTS_FUNCTION - 1)

/* Where the file keeps its code. */
struct code_segments {
	uint32_t count;
	struct {
		uint32_t address, offset, size;
	} items[TABLES_MAX_SEGMENTS];
};

/* Which runtime is linked into the file. */
enum tables_runtime {
	HOLDS_NO_RUNTIME,
	HOLDS_CORECLR, /* or its standalone collector */
	HOLDS_NATIVE_AOT,
};

/* A function that does nothing but one kind of the runtime's own work. */
struct tables_work {
	uint32_t address, size;
	uint32_t kind; /* enum runtime_work */
};

/* Followed by the rules, the symbols, the rows' addresses, the rows, and the names. */
struct tables_header {
	uint32_t build_id_size;
	uint8_t build_id[TABLES_MAX_BUILD_ID];
	uint32_t n_rules, n_symbols, n_rows, names_size;
	uint32_t has_symtab, has_lines;
	uint32_t runtime;	      /* enum tables_runtime */
	uint32_t base_low, base_high; /* the base as the file's own tables have it */
	uint32_t crc; /* of the debug file, whether this is that file or links to it */
	char debug_link[256];
	struct code_segments code;
	uint32_t n_work;
	struct tables_work work[TABLES_MAX_WORK];
	struct landmarks landmarks;
};

/* Points into the bytes that it was made from. */
struct tables {
	const struct tables_header *header;
	const struct cfi_rule *rules;
	const struct function_symbol *symbols;
	const uint32_t *row_addresses;
	const uint16_t *rows;
	const char *names;
};

/* `bytes` must be aligned for 32 bits. After this check no lookup can leave them. */
int tables_parse(struct tables *tables, const void *bytes, size_t size);
/* In lower-case hex; empty if there is none. */
void tables_print_build_id(const struct tables_header *header, char text[TABLES_BUILD_ID_TEXT]);
/* Returns the rule or NULL, and the start of the function, or of the gap between two. */
const struct cfi_rule *tables_find_rule(const struct tables *tables, uint32_t address,
					uint32_t *function_start);
/* A symbol without a size matches only if it is at or after `function_start`. */
const struct function_symbol *tables_find_symbol(const struct tables *tables, uint32_t address,
						 uint32_t function_start);
enum runtime_work tables_find_work(const struct tables *tables, uint32_t address);
/* The base of a file of which `size` bytes of code, from `offset`, are mapped at `start`. */
int code_segments_find_base(const struct code_segments *code, uint64_t start, uint64_t offset,
			    uint64_t size, uint64_t *base);
