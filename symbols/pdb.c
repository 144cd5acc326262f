#include "symbols/pdb.h"

#include "symbols/metadata/compressed.h"
#include "symbols/metadata/metadata.h"

#include <sys/stat.h>
#include <zlib.h>

#define ID_BYTES 20 /* a GUID and a time stamp */
#define GUID_BYTES 16
#define DEBUG_TYPE_CODEVIEW 2
#define DEBUG_TYPE_EMBEDDED_PDB 17
#define PORTABLE_MINOR_VERSION 0x504d
#define CODEVIEW_MAGIC 0x53445352 /* "RSDS" */
#define CODEVIEW_PATH 24
#define CODEVIEW_MAX_PATH 4096
#define EMBEDDED_MAGIC 0x4244504d /* "MPDB" */
#define WINDOWS_MAGIC "Microsoft C/C++ "
#define ASSEMBLY_MAGIC "MZ"
#define INFLATE_STEP 16384

#define DOCUMENT_COLUMN_NAME 0
#define DEBUG_COLUMN_DOCUMENT 0
#define DEBUG_COLUMN_POINTS 1

struct bytes {
	const uint8_t *start;
	size_t size;
};

/* The addresses in `metadata` are offsets in `data`. */
struct pdb {
	struct charge charge;
	struct bytes bytes;
	struct target_memory memory;
	struct metadata metadata;
	char id[PDB_ID_MAX];
	uint8_t data[];
};

/* Where a statement starts. */
struct sequence_point {
	uint32_t document, offset, line;
};

static int read_bytes(void *source, uint64_t offset, void *out, size_t size)
{
	const struct bytes *bytes = source;
	if (offset > bytes->size || size > bytes->size - offset)
		return -EBADMSG;
	if (size > 0)
		memcpy(out, bytes->start + offset, size);
	return 0;
}

static void print_id(const uint8_t id[ID_BYTES], char out[PDB_ID_MAX])
{
	for (size_t i = 0; i < ID_BYTES; i++)
		snprintf(out + 2 * i, 3, "%02x", id[i]);
}

void pdb_find_reference(struct reader *reader, const struct pe_image *image,
			struct pdb_reference *out)
{
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	struct pe_debug_entry entry =
		pe_find_debug_entry(reader, image, DEBUG_TYPE_CODEVIEW, PORTABLE_MINOR_VERSION);
	uint64_t at = entry.data.address;
	uint8_t id[ID_BYTES];

	*out = (struct pdb_reference){ 0 };
	if (entry.data.size <= CODEVIEW_PATH || reader_u32(reader, at) != CODEVIEW_MAGIC)
		return;
	reader_bytes(reader, at + sizeof(uint32_t), id, GUID_BYTES);
	memcpy(id + GUID_BYTES, &entry.stamp, sizeof(entry.stamp));
	print_id(id, out->id);

	reader_string(reader, at + CODEVIEW_PATH, 1,
		      MIN(entry.data.size - CODEVIEW_PATH, CODEVIEW_MAX_PATH), &path);
	const char *name = basename(buffer_string(&path)), *backslash = strrchr(name, '\\');
	snprintf(out->name, sizeof(out->name), "%s", backslash ? backslash + 1 : name);
	out->embedded = pe_find_debug_entry(reader, image, DEBUG_TYPE_EMBEDDED_PDB, 0).data;
}

void pdb_free(struct pdb *pdb)
{
	if (pdb)
		charge_release(&pdb->charge);
	free(pdb);
}

static int allocate(struct pdb **out, uint64_t size, struct payer payer)
{
	_cleanup_(charge_release) struct charge charge = { payer, RESOURCE_MEMORY, 0 };
	if (size > PDB_MAX_BYTES)
		return -EFBIG;
	int r = charge_set(&charge, sizeof(struct pdb) + size);
	if (r < 0)
		return r;
	struct pdb *pdb = malloc(sizeof(*pdb) + size);
	if (!pdb)
		return -ENOMEM;
	*pdb = (struct pdb){ .charge = charge,
			     .bytes = { pdb->data, size },
			     .memory = { read_bytes, &pdb->bytes } };
	charge.amount = 0;
	*out = pdb;
	return 0;
}

static int parse(struct pdb *pdb)
{
	struct reader reader = { .memory = &pdb->memory };
	metadata_open(&reader, (struct memory_span){ 0, pdb->bytes.size }, &pdb->metadata);
	if (reader.error || pdb->metadata.pdb.size < ID_BYTES)
		return -EBADMSG;
	print_id(pdb->data + pdb->metadata.pdb.address, pdb->id);
	return 0;
}

