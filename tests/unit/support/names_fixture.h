/*
 * A few pages that hold one small assembly and the runtime's structures for it, for tests and
 * fuzzers to damage. That the layout is the real runtimes' is shown by the system tests.
 */
#pragma once

#include "daemon/runtime/coreclr/names/layout.h"
#include "daemon/runtime/coreclr/names/names.h"

/* Addresses. */
enum {
	FIXTURE_START = 0x10000,

	FIXTURE_IMAGE = FIXTURE_START,
	FIXTURE_METADATA = FIXTURE_IMAGE + 0x280,
	FIXTURE_TABLES = FIXTURE_METADATA + 0x60,
	FIXTURE_STRINGS = FIXTURE_METADATA + 0x140,
	FIXTURE_BLOBS = FIXTURE_METADATA + 0x1c0,
	FIXTURE_METADATA_END = FIXTURE_METADATA + 0x200,
	FIXTURE_READY_TO_RUN_HEADER = FIXTURE_METADATA_END,
	FIXTURE_IMAGE_END = FIXTURE_IMAGE + 0x580,

	FIXTURE_MODULE = FIXTURE_IMAGE_END,
	FIXTURE_ASSEMBLY = FIXTURE_MODULE + 0x700,
	FIXTURE_FILE = FIXTURE_ASSEMBLY + 0x40,
	FIXTURE_PATH = FIXTURE_FILE + 0xc0,
	FIXTURE_CART_TYPE = FIXTURE_PATH + 0x40,
	FIXTURE_LINE_TYPE = FIXTURE_CART_TYPE + 0x60,
	FIXTURE_LINE_ARGUMENTS = FIXTURE_LINE_TYPE + 0x70,
	FIXTURE_ARRAY_TYPE = FIXTURE_LINE_TYPE + 0x80,

	/* Each is the first of its chunk. */
	FIXTURE_TOTAL = FIXTURE_ARRAY_TYPE + 0x80, /* Shop.Cart.Total */
	FIXTURE_ADD = FIXTURE_TOTAL + 0x40,	   /* Shop.Cart+Line`1[Shop.Cart].Add */
	FIXTURE_DYNAMIC = FIXTURE_ADD + 0x40,
	FIXTURE_DYNAMIC_NAME = FIXTURE_DYNAMIC + 0x30,

	FIXTURE_READY_TO_RUN_INFO = FIXTURE_DYNAMIC + 0x48,
	FIXTURE_BUCKETS = FIXTURE_READY_TO_RUN_INFO + 0x1e0,
	FIXTURE_SPARE = FIXTURE_START + 0x1400,
	FIXTURE_END = FIXTURE_START + 0x8000,
};

#define FIXTURE_N_BUCKETS 3

/* The image's runtime functions. */
enum fixture_code {
	CODE_TOTAL,
	CODE_TOTAL_FILTER,
	CODE_TOTAL_HANDLER,
	CODE_NEVER_RUN,
	CODE_TOTAL_COLD,
	N_FIXTURE_CODES,
};

struct names_fixture {
	struct target_memory memory;
	struct names_layout layout;
	unsigned n_reads;
	void (*before_read)(struct names_fixture *fixture);
	uint8_t bytes[FIXTURE_END - FIXTURE_START];
};

void fixture_init(struct names_fixture *fixture, unsigned major);
uint8_t *fixture_at(struct names_fixture *fixture, uint64_t address);
void fixture_put(struct names_fixture *fixture, uint64_t address, uint64_t value, size_t size);
/* Replaces the first match with text of the same length. */
void fixture_rename(struct names_fixture *fixture, const char *from, const char *to);
/* Each 3 bytes of a fuzzer's input are a place between two addresses, and a byte to put there. */
void fixture_damage(struct names_fixture *fixture, uint64_t from, uint64_t to, const uint8_t *input,
		    size_t size);
struct ready_to_run_location fixture_location(enum fixture_code code);
