/* Each fuzzer defines LLVMFuzzerTestOneInput() and fuzz_add_seeds(); seeds.c does the rest. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Runs once, before fuzzing, and calls the functions below with a few valid inputs. */
void fuzz_add_seeds(void);
void fuzz_seed(const void *bytes, size_t size);
void fuzz_seed_text(const char *text);
/* A relative path starts at the root of the checkout. */
void fuzz_seed_file(const char *path);
/* The path of a file that mk/fixtures.mk builds, valid until the next call. */
const char *fuzz_fixture(const char *name);
