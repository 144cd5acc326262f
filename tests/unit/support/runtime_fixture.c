#include "tests/unit/support/runtime_fixture.h"

#include "daemon/runtime/coreclr/coreclr.h"
#include "daemon/runtime/nativeaot/native_aot.h"

#define PUT_TEXT(fixture, at, text) memcpy((fixture)->bytes + (at), text, sizeof(text) - 1)
#define CONTROL_BLOCK_BYTES 0x200
#define DTV_IN_BLOCK 0x40
#define TLS_IN_BLOCK 0x100

static int read_arena(void *source, uint64_t address, void *out, size_t size)
{
	struct runtime_fixture *fixture = source;
	fixture->n_reads++;
	if (fixture->error)
		return fixture->error;
	if (address - ARENA > ARENA_BYTES || size > ARENA_BYTES - (address - ARENA))
		return -EFAULT;
	memcpy(out, fixture->bytes + (address - ARENA), size);
	return 0;
}

void runtime_fixture_put(struct runtime_fixture *fixture, size_t at, uint64_t value)
{
	memcpy(fixture->bytes + at, &value, sizeof(value));
}

static void link_to(struct runtime_fixture *fixture, size_t at, size_t target)
{
	runtime_fixture_put(fixture, at, ARENA + target);
}

void runtime_fixture_describe(struct runtime_fixture *fixture, const char *json)
{
	PUT_TEXT(fixture, AT_DESCRIPTOR, "DNCCDAC\0\1\0\0\0");
	runtime_fixture_put(fixture, AT_DESCRIPTOR + 12, strlen(json));
	link_to(fixture, AT_DESCRIPTOR + 16, AT_DESCRIPTOR_TEXT);
	memcpy(fixture->bytes + AT_DESCRIPTOR_TEXT, json, strlen(json) + 1);
	fixture->module.addresses[fixture->kind == &coreclr_kind ? CORECLR_DESCRIPTOR
								 : NATIVE_AOT_DESCRIPTOR] =
		ARENA + AT_DESCRIPTOR;
}

/* As glibc has them, with the runtime as TLS module 1. */
static void build_control_blocks(struct runtime_fixture *fixture)
{
	for (size_t i = 0; i < N_FIXTURE_THREADS; i++) {
		size_t block = AT_CONTROL_BLOCKS + i * CONTROL_BLOCK_BYTES;
		link_to(fixture, block, block);
		link_to(fixture, block + 8, block + DTV_IN_BLOCK);
		link_to(fixture, block + 16, block);
		runtime_fixture_put(fixture, block + DTV_IN_BLOCK - 16, 1);
		link_to(fixture, block + DTV_IN_BLOCK + 16, block + TLS_IN_BLOCK);
		fixture->threads[i] =
			(struct thread_address){ FIXTURE_FIRST_TID + i, ARENA + block };
	}
}

/* With the offsets of .NET 8, which needs no descriptor. */
static void build_threads(struct runtime_fixture *fixture)
{
	enum {
		STORE_VARIABLE = AT_DAC_TABLE + 0x100,
		FINALIZER_VARIABLE = STORE_VARIABLE + 8
	};
	link_to(fixture, AT_DAC_TABLE + 16 * 8, STORE_VARIABLE);
	link_to(fixture, AT_DAC_TABLE + 17 * 8, FINALIZER_VARIABLE);
	link_to(fixture, STORE_VARIABLE, AT_THREAD_STORE);
	link_to(fixture, FINALIZER_VARIABLE, AT_THREADS + THREAD_BYTES);
	runtime_fixture_put(fixture, AT_THREAD_STORE + 184, N_FIXTURE_THREADS);

	for (size_t i = 0, link = AT_THREAD_STORE + 160; i < N_FIXTURE_THREADS; i++) {
		size_t thread = AT_THREADS + i * THREAD_BYTES;
		size_t tls = AT_CONTROL_BLOCKS + i * CONTROL_BLOCK_BYTES + TLS_IN_BLOCK;
		link_to(fixture, link, thread + 232);
		link = thread + 232;
		runtime_fixture_put(fixture, thread + 424, FIXTURE_FIRST_TID + i);
		memset(fixture->bytes + thread + 400, 0xcc, 16);
		link_to(fixture, tls + FIXTURE_TLS_OFFSET, thread);
		link_to(fixture, tls + FIXTURE_TLS_OFFSET + 64, thread);
	}
}

