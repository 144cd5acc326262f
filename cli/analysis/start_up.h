/* What a process's main thread did from its start, as a few steps in time order. */
#pragma once

#include "cli/analysis/chart.h"

/* JSON's null if the chart does not begin at the process's start. NULL if memory ran out. */
json_t *start_up_describe(const struct chart *chart);
