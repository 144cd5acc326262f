/* Which of the runtime's events the stock tools weigh as if they were samples. */
#pragma once

#include "proto/trace.h"

/*
 * The type of sample that TraceEvent takes another event for, or SAMPLE_TYPE_ERROR for none. The
 * daemon undoes this by repeating its own sample, but for the runtime's traces we must do the same
 * to get the numbers of dotnet-trace and PerfView.
 */
enum sample_type sample_type_of_event(const struct nettrace_metadata *event);
