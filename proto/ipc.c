#include "proto/ipc.h"

#include "base/text.h"

#define FORMAT_NETTRACE 1
#define SESSION_TYPE_STREAM 0
#define BUFFERING_DROP 0
#define SIZE_OFFSET 14

static const char magic[] = "DOTNET_IPC_V1";
static const char advertisement_magic[] = "ADVR_V1";

int ipc_read_header(struct ipc_header *header, const uint8_t bytes[IPC_HEADER_SIZE])
{
	if (memcmp(bytes, magic, sizeof(magic)) != 0)
		return -EPROTO;
	struct cursor in = cursor_over(bytes + SIZE_OFFSET, IPC_HEADER_SIZE - SIZE_OFFSET);
	uint16_t size = cursor_u16(&in);
	if (size < IPC_HEADER_SIZE)
		return -EBADMSG;
	header->payload_size = size - IPC_HEADER_SIZE;
	header->command = __builtin_bswap16(cursor_u16(&in));
	return 0;
}

size_t ipc_begin(struct buffer *out, uint16_t command)
{
	size_t start = out->size;
	buffer_append(out, magic, sizeof(magic));
	buffer_u16(out, 0);
	buffer_u16(out, __builtin_bswap16(command));
	buffer_u16(out, 0);
	return start;
}

void ipc_end(struct buffer *out, size_t start)
{
	if (out->size - start > IPC_MESSAGE_MAX)
		out->failed = true;
	if (out->failed)
		return;
	uint16_t size = (uint16_t)(out->size - start);
	memcpy(out->bytes + start + SIZE_OFFSET, &size, sizeof(size));
}

void ipc_write_string(struct buffer *out, const char *text)
{
	size_t count_at = out->size;
	buffer_u32(out, 0);
	text_to_utf16(out, text, strlen(text));
	buffer_u16(out, 0);
	if (out->failed)
		return;
	uint32_t count = (uint32_t)(out->size - count_at - sizeof(count)) / 2;
	memcpy(out->bytes + count_at, &count, sizeof(count));
}

char *ipc_read_string(struct cursor *in)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	size_t count = cursor_u32(in);
	const uint8_t *units = cursor_take(in, count * 2);
	if (in->failed)
		return NULL;
	if (count > 0)
		text_from_utf16(&text, units, count - 1);
	bool terminated = count == 0 || (units[count * 2 - 2] == 0 && units[count * 2 - 1] == 0);
	/* A NUL inside would make the text that is checked differ from the text that was sent. */
	const char *string = buffer_string(&text);
	bool whole = !text.failed && strlen(string) == text.size;
	char *copy = terminated && whole ? strdup(string) : NULL;
	if (!copy)
		cursor_fail(in);
	return copy;
}

void ipc_write_empty(struct buffer *out, uint16_t command)
{
	ipc_end(out, ipc_begin(out, command));
}

void ipc_write_u32(struct buffer *out, uint16_t command, uint32_t value)
{
	size_t start = ipc_begin(out, command);
	buffer_u32(out, value);
	ipc_end(out, start);
}

void ipc_write_u64(struct buffer *out, uint16_t command, uint64_t value)
{
	size_t start = ipc_begin(out, command);
	buffer_u64(out, value);
	ipc_end(out, start);
}

void ipc_write_error(struct buffer *out, uint32_t hresult, const char *text)
{
	size_t start = ipc_begin(out, IPC_ERROR);
	buffer_u32(out, hresult);
	ipc_write_string(out, text);
	ipc_end(out, start);
}

static const char *hresult_meaning(uint32_t hresult)
{
	switch (hresult) {
	case IPC_E_BAD_ENCODING:
	case IPC_E_UNKNOWN_MAGIC:
		return "malformed request";
	case IPC_E_UNKNOWN_COMMAND:
		return "unknown command";
	case IPC_E_NOT_SUPPORTED:
		return "not supported";
	case IPC_E_ACCESS_DENIED:
		return "access denied";
	case IPC_E_INVALID_ARGUMENT:
		return "invalid argument";
	default:
		return "request failed";
	}
}

uint32_t ipc_read_error(struct cursor payload, struct buffer *text)
{
	uint32_t hresult = cursor_u32(&payload);
	_cleanup_free_ char *sent = ipc_read_string(&payload);
	if (sent && *sent)
		buffer_puts(text, sent);
	else
		buffer_printf(text, "%s (0x%08x)", hresult_meaning(hresult), hresult);
	return hresult;
}

void ipc_collect_deinit(struct ipc_collect *collect)
{
	provider_list_deinit(&collect->providers);
}

static int read_filter(struct event_filter *filter, struct cursor *in)
{
	filter->only_these = cursor_u8(in);
	uint32_t n_ids = cursor_u32(in);
	size_t size = (size_t)n_ids * sizeof(*filter->ids);
	const uint8_t *ids = cursor_take(in, size);
	if (in->failed)
		return -EBADMSG;
	if (n_ids == 0)
		return 0;
	filter->ids = malloc(size);
	if (!filter->ids)
		return -ENOMEM;
	memcpy(filter->ids, ids, size);
	filter->n_ids = n_ids;
	return 0;
}

static int read_provider(struct provider_list *list, uint16_t command, struct cursor *in)
{
	uint64_t keywords = cursor_u64(in);
	uint32_t level = cursor_u32(in);
	_cleanup_free_ char *name = ipc_read_string(in);
	_cleanup_free_ char *arguments = ipc_read_string(in);
	if (in->failed || level > PROVIDER_VERBOSE || name[strspn(name, " \t\n\v\f\r")] == '\0')
		return -EBADMSG;
	int r = provider_list_add(list, name, keywords, level, arguments);
	if (r < 0 || command < IPC_COLLECT_TRACING_5)
		return r;
	return read_filter(&list->items[list->count - 1].filter, in);
}

