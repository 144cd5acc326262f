/*
 * A page shows times in the zone of the machine that wrote it, because that is the zone in which
 * `--since` and `serve` read them.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

/*
 * The local zone over a span of Unix seconds, as an array of {from_time, offset, name}, with one
 * more entry for each change of the clocks. NULL if memory ran out.
 */
json_t *page_zone_describe(uint64_t from, uint64_t until);
