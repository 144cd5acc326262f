/* Builds a catalog from the files in the state folder. It blocks, so it runs on a worker. */
#pragma once

#include "daemon/recorder/catalog.h"

/* Lists the segments, and closes those that a crash left open. */
int scan_folder(int folder, struct catalog *catalog, unsigned *n_damaged);
