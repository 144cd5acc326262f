#include "tests/unit/support/names_fixture.h"

#include "base/cursor.h"

#define CLI_HEADER_RVA 0x200
#define CODE_RVA(code) (0x1000 + 0x40 * (code))

#define PUT(type, address, ...)                                                                    \
	memcpy(fixture_at(fixture, address), (type[]){ __VA_ARGS__ },                              \
	       sizeof((type[]){ __VA_ARGS__ }))
#define PUT_TEXT(address, text) memcpy(fixture_at(fixture, address), text, sizeof(text))

static const char strings[] = "\0<Module>\0Shop\0Cart\0Line`1\0System\0Guid\0Total\0Add";

static int read_fixture(void *source, uint64_t address, void *out, size_t size)
{
	struct names_fixture *fixture = source;
	fixture->n_reads++;
	if (fixture->before_read)
		fixture->before_read(fixture);
	if (address < FIXTURE_START || address > FIXTURE_END || size > FIXTURE_END - address)
		return -EFAULT;
	memcpy(out, fixture_at(fixture, address), size);
	return 0;
}

uint8_t *fixture_at(struct names_fixture *fixture, uint64_t address)
{
	return fixture->bytes + (address - FIXTURE_START);
}

void fixture_put(struct names_fixture *fixture, uint64_t address, uint64_t value, size_t size)
{
	memcpy(fixture_at(fixture, address), &value, size);
}

void fixture_rename(struct names_fixture *fixture, const char *from, const char *to)
{
	memcpy(memmem(fixture->bytes, sizeof(fixture->bytes), from, strlen(from)), to,
	       strlen(from));
}

void fixture_damage(struct names_fixture *fixture, uint64_t from, uint64_t to, const uint8_t *input,
		    size_t size)
{
	for (struct cursor cursor = cursor_over(input, size); cursor.left >= 3;) {
		uint64_t address = from + cursor_u16(&cursor) % (to - from);
		*fixture_at(fixture, address) = cursor_u8(&cursor);
	}
}

struct ready_to_run_location fixture_location(enum fixture_code code)
{
	return (struct ready_to_run_location){ FIXTURE_MODULE, FIXTURE_IMAGE, CODE_RVA(code),
					       code };
}

static uint16_t string(const char *text)
{
	return (const char *)memmem(strings, sizeof(strings), text, strlen(text)) - strings;
}

/* Its one section has the same place in the file as in memory, so it is valid in both forms. */
static void put_image(struct names_fixture *fixture)
{
	uint64_t header = FIXTURE_IMAGE + 0x40, optional = header + 24;
	uint32_t size = FIXTURE_IMAGE_END - FIXTURE_IMAGE - CLI_HEADER_RVA;
	PUT_TEXT(FIXTURE_IMAGE, "MZ");
	PUT(uint32_t, FIXTURE_IMAGE + 0x3c, header - FIXTURE_IMAGE);
	PUT_TEXT(header, "PE");
	PUT(uint16_t, header + 6, 1);
	PUT(uint16_t, header + 20, 224);
	PUT(uint16_t, optional, 0x10b);
	PUT(uint32_t, optional + 92, 16);
	PUT(uint32_t, optional + 96 + 14 * 8, CLI_HEADER_RVA, 72);
	PUT(uint32_t, optional + 224 + 8, size, CLI_HEADER_RVA, size, CLI_HEADER_RVA);
	PUT(uint32_t, FIXTURE_IMAGE + CLI_HEADER_RVA + 8, FIXTURE_METADATA - FIXTURE_IMAGE,
	    FIXTURE_METADATA_END - FIXTURE_METADATA);
}

