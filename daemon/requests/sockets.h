/* Reads System.Net.Sockets: whom a socket is connected to, and which sockets are awaited. */
#pragma once

#include "daemon/requests/heap.h"

/* Returns false to end the visit. */
typedef bool awaited_visitor(void *userdata, uint64_t awaited);

/*
 * "[awaits socket 10.0.0.7:5432]" for a socket's awaitable. NULL unless the process made the
 * connection itself, because the address of one that it accepted is a user's.
 */
const struct frame *socket_marker(struct heap *heap, uint64_t awaitable);
/* Visits what each pending receive will complete. It starts at `*cursor`, and moves that on. */
void sockets_visit(struct heap *heap, uint64_t module, uint32_t *cursor, awaited_visitor *visit,
		   void *userdata);
