/* Which recorded processes a History request means, among those that the caller may see. */
#pragma once

#include "daemon/export/history.h"
#include "daemon/server/access.h"
#include "proto/control.h"

/* Empty when zeroed. */
struct selection {
	struct history_source *items; /* by first_unix_ns */
	size_t count, capacity;
	bool is_long; /* enough to be read from digests */
};

void selection_deinit(struct selection *selection);
/* Returns 0, or the HRESULT of a refusal with its reason appended to `problem`. */
uint32_t selection_make(struct selection *selection, const struct recorder *recorder,
			const struct control_history *request, const struct peer *peer,
			const struct server_settings *settings, struct buffer *problem);