static void put_metadata(struct names_fixture *fixture)
{
	uint64_t root = FIXTURE_METADATA;
	PUT_TEXT(root, "BSJB");
	PUT(uint16_t, root + 18, 3);
	PUT(uint32_t, root + 20, FIXTURE_TABLES - root, FIXTURE_STRINGS - FIXTURE_TABLES);
	PUT_TEXT(root + 28, "#~");
	PUT(uint32_t, root + 32, FIXTURE_STRINGS - root, FIXTURE_BLOBS - FIXTURE_STRINGS);
	PUT_TEXT(root + 40, "#Strings");
	PUT(uint32_t, root + 52, FIXTURE_BLOBS - root, FIXTURE_METADATA_END - FIXTURE_BLOBS);
	PUT_TEXT(root + 60, "#Blob");
	PUT_TEXT(FIXTURE_STRINGS, strings);

	/* clang-format off */
	PUT(uint8_t, FIXTURE_BLOBS + 1,
	    6, 0x20, 2, 0x0a, 0x08, 0x11, 1 << 2 | 1,	/* instance int64 (int32, Guid) */
	    5, 0x20, 1, 0x01, 0x13, 0,			/* instance void (!0) */
	    2, 0x1d, 0x0e,				/* string[] */
	    2, 0x12, 2 << 2 | 2);			/* the second TypeSpec: itself */
	uint64_t present = 1 << 0x01 | 1 << 0x02 | 1 << 0x06 | 1 << 0x1b | UINT64_C(1) << 0x29;
	PUT(uint64_t, FIXTURE_TABLES + 8, present, present);
	PUT(uint32_t, FIXTURE_TABLES + 24, 1, 3, 2, 2, 1);
	PUT(uint16_t, FIXTURE_TABLES + 44,
	    0, string("Guid"), string("System"),		/* TypeRef */
	    0, 0, string("<Module>"), 0, 0, 1, 1,		/* TypeDef */
	    1, 0, string("Cart"), string("Shop"), 0, 1, 1,
	    2, 0, string("Line"), 0, 0, 1, 2,
	    0, 0, 0, 0, string("Total"), 1, 1,			/* MethodDef */
	    0, 0, 0, 0, string("Add"), 8, 1,
	    14, 17,						/* TypeSpec */
	    3, 2);						/* NestedClass */
	/* clang-format on */
}

static void put_module(struct names_fixture *fixture)
{
	const struct names_layout *layout = &fixture->layout;
	uint64_t image = FIXTURE_FILE + 0x10, loaded = image + 0x90;
	PUT(uint64_t, FIXTURE_MODULE + layout->module_assembly, FIXTURE_ASSEMBLY);
	PUT(uint64_t, FIXTURE_ASSEMBLY + layout->assembly_module, FIXTURE_MODULE);
	PUT(uint64_t, FIXTURE_MODULE + layout->module_file, FIXTURE_FILE);
	PUT(uint64_t, FIXTURE_MODULE + layout->module_name, FIXTURE_STRINGS + string("Shop"));
	PUT(uint64_t, FIXTURE_FILE + layout->file_image, image);
	PUT(uint64_t, image + layout->image_loaded, loaded);
	PUT(uint64_t, loaded + layout->loaded_base, FIXTURE_IMAGE);
	PUT(uint32_t, loaded + layout->loaded_size, FIXTURE_IMAGE_END - FIXTURE_IMAGE);
	PUT(uint64_t,
	    layout->predates_descriptor ? image + 16 : FIXTURE_MODULE + layout->module_path,
	    FIXTURE_PATH);
	PUT_TEXT(FIXTURE_PATH, u"/app/Shop.Core.dll");
}

static void put_type(struct names_fixture *fixture, uint64_t type, uint32_t row, uint32_t flags)
{
	const struct names_layout *layout = &fixture->layout;
	uint64_t class = type + 0x40;
	PUT(uint32_t, type + layout->type_flags, flags);
	PUT(uint32_t, type + layout->type_flags2, row << (layout->predates_descriptor ? 16 : 8));
	PUT(uint64_t, type + layout->type_module, FIXTURE_MODULE);
	PUT(uint64_t, type + layout->type_class_or_canonical, class);
	PUT(uint64_t, class + layout->class_type, type);
}

static void put_method(struct names_fixture *fixture, uint64_t method, uint64_t type, uint16_t row)
{
	PUT(uint64_t, method - fixture->layout.chunk_size + fixture->layout.chunk_type, type);
	PUT(uint16_t, method + fixture->layout.method_token, row);
}

