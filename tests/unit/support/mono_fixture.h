/*
 * A small Mono 6.8 for x86-64, beside the assembly of names_fixture.h, for tests and fuzzers to
 * damage. That the layout is the real runtime's is shown by the system tests.
 */
#pragma once

#include "daemon/runtime/mono/mono.h"
#include "tests/unit/support/names_fixture.h"

/* Addresses. */
enum {
	MONO_MODULE = FIXTURE_START + 0x2000,
	MONO_VERSION = MONO_MODULE + 0x300,
	MONO_ROOT_VARIABLE = MONO_MODULE + 0x400,
	MONO_LIST_VARIABLE = MONO_ROOT_VARIABLE + 8,
	MONO_SIZE_VARIABLE = MONO_ROOT_VARIABLE + 16,
	MONO_SUSPENSION_VARIABLE = MONO_ROOT_VARIABLE + 24,
	MONO_INTERPRETER_VARIABLE = MONO_ROOT_VARIABLE + 32,
	MONO_UNWIND_VARIABLE = MONO_ROOT_VARIABLE + 40,

	MONO_DATA = MONO_MODULE + 0x1000,
	MONO_THREADS = MONO_DATA, /* MONO_THREAD_BYTES each */
	MONO_DOMAIN_LIST = MONO_DATA + 0x400,
	MONO_ROOT = MONO_DATA + 0x440,
	MONO_GUEST = MONO_ROOT + 0x180,
	MONO_ROOT_TABLE = MONO_GUEST + 0x180, /* each table is followed by its one chunk */
	MONO_GUEST_TABLE = MONO_ROOT_TABLE + 0x80,
	MONO_AOT_TABLE = MONO_GUEST_TABLE + 0x80,
	MONO_ENTRIES = MONO_AOT_TABLE + 0x80, /* MONO_ENTRY_BYTES for each `enum mono_piece` */
	MONO_OWNERS = MONO_ENTRIES + 0x200,   /* the same */
	MONO_DYNAMIC_NAME = MONO_OWNERS + 0x200,
	MONO_SIGNATURE = MONO_DYNAMIC_NAME + 0x40,
	MONO_CLASS = MONO_SIGNATURE + 0x80,
	MONO_UNWIND_LIST = MONO_CLASS + 0x100,
	MONO_AOT_MODULE = MONO_UNWIND_LIST + 0x100,
	MONO_AOT_DATA = MONO_AOT_MODULE + 0x380,
	MONO_IMAGE = MONO_AOT_DATA + 0x100,
	MONO_CODE = MONO_IMAGE + 0x580, /* MONO_PIECE_BYTES for each `enum mono_piece` */
	MONO_END = MONO_CODE + 0x200,

	MONO_N_THREADS = 2,
	MONO_THREAD_BYTES = 0x200,
	MONO_THREAD_OBJECT = 0xc0, /* these two are within a thread's bytes */
	MONO_THREAD_RECORD = 0x160,
	MONO_ENTRY_BYTES = 0x40,
	MONO_PIECE_BYTES = 0x40,
	/* A method is `sub rsp, 24` and a call, then nops up to `add rsp, 24; ret`. */
	MONO_RETURN_OFFSET = 9,
	MONO_EPILOG_OFFSET = 0x20,
	MONO_METHOD_BYTES = 0x30,
};

enum mono_piece {
	PIECE_TRAMPOLINE,
	PIECE_TOTAL, /* Shop.Cart.Total */
	PIECE_DYNAMIC,
	PIECE_IN_GUEST,	   /* Shop.Cart.Total again */
	PIECE_PRECOMPILED, /* Shop.Cart+Line`1.Add, with a stub after it */
	PIECE_TOMBSTONE,   /* in no table at first; it has the dynamic method's place */
};

struct mono_fixture {
	struct names_fixture arena;
	struct thread_address threads[MONO_N_THREADS];
	struct frame_table functions;
	struct runtime *runtime;
	struct runtime_probe probe;
	struct runtime_info info;
};

void mono_fixture_init(struct mono_fixture *fixture);
void mono_fixture_deinit(struct mono_fixture *fixture);
/* Makes the runtime and attaches it. */
int mono_fixture_start(struct mono_fixture *fixture);
void mono_fixture_put(struct mono_fixture *fixture, uint64_t address, uint64_t word);
/* Leaves the root's table as it is after the dynamic method was freed and made again. */
void mono_fixture_bury_dynamic_method(struct mono_fixture *fixture);

static inline uint64_t mono_piece_start(enum mono_piece piece)
{
	return MONO_CODE + piece * MONO_PIECE_BYTES;
}
