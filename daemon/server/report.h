/* Answers the Status, Targets and Profiles requests with JSON. */
#pragma once

#include "daemon/server/connection.h"

void report_serve(struct connection *connection);
