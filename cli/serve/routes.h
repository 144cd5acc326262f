/* What each URL answers. A request has a thread to itself, and may block it. */
#pragma once

#include "cli/serve/access.h"
#include "cli/serve/source.h"

#include <microhttpd.h>

enum MHD_Result routes_answer(struct MHD_Connection *connection, const char *method,
			      const char *path, const struct http_access *access,
			      const struct source_folders *folders);
