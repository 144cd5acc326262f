#include "tests/unit/support/mono_fixture.h"

#include "daemon/runtime/mono/code_table.h"
#include "daemon/runtime/mono/globals.h"
#include "daemon/runtime/mono/layout.h"

#define PUT(type, address, ...)                                                                    \
	memcpy(fixture_at(&fixture->arena, address), (type[]){ __VA_ARGS__ },                      \
	       sizeof((type[]){ __VA_ARGS__ }))
#define PUT_TEXT(address, text) memcpy(fixture_at(&fixture->arena, address), text, sizeof(text))

#define FUNCTION(export) (MONO_MODULE + 0x80 * (export))
#define ENTRY(piece) (MONO_ENTRIES + MONO_ENTRY_BYTES * (piece))
#define OWNER(piece) (MONO_OWNERS + MONO_ENTRY_BYTES * (piece))
#define CHUNK_IN_TABLE 0x20
#define TLS_IN_THREAD 0x80
#define TLS_BYTES 0x38

/* sp + 8 at first, sp + 32 from offset 4, and sp + 8 again for one instruction of the epilog. */
#define ENTRY_OPS 0x0c, 7, 8, 0x90, 1
#define METHOD_OPS ENTRY_OPS, 0x44, 0x0e, 32, 0x1c, 0x0a, 0x44, 0x0c, 7, 8, 0x41, 0x0b
#define METHOD_OPS_BYTES sizeof((uint8_t[]){ METHOD_OPS })
#define EPILOG_BYTES (MONO_METHOD_BYTES - MONO_EPILOG_OFFSET)

void mono_fixture_put(struct mono_fixture *fixture, uint64_t address, uint64_t word)
{
	PUT(uint64_t, address, word);
}

/* An instruction of three bytes and a displacement. Returns the address of the next. */
static uint64_t put_reference(struct mono_fixture *fixture, uint64_t at, const char *instruction,
			      uint64_t to)
{
	memcpy(fixture_at(&fixture->arena, at), instruction, 3);
	PUT(uint32_t, at + 3, to - (at + 7));
	return at + 7;
}

static void put_module(struct mono_fixture *fixture)
{
	static const char load[] = "\x48\x8b\x05", address[] = "\x48\x8d\x05";

	put_reference(fixture, FUNCTION(MONO_GET_ROOT_DOMAIN), load, MONO_ROOT_VARIABLE);
	uint64_t next = put_reference(fixture, FUNCTION(MONO_GET_DOMAIN_BY_ID), "\x0f\xb7\x05",
				      MONO_SIZE_VARIABLE);
	put_reference(fixture, next, load, MONO_LIST_VARIABLE);
	next = put_reference(fixture, FUNCTION(MONO_GET_BUILD_INFO), address, MONO_ROOT_VARIABLE);
	put_reference(fixture, next, address, MONO_VERSION);
	put_reference(fixture, FUNCTION(MONO_LEAVE_SAFE_REGION), "\x0f\xb6\x05",
		      MONO_SUSPENSION_VARIABLE);
	PUT_TEXT(MONO_VERSION, "6.8.0.105");
	PUT(uint64_t, MONO_ROOT_VARIABLE, MONO_ROOT, MONO_DOMAIN_LIST, 2, MONO_HYBRID, 0,
	    MONO_UNWIND_LIST);
}

/* As glibc has them, with the runtime as TLS module 1. Both are running. */
static void put_threads(struct mono_fixture *fixture)
{
	for (uint32_t i = 0; i < MONO_N_THREADS; i++) {
		uint64_t self = MONO_THREADS + i * MONO_THREAD_BYTES, vector = self + 0x40;
		uint64_t object = self + MONO_THREAD_OBJECT, record = self + MONO_THREAD_RECORD;
		uint64_t link = object + MONO_THREAD_RECORD_IN_6_8;
		PUT(uint64_t, self, self, vector, self);
		PUT(uint64_t, vector - 16, 1, 0, 0, 0, self + TLS_IN_THREAD);
		PUT(uint64_t, self + TLS_IN_THREAD, 0, record, MONO_ROOT, object);
		PUT(uint64_t, link - MONO_THREAD_ID_BEFORE_RECORD, self);
		PUT(uint64_t, link, record);
		PUT(uint64_t, record + MONO_RECORD_ID, self);
		PUT(uint32_t, record + MONO_RECORD_STATE, 2);
		fixture->threads[i] = (struct thread_address){ 100 + i, self };
	}
}

