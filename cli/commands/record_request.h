/* What `record` asks the daemon for: its presets, providers and sampling options together. */
#pragma once

#include "cli/commands/arguments.h"

/* Without `runtime_events`, the default is the sampler alone instead of the default preset. */
int record_request_make(struct ipc_collect *collect, const struct arguments *arguments,
			bool runtime_events, struct problem *problem);
