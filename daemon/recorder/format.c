#include "daemon/recorder/format.h"

#include "base/hash.h"
#include "base/secrets.h"

#include <inttypes.h>
#include <zlib.h>

#define FILE_MAGIC "NTRDHIST"
#define CHUNK_MAGIC "\xffNT"
#define CHUNK_MAGIC_SIZE (sizeof(CHUNK_MAGIC) - 1)
#define SEGMENT_SUFFIX ".segment"

struct chunk_header {
	uint8_t magic[CHUNK_MAGIC_SIZE];
	uint8_t kind;
	uint32_t packed_size;
	uint32_t size;
	uint32_t checksum; /* of the header with 0 here, and the packed contents */
	uint64_t from_ns, until_ns;
};
_Static_assert(sizeof(struct chunk_header) == FORMAT_CHUNK_HEADER_SIZE,
	       "files hold this very layout");

#define TEXT_FIELD(member)                                                                         \
	{                                                                                          \
		offsetof(struct description, member), sizeof(((struct description *)0)->member)    \
	}

#define N_TEXT_FIELDS_1 13 /* those that version 1 has */

/* In the order in which they are stored. */
static const struct {
	size_t offset, size;
} text_fields[] = {
	TEXT_FIELD(boot_id),
	TEXT_FIELD(process.name),
	TEXT_FIELD(process.masked_command_line),
	TEXT_FIELD(process.cgroup),
	TEXT_FIELD(process.unit),
	TEXT_FIELD(process.container_id),
	TEXT_FIELD(process.pod_id),
	TEXT_FIELD(process.pod_name),
	TEXT_FIELD(process.pod_namespace),
	TEXT_FIELD(runtime.name),
	TEXT_FIELD(runtime.version),
	TEXT_FIELD(runtime.identifier),
	TEXT_FIELD(runtime.reason),
	TEXT_FIELD(process.host),
	TEXT_FIELD(runtime.build),
};

/* The command line stands for the count of execs, which a restart of the daemon would lose. */
uint64_t format_history_id(const char *boot_id, const struct process_info *process)
{
	uint64_t id = hash_string(hash_string(0, boot_id), process->command_line);
	id = hash_mix(hash_mix(id, (uint64_t)process->pid), process->start_ticks);
	/* The owner and the group decide who may read a history, so a change starts a new one. */
	id = hash_mix(hash_mix(id, process->uid), process->owner_may_trace) ?: 1;
	return hash_mix(id, process->gid) ?: 1;
}

struct segment_name format_segment_name(struct segment_key key)
{
	struct segment_name name;
	snprintf(name.text, sizeof(name.text), "%016" PRIx64 "-%016" PRIx64 SEGMENT_SUFFIX,
		 key.history_id, key.start_ns);
	return name;
}

bool format_parse_segment_name(const char *name, struct segment_key *key)
{
	return sscanf(name, "%16" SCNx64 "-%16" SCNx64, &key->history_id, &key->start_ns) == 2 &&
	       key->history_id != 0 && key->start_ns < FORMAT_TIME_MAX &&
	       !strcmp(name, format_segment_name(*key).text);
}

void format_append_file_header(struct buffer *out)
{
	buffer_puts(out, FILE_MAGIC);
	buffer_u32(out, FORMAT_VERSION);
}

int format_read_file_header(struct cursor *in)
{
	const uint8_t *magic = cursor_take(in, strlen(FILE_MAGIC));
	uint32_t version = cursor_u32(in);
	if (in->failed || memcmp(magic, FILE_MAGIC, strlen(FILE_MAGIC)) != 0)
		return -EBADMSG;
	return version >= FORMAT_OLDEST_VERSION && version <= FORMAT_VERSION ? 0 : -EPROTONOSUPPORT;
}

static uint32_t checksum(struct chunk_header header, const uint8_t *packed)
{
	header.checksum = 0;
	return crc32(crc32(0, (const uint8_t *)&header, sizeof(header)), packed,
		     header.packed_size);
}

void format_append_chunk(struct buffer *out, const struct chunk *chunk, const void *contents)
{
	uLongf packed_size = chunk->size > 0 ? compressBound(chunk->size) : 0;
	if (!buffer_reserve(out, sizeof(struct chunk_header) + packed_size))
		return;
	uint8_t *packed = out->bytes + out->size + sizeof(struct chunk_header);
	if (chunk->size > 0 && compress(packed, &packed_size, contents, chunk->size) != Z_OK) {
		out->failed = true;
		return;
	}
	struct chunk_header header = { .kind = chunk->kind,
				       .packed_size = packed_size,
				       .size = chunk->size,
				       .from_ns = chunk->from_ns,
				       .until_ns = chunk->until_ns };
	memcpy(header.magic, CHUNK_MAGIC, CHUNK_MAGIC_SIZE);
	header.checksum = checksum(header, packed);
	buffer_append(out, &header, sizeof(header));
	out->size += packed_size;
}