static void add_section(struct runtime_fixture *fixture, size_t index, size_t begin, size_t end,
			uint32_t flags)
{
	size_t fragment = AT_FRAGMENTS + 32 * index, section = AT_HEAP_SECTION + 0x80 * index;
	if (index > 0)
		link_to(fixture, fragment - 32, fragment);
	link_to(fixture, fragment + 8, begin);
	link_to(fixture, fragment + 16, end);
	link_to(fixture, fragment + 24, section);
	link_to(fixture, section, begin);
	link_to(fixture, section + 8, end);
	runtime_fixture_put(fixture, section + 16, flags);
}

static void mark_start(struct runtime_fixture *fixture, size_t start)
{
	size_t bucket = (start - AT_HEAP) / 32, shift = 28 - 4 * (bucket % 8);
	fixture->bytes[AT_NIBBLE_MAP + bucket / 8 * 4 + shift / 8] |= (start % 32 / 4 + 1)
								      << shift % 8;
}

static void add_method(struct runtime_fixture *fixture, size_t start, size_t body, size_t header)
{
	PUT_TEXT(fixture, start, "\x55\x53\x48\x83\xec\x28\xe8\0\0\0\0");
	memset(fixture->bytes + start + 11, 0x90, body);
	PUT_TEXT(fixture, start + 11 + body, "\x48\x83\xc4\x28\x5b\x5d\xc3");
	mark_start(fixture, start);
	link_to(fixture, start - 8, header);
	runtime_fixture_put(fixture, header + 32, 1);
	struct runtime_function function = { start - AT_HEAP, start - AT_HEAP + 18 + body,
					     header + 48 - AT_HEAP };
	memcpy(fixture->bytes + header + 36, &function, sizeof(function));
	PUT_TEXT(fixture, header + 48, "\x01\x06\x03\x00\x06\x42\x02\x30\x01\x50");
}

static void build_code(struct runtime_fixture *fixture)
{
	enum {
		HEAP_NODE = 0x4a80,
		PE = AT_IMAGE + 0x80,
		TABLE = AT_IMAGE + 0x200,
		DATA = 0x180
	};
	link_to(fixture, AT_DAC_TABLE, AT_RANGE_MAP);
	for (size_t shift = 49, node = AT_RANGE_MAP; node < AT_FRAGMENTS; shift -= 8, node += 0x800)
		link_to(fixture, node + 8 * (ARENA >> shift & 0xff), node + 0x800);

	add_section(fixture, 0, AT_HEAP, AT_IMAGE, 2);
	link_to(fixture, AT_HEAP_SECTION + 40, HEAP_NODE);
	link_to(fixture, HEAP_NODE + 32, AT_HEAP);
	link_to(fixture, HEAP_NODE + 40, AT_NIBBLE_MAP);
	add_method(fixture, AT_SMALL_METHOD, 0, AT_HEAP + 0x800);
	add_method(fixture, AT_LONG_METHOD, 0x400, AT_HEAP + 0x880);
	mark_start(fixture, AT_STUB);
	runtime_fixture_put(fixture, AT_STUB - 8, 7);
	PUT_TEXT(fixture, AT_STUB, "\x52\x5a\xff\xe0");

	add_section(fixture, 1, AT_IMAGE, AT_STACK, 0);
	runtime_fixture_put(fixture, AT_IMAGE + 0x3c, PE - AT_IMAGE);
	PUT_TEXT(fixture, PE, "PE");
	runtime_fixture_put(fixture, PE + 160, TABLE - AT_IMAGE);
	runtime_fixture_put(fixture, PE + 164, N_IMAGE_FUNCTIONS * sizeof(struct runtime_function));
	PUT_TEXT(fixture, AT_IMAGE + DATA, "\x01\x01\x01\x00\x01\x02");
	for (uint32_t i = 0; i < N_IMAGE_FUNCTIONS; i++) {
		uint32_t begin = AT_IMAGE_CODE - AT_IMAGE + 16 * i;
		struct runtime_function function = { begin, begin + 16, DATA };
		memcpy(fixture->bytes + TABLE + i * sizeof(function), &function, sizeof(function));
		PUT_TEXT(fixture, AT_IMAGE + begin, "\x50\xe8\0\0\0\0\x48\x83\xc4\x08\xc3");
	}
}

