/* The routes that answer with the page of `why`: for the host, a service or a process. */
#pragma once

#include "cli/serve/request.h"

enum MHD_Result incident_route_answer(struct request *request);
