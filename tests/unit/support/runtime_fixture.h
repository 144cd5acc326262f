/*
 * A small CoreCLR 8 or NativeAOT runtime for x86-64 in one block of memory, laid out from the
 * runtimes' own definitions: threads, TLS, the range map, a JIT heap and a ReadyToRun image.
 */
#pragma once

#include "daemon/unwind/walk.h"

#define ARENA UINT64_C(0x100000000000)
#define ARENA_BYTES 0x10000

/* Offsets in the arena. */
enum {
	AT_VERSION = 0x0100,
	AT_DESCRIPTOR = 0x0200,
	AT_DESCRIPTOR_TEXT = 0x0240,
	AT_DEBUG_HEADER = 0x0400,
	AT_DAC_TABLE = 0x0800,
	AT_MODULE_END = 0x1000,
	AT_THREAD_STORE = 0x1000,
	AT_THREADS = 0x1100, /* THREAD_BYTES each */
	AT_CONTROL_BLOCKS = 0x1800,
	AT_SECOND_AOT_THREAD = 0x1b18, /* the only one with a transition frame */
	AT_RANGE_MAP = 0x2000,
	AT_FRAGMENTS = 0x4800, /* 32 bytes each: the heap's, then the image's */
	AT_HEAP_SECTION = 0x4900,
	AT_NIBBLE_MAP = 0x4b00,
	AT_HEAP = 0x5000,
	AT_SMALL_METHOD = 0x5010, /* push rbp; push rbx; sub rsp, 40; call; and back */
	AT_SMALL_RETURN = 0x501b,
	AT_LONG_METHOD = 0x5108, /* the same, with 0x400 bytes of body */
	AT_STUB = 0x5610,	 /* push rdx; pop rdx; jmp rax */
	AT_IMAGE = 0x6000,
	AT_IMAGE_CODE = 0x7000, /* N_IMAGE_FUNCTIONS of 16 bytes, then thunks */
	AT_STACK = 0x8000,
	THREAD_BYTES = 0x200,
	N_FIXTURE_THREADS = 3,
	FIXTURE_FIRST_TID = 100,
	FIXTURE_TLS_OFFSET = 0x18,
	N_IMAGE_FUNCTIONS = 200,
};

struct runtime_fixture {
	uint8_t bytes[ARENA_BYTES];
	int error; /* of every read, if not 0 */
	uint64_t n_reads;
	struct target_memory memory;
	struct thread_address threads[N_FIXTURE_THREADS];
	const struct runtime_kind *kind;
	struct native_exporter module;

	struct page_cache pages;
	struct runtime_set runtimes;
	struct runtime_info info;
	struct steps steps;
};

enum fixture_kind {
	FIXTURE_CORECLR,
	FIXTURE_NATIVE_AOT
};

void runtime_fixture_init(struct runtime_fixture *fixture, enum fixture_kind kind);
void runtime_fixture_deinit(struct runtime_fixture *fixture);
void runtime_fixture_put(struct runtime_fixture *fixture, size_t at, uint64_t value);
void runtime_fixture_describe(struct runtime_fixture *fixture, const char *json);
/* Creates the runtime from the memory as it is now. */
int runtime_fixture_start(struct runtime_fixture *fixture);
int runtime_fixture_attach(struct runtime_fixture *fixture, struct thread_probe *probe);