static void put_entry(struct mono_fixture *fixture, enum mono_piece piece, uint64_t owner,
		      uint32_t bits)
{
	uint64_t start = mono_piece_start(piece == PIECE_TOMBSTONE ? PIECE_DYNAMIC : piece);
	PUT(struct mono_entry, ENTRY(piece),
	    { .owner = owner,
	      .start = start,
	      .unwind_index = piece != PIECE_TRAMPOLINE,
	      .size = piece == PIECE_PRECOMPILED ? MONO_PIECE_BYTES : MONO_METHOD_BYTES,
	      .bits = bits });
	PUT(uint32_t, ENTRY(piece) + sizeof(struct mono_entry), 0, EPILOG_BYTES);
	memset(fixture_at(&fixture->arena, start), 0x90, MONO_PIECE_BYTES);
	PUT(uint8_t, start, 0x48, 0x83, 0xec, 24, 0xe8, 0, 0, 0, 0);
	PUT(uint8_t, start + MONO_EPILOG_OFFSET, 0x48, 0x83, 0xc4, 24, 0xc3);
	PUT(uint8_t, start + MONO_METHOD_BYTES, 0xff, 0xe0); /* jmp rax */
}

static void put_table(struct mono_fixture *fixture, uint64_t table, uint64_t domain,
		      enum mono_piece first, uint32_t count)
{
	uint64_t chunk = table + CHUNK_IN_TABLE;
	PUT(uint64_t, table, domain, 1 | (uint64_t)count << 32, chunk);
	PUT(uint32_t, chunk + MONO_CHUNK_N_ENTRIES, count);
	for (size_t i = 0; i < count; i++)
		PUT(uint64_t, chunk + MONO_CHUNK_ENTRIES + i * 8, ENTRY(first + i));
}

void mono_fixture_bury_dynamic_method(struct mono_fixture *fixture)
{
	uint64_t chunk = MONO_ROOT_TABLE + CHUNK_IN_TABLE;
	PUT(uint32_t, chunk + MONO_CHUNK_N_ENTRIES, PIECE_DYNAMIC + 2);
	PUT(uint64_t, chunk + MONO_CHUNK_LAST_TOMBSTONE, ENTRY(PIECE_TOMBSTONE));
	PUT(uint64_t, chunk + MONO_CHUNK_ENTRIES + 8 * PIECE_DYNAMIC, ENTRY(PIECE_TOMBSTONE),
	    ENTRY(PIECE_DYNAMIC));
}

static uint64_t find_string(struct mono_fixture *fixture, const char *text)
{
	const uint8_t *strings = fixture_at(&fixture->arena, FIXTURE_STRINGS);
	const uint8_t *found = memmem(strings, FIXTURE_BLOBS - FIXTURE_STRINGS, text, strlen(text));
	return FIXTURE_STRINGS + (found - strings);
}

static void put_assembly(struct mono_fixture *fixture)
{
	const uint64_t assembly = MONO_IMAGE + 0x100;

	PUT(uint64_t, MONO_IMAGE + MONO_IMAGE_BYTES, FIXTURE_IMAGE,
	    FIXTURE_IMAGE_END - FIXTURE_IMAGE);
	PUT(uint64_t, MONO_IMAGE + MONO_IMAGE_ASSEMBLY_NAME, find_string(fixture, "Shop"));
	PUT(uint64_t, MONO_IMAGE + MONO_IMAGE_AOT_MODULE, MONO_AOT_MODULE);
	PUT(uint64_t, MONO_IMAGE + MONO_IMAGE_ASSEMBLY, assembly);
	PUT(uint64_t, assembly + MONO_ASSEMBLY_IMAGE, MONO_IMAGE);
	PUT(uint64_t, MONO_CLASS + MONO_CLASS_IMAGE, MONO_IMAGE, find_string(fixture, "Cart"),
	    find_string(fixture, "Shop"));
	PUT(uint64_t, MONO_CLASS + MONO_CLASS_TYPE, MONO_CLASS, 0x12 << 16);
}

