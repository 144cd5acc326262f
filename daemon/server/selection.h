/* Which recorded processes a History request means, among those that the caller may see. */
#pragma once

#include "daemon/export/history.h"
#include "daemon/server/access.h"
#include "proto/control.h"

#define SELECTION_MAX HISTORY_EXPORT_MAX_SOURCES /* processes in one dump */
#define SELECTION_MAX_AT_ONCE 64		 /* of them, running at the same moment */

struct selection {
	struct history_source items[SELECTION_MAX]; /* by first_unix_ns */
	size_t count;
};

/* Returns 0, or the HRESULT of a refusal with its reason appended to `problem`. */
uint32_t selection_make(struct selection *selection, const struct recorder *recorder,
			const struct control_history *request, const struct peer *peer,
			const struct server_settings *settings, struct buffer *problem);
