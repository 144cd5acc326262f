/*
 * Chooses how often a target takes part in a cycle. A batch costs about as much as a hundred
 * samples, because it starts from cold CPU caches, so each target has them only as often as it
 * needs.
 */
#pragma once

#include "daemon/profiler/pipeline.h"

/* The time from the pipeline's latest cycle to its next. */
uint64_t pace_of(const struct pipeline *pipeline);
