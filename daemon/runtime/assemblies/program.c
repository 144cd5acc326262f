#include "daemon/runtime/assemblies/program.h"

#include "daemon/process/mappings.h"
#include "symbols/metadata/compressed.h"
#include "symbols/metadata/metadata.h"

#include <limits.h>

#define EXTENSION ".dll"
#define SEARCH_STEP (64 << 10)
#define VERSION_MAX 80

#define MODULE_COLUMN_ID 2
#define ATTRIBUTE_COLUMN_PARENT 0
#define ATTRIBUTE_COLUMN_CONSTRUCTOR 1
#define ATTRIBUTE_COLUMN_VALUE 2
#define MEMBER_COLUMN_PARENT 0
#define PARENT_IS_ASSEMBLY (1 << 5 | 14)
#define CONSTRUCTOR_IS_MEMBER_REF 3
#define PARENT_IS_TYPE_REF 1

/* In the host, this follows the file offset of the bundle's header. */
static const uint8_t bundle_signature[] = { 0x8b, 0x12, 0x02, 0xb9, 0x6a, 0x61, 0x20, 0x38,
					    0x72, 0x7b, 0x93, 0x02, 0x14, 0xd7, 0xa0, 0x32 };

struct search {
	struct program *program;
	const char *executable;
	char name[NAME_MAX + 1]; /* "Shop.dll" */
	uint64_t start, end;	 /* of its first mapping */
	int executable_fd;
};

void program_deinit(struct program *program)
{
	buffer_deinit(&program->stem);
}

static bool is_version_attribute(struct reader *reader, const struct metadata *metadata,
				 uint32_t row)
{
	uint32_t member = metadata_cell(reader, metadata, METADATA_CUSTOM_ATTRIBUTE, row,
					ATTRIBUTE_COLUMN_CONSTRUCTOR);
	if ((member & 7) != CONSTRUCTOR_IS_MEMBER_REF)
		return false;
	uint32_t type = metadata_cell(reader, metadata, METADATA_MEMBER_REF, member >> 3,
				      MEMBER_COLUMN_PARENT);
	return (type & 7) == PARENT_IS_TYPE_REF &&
	       metadata_string_is(reader, metadata,
				  metadata_cell(reader, metadata, METADATA_TYPE_REF, type >> 3,
						TYPE_COLUMN_NAME),
				  "AssemblyInformationalVersionAttribute");
}

/* Attributes are sorted by what they belong to, and the assembly's come near the start. */
static void read_version(struct reader *reader, const struct metadata *metadata,
			 char out[VERSION_MAX])
{
	_cleanup_(buffer_deinit) struct buffer value = { 0 };
	uint32_t count = metadata->tables[METADATA_CUSTOM_ATTRIBUTE].count;

	for (uint32_t row = 1; row <= count && value.size == 0 && !reader->error; row++) {
		uint32_t parent = metadata_cell(reader, metadata, METADATA_CUSTOM_ATTRIBUTE, row,
						ATTRIBUTE_COLUMN_PARENT);
		if (parent > PARENT_IS_ASSEMBLY)
			break;
		if (parent == PARENT_IS_ASSEMBLY && is_version_attribute(reader, metadata, row))
			metadata_blob(reader, metadata,
				      metadata_cell(reader, metadata, METADATA_CUSTOM_ATTRIBUTE,
						    row, ATTRIBUTE_COLUMN_VALUE),
				      &value);
	}
	struct cursor cursor = cursor_over(value.bytes, value.size);
	cursor_u16(&cursor);
	uint32_t length = cursor_compressed(&cursor);
	const char *text = (const char *)cursor_take(&cursor, length);
	snprintf(out, VERSION_MAX, "%.*s", text ? (int)length : 0, text ?: "");
}

static bool describe_assembly(struct program *program, const struct target_memory *memory,
			      struct pe_image image)
{
	struct reader reader = { .memory = memory };
	struct metadata metadata;
	char version[VERSION_MAX];
	struct {
		uint32_t first;
		uint16_t second, third;
		uint8_t rest[8];
	} id;

	metadata_open(&reader, pe_find_metadata(&reader, &image), &metadata);
	uint64_t number = metadata_cell(&reader, &metadata, METADATA_MODULE, 1, MODULE_COLUMN_ID);
	if (number == 0 || number * sizeof(id) > metadata.guids.size)
		return false;
	reader_bytes(&reader, metadata.guids.address + (number - 1) * sizeof(id), &id, sizeof(id));
	read_version(&reader, &metadata, version);
	if (reader.error)
		return false;
	snprintf(program->build, sizeof(program->build),
		 "%s%s%08x-%04x-%04x-%02x%02x-%02x%02x%02x%02x%02x%02x%s", version,
		 version[0] ? " (" : "", id.first, id.second, id.third, id.rest[0], id.rest[1],
		 id.rest[2], id.rest[3], id.rest[4], id.rest[5], id.rest[6], id.rest[7],
		 version[0] ? ")" : "");
	return true;
}

