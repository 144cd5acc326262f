#include "symbols/metadata/pe.h"

#define DOS_MAGIC 0x5a4d /* "MZ" */
#define DOS_PE_HEADER_FIELD 0x3c
#define PE_MAGIC 0x4550 /* "PE" */
#define OPTIONAL_MAGIC_32 0x10b
#define OPTIONAL_MAGIC_64 0x20b
#define DIRECTORIES_32 96 /* offsets in the optional header; their count comes just before */
#define DIRECTORIES_64 112
#define DEBUG_DIRECTORY 6
#define CLI_DIRECTORY 14
#define CLI_METADATA_FIELD 8

struct file_header {
	uint32_t magic;
	uint16_t machine;
	uint16_t n_sections;
	uint32_t unused[3];
	uint16_t optional_size;
	uint16_t characteristics;
};

struct section {
	char name[8];
	uint32_t size;
	uint32_t rva;
	uint32_t file_size;
	uint32_t file_offset;
	uint32_t unused[4];
};

struct directory {
	uint32_t rva;
	uint32_t size;
};

struct debug_entry {
	uint32_t characteristics, stamp;
	uint16_t major_version, minor_version;
	uint32_t type, size, rva, file_offset;
};

struct headers {
	const struct pe_image *image;
	uint64_t directories, sections; /* from the image's start */
	unsigned n_sections;
};

static uint64_t locate(struct reader *reader, const struct pe_image *image, uint64_t offset,
		       uint32_t size)
{
	if (offset + size > image->span.size)
		reader_fail(reader, -EBADMSG);
	return image->span.address + offset;
}

static void read_at(struct reader *reader, const struct pe_image *image, uint64_t offset, void *out,
		    size_t size)
{
	reader_bytes(reader, locate(reader, image, offset, size), out, size);
}

static uint64_t resolve(struct reader *reader, const struct headers *headers,
			struct directory wanted)
{
	const struct pe_image *image = headers->image;
	if (image->laid_out)
		return locate(reader, image, wanted.rva, wanted.size);

	for (unsigned i = 0; i < headers->n_sections; i++) {
		struct section section;
		read_at(reader, image, headers->sections + i * sizeof(section), &section,
			sizeof(section));
		uint64_t offset = (uint64_t)wanted.rva - section.rva;
		if (wanted.rva >= section.rva && offset + wanted.size <= section.file_size)
			return locate(reader, image, section.file_offset + offset, wanted.size);
	}
	reader_fail(reader, -EBADMSG);
	return 0;
}

static struct directory read_headers(struct reader *reader, struct headers *headers)
{
	const struct pe_image *image = headers->image;
	uint16_t dos_magic, optional_magic;
	uint32_t start, n_directories;
	struct file_header file;
	struct directory cli;

	read_at(reader, image, 0, &dos_magic, sizeof(dos_magic));
	read_at(reader, image, DOS_PE_HEADER_FIELD, &start, sizeof(start));
	read_at(reader, image, start, &file, sizeof(file));
	uint64_t optional = start + sizeof(file);
	read_at(reader, image, optional, &optional_magic, sizeof(optional_magic));
	uint64_t directories =
		optional + (optional_magic == OPTIONAL_MAGIC_32 ? DIRECTORIES_32 : DIRECTORIES_64);
	read_at(reader, image, directories - sizeof(n_directories), &n_directories,
		sizeof(n_directories));
	read_at(reader, image, directories + CLI_DIRECTORY * sizeof(cli), &cli, sizeof(cli));

	if (dos_magic != DOS_MAGIC || file.magic != PE_MAGIC || file.n_sections > PE_MAX_SECTIONS ||
	    (optional_magic != OPTIONAL_MAGIC_32 && optional_magic != OPTIONAL_MAGIC_64) ||
	    n_directories <= CLI_DIRECTORY ||
	    cli.size < CLI_METADATA_FIELD + sizeof(struct directory))
		reader_fail(reader, -EBADMSG);
	headers->directories = directories;
	headers->sections = optional + file.optional_size;
	headers->n_sections = reader->error ? 0 : file.n_sections;
	return cli;
}

struct memory_span pe_find_metadata(struct reader *reader, const struct pe_image *image)
{
	struct headers headers = { .image = image };
	struct directory cli = read_headers(reader, &headers), metadata;
	reader_bytes(reader, resolve(reader, &headers, cli) + CLI_METADATA_FIELD, &metadata,
		     sizeof(metadata));
	return (struct memory_span){ resolve(reader, &headers, metadata), metadata.size };
}

uint64_t pe_resolve(struct reader *reader, const struct pe_image *image, uint32_t rva,
		    uint32_t size)
{
	struct headers headers = { .image = image };
	if (!image->laid_out)
		read_headers(reader, &headers);
	return resolve(reader, &headers, (struct directory){ rva, size });
}

struct pe_debug_entry pe_find_debug_entry(struct reader *reader, const struct pe_image *image,
					  uint32_t type, uint16_t preferred_minor_version)
{
	struct headers headers = { .image = image };
	struct debug_entry entries[PE_MAX_DEBUG_ENTRIES];
	const struct debug_entry *found = NULL;
	struct directory directory;

	read_headers(reader, &headers);
	read_at(reader, image, headers.directories + DEBUG_DIRECTORY * sizeof(directory),
		&directory, sizeof(directory));
	size_t count = MIN(directory.size / sizeof(*entries), ARRAY_SIZE(entries));
	if (count > 0)
		reader_bytes(reader, resolve(reader, &headers, directory), entries,
			     count * sizeof(*entries));
	for (size_t i = 0; i < count; i++)
		if (entries[i].type == type &&
		    (!found || found->minor_version != preferred_minor_version))
			found = &entries[i];
	if (!found)
		return (struct pe_debug_entry){ 0 };
	uint64_t address = resolve(reader, &headers, (struct directory){ found->rva, found->size });
	return (struct pe_debug_entry){ found->stamp,
					found->minor_version,
					{ address, reader->error ? 0 : found->size } };
}