static int inflate_all(z_stream *stream, const struct target_memory *memory,
		       struct memory_span rest)
{
	for (uint8_t input[INFLATE_STEP]; rest.size > 0;) {
		uint32_t size = MIN(rest.size, sizeof(input));
		int r = memory_read(memory, rest.address, input, size);
		if (r < 0)
			return r;
		rest = (struct memory_span){ rest.address + size, rest.size - size };
		stream->next_in = input;
		stream->avail_in = size;
		r = inflate(stream, Z_NO_FLUSH);
		if (r == Z_STREAM_END && stream->avail_out == 0)
			return 0;
		if (r != Z_OK || stream->avail_in > 0)
			break;
	}
	return -EBADMSG;
}

int pdb_read_embedded(struct pdb **out, const struct target_memory *memory,
		      struct memory_span embedded, struct payer payer)
{
	_cleanup_(pdb_freep) struct pdb *pdb = NULL;
	struct {
		uint32_t magic, size;
	} header;

	if (embedded.size < sizeof(header))
		return -EBADMSG;
	if (embedded.size > PDB_MAX_BYTES)
		return -EFBIG;
	int r = memory_read(memory, embedded.address, &header, sizeof(header));
	if (r < 0)
		return r;
	r = header.magic == EMBEDDED_MAGIC ? allocate(&pdb, header.size, payer) : -EBADMSG;
	if (r < 0)
		return r;

	z_stream stream = { .next_out = pdb->data, .avail_out = header.size };
	if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
		return -ENOMEM;
	r = inflate_all(&stream, memory,
			(struct memory_span){ embedded.address + sizeof(header),
					      embedded.size - sizeof(header) });
	inflateEnd(&stream);
	r = r ?: parse(pdb);
	if (r == 0)
		*out = TAKE_PTR(pdb);
	return r;
}

static int read_assembly(struct pdb **out, const struct target_memory *file, uint64_t size,
			 struct payer payer)
{
	struct reader reader = { .memory = file };
	struct pdb_reference reference;
	pdb_find_reference(&reader, &(struct pe_image){ .span.size = MIN(size, UINT32_MAX) },
			   &reference);
	if (reader.error || reference.embedded.size == 0)
		return -ENODATA;
	return pdb_read_embedded(out, file, reference.embedded, payer);
}

static int read_any(struct pdb **out, const struct target_memory *file, uint64_t size,
		    struct payer payer)
{
	_cleanup_(pdb_freep) struct pdb *pdb = NULL;
	char magic[sizeof(WINDOWS_MAGIC) - 1];
	uint8_t id[ID_BYTES];

	int r = memory_read(file, 0, magic, sizeof(magic));
	if (r < 0)
		return r;
	if (!memcmp(magic, WINDOWS_MAGIC, sizeof(magic)))
		return -EPROTONOSUPPORT;
	if (!memcmp(magic, ASSEMBLY_MAGIC, strlen(ASSEMBLY_MAGIC)))
		return read_assembly(out, file, size, payer);

	r = allocate(&pdb, size, payer);
	r = r ?: memory_read(file, 0, pdb->data, size);
	r = r ?: parse(pdb);
	/* A file that was overwritten meanwhile could give the old id with the new lines. */
	r = r ?: memory_read(file, pdb->metadata.pdb.address, id, sizeof(id));
	if (r < 0)
		return r;
	if (memcmp(id, pdb->data + pdb->metadata.pdb.address, sizeof(id)) != 0)
		return PDB_MISMATCH;
	*out = TAKE_PTR(pdb);
	return 0;
}

int pdb_read_file(struct pdb **out, int fd, struct payer payer)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return -errno;
	return read_any(out, &MEMORY_OF_FILE(&fd), status.st_size, payer);
}

int pdb_read_bytes(struct pdb **out, const void *bytes, size_t size, struct payer payer)
{
	return read_any(out, &(struct target_memory){ read_bytes, &(struct bytes){ bytes, size } },
			size, payer);
}

