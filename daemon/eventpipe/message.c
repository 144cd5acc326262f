#include "daemon/eventpipe/message.h"

#include <sys/socket.h>

/* With no room for control data, the kernel closes any descriptor that the peer attached. */
static int receive_up_to(struct buffer *bytes, size_t size, int fd)
{
	while (bytes->size < size) {
		if (!buffer_reserve(bytes, size - bytes->size))
			return -ENOMEM;
		ssize_t n = recv(fd, bytes->bytes + bytes->size, size - bytes->size, 0);
		if (n < 0)
			return errno == EAGAIN ? 0 : -errno;
		if (n == 0)
			return -EPIPE;
		bytes->size += (size_t)n;
	}
	return 1;
}

int message_receive(struct message *message, int fd)
{
	int r = receive_up_to(&message->bytes, IPC_HEADER_SIZE, fd);
	if (r <= 0)
		return r;
	r = ipc_read_header(&message->header, message->bytes.bytes);
	if (r < 0)
		return r;
	return receive_up_to(&message->bytes, IPC_HEADER_SIZE + message->header.payload_size, fd);
}
