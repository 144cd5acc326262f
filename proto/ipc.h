/*
 * The Diagnostics IPC protocol: one command per connection, framed by a 20-byte header. Writers
 * append one whole message and set the buffer's `failed` flag if it cannot be framed. Readers take
 * the payload after the header, and return -EBADMSG if it is malformed.
 */
#pragma once

#include "base/cursor.h"
#include "proto/provider.h"

#define IPC_HEADER_SIZE 20
#define IPC_MESSAGE_MAX UINT16_MAX
#define IPC_COOKIE_SIZE 16
#define IPC_ADVERTISEMENT_SIZE 34
#define IPC_DEFAULT_RUNDOWN UINT64_C(0x80020139)

/* The command set in the high byte, the id in the low one. */
enum ipc_command {
	IPC_STOP_TRACING = 0x0201,
	IPC_COLLECT_TRACING_1 = 0x0202,
	IPC_COLLECT_TRACING_2,
	IPC_COLLECT_TRACING_3,
	IPC_COLLECT_TRACING_4,
	IPC_COLLECT_TRACING_5,
	IPC_COLLECT_TRACING_6,
	IPC_PROCESS_INFO_1 = 0x0400,
	IPC_RESUME_RUNTIME = 0x0401,
	IPC_PROCESS_INFO_2 = 0x0404,
	IPC_PROCESS_INFO_3 = 0x0408,
	IPC_OK = 0xff00,
	IPC_ERROR = 0xffff,
};

#define IPC_E_BAD_ENCODING 0x80131384u
#define IPC_E_UNKNOWN_COMMAND 0x80131385u
#define IPC_E_UNKNOWN_MAGIC 0x80131386u
#define IPC_E_NOT_SUPPORTED 0x80131515u
#define IPC_E_FAIL 0x80004005u
#define IPC_E_ACCESS_DENIED 0x80070005u
#define IPC_E_INVALID_ARGUMENT 0x80070057u
#define IPC_E_NOT_FOUND 0x80070490u
#define IPC_E_TIMEOUT 0x800705b4u
#define IPC_E_QUOTA 0x80070718u

struct ipc_header {
	uint16_t command;
	size_t payload_size;
};

/* -EPROTO for a wrong magic, -EBADMSG for a size smaller than the header. */
int ipc_read_header(struct ipc_header *header, const uint8_t bytes[IPC_HEADER_SIZE]);

/* Starts a message, and returns what ipc_end() needs once the payload has been appended. */
size_t ipc_begin(struct buffer *out, uint16_t command);
void ipc_end(struct buffer *out, size_t start);
void ipc_write_string(struct buffer *out, const char *text);
/* The caller frees it. NULL, with the cursor failed, if it is malformed or memory is short. */
char *ipc_read_string(struct cursor *in);

/* A message with no payload, or with one number: StopTracing, and most replies. */
void ipc_write_empty(struct buffer *out, uint16_t command);
void ipc_write_u32(struct buffer *out, uint16_t command, uint32_t value);
void ipc_write_u64(struct buffer *out, uint16_t command, uint64_t value);

/* The text follows the HRESULT, where stock clients ignore it. */
void ipc_write_error(struct buffer *out, uint32_t hresult, const char *text);
/* Returns the HRESULT, and appends the text or, without one, what the HRESULT means. */
uint32_t ipc_read_error(struct cursor payload, struct buffer *text);

/* CollectTracing, in any version. Its reply is a u64 session id, followed by the stream. */
struct ipc_collect {
	uint32_t buffer_mb;
	uint64_t rundown_keywords; /* 0 for no rundown */
	bool stacks;
	struct provider_list providers;
};

void ipc_collect_deinit(struct ipc_collect *collect);
/*
 * -EOPNOTSUPP: it asks for something other than a nettrace stream. -ENOSYS: it asks for a buffer
 * that blocks the target when it is full. -E2BIG: past a limit.
 */
int ipc_read_collect(struct ipc_collect *collect, uint16_t command, struct cursor payload);
/* What `command` cannot express is left out. */
void ipc_write_collect(struct buffer *out, uint16_t command, const struct ipc_collect *collect);

struct ipc_process_info {
	uint64_t pid;
	const uint8_t *cookie;
	const char *command_line, *os, *architecture;
	const char *entry_assembly, *runtime_version, *runtime_identifier;
};

/* The reply to `command`, which is one of IPC_PROCESS_INFO_*. */
void ipc_write_process_info(struct buffer *out, uint16_t command,
			    const struct ipc_process_info *info);
/* From the reply to ProcessInfo 2. The caller frees it. NULL if the reply is malformed. */
char *ipc_read_entry_assembly(struct cursor payload);
/* What a runtime sends first when it connects to a listening collector. */
void ipc_write_advertisement(struct buffer *out, const uint8_t cookie[IPC_COOKIE_SIZE],
			     uint64_t pid);
/* -EBADMSG unless `in` is exactly one advertisement. */
int ipc_read_advertisement(struct cursor in, uint64_t *pid);
