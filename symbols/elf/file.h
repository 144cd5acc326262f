/*
 * An ELF file as libelf shows it. The daemon uses libelf and libdw only in a reader process. Only
 * program headers are required, so a copy made from a process's memory will do.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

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

/* Maps a file for elf_file_init(); munmap() undoes it. NULL on failure. */
void *elf_file_map(int fd, size_t size);
/* -ENOEXEC unless it is a 64-bit, little-endian program or library. */
int elf_file_init(struct elf_file *file, void *bytes, size_t size);
void elf_file_deinit(struct elf_file *file);

/* The first of that type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
/* The first section of that name and its header, or NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* The bytes from `address` to the end of its segment. */
struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t address);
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
