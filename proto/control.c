#include "proto/control.h"

#define FLAG_TAKES_DIGESTS 1
#define FLAG_IS_OF_ALL 2

void control_write_history(struct buffer *out, const struct control_history *request)
{
	size_t start = ipc_begin(out, CONTROL_HISTORY);
	buffer_u32(out, request->pid);
	ipc_write_string(out, request->name ?: "");
	buffer_u64(out, request->start_ticks);
	buffer_u64(out, request->since_unix_ns);
	buffer_u64(out, request->until_unix_ns);
	buffer_u8(out, request->mode == MODE_CPU);
	buffer_u8(out, request->managed_only);
	buffer_u8(out, request->takes_digests * FLAG_TAKES_DIGESTS |
			       request->is_of_all * FLAG_IS_OF_ALL);
	buffer_u8(out, request->more.count);
	for (size_t i = 0; i < request->more.count; i++) {
		buffer_u32(out, request->more.items[i].pid);
		ipc_write_string(out, request->more.items[i].name ?: "");
	}
	ipc_end(out, start);
}

static void read_name(struct cursor *payload, struct buffer *names)
{
	_cleanup_free_ char *name = ipc_read_string(payload);
	buffer_append(names, name ?: "", strlen(name ?: "") + 1);
}

int control_read_history(struct control_history *request, struct buffer *names,
			 struct cursor payload)
{
	*request = (struct control_history){ .pid = cursor_u32(&payload) };
	read_name(&payload, names);
	request->start_ticks = cursor_u64(&payload);
	request->since_unix_ns = cursor_u64(&payload);
	request->until_unix_ns = cursor_u64(&payload);
	request->mode = cursor_u8(&payload) ? MODE_CPU : MODE_WALL;
	request->managed_only = cursor_u8(&payload);
	/* The request of version 0.1.0 ends here. */
	uint8_t flags = payload.left > 0 ? cursor_u8(&payload) : 0;
	request->takes_digests = flags & FLAG_TAKES_DIGESTS;
	request->is_of_all = flags & FLAG_IS_OF_ALL;
	request->more.count = payload.left > 0 ? cursor_u8(&payload) : 0;
	if (request->more.count > CONTROL_MAX_PROCESSES)
		return -EBADMSG;
	for (size_t i = 0; i < request->more.count; i++) {
		request->more.items[i].pid = cursor_u32(&payload);
		read_name(&payload, names);
	}
	if (payload.failed || names->failed)
		return -EBADMSG;
	const char *name = request->name = (const char *)names->bytes;
	for (size_t i = 0; i < request->more.count; i++)
		request->more.items[i].name = name += strlen(name) + 1;
	return 0;
}