static void put_methods(struct names_fixture *fixture)
{
	const struct names_layout *layout = &fixture->layout;
	uint64_t dictionaries = FIXTURE_LINE_ARGUMENTS - 8, signature = FIXTURE_DYNAMIC_NAME + 8;
	put_type(fixture, FIXTURE_CART_TYPE, 2, 0);
	put_type(fixture, FIXTURE_LINE_TYPE, 3, 0x10);
	PUT(uint64_t, FIXTURE_LINE_TYPE + layout->type_dictionaries, dictionaries);
	PUT(uint16_t, dictionaries - 4, 1, 1);
	PUT(uint64_t, dictionaries, FIXTURE_LINE_ARGUMENTS, FIXTURE_CART_TYPE);
	put_type(fixture, FIXTURE_ARRAY_TYPE, 0, 0x80080000);
	PUT(uint32_t, FIXTURE_ARRAY_TYPE + layout->type_base_size, 24 + 2 * 8);
	PUT(uint64_t, FIXTURE_ARRAY_TYPE + layout->type_dictionaries, FIXTURE_CART_TYPE);

	put_method(fixture, FIXTURE_TOTAL, FIXTURE_CART_TYPE, 1);
	put_method(fixture, FIXTURE_ADD, FIXTURE_LINE_TYPE, 2);
	put_method(fixture, FIXTURE_DYNAMIC, FIXTURE_CART_TYPE, 0);
	PUT(uint16_t, FIXTURE_DYNAMIC + layout->method_flags, 7);
	PUT(uint64_t, FIXTURE_DYNAMIC + layout->dynamic_method_name, FIXTURE_DYNAMIC_NAME);
	PUT(uint64_t, FIXTURE_DYNAMIC + layout->stored_signature, signature);
	PUT(uint32_t, FIXTURE_DYNAMIC + layout->stored_signature_size, 3);
	PUT_TEXT(FIXTURE_DYNAMIC_NAME, "Made");
	PUT(uint8_t, signature, 0, 0, 0x01);
}

static void put_ready_to_run(struct names_fixture *fixture)
{
	const struct names_layout *layout = &fixture->layout;
	uint64_t info = FIXTURE_READY_TO_RUN_INFO, header = FIXTURE_READY_TO_RUN_HEADER;
	PUT(uint64_t, FIXTURE_MODULE + layout->module_ready_to_run, info);
	PUT(uint64_t, info + layout->ready_to_run_composite, info);
	PUT(uint64_t, info + layout->ready_to_run_header, header);
	PUT(uint64_t, info + layout->ready_to_run_entry_points + layout->hash_map_buckets,
	    FIXTURE_BUCKETS);

	uint64_t key = FIXTURE_IMAGE + CODE_RVA(CODE_TOTAL);
	uint64_t bucket = FIXTURE_BUCKETS + 64 * (1 + (key >> 2) % FIXTURE_N_BUCKETS);
	PUT(uint32_t, FIXTURE_BUCKETS, FIXTURE_N_BUCKETS);
	PUT(uint64_t, bucket, 0, key, 0, 0, 0, FIXTURE_TOTAL >> 1);

	uint32_t functions = header + 0x40 - FIXTURE_IMAGE, exceptions = functions + 0x40;
	uint32_t clauses = exceptions + 0x10, hot_cold = clauses + 0x20;
	PUT(uint32_t, header, 0x525452, 0, 0, 3, 102, functions, 12 * N_FIXTURE_CODES, 104,
	    exceptions, 16, 120, hot_cold, 8);
	for (unsigned i = 0; i < N_FIXTURE_CODES; i++)
		PUT(uint32_t, FIXTURE_IMAGE + functions + 12 * i, CODE_RVA(i));
	PUT(uint32_t, FIXTURE_IMAGE + exceptions, CODE_RVA(CODE_TOTAL), clauses, UINT32_MAX,
	    clauses + 24);
	PUT(uint32_t, FIXTURE_IMAGE + clauses, 1, 0, 0, 0x40 * CODE_TOTAL_HANDLER, 0,
	    0x40 * CODE_TOTAL_FILTER);
	PUT(uint32_t, FIXTURE_IMAGE + hot_cold, CODE_TOTAL_COLD, CODE_TOTAL);
}

void fixture_init(struct names_fixture *fixture, unsigned major)
{
	*fixture = (struct names_fixture){ .memory = { read_fixture, fixture } };
	if (names_layout_read(&fixture->layout, NULL, &(struct runtime_info){ .major = major }) < 0)
		abort();
	put_image(fixture);
	put_metadata(fixture);
	put_module(fixture);
	put_methods(fixture);
	put_ready_to_run(fixture);
}