int ipc_read_collect(struct ipc_collect *collect, uint16_t command, struct cursor payload)
{
	struct cursor *in = &payload;
	_cleanup_(ipc_collect_deinit) struct ipc_collect read = {
		.rundown_keywords = IPC_DEFAULT_RUNDOWN,
		.stacks = true,
	};
	if (command >= IPC_COLLECT_TRACING_5 && cursor_u32(in) != SESSION_TYPE_STREAM)
		return -EOPNOTSUPP;
	read.buffer_mb = cursor_u32(in);
	uint32_t format = cursor_u32(in);
	if (command >= IPC_COLLECT_TRACING_4)
		read.rundown_keywords = cursor_u64(in);
	else if (command >= IPC_COLLECT_TRACING_2 && !cursor_u8(in))
		read.rundown_keywords = 0;
	if (command >= IPC_COLLECT_TRACING_3)
		read.stacks = cursor_u8(in);

	uint32_t n_providers = cursor_u32(in);
	if (in->failed || read.buffer_mb == 0 || n_providers == 0)
		return -EBADMSG;
	for (uint32_t i = 0; i < n_providers; i++) {
		int r = read_provider(&read.providers, command, in);
		if (r < 0)
			return r;
	}
	uint32_t buffering = command >= IPC_COLLECT_TRACING_6 ? cursor_u32(in) : BUFFERING_DROP;
	if (in->failed)
		return -EBADMSG;
	if (buffering != BUFFERING_DROP)
		return -ENOSYS;
	if (format != FORMAT_NETTRACE)
		return -EOPNOTSUPP;
	*collect = TAKE(read, (struct ipc_collect){ 0 });
	return 0;
}

static void write_provider(struct buffer *out, uint16_t command, const struct provider *provider)
{
	buffer_u64(out, provider->keywords);
	buffer_u32(out, provider->level);
	ipc_write_string(out, provider->name);
	ipc_write_string(out, provider->arguments);
	if (command < IPC_COLLECT_TRACING_5)
		return;
	const struct event_filter *filter = &provider->filter;
	buffer_u8(out, filter->only_these);
	buffer_u32(out, filter->n_ids);
	buffer_append(out, filter->ids, filter->n_ids * sizeof(*filter->ids));
}

void ipc_write_collect(struct buffer *out, uint16_t command, const struct ipc_collect *collect)
{
	size_t start = ipc_begin(out, command);
	if (command >= IPC_COLLECT_TRACING_5)
		buffer_u32(out, SESSION_TYPE_STREAM);
	buffer_u32(out, collect->buffer_mb);
	buffer_u32(out, FORMAT_NETTRACE);
	if (command >= IPC_COLLECT_TRACING_4)
		buffer_u64(out, collect->rundown_keywords);
	else if (command >= IPC_COLLECT_TRACING_2)
		buffer_u8(out, collect->rundown_keywords != 0);
	if (command >= IPC_COLLECT_TRACING_3)
		buffer_u8(out, collect->stacks);
	buffer_u32(out, (uint32_t)collect->providers.count);
	for (size_t i = 0; i < collect->providers.count; i++)
		write_provider(out, command, &collect->providers.items[i]);
	if (command >= IPC_COLLECT_TRACING_6)
		buffer_u32(out, BUFFERING_DROP);
	ipc_end(out, start);
}

void ipc_write_process_info(struct buffer *out, uint16_t command,
			    const struct ipc_process_info *info)
{
	size_t start = ipc_begin(out, IPC_OK);
	if (command == IPC_PROCESS_INFO_3)
		buffer_u32(out, 1); /* the payload's version */
	buffer_u64(out, info->pid);
	buffer_append(out, info->cookie, IPC_COOKIE_SIZE);
	ipc_write_string(out, info->command_line);
	ipc_write_string(out, info->os);
	ipc_write_string(out, info->architecture);
	if (command != IPC_PROCESS_INFO_1) {
		ipc_write_string(out, info->entry_assembly);
		ipc_write_string(out, info->runtime_version);
	}
	if (command == IPC_PROCESS_INFO_3)
		ipc_write_string(out, info->runtime_identifier);
	ipc_end(out, start);
}

char *ipc_read_entry_assembly(struct cursor payload)
{
	cursor_take(&payload, sizeof(uint64_t) + IPC_COOKIE_SIZE);
	/* The command line, the operating system and the architecture come before it. */
	for (int i = 0; i < 3; i++)
		free(ipc_read_string(&payload));
	return ipc_read_string(&payload);
}

void ipc_write_advertisement(struct buffer *out, const uint8_t cookie[IPC_COOKIE_SIZE],
			     uint64_t pid)
{
	buffer_append(out, advertisement_magic, sizeof(advertisement_magic));
	buffer_append(out, cookie, IPC_COOKIE_SIZE);
	buffer_u64(out, pid);
	buffer_u16(out, 0);
}

int ipc_read_advertisement(struct cursor in, uint64_t *pid)
{
	if (in.left != IPC_ADVERTISEMENT_SIZE ||
	    memcmp(in.at, advertisement_magic, sizeof(advertisement_magic)) != 0)
		return -EBADMSG;
	cursor_take(&in, sizeof(advertisement_magic) + IPC_COOKIE_SIZE);
	*pid = cursor_u64(&in);
	return 0;
}
