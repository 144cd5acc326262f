/* The routes that answer with a trace, or with a profile that is made from one. */
#pragma once

#include "cli/serve/request.h"

struct trace_route;

/* `path` is what follows the pid, if there is one. NULL if it is no such route. */
const struct trace_route *trace_route_find(const char *path, bool has_pid);
enum MHD_Result trace_route_answer(const struct trace_route *route, struct request *request);