/* Returns 0 for a host without a bundle, and for any other program. */
static uint64_t find_bundle_header(int fd)
{
	const size_t overlap = sizeof(uint64_t) + sizeof(bundle_signature);
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
	uint64_t header = 0;

	for (off_t offset = 0; offset < PROGRAM_MAX_HOST_BYTES; offset += SEARCH_STEP) {
		buffer_clear(&bytes);
		if (buffer_read_at(&bytes, fd, offset, SEARCH_STEP + overlap) < 0 ||
		    bytes.size < overlap)
			break;
		const uint8_t *found =
			memmem(bytes.bytes + sizeof(header), bytes.size - sizeof(header),
			       bundle_signature, sizeof(bundle_signature));
		if (found) {
			memcpy(&header, found - sizeof(header), sizeof(header));
			break;
		}
	}
	return header;
}

static void describe_bundle(struct program *program, int fd)
{
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
	uint64_t header = find_bundle_header(fd);
	if (!header || buffer_read_at(&bytes, fd, (off_t)header, sizeof(program->build)) < 0)
		return;

	struct cursor cursor = cursor_over(bytes.bytes, bytes.size);
	cursor_take(&cursor, 3 * sizeof(uint32_t)); /* its version, and the number of files */
	uint8_t length = cursor_u8(&cursor);
	const char *id = (const char *)cursor_take(&cursor, length);
	program->bundled_offset = cursor_u64(&cursor);
	program->bundled_size = cursor_u64(&cursor);
	program->is_bundle = !cursor.failed;
	if (program->is_bundle)
		snprintf(program->build, sizeof(program->build), "bundle %.*s", length, id);
}

static void set_stem(struct program *program, const char *path)
{
	size_t length = strlen(path), n = strlen(EXTENSION);
	bool has_extension = length > n && (!strcasecmp(path + length - n, EXTENSION) ||
					    !strcasecmp(path + length - n, ".exe"));
	buffer_clear(&program->stem);
	buffer_append(&program->stem, path, has_extension ? length - n : length);
}

/* Ends at the entry assembly. */
static int examine_mapping(void *userdata, const struct mapping *mapping)
{
	struct search *search = userdata;
	const struct process *process = search->program->process;
	const char *name = basename(mapping->path);

	if (mapping->offset != 0)
		return 0;
	if (!strcmp(name, search->name)) {
		set_stem(search->program, process_inner_path(process, mapping->path));
		search->start = mapping->start;
		search->end = mapping->end;
		return 1;
	}
	if (search->executable_fd < 0 && !strcmp(name, search->executable))
		search->executable_fd = process_open_mapping(process, mapping);
	return 0;
}

static int open_beside(struct program *program, const char *extension)
{
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	buffer_printf(&path, "%s%s", buffer_string(&program->stem), extension);
	return process_open_file(program->process, buffer_string(&path));
}

/* The runtime maps an assembly as a whole, or section by section if it is precompiled. */
static void describe_mapped_assembly(struct program *program, const struct search *search)
{
	struct pe_image whole = { .span = { search->start,
					    MIN(search->end - search->start, UINT32_MAX) } };
	struct pe_image laid_out = { { search->start, UINT32_MAX }, true };
	if (!describe_assembly(program, program->memory, whole))
		describe_assembly(program, program->memory, laid_out);
}

static void find_files(struct program *program)
{
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	if (TAKE(program->searched, true))
		return;
	int is_assembly = process_find_program(program->process, &path);
	if (is_assembly < 0)
		return;
	set_stem(program, buffer_string(&path));
	const char *extension = is_assembly ? buffer_string(&path) + program->stem.size : EXTENSION;
	struct search search = { program, basename(buffer_string(&path)), .executable_fd = -1 };
	snprintf(search.name, sizeof(search.name), "%s%s", basename(buffer_string(&program->stem)),
		 extension);
	process_visit_mappings(program->process, examine_mapping, &search);
	_cleanup_close_ int executable_fd = search.executable_fd;

	if (search.start) {
		describe_mapped_assembly(program, &search);
		return;
	}
	if (executable_fd >= 0)
		describe_bundle(program, executable_fd);
	_cleanup_close_ int fd = program->is_bundle ? -1 : open_beside(program, extension);
	if (fd >= 0)
		describe_assembly(program, &MEMORY_OF_FILE(&fd),
				  (struct pe_image){ .span.size = UINT32_MAX });
}

const char *program_build(struct program *program)
{
	find_files(program);
	return program->build;
}

const char *program_bundle_path(struct program *program)
{
	find_files(program);
	return program->is_bundle ? buffer_string(&program->stem) : NULL;
}

int program_read_dependencies(struct program *program, struct buffer *json)
{
	find_files(program);
	_cleanup_close_ int fd = open_beside(program, program->is_bundle ? "" : ".deps.json");
	if (fd < 0)
		return fd;
	if (!program->is_bundle)
		return buffer_read_fd(json, fd, PROGRAM_MAX_DEPENDENCY_BYTES);
	if (program->bundled_size == 0)
		return -ENOENT;
	if (program->bundled_size > PROGRAM_MAX_DEPENDENCY_BYTES)
		return -EFBIG;
	return buffer_read_at(json, fd, (off_t)program->bundled_offset, program->bundled_size);
}