bool format_read_chunk(struct cursor *in, struct chunk *chunk)
{
	struct cursor ahead = *in;
	struct chunk_header header;
	if (!cursor_take(&ahead, sizeof(header)))
		return false;
	memcpy(&header, in->at, sizeof(header));
	const uint8_t *packed = cursor_take(&ahead, header.packed_size);
	if (!packed || memcmp(header.magic, CHUNK_MAGIC, CHUNK_MAGIC_SIZE) != 0 ||
	    header.from_ns > header.until_ns || header.until_ns >= FORMAT_TIME_MAX)
		return false;
	if (header.checksum != checksum(header, packed))
		return false;
	*chunk = (struct chunk){ header.kind, header.from_ns,	  header.until_ns,
				 header.size, header.packed_size, packed };
	*in = ahead;
	return true;
}

bool format_find_chunk(struct cursor *in, struct chunk *chunk, unsigned *n_damaged)
{
	for (unsigned n_tries = 0; in->left > 0; n_tries++) {
		if (format_read_chunk(in, chunk))
			return true;
		*n_damaged += n_tries == 0;
		const uint8_t *next =
			memmem(in->at + 1, in->left - 1, CHUNK_MAGIC, CHUNK_MAGIC_SIZE);
		bool hopeless = !next || n_tries + *n_damaged > FORMAT_DAMAGE_MAX;
		cursor_take(in, hopeless ? in->left : (size_t)(next - in->at));
	}
	return false;
}

int format_unpack_chunk(const struct chunk *chunk, struct buffer *out, size_t limit)
{
	uLongf size = chunk->size;
	if (out->size + size > limit)
		return -EFBIG;
	if (size == 0)
		return 0;
	if (!buffer_reserve(out, size))
		return -ENOMEM;
	int r = uncompress(out->bytes + out->size, &size, chunk->packed, chunk->packed_size);
	if (r != Z_OK || size != chunk->size)
		return r == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
	out->size += size;
	return 0;
}

int format_unpack_first_chunk(const struct buffer *file, enum chunk_kind kind, struct buffer *out,
			      size_t limit)
{
	struct cursor in = cursor_over(file->bytes, file->size);
	struct chunk chunk;
	int r = format_read_file_header(&in);
	if (r < 0)
		return r;
	if (!format_read_chunk(&in, &chunk) || chunk.kind != kind)
		return -EBADMSG;
	return format_unpack_chunk(&chunk, out, limit);
}

void format_append_description(struct buffer *out, const struct description *description)
{
	const struct process_info *process = &description->process;
	buffer_u64(out, (uint64_t)description->unix_offset_ns);
	buffer_u64(out, description->interval_ns);
	buffer_u64(out, process->start_ticks);
	buffer_u32(out, (uint32_t)process->pid);
	buffer_u32(out, (uint32_t)process->inner_pid);
	buffer_u32(out, process->uid);
	buffer_u32(out, process->gid);
	buffer_u8(out, process->owner_may_trace);
	buffer_u8(out, description->runtime.major);
	for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++) {
		const char *text = (const char *)description + text_fields[i].offset;
		buffer_append(out, text, strnlen(text, text_fields[i].size - 1));
		buffer_u8(out, 0);
	}
}

/* Version 1 stored command lines as they were. */
static void mask_command_line(struct process_info *process)
{
	_cleanup_(buffer_deinit) struct buffer masked = { 0 };
	secrets_mask_line(&masked, process->masked_command_line);
	snprintf(process->masked_command_line, sizeof(process->masked_command_line), "%s",
		 buffer_string(&masked));
}

int format_read_description(const struct buffer *bytes, struct description *description)
{
	struct cursor in = cursor_over(bytes->bytes, bytes->size);
	struct process_info *process = &description->process;
	*description = (struct description){ .unix_offset_ns = (int64_t)cursor_u64(&in) };
	description->interval_ns = cursor_u64(&in);
	process->start_ticks = cursor_u64(&in);
	process->pid = (pid_t)cursor_u32(&in);
	process->inner_pid = (pid_t)cursor_u32(&in);
	process->uid = cursor_u32(&in);
	process->gid = cursor_u32(&in);
	process->owner_may_trace = cursor_u8(&in);
	description->runtime.major = cursor_u8(&in);
	for (size_t i = 0; i < ARRAY_SIZE(text_fields) && !in.failed; i++) {
		if (i == N_TEXT_FIELDS_1 && in.left == 0) {
			mask_command_line(process);
			break;
		}
		size_t length = strnlen((const char *)in.at, in.left);
		const uint8_t *text = cursor_take(&in, length + 1);
		if (text)
			memcpy((char *)description + text_fields[i].offset, text,
			       MIN(length, text_fields[i].size - 1));
	}
	memcpy(process->command_line, process->masked_command_line, sizeof(process->command_line));
	return in.failed ? -EBADMSG : 0;
}
