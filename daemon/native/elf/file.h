/*
 * An ELF file as libelf shows it. Everything in this folder runs in a reader process, not in the
 * daemon. Only program headers are relied on, so a copy made from a process's memory will do.
 */
#pragma once

#include "daemon/native/tables.h"

#include <gelf.h>

struct elf_file {
	Elf *elf;
	const uint8_t *bytes;
	size_t size;
	const Elf64_Phdr *segments;
	size_t n_segments;
	uint64_t base, end; /* the addresses that it was linked for */
};

struct elf_symbols {
	Elf_Data *entries;
	Elf_Data *names;
};

/* -ENOEXEC unless it is a program or library for this machine. */
int elf_file_init(struct elf_file *file, void *bytes, size_t size);
void elf_file_deinit(struct elf_file *file);

/* The first of that type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
void elf_file_code_segments(const struct elf_file *file, struct code_segments *code);
/* What would be loaded at `address`, or NULL. */
Elf_Data *elf_file_data_at(const struct elf_file *file, uint64_t address, uint64_t size,
			   Elf_Type type);
/* The value of an entry of the dynamic section, or 0. */
uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag);

bool elf_file_symtab(const struct elf_file *file, struct elf_symbols *symbols);
bool elf_file_dynsym(const struct elf_file *file, struct elf_symbols *symbols);
/* False past the end. `name` is empty unless the symbol is defined in this file. */
bool elf_symbols_get(const struct elf_symbols *symbols, int index, GElf_Sym *symbol,
		     const char **name);
