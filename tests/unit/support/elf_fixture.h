/* ELF files that no linker would write, in the scratch folder. Each returns an open descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ELF_FIXTURE_ROWS_PER_FUNCTION 8
/* Where the first function of elf_fixture_rows() is. Each of its bytes begins a row. */
#define ELF_FIXTURE_CODE 0x10000000

/* Function i is the byte at 1 + i, and its name is `name_length` times `letter`. */
int elf_fixture_symbols(const char *file_name, size_t count, size_t name_length, char letter);
/* A greedy function names a register so high that libdw wants a gigabyte for its rules. */
int elf_fixture_rows(const char *file_name, size_t n_functions, bool first_is_greedy);
/* The sections are empty, and take no room on the disk. */
int elf_fixture_sections(const char *file_name, size_t count);
