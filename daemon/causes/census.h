/*
 * Estimates which types the old part of the heap is made of, while the program runs.
 *
 * It takes addresses at even steps from a random start, and finds the object at each. So every byte
 * has the same chance, and a sample stands for one step. The youngest generation is left out, which
 * keeps objects that die young from hiding a leak. A dead object counts until its room is reused.
 */
#pragma once

#include "daemon/causes/type_cache.h"
#include "daemon/model/event.h"
#include "daemon/runtime/gc/collector.h"

#define CENSUS_MAX_SAMPLES 512
#define CENSUS_MIN_STEP_BYTES (16 << 10)
#define CENSUS_MAX_TYPES 32    /* the smaller ones are left out */
#define CENSUS_MAX_READS 16384 /* past it, the rest of the samples are [type unknown] */
#define CENSUS_MAX_CPU_NS (100 * NS_PER_MS) /* the same */

uint64_t census_size(const struct regions *regions);
/* Adds an EVENT_CENSUS, and an EVENT_CENSUS_TYPE for each type. `seed` picks the start. */
void census_take(struct type_cache *types, const struct regions *regions, uint64_t seed,
		 uint64_t n_full_collections, struct event_list *out);
