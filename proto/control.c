#include "proto/control.h"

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
	ipc_end(out, start);
}

int control_read_history(struct control_history *request, char **name, struct cursor payload)
{
	request->pid = cursor_u32(&payload);
	_cleanup_free_ char *text = ipc_read_string(&payload);
	request->start_ticks = cursor_u64(&payload);
	request->since_unix_ns = cursor_u64(&payload);
	request->until_unix_ns = cursor_u64(&payload);
	request->mode = cursor_u8(&payload) ? MODE_CPU : MODE_WALL;
	request->managed_only = cursor_u8(&payload);
	if (payload.failed)
		return -EBADMSG;
	request->name = *name = TAKE_PTR(text);
	return 0;
}