static void put_owners(struct mono_fixture *fixture)
{
	const uint64_t result = MONO_SIGNATURE + 0x20, parameter = result + 0x10;

	PUT_TEXT(MONO_DYNAMIC_NAME, "Compiled");
	PUT_TEXT(MONO_DYNAMIC_NAME + 0x10, "rgctx_fetch_trampoline_12");
	PUT(uint64_t, OWNER(PIECE_TRAMPOLINE) + MONO_TRAMPOLINE_NAME, MONO_DYNAMIC_NAME + 0x10);
	PUT(uint64_t, OWNER(PIECE_TRAMPOLINE) + MONO_TRAMPOLINE_UNWIND_OPS, MONO_UNWIND_LIST + 0x24,
	    sizeof((uint8_t[]){ ENTRY_OPS }));
	PUT(uint64_t, OWNER(PIECE_TOTAL), UINT64_C(0x06000001) << 32, MONO_CLASS, 0,
	    find_string(fixture, "Total"));
	PUT(uint64_t, OWNER(PIECE_DYNAMIC), 0, MONO_CLASS, MONO_SIGNATURE, MONO_DYNAMIC_NAME,
	    MONO_METHOD_IS_DYNAMIC | 15 << 2);
	/* int64 (Shop.Cart[]&) */
	PUT(uint64_t, MONO_SIGNATURE, result, 1, parameter);
	PUT(uint64_t, result, 0, 0x0a << 16);
	PUT(uint64_t, parameter, MONO_CLASS, 0x1d << 16 | MONO_TYPE_IS_REFERENCE << 24);

	PUT(uint64_t, MONO_UNWIND_LIST, MONO_UNWIND_LIST + 0x20, MONO_UNWIND_LIST + 0x40);
	PUT(uint8_t, MONO_UNWIND_LIST + 0x20, sizeof((uint8_t[]){ ENTRY_OPS }), 0, 0, 0, ENTRY_OPS);
	PUT(uint8_t, MONO_UNWIND_LIST + 0x40, METHOD_OPS_BYTES, 0, 0, 0, METHOD_OPS);
}

/* Only the second of its two methods was compiled. */
static void put_aot_module(struct mono_fixture *fixture)
{
	const uint64_t start = mono_piece_start(PIECE_PRECOMPILED), end = start + MONO_PIECE_BYTES;
	const uint64_t addresses = MONO_AOT_DATA, offsets = addresses + 0x10, ops = offsets + 0x20,
		       blob = ops + 0x20, file = MONO_AOT_MODULE + MONO_AOT_FILE_IN_6_8;

	PUT(uint64_t, MONO_AOT_MODULE + MONO_AOT_CODE_START, start, end);
	PUT(uint64_t, MONO_AOT_MODULE + MONO_AOT_BLOB, blob);
	PUT(uint64_t, MONO_AOT_MODULE + MONO_AOT_METHODS, addresses);
	PUT(uint64_t, MONO_AOT_MODULE + MONO_AOT_RECORD_OFFSETS, offsets);
	PUT(uint64_t, MONO_AOT_MODULE + MONO_AOT_UNWIND_OPS, ops);
	PUT(uint32_t, file + MONO_AOT_FILE_VERSION, MONO_AOT_OLDEST_VERSION);
	PUT(uint64_t, file + MONO_AOT_FILE_CODE_START, start);
	PUT(uint32_t, file + MONO_AOT_FILE_N_METHODS, 2);

	PUT(uint64_t, addresses, UINT64_MAX, start);
	PUT(uint32_t, offsets, 2, 10, 1, 2);
	PUT(uint8_t, offsets + 16, 0, 0, /* then */ 0, 0x80, 4);
	PUT(uint8_t, ops, METHOD_OPS_BYTES, METHOD_OPS);
	/* clang-format off */
	PUT(uint8_t, blob + 4,
	    0x80, 0xaf, 0, 1, MONO_METHOD_BYTES,	/* every part; one hole */
	    2,						/* clauses */
	    0, 2, 1, 2, 4, 9, 9,			/* a catch */
	    2, 0xff, 0xff, 0xff, 0xff, 0xf8, 1, 4, 9, 9,/* a finally */
	    0, 1, 4,					/* the hole */
	    24, EPILOG_BYTES,
	    0, 1, 5, 16, 1, 2, 0,			/* where its type arguments are */
	    0, 2, 0, 8);				/* one sequence point */
	/* clang-format on */
}

