/* Receives one IPC message from a non-blocking socket, and not a byte more. */
#pragma once

#include "proto/ipc.h"

/* Empty when zeroed. */
struct message {
	struct buffer bytes;
	struct ipc_header header;
};

/* 1: it is whole. 0: more is to come. -EPIPE: the peer stopped short. Or ipc_read_header()'s. */
int message_receive(struct message *message, int fd);

static inline struct cursor message_payload(const struct message *message)
{
	return cursor_over(message->bytes.bytes + IPC_HEADER_SIZE, message->header.payload_size);
}
