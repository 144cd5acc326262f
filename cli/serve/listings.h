/* The daemon's JSON, rewritten for Prometheus. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* Prometheus's text format. */
void listing_metrics(struct buffer *out, const json_t *status, const json_t *targets);
/* Prometheus's HTTP service discovery. `host` is how the client reached us. */
void listing_discovery(struct buffer *out, const json_t *targets, const char *host);