/* With the offsets of .NET 10. */
static void build_native_aot(struct runtime_fixture *fixture)
{
	enum {
		FIELDS = AT_DEBUG_HEADER + 0x20,
		GLOBALS = FIELDS + 0x80,
		TEXT = GLOBALS + 0x20
	};
	static const struct {
		const char *name;
		uint32_t offset;
	} entries[] = { { "m_pThreadStore", 8 },
			{ "m_ThreadList", 0 },
			{ "m_pNext", 96 },
			{ "m_pExInfoStackHead", 120 },
			{ "g_pTheRuntimeInstance", 0 } };

	PUT_TEXT(fixture, AT_VERSION, "\00010.0.12");
	PUT_TEXT(fixture, AT_DEBUG_HEADER, "DNDH\5");
	link_to(fixture, AT_DEBUG_HEADER + 16, FIELDS);
	link_to(fixture, AT_DEBUG_HEADER + 24, GLOBALS);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		memcpy(fixture->bytes + TEXT + 32 * i, entries[i].name,
		       strlen(entries[i].name) + 1);
	for (size_t i = 0; i < ARRAY_SIZE(entries) - 1; i++) {
		link_to(fixture, FIELDS + 24 * i, TEXT);
		link_to(fixture, FIELDS + 24 * i + 8, TEXT + 32 * i);
		runtime_fixture_put(fixture, FIELDS + 24 * i + 16, entries[i].offset);
	}
	link_to(fixture, GLOBALS, TEXT + 32 * (ARRAY_SIZE(entries) - 1));
	link_to(fixture, GLOBALS + 8, AT_THREAD_STORE);
	link_to(fixture, AT_THREAD_STORE + 8, AT_THREAD_STORE + 16);

	for (size_t i = 0, link = AT_THREAD_STORE + 16; i < N_FIXTURE_THREADS; i++) {
		size_t thread = AT_CONTROL_BLOCKS + i * CONTROL_BLOCK_BYTES + TLS_IN_BLOCK +
				FIXTURE_TLS_OFFSET;
		link_to(fixture, link, thread);
		link = thread + 96;
		runtime_fixture_put(fixture, thread + 64, THREAD_STATE_ATTACHED);
		if (thread == AT_SECOND_AOT_THREAD) {
			link_to(fixture, thread + 72, AT_STACK);
			link_to(fixture, AT_STACK + 16, thread);
		}
	}
	fixture->module.addresses[NATIVE_AOT_DEBUG_HEADER] = ARENA + AT_DEBUG_HEADER;
}

void runtime_fixture_init(struct runtime_fixture *fixture, enum fixture_kind kind)
{
	memset(fixture, 0, sizeof(*fixture));
	fixture->memory = (struct target_memory){ read_arena, fixture };
	fixture->kind = kind == FIXTURE_CORECLR ? &coreclr_kind : &native_aot_kind;
	fixture->module.base = ARENA;
	fixture->module.end = ARENA + AT_MODULE_END;
	fixture->module.tls_size = CONTROL_BLOCK_BYTES - TLS_IN_BLOCK;
	build_control_blocks(fixture);
	if (kind == FIXTURE_NATIVE_AOT) {
		build_native_aot(fixture);
		return;
	}
	PUT_TEXT(fixture, AT_VERSION, "@(#)Version 8.0.3126.42015 @Commit");
	fixture->module.addresses[CORECLR_DAC_TABLE] = ARENA + AT_DAC_TABLE;
	build_threads(fixture);
	build_code(fixture);
}

void runtime_fixture_deinit(struct runtime_fixture *fixture)
{
	steps_deinit(&fixture->steps);
	runtime_set_deinit(&fixture->runtimes);
	page_cache_deinit(&fixture->pages);
}

/*
 * Native code is looked up in this very process, which has none at the arena's address. One view
 * serves every fixture, as reading the mappings would be most of a fuzzer's time.
 */
int runtime_fixture_start(struct runtime_fixture *fixture)
{
	static struct frame_table functions;
	static struct process *process;
	static struct native_cache *natives;
	static struct native_view *view;

	int r = 0;
	page_cache_init(&fixture->pages, &fixture->memory);
	if (!view) {
		r = process_open(&process, getpid(), NULL);
		r = r ?: native_cache_new(&natives);
		r = r ?: native_view_new(&view, natives, process, &functions);
	}
	fixture->runtimes.context = (struct runtime_context){
		process, &fixture->memory, &fixture->pages.memory, view, &functions,
	};
	r = r ?: runtime_set_add(&fixture->runtimes, fixture->kind, &fixture->module);
	runtime_set_describe(&fixture->runtimes, &fixture->info);
	r = r ?: fixture->runtimes.count == 0 ? -EPROTONOSUPPORT : 0;
	fixture->steps = (struct steps){ .runtimes = &fixture->runtimes,
					 .natives = view,
					 .process = process,
					 .pages = &fixture->pages,
					 .generated_code.next_search_ns = UINT64_MAX };
	return r ?: steps_init(&fixture->steps);
}

int runtime_fixture_attach(struct runtime_fixture *fixture, struct thread_probe *probe)
{
	int r = runtime_set_attach(&fixture->runtimes, fixture->threads, N_FIXTURE_THREADS);
	runtime_set_describe(&fixture->runtimes, &fixture->info);
	*probe = fixture->runtimes.probe;
	return r;
}