void mono_fixture_init(struct mono_fixture *fixture)
{
	*fixture = (struct mono_fixture){ 0 };
	fixture_init(&fixture->arena, 10);
	put_module(fixture);
	put_threads(fixture);
	put_assembly(fixture);
	put_owners(fixture);
	put_aot_module(fixture);

	PUT(uint64_t, MONO_DOMAIN_LIST, MONO_ROOT, MONO_GUEST);
	PUT(uint64_t, MONO_ROOT + MONO_DOMAIN_CODE_TABLE, MONO_ROOT_TABLE, MONO_AOT_TABLE);
	PUT(uint32_t, MONO_GUEST + MONO_DOMAIN_ID, 1, 1);
	PUT(uint64_t, MONO_GUEST + MONO_DOMAIN_CODE_TABLE, MONO_GUEST_TABLE);
	put_table(fixture, MONO_ROOT_TABLE, MONO_ROOT, PIECE_TRAMPOLINE, 3);
	put_table(fixture, MONO_GUEST_TABLE, MONO_GUEST, PIECE_IN_GUEST, 1);
	put_table(fixture, MONO_AOT_TABLE, MONO_ROOT, PIECE_PRECOMPILED, 1);
	put_entry(fixture, PIECE_TRAMPOLINE, OWNER(PIECE_TRAMPOLINE), MONO_ENTRY_IS_TRAMPOLINE);
	put_entry(fixture, PIECE_TOTAL, OWNER(PIECE_TOTAL), MONO_ENTRY_HAS_EH_PART);
	put_entry(fixture, PIECE_DYNAMIC, OWNER(PIECE_DYNAMIC), MONO_ENTRY_HAS_EH_PART);
	put_entry(fixture, PIECE_IN_GUEST, OWNER(PIECE_TOTAL), MONO_ENTRY_HAS_EH_PART);
	put_entry(fixture, PIECE_PRECOMPILED, MONO_IMAGE, 0);
	put_entry(fixture, PIECE_TOMBSTONE, 0, 0);
}

void mono_fixture_deinit(struct mono_fixture *fixture)
{
	runtime_free(TAKE_PTR(fixture->runtime));
	frame_table_deinit(&fixture->functions);
}

int mono_fixture_start(struct mono_fixture *fixture)
{
	static struct process *process;
	static struct native_cache *cache;
	static struct native_view *natives;
	static struct frame_table native_functions;
	struct native_exporter module = { .tls_size = TLS_BYTES };

	int r = 0;
	if (!natives) {
		r = process_open(&process, getpid(), NULL);
		r = r ?: native_cache_new(&cache);
		r = r ?: native_view_new(&natives, cache, process, &native_functions);
	}
	for (size_t i = 0; i < MONO_USES_INTERPRETER; i++)
		module.addresses[i] = FUNCTION(i);
	module.addresses[MONO_USES_INTERPRETER] = MONO_INTERPRETER_VARIABLE;
	const struct runtime_context context = { process, &fixture->arena.memory,
						 &fixture->arena.memory, natives,
						 &fixture->functions };
	r = r ?: mono_kind.create(&fixture->runtime, &context, &module, &fixture->info);
	if (r < 0)
		return r;
	fixture->runtime->module_start = MONO_MODULE;
	fixture->runtime->module_end = MONO_DATA;
	return mono_kind.attach(fixture->runtime, fixture->threads, MONO_N_THREADS, &fixture->probe,
				&fixture->info);
}