const char *pdb_problem(int error)
{
	_Static_assert(PDB_MAX_BYTES >> 20 == 64, "the text below gives the limit");
	switch (error) {
	case PDB_MISMATCH:
		return "is from another build than its assembly, so it is not used; deploy the two "
		       "together, or give the right one to nettracectl --symbols";
	case -EPROTONOSUPPORT:
		return "is a Windows PDB, which cannot be read; build with DebugType set to "
		       "portable or embedded";
	case -EFBIG:
		return "is larger than 64 MB, so it is not used; build it without embedded sources";
	case -EDQUOT:
	case -ENOMEM:
		return "does not fit in the memory that is left for its user; raise max-memory, or "
		       "give it to nettracectl --symbols";
	case -ENOSPC:
		return "is not read, as the process has too many PDBs; give it to nettracectl "
		       "--symbols";
	case -ENODATA:
		return "holds no embedded PDB; use the .pdb file of its build";
	case -EBADMSG:
		return "is damaged, or is not a portable PDB; copy it again from the build";
	default:
		return "cannot be read; check its permissions";
	}
}

const char *pdb_id(const struct pdb *pdb)
{
	return pdb->id;
}

size_t pdb_size(const struct pdb *pdb)
{
	return pdb->bytes.size;
}

static struct cursor blob_at(struct reader *reader, const struct pdb *pdb, uint32_t index)
{
	struct memory_span blob = metadata_find_blob(reader, &pdb->metadata, index);
	return cursor_over(pdb->data + blob.address, MIN(blob.size, PDB_MAX_METHOD_BYTES));
}

/* A path is stored as a separator and a list of parts, so that files can share their folders. */
static bool print_document(struct reader *reader, const struct pdb *pdb, uint32_t row,
			   char out[PDB_FILE_MAX])
{
	struct cursor parts = blob_at(reader, pdb,
				      metadata_cell(reader, &pdb->metadata, METADATA_DOCUMENT, row,
						    DOCUMENT_COLUMN_NAME));
	char separator = cursor_u8(&parts);
	size_t length = 0;

	while (parts.left > 0 && !reader->error) {
		struct cursor part = blob_at(reader, pdb, cursor_compressed(&parts));
		if (length + part.left + 1 >= PDB_FILE_MAX)
			return false;
		memcpy(out + length, part.at, part.left);
		length += part.left;
		if (separator && parts.left > 0)
			out[length++] = separator;
	}
	out[length] = 0;
	return length > 0 && !parts.failed && !reader->error;
}

/* Each record holds differences from the one before. The result's line is 0 if there is none. */
static struct sequence_point find_point(struct cursor *cursor, uint32_t document, uint64_t wanted)
{
	struct sequence_point point = { 0 }, found = { 0 };
	bool is_cut = cursor->left == PDB_MAX_METHOD_BYTES;

	cursor_compressed(cursor); /* the signature of the local variables */
	point.document = document ?: cursor_compressed(cursor);
	for (bool is_first = true; cursor->left > 0; is_first = false) {
		uint32_t distance = cursor_compressed(cursor);
		if (distance == 0 && !is_first) {
			point.document = cursor_compressed(cursor);
			continue;
		}
		point.offset += distance;
		if (point.offset > (uint32_t)wanted && !cursor->failed)
			return found;
		uint32_t n_lines = cursor_compressed(cursor), n_columns = cursor_compressed(cursor);
		if (n_lines == 0 && n_columns == 0) { /* hidden */
			if (wanted & PDB_IN_HANDLER)
				found.line = 0;
			continue;
		}
		point.line += point.line ? (uint32_t)cursor_compressed_signed(cursor)
					 : cursor_compressed(cursor);
		cursor_compressed(cursor); /* the column */
		if (point.line == 0 || point.line > INT32_MAX)
			cursor_fail(cursor);
		/* A point of one character is a brace, which calls nothing and takes no time. */
		if (wanted == PDB_ANYWHERE && n_lines == 0 && n_columns == 1)
			continue;
		if (wanted == PDB_ANYWHERE && found.line &&
		    (found.line != point.line || found.document != point.document))
			return (struct sequence_point){ 0 };
		found = point;
	}
	return cursor->failed || is_cut ? (struct sequence_point){ 0 } : found;
}

bool pdb_find_line(const struct pdb *pdb, uint32_t token, uint64_t offset, struct pdb_line *out)
{
	const struct metadata *metadata = &pdb->metadata;
	struct reader reader = { .memory = &pdb->memory };
	uint32_t row = token_row(token, METADATA_METHOD_DEF);

	uint32_t document = metadata_cell(&reader, metadata, METADATA_METHOD_DEBUG_INFO, row,
					  DEBUG_COLUMN_DOCUMENT);
	struct cursor points = blob_at(&reader, pdb,
				       metadata_cell(&reader, metadata, METADATA_METHOD_DEBUG_INFO,
						     row, DEBUG_COLUMN_POINTS));
	struct sequence_point point = find_point(&points, document, offset);
	out->line = point.line;
	return point.line && print_document(&reader, pdb, point.document, out->file);
}
