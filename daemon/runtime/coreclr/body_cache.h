/*
 * Recently met functions of code that is never freed. Most new addresses lie in one of them, and
 * then take none of the four or five reads that lead through the code map to an unwind record.
 */
#pragma once

#include "daemon/arch/arch.h"

struct body {
	uint64_t base; /* of the addresses in `extent` */
	const struct function *function;
	struct runtime_function extent;
	struct frame_rule rule; /* between the prolog and an epilog */
	uint8_t prolog_size;
};

/* Empty when zeroed. */
struct body_cache {
	struct body *bodies;
};

void body_cache_deinit(struct body_cache *cache);
const struct body *body_cache_find(const struct body_cache *cache, uint64_t address);
/* The body will be found from the addresses around this one. */
void body_cache_add(struct body_cache *cache, uint64_t address, const struct body *body);
