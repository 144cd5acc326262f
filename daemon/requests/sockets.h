/* Reads System.Net.Sockets: whom a socket is connected to, and which sockets are awaited. */
#pragma once

#include "daemon/requests/heap.h"

/* Returns false to end the visit. */
typedef bool awaited_visitor(void *userdata, uint64_t awaited);

/*
 * Appends "10.0.0.7:5432" for a socket's awaitable. Use it only on true: the process then made the
 * connection itself, while the address of one that it accepted is a user's.
 */
bool socket_append_peer(struct heap *heap, uint64_t awaitable, struct buffer *out);
/* Visits what each pending receive will complete. It starts at `*cursor`, and moves that on. */
void sockets_visit(struct heap *heap, uint64_t module, uint32_t *cursor, awaited_visitor *visit,
		   void *userdata);
