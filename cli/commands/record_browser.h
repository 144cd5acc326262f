/* `record --listen`: the recording of an app in a browser, which needs no daemon. */
#pragma once

#include "cli/commands/arguments.h"

#define RECORD_BROWSER_DRAIN_SECONDS 60 /* for an app to end its trace when it is asked to */

int record_browser(const struct arguments *arguments, struct problem *problem);
